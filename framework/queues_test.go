package framework_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// teams is a cluster of 4 CPUs, of which red and blue are each guaranteed 2.
func teams() *queue.Config {
	team := func(name string) queue.Queue {
		return queue.Queue{Name: name, Guaranteed: queue.Resources{MilliCPU: 2000}, SubmitACL: " " + name}
	}
	return &queue.Config{Root: queue.Queue{
		Max: queue.Quota{queue.MilliCPU: 4000}, AdminACL: "ops", Properties: map[string]string{"aurora.roles": auroraRole},
		Queues: []queue.Queue{team("red"), team("blue")},
	}}
}

type queued struct {
	*world
	mu     sync.Mutex
	events []string
}

func withQueues(t *testing.T, cluster local.Config, config *queue.Config, test func(w *queued)) {
	t.Helper()
	simulateOn(t, cluster, func(world *world) {
		w := &queued{world: world}
		w.config.Queues = config
		w.config.OnQueueEvent = func(e framework.QueueEvent) {
			w.mu.Lock()
			defer w.mu.Unlock()
			key, _, _ := strings.Cut(strings.TrimPrefix(e.Framework, "default/"), "@")
			if w.events = append(w.events, fmt.Sprint(key, " ", e.Type)); e.Reason == "" {
				t.Errorf("%+v has no reason", e)
			}
		}
		w.ctx = w.as("red")
		w.replace()
		test(w)
	})
}

func (w *queued) as(team string) context.Context {
	return framework.WithUser(w.Context(), framework.User{Name: team + "-bot", Groups: []string{team}})
}

func (w *queued) replace() {
	w.must(w.Close())
	w.Controller = w.controller(w.config)
	w.serve(w.Controller)
}

// work has tasks of one CPU each.
func work(name, team string, tasks int) *framework.Framework {
	f := job(role("a", tasks))
	f.Metadata.Name, f.Spec.Queue, f.Spec.TaskRoles[0].Task.Resources.CPU = name, "root."+team, 1
	return f
}

func (w *queued) submit(f *framework.Framework) {
	w.Helper()
	_, err := w.Submit(w.as(strings.TrimPrefix(f.Spec.Queue, "root.")), f)
	w.must(err)
	w.settle()
}

func (w *queued) of(name string) *framework.FrameworkStatus {
	w.Helper()
	f, err := w.Get(w.Context(), name)
	w.must(err)
	return &f.Status
}

func (w *queued) wantState(name string, want framework.State) {
	w.Helper()
	if s := w.of(name); s.State != want {
		w.Fatalf("%s is %s, want %s: %+v, %+v", name, s.State, want, s.Queue, s.AttemptStatus.CompletionStatus)
	}
}

func (w *queued) wantUsed(cpus int64) {
	w.Helper()
	trees, err := w.Queues(w.ctx)
	w.must(err)
	if used := trees[0].Root.Used; used.MilliCPU != cpus*1000 || cpus == 0 && used != (queue.Resources{}) {
		w.Fatalf("the queues use %+v, want %d CPUs", used, cpus)
	}
}

func (w *queued) wantEvents(want ...string) {
	w.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.events, want) {
		w.Fatalf("events %q, want %q", w.events, want)
	}
	w.events = nil
}

func TestAdmissionIsAllOrNothing(t *testing.T) {
	withQueues(t, local.Config{}, teams(), func(w *queued) {
		w.submit(work(name, "red", 3))
		w.submit(work("next", "red", 3))
		w.wantAurora(3, 3)
		w.wantState("next", framework.StateQueued)
		if q := w.of("next").Queue; q.Name != "root.red" || q.Position != 1 || !strings.Contains(q.WaitsFor, "vcore") {
			w.Errorf("next has %+v", q)
		}
		w.exit("a", 0, 0)
		w.wantUsed(2)
		w.wantAurora(3, 2)
		w.exit("a", 1, 0)
		w.wantAurora(6, 4)
		w.exit("a", 2, 0)
		w.must(w.Delete(w.ctx, "next"))
		w.settle()
		w.wantUsed(0)
		w.wantEvents("job Accepted", "job Admitted", "next Accepted", "next Admitted", "job Released", "next Released")
	})
}

