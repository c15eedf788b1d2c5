package framework_test

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
)

func TestRescale(t *testing.T) {
	t.Run("growth appends and leaves the others", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(role("a", 2)))
			w.must(w.Scale(w.ctx, name, map[string]int{"a": 4}))
			w.settle()
			w.wantTasks("a", "Running", "Running", "Running", "Running")
			w.wantAurora(4, 4)
		})
	})
	t.Run("shrinking takes the highest, which count for nothing", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(completing(role("a", 4), 2, -1)))
			w.exit("a", 3, 1)
			w.must(w.Scale(w.ctx, name, map[string]int{"a": 2}))
			w.settle()
			w.wantTasks("a", "Running", "Running")
			w.wantAurora(4, 2)
			w.exit("a", 1, 1)
			w.want("Running")
			history, err := w.History(w.ctx, name)
			w.must(err)
			if got := history.Tasks[1]; got.Index != 2 || !got.DeletionPending || got.AttemptStatus.CompletionStatus.Code != -230 {
				w.Errorf("history has %+v", got)
			}
		})
	})
	t.Run("growing again waits for the old task and makes a new one", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(retrying(role("a", 2), false, -2)))
			old := w.task("a", 1)
			deliverKills := w.scheduler.HoldKills()
			for _, n := range []int{1, 2} {
				w.must(w.Scale(w.ctx, name, map[string]int{"a": n}))
				w.settle()
			}
			w.wantTasks("a", "Running", "Deleting -230")
			w.wantAurora(2, 2)
			deliverKills()
			w.settle()
			w.wantTasks("a", "Running", "Running")
			if w.task("a", 1).Generation == old.Generation {
				w.Error("the task was revived")
			}
		})
	})
	t.Run("removing the last unfinished task completes the attempt", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(role("a", 2)))
			w.exit("a", 0, 0)
			w.must(w.Scale(w.ctx, name, map[string]int{"a": 1}))
			w.settle()
			w.want("Completed 0 by a[0]")
			w.wantError(w.Scale(w.ctx, name, map[string]int{"a": 2}), framework.ErrFinished)
		})
	})
	t.Run("roles come and go, with the completion policy", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(role("a", 2), role("old", 1)))
			_, err := w.Submit(w.ctx, job(completing(role("a", 2), 1, 1), role("new", 1)))
			w.must(err)
			w.settle()
			w.wantTasks("new", "Running")
			w.wantAurora(4, 3)
			if w.status().AttemptStatus.TaskRole("old") != nil {
				w.Error("the removed role is still in the status")
			}
			w.exit("a", 1, 0)
			w.want("Completed 0 by a[1]")
		})
	})
	t.Run("a completing attempt ignores it, and the next uses it", func(t *testing.T) {
		simulate(t, func(w *world) {
			f := job(role("a", 2))
			f.Spec.RetryPolicy.MaxRetryCount = 1
			w.start(f)
			deliverKills := w.scheduler.HoldKills()
			w.exit("a", 0, 1)
			w.must(w.Scale(w.ctx, name, map[string]int{"a": 3}))
			w.settle()
			w.wantTasks("a", "Completed 1", "Deleting -220")
			deliverKills()
			w.backOff()
			w.wantTasks("a", "Running", "Running", "Running")
		})
	})
	t.Run("a bad change is refused whole", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(role("a", 1)))
			w.wantText(w.Scale(w.ctx, name, map[string]int{"a": 2, "b": 1}).Error(), `no task role "b"`)
			w.wantText(w.Scale(w.ctx, name, map[string]int{"a": -1}).Error(), "default/job: spec.taskRoles[0].taskNumber")
			w.settle()
			w.wantAurora(1, 1)
		})
	})
}

func withDeadline(f *framework.Framework, seconds int) *framework.Framework {
	f.Spec.RunPolicy.ActiveDeadlineSeconds = &seconds
	return f
}

