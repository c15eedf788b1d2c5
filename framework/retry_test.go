package framework_test

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// Each row runs at both levels, since one rule serves tasks and Frameworks.
func TestRetryTable(t *testing.T) {
	slow.Test(t)
	for _, c := range []struct {
		name       string
		fancy      bool
		maxRetries int
		codes      []int
		state      string
		counts     string
	}{
		{"no policy, no retry", false, 0, []int{200}, "Completed 200", ""},
		{"a success after a retry", false, 2, []int{1, 0}, "Completed 0", " retried 1 counted 1"},
		{"the budget runs out", false, 2, []int{1, 2, 3}, "Completed 3", " retried 2 counted 2"},
		{"normal counts every type", false, 2, []int{200, 210, 200}, "Completed 200", " retried 2 counted 2"},
		{"fancy does not count Transient", true, 1, []int{200, 1, 137, 200, 1}, "Completed 1", " retried 4 counted 1"},
		{"fancy stops at Permanent", true, 5, []int{1, 210}, "Completed 210", " retried 1 counted 1"},
		{"-1 goes on to a success", false, -1, []int{1, 1, 1, 1, 0}, "Completed 0", " retried 4 counted 4"},
		{"-1 stops at Permanent under fancy", true, -1, []int{139}, "Completed 139", ""},
		{"-2 goes on after a success", false, -2, []int{0, 1, 0}, "Running", " retried 3 counted 3"},
		{"-2 stops at Permanent under fancy", true, -2, []int{0, 210}, "Completed 210", " retried 1 counted 1"},
	} {
		play := func(w *world, f *framework.Framework) (trigger string) {
			w.start(f)
			for _, code := range c.codes {
				w.exit("a", 0, code)
				w.backOff()
			}
			if c.state == "Running" {
				w.wantAurora(len(c.codes)+1, 1)
				return ""
			}
			w.wantAurora(len(c.codes), 0)
			return " by a[0]"
		}
		t.Run("task: "+c.name, func(t *testing.T) {
			simulate(t, func(w *world) {
				trigger := play(w, job(retrying(role("a", 1), c.fancy, c.maxRetries)))
				w.wantTasks("a", c.state+c.counts)
				w.want(c.state + trigger)
			})
		})
		t.Run("Framework: "+c.name, func(t *testing.T) {
			simulate(t, func(w *world) {
				f := job(role("a", 1))
				f.Spec.RetryPolicy = framework.RetryPolicy{FancyRetryPolicy: c.fancy, MaxRetryCount: c.maxRetries}
				trigger := play(w, f)
				w.wantTasks("a", c.state)
				w.want(c.state + trigger + c.counts)
			})
		})
	}
}

func TestATaskRetryLeavesItsSiblingsAlone(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(retrying(role("a", 3), false, 1)))
		before := w.taskID("a", 2)
		w.exit("a", 0, 0)
		w.exit("a", 1, 1)
		w.backOff()
		w.wantTasks("a", "Completed 0", "Running retried 1 counted 1", "Running")
		w.wantAurora(4, 2)
		if w.taskID("a", 2) != before {
			w.Error("the sibling was replaced")
		}
	})
}

func TestTheNextAttemptWaitsForTheLastAndStartsAfresh(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(retrying(role("a", 2), false, 1))
		f.Spec.RetryPolicy.MaxRetryCount = 1
		w.start(f)
		w.exit("a", 0, 1)
		w.backOff()
		deliverKills := w.scheduler.HoldKills()
		w.exit("a", 0, 2)
		w.pass(4 * time.Minute)
		w.want("Deleting 2 by a[0]")
		w.wantAurora(3, 1)

		deliverKills()
		w.backOff()
		w.want("Running retried 1 counted 1")
		w.wantTasks("a", "Running", "Running")
		history, err := w.History(w.ctx, name)
		w.must(err)
		if len(history.Attempts) != 1 || history.Attempts[0].CompletionStatus.Code != 2 || len(history.Tasks) != 3 {
			w.Errorf("history %+v", history)
		}
	})
}

func TestATaskThatAlwaysExits200BacksOff(t *testing.T) {
	slow.Test(t)
	simulate(t, func(w *world) {
		w.start(job(retrying(role("a", 1), true, 0)))
		for _, top := range []float64{2, 4, 8, 16, 32, 60, 60} {
			w.end("a", 0, 200)
			w.pass(time.Second)
			retry := w.task("a", 0).RetryPolicyStatus
			if retry.RetryDelaySec < top/2 || retry.RetryDelaySec > top {
				w.Fatalf("retry %d waits %v s, want %v to %v", retry.TotalRetriedCount+1, retry.RetryDelaySec, top/2, top)
			}
			w.pass(time.Until(retry.RetryTime) - time.Millisecond)
			w.wantAurora(retry.TotalRetriedCount+1, 0)
			w.pass(time.Millisecond)
			w.wantAurora(retry.TotalRetriedCount+2, 1)
			w.settle()
		}
		w.pass(10 * time.Minute)
		w.end("a", 0, 200)
		w.pass(time.Second)
		if delay := w.task("a", 0).RetryPolicyStatus.RetryDelaySec; delay < 1 || delay > 2 {
			w.Errorf("after a long run the wait is %v s", delay)
		}
	})
}

