package framework_test

import (
	"context"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func (w *world) cronTemplates() (n int) {
	w.Helper()
	roles, err := w.client.Roles(w.ctx)
	w.must(err)
	for _, r := range roles {
		n += r.CronJobs
	}
	return n
}

func TestALaunchWithNoAnswerRunsOnce(t *testing.T) {
	t.Run("the reply is lost", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.scheduler.DropReply("createJob")
			w.start(job(role("a", 2)))
			w.pass(10 * time.Second)
			w.wantTasks("a", "Running", "Running")
			w.wantAurora(2, 2)
			if paused := w.status().Paused; paused != "" || w.cronTemplates() != 0 {
				w.Errorf("paused %q, with %d fences", paused, w.cronTemplates())
			}
		})
	})
	t.Run("the request comes after its relaunch has finished", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.serve(w.Controller)
			deliver := w.scheduler.DelayWrite("createJob")
			w.start(job(role("a", 1)))
			w.pass(10 * time.Second)
			w.exit("a", 0, 0)
			w.want("Completed 0 by a[0]")
			if !deliver() || w.cronTemplates() != 1 {
				w.Fatal("no launch was fenced")
			}
			w.wantAurora(1, 0)
			w.pass(62 * time.Minute)
			if w.cronTemplates() != 0 {
				w.Error("the fence was left behind")
			}
		})
	})
	t.Run("the request comes between the read and the fence", func(t *testing.T) {
		simulate(t, func(w *world) {
			deliver, fence := w.scheduler.DelayWrite("createJob"), w.scheduler.Stall("scheduleCronJob")
			w.start(job(role("a", 1)))
			deliver()
			fence()
			w.settle()
			w.wantTasks("a", "Running")
			w.wantAurora(1, 1)
		})
	})
	t.Run("the request comes after a stop", func(t *testing.T) {
		simulate(t, func(w *world) {
			deliver, fence := w.scheduler.DelayWrite("createJob"), w.scheduler.Stall("scheduleCronJob")
			w.start(job(role("a", 1)))
			w.must(w.Stop(w.ctx, name))
			w.settle()
			w.want("DeletionPending -210")
			fence()
			w.settle()
			deliver()
			w.want("Completed -210")
			w.wantAurora(0, 0)
		})
	})
	t.Run("it ran and was pruned while no controller was there", func(t *testing.T) {
		simulate(t, func(w *world) {
			deliver := w.scheduler.DelayWrite("createJob")
			_, err := w.Start(w.ctx, job(role("a", 1)))
			w.must(err)
			w.pass(time.Millisecond)
			w.restart(func() {
				deliver()
				w.settle()
				w.must(w.scheduler.SetTaskStatus(w.auroraTasks()[0].ID, realis.StatusFinished, ""))
				w.pass(72 * time.Hour)
				w.wantAurora(0, 0)
			})
			w.want("Completed -320 by a[0]")
			w.wantAurora(0, 0)
		})
	})
}

func TestPruningChangesNoOutcomeAndRerunsNothing(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(completing(retrying(role("a", 3), true, 0), 2, -1)))
		w.exit("a", 0, 0)
		w.restart(func() {
			w.end("a", 1, 0)
			w.pass(72 * time.Hour)
			w.wantAurora(1, 1)
		})
		w.wantTasks("a", "Completed 0", "Completed -320", "Running")
		w.wantText(w.task("a", 1).AttemptStatus.CompletionStatus.Diagnostics, "outcome is unknown")
		w.wantAurora(1, 1)
	})
}

func TestAnOutagePausesAndFailsNothing(t *testing.T) {
	slow.Test(t)
	for _, stage := range []local.Stage{local.LeaderDead, local.NoLeader, local.Loading} {
		simulate(t, func(w *world) {
			slow := retrying(role("a", 2), false, 1)
			slow.Task.RetryPolicy.MinDelaySeconds = new(20.0)
			w.start(job(slow))
			w.exit("a", 0, 1)
			w.must(w.scheduler.SetStage(stage))
			w.pass(10 * time.Second)
			if w.status().Paused == "" || w.Stats().ClusterError == "" {
				w.Error("nothing says that the scheduler is away")
			}
			w.pass(3 * time.Minute)
			w.must(w.scheduler.SetStage(local.Leading))
			w.backOff()
			w.wantTasks("a", "Running retried 1 counted 1", "Running")
			w.wantAurora(3, 2)
			if w.status().Paused != "" || w.Stats().ClusterError != "" {
				w.Errorf("still paused: %q, %q", w.status().Paused, w.Stats().ClusterError)
			}
		})
	}
}

