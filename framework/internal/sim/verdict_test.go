package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// ground is a reason to end a Framework attempt. It holds from ending.at at the
// earliest and from latest for certain; a zero latest means that it need never be used.
type ground struct {
	ending
	latest time.Time
}

func inOrder(endings []ending, keep func(ending) bool) []ending {
	kept := slices.DeleteFunc(slices.Clone(endings), func(e ending) bool { return !keep(e) })
	slices.SortStableFunc(kept, func(a, b ending) int { return a.at.Compare(b.at) })
	return kept
}

// grounds lists what the completion policy, the dependencies and backoffLimit make of some final endings.
func (r *run) grounds(finals []ending) (found []ground) {
	wanted := &r.stored.Framework.Spec
	finals = inOrder(finals, func(e ending) bool { return !r.scaledAway(e.slotKey) && wanted.TaskRole(e.role) != nil })
	of := func(role string, succeeded bool) []ending {
		return inOrder(finals, func(e ending) bool { return e.role == role && (e.code == spec.CodeSucceeded) == succeeded })
	}
	cross := func(endings []ending, threshold int) {
		for _, e := range endings {
			if threshold >= 1 && len(endings) >= threshold && e.at.Equal(endings[threshold-1].at) {
				found = append(found, ground{e, e.at})
			}
		}
	}
	for _, role := range wanted.TaskRoles {
		cross(of(role.Name, false), *role.FrameworkAttemptCompletionPolicy.MinFailedTaskCount)
		cross(of(role.Name, true), *role.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount)
		decides := func(e ending) bool { return e.index < deciders(&role) }
		cross(inOrder(of(role.Name, false), decides), 1)
		cross(inOrder(of(role.Name, true), decides), deciders(&role))
	}
	found = append(found, r.batchGrounds(finals)...)
	if last := r.lastGrounds(finals); len(found) == 0 || len(last) > 0 && last[0].role != "" {
		found = append(found, last...)
	}
	for _, role := range wanted.TaskRoles {
		for _, dependency := range role.DependsOn {
			failed := of(dependency.Role, false)
			if role.Tasks() == 0 || dependency.State == spec.DependencyRunning && len(failed) < wanted.TaskRole(dependency.Role).Tasks() {
				continue
			}
			for _, e := range failed { // the TaskRole may have started before that
				e.code = spec.CodeDependencyFailed
				found = append(found, ground{ending: e})
			}
		}
	}
	found = r.amendForGang(found, finals)
	if wanted.RunPolicy.BackoffLimit == nil {
		return found
	}
	overLimit := ending{code: spec.CodeBackoffLimitExceeded, kind: spec.CodeBackoffLimitExceeded}
	for i := range found {
		if granted, _ := retry(r.policyFor(found[i].ending), r.countedAttempts, found[i].kind); granted && !r.isFalseStart(found[i].kind) && r.isPastLimit(found[i].kind) {
			overLimit.at = found[i].at
			found[i].ending = overLimit
		}
	}
	if len(r.refused) > 0 {
		all := inOrder(slices.Concat(r.retried, r.refused, r.chargedFinals()), func(ending) bool { return true })
		overLimit.at = all[0].at
		latest := all[len(all)-1].at
		if slices.ContainsFunc(r.refused, func(e ending) bool { return r.scaledAway(e.slotKey) }) {
			latest = time.Time{} // it counts for nothing
		}
		found = append(found, ground{overLimit, latest})
	}
	return found
}

// mayBeFinishing reports whether the commands that decide the attempt may have succeeded, in a Framework that
// then weighs the other tasks' ends. From then on the oracle leaves the verdict to checkOutcome.
func (r *run) mayBeFinishing() bool {
	weighs := r.isGang() || slices.ContainsFunc(r.roles, func(role spec.TaskRole) bool {
		return deciders(&role) > 0 || role.FrameworkAttemptCompletionPolicy.AfterSuccess != ""
	})
	r.finishing = r.finishing || weighs && r.workDone() != nil
	return r.finishing
}

// takeAtItsWord returns the ending by which the retry of an attempt with that outcome is ruled on.
func (r *run) takeAtItsWord(outcome *spec.CompletionStatus) *ending {
	e := &ending{code: outcome.Code, kind: outcome.Code}
	if trigger := outcome.Trigger; trigger != nil {
		e.role, e.index = trigger.TaskRoleName, trigger.TaskIndex
	}
	if outcome.Code == spec.CodeDependencyFailed {
		for _, code := range []int{1, spec.CodeTransientFailure, spec.CodeTransientConflict, spec.CodePermanentFailure} {
			has := func(a spec.Attribute, codes ...int) bool { return outcome.Type.Has(a) == slices.Contains(codes, code) }
			if has(spec.Transient, transientCodes...) && has(spec.Permanent, permanentCodes...) && has(spec.Conflict, spec.CodeTransientConflict) {
				e.kind = code
			}
		}
	}
	e.kind = cmp.Or(saidKind(outcome), actedKind(outcome), e.kind)
	return e
}

// deciders counts the tasks that a TaskRole's succeedsWith names.
func deciders(role *spec.TaskRole) int {
	return map[spec.SuccessRule]int{spec.FirstTask: 1, spec.AllTasks: role.Tasks()}[role.FrameworkAttemptCompletionPolicy.SucceedsWith]
}

func isCertain(g ground) bool { return !g.latest.IsZero() }

// deadline returns the zero time if there is none.
func (r *run) deadline(start time.Time) time.Time {
	policy := &r.stored.Framework.Spec.RunPolicy
	if policy.ActiveDeadlineSeconds == nil || r.suspendWanted() || start.IsZero() {
		return time.Time{}
	}
	return start.Add(time.Duration(*policy.ActiveDeadlineSeconds) * second)
}

