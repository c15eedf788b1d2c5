package sim

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// The oracle knows which failures end a gang's attempt and how that is retried. It
// leaves open which of them is named, and asks of a barrier only that it is not early.

func (r *run) isGang() bool { return r.framework.Spec.RestartScope == spec.RestartGang }

// taskRetry rules on the retry of a task alone.
func (r *run) taskRetry(role *spec.TaskRole, s *slot, code int) (granted, counts bool) {
	if r.isGang() && code != spec.CodeSucceeded || r.leftToFramework(role, code) {
		return false, false
	}
	return retry(role.Task.RetryPolicy, s.counted, code)
}

// restartsGang reports whether a task's own policy retries its failure, and with it the whole Framework.
func (r *run) restartsGang(e ending) bool {
	role := r.stored.Framework.Spec.TaskRole(e.role)
	if !r.isGang() || role == nil || e.code == spec.CodeSucceeded || r.leftToFramework(role, e.kind) {
		return false
	}
	granted, _ := retry(role.Task.RetryPolicy, r.countedAttempts, e.kind)
	return granted
}

// isFalseStart reports whether retryUntilPassed retries an ending, for nothing.
func (r *run) isFalseStart(kind int) bool {
	b := r.framework.Spec.Barrier
	return b != nil && b.RetryUntilPassed && !r.passed && slices.Contains(transientCodes, kind)
}

// policyFor returns the policy that rules on the retry of a Framework attempt.
func (r *run) policyFor(e ending) spec.RetryPolicy {
	wanted := &r.stored.Framework.Spec
	if r.restartsGang(e) {
		return wanted.TaskRole(e.role).Task.RetryPolicy
	}
	return wanted.RetryPolicy
}

// amendForGang adds the grounds that only a gang or a barrier has. finals are in order.
func (r *run) amendForGang(found []ground, finals []ending) []ground {
	wanted := &r.stored.Framework.Spec
	if b := wanted.Barrier; b != nil {
		if at, placed := r.firstPlacement(); placed {
			if at = at.Add(time.Duration(*b.TimeoutSeconds) * second); !at.After(r.w.now) {
				found = append(found, ground{ending: ending{code: spec.CodeTransientConflict, kind: spec.CodeTransientConflict, at: at}})
			}
		}
	}
	var began time.Time
	failed := map[string]int{}
	for _, e := range finals {
		if !r.isGang() || e.code == spec.CodeSucceeded {
			continue
		}
		failed[e.role]++
		threshold := *wanted.TaskRole(e.role).FrameworkAttemptCompletionPolicy.MinFailedTaskCount
		if began.IsZero() && (r.restartsGang(e) || e.code == actedFatal || threshold >= 1 && failed[e.role] >= threshold || e.index < deciders(wanted.TaskRole(e.role))) {
			began = e.at
		}
	}
	if began.IsZero() {
		return found
	}
	found = slices.DeleteFunc(found, func(g ground) bool { return g.code == spec.CodeSucceeded && g.role == "" })
	for _, e := range finals {
		if e.code != spec.CodeSucceeded && !e.at.Before(began) {
			e.at = began
			found = append(found, ground{e, began})
		}
	}
	return found
}

func (r *run) firstPlacement() (at time.Time, placed bool) {
	for _, j := range r.jobs {
		for _, t := range j.tasks {
			for _, e := range t.events {
				if j.FrameworkAttempt == r.attempt && e.Status == realis.StatusAssigned && (!placed || e.Time.Before(at)) {
					at, placed = e.Time, true
				}
			}
		}
	}
	return at, placed
}

// wasInterrupted reports whether Aurora has ever shown a task as being taken away, in the way that a code says.
func (t *task) wasInterrupted(code int) bool {
	codes := map[realis.Status]int{
		realis.StatusPartitioned: spec.CodeLost, realis.StatusPreempting: spec.CodePreempted, realis.StatusDraining: spec.CodeDrained,
		realis.StatusRestarting: spec.CodeKilledExternally, realis.StatusKilling: spec.CodeKilledExternally,
	}
	return code != 0 && slices.ContainsFunc(t.events, func(e realis.TaskEvent) bool { return codes[e.Status] == code })
}
