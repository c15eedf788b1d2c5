package sim

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// In one seed in five the user retries finished runs, at times with a changed task. What is kept is judged by what Aurora has run.

var onlyRetries = flag.Bool("retries", false, "let the user retry in every seed that can have it")

// The checks of retries.
const (
	keptHolds   = "a retry keeps only results that hold"
	nothingLost = "a retry repeats no result that holds"
)

var (
	retryKeeps        = path("retry: some tasks are kept, and others run")
	retryKeepsAgain   = path("retry: a task is kept for the second time")
	retryDropsChanged = path("retry: a changed task's success is dropped")
)

func (p *plan) pickRetries(d dice) {
	if (d.oneIn(5) || *onlyRetries) && !p.comparable && !p.services {
		p.rates[userRetries] = faults[userRetries].chance
		p.storm += 40 * second // so that runs end in it
	}
}

// retry has the user retry a finished run.
func (r *run) retry() {
	w := r.w
	var mended *spec.Framework
	isLinked := slices.ContainsFunc(r.stored.Framework.Spec.TaskRoles, func(role spec.TaskRole) bool { return len(role.DependsOn) > 0 })
	if w.rng.oneIn(3) || isLinked && w.rng.oneIn(2) { // where a change has more to bear on
		mended = r.stored.Framework.Clone()
		mended.Metadata, mended.Spec.ExecutionType = r.framework.Metadata, spec.ExecutionStart
		pick(w.rng, rolesOf(mended)...).Task.Env = map[string]string{"MENDED": fmt.Sprint(r.incarnation)}
	}
	w.setClock()
	plan, err := w.user.Retry(background, r.key, mended, framework.RetryOptions{})
	w.logf("user retries %v: %+v, error %v", r, plan, err)
	_, refused := errors.AsType[*queue.Rejection](err)
	if r.reload(); err != nil && !refused && !r.removed {
		w.fail(obedience, "the user retries %v: %v", r, err)
	}
	if err != nil || plan.Action != framework.PlanNewRun {
		return
	}
	f, err := w.user.Summary(background, plan.Ref)
	check(err)
	r.superseded = true
	next := &run{w: w, workload: r.workload, incarnation: r.incarnation + 1, key: r.key, uid: f.Metadata.UID, rescaled: r.rescaled}
	w.runs = append(w.runs, next)
	next.reload()
	next.inherit(r, plan)
	next.checkInheritance(r)
	next.mayBackUp()
	next.afterChange()
}

func rolesOf(f *spec.Framework) (roles []*spec.TaskRole) {
	for i := range f.Spec.TaskRoles {
		roles = append(roles, &f.Spec.TaskRoles[i])
	}
	return roles
}

// success returns the Aurora task that gave a task of a finished run its success, by the oracle's books, or nil.
func (r *run) success(role string, index int) *task {
	stored := storedTask(r.stored, role, index)
	if stored == nil || r.scaledAway(slotKey{role, index, stored.Generation}) {
		return nil
	}
	if t := r.inherited[slotKey{role, index, stored.Generation}]; t != nil {
		return t
	}
	if j := r.w.jobs[stored.AttemptStatus.AuroraJob]; j != nil && stored.AttemptStatus.CompletionStatus.Succeeded() {
		for _, t := range j.tasks {
			if t.id == stored.AttemptStatus.AuroraTaskID && t.hasExited() && t.exitCode == spec.CodeSucceeded {
				return t
			}
		}
	}
	return nil
}

