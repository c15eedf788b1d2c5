package framework_test

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

var fourSmallAgents = local.Config{Agents: 4, CPUs: 4, Memory: 8 << 30, Disk: 8 << 30, GPUs: 1}

// onSmallAgents has red borrow 12 CPUs, which fills every agent, and guarantees blue half of everything.
// The queues' capacity is first a max, and then what the cluster offers.
func onSmallAgents(t *testing.T, test func(w *queued)) {
	t.Helper()
	const plenty = 1 << 40
	for capacity, most := range map[string]queue.Quota{"a max": {queue.MilliCPU: 12_000, queue.Memory: plenty, queue.Disk: plenty, queue.GPU: 4}, "offers": nil} {
		t.Run(capacity, func(t *testing.T) {
			config := teams()
			config.Root.Max, config.Root.Queues[1].Guaranteed = most, queue.Resources{MilliCPU: 10_000}
			withQueues(t, fourSmallAgents, config, func(w *queued) {
				w.submit(work("borrower", "red", 12))
				w.settle()
				w.wantAurora(12, 12)
				w.replace() // and so forget what the idle agents offered
				test(w)
			})
		})
	}
}

func TestWorkThatNoAgentCanHoldPreemptsNobodyAndBlocksNobody(t *testing.T) {
	slow.Test(t)
	for reason, amend := range map[string]func(*framework.FrameworkSpec, *framework.Task){
		"5.25 vcore with its executor, and the most that an agent is known to have is 4": func(_ *framework.FrameworkSpec, task *framework.Task) { task.Resources.CPU = 5 },
		"4.25 vcore": func(_ *framework.FrameworkSpec, task *framework.Task) { task.Resources.CPU = 4 },
		"memory":     func(_ *framework.FrameworkSpec, task *framework.Task) { task.Resources.Memory = 9 * framework.GiB },
		"disk":       func(_ *framework.FrameworkSpec, task *framework.Task) { task.Resources.Disk = 9 * framework.GiB },
		"2 gpu":      func(_ *framework.FrameworkSpec, task *framework.Task) { task.Resources.GPU = 2 },
		"constraints on rack": func(_ *framework.FrameworkSpec, task *framework.Task) {
			task.Constraints = map[string]framework.Constraint{"rack": {Values: []string{"attic"}}}
		},
		"all 5 tasks of a at once, and the agents can hold 4": func(s *framework.FrameworkSpec, task *framework.Task) {
			s.Barrier, s.TaskRoles[0].TaskNumber, task.Resources.CPU = &framework.Barrier{}, new(5), 2
		},
		"all 5 tasks of several task roles at once, and the agents can hold 4": func(s *framework.FrameworkSpec, task *framework.Task) {
			task.Resources.CPU, task.Resources.Memory = 1.8, 2*framework.GiB
			workers := role("workers", 4)
			workers.Task.Resources.CPU = 2
			s.Barrier, s.TaskRoles = &framework.Barrier{}, append(s.TaskRoles, workers)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			onSmallAgents(t, func(w *queued) {
				f := work(name, "blue", 1)
				amend(&f.Spec, &f.Spec.TaskRoles[0].Task)
				w.ctx = w.as("blue")
				w.wantRoom(w.plan(f).Queue, framework.RoomShort, reason)
				w.ctx = w.as("red")
				w.submit(f)
				w.pass(6 * time.Minute)
				w.want("Queued")
				w.wantText(w.status().Queue.WaitsFor, reason)
				w.wantAurora(12, 12)

				w.must(w.Stop(w.ctx, "borrower"))
				w.submit(work("next", "red", 12))
				w.pass(10 * time.Second)
				w.wantState("next", framework.StateAttemptRunning)
				w.wantUsed(12)
			})
		})
	}
}

func TestABusyClustersSmallOffersDoNotMakeItsAgentsSmall(t *testing.T) {
	onSmallAgents(t, func(w *queued) {
		f := work(name, "blue", 1)
		f.Spec.TaskRoles[0].Task.Resources.CPU = 3.75
		w.submit(f)
		w.pass(45 * time.Second)
		w.want("Running")
		w.wantState("borrower", framework.StateQueued)
	})
}

func TestAGangOfSeveralRolesThatJustFitsGetsItsRoom(t *testing.T) {
	slow.Test(t)
	for story, master := range map[string]framework.TaskRole{
		"a small master shares an agent": role("master", 1),
		"a large one comes later":        after(role("master", 1), "a", framework.DependencySucceeded),
	} {
		t.Run(story, func(t *testing.T) {
			onSmallAgents(t, func(w *queued) {
				master.Task.Resources.CPU = 1
				if len(master.DependsOn) > 0 {
					master.Task.Resources.CPU = 2
				}
				f := work(name, "blue", 4)
				f.Spec.TaskRoles[0].Task.Resources.CPU = 2
				f.Spec.Barrier, f.Spec.TaskRoles = &framework.Barrier{}, append(f.Spec.TaskRoles, master)
				w.submit(f)
				w.pass(45 * time.Second)
				w.wantState("borrower", framework.StateQueued)
			})
		})
	}
}

func TestWorkThatWasAdmittedBlindGivesItsShareBack(t *testing.T) {
	config := teams()
	config.Root.Max = queue.Quota{queue.MilliCPU: 6000, queue.Memory: 1 << 40, queue.Disk: 1 << 40}
	withQueues(t, fourSmallAgents, config, func(w *queued) {
		offer := w.scheduler.HoldOffers()
		f := work(name, "red", 1)
		f.Spec.TaskRoles[0].Task.Resources.CPU = 5
		w.submit(f)
		w.wantUsed(5)
		offer()
		w.submit(work("next", "red", 2))
		w.pass(time.Minute)
		w.want("Queued retried 1 counted 0")
		w.wantText(w.status().Queue.WaitsFor, "5.25 vcore")
		w.wantUsed(2)
		if running := w.auroraTasks(realis.StatusRunning); len(running) != 2 {
			w.Errorf("%d tasks are running, want the 2 of the next in line", len(running))
		}
	})
}

func TestWorkThatStartedUnseenIsNotTakenForUnplaced(t *testing.T) {
	config := teams()
	config.Root.Max = queue.Quota{queue.MilliCPU: 6000, queue.Memory: 1 << 40, queue.Disk: 1 << 40}
	withQueues(t, fourSmallAgents, config, func(w *queued) {
		w.submit(work("small", "red", 1))
		offer := w.scheduler.HoldOffers()
		f := work(name, "red", 1)
		f.Spec.TaskRoles[0].Task.Resources.CPU = 3
		w.submit(f)
		w.must(w.Close())
		offer()
		w.pass(time.Minute)
		for _, task := range w.auroraTasks(realis.StatusRunning) {
			if task.Config.Resources.CPU == 3 {
				w.must(w.scheduler.SetTaskStatus(task.ID, realis.StatusFinished, "Task finished."))
			}
		}
		defer w.scheduler.HoldOffers()() // so that the agents seem as small as the one task that is left
		answer := w.scheduler.Stall("getRoleSummary")
		w.replace()
		w.pass(20 * time.Second)
		answer()
		w.pass(time.Minute)
		if s := w.status(); !s.Succeeded() || s.Queue.Preemptions != 0 {
			w.Errorf("it is %s after %d preemptions", s.State, s.Queue.Preemptions)
		}
	})
}