func TestDeadline(t *testing.T) {
	t.Run("fires with no other event, and is not retried", func(t *testing.T) {
		simulate(t, func(w *world) {
			f := withDeadline(job(role("a", 1)), 30)
			f.Spec.RetryPolicy.MaxRetryCount = framework.RetryAlways
			w.start(f)
			w.pass(26 * time.Second)
			w.want("Running")
			w.pass(4 * time.Second)
			w.want("Completed -1004")
		})
	})
	t.Run("includes the wait for placement", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.scheduler.HoldOffers()
			w.start(withDeadline(job(role("a", 1)), 30))
			w.pass(30 * time.Second)
			w.want("Completed -1004")
		})
	})
	t.Run("includes the wait for a retry", func(t *testing.T) {
		simulate(t, func(w *world) {
			f := withDeadline(job(role("a", 1)), 30)
			f.Spec.RetryPolicy.FancyRetryPolicy = true
			w.start(f)
			w.exit("a", 0, 201)
			w.pass(24 * time.Second)
			w.want("Completed -1004 retried 1 counted 0")
			w.wantAurora(1, 0)
		})
	})
	for want, endsAfter := range map[string]time.Duration{"Completed 0 by a[0]": 10 * time.Second, "Completed -1004": 40 * time.Second} {
		t.Run("is judged by when the work ended, unwatched: "+want, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.start(withDeadline(job(role("a", 1)), 30))
				w.restart(func() {
					w.pass(endsAfter)
					w.end("a", 0, 0)
					w.pass(time.Hour)
				})
				w.want(want)
			})
		})
	}
}

func TestBackoffLimit(t *testing.T) {
	limited := func(limit int, r framework.TaskRole) *framework.Framework {
		f := job(r)
		f.Spec.RunPolicy.BackoffLimit = &limit
		return f
	}
	t.Run("sums over tasks and replacements", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(limited(3, retrying(role("a", 2), true, -1)))
			w.exit("a", 0, 1)
			w.backOff()
			w.must(w.scheduler.LoseTask(w.taskID("a", 1)))
			w.backOff()
			w.want("Running")
			w.exit("a", 0, 200)
			w.want("Completed -250 by a[0]")
			w.wantAurora(4, 0)
		})
	})
	t.Run("0 fails at the first restart", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(limited(0, retrying(role("a", 1), true, -1)))
			w.want("Running")
			w.must(w.scheduler.LoseTask(w.taskID("a", 0)))
			w.settle()
			w.want("Completed -250 by a[0]")
		})
	})
	t.Run("counts a Framework retry once", func(t *testing.T) {
		simulate(t, func(w *world) {
			f := limited(2, role("a", 3))
			f.Spec.RetryPolicy.MaxRetryCount = framework.RetryUntilSuccess
			w.start(f)
			w.end("a", 0, 1)
			w.end("a", 1, 1)
			w.backOff()
			w.want("Running retried 1 counted 1")
			w.exit("a", 2, 9)
			w.want("Completed -250 by a[2] retried 1 counted 1")
			w.wantText(w.status().AttemptStatus.CompletionStatus.Diagnostics, "code 9")
		})
	})
}

func TestSuspend(t *testing.T) {
	t.Run("frees the tasks and stops the clock, at no cost", func(t *testing.T) {
		simulate(t, func(w *world) {
			f := withDeadline(job(role("a", 2)), 60)
			f.Spec.RunPolicy.BackoffLimit = new(0)
			w.start(f)
			w.exit("a", 0, 0)
			w.pass(40 * time.Second)
			w.must(w.Suspend(w.ctx, name))
			w.pass(10 * time.Minute)
			w.want("Suspended retried 1 counted 0")
			w.wantAurora(2, 0)

			w.must(w.Resume(w.ctx, name))
			w.pass(59 * time.Second)
			w.wantTasks("a", "Running", "Running")
			w.settle()
			w.want("Completed -1004 retried 1 counted 0")
		})
	})
	t.Run("from the start, and then stopped", func(t *testing.T) {
		simulate(t, func(w *world) {
			f := job(role("a", 1))
			f.Spec.RunPolicy.Suspend = true
			w.start(f)
			w.want("Suspended")
			w.must(w.Stop(w.ctx, name))
			w.settle()
			w.want("Completed -210")
			w.wantAurora(0, 0)
		})
	})
	t.Run("does not throw away work that has ended meanwhile", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(role("a", 1)))
			w.restart(func() {
				w.end("a", 0, 0)
				w.must(w.Suspend(w.ctx, name))
			})
			w.want("Completed 0 by a[0]")
		})
	})
}

