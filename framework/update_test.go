package framework_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/local"
)

// inVersion is a Framework whose one TaskRole is updated all at once.
func inVersion(version string, tasks int) *framework.Framework {
	r := role("a", tasks)
	r.Task.Env, r.UpdatePolicy = map[string]string{"VERSION": version}, &framework.UpdatePolicy{MaxUnavailable: &tasks}
	return job(r)
}

func (w *world) wantUpdate(want string) {
	w.Helper()
	f, err := w.Summary(w.Context(), name)
	w.must(err)
	w.wantText(fmt.Sprint(explain.UpdatesOf(f)), want)
}

// wantVersion waits for the update, and checks that every task then runs the spec, and that the spec is that version.
func (w *world) wantVersion(want string) {
	w.Helper()
	f, err := w.WaitForUpdate(w.Context(), name)
	w.must(err)
	if got := f.Spec.TaskRoles[0].Task.Env["VERSION"]; got != want {
		w.Fatalf("the spec has version %s, want %s", got, want)
	}
	w.wantOutdated("")
}

func (w *world) stopUpdateTo(version string) {
	w.Helper()
	w.resubmit(inVersion(version, 1))
	w.settle()
	w.exit("a", 0, 1)
	w.wantError(errorOf(w.WaitForUpdate(w.ctx, name)), framework.ErrUpdateStopped)
}

func TestARollbackPassesOverBadVersionsAndHoldsUntilTheNextSubmission(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(inVersion("1", 1))
		w.wantError(w.Rollback(w.ctx, name), framework.ErrInvalid)
		for version := range 5 { // more than the store keeps of the specs that nothing uses
			w.stopUpdateTo(fmt.Sprint("bad", version))
		}
		w.must(w.Rollback(w.ctx, name))
		w.wantVersion("1")

		w.must(w.Scale(w.ctx, name, map[string]int{"a": 2}))
		w.restart(func() {})
		if differences, err := w.Diff(w.ctx, inVersion("other", 1)); err != nil || len(differences) != 1 || string(differences[0].Old) != `"bad4"` {
			w.Errorf("what was submitted has changed: %v, %v", differences, err)
		}
		w.wantVersion("1")

		w.resubmit(inVersion("bad4", 1))
		w.wantVersion("bad4")
		for _, version := range []string{"1", "bad4"} {
			w.must(w.Rollback(w.ctx, name))
			w.wantVersion(version)
		}
		w.want("Running")
	})
}

func TestARollbackReplacesOnlyTheOutdatedTasksOfARoleWithNoPolicy(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(running("true", 2))
		w.resubmit(running("false", 2))
		w.must(w.Restart(w.ctx, name, framework.RestartOptions{Index: new(1)}))
		w.must(errorOf(w.WaitForUpdate(w.ctx, name)))
		w.wantUpdate("1 of 2 up to date")
		w.must(w.Rollback(w.ctx, name))
		w.wantVersion("")
		w.wantTasks("a", "Running", "Running retried 2 counted 0")
	})
}

func TestRestartsOutliveASubmissionAndAreCarriedOutOnce(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 3)))
		w.restart(func() {
			w.must(w.Restart(w.ctx, name, framework.RestartOptions{Index: new(0)}))
			w.must(w.Restart(w.ctx, name, framework.RestartOptions{Index: new(2)}))
			w.must(errorOf(w.Submit(w.ctx, job(role("a", 4)))))
		})
		w.wantVersion("")
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 3}))
		w.restart(func() {})
		w.backOff()
		w.wantTasks("a", "Running retried 1 counted 0", "Running", "Running retried 1 counted 0")
	})
}

func TestARestartSaysWhyItCannotBe(t *testing.T) {
	simulate(t, func(w *world) {
		spread := role("spread", 1)
		spread.Task.Constraints = map[string]framework.Constraint{"host": {Limit: 1}}
		w.start(job(role("a", 2), role("done", 1), spread))
		w.exit("a", 0, 0)
		w.exit("done", 0, 0)
		for _, c := range []struct {
			options framework.RestartOptions
			want    error
			text    string
		}{
			{framework.RestartOptions{TaskRole: "b"}, framework.ErrNoTask, `no task role "b"`},
			{framework.RestartOptions{TaskRole: "a", Index: new(2)}, framework.ErrNoTask, "no index 2"},
			{framework.RestartOptions{TaskRole: "a", Index: new(-1)}, framework.ErrNoTask, "no index -1"},
			{framework.RestartOptions{Index: new(0)}, framework.ErrSeveralTasks, "needs a task role"},
			{framework.RestartOptions{TaskRole: "a", Index: new(0)}, framework.ErrFinished, "a[0] has finished for good"},
			{framework.RestartOptions{TaskRole: "done"}, framework.ErrFinished, "finished for good"},
			{framework.RestartOptions{}, framework.ErrInvalid, "limit constraint"},
		} {
			err := w.Restart(w.ctx, name, c.options)
			w.wantError(err, c.want)
			w.wantText(err.Error(), c.text)
		}
		w.must(w.Restart(w.ctx, name, framework.RestartOptions{TaskRole: "a"}))
		w.wantVersion("")
		w.wantTasks("a", "Completed 0", "Running retried 1 counted 0")

		w.must(w.Restart(w.ctx, name, framework.RestartOptions{TaskRole: "a"}))
		w.must(w.Stop(w.ctx, name))
		w.wantError(errorOf(w.WaitForUpdate(w.ctx, name)), framework.ErrFinished)
	})
}