func TestMissingCredentials(t *testing.T) {
	anonymous := func(w *world) {
		config := w.scheduler.ClientConfig()
		config.Username, config.Password = "", realis.Secret{}
		client, err := realis.New(config)
		w.must(err)
		w.Cleanup(func() { w.must(client.Close()) })
		w.config.Client = client
	}
	t.Run("fail a new Framework at once", func(t *testing.T) {
		simulate(t, func(w *world) {
			anonymous(w)
			w.Controller = w.controller(w.config)
			w.start(job(role("a", 1)))
			w.want("Completed -200 by a[0]")
			w.wantText(w.status().AttemptStatus.CompletionStatus.Diagnostics, "401")
		})
	})
	t.Run("only pause one that is under way", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(retrying(role("a", 1), false, 1)))
			anonymous(w)
			w.restart(func() { w.end("a", 0, 1) })
			w.backOff()
			w.wantText(w.status().Paused, "401")
			w.config.Client = w.client
			w.restart(func() {})
			w.wantTasks("a", "Running retried 1 counted 1")
		})
	})
}

func TestTasksDieWithAnEphemeralScheduler(t *testing.T) {
	simulate(t, func(w *world) {
		w.config.Ephemeral, w.config.Cluster = true, "embedded"
		w.Controller = w.controller(w.config)
		w.start(job(retrying(role("a", 2), true, 0)))
		w.exit("a", 0, 0)
		w.scheduler, w.client = localtest.New(w.T, local.Config{Simulate: true, InMemory: true})
		w.config.Client = w.client
		w.restart(func() {})
		w.backOff()
		w.wantTasks("a", "Completed 0", "Running retried 1 counted 0")
		w.wantAurora(1, 1)
	})
}

func TestAWishOutranksTheDeathOfAnEphemeralScheduler(t *testing.T) {
	for _, c := range []struct {
		name      string
		wish      func(*framework.Controller, context.Context, string) error
		minFailed int
		want      string
	}{
		{"none", func(*framework.Controller, context.Context, string) error { return nil }, 1, "Completed -1001 by a[0]"},
		{"stop", (*framework.Controller).Stop, 1, "Completed -210"},
		{"stop, where failures are ignored", (*framework.Controller).Stop, framework.Never, "Completed -210"},
		{"suspend", (*framework.Controller).Suspend, 1, "Suspended retried 1 counted 0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.config.Ephemeral, w.config.Cluster = true, "embedded"
				w.Controller = w.controller(w.config)
				w.start(job(completing(role("a", 1), c.minFailed, framework.Never)))
				w.scheduler, w.client = localtest.New(w.T, local.Config{Simulate: true, InMemory: true})
				w.config.Client = w.client
				w.restart(func() { w.must(c.wish(w.Controller, w.ctx, name)) })
				w.want(c.want)
				history, err := w.History(w.ctx, name)
				w.must(err)
				if len(history.Tasks) != 1 || history.Tasks[0].AttemptStatus.CompletionStatus.Code != spec.CodeLost {
					w.Errorf("the task does not count as lost: %+v", history.Tasks)
				}
			})
		})
	}
}

func TestOneControllerDrivesAFramework(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 1)))
		second := w.controller(w.config)
		for _, c := range []*framework.Controller{second, w.Controller} {
			_, err := c.Start(w.ctx, job(role("a", 5)))
			w.wantError(err, framework.ErrAlreadyDriven)
		}
		w.serve(second)
		w.wantAurora(1, 1)
		if w.status().Controller == "" || second.Stats().Frameworks != 0 {
			w.Fatalf("driven by %q; the second has %+v", w.status().Controller, second.Stats())
		}
		w.must(w.Close())
		w.Controller = second
		w.exit("a", 0, 0)
		w.want("Completed 0 by a[0]")
	})
}