func (w *world) serve(c *framework.Controller) {
	go func() { _ = c.Serve(w.ctx) }() // it ends with the test or the controller
	w.settle()
}

func TestTheTTLGovernsOnlyTheRecord(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(role("a", 2))
		f.Spec.RunPolicy.TTLSecondsAfterFinished = new(600)
		w.start(f)
		w.exit("a", 0, 1)
		w.want("Completed 1 by a[0]")

		w.must(w.Close())
		w.Controller = w.controller(w.config)
		w.serve(w.Controller)
		w.pass(time.Until(w.status().CompletionTime.Add(600*time.Second)) - time.Millisecond)
		w.want("Completed 1 by a[0]")
		w.pass(time.Millisecond)
		_, err := w.Get(w.ctx, name)
		w.wantError(err, framework.ErrNotFound)
	})
}

func TestAVerdictOutlivesATTLOfZero(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(role("a", 1))
		f.Spec.RunPolicy.TTLSecondsAfterFinished = new(0)
		ref := framework.Ref(w.start(f))
		w.exit("a", 0, 0)
		_, err := w.Get(w.ctx, name)
		w.wantError(err, framework.ErrNotFound)
		final, err := w.Wait(w.ctx, ref)
		if err != nil || !final.Status.Succeeded() {
			w.Errorf("Wait gave %v", err)
		}
	})
}

func TestDelete(t *testing.T) {
	t.Run("waits for the tasks", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(role("a", 1)))
			deliverKills := w.scheduler.HoldKills()
			w.must(w.Delete(w.ctx, name))
			w.settle()
			w.want("Deleting -210")
			_, err := w.Submit(w.ctx, job(role("a", 1)))
			w.wantError(err, framework.ErrFinished)
			deliverKills()
			w.settle()
			w.wantError(w.Delete(w.ctx, name), framework.ErrNotFound)
			w.wantAurora(1, 0)
		})
	})
	t.Run("waits for a controller if tasks may be running", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(role("a", 1)))
			w.restart(func() {
				w.must(w.Delete(w.ctx, name))
				w.want("Running")
			})
			w.wantError(w.Stop(w.ctx, name), framework.ErrNotFound)
			w.wantAurora(1, 0)
		})
	})
	t.Run("needs none otherwise", func(t *testing.T) {
		simulate(t, func(w *world) {
			f, err := w.Submit(w.ctx, job(role("a", 1)))
			w.must(err)
			w.must(w.Delete(w.ctx, name))
			_, err = w.Wait(w.ctx, framework.Ref(f))
			w.wantError(err, framework.ErrNotFound)
		})
	})
}

func after(r framework.TaskRole, other string, state framework.DependencyState) framework.TaskRole {
	r.DependsOn = append(r.DependsOn, framework.Dependency{Role: other, State: state})
	return r
}

func TestDependsOn(t *testing.T) {
	t.Run("Succeeded, then Running", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(after(role("client", 1), "server", "Running"), after(role("server", 1), "prepare", "Succeeded"), role("prepare", 2)))
			w.exit("prepare", 0, 0)
			w.wantAurora(2, 1)
			if got := w.status().AttemptStatus.TaskRole("server").WaitingFor; len(got) != 1 || got[0].Role != "prepare" {
				w.Errorf("server waits for %v", got)
			}
			offer := w.scheduler.HoldOffers()
			w.exit("prepare", 1, 0)
			w.wantTasks("server", "Preparing")
			w.wantTasks("client", "CreationPending")
			offer()
			w.settle()
			w.wantTasks("client", "Running")
		})
	})
	t.Run("a role that can never start is no success", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(completing(role("prepare", 2), -1, -1), after(role("train", 1), "prepare", "Succeeded")))
			w.exit("prepare", 1, 4)
			w.exit("prepare", 0, 0)
			w.want("Completed -260 by prepare[1]")
			w.wantAurora(2, 0)
		})
	})
	t.Run("the dependency's own threshold keeps its code", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(role("prepare", 1), after(role("train", 1), "prepare", "Succeeded")))
			w.exit("prepare", 0, 4)
			w.want("Completed 4 by prepare[0]")
		})
	})
}
