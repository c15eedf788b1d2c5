package sim

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// This file has the rules that a batch Job needs: failure rules with actions, success sets, failAtEnd and work queues.

// Each action has a code of its own, by which the oracle knows it.
const (
	actedIgnore = 4401 + iota
	actedCount
	actedFailTask
	actedFatal
)

var actionCodes = map[spec.FailureAction]int{
	spec.ActionIgnore: actedIgnore, spec.ActionCount: actedCount, spec.ActionFailTask: actedFailTask, spec.ActionFailFramework: actedFatal,
}

const drainedQueue = "a drained work queue starts nothing"

var (
	ignoredAtLimit = path("batch: a failure is ignored at backoffLimit")
	lastCharged    = path("batch: a last failure counts against backoffLimit")
	fatalFailure   = path("batch: a rule fails the Framework")
	setMet         = path("batch: a success set is met")
	failedAtEnd    = path("batch: a failure is held until the end")
	retryCalledOff = path("batch: a work queue calls off a retry")
)

func isActed(code int) bool { return code >= actedIgnore && code <= actedFatal }

func (p *plan) pickBatches(d dice) {
	for _, l := range p.workloads {
		if p.comparable || p.services || p.slowTasks || !d.oneIn(3) {
			continue
		}
		s := &l.framework.Spec
		l.failRate = 40
		for _, code := range []int{1, 137, spec.CodeTransientFailure, spec.CodePermanentFailure, spec.CodeMemoryLimit} {
			if action := pick(d, "", spec.ActionIgnore, spec.ActionIgnore, spec.ActionCount, spec.ActionFailTask, spec.ActionFailFramework); action != "" {
				s.FailureRules = append(s.FailureRules, spec.FailureRule{ExitCodes: []int{code}, Action: action, Code: actionCodes[action]})
			}
		}
		if l.decider == "" && s.RestartScope != spec.RestartGang {
			l.makeBatch(d)
		}
	}
}

func (l *workload) makeBatch(d dice) {
	s := &l.framework.Spec
	if d.oneIn(2) {
		s.RetryPolicy, s.RunPolicy.BackoffLimit = spec.RetryPolicy{}, new(d.IntN(4))
		s.RunPolicy.BackoffRule = pick(d, spec.BackoffExceeded, spec.BackoffFailures)
	}
	for i := range l.roles {
		role := &l.roles[i]
		isNeeded := slices.ContainsFunc(l.roles, func(other spec.TaskRole) bool {
			return slices.Contains(other.DependsOn, spec.Dependency{Role: role.Name, State: spec.DependencySucceeded})
		})
		policy := spec.CompletionPolicy{MinFailedTaskCount: new(pick(d, 2, spec.Never, spec.Never)), FailAtEnd: !d.oneIn(4)}
		switch {
		case isNeeded:
		case d.oneIn(3) && s.Barrier == nil && role.Task.RetryPolicy.MaxRetryCount != spec.RetryAlways:
			policy = spec.CompletionPolicy{MinFailedTaskCount: new(spec.Never), WorkQueue: true}
		case d.oneIn(2) && role.Tasks() >= 3:
			policy.SuccessSets = []spec.SuccessSet{{Indices: "0,2", Count: d.IntN(2)}, {Indices: "1-2"}}[:1+d.IntN(2)]
		}
		role.FrameworkAttemptCompletionPolicy = policy
		if policy.FailAtEnd && len(policy.SuccessSets) == 0 && d.oneIn(2) {
			role.KeepSucceeded = new(true)
		}
	}
	copy(s.TaskRoles, l.roles)
}

// actedCode returns the code that the Framework's rules give a failure, which may be its own.
func (l *workload) actedCode(code int) int {
	for _, rule := range l.framework.Spec.FailureRules {
		if slices.Contains(rule.ExitCodes, code) {
			return rule.Code
		}
	}
	return code
}

// isPastLimit reports whether backoffLimit has no room for one more ending of that kind.
func (r *run) isPastLimit(kind int) bool {
	policy := &r.stored.Framework.Spec.RunPolicy
	if policy.BackoffLimit == nil {
		return false
	}
	charged := r.restarts - r.ignored + r.unretried
	if policy.BackoffRule == "" {
		charged++
	}
	if charged >= *policy.BackoffLimit && kind == actedIgnore {
		r.w.note(ignoredAtLimit)
		return false
	}
	return charged >= *policy.BackoffLimit
}

// chargeLast counts an ending that is not retried, where backoffLimit bounds failures. It reports whether that is one too many.
func (r *run) chargeLast(key slotKey, code int) (refused bool) {
	wanted := &r.stored.Framework.Spec
	if wanted.RunPolicy.BackoffRule != spec.BackoffFailures || wanted.TaskRole(key.role) == nil || slices.Contains([]int{0, actedIgnore, actedFatal}, code) {
		return false
	}
	r.w.note(lastCharged)
	if r.isPastLimit(code) {
		return true
	}
	r.unretried++
	return false
}

func (r *run) countRestart(kind int) {
	r.restarts++
	if kind == actedIgnore {
		r.ignored++
	}
}