func TestWhatCanNeverRunIsRejectedAtOnce(t *testing.T) {
	otherRole := work(name, "red", 1)
	otherRole.Spec.Aurora.Role = "root"
	for reason, f := range map[string]*framework.Framework{
		"vcore": work(name, "red", 5), "root.green": work(name, "green", 1), "root.blue": work(name, "blue", 1), `role "root"`: otherRole,
	} {
		withQueues(t, local.Config{}, teams(), func(w *queued) {
			f.Spec.RetryPolicy.MaxRetryCount = framework.RetryAlways
			_, err := w.Submit(w.ctx, f)
			w.must(err)
			w.pass(time.Millisecond)
			w.want("Completed -280")
			w.wantText(w.status().AttemptStatus.CompletionStatus.Diagnostics, reason)
			w.wantEvents("job Rejected")
			w.wantAurora(0, 0)
		})
	}
}

func TestAGuaranteeIsLentAndTakenBack(t *testing.T) {
	slow.Test(t)
	withQueues(t, local.Config{}, teams(), func(w *queued) {
		w.submit(work("older", "red", 2))
		borrower := withDeadline(work(name, "red", 2), 120)
		borrower.Spec.RunPolicy.BackoffLimit = new(0)
		w.submit(borrower)
		w.wantEvents("older Accepted", "older Admitted", "job Accepted", "job Admitted")

		deliverKills := w.scheduler.HoldKills()
		w.submit(work("owner", "blue", 2))
		w.pass(40 * time.Second)
		w.want("Deleting -270")
		w.wantState("owner", framework.StateQueued) // until the grace period is over
		w.replace()
		deliverKills()
		w.settle()
		w.settle()
		w.want("Queued retried 1 counted 0")
		w.wantState("owner", framework.StateAttemptRunning)
		w.wantState("older", framework.StateAttemptRunning)
		w.wantEvents("owner Accepted", "job Preempted", "job Released", "owner Admitted")

		w.pass(3 * time.Minute)
		w.must(w.Stop(w.as("blue"), "owner"))
		w.settle()
		w.settle()
		w.want("Running retried 1 counted 0")
	})
}

func TestARetryTakesItsFullShareAgain(t *testing.T) {
	withQueues(t, local.Config{}, teams(), func(w *queued) {
		f := work(name, "red", 3)
		f.Spec.RetryPolicy.MaxRetryCount = 1
		w.submit(f)
		w.exit("a", 0, 0)
		w.exit("a", 1, 0)
		w.submit(work("other", "red", 2))
		w.exit("a", 2, 1)
		w.backOff()
		w.want("Queued retried 1 counted 1")
		w.wantUsed(2)
		w.must(w.Suspend(w.ctx, "other"))
		w.backOff()
		w.wantUsed(3)
		w.wantAurora(8, 3)
	})
}

func TestGrowthWaitsWhileTheRestGoesOn(t *testing.T) {
	withQueues(t, local.Config{}, teams(), func(w *queued) {
		f := work(name, "red", 1)
		f.Spec.TaskRoles[0] = retrying(f.Spec.TaskRoles[0], false, 1)
		w.submit(f)
		w.submit(work("other", "red", 2))
		if _, ok := errors.AsType[*queue.Rejection](w.Scale(w.ctx, name, map[string]int{"a": 5})); !ok {
			w.Error("growth past the max was not refused")
		}
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 3}))
		w.exit("a", 0, 1)
		w.backOff()
		w.wantTasks("a", "Running retried 1 counted 1", "CreationPending", "CreationPending")
		w.wantUsed(3)
		w.must(w.Scale(w.ctx, "other", map[string]int{"a": 1}))
		w.settle()
		w.settle()
		w.wantTasks("a", "Running retried 1 counted 1", "Running", "Running")
		w.wantUsed(4)
	})
}

// Each keeps a share for tasks that wait for its growth, and so would keep the other waiting for ever.
func TestGrowthThatADependencyWaitsForDoesNotDeadlock(t *testing.T) {
	config := teams()
	config.Root.Max[queue.MilliCPU] = 6000
	withQueues(t, local.Config{}, config, func(w *queued) {
		both := []string{name, "newer"}
		for _, name := range both {
			f := work(name, "red", 1)
			after := work(name, "red", 2).Spec.TaskRoles[0]
			after.Name, after.DependsOn = "b", []framework.Dependency{{Role: "a", State: framework.DependencySucceeded}}
			f.Spec.TaskRoles = append(f.Spec.TaskRoles, after)
			w.submit(f)
		}
		for _, name := range both {
			w.must(w.Scale(w.ctx, name, map[string]int{"a": 4}))
		}
		w.settle()
		for _, task := range w.auroraTasks() {
			w.must(w.scheduler.SetTaskStatus(task.ID, realis.StatusFinished, "Task finished."))
		}
		w.pass(6 * time.Minute)
		w.wantTasks("a", "Completed 0", "Running", "Running", "Running")
		w.wantState("newer", framework.StateQueued)
	})
}

