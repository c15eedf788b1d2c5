package policy

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/spec"
)

// byLastEnd returns the verdict that holds once every task is complete, or nil until then.
func (s *step) byLastEnd() *verdict {
	var groups []group
	wanted, ended, failures, calledOff := 0, 0, 0, 0
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		tally := s.tally(role)
		groups = append(groups, tally.succeeded, tally.failed)
		wanted, ended, failures = wanted+role.Tasks(), ended+tally.succeeded.size+tally.failed.size, failures+tally.failed.size
		calledOff += s.group(s.attempt.TaskRole(role.Name), kindCancelled).size
	}
	if wanted == 0 {
		return s.byEmptySet()
	}
	if ended == 0 || ended+calledOff < wanted {
		return nil
	}
	last := nthOf(ended, groups...)
	if v := s.byHeldFailure(); v != nil {
		return &verdict{v.outcome, last.AttemptStatus.CompletionTime}
	}
	message := "every task succeeded"
	switch {
	case failures > 0:
		message = fmt.Sprintf("every task is complete; %d of %d failed, which the completion policy allows", failures, wanted)
	case calledOff > 0:
		message = "every task that was needed succeeded"
	}
	outcome := outcomeOf(spec.CodeSucceeded, message)
	outcome.Trigger = &spec.Trigger{Message: message, TaskRoleName: last.role, TaskIndex: last.Index}
	return &verdict{outcome, last.AttemptStatus.CompletionTime}
}

// byHeldFailure returns the verdict of the first failure that was tolerated only until every task was complete.
func (s *step) byHeldFailure() (v *verdict) {
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		tally, policy := s.tally(role), &role.FrameworkAttemptCompletionPolicy
		if tally.failed.size > 0 && (policy.FailAtEnd || policy.WorkQueue && tally.succeeded.size == 0) {
			t := nthOf(1, tally.failed)
			v = earlier(v, inherit(t, fmt.Sprintf("every task is complete, and %d of %d failed, of which %v was the first", tally.failed.size, role.Tasks(), t)))
		}
	}
	return v
}

// holdsFailure reports whether a task of an attempt that was interrupted has failed for good, and is to fail the Framework in the end.
// One that was waiting for a retry looks the same in its status.
func (s *step) holdsFailure(role *spec.TaskRole, t *spec.TaskStatus) bool {
	return role.FrameworkAttemptCompletionPolicy.FailAtEnd && kindOf(t) == kindFailed &&
		s.ruleOnTask(role, t.RetryPolicyStatus.AccountableRetriedCount, t.AttemptStatus.CompletionStatus) == noRetry
}
