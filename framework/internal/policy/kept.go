package policy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A kept task succeeded in an earlier Framework attempt, and counts as succeeded in this one without running.

// prerequisites returns the names of the TaskRoles whose success another depends on.
func (s *step) prerequisites() map[string]bool {
	names := map[string]bool{}
	for i := range s.spec.TaskRoles {
		for _, dependency := range s.spec.TaskRoles[i].DependsOn {
			if dependency.State == spec.DependencySucceeded {
				names[dependency.Role] = true
			}
		}
	}
	return names
}

func keepsSuccesses(role *spec.TaskRole, prerequisites map[string]bool) bool {
	if role.KeepSucceeded != nil {
		return *role.KeepSucceeded
	}
	return prerequisites[role.Name]
}

// workOf leaves out of a Task what says only where, with how much, for how long and how often it runs.
func workOf(t spec.Task) spec.Task {
	t.Resources, t.Constraints, t.RetryPolicy = spec.Resources{}, nil, spec.RetryPolicy{}
	t.KillGraceSeconds, t.PodGracefulDeletionTimeoutSec = nil, nil
	return withoutTimeLimits(t)
}

func digestOfWork(t *spec.Task, sharedDir string) string {
	encoded, _ := json.Marshal(workOf(*t)) // a valid spec has nothing that JSON cannot carry
	return fmt.Sprintf("%.8x", sha256.Sum256(append(encoded, sharedDir...)))
}

// WorkDigest stands for what the tasks of a TaskRole do, and the directory in which they leave their results. It is "" if there is no such TaskRole.
func WorkDigest(s *spec.FrameworkSpec, taskRole string) string {
	if role := s.TaskRole(taskRole); role != nil {
		return digestOfWork(&role.Task, s.SharedDir)
	}
	return ""
}

// workDigest is the WorkDigest of the version that would now be launched.
func (s *step) workDigest(role *spec.TaskRole) string {
	return digestOfWork(s.taskOf(role, s.versionToLaunch(role)), s.spec.SharedDir)
}

// noteWork records, as an attempt starts, what the TaskRoles that keep their successes are asked to do.
func (s *step) noteWork() {
	prerequisites := s.prerequisites()
	for i := range s.spec.TaskRoles {
		if role := &s.spec.TaskRoles[i]; keepsSuccesses(role, prerequisites) {
			s.attempt.TaskRole(role.Name).WorkDigest = s.workDigest(role)
		}
	}
}

// keepResults carries successes into an attempt that has just begun. A Framework that is retried after a success runs again whole.
func (s *step) keepResults(previous *spec.FrameworkAttemptStatus, results map[string]*record.Tasks) {
	if previous.CompletionStatus.Succeeded() {
		return
	}
	s.rescale()
	if previous.CompletionStatus.Code == spec.CodeReplaced && (!s.isGang() || allSucceeded(results)) {
		s.r.Ledger.KeepsAllIn = s.attempt.ID
	}
	prerequisites := s.prerequisites()
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		before, now := previous.TaskRole(role.Name), s.attempt.TaskRole(role.Name)
		keeps := keepsSuccesses(role, prerequisites) || s.keepsAll()
		if before == nil || !keeps && !s.isRetry() {
			continue
		}
		now.WorkDigest = before.WorkDigest
		endless := role.Task.RetryPolicy.MaxRetryCount == spec.RetryAlways // Such a task has only been cut off between two runs.
		for index := range min(results[role.Name].Len(), s.tasksOf(now).Len()) {
			result := results[role.Name].Get(index)
			stands := kindOf(&result) == kindSucceeded && !endless || isInterruption(previous.CompletionStatus) && s.holdsFailure(role, &result)
			if !stands || !keeps && !isInherited(&result) {
				continue
			}
			if result.Kept == nil {
				result.Kept = &spec.Kept{FrameworkAttemptID: previous.ID}
			}
			s.put(task{role.Name, &result})
		}
	}
	s.dropStaleResults()
}

func allSucceeded(byRole map[string]*record.Tasks) bool {
	for _, tasks := range byRole {
		for index := range tasks.Len() {
			if t := tasks.Get(index); kindOf(&t) != kindSucceeded {
				return false
			}
		}
	}
	return true
}

// keepsAll reports whether an update has replaced tasks that only start together, and do not need those that have finished,
// or has come too late for a gang whose tasks all succeeded before they were killed.
func (s *step) keepsAll() bool { return s.attempt.ID > 0 && s.r.Ledger.KeepsAllIn == s.attempt.ID }

// dropStaleResults lets the kept tasks run after all whose results no longer hold. The spec can change until the attempt starts.
func (s *step) dropStaleResults() {
	if !s.attempt.StartTime.IsZero() || s.attempt.ID == 0 && !s.isRetry() || s.keepsAll() {
		return
	}
	prerequisites := s.prerequisites()
	for dropped := true; dropped; { // one TaskRole's results may have been the ground of another's
		dropped = s.dropDependents(func(task, *spec.RetryChoice) {})
		for i := range s.spec.TaskRoles {
			role := &s.spec.TaskRoles[i]
			kept := s.group(s.attempt.TaskRole(role.Name), kindSucceeded, kindFailed)
			if kept.size == 0 {
				continue
			}
			hold, keeps := s.resultsHold(role), keepsSuccesses(role, prerequisites)
			for t := range kept.all {
				if !hold || !keeps && !isInherited(t.TaskStatus) {
					s.renew(t, t.Index)
					dropped = true
				}
			}
		}
	}
}

// resultsHold reports whether a TaskRole's kept tasks did what is now asked of them, from results that are kept too.
func (s *step) resultsHold(role *spec.TaskRole) bool {
	isWhole := func(r *spec.TaskRole) bool { return s.tally(r).succeeded.size == r.Tasks() }
	if digest := s.attempt.TaskRole(role.Name).WorkDigest; digest != "" && digest != s.workDigest(role) {
		return false
	}
	if s.isGang() && !isWhole(role) { // its tasks need each other
		return false
	}
	return !slices.ContainsFunc(role.DependsOn, func(d spec.Dependency) bool {
		return d.State == spec.DependencySucceeded && !isWhole(s.spec.TaskRole(d.Role))
	})
}
