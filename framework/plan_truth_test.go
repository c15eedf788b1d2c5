package framework_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

var planSeeds = flag.Int("plan-seeds", 60, "how many random submissions are held against their plans")

func TestWhatHappensIsWhatThePlanSaid(t *testing.T) {
	slow.Test(t)
	for seed := range *planSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simulate(t, func(w *world) { holdToPlan(w, rand.New(rand.NewPCG(uint64(seed), 0))) })
		})
	}
}

// edit makes one random change to a spec, which stays valid.
func edit(r *rand.Rand, s *framework.FrameworkSpec) {
	i, text := r.IntN(len(s.TaskRoles)), fmt.Sprint(r.IntN(3))
	switch chosen := &s.TaskRoles[i]; r.IntN(21) {
	case 0, 1, 2:
		chosen.Task.Command = framework.Shell("run " + text)
	case 3:
		chosen.Task.Files = []framework.File{{Path: "code", Content: []byte(text)}}
	case 4:
		chosen.Task.Resources.Memory += framework.MiB
	case 5:
		s.SharedDir = "/shared/" + text
	case 6, 7, 8:
		chosen.TaskNumber = new(1 + r.IntN(5))
	case 9, 10, 11:
		chosen.UpdatePolicy = &framework.UpdatePolicy{MaxUnavailable: new(1 + r.IntN(3)), MinReadySeconds: new(0)}
	case 12:
		chosen.UpdatePolicy = nil
	case 13:
		chosen.Task.RetryPolicy.MaxRetryCount, s.Description = r.IntN(3), text
	case 14:
		if s.TaskRole("r"+text) == nil {
			s.TaskRoles = slices.Insert(s.TaskRoles, i, role("r"+text, 2))
		}
	case 15:
		if len(s.TaskRoles) > 1 {
			s.TaskRoles = slices.Delete(s.TaskRoles, i, i+1)
		}
	case 16:
		slices.Reverse(s.TaskRoles)
	case 17:
		s.RunPolicy.Suspend = !s.RunPolicy.Suspend
	case 18:
		s.RestartScope = framework.RestartGang
	case 19:
		chosen.KeepSucceeded = new(true)
	case 20:
		s.Aurora.Environment = "staging" + text
	}
}

func edited(r *rand.Rand, f *framework.Framework, times int) *framework.Framework {
	f = f.Clone()
	for range times {
		edit(r, &f.Spec)
	}
	return f
}

// makeHistory starts a random Framework, does a few things to it, and returns what was last submitted.
func makeHistory(w *world, r *rand.Rand) *framework.Framework {
	f := edited(r, job(role("a", 4), role("b", 3)), r.IntN(8))
	w.start(f)
	submit := func(next *framework.Framework) {
		if !w.get().Finished() && errorOf(w.Submit(w.ctx, next)) == nil {
			f = next
		}
	}
	for range r.IntN(4) {
		chosen := f.Spec.TaskRoles[r.IntN(len(f.Spec.TaskRoles))].Name
		// A request may be refused, and then it is simply not part of the history.
		switch r.IntN(13) {
		case 0, 1:
			_ = w.Scale(w.ctx, name, map[string]int{chosen: 1 + r.IntN(6)})
		case 2:
			_ = w.Suspend(w.ctx, name)
		case 3:
			_ = w.Stop(w.ctx, name)
		case 4, 5:
			if tasks := w.status().AttemptStatus.TaskRole(chosen); tasks != nil && tasks.Counts.Running > 2 && tasks.Counts.Running == tasks.Counts.Total() {
				w.end(chosen, 1, 0)
			}
		case 6:
			_ = w.Restart(w.ctx, name, framework.RestartOptions{TaskRole: chosen})
		case 7:
			submit(edited(r, f, 3))
			w.comeToRest()
			_ = w.Rollback(w.ctx, name)
		case 8, 9:
			bad := f.Clone()
			changed := bad.Spec.TaskRole(chosen)
			changed.Task.Command = framework.Shell("bad")
			changed.UpdatePolicy = &framework.UpdatePolicy{MinReadySeconds: new(4), AutoRollback: r.IntN(2) == 0}
			submit(bad)
			w.settle()
			w.failAReplacement(chosen)
		default:
			submit(edited(r, f, 2))
		}
		w.comeToRest()
	}
	return f
}

func (w *world) failAReplacement(taskRole string) {
	if status := w.status().AttemptStatus.TaskRole(taskRole); status != nil {
		onProbation := func(t framework.TaskStatus) bool { return t.Probation != nil && t.Healthy() }
		if i := slices.IndexFunc(status.TaskStatuses, onProbation); i >= 0 {
			w.end(taskRole, i, 1)
		}
	}
}

// comeToRest lets time pass until nothing has changed for longer than any probation here.
func (w *world) comeToRest() {
	for last := (*framework.Framework)(nil); !reflect.DeepEqual(last, w.get()); w.pass(8 * time.Second) {
		last = w.get()
	}
}

func (w *world) get() *framework.Framework {
	w.Helper()
	f, err := w.Get(w.ctx, name)
	w.must(err)
	return f
}

// taskSet has names such as a[1].
type taskSet map[string]bool

