package policy

import (
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// completeTask gives a task's attempt the outcome that it came to by itself, and rules on a retry.
func (s *step) completeTask(t task, outcome *spec.CompletionStatus, at time.Time) {
	if at.IsZero() {
		at = s.Now
	}
	was := standingOf(t.TaskStatus)
	s.countLaunchFailure(t, outcome)
	s.setOutcome(t, outcome, at)
	if s.absorbEnd(t, was) {
		return
	}
	state := spec.StateCompleted
	// A step that cannot read the jobs does not rescale, so the TaskRole may be gone from the spec.
	if role := s.spec.TaskRole(t.role); role != nil && (!s.isGang() || outcome.Succeeded()) {
		policy := role.Task.RetryPolicy
		switch r := s.ruleOnTask(role, t.RetryPolicyStatus.AccountableRetriedCount, outcome); {
		case r == noRetry:
			s.chargeFinal(t, outcome)
		case s.attempt.Finishing != nil && outcome.Succeeded():
		case s.limitRefuses(outcome):
			t.RetryPolicyStatus.OverBackoffLimit = true
		case s.attempt.Finishing != nil && s.afterSuccess(t) != spec.AfterSuccessAwait:
		default:
			bounds := delaysAfter(r, outcome)
			if outcome.Code == spec.CodeQuotaExceeded { // the Framework's other tasks may soon free the quota
				bounds = usualDelays
			}
			t.RetryPolicyStatus.LaunchFailures = outcome.LaunchFailures
			s.grant(&t.RetryPolicyStatus, r, bounds.of(policy).orChosen(outcome), runTime(t.AttemptStatus.RunTime, at), t.String())
			state = spec.StateAttemptCompleted
		}
	}
	if s.hasSuccessor(t) {
		state = spec.StateAttemptCompleted
	}
	s.setTaskState(t, state)
	s.remember(t)
}

// cancelTask ends a task for the controller's own reasons. An attempt that already has an outcome keeps it.
func (s *step) cancelTask(t task, outcome *spec.CompletionStatus) {
	s.disown(t)
	switch {
	case t.State == spec.StateAttemptCompleted, t.RetryPolicyStatus.OverBackoffLimit:
		if t.State == spec.StateAttemptCompleted && !runsAgainForFree(t) {
			s.status.CalledOffCount++
		}
		t.RetryPolicyStatus = withoutRetry(t.RetryPolicyStatus)
		s.touch(t)
		s.setTaskState(t, spec.StateCompleted)
	case t.State == spec.StateAttemptCreationPending:
		s.setOutcome(t, outcome, s.Now)
		s.setTaskState(t, spec.StateCompleted)
	case t.AttemptStatus.CompletionStatus == nil:
		s.setOutcome(t, outcome, s.Now)
		s.setTaskState(t, spec.StateAttemptDeletionPending)
	}
}

// disown has the instance killed that a task owns, if there is one.
func (s *step) disown(t task) {
	if job := s.jobs[t.AttemptStatus.AuroraJob]; job != nil && job.Instances[t.AttemptStatus.AuroraInstance] == record.Owned {
		s.setInstance(job, t.AttemptStatus.AuroraInstance, record.Doomed)
	}
}

func (s *step) setOutcome(t task, outcome *spec.CompletionStatus, at time.Time) {
	a := &t.AttemptStatus
	a.CompletionStatus, a.CompletionTime, a.PendingReason, a.Activity, a.WriteOffTime = outcome, at, "", "", time.Time{}
	s.touch(t)
}

func (s *step) remember(t task) {
	ended := &s.out.Delta.Ended
	ended.Tasks = append(ended.Tasks, spec.TaskAttempt{FrameworkAttemptID: s.attempt.ID, TaskRoleName: t.role, TaskStatus: *t.TaskStatus})
}

// beginRetry starts the attempt that a task has been granted.
func (s *step) beginRetry(t task) {
	t.RetryPolicyStatus = retried(t.RetryPolicyStatus)
	t.AttemptStatus = spec.TaskAttemptStatus{ID: t.AttemptStatus.ID + 1}
	if t.Probation != nil {
		t.Probation = &spec.Probation{StartTime: t.Probation.StartTime}
	}
	s.setTaskState(t, spec.StateAttemptCreationPending)
}

// beginDueRetries starts each granted retry whose wait is over and whose predecessor is gone.
func (s *step) beginDueRetries() {
	for t := range s.tasksThatAre(kindRetrying) {
		if s.isRetryDue(t) && !s.mayBeActive(t) {
			s.beginRetry(t)
			s.reviewUpdateAgain(t)
		}
	}
}

// finishCancelled completes the cancelled tasks of which Aurora has nothing left.
func (s *step) finishCancelled() {
	for t := range s.tasksThatAre(kindDying) {
		if !s.mayBeActive(t) {
			s.setTaskState(t, spec.StateCompleted)
			s.remember(t)
		}
	}
}

func isDying(state spec.State) bool {
	return state == spec.StateAttemptDeletionPending || state == spec.StateAttemptDeletionRequested || state == spec.StateAttemptDeleting
}

// mayBeActive reports whether Aurora may have, or come to have, an active task in the instance of a task's attempt.
func (s *step) mayBeActive(t task) bool {
	job := s.jobs[t.AttemptStatus.AuroraJob]
	return job != nil && isOpen(job.Instances[t.AttemptStatus.AuroraInstance])
}
