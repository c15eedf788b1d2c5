package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// openGates lets each TaskRole start once all its dependencies are met at the same
// time. After that it no longer depends on them, for the rest of the Framework attempt.
// It returns the verdict if a TaskRole can never start, once the work that does not need it is over.
func (s *step) openGates() *verdict {
	var failure *verdict
	blocked := map[string]bool{}
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		status := s.attempt.TaskRole(role.Name)
		if len(status.WaitingFor) == 0 {
			continue
		}
		if s.attempt.Finishing != nil && role.FrameworkAttemptCompletionPolicy.AfterSuccess != spec.AfterSuccessAwait {
			continue // it is no longer wanted
		}
		status.WaitingFor = nil
		if s.isRetry() && role.Tasks() > 0 && !s.hasWork(role) {
			continue // all its tasks are kept
		}
		for _, dependency := range role.DependsOn {
			met, culprit := s.check(dependency)
			if !met {
				status.WaitingFor = append(status.WaitingFor, dependency)
			}
			if culprit != nil {
				blocked[role.Name] = true
			}
			if culprit != nil && role.Tasks() > 0 {
				failure = earlier(failure, dependencyFailed(role.Name, dependency, *culprit))
			}
		}
		if len(status.WaitingFor) == 0 {
			s.rearmBarrier()
		}
	}
	if failure == nil {
		return nil
	}
	return s.afterOtherWork(failure, blocked)
}

// afterOtherWork holds the failure of a dependency back while tasks that can still succeed are at work, since the
// failure itself was tolerated. blocked has the TaskRoles that wait for a failed one.
func (s *step) afterOtherWork(failure *verdict, blocked map[string]bool) *verdict {
	s.spreadBlockage(blocked)
	prerequisites := s.prerequisites()
	var others []*spec.TaskRole
	for i := range s.spec.TaskRoles {
		switch role := &s.spec.TaskRoles[i]; {
		case blocked[role.Name]:
		case prerequisites[role.Name]:
			end, over := s.endOf(role)
			if !over {
				return nil
			}
			failure.at = latest(failure.at, end)
		case s.isMeantToEnd(role):
			others = append(others, role)
		}
	}
	// One of the others may be a server that a blocked TaskRole would have told to end, so the wait for them has a limit.
	limit := latest(failure.at, s.attempt.StartTime).Add(s.finishTimeout())
	for _, role := range others {
		end, over := s.endOf(role)
		if !over && !s.due(limit) {
			return nil
		}
		if !over || end.After(limit) {
			end = limit
		}
		failure.at = latest(failure.at, end)
	}
	return failure
}

// spreadBlockage adds the TaskRoles that wait for a blocked one.
func (s *step) spreadBlockage(blocked map[string]bool) {
	isBlocked := func(d spec.Dependency) bool { return blocked[d.Role] }
	for grown := true; grown; {
		grown = false
		for _, status := range s.attempt.TaskRoleStatuses {
			if !blocked[status.Name] && slices.ContainsFunc(status.WaitingFor, isBlocked) {
				blocked[status.Name], grown = true, true
			}
		}
	}
}

// isMeantToEnd reports whether the Framework's success would have needed the end of a TaskRole that is no server of another.
func (s *step) isMeantToEnd(role *spec.TaskRole) bool {
	if role.Task.RetryPolicy.MaxRetryCount == spec.RetryAlways {
		return false
	}
	return !slices.ContainsFunc(s.spec.TaskRoles, func(other spec.TaskRole) bool {
		return other.FrameworkAttemptCompletionPolicy.Decides() || slices.Contains(other.DependsOn, spec.Dependency{Role: role.Name, State: spec.DependencyRunning})
	})
}

// endOf returns when the last of a TaskRole's tasks ended, if all have.
func (s *step) endOf(role *spec.TaskRole) (end time.Time, over bool) {
	complete := s.group(s.attempt.TaskRole(role.Name), kindSucceeded, kindFailed, kindForgiven, kindCancelled)
	if complete.size < role.Tasks() {
		return time.Time{}, false
	}
	for t := range complete.copies {
		end = latest(end, t.AttemptStatus.CompletionTime)
	}
	return end, true
}

// check reports whether a dependency is met, and if it never can be, the task to blame.
func (s *step) check(dependency spec.Dependency) (met bool, culprit *task) {
	role := s.spec.TaskRole(dependency.Role)
	tally := s.tally(role)
	tally.failed = s.group(s.attempt.TaskRole(role.Name), kindFailed, kindForgiven, kindCancelled)
	if dependency.State == spec.DependencySucceeded {
		if tally.failed.size > 0 {
			return false, new(nthOf(1, tally.failed))
		}
		return tally.succeeded.size == role.Tasks(), nil
	}
	if n := role.Tasks(); n > 0 && tally.failed.size == n {
		return false, new(nthOf(n, tally.failed))
	}
	running := s.group(s.attempt.TaskRole(role.Name), kindRunning)
	return running.size+tally.succeeded.size+tally.failed.size == role.Tasks() && !s.awaitsAnswers(running.copies), nil
}

// dependencyFailed has the type of the culprit's failure, so that a Transient one lets the Framework retry.
func dependencyFailed(waiter string, dependency spec.Dependency, culprit task) *verdict {
	v := inherit(culprit, fmt.Sprintf("%s can never start: it waits for %s to be %s, and %v failed",
		waiter, dependency.Role, dependency.State, culprit))
	v.outcome.Code, v.outcome.Phrase = spec.CodeDependencyFailed, codes[spec.CodeDependencyFailed].phrase
	return v
}
