package framework_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func needing(r framework.TaskRole, prerequisite string) framework.TaskRole {
	r.DependsOn = append(r.DependsOn, framework.Dependency{Role: prerequisite, State: framework.DependencySucceeded})
	return r
}

func (w *world) suspendAndResume(between func()) {
	w.Helper()
	w.must(w.Suspend(w.ctx, name))
	w.settle()
	between()
	w.must(w.Resume(w.ctx, name))
	w.settle()
}

func TestAPrerequisiteKeepsItsResult(t *testing.T) {
	slow.Test(t)
	stages := func() *framework.Framework { return job(role("prep", 1), needing(role("train", 2), "prep")) }
	fail := func(w *world) {
		w.end("train", 1, 1)
		w.backOff()
	}
	for how, c := range map[string]struct {
		amend func(*framework.FrameworkSpec)
		again func(*world)
	}{
		"when the gang restarts": {func(s *framework.FrameworkSpec) {
			s.RestartScope, s.TaskRoles[1].Task.RetryPolicy.MaxRetryCount = framework.RestartGang, 2
		}, fail},
		"when the Framework is retried": {func(s *framework.FrameworkSpec) { s.RetryPolicy.MaxRetryCount = 2 }, fail},
		"through a suspension":          {func(*framework.FrameworkSpec) {}, func(w *world) { w.suspendAndResume(func() { w.restart(func() {}) }) }},
	} {
		t.Run(how, func(t *testing.T) {
			simulate(t, func(w *world) {
				f := stages()
				c.amend(&f.Spec)
				w.start(f)
				w.exit("prep", 0, 0)
				ran := w.taskID("prep", 0)
				c.again(w)
				c.again(w)
				w.wantTasks("train", "Running", "Running")
				if prep := w.task("prep", 0); prep.Kept == nil || prep.Kept.FrameworkAttemptID != 0 || prep.AttemptStatus.AuroraTaskID != ran {
					w.Fatalf("prep is %+v", prep)
				}
				w.end("train", 0, 0)
				w.exit("train", 1, 0)
				w.wantAurora(7, 0)
				if !w.status().Succeeded() {
					w.Error("it has not succeeded")
				}
			})
		})
	}
}

func TestWhichResultsAreKept(t *testing.T) {
	slow.Test(t)
	const kept, again, waits = "Completed 0", "Running", "CreationPending"
	for _, c := range []struct {
		name          string
		before, since func(*framework.FrameworkSpec)
		fetch, prep   string
	}{
		{name: "the finished tasks of an unfinished role", fetch: kept, prep: kept},
		{name: "not those of a gang", before: func(s *framework.FrameworkSpec) { s.RestartScope = framework.RestartGang }, fetch: kept, prep: again},
		{name: "not those of a role that opts out", before: func(s *framework.FrameworkSpec) { s.TaskRoles[1].KeepSucceeded = new(false) }, fetch: kept, prep: again},
		{name: "not of another command", since: func(s *framework.FrameworkSpec) { s.TaskRoles[1].Task.Command = framework.Shell("mended") }, fetch: kept, prep: again},
		{name: "but with other resources", since: func(s *framework.FrameworkSpec) { s.TaskRoles[1].Task.Resources.CPU = 0.5 }, fetch: kept, prep: kept},
		{name: "not in another shared directory", since: func(s *framework.FrameworkSpec) { s.SharedDir = "/mnt/other" }, fetch: again, prep: waits},
		{name: "not when their input is made again", since: func(s *framework.FrameworkSpec) { s.TaskRoles[0].Task.Command = framework.Shell("mended") }, fetch: again, prep: waits},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, func(w *world) {
				f := job(role("fetch", 1), needing(role("prep", 2), "fetch"), needing(role("train", 1), "prep"))
				if c.before != nil {
					c.before(&f.Spec)
				}
				w.start(f)
				w.exit("fetch", 0, 0)
				w.exit("prep", 0, 0)
				w.suspendAndResume(func() {
					if c.since != nil {
						c.since(&f.Spec)
						f.Spec.RunPolicy.Suspend = true
						_, err := w.Submit(w.ctx, f)
						w.must(err)
						w.settle()
					}
				})
				w.wantTasks("fetch", c.fetch)
				if c.prep == waits {
					w.wantTasks("prep", waits, waits)
				} else {
					w.wantTasks("prep", c.prep, again)
				}
			})
		})
	}
}

func TestAFrameworkThatRepeatsAfterSuccessKeepsNothing(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(role("prep", 1), needing(role("train", 1), "prep"))
		f.Spec.RetryPolicy.MaxRetryCount = framework.RetryAlways
		w.start(f)
		w.exit("prep", 0, 0)
		w.exit("train", 0, 0)
		w.backOff()
		w.wantTasks("prep", "Running")
	})
}

