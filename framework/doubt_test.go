package framework_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// finishElsewhere leaves Aurora the record of somebody's task that has just ended.
func (w *world) finishElsewhere(auroraRole string) {
	w.Helper()
	other := job(role("a", 1))
	other.Metadata.Name, other.Spec.Aurora.Role = "other", auroraRole
	jobs, err := framework.Render(other)
	w.must(err)
	w.must(w.client.CreateJob(w.ctx, jobs[0]))
	w.settle()
	tasks, err := w.client.Tasks(w.ctx, jobs[0].Key.Query())
	w.must(err)
	w.must(w.scheduler.SetTaskStatus(tasks[0].ID, realis.StatusFinished, ""))
	w.settle()
}

func TestALaunchInDoubtIsRepeatedOnlyOnEvidence(t *testing.T) {
	const repeated, unknown = "Running", "Completed -320 by a[0]"
	for _, c := range []struct {
		name               string
		history, retention time.Duration
		// lands makes the launch run and succeed while no controller is there.
		lands bool
		// endedBefore and endedAfter are the Aurora roles in which another task ends.
		endedBefore, endedAfter string
		absence                 time.Duration
		want                    string
	}{
		{name: "it ran, and a short history has lost it", history: 10 * time.Second, lands: true, absence: 40 * time.Second, want: unknown},
		{name: "an older task has been lost too", history: 10 * time.Second, lands: true, endedBefore: auroraRole, absence: 40 * time.Second, want: unknown},
		{name: "a history under 30 s has been set", history: 10 * time.Second, retention: 10 * time.Second, lands: true, absence: 15 * time.Second, want: unknown},
		{name: "the doubt is young", absence: 20 * time.Second, want: repeated},
		{name: "the doubt is old", absence: 40 * time.Second, want: unknown},
		{name: "an older task is still there", endedBefore: auroraRole, absence: 30 * time.Hour, want: repeated},
		{name: "an older task of another role is still there", endedBefore: "mail", absence: time.Hour, want: repeated},
		{name: "only a younger task is there", endedAfter: auroraRole, absence: time.Hour, want: unknown},
		{name: "the retention allows it", retention: 2 * time.Hour, absence: time.Hour, want: repeated},
		{name: "the retention has passed", retention: 2 * time.Hour, absence: 3 * time.Hour, want: unknown},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulateOn(t, local.Config{Timing: local.Timing{HistoryMinAge: c.history, HistoryMaxAge: c.history}}, func(w *world) {
				if c.endedBefore != "" {
					w.finishElsewhere(c.endedBefore)
				}
				w.config.SchedulerRetention = c.retention
				deliver := w.scheduler.DelayWrite("createJob")
				_, err := w.Start(w.ctx, job(role("a", 1)))
				w.must(err)
				w.pass(time.Millisecond)
				w.restart(func() {
					if c.lands {
						deliver()
						w.settle()
						w.must(w.scheduler.SetTaskStatus(w.auroraTasks(realis.StatusRunning)[0].ID, realis.StatusFinished, ""))
					}
					if c.endedAfter != "" {
						w.finishElsewhere(c.endedAfter)
					}
					w.pass(c.absence)
				})
				w.settle()
				w.want(c.want)
				if c.want == unknown {
					w.wantText(w.status().AttemptStatus.CompletionStatus.Diagnostics, "its launch got no answer")
				}
			})
		})
	}
}

func TestAFenceSaysWhoseItIsAndAnyControllerRemovesIt(t *testing.T) {
	simulate(t, func(w *world) {
		w.scheduler.DelayWrite("createJob")
		w.ctx = framework.WithUser(w.ctx, framework.User{Name: "ann@example.com"})
		w.start(job(role("a", 1)))
		w.pass(10 * time.Second)
		w.exit("a", 0, 0)
		jobs, err := w.client.Jobs(w.ctx, auroraRole)
		w.must(err)
		labels := jobs[0].Task.Metadata
		w.wantText(labels["substorm.framework"], "default/job")
		w.wantText(labels["substorm.user"], "ann@example.com")
		w.wantText(labels["substorm.fence"], "may be removed after 2000-01-01T01:00:0")

		w.Controller = w.controller(w.config)
		for _, want := range []int{1, 0} {
			w.pass(31 * time.Minute)
			w.must(w.RemoveFences(w.ctx))
			if got := w.cronTemplates(); got != want {
				w.Fatalf("%d fences at %v, want %d", got, time.Now(), want)
			}
		}
	})
}

func TestAnEphemeralSchedulerMayComeBackOnAnotherPort(t *testing.T) {
	state, err := sqlstore.Open(filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	w := &world{T: t, ctx: t.Context()}
	embed := func() {
		_, w.client = localtest.New(t, local.Config{Simulate: true})
		w.Controller = w.controller(framework.Config{Client: w.client, Store: state, Ephemeral: true, PollInterval: 10 * time.Millisecond})
	}
	embed()
	_, err = w.Start(w.ctx, job(role("a", 1)))
	w.must(err)
	for event, err := range w.Watch(w.ctx, name) {
		w.must(err)
		if event.Framework.Status.State == framework.StateAttemptRunning {
			break
		}
	}
	w.must(w.Close())
	embed()
	w.must(w.Stop(w.ctx, name))
	w.must(w.Adopt(w.ctx, name))
	_, _ = w.Wait(w.ctx, name) // the status has the verdict
	w.wantTasks("a", "Completed -1001")
}