var setMembers = map[string][]int{"0,2": {0, 2}, "1-2": {1, 2}}

// meetsSet reports whether the successes of some indices meet one of a policy's sets.
func meetsSet(policy *spec.CompletionPolicy, succeeded []int) bool {
	return slices.ContainsFunc(policy.SuccessSets, func(set spec.SuccessSet) bool {
		missing := slices.DeleteFunc(slices.Clone(setMembers[set.Indices]), func(i int) bool { return slices.Contains(succeeded, i) })
		return len(missing) == 0 || set.Count == 1 && len(missing) == 1
	})
}

// batchGrounds lists the fatal failures, and the successes that meet a set. finals are in order.
func (r *run) batchGrounds(finals []ending) (found []ground) {
	for _, e := range finals {
		var succeeded []int
		for _, other := range finals {
			if other.role == e.role && other.code == spec.CodeSucceeded && !other.at.After(e.at) {
				succeeded = append(succeeded, other.index)
			}
		}
		policy := &r.stored.Framework.Spec.TaskRole(e.role).FrameworkAttemptCompletionPolicy
		if e.code == actedFatal || e.code == spec.CodeSucceeded && meetsSet(policy, succeeded) {
			found = append(found, ground{e, e.at})
		}
	}
	return found
}

// isDrained reports whether a work queue has had a success that still counts.
func (r *run) isDrained(role *spec.TaskRole) bool {
	return role != nil && role.FrameworkAttemptCompletionPolicy.WorkQueue && slices.ContainsFunc(r.finals, func(e ending) bool {
		return e.role == role.Name && e.code == spec.CodeSucceeded && !r.scaledAway(e.slotKey)
	})
}

// lastGrounds returns what holds once every task is complete. The books do not have the tasks
// that a work queue has called off, so they leave it to checkNoneCutShort that the others have ended.
func (r *run) lastGrounds(finals []ending) (found []ground) {
	isOpen := false
	for _, role := range r.stored.Framework.Spec.TaskRoles {
		own := inOrder(finals, func(e ending) bool { return e.role == role.Name })
		policy, drained := role.FrameworkAttemptCompletionPolicy, r.isDrained(&role)
		if len(own) < role.Tasks() && !drained {
			return nil
		}
		isOpen = isOpen || len(own) < role.Tasks()
		for _, e := range own {
			if e.code != spec.CodeSucceeded && (policy.FailAtEnd || policy.WorkQueue && !drained) {
				found = append(found, ground{ending: e})
			}
		}
	}
	if len(finals) == 0 {
		return nil
	}
	if len(found) == 0 {
		found = []ground{{}}
	}
	for i := range found {
		if found[i].at = finals[len(finals)-1].at; !isOpen {
			found[i].latest = found[i].at
		}
	}
	return found
}

// checkNotDrained refuses a launch for a work queue whose success had been stored before.
func (j *job) checkNotDrained() {
	r := j.run
	if j.FrameworkAttempt == r.attempt && !r.rescaled && r.isDrained(r.stored.Framework.Spec.TaskRole(j.TaskRole)) {
		r.w.fail(drainedQueue, "%s is launched after a task of its role has succeeded", j.Name)
	}
}

// noteBatchVerdict notes which rule has given a verdict.
func (r *run) noteBatchVerdict(outcome *spec.CompletionStatus) {
	for _, role := range r.stored.Framework.Spec.TaskRoles {
		policy := &role.FrameworkAttemptCompletionPolicy
		isTrigger := outcome.Trigger != nil && outcome.Trigger.TaskRoleName == role.Name
		switch {
		case outcome.Code == actedFatal:
			r.w.note(fatalFailure)
		case outcome.Succeeded() && len(policy.SuccessSets) > 0 && r.workDone() != nil:
			r.w.note(setMet)
		case isTrigger && outcome.Failed() && policy.FailAtEnd && strings.HasPrefix(outcome.Trigger.Message, "every task is complete"):
			r.w.note(failedAtEnd)
		case r.isDrained(&role) && slices.ContainsFunc(r.retried, func(e ending) bool { return e.role == role.Name && r.slot(e.slotKey).final == nil }):
			r.w.note(retryCalledOff)
		}
	}
}

// wasInterrupted reports whether the attempt's verdict is one after which the Framework goes on where it was.
func (r *run) wasInterrupted() bool {
	return r.verdict.code == spec.CodeSuspended || r.verdict.code == spec.CodeQueuePreempted
}

func (r *run) failsAtEnd(name string) bool {
	role := r.stored.Framework.Spec.TaskRole(name)
	return role != nil && role.FrameworkAttemptCompletionPolicy.FailAtEnd
}

// chargedFinals returns the final endings that chargeLast may have counted.
func (r *run) chargedFinals() []ending {
	return inOrder(r.finals, func(e ending) bool {
		return r.stored.Framework.Spec.RunPolicy.BackoffRule == spec.BackoffFailures && e.code != spec.CodeSucceeded
	})
}

// actedKind returns the code of the action that an outcome has its type from, or 0.
func actedKind(outcome *spec.CompletionStatus) int { return actionCodes[outcome.Action] }
