package framework_test

import (
	"slices"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func deciding(r framework.TaskRole, rule framework.SuccessRule) framework.TaskRole {
	r.FrameworkAttemptCompletionPolicy.SucceedsWith = rule
	return r
}

func TestCompletionTable(t *testing.T) {
	slow.Test(t)
	type ending struct {
		role        string
		index, code int
	}
	type roles = []framework.TaskRole
	for _, c := range []struct {
		name    string
		roles   roles
		endings []ending
		want    string
	}{
		{"every task succeeds", roles{role("a", 2), role("b", 1)},
			[]ending{{"b", 0, 0}, {"a", 1, 0}, {"a", 0, 0}}, "Completed 0 by a[0]"},
		{"one task is left", roles{role("a", 2)}, []ending{{"a", 0, 0}}, "Running"},
		{"by default one failure fails it, with its code", roles{role("a", 3)}, []ending{{"a", 1, 42}}, "Completed 42 by a[1]"},
		{"failures below the threshold", roles{completing(role("a", 3), 2, -1)}, []ending{{"a", 0, 7}}, "Running"},
		{"the task that crosses the threshold gives the code", roles{completing(role("a", 3), 2, -1)},
			[]ending{{"a", 2, 7}, {"a", 0, 8}}, "Completed 8 by a[0]"},
		{"failures of two roles do not add up", roles{completing(role("a", 2), 2, -1), completing(role("b", 2), 2, -1)},
			[]ending{{"a", 0, 7}, {"b", 0, 7}}, "Running"},
		{"all complete is a success though some failed", roles{completing(role("a", 2), 2, -1)},
			[]ending{{"a", 0, 0}, {"a", 1, 7}}, "Completed 0 by a[1]"},
		{"-1 ignores failures", roles{completing(role("a", 1), -1, -1)}, []ending{{"a", 0, 7}}, "Completed 0 by a[0]"},
		{"so does 0", roles{completing(role("a", 1), 0, 0)}, []ending{{"a", 0, 7}}, "Completed 0 by a[0]"},
		{"successes below the threshold", roles{role("ps", 1), completing(role("a", 3), 1, 2)}, []ending{{"a", 0, 0}}, "Running"},
		{"enough successes end it at once", roles{role("ps", 1), completing(role("a", 3), 1, 2)},
			[]ending{{"a", 2, 0}, {"a", 1, 0}}, "Completed 0 by a[1]"},
		{"an earlier success wins over a failure", roles{role("ps", 1), completing(role("a", 1), 1, 1)},
			[]ending{{"a", 0, 0}, {"ps", 0, 9}}, "Completed 0 by a[0]"},
		{"an earlier failure wins over a success", roles{completing(role("a", 1), 1, 1), role("ps", 1)},
			[]ending{{"ps", 0, 9}, {"a", 0, 0}}, "Completed 9 by ps[0]"},
		{"the earliest of two failures wins", roles{role("a", 2)}, []ending{{"a", 1, 5}, {"a", 0, 6}}, "Completed 5 by a[1]"},
		{"a task with retries left does not count", roles{retrying(role("a", 1), false, 1)}, []ending{{"a", 0, 7}}, "Running"},
		{"FirstTask waits for task 0", roles{deciding(role("a", 2), framework.FirstTask)}, []ending{{"a", 1, 0}}, "Running"},
		{"FirstTask succeeds with it", roles{deciding(role("a", 2), framework.FirstTask)}, []ending{{"a", 0, 0}}, "Completed 0 by a[0]"},
		{"and fails with it, though failures are ignored", roles{deciding(completing(role("a", 3), -1, -1), framework.FirstTask)},
			[]ending{{"a", 1, 4}, {"a", 0, 5}}, "Completed 5 by a[0]"},
		{"AllTasks succeeds with the last", roles{role("ps", 1), deciding(role("a", 2), framework.AllTasks)},
			[]ending{{"a", 1, 0}, {"a", 0, 0}}, "Completed 0 by a[0]"},
		{"an empty role is no obstacle", roles{role("a", 1), role("b", 0)}, []ending{{"a", 0, 0}}, "Completed 0 by a[0]"},
		{"with no task it never completes", roles{role("a", 0)}, nil, "CreationPending"},
	} {
		endAll := func(w *world) {
			for _, e := range c.endings {
				w.end(e.role, e.index, e.code)
			}
		}
		t.Run(c.name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.start(job(c.roles...))
				endAll(w)
				w.deliberate()
				w.want(c.want)
			})
		})
		t.Run(c.name+", unwatched", func(t *testing.T) {
			simulate(t, func(w *world) {
				w.start(job(c.roles...))
				w.restart(func() { endAll(w) })
				w.settle()
				w.want(c.want)
			})
		})
	}
}

