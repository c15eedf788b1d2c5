package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// incidentWindow is how long a gang waits before it names its first failure. Exit
// codes reach the scheduler one to three seconds late, and so out of order.
const incidentWindow = 4 * time.Second

func (s *step) isGang() bool { return s.spec.RestartScope == spec.RestartGang }

// gangFailures returns the failed tasks of a gang that each would end its attempt.
func (s *step) gangFailures() (failed []task) {
	if !s.isGang() {
		return nil
	}
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		tasks, threshold := s.tally(role).failed.list(), *role.FrameworkAttemptCompletionPolicy.MinFailedTaskCount
		sortByEnd(tasks)
		for n, t := range tasks {
			retried := s.ruleOnTask(role, s.status.RetryPolicyStatus.AccountableRetriedCount, t.AttemptStatus.CompletionStatus)
			if retried != noRetry || threshold >= 1 && n+1 >= threshold || t.Index < deciders(role) || isFatal(t.TaskStatus) {
				failed = append(failed, t)
			}
		}
	}
	sortByEnd(failed)
	return failed
}

// byIncident amends the verdict of the other rules for a gang in which something has
// failed. It returns nil, and sets s.deliberating, while more news may change who is to blame.
func (s *step) byIncident(other *verdict) *verdict {
	failed := s.gangFailures()
	if len(failed) == 0 {
		return other
	}
	began := failed[0].AttemptStatus.CompletionTime
	if other != nil && other.at.Before(began) {
		return other
	}
	// A task that Aurora took away, or that was killed at a limit, is the cause, though its peers may have been quicker to die of it.
	i := slices.IndexFunc(failed, func(t task) bool {
		return wasTakenAway(t.AttemptStatus.CompletionStatus) && t.AttemptStatus.CompletionTime.Sub(began) <= incidentWindow
	})
	culprit := failed[max(i, 0)]
	if i < 0 && s.awaitsNews(failed) || i >= 0 && s.awaitsAnswers(s.copiesThatAre(kindStarting, kindRunning)) {
		s.deliberating = true
		return nil
	}
	if i < 0 {
		if t, found := s.blameInterrupted(began); found {
			culprit = t
		}
	}
	v := inherit(culprit, fmt.Sprintf("%v was the first of the gang to fail", culprit))
	v.at = began
	return v
}

func wasTakenAway(outcome *spec.CompletionStatus) bool {
	code := cmp.Or(outcome.OriginalCode, outcome.Code)
	return isLimit(code) || slices.Contains([]int{spec.CodeLost, spec.CodePreempted, spec.CodeDrained, spec.CodeKilledExternally}, code)
}

// awaitsNews reports whether a task that still seems to run may yet turn out to have failed first.
func (s *step) awaitsNews(failed []task) bool {
	if s.stopWanted() {
		return false
	}
	seen := slices.MinFunc(failed, func(a, b task) int { return a.TransitionTime.Compare(b.TransitionTime) }).TransitionTime
	var placed []task
	for t := range s.copies() {
		if t.AttemptStatus.CompletionStatus == nil && t.AttemptStatus.Host != "" {
			placed = append(placed, s.open(t.role, t.Index))
		}
	}
	until := seen.Add(incidentWindow + s.waitForLate(placed, seen))
	return len(placed) > 0 && (!s.due(until) || !s.readUpTo(until))
}

// blameInterrupted ends the first task that Aurora is still in the middle of taking
// away. A kill's grace period, or a partition, can last far longer than its peers survive.
func (s *step) blameInterrupted(at time.Time) (task, bool) {
	for t := range s.copies() {
		a := &t.AttemptStatus
		code, interrupted := interruptionCodes[realis.Status(a.AuroraStatus)]
		if realis.Status(a.AuroraStatus) == realis.StatusPartitioned {
			code, interrupted = spec.CodeLost, true
		}
		if interrupted && a.CompletionStatus == nil {
			t := s.open(t.role, t.Index)
			s.completeDisrupted(t, outcomeOf(code, "it was "+a.AuroraStatus+" when its peers failed"), at)
			s.setInstance(s.jobs[a.AuroraJob], a.AuroraInstance, record.Doomed)
			return t, true
		}
	}
	return task{}, false
}

// ruleOnAttempt says whether the Framework retries an outcome, and by which policy. In a
// gang, the policy of the task that failed first goes before the Framework's, on the same counts.
func (s *step) ruleOnAttempt(outcome *spec.CompletionStatus) (ruling, spec.RetryPolicy) {
	counted := s.status.RetryPolicyStatus.AccountableRetriedCount
	if b := s.spec.Barrier; b != nil && b.RetryUntilPassed && outcome.Type.Has(spec.Transient) &&
		outcome.LaunchFailures < spec.MaxLaunchFailures && (s.attempt.Barrier == nil || s.attempt.Barrier.Passes == 0) {
		return falseStart, s.spec.RetryPolicy
	}
	if s.isGang() && outcome.Failed() && outcome.Trigger != nil {
		if role := s.spec.TaskRole(outcome.Trigger.TaskRoleName); role != nil {
			if r := s.ruleOnTask(role, counted, outcome); r != noRetry {
				return r, role.Task.RetryPolicy
			}
		}
	}
	return rule(s.spec.RetryPolicy, counted, outcome), s.spec.RetryPolicy
}
