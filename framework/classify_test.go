package framework_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

type classifyFunc = func(context.Context, framework.Failure) (framework.Classification, error)

// classifyWith replaces the controller with one that has a hook.
func (w *world) classifyWith(classify classifyFunc) {
	w.config.Classify = classify
	w.Controller = w.controller(w.config)
}

func always(answer framework.Classification) classifyFunc {
	return func(context.Context, framework.Failure) (framework.Classification, error) { return answer, nil }
}

// hanging returns a hook that ignores its context and returns only when the test is over, and the count of its calls.
func (w *world) hanging() (classifyFunc, *atomic.Int64) {
	over, calls := make(chan struct{}), new(atomic.Int64)
	w.Cleanup(func() { close(over) })
	return func(context.Context, framework.Failure) (framework.Classification, error) {
		calls.Add(1)
		<-over
		return framework.Classification{Type: framework.Transient}, nil
	}, calls
}

// failAll has every active task exit with code 1 at the same moment.
func (w *world) failAll() {
	message := report.Format(report.Report{Process: "main", ExitCode: 1, LogTail: "..."})
	for _, t := range w.auroraTasks(realis.ActiveStatuses()...) {
		w.must(w.scheduler.SetTaskStatus(t.ID, realis.StatusFailed, message))
	}
}

func TestAProgramsTypeHoldsUnderEveryRetryPolicy(t *testing.T) {
	plain := func(*framework.Framework) {}
	counting := func(f *framework.Framework) { f.Spec.TaskRoles[0].Task.RetryPolicy.MaxRetryCount = 3 }
	fancy := func(f *framework.Framework) { f.Spec.TaskRoles[0].Task.RetryPolicy.FancyRetryPolicy = true }
	whole := func(f *framework.Framework) { f.Spec.RetryPolicy.MaxRetryCount = 3 }
	gang := func(f *framework.Framework) { f.Spec.RestartScope = framework.RestartGang }
	barrier := func(f *framework.Framework) { f.Spec.Barrier = new(framework.Barrier) }
	limited := func(f *framework.Framework) { f.Spec.RunPolicy.BackoffLimit = new(1) }
	for story, c := range map[string]struct {
		shape           func(*framework.Framework)
		exit            int
		says            framework.Attribute
		framework, task string
	}{
		"no opinion leaves it to the policy":      {counting, 1, "", "Running", "Running retried 1 counted 1"},
		"no opinion and no policy":                {plain, 137, "", "Completed 137 by a[0]", "Completed 137"},
		"Transient with no policy":                {plain, 1, framework.Transient, "Running", "Running retried 1 counted 0"},
		"Transient is not counted":                {counting, 210, framework.Transient, "Running", "Running retried 1 counted 0"},
		"Permanent with retries left":             {counting, 1, framework.Permanent, "Completed 1 by a[0]", "Completed 1"},
		"Permanent stops the Framework's retries": {whole, 1, framework.Permanent, "Completed 1 by a[0]", "Completed 1"},
		"Counted takes a free retry away":         {fancy, 137, framework.Counted, "Completed 137 by a[0]", "Completed 137"},
		"a spec that retries only the whole":      {whole, 1, framework.Transient, "Running retried 1 counted 0", "Running"},
		"a gang restarts whole":                   {gang, 1, framework.Transient, "Running retried 1 counted 0", "Running"},
		"so do tasks behind a barrier":            {barrier, 1, framework.Transient, "Running retried 1 counted 0", "Running"},
		"backoffLimit holds":                      {limited, 1, framework.Transient, "Completed -250 by a[0]", "Completed 1"},
	} {
		t.Run(story, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.classifyWith(always(framework.Classification{Type: c.says}))
				f := job(role("a", 1))
				c.shape(f)
				w.start(f)
				w.exit("a", 0, c.exit)
				w.pass(10 * time.Second)
				w.want(c.framework)
				w.wantTasks("a", c.task)
			})
		})
	}
}

func TestAProgramsDelayAndCodeAreStoredAndOutliveIt(t *testing.T) {
	for _, scope := range []framework.RestartScope{framework.RestartTask, framework.RestartGang} {
		simulate(t, func(w *world) {
			w.classifyWith(always(framework.Classification{Type: framework.Transient, Code: 1001, Phrase: "RegistryDown", Delay: 2 * time.Minute}))
			f := job(role("a", 1))
			f.Spec.RestartScope = scope
			w.start(f)
			w.exit("a", 0, 7)
			w.config.Classify = nil
			w.restart(func() {})

			w.pass(110 * time.Second)
			w.wantAurora(1, 0)
			outcome := w.task("a", 0).AttemptStatus.CompletionStatus
			w.wantText(fmt.Sprint(outcome.CodeText(), outcome.OriginalCode, *outcome.Classified), "code 1001 (RegistryDown)7 {Transient 120 }")
			w.pass(8 * time.Second)
			w.wantAurora(2, 1)
		})
	}
}