func TestASecondServeWaitsToTakeOver(t *testing.T) {
	simulate(t, func(w *world) {
		ctx, shutDown := context.WithCancel(w.ctx)
		result := make(chan error)
		go func() { result <- w.Serve(ctx) }()
		w.settle()
		second := w.controller(w.config)
		w.serve(second)

		_, err := w.controller(framework.Config{Store: w.config.Store, Aurora: w.config.Aurora}).Submit(w.ctx, job(role("a", 1)))
		w.must(err)
		w.settle()
		if first, other := w.Stats(), second.Stats(); !first.Serving || first.Frameworks != 1 || !other.Standby || other.Frameworks != 0 {
			w.Fatalf("first %+v, second %+v", first, other)
		}
		shutDown()
		w.must(<-result)
		w.wantAurora(1, 1)
		w.exit("a", 0, 0)
		w.want("Completed 0 by a[0]")
		if !second.Stats().Serving {
			w.Error("the second did not take over")
		}
	})
}

func TestAFrameworkRemembersItsCluster(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 1)))
		w.must(w.Close())
		w.config.Cluster = "elsewhere"
		other := w.controller(w.config)
		_, err := other.Start(w.ctx, job(role("a", 1)))
		w.wantError(err, framework.ErrWrongCluster)
		w.wantError(other.Adopt(w.ctx, name), framework.ErrWrongCluster)
		w.wantError(other.Stop(w.ctx, name), framework.ErrWrongCluster)
		w.wantError(other.Delete(w.ctx, name), framework.ErrWrongCluster)
		w.serve(other)
		if driver := w.status().Controller; driver != "" {
			w.Errorf("driven by %q", driver)
		}
	})
}

func TestStartingAgainAdoptsAndKeepsLaterChanges(t *testing.T) {
	simulate(t, func(w *world) {
		first := w.start(job(role("a", 1)))
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 2}))
		w.settle()
		w.must(w.Close())
		w.Controller = w.controller(w.config)
		if again := w.start(job(role("a", 1))); again.Metadata.UID != first.Metadata.UID {
			w.Error("it is another Framework")
		}
		w.wantAurora(2, 2)
	})
}

func TestACompletedNameStartsAfresh(t *testing.T) {
	simulate(t, func(w *world) {
		old := w.start(job(role("a", 1)))
		w.exit("a", 0, 3)
		fresh := w.start(job(role("a", 1)))
		w.must(w.Stop(w.ctx, framework.Ref(old)))
		w.must(w.Delete(w.ctx, framework.Ref(old)))
		w.settle()
		w.want("Running")
		history, err := w.History(w.ctx, name)
		if err != nil || len(history.Tasks) != 0 || fresh.Metadata.UID == old.Metadata.UID {
			w.Errorf("history %+v, error %v", history, err)
		}
	})
}

func TestOneFrameworksTroubleStallsNoOther(t *testing.T) {
	simulate(t, func(w *world) {
		release := w.scheduler.Stall("createJob")
		defer release()
		stuck := job(role("a", 1))
		stuck.Metadata.Name = "stuck"
		w.start(stuck)
		w.start(job(role("a", 1)))
		w.exit("a", 0, 0)
		w.want("Completed 0 by a[0]")
	})
}

func TestPollingIsByRoleAndStopsWithTheWork(t *testing.T) {
	simulate(t, func(w *world) {
		w.serve(w.Controller)
		names := []string{"one", "two", "three"}
		for _, n := range names {
			f := job(role("a", 2), role("b", 2))
			f.Metadata.Name = n
			w.start(f)
		}
		callsIn := func(d time.Duration) (n int) {
			before := w.scheduler.Calls()
			w.pass(d)
			for method, count := range w.scheduler.Calls() {
				n += count - before[method]
			}
			return n
		}
		if n := callsIn(10 * time.Second); n != 10 {
			w.Errorf("%d calls in ten quiet polls", n)
		}
		for _, n := range names {
			w.must(w.Stop(w.ctx, n))
		}
		w.settle()
		if n := callsIn(5 * time.Minute); n != 0 {
			w.Errorf("%d calls with nothing active", n)
		}
	})
}