func (r *run) pastDeadline() bool {
	deadline := r.deadline(r.status().StartTime)
	return !deadline.IsZero() && !r.w.now.Before(deadline)
}

// firstGrounds keeps the grounds, the deadline among them, that no other certainly precedes.
func (r *run) firstGrounds(finals []ending, start time.Time) []ground {
	all := r.grounds(finals)
	if at := r.deadline(start); !at.IsZero() && !at.After(r.w.now) {
		all = append(all, ground{ending{code: spec.CodeDeadlineExceeded, kind: spec.CodeDeadlineExceeded, at: at}, at})
	}
	return slices.DeleteFunc(slices.Clone(all), func(g ground) bool {
		return slices.ContainsFunc(all, func(other ground) bool { return isCertain(other) && other.latest.Before(g.at) })
	})
}

// judge checks the outcome that a Framework attempt has just been given.
func (r *run) judge(outcome *spec.CompletionStatus, start time.Time) {
	w := r.w
	r.verdict = &ending{code: outcome.Code, kind: outcome.Code}
	switch name, named := verdictPaths[outcome.Code]; {
	case named:
		w.note(name)
	case outcome.Trigger == nil:
		w.note(verdictOfBarrier)
	case r.isGang():
		w.note(verdictOfGang)
	default:
		w.note(verdictInherited)
	}
	r.checkOutcome(outcome)
	r.noteBatchVerdict(outcome)
	if r.mayBeFinishing() {
		r.verdict = r.takeAtItsWord(outcome)
		return
	}
	if outcome.Code == spec.CodeStopped && r.stopWanted() || outcome.Code == spec.CodeSuspended && r.suspendWanted() ||
		r.judgeByQueues(outcome) {
		// Tasks that are only now found dead with their scheduler decide nothing against a wish.
		// Nor do the results that an attempt has kept, if it never started.
		started := !r.status().AttemptStatus.StartTime.IsZero() || outcome.Code != spec.CodeStopped
		if started && slices.ContainsFunc(r.grounds(r.finals), func(g ground) bool { return isCertain(g) && (w.cluster != nil || g.latest.Before(w.now)) }) {
			w.fail(verdicts, "%v ends with code %d, though its tasks had decided it", r, outcome.Code)
		}
		return
	}
	first := r.firstGrounds(r.finals, start)
	i := slices.IndexFunc(first, func(g ground) bool {
		trigger := outcome.Trigger
		if g.role == "" { // a task can exit with the barrier's code
			return g.code == outcome.Code && (g.code != spec.CodeTransientConflict || trigger == nil)
		}
		return g.code == outcome.Code && trigger != nil && trigger.TaskRoleName == g.role && trigger.TaskIndex == g.index
	})
	if i < 0 || outcome.Succeeded() != (outcome.Code == spec.CodeSucceeded) {
		w.fail(verdicts, "%v ends with code %d by %+v; want one of %s", r, outcome.Code, outcome.Trigger, describeGrounds(first))
		return
	}
	if r.verdict = &first[i].ending; r.stopWanted() || r.isGang() && outcome.Failed() {
		return // a stop waits for no news, and which failure a gang names is not a matter of time alone
	}
	if truth := r.firstGrounds(append(r.overlooked(r.verdict.at), r.finals...), start); !slices.ContainsFunc(truth, func(g ground) bool { return g.code == outcome.Code }) {
		w.fail(verdicts, "%v ends with code %d, but Aurora had shown an earlier ground: %s", r, outcome.Code, describeGrounds(truth))
	}
}

// overlooked returns the final endings that Aurora showed before a time, and that have not been counted.
func (r *run) overlooked(before time.Time) (endings []ending) {
	for _, j := range r.jobs {
		role := r.stored.Framework.Spec.TaskRole(j.TaskRole)
		if j.FrameworkAttempt != r.attempt || j.unfenced || role == nil {
			continue
		}
		for _, t := range j.tasks {
			if t.counted || t.gone || !t.ended() || !t.endSeenAt.Before(before) || t.killedByController {
				continue
			}
			s, code := r.slot(t.slotKey()), t.wantedCode()
			current := t.depth == 0 && j.TaskAttempt == s.attempts || t.depth > 0 && s.heir == t.ancestor
			if granted, _ := r.taskRetry(role, s, code); current && s.final == nil && !granted {
				endings = append(endings, ending{t.slotKey(), code, code, t.endedAt})
			}
		}
	}
	return endings
}

func describeGrounds(grounds []ground) string {
	var parts []string
	for _, g := range grounds {
		parts = append(parts, fmt.Sprintf("code %d by %v", g.code, g.slotKey))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

// results sums up all that faults of the controller, the network and the store must leave as it is.
func (w *world) results() string {
	var lines []string
	for _, r := range w.runs {
		status := &r.stored.Framework.Status
		line := fmt.Sprintf("%s: attempt %d%s, %d counted", r.key, status.AttemptStatus.ID,
			describeOutcome(status.AttemptStatus.CompletionStatus), status.RetryPolicyStatus.AccountableRetriedCount)
		for _, role := range status.AttemptStatus.TaskRoleStatuses {
			for i := 0; status.Succeeded() && i < len(role.TaskStatuses); i++ {
				line += " " + describeTask(&role.TaskStatuses[i])
			}
		}
		lines = append(lines, line)
	}
	slices.Sort(lines) // a slow store can change the order of submission
	return strings.Join(lines, "; ")
}