func TestTheAttemptInheritsTheTypeAndEndsTheOthers(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 3)))
		w.exit("a", 0, 0)
		w.exit("a", 1, 210)
		w.wantTasks("a", "Completed 0", "Completed 210", "Completed -220")
		attempt := w.status().AttemptStatus
		if c := attempt.CompletionStatus; c.Phrase != "ContainerPermanentFailed" || !c.Type.Has(framework.Permanent) || !c.Failed() {
			w.Errorf("outcome %+v", c)
		}
		if got, want := attempt.TaskRole("a").Counts, (framework.TaskCounts{Succeeded: 1, Failed: 1, Stopped: 1}); got != want {
			w.Errorf("counts %+v, want %+v", got, want)
		}
	})
}

func TestStatesInOrder(t *testing.T) {
	simulateOn(t, local.Config{Timing: local.Timing{SimulatedDelay: 5 * time.Second}}, func(w *world) {
		f := job(role("a", 1))
		f.Spec.ExecutionType = framework.ExecutionCreate
		w.start(f)
		w.pass(time.Hour)
		w.wantAurora(0, 0)

		var frameworks, tasks []framework.State
		done := make(chan struct{})
		go func() {
			defer close(done)
			for event, err := range w.Watch(w.ctx, name) {
				if err != nil {
					w.Error(err)
					return
				}
				frameworks = append(frameworks, event.Framework.Status.State)
				if event.Task != nil {
					tasks = append(tasks, event.Task.State)
				}
			}
		}()
		w.settle()
		answerLaunch, answerKill := w.scheduler.Stall("createJob"), w.scheduler.Stall("killTasks")
		w.must(w.Resume(w.ctx, name))
		w.settle()
		answerLaunch()
		w.pass(time.Minute)
		w.must(w.Stop(w.ctx, name))
		w.pass(1500 * time.Millisecond)
		answerKill()
		<-done

		want := []framework.State{
			"AttemptCreationPending", "AttemptCreationRequested", "AttemptPreparing", "AttemptRunning",
			"AttemptDeletionPending", "AttemptDeletionRequested", "AttemptDeleting", "Completed",
		}
		if got := slices.Compact(frameworks); !slices.Equal(got, want) {
			w.Errorf("the Framework went through %v", got)
		}
		if got := slices.Compact(tasks); !slices.Equal(got, want[1:]) {
			w.Errorf("the task went through %v", got)
		}
		w.want("Completed -210")
	})
}

func TestStopBeforeStartLaunchesNothing(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(role("a", 2))
		f.Spec.ExecutionType = framework.ExecutionStop
		w.start(f)
		w.want("Completed -210")
		w.wantAurora(0, 0)
	})
}

func TestALargeRoleIsSeveralSmallJobs(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 250)))
		sizes := map[string]int{}
		for _, task := range w.auroraTasks() {
			sizes[task.Job.Name]++
		}
		last := w.task("a", 249).AttemptStatus
		if len(sizes) != 3 || sizes[last.AuroraJob] != 50 || last.AuroraInstance != 49 {
			w.Errorf("jobs %v; the last task is instance %d of %s", sizes, last.AuroraInstance, last.AuroraJob)
		}
		w.exit("a", 149, 3)
		w.want("Completed 3 by a[149]")
	})
}

func TestALimitHoldsAcrossTheWholeRole(t *testing.T) {
	simulateOn(t, local.Config{Agents: 2}, func(w *world) {
		limited := role("a", 130)
		limited.Task.Constraints = map[string]framework.Constraint{"host": {Limit: 60}}
		w.start(job(limited))
		w.pass(10 * time.Second)
		if counts := w.status().AttemptStatus.TaskRole("a").Counts; counts.Running != 120 || counts.Pending != 10 {
			w.Errorf("counts %+v", counts)
		}
		w.wantText(w.Scale(w.ctx, name, map[string]int{"a": 131}).Error(), "cannot grow with a limit constraint")
	})
}

