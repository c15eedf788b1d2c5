package framework_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/backuptest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// backedUp is a world with a durable store, and a backup of it.
type backedUp struct {
	*world
	file, backup backuptest.File
}

func withBackups(t *testing.T, cluster local.Config, test func(w *backedUp)) {
	t.Helper()
	simulateOn(t, cluster, func(world *world) {
		w := &backedUp{world: world, file: backuptest.New(world.T)}
		w.config.Store = w.file.Open(w.T)
		w.Controller = w.controller(w.config)
		test(w)
	})
}

func (w *backedUp) backUp() { w.backup = w.file.Backup(w.T) }

// backUpUnlaunched takes the backup between the submission and the first launch.
func (w *backedUp) backUpUnlaunched(f *framework.Framework) {
	_, err := w.Submit(w.ctx, f)
	w.must(err)
	w.backUp()
	w.start(f)
}

// restore leaves an idle controller on the backup.
func (w *backedUp) restore() {
	w.must(w.Close())
	w.config.Store = w.backup.Open(w.T)
	w.Controller = w.controller(w.config)
}

func (w *backedUp) adopt() {
	w.must(w.Adopt(w.ctx, name))
	w.settle()
}

// lostHistories each take a backup, go on, and leave a[0] running.
var lostHistories = map[string]struct {
	live func(w *backedUp)
	// tasks and active are what Aurora then has. want is the verdict once a[0] succeeds, and wantA a[0] itself.
	tasks, active int
	want, wantA   string
}{
	"before the first launch": {func(w *backedUp) {
		w.backUpUnlaunched(job(role("a", 1), role("b", 2)))
		w.exit("b", 0, 0)
		w.exit("b", 1, 0)
	}, 3, 1, "Completed 0 by a[0]", "Completed 0"},
	"between launches": {func(w *backedUp) {
		w.start(job(role("prep", 1), after(role("a", 1), "prep", framework.DependencySucceeded)))
		w.backUp()
		w.exit("prep", 0, 0)
	}, 2, 1, "Completed 0 by a[0]", "Completed 0"},
	"before a task's retries": {func(w *backedUp) {
		w.start(job(retrying(role("a", 1), true, 3)))
		w.backUp()
		for _, code := range []int{1, 200, 1} {
			w.exit("a", 0, code)
			w.backOff()
		}
	}, 4, 1, "Completed 0 by a[0]", "Completed 0 retried 3 counted 2"},
	"before a Framework's retries": {func(w *backedUp) {
		f := job(role("a", 1), role("b", 1))
		f.Spec.RetryPolicy.MaxRetryCount = 2
		w.start(f)
		w.backUp()
		for range 2 {
			w.exit("b", 0, 1)
			w.backOff()
		}
		w.exit("b", 0, 0)
	}, 6, 1, "Completed 0 by a[0] retried 2 counted 2", "Completed 0"},
	"before a suspension and a resume": {func(w *backedUp) {
		w.start(job(retrying(role("a", 1), true, 0)))
		w.backUp()
		w.must(w.Suspend(w.ctx, name))
		w.settle()
		w.must(w.Resume(w.ctx, name))
		w.settle()
	}, 2, 1, "Completed 0 by a[0] retried 1 counted 0", "Completed 0"},
	"before a task is scaled away and back": {func(w *backedUp) {
		w.start(job(role("a", 1)))
		w.backUp()
		for n := range 2 {
			w.must(w.Scale(w.ctx, name, map[string]int{"a": n}))
			w.settle()
		}
	}, 2, 1, "Completed 0 by a[0]", "Completed 0 retried 1 counted 0"},
	"while a launch is in doubt": {func(w *backedUp) {
		w.scheduler.DelayWrite("createJob")
		fence := w.scheduler.Stall("scheduleCronJob")
		w.start(job(role("a", 1)))
		w.backUp()
		fence()
		w.backOff()
	}, 1, 1, "Completed 0 by a[0]", "Completed 0"},
}