func TestAConflictWaitsLongerAndStopCutsThatShort(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(role("a", 1))
		f.Spec.RetryPolicy.FancyRetryPolicy = true
		w.start(f)
		w.exit("a", 0, 201)
		w.want("Retrying 201 by a[0]")
		if delay := w.status().RetryPolicyStatus.RetryDelaySec; delay < 60 || delay > 900 {
			w.Errorf("it waits %v s", delay)
		}
		w.must(w.Stop(w.ctx, name))
		w.settle()
		w.want("Completed -210 retried 1 counted 0")
		w.wantText(w.status().AttemptStatus.CompletionStatus.Diagnostics, "code 201")
		w.wantAurora(1, 0)
	})
}

func TestTheResultOfAnUnwantedReplacementIsIgnored(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 1)))
		w.restart(func() {
			w.must(w.scheduler.LoseTask(w.taskID("a", 0)))
			w.settle()
			w.must(w.scheduler.SetTaskStatus(w.auroraTasks(realis.StatusRunning)[0].ID, realis.StatusFinished, ""))
		})
		w.want("Completed -1001 by a[0]")
	})
}

func TestAChainOfUnseenReplacementsIsCountedOnceEach(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(retrying(role("a", 1), false, 5)))
		w.restart(func() {
			for _, status := range []realis.Status{realis.StatusLost, realis.StatusKilled, realis.StatusLost, realis.StatusFinished} {
				w.must(w.scheduler.SetTaskStatus(w.auroraTasks(realis.StatusRunning)[0].ID, status, ""))
				w.pass(6 * time.Minute) // Aurora throttles a task that flaps
			}
		})
		w.wantTasks("a", "Completed 0 retried 3 counted 3")
		w.wantAurora(4, 0)
	})
}

func TestAPartitionedTaskIsWaitedFor(t *testing.T) {
	slow.Test(t)
	simulate(t, func(w *world) {
		w.start(job(retrying(role("a", 1), true, 0)))
		w.must(w.scheduler.SetTaskStatus(w.taskID("a", 0), realis.StatusPartitioned, ""))
		w.pass(20 * time.Minute)
		w.wantAurora(1, 1)
		w.wantText(w.task("a", 0).AttemptStatus.AuroraStatus, "PARTITIONED")
		w.must(w.scheduler.SetTaskStatus(w.taskID("a", 0), realis.StatusRunning, ""))
		w.exit("a", 0, 0)
		w.wantTasks("a", "Completed 0")
	})
}

func TestTheGracefulDeletionTimeoutWritesOff(t *testing.T) {
	impatient := retrying(role("a", 2), true, 0)
	impatient.Task.PodGracefulDeletionTimeoutSec = new(30)
	t.Run("a partitioned task", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(job(impatient))
			w.must(w.scheduler.SetTaskStatus(w.taskID("a", 0), realis.StatusPartitioned, ""))
			w.pass(29 * time.Second)
			w.wantTasks("a", "Running", "Running")
			w.pass(10 * time.Second)
			w.wantTasks("a", "Running retried 1 counted 0", "Running")
			w.wantAurora(3, 2)
		})
	})
	t.Run("a task that will not die", func(t *testing.T) {
		simulate(t, func(w *world) {
			f := job(impatient)
			f.Spec.RetryPolicy.MaxRetryCount = 1
			w.start(f)
			w.scheduler.HoldKills()
			w.exit("a", 0, 1)
			w.pass(25 * time.Second)
			w.want("Deleting 1 by a[0]")
			w.pass(10 * time.Second)
			w.want("Running retried 1 counted 1")
			w.wantAurora(4, 3)
		})
	})
}

func TestATaskWaitsLongerAfterAConflict(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(retrying(role("a", 2), true, 0)))
		w.end("a", 0, 200)
		w.end("a", 1, 201)
		w.pass(58 * time.Second)
		w.wantTasks("a", "Running retried 1 counted 0", "Retrying 201")
		w.backOff()
		w.wantTasks("a", "Running retried 1 counted 0", "Running retried 1 counted 0")
	})
}

func TestAPartitionedTaskSaysWhenItIsWrittenOff(t *testing.T) {
	simulate(t, func(w *world) {
		a := role("a", 1)
		a.Task.PodGracefulDeletionTimeoutSec = new(300)
		w.start(job(a))
		due := time.Now().Add(300 * time.Second)
		for _, step := range []struct {
			status realis.Status
			want   time.Time
		}{{realis.StatusPartitioned, due}, {realis.StatusRunning, time.Time{}}} {
			w.setStatus(0, step.status, "")
			w.settle()
			if got := w.task("a", 0).AttemptStatus.WriteOffTime; !got.Equal(step.want) {
				w.Errorf("while %s it is written off at %v, want %v", step.status, got, step.want)
			}
		}
	})
}

func TestANumberInAConstraintMatchesAurorasSpelling(t *testing.T) {
	simulateOn(t, local.Config{Agents: 3, Attributes: []map[string]string{{"rack": "1"}, {"rack": "2"}}}, func(w *world) {
		on, off := role("on", 1), role("off", 1)
		on.Task.Constraints = map[string]framework.Constraint{"rack": {Values: []string{"2"}}}
		off.Task.Constraints = map[string]framework.Constraint{"rack": {Values: []string{"1", "2.0"}, Negated: true}}
		w.start(job(on, off))
		w.wantText(w.task("on", 0).AttemptStatus.Host+" "+w.task("off", 0).AttemptStatus.Host, "agent-1 agent-2")
	})
}
