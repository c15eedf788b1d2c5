package policy

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// A failure rule's action is recorded in the outcome, with the type that goes with it. This file has what it does beyond that type.

var attributesOfAction = map[spec.FailureAction][]spec.Attribute{
	spec.ActionIgnore: transient, spec.ActionFailTask: permanent, spec.ActionFailFramework: permanent,
}

// completeDisrupted is completeTask for a task that the controller itself takes for lost, preempted or the like.
func (s *step) completeDisrupted(t task, outcome *spec.CompletionStatus, at time.Time) {
	if spec.HasFixedMeaning(outcome.Code) {
		outcome = applyRules(new(*outcome), subject{role: t.role, spec: s.spec}, "")
	}
	s.completeTask(t, outcome, at)
}

func isFatal(t *spec.TaskStatus) bool {
	return kindOf(t) == kindFailed && t.AttemptStatus.CompletionStatus.Action == spec.ActionFailFramework
}

// byFatalFailure returns the verdict of the first failure whose action is FailFramework.
func (s *step) byFatalFailure() (v *verdict) {
	for i := range s.attempt.TaskRoleStatuses {
		role := &s.attempt.TaskRoleStatuses[i]
		for _, index := range slices.Sorted(maps.Keys(s.indexOf(role).fatal)) {
			t := s.open(role.Name, index)
			v = earlier(v, inherit(t, fmt.Sprintf("%v failed in a way that a failure rule makes fatal", t)))
		}
	}
	return v
}

// limitRefuses reports whether backoffLimit has no room left for an outcome.
func (s *step) limitRefuses(outcome *spec.CompletionStatus) bool {
	return outcome.Action != spec.ActionIgnore && s.exceedsBackoffLimit(s.status.RestartCount+1)
}

// countsFailures reports whether backoffLimit bounds failures, and not only retries.
func (s *step) countsFailures() bool { return s.spec.RunPolicy.BackoffRule == spec.BackoffFailures }

// chargeFinal counts a task's last outcome against a backoffLimit that bounds failures. A fatal one has a verdict of its own.
func (s *step) chargeFinal(t task, outcome *spec.CompletionStatus) {
	switch {
	case !s.countsFailures() || outcome.Succeeded() || outcome.Action == spec.ActionIgnore || outcome.Action == spec.ActionFailFramework:
	case s.limitRefuses(outcome):
		t.RetryPolicyStatus.OverBackoffLimit = true
	default:
		s.status.UnretriedCount++
	}
}

// chargedTasks returns the tasks whose present outcomes have been counted against backoffLimit.
func (s *step) chargedTasks() []task {
	charged := slices.DeleteFunc(slices.Collect(s.tasksThatAre(kindRetrying)), runsAgainForFree)
	if s.countsFailures() {
		charged = slices.AppendSeq(charged, s.tasksThatAre(kindFailed))
	}
	return slices.DeleteFunc(charged, func(t task) bool {
		action := t.AttemptStatus.CompletionStatus.Action
		return action == spec.ActionIgnore || action == spec.ActionFailFramework
	})
}
