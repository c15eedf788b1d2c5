package framework_test

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func gang(roles ...framework.TaskRole) *framework.Framework {
	f := job(roles...)
	f.Spec.RestartScope = framework.RestartGang
	return f
}

// deliberate is long enough for a gang to name its first failure and end its attempt.
func (w *world) deliberate() { w.pass(9 * time.Second) }

func (w *world) wantFirstFailure(role string, index, code int) {
	w.Helper()
	history, err := w.History(w.ctx, name)
	w.must(err)
	if len(history.Attempts) != 1 {
		w.Fatalf("%d attempts have ended", len(history.Attempts))
	}
	if c := history.Attempts[0].CompletionStatus; c.Code != code || c.Trigger.TaskRoleName != role || c.Trigger.TaskIndex != index {
		w.Fatalf("it blames %+v with code %d", c.Trigger, c.Code)
	}
}

func TestAGangRestartsAsAUnitAndIsChargedOnce(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(gang(retrying(role("a", 4), false, 1)))
		for _, index := range []int{2, 0, 1} {
			w.end("a", index, 10+index)
		}
		w.deliberate()
		w.backOff()
		w.wantFirstFailure("a", 2, 12)
		w.want("Running retried 1 counted 1")
		w.wantTasks("a", "Running", "Running", "Running", "Running")
		if n := w.status().RestartCount; n != 1 {
			w.Errorf("%d restarts", n)
		}
		w.end("a", 3, 5)
		w.deliberate()
		w.want("Completed 5 by a[3] retried 1 counted 1")
	})
}

func TestAGangNamesItsFirstFailure(t *testing.T) {
	t.Run("though its code arrives after a peer's", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(gang(retrying(role("a", 3), true, 5)))
			late := report.Format(report.Report{Process: "main", ExitCode: 210, Time: time.Now()})
			w.end("a", 0, 1)
			w.pass(2500 * time.Millisecond)
			w.must(w.scheduler.SetTaskStatus(w.taskID("a", 1), realis.StatusFailed, late))
			w.deliberate()
			w.want("Completed 210 by a[1]")
		})
	})
	t.Run("a lost task, before the peers that died of it", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(gang(retrying(role("a", 3), true, 0)))
			w.end("a", 0, 1)
			w.pass(2 * time.Second)
			w.must(w.scheduler.LoseTask(w.taskID("a", 2)))
			w.deliberate()
			w.backOff()
			w.wantFirstFailure("a", 2, -1001)
			w.want("Running retried 1 counted 0")
			w.wantAurora(7, 3) // the replacement was not adopted
		})
	})
	t.Run("a partitioned task, which never ends by itself", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(gang(retrying(role("a", 2), true, 0)))
			w.must(w.scheduler.SetTaskStatus(w.taskID("a", 1), realis.StatusPartitioned, ""))
			w.end("a", 0, 1)
			w.deliberate()
			w.wantFirstFailure("a", 1, -1001)
		})
	})
	t.Run("not a loss long after it, unwatched", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(gang(retrying(role("a", 2), true, 0)))
			w.restart(func() {
				w.end("a", 0, 210)
				w.pass(time.Minute)
				w.must(w.scheduler.LoseTask(w.taskID("a", 1)))
			})
			w.deliberate()
			w.want("Completed 210 by a[0]")
		})
	})
	t.Run("by the policy of its own role", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(gang(retrying(role("worker", 2), false, -1), role("master", 1)))
			w.end("master", 0, 3)
			w.end("worker", 0, 1)
			w.deliberate()
			w.want("Completed 3 by master[0]")
		})
	})
	t.Run("unless the gang had already succeeded", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(gang(retrying(role("ps", 2), false, -1), completing(role("chief", 1), 1, 1)))
			w.end("chief", 0, 0)
			w.end("ps", 0, 1)
			w.deliberate()
			w.want("Completed 0 by chief[0]")
		})
	})
	t.Run("and is no success because the rest went on to finish", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(gang(role("ps", 2), completing(role("chief", 1), 1, 1)))
			w.restart(func() {
				w.end("ps", 0, 1)
				w.pass(5 * time.Second)
				w.end("chief", 0, 0)
			})
			w.deliberate()
			w.want("Completed 1 by ps[0]")
		})
	})
}