func TestATaskThatRepeatsAfterSuccessIsNotKept(t *testing.T) {
	simulate(t, func(w *world) {
		server := role("server", 1)
		server.KeepSucceeded = new(true)
		server.Task.RetryPolicy = framework.RetryPolicy{MaxRetryCount: framework.RetryAlways, MinDelaySeconds: new(3600.0), MaxDelaySeconds: new(3600.0)}
		w.start(job(server, role("client", 1)))
		w.exit("server", 0, 0)
		w.suspendAndResume(func() {})
		w.wantTasks("server", "Running")
	})
}

func TestADecidingRoleCannotKeepItsSuccess(t *testing.T) {
	chief := deciding(role("chief", 1), framework.FirstTask)
	chief.KeepSucceeded = new(true)
	simulate(t, func(w *world) {
		_, err := w.Submit(w.ctx, job(chief))
		w.wantText(err.Error(), "keepSucceeded: cannot be combined with succeedsWith")
	})
}

func TestAToleratedFailureLetsOtherWorkFinish(t *testing.T) {
	slow.Test(t)
	shards := func(others ...framework.TaskRole) *framework.Framework {
		return job(append(others, completing(role("prep", 3), -1, -1), needing(role("train", 1), "prep"), needing(role("test", 1), "train"))...)
	}
	t.Run("its siblings, however long they take, and a retry runs only the failed one", func(t *testing.T) {
		simulate(t, func(w *world) {
			f := shards()
			f.Spec.RetryPolicy.MaxRetryCount = 1
			w.start(f)
			w.exit("prep", 1, 1)
			w.exit("prep", 0, 0)
			w.pass(time.Hour)
			w.want("Running")
			w.exit("prep", 2, 0)
			w.backOff()
			w.wantTasks("prep", "Completed 0", "Running", "Completed 0")
			w.exit("prep", 1, 1)
			w.want("Completed -260 by prep[1] retried 1 counted 1")
		})
	})
	failShard := func(w *world) {
		w.end("prep", 0, 0)
		w.end("prep", 1, 1)
		w.exit("prep", 2, 0)
	}
	t.Run("a role that has nothing to do with it", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(shards(role("stats", 1)))
			failShard(w)
			w.want("Running")
			w.exit("stats", 0, 0)
			w.want("Completed -260 by prep[1]")
		})
	})
	t.Run("for finishTimeoutSeconds", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.start(shards(role("stats", 1)))
			failShard(w)
			w.pass(590 * time.Second)
			w.want("Running")
			w.pass(15 * time.Second)
			w.want("Completed -260 by prep[1]")
		})
	})
	t.Run("but not a server", func(t *testing.T) {
		simulate(t, func(w *world) {
			f := shards(role("cache", 1))
			f.Spec.TaskRoles[1].DependsOn = []framework.Dependency{{Role: "cache", State: framework.DependencyRunning}}
			w.start(f)
			w.settle()
			failShard(w)
			w.want("Completed -260 by prep[1]")
		})
	})
}

func TestAResumeThatNoControllerSeesApartFromItsSuspendStillRestarts(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 2)))
		w.restart(func() {
			w.must(w.Suspend(w.ctx, name))
			w.must(w.Resume(w.ctx, name))
		})
		w.pass(time.Minute)
		w.want("Running retried 1 counted 0")
		w.wantAurora(4, 2)
	})
}

func TestARetryThatBackoffLimitRefusesIsNeitherGrantedNorCounted(t *testing.T) {
	for rule, limit := range map[framework.BackoffRule]int{framework.BackoffReached: 2, framework.BackoffExceeded: 1} {
		simulate(t, func(w *world) {
			f := job(retrying(role("a", 1), false, -1))
			f.Spec.RunPolicy.BackoffLimit, f.Spec.RunPolicy.BackoffRule = &limit, rule
			w.start(f)
			w.exit("a", 0, 1)
			w.backOff()
			w.exit("a", 0, 1)
			w.want("Completed -250 by a[0]")
			history, err := w.History(w.ctx, name)
			w.must(err)
			if n, last := w.status().RestartCount, history.Tasks[1].State; n != 1 || last != framework.StateCompleted {
				w.Errorf("%d restarts, and the last attempt is %s", n, last)
			}
			w.wantText(w.status().AttemptStatus.CompletionStatus.Diagnostics, fmt.Sprintf("backoffLimit %d allows 1 retry in all", limit))
		})
	}
}
