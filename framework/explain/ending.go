package explain

import (
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Ending sorts the outcomes of attempts by whose doing they were.
type Ending string

// The endings.
const (
	EndingSucceeded Ending = "Succeeded"
	EndingFailed    Ending = "Failed"    // the work itself failed, or could not be started
	EndingLost      Ending = "Lost"      // the cluster or somebody else ended it
	EndingCutOff    Ending = "CutOff"    // it ran out of time to finish after others had settled the outcome
	EndingCalledOff Ending = "CalledOff" // the controller ended it for a reason that was not its own, such as a stop
)

// EndingOf returns "" for the nil outcome of an attempt that has not ended.
func EndingOf(outcome *spec.CompletionStatus) Ending {
	switch {
	case outcome == nil:
		return ""
	case outcome.Succeeded():
		return EndingSucceeded
	}
	switch outcome.Code {
	case spec.CodeLost, spec.CodePreempted, spec.CodeDrained, spec.CodeKilledExternally, spec.CodeVanished:
		return EndingLost
	case spec.CodeCutOff:
		return EndingCutOff
	case spec.CodeStopped, spec.CodeAttemptCompleted, spec.CodeScaledDown, spec.CodeSuspended, spec.CodeQueuePreempted, spec.CodeReplaced:
		return EndingCalledOff
	}
	return EndingFailed
}

// IsFailure reports whether a task that ended so counts as having failed.
func (e Ending) IsFailure() bool { return e == EndingFailed || e == EndingLost }

// HiddenCause returns in one line the reason for a failure that is not a command's own exit, and so is in no output. Otherwise it returns "".
func HiddenCause(outcome *spec.CompletionStatus) string {
	if !outcome.Failed() || outcome.Exit != nil && outcome.Exit.Code != spec.CodeTimedOut && outcome.LaunchFailures == 0 {
		return ""
	}
	return textfmt.OneLine(outcome.Diagnostics)
}
