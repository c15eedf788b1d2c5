package policy

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// An attempt can end for a reason that its tasks do not show. Its kills say that reason, so that a Record
// from an earlier backup ends the attempt in the same way, and does not take the kills for failures to be retried.

// killReasons is keyed by the attempt's code. CodeCutOff also stands for a success that left tasks to kill.
var killReasons = map[int]string{
	spec.CodeStopped:        "which was stopped",
	spec.CodeSuspended:      "which was suspended",
	spec.CodeQueuePreempted: "which its queue preempted",
	spec.CodeReplaced:       "whose gang was replaced",
	spec.CodeCutOff:         "whose deciding tasks had succeeded",
}

const killPrefix = "Substorm: no longer needed by Framework "

// killMessage is what Aurora shows of the controller's kills.
func (s *step) killMessage() string {
	switch outcome := s.attempt.CompletionStatus; {
	case outcome == nil:
	case s.attempt.Finishing != nil && (outcome.Succeeded() || outcome.Code == spec.CodeCutOff):
		return s.killMessageFor(spec.CodeCutOff)
	case outcome.Trigger == nil && killReasons[outcome.Code] != "":
		return s.killMessageFor(outcome.Code)
	}
	return killPrefix + s.r.Framework.Key()
}

func (s *step) killMessageFor(code int) string {
	return killPrefix + s.r.Framework.Key() + ", " + killReasons[code]
}

// noteLostEnding reports whether a task that is still owned was killed for one of the killReasons, and if so remembers that.
func (s *step) noteLostEnding(t *realis.TaskState) bool {
	i := slices.IndexFunc(t.Events, func(e realis.TaskEvent) bool { return e.Status == realis.StatusKilling })
	if i < 0 {
		return false
	}
	for code := range killReasons {
		if strings.HasSuffix(t.Events[i].Message, s.killMessageFor(code)) {
			s.r.Ledger.LostEnding = record.Ending{Attempt: s.attempt.ID, Code: code}
			return true
		}
	}
	return false
}

// byLostEnding returns the outcome that the attempt had before the store was restored, or nil.
func (s *step) byLostEnding() *spec.CompletionStatus {
	lost := s.r.Ledger.LostEnding
	if lost.Code == 0 || lost.Attempt != s.attempt.ID {
		return nil
	}
	if lost.Code == spec.CodeCutOff && s.decidingSuccess() != nil {
		return nil // the killed tasks seem to run on, so the finishing comes to the same end again
	}
	return outcomeOf(lost.Code, "the state comes from a backup, and Aurora shows that its tasks were since killed for a Framework "+killReasons[lost.Code])
}