func TestARestoredStoreRunsNothingTwice(t *testing.T) {
	slow.Test(t)
	for story, h := range lostHistories {
		for _, ended := range []bool{false, true} {
			for _, then := range []string{"adopt", "serve", "stop", "delete"} {
				t.Run(fmt.Sprintf("%s/ended %t/%s", story, ended, then), func(t *testing.T) {
					withBackups(t, local.Config{}, func(w *backedUp) {
						h.live(w)
						w.wantAurora(h.tasks, h.active)
						if ended {
							w.exit("a", 0, 0)
						}
						w.restore()
						w.carryOn(then)
						switch {
						case then == "delete":
							_, err := w.Get(w.ctx, name)
							w.wantError(err, framework.ErrNotFound)
						case then == "stop" && !ended:
							w.wantText(describe(w.status().State, framework.RetryPolicyStatus{}, w.status().AttemptStatus.CompletionStatus), "Completed -210")
						default:
							if !ended {
								w.wantAurora(h.tasks, h.active)
								w.exit("a", 0, 0)
							}
							w.want(h.want)
							w.wantTasks("a", h.wantA)
						}
						w.wantAurora(h.tasks, 0)
					})
				})
			}
		}
	}
}

func (w *backedUp) carryOn(how string) {
	switch how {
	case "serve":
		w.serve(w.Controller)
		w.settle()
		return
	case "stop":
		w.must(w.Stop(w.ctx, name))
	case "delete":
		w.must(w.Delete(w.ctx, name))
	}
	w.adopt()
}

func TestARestoreUndoesAScaleUpAndKeepsWhatItFinished(t *testing.T) {
	withBackups(t, local.Config{}, func(w *backedUp) {
		w.start(job(role("a", 1)))
		w.backUp()
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 3}))
		w.settle()
		w.exit("a", 1, 0)
		w.restore()
		w.adopt()
		w.wantTasks("a", "Running")
		w.wantAurora(3, 1)

		w.must(w.Scale(w.ctx, name, map[string]int{"a": 3}))
		w.settle()
		w.wantTasks("a", "Running", "Completed 0", "Running")
		w.wantAurora(4, 2)
	})
}

func TestARestoredStoreAdoptsAFailure(t *testing.T) {
	withBackups(t, local.Config{}, func(w *backedUp) {
		w.backUpUnlaunched(job(role("a", 3)))
		w.exit("a", 1, 7)
		w.restore()
		w.adopt()
		w.want("Completed 7 by a[1]")
		w.wantAurora(3, 0)
	})
}

func TestARestoredStoreFindsAJobThatHasLostItsFirstTask(t *testing.T) {
	withBackups(t, local.Config{Timing: local.Timing{HistoryMinAge: time.Minute, HistoryMaxAge: time.Minute}}, func(w *backedUp) {
		w.backUpUnlaunched(job(completing(role("a", 2), framework.Never, framework.Never)))
		w.exit("a", 0, 0)
		w.backOff()
		w.exit("a", 1, 0)
		w.restore()
		w.adopt()
		w.wantTasks("a", "Completed -320", "Completed 0")
		w.wantAurora(1, 0)
	})
}

func TestARestoredStoreLaunchesNothingUntilItHasSearched(t *testing.T) {
	withBackups(t, local.Config{}, func(w *backedUp) {
		w.backUpUnlaunched(job(role("a", 1)))
		w.restore()
		answer := w.scheduler.Stall("getRoleSummary")
		w.adopt()
		w.pass(5 * time.Second)
		w.wantText(w.status().Paused, "not answering")
		answer()
		w.settle()
		w.wantTasks("a", "Running")
		w.wantAurora(1, 1)
	})
}