func TestClassifySeesTheFailureAndThoseBeforeIt(t *testing.T) {
	simulate(t, func(w *world) {
		seen := make(chan framework.Failure, 10)
		w.classifyWith(func(_ context.Context, f framework.Failure) (framework.Classification, error) {
			f.Metadata.Labels["team"] += " (changed)"
			seen <- f
			return framework.Classification{Type: framework.Transient, Code: 1000 + f.FrameworkAttempt}, nil
		})
		f := job(role("a", 2))
		f.Metadata.Labels, f.Spec.RestartScope = map[string]string{"team": "ml"}, framework.RestartGang
		w.start(f)
		w.must(w.scheduler.SetTaskStatus(w.taskID("a", 1), realis.StatusLost, "the agent is gone"))
		w.pass(15 * time.Second)
		w.exit("a", 0, 3) // the controller kills a[1], which is no failure
		w.pass(15 * time.Second)
		host := w.task("a", 1).AttemptStatus.Host
		w.exit("a", 1, 139)

		if len(seen) != 3 {
			t.Fatalf("there were %d calls, want 3", len(seen))
		}
		_, _, last := <-seen, <-seen, <-seen
		describe := func(f framework.Failure) string {
			return fmt.Sprintf("%s[%d] %d.%d: exit %d, code %d, %s, %s", f.TaskRole, f.Index, f.FrameworkAttempt, f.Attempt, f.ExitCode, f.Code, f.Type, f.Message)
		}
		w.wantText(describe(last), "a[1] 2.0: exit 139, code 139, Permanent, process main exited with code 139")
		if len(last.Earlier) != 1 || last.Host != host || last.Metadata.Name != name || last.Metadata.Labels["team"] != "ml (changed)" {
			t.Fatalf("the last failure is %+v", last)
		}
		w.wantText(describe(last.Earlier[0]), "a[1] 0.0: exit 0, code 1000, Transient, LOST: the agent is gone")
	})
}

func TestAuroraReplacementIsAdoptedOrKilledAsTheProgramSays(t *testing.T) {
	simulate(t, func(w *world) {
		w.classifyWith(func(_ context.Context, f framework.Failure) (framework.Classification, error) {
			time.Sleep(4 * time.Second)
			return framework.Classification{Type: []framework.Attribute{framework.Transient, framework.Permanent}[len(f.Earlier)]}, nil
		})
		w.start(job(role("a", 1)))
		for _, want := range []string{"Running retried 1 counted 0", "Completed -1001 retried 1 counted 0"} {
			w.must(w.scheduler.SetTaskStatus(w.taskID("a", 0), realis.StatusLost, ""))
			w.pass(10 * time.Second)
			w.wantTasks("a", want)
		}
		w.want("Completed -1001 by a[0]")
	})
}

// lockedBuffer is a log that several goroutines write.
type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func TestAHookThatGivesNoAnswerLeavesItToTheSpecAndSaysSo(t *testing.T) {
	transient := framework.Classification{Type: framework.Transient}
	for want, classify := range map[string]classifyFunc{
		"it returned an error: no database": func(context.Context, framework.Failure) (framework.Classification, error) {
			return transient, errors.New("no\ndatabase")
		},
		"it panicked: runtime error: index out of range": func(_ context.Context, f framework.Failure) (framework.Classification, error) {
			return framework.Classification{Code: f.Earlier[0].Code}, nil
		},
		"it ended its goroutine": func(context.Context, framework.Failure) (framework.Classification, error) {
			runtime.Goexit()
			return transient, nil
		},
		"it ran out of time after 10s": func(ctx context.Context, _ framework.Failure) (framework.Classification, error) {
			<-ctx.Done()
			return transient, ctx.Err()
		},
		"code: -210 is reserved":   always(framework.Classification{Type: framework.Transient, Code: spec.CodeStopped}),
		"type: must be Transient":  always(framework.Classification{Type: "Succeeded"}),
		"delay: must be from 0":    always(framework.Classification{Delay: -time.Second}),
		"phrase: must be one line": always(framework.Classification{Phrase: "two\nlines"}),
	} {
		t.Run(want, func(t *testing.T) {
			simulate(t, func(w *world) {
				var log lockedBuffer
				w.config.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
				w.classifyWith(classify)
				w.start(job(role("a", 1)))
				w.exit("a", 0, 1)
				w.pass(10 * time.Second)
				w.want("Completed 1 by a[0]")
				outcome := w.status().AttemptStatus.CompletionStatus
				w.wantText(outcome.Classified.Error, want)
				w.wantText(outcome.Diagnostics, want)
				w.must(w.Close())
				w.wantText(log.text.String(), want)
				if n := w.Stats().ClassifyErrors; n != 1 {
					t.Errorf("Stats counts %d errors of Classify", n)
				}
			})
		})
	}
}

