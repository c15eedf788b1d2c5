package policy

import (
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// An inherited task is a kept task that succeeded in an earlier run. It stays kept through every
// attempt of the run that has inherited it.

func isInherited(t *spec.TaskStatus) bool { return t.Kept != nil && t.Kept.Run != 0 }

func (s *step) isRetry() bool { return len(s.r.Framework.Metadata.RetryOf) > 0 }

// hasWork reports whether a TaskRole of an attempt that has launched nothing has a task that is not kept.
func (s *step) hasWork(role *spec.TaskRole) bool { return s.tally(role).succeeded.size < role.Tasks() }

// dropDependents goes on dropping inherited results until those that are left can all stand beside the tasks that run.
// It tells dropped of each task, and reports whether there was any.
func (s *step) dropDependents(dropped func(task, *spec.RetryChoice)) (anyDropped bool) {
	for again := s.isRetry(); again; {
		again = false
		for i := range s.spec.TaskRoles {
			role := &s.spec.TaskRoles[i]
			if s.tally(role).succeeded.size == 0 {
				continue
			}
			if why := s.objection(role); why != nil && s.dropInherited(role, why, dropped) {
				again, anyDropped = true, true
			}
		}
	}
	return anyDropped
}

func (s *step) dropInherited(role *spec.TaskRole, why *spec.RetryChoice, dropped func(task, *spec.RetryChoice)) (anyDropped bool) {
	for t := range s.tally(role).succeeded.all {
		if isInherited(t.TaskStatus) {
			s.renew(t, t.Index)
			dropped(t, why)
			anyDropped = true
		}
	}
	return anyDropped
}

// objection returns why the tasks that run keep a TaskRole's results from standing, or nil.
func (s *step) objection(role *spec.TaskRole) *spec.RetryChoice {
	above := upstream(s.spec, role)
	for i := range s.spec.TaskRoles {
		other := &s.spec.TaskRoles[i]
		switch {
		case !s.hasWork(other):
		case above[other.Name] == spec.DependencySucceeded:
			return runs(spec.RetryDependency, "it depends on %s, which runs again", other.Name)
		case above[other.Name] == spec.DependencyRunning && s.mustEnd(other):
			return runs(spec.RetryDependency, "it depends on %s, which runs again and may not end without it", other.Name)
		case slices.Contains(other.DependsOn, spec.Dependency{Role: role.Name, State: spec.DependencyRunning}):
			return runs(spec.RetryServer, "%s needs it running", other.Name)
		case formsGang(s.spec) && upstream(s.spec, other)[role.Name] != spec.DependencySucceeded:
			return runs(spec.RetryGang, "a gang runs again whole")
		case role.KeepSucceeded != nil && !*role.KeepSucceeded:
			return runs(spec.RetryNeverKept, "its keepSucceeded is false")
		}
	}
	return nil
}

// formsGang reports whether the tasks that run at the same time need each other.
func formsGang(s *spec.FrameworkSpec) bool {
	return s.RestartScope == spec.RestartGang || s.Barrier != nil
}

// mustEnd reports whether the Framework can succeed only once a server has ended by itself.
func (s *step) mustEnd(server *spec.TaskRole) bool {
	decides := func(r spec.TaskRole) bool { return r.FrameworkAttemptCompletionPolicy.Decides() }
	return server.Task.RetryPolicy.MaxRetryCount != spec.RetryAlways && !slices.ContainsFunc(s.spec.TaskRoles, decides)
}

// upstream returns the TaskRoles that one waits for, directly or through others, each with the furthest state that is waited for.
func upstream(s *spec.FrameworkSpec, role *spec.TaskRole) map[string]spec.DependencyState {
	above := map[string]spec.DependencyState{}
	for open := slices.Clone(role.DependsOn); len(open) > 0; open = open[1:] {
		d := open[0]
		if above[d.Role] == "" {
			open = append(open, s.TaskRole(d.Role).DependsOn...)
		}
		if above[d.Role] != spec.DependencySucceeded {
			above[d.Role] = d.State
		}
	}
	return above
}

// decidingRoles returns the TaskRoles whose successes meet a rule of success.
func (s *step) decidingRoles() (roles []*spec.TaskRole) {
	for i := range s.spec.TaskRoles {
		if role := &s.spec.TaskRoles[i]; s.bySuccesses(role) != nil {
			roles = append(roles, role)
		}
	}
	return roles
}

func isAwaitedRole(role *spec.TaskRole) bool {
	return role.FrameworkAttemptCompletionPolicy.AfterSuccess == spec.AfterSuccessAwait
}

// tasksToLaunch is wanted, but 0 for a TaskRole that will launch nothing because inherited results decide the attempt as it starts, or drain its work queue.
func (s *step) tasksToLaunch(name string) int {
	role := s.spec.TaskRole(name)
	if role != nil && s.isRetry() && s.attempt.StartTime.IsZero() && (s.isDrained(name) || !isAwaitedRole(role) && len(s.decidingRoles()) > 0) {
		return 0
	}
	return s.wanted(name)
}

// isDecidedByInheritance reports whether the success that a trigger names dates from an earlier run.
func (s *step) isDecidedByInheritance(trigger *spec.Trigger) bool {
	role := s.attempt.TaskRole(trigger.TaskRoleName)
	return role != nil && trigger.TaskIndex < s.tasksOf(role).Len() && isInherited(s.named(trigger).TaskStatus)
}

func runs(reason spec.RetryReason, format string, args ...any) *spec.RetryChoice {
	return &spec.RetryChoice{Fate: spec.FateRuns, Reason: reason, Message: fmt.Sprintf(format, args...)}
}
