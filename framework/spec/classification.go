package spec

import (
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Failure is a failed attempt of a task, as a program is given it to classify.
type Failure struct {
	// Metadata is the Framework's. That of a trial names its Experiment as the Owner.
	Metadata Metadata `json:"metadata,omitzero"`
	TaskRole string   `json:"taskRole"`
	Index    int      `json:"index"`
	// Attempt counts the task's attempts within the FrameworkAttempt. Both start at 0.
	FrameworkAttempt int    `json:"frameworkAttempt"`
	Attempt          int    `json:"attempt"`
	Host             string `json:"host,omitempty"`
	// RunTime is when the attempt began to run, or zero if it never did.
	RunTime        time.Time `json:"runTime,omitzero"`
	CompletionTime time.Time `json:"completionTime"`

	// ExitCode is that of the Process which failed the task. It is 0 if none did, as when the task was lost.
	ExitCode int    `json:"exitCode,omitempty"`
	Process  string `json:"process,omitempty"`
	// Output is the end of what that process wrote. It is empty under HideLogTail.
	Output string `json:"output,omitempty"`
	// OutputError says why the Output could not be read from the sandbox, if it could not.
	OutputError string `json:"outputError,omitempty"`
	// Message says in words what happened.
	Message string `json:"message,omitempty"`

	// Type, Code and Phrase are what the completion codes and the spec's FailureRules make of the failure.
	// Type has one of the values of a Classification's.
	Type   Attribute `json:"type"`
	Code   int       `json:"code"`
	Phrase string    `json:"phrase"`

	// Earlier has this task's earlier failures as they were stored, oldest first, also those in earlier
	// Framework attempts. They have no Metadata, OutputError or Earlier of their own.
	Earlier []Failure `json:"earlier,omitempty"`
}

// Counted is the Type, in a Failure or a Classification, of a failure that is neither Transient nor
// Permanent. Its retries count against MaxRetryCount. Everywhere else such a failure has no Attribute.
const Counted = Attribute("Counted")

// Classification is a program's answer about a Failure. A field that is zero changes
// nothing, so the zero value means "no opinion". No answer can make a success of a failure.
type Classification struct {
	// Type holds whatever the retry policies say, with or without FancyRetryPolicy:
	//
	//   - Transient is retried, and not counted against MaxRetryCount.
	//   - Conflict is Transient, with a longer wait by default.
	//   - Permanent is not retried.
	//   - Counted is retried as often as MaxRetryCount allows.
	Type Attribute `json:"type,omitempty"`
	// Code replaces the completion code. -1299 to -1 and 200 to 219 are reserved.
	Code int `json:"code,omitempty"`
	// Phrase replaces the code's phrase. It is one line of at most 200 bytes.
	Phrase string `json:"phrase,omitempty"`
	// Delay replaces the wait before the retry, if there is one.
	Delay time.Duration `json:"delay,omitempty"`
}

const maxPhraseBytes = 200

// Validate returns a *FieldError if c is no answer that a controller accepts for a Failure with that Code.
func (c Classification) Validate(failureCode int) error {
	var check checker
	check.require(slices.Contains([]Attribute{"", Transient, Conflict, Permanent, Counted}, c.Type),
		"type", "must be Transient, Conflict, Permanent, Counted or empty, not %.40q", c.Type)
	if c.Code != failureCode {
		check.ownCode("code", c.Code)
	}
	check.require(len(c.Phrase) <= maxPhraseBytes && utf8.ValidString(c.Phrase) && !strings.ContainsFunc(c.Phrase, unicode.IsControl),
		"phrase", "must be one line of at most %d bytes of UTF-8", maxPhraseBytes)
	check.require(c.Delay >= 0 && c.Delay <= maxSeconds*time.Second, "delay", "must be from 0 to %d s, not %v", maxSeconds, c.Delay)
	return firstOf(check.all)
}

// ClassifiedStatus is what came of asking a program to classify a failure.
type ClassifiedStatus struct {
	// Type and DelaySeconds are those of its Classification.
	Type         Attribute `json:"type,omitempty"`
	DelaySeconds float64   `json:"delaySeconds,omitempty"`
	// Error says why there is no answer. The failure has then been judged as if the program had no opinion.
	Error string `json:"error,omitempty"`
}
