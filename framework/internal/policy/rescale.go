package policy

import (
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// rescale makes the attempt's TaskRoles and tasks match the spec, unless its outcome is already decided.
func (s *step) rescale() {
	if s.attempt.CompletionStatus != nil {
		return
	}
	for _, role := range s.spec.TaskRoles {
		if s.attempt.TaskRole(role.Name) == nil {
			s.attempt.TaskRoleStatuses = append(s.attempt.TaskRoleStatuses,
				spec.TaskRoleStatus{Name: role.Name, WaitingFor: slices.Clone(role.DependsOn)})
			s.r.Tasks[role.Name] = new(record.Tasks)
		}
	}
	for i := range s.attempt.TaskRoleStatuses {
		status := &s.attempt.TaskRoleStatuses[i]
		s.resize(status, s.wanted(status.Name))
		s.noteArray(status)
	}
	s.attempt.TaskRoleStatuses = slices.DeleteFunc(s.attempt.TaskRoleStatuses, func(status spec.TaskRoleStatus) bool {
		return s.tasksOf(&status).Len() == 0 && s.spec.TaskRole(status.Name) == nil
	})
	maps.DeleteFunc(s.r.Tasks, func(name string, _ *record.Tasks) bool { return s.attempt.TaskRole(name) == nil })
	s.dropStaleResults()
}

// wanted returns how many tasks the spec asks of a TaskRole, which it may no longer have.
func (s *step) wanted(name string) int {
	if role := s.spec.TaskRole(name); role != nil {
		return role.Tasks()
	}
	return 0
}

// resize ends the tasks past the wanted number and adds those that are missing.
// A task that has been scaled away is never revived: once it is gone, a new one takes its index.
func (s *step) resize(role *spec.TaskRoleStatus, wanted int) {
	gone := func(t task) bool { return t.DeletionPending && t.State == spec.StateCompleted && !s.mayBeActive(t) }
	for t := range s.group(role, kindScaledAway).all {
		if t.Index < wanted && gone(t) {
			s.renew(t, t.Index)
		}
	}
	tasks := s.tasksOf(role)
	for i := wanted; i < tasks.Len(); i++ {
		if t := s.open(role.Name, i); !t.DeletionPending {
			t.DeletionPending = true
			s.touch(t)
			s.cancelTask(t, outcomeOf(spec.CodeScaledDown, "the task was scaled away"))
		}
	}
	for tasks.Len() > wanted && gone(s.open(role.Name, tasks.Len()-1)) {
		tasks.DropLast()
	}
	missing := max(0, wanted-tasks.Len())
	tasks.Grow(missing)
	s.touched = slices.Grow(s.touched, missing)
	for added := (task{role.Name, new(spec.TaskStatus)}); tasks.Len() < wanted; {
		s.renew(added, tasks.Len())
		tasks.Append(added.TaskStatus)
	}
}

func (s *step) renew(t task, index int) {
	*t.TaskStatus = spec.TaskStatus{Index: index, Generation: s.r.Framework.Metadata.Generation}
	s.setTaskState(t, spec.StateAttemptCreationPending)
}