func TestAHookThatNeverReturnsHoldsUpNoOtherFrameworkNorStop(t *testing.T) {
	simulate(t, func(w *world) {
		hang, _ := w.hanging()
		w.config.ClassifyTimeout = time.Hour
		w.classifyWith(func(ctx context.Context, f framework.Failure) (framework.Classification, error) {
			if f.Metadata.Name == "slow" {
				return hang(ctx, f)
			}
			return framework.Classification{}, nil
		})
		stuck := job(role("a", 20))
		stuck.Metadata.Name = "slow"
		w.start(stuck)
		w.failAll()
		w.runAnother()

		w.must(w.Stop(w.ctx, "slow"))
		w.settle()
		stopped, err := w.Get(w.ctx, "slow")
		w.must(err)
		w.wantText(describe(stopped.Status.State, stopped.Status.RetryPolicyStatus, stopped.Status.AttemptStatus.CompletionStatus), "Completed -210")
	})
}

func TestTheNextControllerAsksAgainAfterACloseInMidCall(t *testing.T) {
	simulate(t, func(w *world) {
		hang, _ := w.hanging()
		w.classifyWith(hang)
		w.start(job(role("a", 1)))
		w.exit("a", 0, 1)
		w.config.Classify = always(framework.Classification{Code: 1002})
		begun := time.Now()
		w.restart(func() {
			if waited := time.Since(begun); waited > 0 {
				t.Errorf("Close waited for %v", waited)
			}
		})
		w.want("Completed 1002 by a[0]")
	})
}

func TestTheEarliestFailureDecidesHoweverSlowItsAnswer(t *testing.T) {
	simulate(t, func(w *world) {
		w.classifyWith(func(_ context.Context, f framework.Failure) (framework.Classification, error) {
			if f.TaskRole == "a" {
				time.Sleep(9 * time.Second)
			}
			return framework.Classification{Code: 1000 + f.ExitCode}, nil
		})
		w.start(job(role("a", 1), role("b", 1), completing(role("c", 1), 1, 1)))
		w.exit("a", 0, 1)
		w.end("b", 0, 2)
		w.exit("c", 0, 0)
		w.want("Running")
		w.pass(6 * time.Second)
		w.want("Completed 1001 by a[0]")
	})
}

func TestAGangBlamesItsFirstLostTaskHoweverSlowItsAnswer(t *testing.T) {
	simulate(t, func(w *world) {
		w.classifyWith(func(_ context.Context, f framework.Failure) (framework.Classification, error) {
			if f.Index == 1 {
				time.Sleep(9 * time.Second)
			}
			return framework.Classification{Code: 1000 + f.Index}, nil
		})
		f := job(role("a", 3))
		f.Spec.RestartScope = framework.RestartGang
		w.start(f)
		w.end("a", 0, 1)
		for _, index := range []int{1, 2} {
			w.pass(1200 * time.Millisecond)
			w.must(w.scheduler.SetTaskStatus(w.taskID("a", index), realis.StatusLost, ""))
		}
		w.pass(15 * time.Second)
		w.want("Completed 1001 by a[1]")
	})
}

func TestATaskThatAwaitsItsAnswerMeetsNoDependency(t *testing.T) {
	simulate(t, func(w *world) {
		w.classifyWith(func(context.Context, framework.Failure) (framework.Classification, error) {
			time.Sleep(9 * time.Second)
			return framework.Classification{Type: framework.Transient}, nil
		})
		client := after(role("client", 1), "server", framework.DependencyRunning)
		client.DependsOn = append(client.DependsOn, framework.Dependency{Role: "prep", State: framework.DependencySucceeded})
		w.start(job(role("server", 1), role("prep", 1), client))
		w.exit("server", 0, 1)
		w.exit("prep", 0, 0)
		w.wantTasks("client", "CreationPending")
		w.pass(10 * time.Second)
		w.wantTasks("client", "Running")
	})
}

