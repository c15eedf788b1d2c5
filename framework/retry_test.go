package framework_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/backuptest"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func (r *retrial) refuses(name string, mended *framework.Framework, options framework.RetryOptions, want framework.ErrorCode) {
	r.Helper()
	if _, err := r.Retry(r.Context(), name, mended, options); framework.ErrorCodeOf(err) != want {
		r.Fatalf("got %v, want the code %s", err, want)
	}
}

func (r *retrial) configure(change func(*framework.Config)) {
	config := r.cluster.Config()
	change(&config)
	r.must(r.Close())
	r.Controller = r.cluster.NewController(config)
}

func TestOnlyTheLastRunIsRetriedAndOnlyOnceItHasFinished(t *testing.T) {
	inRetrial(t, func(r *retrial) {
		ctx, none := r.Context(), framework.RetryOptions{}
		r.refuses(name, nil, none, framework.ErrorNotFound)
		f := job(doing("a", ".w"))
		r.must(errorOf(r.Start(ctx, f)))
		r.cluster.Pass(5 * time.Minute)
		r.refuses(name, nil, none, framework.ErrorExists)
		r.must(r.Scale(ctx, name, map[string]int{"a": 3}))
		r.must(r.StopWithReason(ctx, name, "enough"))
		r.cluster.Pass(time.Minute)
		r.ran()

		r.refuses(name, nil, framework.RetryOptions{PlannedAgainst: "run1-gen1-00000000"}, framework.ErrorConflict)
		r.refuses(name, job(), none, framework.ErrorInvalid)
		f.Metadata.Name = "other"
		r.refuses(name, f, none, framework.ErrorInvalid)
		r.want(r.retry(nil), "a[0]Kept a[1-2]Unfinished") // It keeps the scaling, and not the stop.
		r.refuses(name+"#1", nil, none, framework.ErrorConflict)
	})
}

func TestRetriesAtOnceBeginOneRun(t *testing.T) {
	for _, options := range []framework.RetryOptions{{}, {Drive: true}, {RequestKey: "k"}, {Drive: true, RequestKey: "k"}} {
		inRetrial(t, func(r *retrial) {
			r.finish(job(doing("a", ".f")))
			var calls sync.WaitGroup
			plans := make([]*framework.RetryPlan, 4)
			for i := range plans {
				calls.Go(func() {
					var err error
					plans[i], err = r.Retry(r.Context(), name, nil, options)
					lost := errors.Is(err, framework.ErrConflict) || errors.Is(err, framework.ErrExists) || errors.Is(err, framework.ErrAlreadyDriven)
					if err != nil && (!lost || options.RequestKey != "") {
						t.Errorf("%+v: %v", options, err)
					}
				})
			}
			calls.Wait()
			r.want(strings.Count(fmt.Sprint(plans[0], plans[1], plans[2], plans[3]), string(framework.PlanNewRun)), "1")
			r.cluster.Pass(time.Hour)
			if options.RequestKey != "" {
				again, err := r.Retry(r.Context(), name, nil, options)
				r.must(err)
				r.want(fmt.Sprint(again.Action, again.Run), "Repeat2")
				r.refuses(name, job(doing("a", "..")), options, framework.ErrorKeyReused)
			}
			runs, err := r.Runs(r.Context(), name)
			r.must(err)
			r.want(len(runs), "2")
		})
	}
}

func TestAResultIsJudgedByTheSpecThatItsTaskRan(t *testing.T) {
	inRetrial(t, func(r *retrial) {
		version := func(command string, tasks string) *framework.Framework {
			f := job(doing("a", tasks), doing("b", "w"))
			f.Spec.TaskRoles[0].Task.Command = framework.Shell(command)
			return f
		}
		r.must(errorOf(r.Start(r.Context(), version("first", "."))))
		// Each version runs one more task. They are more than the store keeps for rollbacks.
		for _, tasks := range []string{"..", "...", "....", ".....", "......"} {
			r.cluster.Pass(2 * time.Minute)
			r.must(errorOf(r.Submit(r.Context(), version("then"+tasks, tasks))))
		}
		r.cluster.Pass(2 * time.Minute)
		r.must(r.Stop(r.Context(), name))
		r.cluster.Pass(time.Minute)
		r.ran()
		r.want(r.retry(version("first", "......")), "a[0]Kept a[1-5]Changed b[0]Unfinished")
	})
}