func TestBarrierTimeout(t *testing.T) {
	slow.Test(t)
	// One agent of 3 CPUs holds two of these.
	big := func(tasks int) *framework.Framework {
		r := role("a", tasks)
		r.Task.Resources.CPU = 1
		f := job(r)
		f.Spec.Barrier, f.Spec.RetryPolicy.FancyRetryPolicy = &framework.Barrier{TimeoutSeconds: new(60)}, true
		return f
	}
	small := local.Config{Agents: 1, CPUs: 3}
	t.Run("a partly placed gang frees what it holds and backs off", func(t *testing.T) {
		simulateOn(t, small, func(w *world) {
			w.start(big(3))
			w.pass(55 * time.Second)
			if b := w.status().AttemptStatus.Barrier; b.Missing != 1 || b.Deadline.IsZero() {
				w.Fatalf("barrier %+v", b)
			}
			w.pass(10 * time.Second)
			w.want("Retrying 201")
			w.wantAurora(2, 0)
			w.wantText(w.status().AttemptStatus.CompletionStatus.Diagnostics, "(Insufficient: CPU)")
			if delay := w.status().RetryPolicyStatus.RetryDelaySec; delay < 60 {
				w.Errorf("it waits %v s", delay)
			}
		})
	})
	t.Run("a gang that holds nothing waits, and passes when it is whole", func(t *testing.T) {
		simulateOn(t, small, func(w *world) {
			offer := w.scheduler.HoldOffers()
			w.start(big(2))
			w.pass(5 * time.Minute)
			offer()
			w.pass(5 * time.Minute)
			w.want("Running")
			if b := w.status().AttemptStatus.Barrier; b.Missing != 0 || b.PassTime.IsZero() {
				w.Errorf("barrier %+v", b)
			}
		})
	})
	t.Run("retryUntilPassed retries only what ran nothing", func(t *testing.T) {
		simulateOn(t, small, func(w *world) {
			f := big(3)
			f.Spec.RestartScope, f.Spec.RetryPolicy, f.Spec.RunPolicy.BackoffLimit = framework.RestartGang, framework.RetryPolicy{}, new(0)
			f.Spec.Barrier.RetryUntilPassed = true
			w.start(f)
			w.wantText(w.Scale(w.ctx, name, map[string]int{"a": 2}).Error(), "suspend it, scale it")
			w.backOff()
			w.want("Retrying 201")
			w.must(w.Scale(w.ctx, name, map[string]int{"a": 2}))
			w.pass(3 * time.Minute)
			w.must(w.scheduler.LoseTask(w.taskID("a", 0)))
			w.deliberate()
			w.want("Completed -1001 by a[0] retried 1 counted 0")
		})
	})
	t.Run("an outage does not count", func(t *testing.T) {
		simulateOn(t, small, func(w *world) {
			w.start(big(3))
			w.must(w.scheduler.SetStage(local.NoLeader))
			w.pass(2 * time.Minute)
			w.must(w.scheduler.SetStage(local.Leading))
			w.pass(30 * time.Second)
			w.want("Running")
			w.pass(40 * time.Second)
			w.want("Retrying 201")
		})
	})
}

func TestAGangBlamesAKillAtALimitThoughAPeerDiesFirst(t *testing.T) {
	for message, code := range map[string]int{
		"Memory limit exceeded: Requested: 192MB Maximum Used: 192MB": -1200,
		"Disk usage (102524KB) exceeds quota (64MB)":                  7,
	} {
		simulate(t, func(w *world) {
			f := gang(role("a", 2))
			f.Spec.FailureRules = []framework.FailureRule{{Message: "exceeds quota", Code: 7}}
			w.start(f)
			w.end("a", 0, 1)
			w.pass(1700 * time.Millisecond)
			w.setStatus(1, realis.StatusFailed, message)
			w.deliberate()
			w.wantFirstFailure("a", 1, code)
		})
	}
}