func TestEveryFailureOfManyGetsItsTurnAtASlowHook(t *testing.T) {
	slow.Test(t)
	simulate(t, func(w *world) {
		var calls, open atomic.Int64
		w.config.ClassifyTimeout = 2 * time.Second
		w.classifyWith(func(context.Context, framework.Failure) (framework.Classification, error) {
			calls.Add(1)
			if n := open.Add(1); n > 16 {
				t.Errorf("%d calls are under way", n)
			}
			defer open.Add(-1)
			time.Sleep(time.Second)
			return framework.Classification{Code: 1001}, nil
		})
		w.start(job(completing(role("a", 120), framework.Never, 0)))
		w.failAll()
		w.pass(12 * time.Second)
		w.wantTasks("a", slices.Repeat([]string{"Completed 1001"}, 120)...)
		if n := calls.Load(); n != 120 {
			t.Errorf("there were %d calls", n)
		}
	})
}

func TestManyFailuresDoNotEachWaitForAHookThatNeverAnswers(t *testing.T) {
	slow.Test(t)
	for _, heedsContext := range []bool{false, true} {
		simulate(t, func(w *world) {
			hang, calls := w.hanging()
			w.config.ClassifyTimeout = 2 * time.Second
			w.classifyWith(func(ctx context.Context, f framework.Failure) (framework.Classification, error) {
				if !heedsContext {
					return hang(ctx, f)
				}
				calls.Add(1)
				<-ctx.Done()
				return framework.Classification{}, ctx.Err()
			})
			w.start(job(completing(role("a", 120), framework.Never, 0)))
			w.failAll()
			w.pass(7 * time.Second)
			w.wantTasks("a", slices.Repeat([]string{"Completed 1"}, 120)...)
			w.wantText(w.task("a", 119).AttemptStatus.CompletionStatus.Classified.Error, "it was not called")
			if n := calls.Load(); n > 32 {
				t.Errorf("there were %d calls", n)
			}
		})
	}
}

func TestAfterARestoreTheProgramIsAskedAgainAndNothingRunsTwice(t *testing.T) {
	withBackups(t, local.Config{}, func(w *backedUp) {
		w.classifyWith(always(framework.Classification{Type: framework.Transient}))
		w.start(job(role("a", 1), role("b", 1)))
		w.backUp()
		w.exit("a", 0, 1)
		w.backOff()
		w.config.Classify = always(framework.Classification{Type: framework.Permanent, Code: 1003})
		w.exit("a", 0, 0)
		w.restore()
		w.adopt()
		w.wantTasks("a", "Completed 0 retried 1 counted 0") // the retry that has run stands, whatever the program says now
		w.wantAurora(3, 1)
	})
}

func TestAfterARestoreTheControllersOwnKillsAreNotOffered(t *testing.T) {
	withBackups(t, local.Config{}, func(w *backedUp) {
		w.classifyWith(func(_ context.Context, f framework.Failure) (framework.Classification, error) {
			if f.TaskRole != "a" {
				t.Errorf("the program is asked about %+v", f)
			}
			return framework.Classification{Code: 1003}, nil
		})
		w.start(job(role("a", 1), role("b", 1)))
		w.backUp()
		w.exit("a", 0, 1)
		w.restore()
		w.adopt()
		w.want("Completed 1003 by a[0]")
	})
}

func TestClusterAProgramClassifiesByTheOutput(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	w.classifyWith(func(_ context.Context, f framework.Failure) (framework.Classification, error) {
		if f.Output == "try again\n" && f.Host != "" {
			return framework.Classification{Type: framework.Transient, Delay: time.Millisecond}, nil
		}
		return framework.Classification{Type: framework.Permanent, Code: 1000 + f.ExitCode, Phrase: f.Earlier[0].Process}, nil
	})
	_, err := w.Controller.Run(w.ctx, job(script("a", 1, `[ $FC_TASK_ATTEMPT_ID = 0 ] || exit 7; echo "try again" >&2; exit 1`)))
	w.wantError(err, framework.ErrFailed)
	w.wantText(err.Error(), "code 1007 (main)")
	w.wantTasks("a", "Completed 1007 retried 1 counted 0")
}