func TestKeptTasksOutliveTheirRunThroughRetriesAndAttempts(t *testing.T) {
	inRetrial(t, func(r *retrial) {
		ctx := r.Context()
		r.configure(func(c *framework.Config) { c.KeptRuns = 1 })
		f := measured(framework.Metrics{TaskRole: "a", Names: []string{"loss"}}, doing("a", ".f"))
		f.Spec.TaskRoles[0].Task.Files = []framework.File{{Path: "input", Content: []byte("x")}}
		f.Spec.RetryPolicy.MaxRetryCount = 1
		first := r.finish(f)
		reads := func() string {
			var text strings.Builder
			primary := framework.TaskSelector{TaskRole: "a", Index: new(0)}
			for line, err := range r.Logs(ctx, name, framework.LogQuery{TaskSelector: primary}) {
				r.must(err)
				text.WriteString(line.Text)
			}
			r.must(errorOf(r.Fetch(ctx, name, primary, "result", &text)))
			processes, err := r.Processes(ctx, name, primary)
			r.must(err)
			fmt.Fprint(&text, processes[0].Processes[0].State)
			r.must(errorOf(r.WaitMetrics(ctx, name)))
			for point, err := range r.MetricPoints(ctx, name, "", "loss") {
				r.must(err)
				fmt.Fprint(&text, point.Value)
			}
			return text.String()
		}
		before, shared := reads(), first.DefaultSharedDir(r.cluster.Config().SharedRoot)
		r.must(os.MkdirAll(shared, 0o700))

		r.must(errorOf(r.Retry(ctx, name, nil, framework.RetryOptions{Drive: true})))
		r.cluster.Pass(time.Hour)
		r.want(r.ran(), "[a1 a1]")
		r.want(r.retry(nil), "a[0]Kept a[1]Failed")
		r.want(r.cluster.Processes()[r.seen-1].Env["SUBSTORM_SHARED_DIR"], shared)
		r.want(reads(), before)
		third, err := r.Get(ctx, name)
		r.must(err)
		r.want(*third.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses[0].Kept, "{1 1}")

		sandbox := t.TempDir() + "/" + first.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses[0].AttemptStatus.AuroraTaskID
		r.must(os.Mkdir(sandbox, 0o700))
		freed := func() int {
			result, err := r.Service().GC(ctx, framework.GCOptions{TaskDirs: []string{sandbox}, SharedRoots: []string{r.cluster.Config().SharedRoot}})
			r.must(err)
			return len(result.Directories)
		}
		r.want(freed(), "0")
		r.must(r.Delete(ctx, name))
		r.want(freed(), "2")
	})
}

func TestKeptMetricsNeedNoSandbox(t *testing.T) {
	inRetrial(t, func(r *retrial) {
		r.finish(measured(framework.Metrics{TaskRole: "a", Names: []string{"loss"}}, doing("a", ".f")))
		r.must(errorOf(r.Retry(r.Context(), name, nil, framework.RetryOptions{}))) // Nothing drives it, or collects for it.
		points := 0
		for _, err := range r.MetricPoints(r.Context(), name, "", "loss") {
			r.must(err)
			points++
		}
		r.want(points, "1")
	})
}

func TestAChangeBeforeTheRetryStartsDropsItsResults(t *testing.T) {
	inRetrial(t, func(r *retrial) {
		f := job(doing("a", "."), doing("b", ".", "a"), doing("c", ".f"))
		r.finish(f)
		r.mended = true
		r.must(errorOf(r.Retry(r.Context(), name, nil, framework.RetryOptions{})))
		f.Spec.TaskRoles[0].Task.Command = framework.Shell("other")
		r.must(errorOf(r.Controller.Run(r.Context(), f)))
		r.want(r.ran(), "[a0 b0 c1]")
	})
}