func TestRestoredWorkThatRunsIsChargedToItsQueue(t *testing.T) {
	withBackups(t, local.Config{}, func(b *backedUp) {
		w := &queued{world: b.world}
		w.config.Queues, w.ctx = teams(), w.as("red")
		w.replace()
		w.submit(work("first", "red", 3))
		w.submit(work(name, "red", 3))
		b.backUp()
		w.must(w.Stop(w.ctx, "first"))
		w.settle()
		w.wantState(name, framework.StateAttemptRunning)
		b.restore()
		urgent := work("urgent", "red", 3)
		urgent.Spec.Priority = 100
		w.submit(urgent)
		w.serve(w.Controller)
		w.settle()
		w.wantState("urgent", framework.StateQueued)
		w.wantState(name, framework.StateAttemptRunning)
		w.wantUsed(3)
		if running := w.auroraTasks(realis.StatusRunning); len(running) != 3 {
			w.Errorf("%d tasks are running, want 3", len(running))
		}
	})
}

func TestARestoredStoreEndsAnAttemptAsItHadEnded(t *testing.T) {
	slow.Test(t)
	for _, unlaunched := range []bool{false, true} {
		for want, c := range map[string]struct {
			end           func(w *backedUp)
			tasks, active int
		}{
			"Completed -210":              {func(w *backedUp) { w.must(w.Stop(w.ctx, name)) }, 2, 0},
			"Completed -1004":             {func(w *backedUp) { w.backOff() }, 2, 0},
			"Running retried 1 counted 0": {func(w *backedUp) { w.must(w.Suspend(w.ctx, name)) }, 4, 2},
		} {
			t.Run(fmt.Sprintf("%s/unlaunched %t", want, unlaunched), func(t *testing.T) {
				withBackups(t, local.Config{}, func(w *backedUp) {
					w.backUpUnlaunched(withDeadline(job(retrying(role("a", 2), true, 3)), 60))
					if !unlaunched {
						w.backUp()
					}
					c.end(w)
					w.settle()
					w.restore()
					w.adopt()
					w.pass(10 * time.Second)
					w.want(want)
					w.wantAurora(c.tasks, c.active)
				})
			})
		}
	}
}

func TestARestoredStoreTakesNoKillAfterASuccessForAFailure(t *testing.T) {
	slow.Test(t)
	for how, wantA := range map[framework.AfterSuccess]string{
		framework.AfterSuccessStop:      "Completed -220",
		framework.AfterSuccessAwait:     "Completed -221",
		framework.AfterSuccessAwaitPeer: "Completed -221",
	} {
		for _, scope := range []framework.RestartScope{framework.RestartTask, framework.RestartGang} {
			t.Run(fmt.Sprintf("%s/%s", how, scope), func(t *testing.T) {
				withBackups(t, local.Config{}, func(w *backedUp) {
					f := chiefAnd(outliving(retrying(role("a", 1), true, 3), how))
					f.Spec.RestartScope, f.Spec.RunPolicy.FinishTimeoutSeconds = scope, new(30)
					w.backUpUnlaunched(f)
					w.exit("chief", 0, 0)
					w.pass(time.Minute)
					w.want("Completed 0 by chief[0]")
					w.restore()
					w.adopt()
					w.pass(10 * time.Second)
					w.want("Completed 0 by chief[0]")
					w.wantTasks("a", wantA)
					w.wantAurora(2, 0)
				})
			})
		}
	}
}

func TestARestoredSpecThatLacksTheDecidingRuleDoesNotWaitForEver(t *testing.T) {
	withBackups(t, local.Config{}, func(w *backedUp) {
		w.backUpUnlaunched(job(role("a", 1), role("chief", 1)))
		_, err := w.Submit(w.ctx, chiefAnd(role("a", 1)))
		w.must(err)
		w.settle()
		w.exit("chief", 0, 0)
		w.pass(time.Minute)
		w.want("Completed 0 by chief[0]")
		w.restore()
		w.adopt()
		w.pass(10 * time.Second)
		w.want("Completed -221")
		w.wantAurora(2, 0)
	})
}