func TestAPendingTaskSaysWhatIsShort(t *testing.T) {
	simulateOn(t, local.Config{Agents: 1, CPUs: 2}, func(w *world) {
		big := role("a", 1)
		big.Task.Resources.CPU = 8
		w.start(job(big))
		w.pass(10 * time.Second)
		w.want("Preparing")
		w.wantText(w.task("a", 0).AttemptStatus.PendingReason, "Insufficient: CPU")

		// Aurora deletes a pending task when it is killed. That is not a task that vanished.
		w.must(w.Stop(w.ctx, name))
		w.settle()
		w.wantTasks("a", "Completed -220")
	})
}

func TestARefusedJobFailsWithAurorasReason(t *testing.T) {
	for tier, want := range map[string]struct {
		state, text string
		attribute   framework.Attribute
	}{
		"no-such-tier": {"Completed -200 by a[0]", "no-such-tier", framework.Permanent},
		"preferred":    {"Completed -120 by a[0]", "Insufficient resource quota", framework.Conflict},
	} {
		simulate(t, func(w *world) {
			f := job(role("a", 2))
			f.Spec.Aurora.Tier = tier
			w.start(f)
			w.want(want.state)
			outcome := w.status().AttemptStatus.CompletionStatus
			w.wantText(outcome.Diagnostics, want.text)
			if !outcome.Type.Has(want.attribute) {
				w.Errorf("type %v", outcome.Type)
			}
		})
	}
}

func TestAuroraEndings(t *testing.T) {
	slow.Test(t)
	key := func(w *world) realis.JobKey {
		return realis.JobKey{Role: auroraRole, Environment: "devel", Name: w.task("a", 0).AttemptStatus.AuroraJob}
	}
	for what, c := range map[string]struct {
		do       func(w *world) error
		code     int
		replaced bool
	}{
		"lost":      {func(w *world) error { return w.scheduler.LoseTask(w.taskID("a", 0)) }, spec.CodeLost, true},
		"preempted": {func(w *world) error { return w.scheduler.PreemptTask(w.taskID("a", 0)) }, spec.CodePreempted, true},
		"drained": {func(w *world) error {
			return w.scheduler.SetTaskStatus(w.taskID("a", 0), realis.StatusDraining, "maintenance")
		}, spec.CodeDrained, true},
		"restarted": {func(w *world) error { return w.client.RestartInstances(w.ctx, key(w), []int{0}) }, spec.CodeKilledExternally, true},
		"killed": {func(w *world) error {
			_, err := w.client.KillInstances(w.ctx, key(w), []int{0}, "by an operator")
			return err
		}, spec.CodeKilledExternally, false},
	} {
		t.Run(what+", with a retry", func(t *testing.T) {
			simulate(t, func(w *world) {
				w.start(job(retrying(role("a", 2), true, 0)))
				before := w.task("a", 0).AttemptStatus
				w.must(c.do(w))
				w.backOff()
				w.wantTasks("a", "Running retried 1 counted 0", "Running")
				w.wantAurora(3, 2)
				if adopted := w.task("a", 0).AttemptStatus.AuroraJob == before.AuroraJob; adopted != c.replaced {
					w.Errorf("adopted: %v", adopted)
				}
				history, err := w.History(w.ctx, name)
				w.must(err)
				if len(history.Tasks) != 1 || history.Tasks[0].AttemptStatus.CompletionStatus.Code != c.code {
					w.Errorf("history %+v", history.Tasks)
				}
			})
		})
		t.Run(what+", with none", func(t *testing.T) {
			simulate(t, func(w *world) {
				w.start(job(completing(role("a", 2), 2, -1)))
				w.must(c.do(w))
				w.settle()
				if got := w.task("a", 0).AttemptStatus.CompletionStatus.Code; got != c.code {
					w.Errorf("code %d, want %d", got, c.code)
				}
				w.want("Running")
				w.wantAurora(len(w.auroraTasks()), 1) // the replacement is killed, the sibling is not
			})
		})
	}
}
