package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// namedMissing is how many missing tasks a timeout's diagnostics name.
const namedMissing = 5

// byBarrier brings the barrier's status up to date, and gives the verdict on a gang that has been partly placed for too long.
// No task passes while the attempt is ending.
func (s *step) byBarrier(ending bool) *verdict {
	if s.spec.Barrier == nil {
		return nil
	}
	missing, placed, preparing := s.barrierProgress()
	var b spec.BarrierStatus
	if s.attempt.Barrier != nil {
		b = *s.attempt.Barrier
	}
	s.attempt.Barrier, b.Missing, b.Preparing = &b, len(missing), preparing
	if ending && b.PassTime.IsZero() {
		b.Missing = max(b.Missing, 1)
	}
	switch {
	case ending && len(missing) == 0:
		return nil
	case !b.PassTime.IsZero():
		// A task that comes later, alone, times out by itself.
	case placed == 0, len(missing) == 0 && preparing > 0:
		b.Deadline = time.Time{}
	case len(missing) == 0:
		b.PassTime, b.Deadline, b.Passes = s.Now, time.Time{}, b.Passes+1
	case b.Deadline.IsZero():
		b.Deadline = s.Now.Add(seconds(*s.spec.Barrier.TimeoutSeconds))
	}
	if b.Deadline.IsZero() || !s.due(b.Deadline) || !s.readUpTo(b.Deadline) {
		return nil
	}
	var names []string
	for _, t := range missing[:min(len(missing), namedMissing)] {
		name := t.String()
		if reason := t.AttemptStatus.PendingReason; reason != "" {
			name += " (" + reason + ")"
		}
		names = append(names, name)
	}
	if len(missing) > namedMissing {
		names = append(names, "...")
	}
	timeout := outcomeOf(spec.CodeTransientConflict, fmt.Sprintf("the barrier timed out after %d s with %d tasks not placed: %s",
		*s.spec.Barrier.TimeoutSeconds, len(missing), strings.Join(names, ", ")))
	if s.absorbTimeout(timeout) {
		return nil
	}
	return &verdict{timeout, b.Deadline}
}

// barrierProgress returns the members of the gang that have no address, and counts those that hold a place, and those of them that are not ready.
func (s *step) barrierProgress() (missing []task, placed, preparing int) {
	for _, role := range s.attempt.TaskRoleStatuses {
		if len(role.WaitingFor) > 0 {
			continue
		}
		for t := range s.copiesOf(&role) {
			switch {
			case t.DeletionPending && t.Index >= s.wanted(role.Name):
			case s.attempt.Finishing != nil && (t.State == spec.StateCompleted || isDying(t.State)):
			case t.DeletionPending, t.AttemptStatus.Host == "", t.State == spec.StateAttemptCompleted:
				missing = append(missing, s.open(t.role, t.Index))
			case t.State == spec.StateCompleted:
			case isReady(&t.AttemptStatus):
				placed++
			case isPartitioned(t): // nobody can tell when it will be ready, so the gang's clock runs
				missing = append(missing, s.open(t.role, t.Index))
			default:
				placed, preparing = placed+1, preparing+1
			}
		}
	}
	return missing, placed, preparing
}

// isReady reports whether a placed task has come as far as the barrier, and has not ended.
func isReady(a *spec.TaskAttemptStatus) bool {
	return (!a.ArrivalTime.IsZero() || !a.RunTime.IsZero()) && !realis.Status(a.AuroraStatus).Terminal()
}

// rearmBarrier makes the gang pass again, since a TaskRole has joined it.
func (s *step) rearmBarrier() {
	if b := s.attempt.Barrier; b != nil {
		s.attempt.Barrier = &spec.BarrierStatus{Passes: b.Passes}
	}
}

// stopBarrierClock keeps an outage, in which nothing can be placed, from timing a gang out.
func (s *step) stopBarrierClock() {
	if b := s.attempt.Barrier; b != nil && !b.Deadline.IsZero() {
		s.attempt.Barrier = &spec.BarrierStatus{Missing: b.Missing, Preparing: b.Preparing, Passes: b.Passes}
	}
}