func tasksAmong(list []framework.TaskRanges) taskSet {
	set := taskSet{}
	for _, tasks := range list {
		for _, r := range tasks.Indices {
			for i := r.First; i <= r.Last; i++ {
				set[fmt.Sprintf("%s[%d]", tasks.TaskRole, i)] = true
			}
		}
	}
	return set
}

// seenTask is a task by what Aurora runs for it.
type seenTask struct {
	id                string
	running, outdated bool
}

func tasksSeen(f *framework.Framework) map[string]seenTask {
	seen := map[string]seenTask{}
	for _, status := range f.Status.AttemptStatus.TaskRoleStatuses {
		for _, t := range status.TaskStatuses {
			a, running := t.AttemptStatus, t.State == framework.StateAttemptRunning
			outdated := running && a.TaskVersion.Digest != f.Spec.TaskDigest(f.Spec.TaskRole(status.Name))
			seen[fmt.Sprintf("%s[%d]", status.Name, t.Index)] = seenTask{a.AuroraTaskID, running, outdated}
		}
	}
	return seen
}

func holdToPlan(w *world, r *rand.Rand) {
	next := edited(r, makeHistory(w, r), r.IntN(4))
	before, launched := w.get(), len(w.auroraTasks())
	plan := w.plan(next)
	w.settle()
	if !reflect.DeepEqual(before, w.get()) || launched != len(w.auroraTasks()) {
		w.Fatal("planning has changed something")
	}

	next.Metadata.PlannedAgainst = plan.Against
	stored, err := w.Submit(w.ctx, next)
	var action framework.PlanAction
	switch {
	case err != nil:
		action = framework.PlanRefused
	case stored.Metadata.UID != before.Metadata.UID:
		action = framework.PlanNewRun
		w.must(w.Adopt(w.ctx, name))
	case stored.Metadata.Generation == before.Metadata.Generation:
		action = framework.PlanNoChange
	default:
		action = framework.PlanUpdate
	}
	if plan.Action != action || err != nil && err.Error() != plan.Refusal.Message {
		w.Fatalf("the plan was %s, %v, and the submission %s, %v", plan.Action, plan.Refusal, action, err)
	}
	effects := map[framework.Effect]taskSet{}
	for _, c := range slices.Concat(plan.Changes, plan.Undoes) {
		tasks := tasksAmong(c.Tasks)
		maps.Copy(tasks, effects[c.Effect])
		effects[c.Effect] = tasks
	}
	if (err != nil) != (effects[framework.EffectRefused] != nil) {
		w.Fatalf("the error is %v, and the changes are %+v", err, plan.Changes)
	}
	w.comeToRest()
	if after := w.get(); action == framework.PlanUpdate {
		holdTasksToPlan(w, plan, effects, before, after)
	} else if action == framework.PlanNewRun {
		w.wantSet("added", tasksAmong(plan.Added), namesOfTasks(tasksSeen(after)))
	} else if !reflect.DeepEqual(before, after) {
		w.Fatalf("%s has changed something", action)
	}
}

func namesOfTasks(tasks map[string]seenTask) taskSet {
	set := taskSet{}
	for name := range tasks {
		set[name] = true
	}
	return set
}

func (w *world) wantSet(what string, planned, happened taskSet) {
	w.Helper()
	if !maps.Equal(planned, happened) {
		w.Errorf("the plan had %v %s, and it was %v", slices.Sorted(maps.Keys(planned)), what, slices.Sorted(maps.Keys(happened)))
	}
}

func holdTasksToPlan(w *world, plan *framework.Plan, effects map[framework.Effect]taskSet, before, after *framework.Framework) {
	was, is := tasksSeen(before), tasksSeen(after)
	wasOn, isOn := before.Status.State != framework.StateSuspended, after.Status.State != framework.StateSuspended
	stops, starts := effects[framework.EffectStopsTasks] != nil, effects[framework.EffectStartsTasks] != nil
	if stops != (wasOn && !isOn) || starts != (isOn && !wasOn) {
		w.Errorf("it went from %s to %s, with the effects %v", before.Status.State, after.Status.State, effects)
	}
	added, removed, replaced, outdated := taskSet{}, taskSet{}, taskSet{}, taskSet{}
	for task, now := range is {
		if earlier, existed := was[task]; !existed {
			added[task] = true
		} else if wasOn && isOn && earlier.id != now.id {
			replaced[task] = true
		}
		if now.outdated {
			outdated[task] = true
		}
	}
	for task := range was {
		if _, exists := is[task]; !exists {
			removed[task] = true
		}
	}
	w.wantSet("added", tasksAmong(plan.Added), added)
	w.wantSet("removed", tasksAmong(plan.Removed), removed)
	w.wantSet("replaced", tasksAmong(plan.Replaced), replaced)
	w.wantSet("outdated", tasksAmong(plan.Outdated), outdated)
	w.wantSet("added by its changes", effects[framework.EffectAddsTasks], added)
	w.wantSet("removed by its changes", effects[framework.EffectRemovesTasks], removed)
	w.wantSet("replaced by its changes", effects[framework.EffectReplacesTasks], replaced)
	// A change to all task roles that replaces the tasks of some is classified by those.
	for task := range outdated {
		if was[task].running && !was[task].outdated && !effects[framework.EffectLaterLaunches][task] && len(replaced) == 0 {
			w.Errorf("no change says that it leaves %s outdated", task)
		}
	}
}
