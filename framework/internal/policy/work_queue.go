package policy

import "github.com/substorm-dev/substorm/framework/spec"

// isDrained reports whether a TaskRole is a work queue in which a task has succeeded, which says that no work is left to take.
func (s *step) isDrained(name string) bool {
	role := s.spec.TaskRole(name)
	return role != nil && role.FrameworkAttemptCompletionPolicy.WorkQueue && s.tally(role).succeeded.size > 0
}

// callOffDrained ends the tasks of drained work queues that wait for a launch or a retry. A retry
// has been counted against backoffLimit by then, as a Kubernetes Job counts such a failure.
func (s *step) callOffDrained() {
	changed := false
	for i := range s.spec.TaskRoles {
		status := s.attempt.TaskRole(s.spec.TaskRoles[i].Name)
		switch {
		case s.isDrained(status.Name):
			for t := range s.group(status, kindUnlaunched, kindRetrying).all {
				s.cancelTask(t, outcomeOf(spec.CodeAttemptCompleted, "it was no longer needed once a task of its work queue had succeeded"))
				changed = true
			}
		case s.attempt.Finishing == nil: // the success may have been scaled away, or the policy changed
			for t := range s.group(status, kindCancelled).all {
				s.renew(t, t.Index)
				changed = true
			}
		}
	}
	if changed {
		s.account()
	}
}