func TestALargerTaskIsAdmittedBeforeAnyIsKilled(t *testing.T) {
	for _, scope := range []framework.RestartScope{framework.RestartTask, framework.RestartGang} {
		withQueues(t, local.Config{}, teams(), func(w *queued) {
			sized := func(cpu framework.Cores) *framework.Framework {
				f := work(name, "red", 2)
				f.Spec.RestartScope, f.Spec.TaskRoles[0].UpdatePolicy, f.Spec.TaskRoles[0].Task.Resources.CPU = scope, &framework.UpdatePolicy{}, cpu
				return f
			}
			w.submit(sized(1))
			w.submit(work("other", "blue", 2))
			w.submit(sized(2))
			w.backOff()
			w.wantUpdate("once the queue has admitted the larger tasks")
			w.wantTasks("a", "Running", "Running")

			w.must(w.Stop(w.as("blue"), "other"))
			w.settle()
			w.submit(work("late", "red", 1)) // it must not slip in while the tasks are down
			w.wantVersion("")
			w.wantUsed(4)
			w.wantState("late", framework.StateQueued)
		})
	}
}

func TestARestoreDoesNotUndoAnUpdate(t *testing.T) {
	for _, scope := range []framework.RestartScope{framework.RestartTask, framework.RestartGang} {
		withBackups(t, local.Config{}, func(w *backedUp) {
			first, second := inVersion("1", 2), inVersion("2", 2)
			first.Spec.RestartScope, second.Spec.RestartScope = scope, scope
			w.start(first)
			w.backUp()
			w.resubmit(second)
			w.wantVersion("2")

			w.restore()
			w.adopt()
			w.backOff()
			w.wantUpdate("the state comes from a backup")
			w.resubmit(second)
			w.wantVersion("2")
			w.wantAurora(4, 2)
			if n := w.status().RestartCount; n != 0 {
				w.Errorf("%d restarts are counted", n)
			}
		})
	}
}

func TestAGangThatCannotBePlacedRollsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t)
		cluster.On("").Forever()
		w := &world{T: t, ctx: t.Context(), Controller: cluster.Controller()}
		f := job(role("a", 1), role("b", 1))
		f.Spec.Barrier, f.Spec.TaskRoles[0].UpdatePolicy = &framework.Barrier{TimeoutSeconds: new(30)}, &framework.UpdatePolicy{AutoRollback: true}
		w.start(f)
		w.settle()
		f.Spec.TaskRoles[1].Task.Constraints = map[string]framework.Constraint{"host": {Values: []string{"nowhere"}}}
		w.resubmit(f)
		_, err := w.WaitForUpdate(w.ctx, name)
		w.wantText(fmt.Sprint(err), "the barrier timed out after 30 s")
		w.wantUpdate("b: 0 of 1 up to date; rolled back")
		w.wantTasks("b", "Running")
	})
}

func TestARollbackStopsForALateTaskThatHasNoWayBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t)
		cluster.On("").Forever()
		w := &world{T: t, ctx: t.Context(), Controller: cluster.Controller()}
		f := job(role("a", 1))
		f.Spec.RestartScope, f.Spec.TaskRoles[0].UpdatePolicy = framework.RestartGang, &framework.UpdatePolicy{AutoRollback: true}
		w.start(f)
		w.settle()
		added := role("added", 1)
		added.Task.Constraints = map[string]framework.Constraint{"host": {Values: []string{"nowhere"}}}
		f.Spec.TaskRoles[0].Task.Command = framework.Shell("changed")
		f.Spec.TaskRoles = append(f.Spec.TaskRoles, added)
		w.resubmit(f)
		w.pass(time.Minute)
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 0})) // which leaves the way back nothing to replace
		oneDeadline, cancel := context.WithTimeout(w.ctx, 10*time.Minute)
		defer cancel()
		_, err := w.WaitForUpdate(oneDeadline, name)
		w.wantText(fmt.Sprint(err), "then the rollback stopped too")
	})
}

func TestATaskThatIsLaunchedFromTheEarlierSpecGetsItsFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var read []string
		cluster := frameworktest.New(t)
		cluster.On("a").Where(func(p *frameworktest.Process) bool { return p.Env["VERSION"] == "bad" }).Exit(1)
		cluster.On("a").Do(func(p *frameworktest.Process) { read = append(read, p.ReadFile("f49")[:2]) }).Forever()
		good, bad := inVersion("1", 1), inVersion("bad", 1)
		bad.Spec.TaskRoles[0].UpdatePolicy.AutoRollback = true
		for i := range 50 { // so many, and so large, that they come from the controller by way of an index
			good.Spec.TaskRoles[0].Task.Files = append(good.Spec.TaskRoles[0].Task.Files, framework.File{Path: fmt.Sprint("f", i), Content: fmt.Appendf(nil, "%-3000d", i)})
		}
		first := cluster.NewController(cluster.Config())
		w := &world{T: t, ctx: t.Context(), Controller: first}
		w.start(good)
		w.pass(time.Minute)
		cluster.Kill(first)
		w.Controller = cluster.Controller()
		w.start(bad)
		w.wantError(errorOf(w.WaitForUpdate(w.ctx, name)), framework.ErrUpdateStopped)
		w.wantTasks("a", "Running retried 2 counted 0")
		if !slices.Equal(read, []string{"49", "49"}) {
			t.Errorf("the tasks read %q", read)
		}
	})
}