func TestARestartRebuildsTheLedgerFirst(t *testing.T) {
	withQueues(t, local.Config{}, teams(), func(w *queued) {
		w.submit(work(name, "red", 3))
		urgent := work("urgent", "red", 3)
		urgent.Spec.Priority = 100
		w.submit(urgent)
		w.replace()
		w.wantAurora(3, 3)
		w.wantUsed(3)

		// A controller with no queues may carry on with what has been admitted, and is still counted.
		w.must(w.Close())
		plain := w.config
		plain.Queues = nil
		other := w.controller(plain)
		w.must(other.Adopt(w.ctx, name))
		w.must(other.Adopt(w.ctx, "urgent"))
		w.replace()
		w.wantUsed(3)
		w.wantText(w.of("urgent").Paused, "not serving any queues")
		w.must(other.Close())
		w.must(w.Stop(w.ctx, name))
		w.settle()
		w.settle()
		w.wantState("urgent", framework.StateAttemptRunning)
	})
}

func TestOneTeamCannotChangeAnothersFramework(t *testing.T) {
	withQueues(t, local.Config{}, teams(), func(w *queued) {
		w.submit(work(name, "red", 1))
		c, blue := w.controller(framework.Config{Store: w.config.Store, Aurora: w.config.Aurora}), w.as("blue")
		_, err := c.Submit(blue, work(name, "red", 2))
		for _, err := range []error{err, c.Stop(blue, name), c.Suspend(blue, name), c.Scale(blue, name, map[string]int{"a": 0}), c.Delete(blue, name)} {
			w.wantError(err, framework.ErrForbidden)
		}
		w.must(c.Stop(framework.WithUser(w.ctx, framework.User{Name: "ops"}), name))
		w.settle()
		w.want("Completed -210")
		_, err = c.Submit(blue, work(name, "blue", 1))
		w.wantError(err, framework.ErrForbidden)
	})
}

func TestReloadingQueues(t *testing.T) {
	withQueues(t, local.Config{}, teams(), func(w *queued) {
		w.submit(work(name, "red", 4))
		w.submit(work("waiting", "red", 1))
		config := teams()
		config.Root.Queues[1].Name = "red"
		if w.SetQueues(*config) == nil {
			w.Fatal("two queues of one name were accepted")
		}
		config = teams()
		config.Root.Queues, config.Root.Max[queue.MilliCPU] = config.Root.Queues[1:], 5000
		w.must(w.SetQueues(*config))
		w.submit(work("late", "red", 1))
		w.want("Running")
		w.wantState("waiting", framework.StateAttemptRunning)
		w.wantState("late", framework.StateCompleted)
	})
}

func TestRunRefusesAQueueThatItDoesNotHave(t *testing.T) {
	simulate(t, func(w *world) {
		_, err := w.Controller.Run(w.ctx, work(name, "red", 1))
		w.wantText(err.Error(), "spec.queue")
	})
}

func TestExecutorsTakeRoomInTheClusterAndNoneInAQueue(t *testing.T) {
	config := teams()
	// A max on another resource leaves CPU to the offers.
	config.Root.Max, config.Root.Queues[1].Max = queue.Quota{queue.GPU: 1}, queue.Quota{queue.MilliCPU: 2000}
	withQueues(t, local.Config{Agents: 1, CPUs: 8}, config, func(w *queued) {
		w.submit(work(name, "red", 8))
		w.submit(work("small", "blue", 2))
		w.pass(time.Minute)
		w.wantAurora(2, 2)
		w.wantText(w.status().Queue.WaitsFor, "10 vcore (with executors)")
	})
}

func TestOffersOnlyDelay(t *testing.T) {
	config := teams()
	config.Root.Max = nil
	withQueues(t, local.Config{Agents: 1, CPUs: 8}, config, func(w *queued) {
		offer := w.scheduler.HoldOffers()
		w.submit(work(name, "red", 5))
		w.pass(time.Minute)
		w.want("Queued")
		offer()
		w.submit(work("second", "red", 5))
		w.pass(time.Minute)
		w.wantAurora(5, 5)
		w.must(w.Stop(w.ctx, name))
		w.pass(10 * time.Second)
		w.wantAurora(10, 5)
	})
}

func TestCloseWaitsForTheQueueEvents(t *testing.T) {
	withQueues(t, local.Config{}, teams(), func(w *queued) {
		record := w.config.OnQueueEvent
		w.config.OnQueueEvent = func(e framework.QueueEvent) {
			time.Sleep(time.Minute)
			record(e)
		}
		w.replace()
		w.submit(work("a", "red", 1))
		w.must(w.Close())
		w.wantEvents("a Accepted", "a Admitted")
	})
}