// inherit enters in the books the tasks that the user has been told are kept.
func (r *run) inherit(earlier *run, plan *framework.RetryPlan) {
	r.began, r.inherited, r.before = &r.stored.Framework, map[slotKey]*task{}, map[slotKey]*slot{}
	for _, part := range plan.Parts {
		for _, indices := range part.Indices {
			for index := indices.First; index <= indices.Last; index++ {
				key, stored := slotKey{role: part.TaskRole, index: index}, storedTask(r.stored, part.TaskRole, index)
				t, isKept := earlier.success(key.role, index), part.Fate == spec.FateKept
				switch {
				case isKept != (stored != nil && stored.Kept != nil):
					r.w.fail(keptHolds, "the fate of %v of %v is %s, and the store has %s", key, r, part.Fate, describe(r.stored))
				case isKept && t == nil:
					r.w.fail(keptHolds, "%v of %v is kept, and had not succeeded", key, r)
				case isKept:
					r.inherited[key], r.before[key] = t, &slot{final: &ending{slotKey: key, at: stored.AttemptStatus.CompletionTime}}
				}
			}
		}
	}
	r.enterKept()
}

func (r *run) keepsWhole(role *spec.TaskRole) bool {
	for index := range role.Tasks() {
		if r.inherited[slotKey{role: role.Name, index: index}] == nil {
			return false
		}
	}
	return true
}

// checkInheritance holds each success of the earlier run to the manual's rules.
func (r *run) checkInheritance(earlier *run) {
	w, wanted := r.w, &r.stored.Framework.Spec
	isLinked, isDecided, hasWork := false, false, false
	for _, role := range rolesOf(&r.stored.Framework) {
		isLinked = isLinked || len(role.DependsOn) > 0
		isDecided = isDecided || role.FrameworkAttemptCompletionPolicy.Decides() || role.FrameworkAttemptCompletionPolicy.WorkQueue
		hasWork = hasWork || !r.keepsWhole(role)
	}
	isGang := wanted.RestartScope == spec.RestartGang || wanted.Barrier != nil
	for _, role := range rolesOf(&r.stored.Framework) {
		lacksInput := slices.ContainsFunc(role.DependsOn, func(d spec.Dependency) bool {
			return d.State == spec.DependencySucceeded && !r.keepsWhole(wanted.TaskRole(d.Role))
		})
		mayBeKept := (role.KeepSucceeded == nil || *role.KeepSucceeded) && role.Task.RetryPolicy.MaxRetryCount != spec.RetryAlways
		for index := range role.Tasks() {
			t := earlier.success(role.Name, index)
			if t == nil {
				continue
			}
			isChanged := !maps.Equal(t.job.task.Env, role.Task.Env)
			switch isKept := r.inherited[slotKey{role: role.Name, index: index}] != nil; {
			case isKept && (isChanged || lacksInput || isGang && !isLinked && hasWork):
				w.fail(keptHolds, "%v keeps %v, though it has changed (%t), lacks its input (%t) or is one of a gang (%t)", r, t, isChanged, lacksInput, isGang)
			case isKept && t.job.run != earlier:
				w.note(retryKeepsAgain)
			case isKept && hasWork:
				w.note(retryKeeps)
			case isChanged:
				w.note(retryDropsChanged)
			case !isKept && mayBeKept && !isGang && !isLinked && !isDecided:
				w.fail(nothingLost, "%v does not keep %v", r, t)
			}
		}
	}
}

// checkNotInherited refuses the launch of a task that the user has been told is kept.
func (j *job) checkNotInherited() {
	r := j.run
	if len(r.inherited) == 0 || r.rescaled || r.framework.Spec.RetryPolicy.MaxRetryCount == spec.RetryAlways {
		return
	}
	for index := j.FirstIndex; index < j.FirstIndex+j.Count; index++ {
		if t := r.inherited[slotKey{role: j.TaskRole, index: index}]; t != nil {
			r.w.fail(nothingLost, "%s is launched, though %v is kept", j.Name, t)
		}
	}
}

// stillInherited returns the Aurora tasks of earlier runs that the present attempt keeps, in a fixed order.
func (r *run) stillInherited() (tasks []*task) {
	for _, e := range r.finals {
		if t := r.inherited[e.slotKey]; t != nil {
			tasks = append(tasks, t)
		}
	}
	return tasks
}