func TestAQueueIsChargedOnlyForWhatARetryRuns(t *testing.T) {
	for want, threshold := range map[string]int{"a[0-1]Kept a[2]Failed": 3, "a[0-1]Kept a[2]NotNeeded": 2} {
		inRetrial(t, func(r *retrial) {
			f := job(doing("a", "..f"))
			f.Spec.Aurora.Role = auroraRole
			r.finish(f)
			room := int64(threshold-2)*10 + 1 // for the tasks that run, of 10 millicores each
			r.configure(func(c *framework.Config) {
				c.Queues = teams()
				c.Queues.Root.Queues = []queue.Queue{{Name: "small", Max: queue.Quota{queue.MilliCPU: room}, SubmitACL: "*"}}
			})
			go func() { _ = r.Serve(r.Context()) }()
			f.Spec.Queue, f.Spec.TaskRoles[0].FrameworkAttemptCompletionPolicy.MinSucceededTaskCount = "root.small", &threshold
			r.want(r.retry(f), want)
		})
	}
}

func TestAnAwaitedTaskThatIsCutOffAgainFailsTheRetry(t *testing.T) {
	inRetrial(t, func(r *retrial) {
		r.finish(job(
			ending(doing("m", "."), framework.CompletionPolicy{SucceedsWith: spec.AllTasks}),
			ending(doing("e", "s"), framework.CompletionPolicy{AfterSuccess: spec.AfterSuccessAwait})))
		r.must(errorOf(r.Retry(r.Context(), name, nil, framework.RetryOptions{Drive: true})))
		f, _ := r.Wait(r.Context(), name)
		r.want(f.Status.AttemptStatus.CompletionStatus.Code, fmt.Sprint(spec.CodeCutOff))
		r.want(f.Status.Succeeded(), "false")
	})
}

func TestARetryThatABackupLacksIsTakenUpAndNotDoubled(t *testing.T) {
	inRetrial(t, func(r *retrial) {
		file := backuptest.New(r.T)
		r.configure(func(c *framework.Config) { c.Store = file.Open(r.T) })
		r.finish(job(doing("a", ".f")))
		backup := file.Backup(r.T)
		r.mended = true
		r.must(errorOf(r.Retry(r.Context(), name, nil, framework.RetryOptions{Drive: true})))
		r.cluster.Pass(30 * time.Second)

		r.configure(func(c *framework.Config) { c.Store = backup.Open(r.T) })
		r.want(r.retry(nil), "a[0]Kept a[1]Failed")
		r.must(r.Close())
	})
}

func TestClusterARetryRunsOnlyWhatFailed(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	f := job(script("a", 1, "echo made"), script("b", 1, "exit 3"))
	f.Spec.TaskRoles[1].DependsOn = []framework.Dependency{{Role: "a", State: framework.DependencySucceeded}}
	if _, err := w.Controller.Run(w.ctx, f); !errors.Is(err, framework.ErrFailed) {
		t.Fatalf("the first run gives %v", err)
	}
	first := w.status().AttemptStatus.TaskRole("a").TaskStatuses[0]

	f.Spec.TaskRoles[1].Task.Command = framework.Shell("true")
	plan, err := w.Retry(w.ctx, name, f, framework.RetryOptions{Drive: true})
	w.must(err)
	final, err := w.Wait(w.ctx, plan.Ref)
	w.must(err)
	if kept := final.Status.AttemptStatus.TaskRole("a").TaskStatuses[0]; kept.AttemptStatus.AuroraTaskID != first.AttemptStatus.AuroraTaskID {
		t.Errorf("a[0] has run again, as %s", kept.AttemptStatus.AuroraTaskID)
	}
	output := ""
	for line, err := range w.Logs(w.ctx, name, framework.LogQuery{TaskSelector: framework.TaskSelector{TaskRole: "a"}}) {
		w.must(err)
		output += line.Text
	}
	w.wantText(output, "made")
}
