package policy

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// A program may classify failures with its own code. That is the second part of an Inquiry: once the report is in,
// the policy says what it would make of the failure, and gives the task its outcome only when it has the Answer.

// Answer is what came of asking the program about a failure.
type Answer struct {
	// Classification is valid, and zero if there is an Error.
	spec.Classification
	Error string
}

// awaitsAnswer reports whether an ended task must wait for the program to classify its failure, and if so asks for that.
func (s *step) awaitsAnswer(job *record.Job, t task, ended *realis.TaskState) bool {
	finding := s.Findings[ended.ID]
	if !s.Classifies || finding.Answer != nil || !isOffered(ended) {
		return false
	}
	inquiry := Inquiry{Job: job.Name, Host: ended.Host, TaskID: ended.ID, Ended: lastEvent(ended).Time}
	if !finding.Asked {
		s.AsOf = time.Time{} // this failure may come before any verdict that is in sight
		inquiry.Failure = s.failureToOffer(job, t, ended, finding)
	}
	s.readAgain(job)
	s.out.Inquiries = append(s.out.Inquiries, inquiry)
	return true
}

// isOffered reports whether an Aurora task has failed, and not for a kill of the controller's, which a restored Record may not know of.
func isOffered(t *realis.TaskState) bool {
	return t.Status.Terminal() && t.Status != realis.StatusFinished && !slices.ContainsFunc(t.Events, func(e realis.TaskEvent) bool {
		return e.Status == realis.StatusKilling && strings.Contains(e.Message, killPrefix)
	})
}

func (s *step) failureToOffer(job *record.Job, t task, ended *realis.TaskState, finding Finding) *spec.Failure {
	attempt := spec.TaskAttempt{FrameworkAttemptID: s.attempt.ID, TaskRoleName: t.role, TaskStatus: *t.TaskStatus}
	attempt.AttemptStatus.CompletionStatus, _ = classify(ended, finding, subject{t.role, job.Each, s.spec})
	attempt.AttemptStatus.CompletionTime = lastEvent(ended).Time
	failure := failureOf(&attempt)
	failure.Metadata, failure.OutputError = s.r.Framework.Metadata, finding.Trouble
	return &failure
}

// Failures returns those of some ended attempts that failed by themselves.
func Failures(ended []spec.TaskAttempt) (failures []spec.Failure) {
	for i := range ended {
		if FailedByItself(ended[i].AttemptStatus.CompletionStatus) {
			failures = append(failures, failureOf(&ended[i]))
		}
	}
	return failures
}

// FailedByItself reports whether a task's attempt has failed, and was not ended by the controller.
func FailedByItself(outcome *spec.CompletionStatus) bool {
	return outcome.Failed() && !slices.Contains([]int{spec.CodeAttemptCompleted, spec.CodeCutOff, spec.CodeScaledDown, spec.CodeReplaced}, outcome.Code)
}

// failureOf shares nothing with the attempt.
func failureOf(t *spec.TaskAttempt) spec.Failure {
	a, outcome := &t.AttemptStatus, t.AttemptStatus.CompletionStatus
	failure := spec.Failure{
		TaskRole: t.TaskRoleName, Index: t.Index, FrameworkAttempt: t.FrameworkAttemptID, Attempt: a.ID,
		Host: a.Host, RunTime: a.RunTime, CompletionTime: a.CompletionTime,
		Message: outcome.Diagnostics, Type: spec.Counted, Code: outcome.Code, Phrase: outcome.Phrase,
	}
	for _, attribute := range []spec.Attribute{spec.Permanent, spec.Transient, spec.Conflict} {
		if outcome.Type.Has(attribute) {
			failure.Type = attribute
		}
	}
	if exit := outcome.Exit; exit != nil {
		failure.ExitCode, failure.Process, failure.Output = exit.Code, exit.Process, exit.LogTail
	}
	return failure
}

var attributesOfType = map[spec.Attribute][]spec.Attribute{spec.Transient: transient, spec.Conflict: conflict, spec.Permanent: permanent}

// applyAnswer amends a failure with the program's answer, which may be nil.
func applyAnswer(outcome *spec.CompletionStatus, answer *Answer) {
	if answer == nil || *answer == (Answer{}) {
		return
	}
	outcome.Classified = &spec.ClassifiedStatus{Type: answer.Type, DelaySeconds: answer.Delay.Seconds(), Error: answer.Error}
	if answer.Type != "" {
		outcome.Type.Attributes, outcome.Action = attributesOfType[answer.Type], ""
	}
	if answer.Code != 0 && answer.Code != outcome.Code {
		outcome.Code, outcome.OriginalCode = answer.Code, cmp.Or(outcome.OriginalCode, outcome.Code)
	}
	outcome.Phrase = cmp.Or(answer.Phrase, outcome.Phrase)
	if answer.Error != "" {
		outcome.Diagnostics += " (the program's Classify gave no answer: " + answer.Error + ")"
	}
}

// hasProgramsType reports whether a program has given a failure its type, which then holds under any retry policy.
func hasProgramsType(outcome *spec.CompletionStatus) bool {
	return outcome.Classified != nil && outcome.Classified.Type != ""
}

// ruleOnTask applies a task's own retry policy. A program's Transient is retried even where that policy retries
// nothing. It is then left to the Framework if the spec has chosen to retry the whole, or the task cannot run again alone.
func (s *step) ruleOnTask(role *spec.TaskRole, counted int, outcome *spec.CompletionStatus) ruling {
	own := role.Task.RetryPolicy
	if !retriesAnything(own) && (retriesAnything(s.spec.RetryPolicy) || s.spec.Barrier != nil || taskspec.HasLimit(&role.Task)) {
		return noRetry
	}
	return rule(own, counted, outcome)
}

func retriesAnything(p spec.RetryPolicy) bool { return p.FancyRetryPolicy || p.MaxRetryCount != 0 }

// awaitsAnswers reports whether one of some tasks has ended, and the program has yet to classify its failure.
func (s *step) awaitsAnswers(tasks iter.Seq[task]) bool {
	if !s.Classifies || s.stopWanted() {
		return false
	}
	for t := range tasks {
		if realis.Status(t.AttemptStatus.AuroraStatus).Terminal() {
			return true
		}
	}
	return false
}
