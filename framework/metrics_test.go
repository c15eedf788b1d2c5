package framework_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

const (
	collecting = framework.MetricsCollecting
	collected  = framework.MetricsCollected
	unreadable = framework.MetricsUnreadable
)

func TestMetricsAreReadOnceAcrossRestarts(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.useSQLite()
		l.start(measured(framework.Metrics{}, role("a", 2)))
		l.editTask(l.taskID("a", 1), func(s *sandbox) { s.files[stdout] = "loss=99\n" })
		l.write(stdout, "loss=3\nloss=2.")
		l.write(stderr, "\r 10% acc=0.1\r 20% acc=0")
		l.look()
		l.wantMetrics(collecting, "0.0 Collecting acc=0.1 loss=3")
		l.restart(func() { l.write(stdout, "5\n") })
		l.wantMetrics(collecting, "0.0 Collecting acc=0.1 loss=3,2.5")
		l.restart(func() {
			l.write(stderr, ".2")
			l.succeed("loss=1e-3")
		})
		l.wantMetrics(collecting, "0.0 Collected acc=0.1,0.2 loss=3,2.5,1e-3")
		l.exit("a", 1, 0)
		l.wantMetrics(collected, "0.0 Collected acc=0.1,0.2 loss=3,2.5,1e-3")
		l.restart(func() {})
		l.wantMetrics(collected, "0.0 Collected acc=0.1,0.2 loss=3,2.5,1e-3")
		if got, want := l.metrics().Attempts[0].Metrics[1], (framework.Metric{Name: "loss", Min: "1e-3", Max: "3", Latest: "1e-3", Count: 3}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

// run is Run in the background. The channel has the time of its return.
func (l lab) run(ctx context.Context, f *framework.Framework) (final **framework.Framework, returned <-chan time.Time) {
	final, at := new(*framework.Framework), make(chan time.Time, 1)
	go func() {
		*final, _ = l.Controller.Run(ctx, f) // the Framework has the verdict
		at <- time.Now()
	}()
	l.settle()
	return final, at
}

func TestRunReturnsWithTheMetricsInAndNoLater(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		f := measured(framework.Metrics{})
		f.Spec.RunPolicy.TTLSecondsAfterFinished = new(0)
		final, returned := l.run(l.ctx, f)
		l.pass(time.Minute)
		l.succeed("acc=0.9\n")
		if late := (<-returned).Sub((*final).Status.TransitionTime); late != 0 {
			t.Errorf("Run returned %v after the Framework was complete", late)
		}
		_, err := l.Get(l.ctx, name)
		l.wantError(err, framework.ErrNotFound)
		if got := l.points(framework.Ref(*final), "", "acc"); len(got) != 1 || got[0].Value != "0.9" {
			t.Errorf("the removed Framework has the points %v", got)
		}
	})
}

func TestACancelledRunDoesNotWaitLongForAnObserver(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		ctx, cancel := context.WithCancel(l.ctx)
		final, returned := l.run(ctx, measured(framework.Metrics{}))
		l.fail("", errSilent)
		l.succeed("")
		l.pass(time.Minute)
		cancelled := time.Now()
		cancel()
		if took := (<-returned).Sub(cancelled); took != 10*time.Second || !(*final).Status.Succeeded() {
			t.Errorf("Run took %v to return %+v", took, (*final).Status)
		}
	})
}

func TestEachAttemptHasItsOwnMetrics(t *testing.T) {
	slow.Test(t)
	simulateMetrics(t, func(l lab) {
		f := measured(framework.Metrics{}, retrying(role("a", 1), true, 1), role("b", 1))
		f.Spec.RetryPolicy.MaxRetryCount = 1
		l.start(f)
		l.write(stdout, "x=1\nx=2")
		l.exit("a", 0, 1)
		l.backOff()
		l.write(stdout, "x=3\nx=4")
		l.must(l.scheduler.LoseTask(l.taskID("a", 0)))
		l.backOff()
		l.write(stdout, "x=5 y=6")
		l.exit("a", 0, 137)
		l.backOff()
		l.write(stdout, "x=6\n")
		l.exit("b", 0, 1)
		l.backOff()
		l.write(stdout, "x=7\n")
		l.must(l.Scale(l.ctx, name, map[string]int{"a": 0}))
		l.look()
		l.must(l.Scale(l.ctx, name, map[string]int{"a": 1}))
		l.look()
		l.succeed("x=8\n")
		l.exit("b", 0, 0)
		// A number at the very end of what a lost or killed task wrote may have been cut short.
		l.wantMetrics(collected, "0.0 Collected x=1,2", "0.1 Collected x=3", "0.2 Collected x=5", "0.3 Collected x=6",
			"1.0 Collected x=7", "1.0 Collected x=8")
		if got := l.points(name, "", "x"); len(got) != 1 || got[0] != (framework.MetricPoint{Step: 1, Value: "8"}) {
			t.Errorf("the last attempt has %v", got)
		}
		if got := l.points(name, "", "never"); got != nil {
			t.Errorf("a metric that was never reported has %v", got)
		}
		for _, err := range l.MetricPoints(l.ctx, name, "another-task", "x") {
			l.wantError(err, framework.ErrNoTask)
			return
		}
		t.Error("an unknown attempt is no error")
	})
}

func TestOnlyTheLastHundredAttemptsAreKept(t *testing.T) {
	slow.Test(t)
	simulateMetrics(t, func(l lab) {
		a := retrying(role("a", 1), false, 200)
		a.Task.RetryPolicy.MaxDelaySeconds = new(0.0)
		l.start(measured(framework.Metrics{}, a))
		var want []string
		for i := range 102 {
			l.write(stdout, fmt.Sprintf("x=%d\n", i))
			l.exit("a", 0, 1)
			want = append(want, fmt.Sprintf("0.%d Collected x=%d", i, i))
		}
		l.restart(func() { l.succeed("") })
		l.wantMetrics(collected, append(want[3:], "0.102 Collected")...)
	})
}

func TestEveryRunOfTheProcessIsRead(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		a := role("a", 1)
		a.Task.Command, a.Task.Processes = framework.Command{}, []framework.Process{{Name: "main", Command: framework.Shell("true"), MaxFailures: new(3)}}
		l.start(measured(framework.Metrics{}, a))
		l.write(stdout, "x=1\n")
		l.look()
		l.edit(func(s *sandbox) { s.run, s.files[stdout], s.files[".logs/main/1/stdout"] = 1, "x=1\nx=2\n", "x=3\n" })
		l.look()
		l.wantMetrics(collecting, "0.0 Collecting x=1,2,3")
		l.edit(func(s *sandbox) { s.run, s.files[".logs/main/3/stdout"] = 3, "x=4" })
		l.succeed("")
		l.settle()
		l.wantMetrics(collected, "0.0 Collected x=1,2,3,4")
	})
}

func TestAFileThatIsWrittenAnew(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(measured(framework.Metrics{File: "out/m.txt"}))
		l.write(stdout, "x=0\n")
		for _, c := range [][2]string{
			{"x=1\n", "1"},
			{"x=2\n", "1,2"},
			{"", "1,2"}, // caught between the truncation and the write
			{"x=2\nx=3\n", "1,2,3"},
			{"x=4\n", "1,2,3"},
			{"x=4\n", "1,2,3,4"},
			{"x=5\nx=6\n", "1,2,3,4,5,6"},
		} {
			l.edit(func(s *sandbox) { s.files["out/m.txt"] = c[0] })
			for before, _ := l.counts(); ; l.pass(100 * time.Millisecond) {
				if now, _ := l.counts(); now > before {
					break
				}
			}
			l.wantMetrics(collecting, "0.0 Collecting x="+c[1])
		}
		l.edit(func(s *sandbox) { s.files["out/m.txt"] = "x=7" })
		l.succeed("")
		l.settle()
		l.wantMetrics(collected, "0.0 Collected x=1,2,3,4,5,6,7")
	})
}

func TestALongSeriesIsThinnedButSummedUpWhole(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(measured(framework.Metrics{}))
		l.write(stderr, strings.Repeat("noise\n", 200_000)+"x=5\n")
		l.succeed(strings.Repeat("x=5\n", 15_001) + "x=1 x=nan x=9 x=nan\n" + strings.Repeat("x=5\n", 24_997) + "x=7\n")
		l.settle()
		if got, want := l.metrics().Attempts[0].Metrics[0], (framework.Metric{Name: "x", Min: "1", Max: "9", Latest: "7", Count: 40_004}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		var got []string
		points := l.points(name, "", "x")
		for _, i := range []int{9999, 10_000, 10_499, 10_500, 10_501, 10_502, 10_503, 11_003, len(points) - 2, len(points) - 1} {
			got = append(got, fmt.Sprint(points[i].Step, "=", points[i].Value))
		}
		l.wantText(fmt.Sprint(len(points), got), "12004 [10000=5 10010=5 15000=5 15003=1 15004=NaN 15005=9 15010=5 20020=5 40000=5 40004=7]")
	})
}

func TestWhatIsMissingAtTheEnd(t *testing.T) {
	for _, c := range []struct {
		name    string
		metrics framework.Metrics
		sandbox func(*sandbox) // nil for a task that the observer never knows
		state   framework.MetricsState
		says    string
	}{
		{"the file", framework.Metrics{File: "m.txt"}, func(*sandbox) {}, collected, "the file m.txt is not in the sandbox"},
		{"the process", framework.Metrics{Process: "late"}, func(*sandbox) {}, collected, "the process late never started"},
		{"valid JSON", framework.Metrics{Format: framework.MetricsJSON}, func(s *sandbox) { s.files[stdout] = "{\nhello\n{'x': 1}\n" }, collected, "1 MiB: 2"},
		{"the logs", framework.Metrics{}, func(s *sandbox) { clear(s.files) }, unreadable, "the sandbox is gone"},
		{"the file and the logs", framework.Metrics{File: "m.txt"}, func(s *sandbox) { clear(s.files) }, unreadable, "the sandbox is gone"},
		{"the task", framework.Metrics{}, nil, unreadable, "the sandbox is gone: the observer on agent-"},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulateMetrics(t, func(l lab) {
				a := role("a", 1)
				a.Task.Processes = []framework.Process{{Name: "main", Command: a.Task.Command}, {Name: "late", Command: a.Task.Command, Final: true}}
				a.Task.Command = framework.Command{}
				l.start(measured(c.metrics, a))
				if c.sandbox != nil {
					l.edit(c.sandbox)
				}
				l.exit("a", 0, 0)
				l.pass(35 * time.Second)
				l.want("Completed 0 by a[0]")
				l.wantMetrics(c.state, "0.0 "+string(c.state))
				l.wantText(l.metrics().Message, c.says)
			})
		})
	}
}

func TestATaskThatNeverStartedHasNothingToRead(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		for _, c := range []struct {
			hold     func() func()
			attempts []string
		}{{l.scheduler.HoldOffers, nil}, {l.scheduler.DropLaunches, []string{"0.0 Collected"}}} {
			release := c.hold()
			l.start(measured(framework.Metrics{}))
			l.must(l.Stop(l.ctx, name))
			_, err := l.WaitMetrics(l.ctx, name)
			l.must(err)
			l.wantMetrics(collected, c.attempts...)
			l.wantText(l.metrics().Message, "never ran")
			release()
		}
	})
}

func TestAnObserverThatLearnsLateIsWaitedFor(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(measured(framework.Metrics{TimeoutSeconds: new(1)}))
		l.end("a", 0, 0)
		l.pass(5 * time.Second)
		l.want("Completed 0 by a[0]")
		l.wantMetrics(collecting, "0.0 Collecting")
		l.write(stdout, "x=1\n")
		l.pass(time.Second)
		l.wantMetrics(collected, "0.0 Collected x=1")
	})
}

func TestAnUnreachableObserverIsGivenUpAfterTheTimeSpentTrying(t *testing.T) {
	slow.Test(t)
	for trouble, says := range map[error]string{errRefused: "connection refused", errSilent: "the observer on agent-"} {
		simulateMetrics(t, func(l lab) {
			f := measured(framework.Metrics{})
			f.Spec.RunPolicy.TTLSecondsAfterFinished = new(0)
			ref := framework.Ref(l.start(f))
			l.write(stdout, "x=1\n")
			l.look()
			l.fail("", trouble)
			l.pass(6 * time.Minute) // a task that runs is never given up
			l.wantText(l.metrics().Message, says)
			l.succeed("x=2\n")
			l.pass(200 * time.Second)
			l.restart(func() { l.pass(24 * time.Hour) })
			l.want("Completed 0 by a[0]")
			l.wantMetrics(collecting, "0.0 Collecting x=1")

			resumed := time.Now()
			status, err := l.WaitMetrics(l.ctx, name)
			l.must(err)
			if took := time.Since(resumed); took < 90*time.Second || took > 180*time.Second || status.State != unreadable || status.Attempts[0].Metrics[0].Count != 1 {
				t.Errorf("after %v: %+v", took, status)
			}
			l.wantText(status.Message, "given up after trying for 5m0s")
			l.wantText(status.Message, says)
			l.settle()
			_, err = l.Get(l.ctx, name)
			l.wantError(err, framework.ErrNotFound)
			_, err = l.Metrics(l.ctx, ref)
			l.must(err)
		})
	}
}

func TestAnObserverThatComesBackIsGivenTimeToFindItsTasks(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(measured(framework.Metrics{}))
		l.fail("", errRefused)
		l.exit("a", 0, 0)
		l.pass(290 * time.Second)
		l.fail("", nil)
		l.pass(15 * time.Second)
		l.write(stdout, "x=1\n")
		l.look()
		l.wantMetrics(collected, "0.0 Collected x=1")
		if message := l.metrics().Message; message != "" {
			t.Errorf("the trouble is over, and the message is %q", message)
		}
	})
}

func TestALostAgentDoesNotHoldUpTheAttemptThatSucceeded(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(measured(framework.Metrics{}, retrying(role("a", 1), true, 0)))
		lost := l.taskID("a", 0)
		l.fail(lost, errSilent)
		l.must(l.scheduler.LoseTask(lost))
		l.backOff()
		l.succeed("x=1\n")
		l.pass(25 * time.Second)
		l.wantMetrics(collected, "0.0 Unreadable", "0.1 Collected x=1")
	})
}

func TestServeTakesUpTheMetricsOfACompleteFramework(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		_, err := l.Submit(l.ctx, measured(framework.Metrics{}))
		l.must(err)
		first, standby, elsewhere := l.Controller, l.controller(l.config), l.config
		elsewhere.Cluster = "elsewhere"
		l.serve(first)
		l.write(stdout, "x=1\n")
		l.look()
		l.fail("", errRefused)
		l.succeed("x=2\n")
		l.settle()
		l.must(first.Close())
		l.fail("", nil)
		l.Controller = l.controller(elsewhere)
		l.serve(l.Controller)
		l.wantMetrics(collecting, "0.0 Collecting x=1")
		l.serve(standby)
		l.wantMetrics(collected, "0.0 Collected x=1,2")
	})
}

func TestOnlyOneOfSeveralControllersReads(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		first := l.controller(l.config)
		_, err := first.Start(l.ctx, measured(framework.Metrics{}))
		l.must(err)
		l.serve(first)
		l.fail("", errSilent)
		l.write(stdout, "x=1\n")
		l.succeed("")
		l.settle()
		l.must(l.Adopt(l.ctx, name))
		l.settle()
		if _, most := l.counts(); most != 1 {
			t.Errorf("%d requests were under way at once", most)
		}
		l.fail("", nil)
		l.must(first.Close())
		l.settle()
		l.wantMetrics(collected, "0.0 Collected x=1")
	})
}

func TestTheCollectionOfADeletedOrEarlierRunEnds(t *testing.T) {
	for _, how := range []string{"delete it running", "delete it complete", "run it again"} {
		t.Run(how, func(t *testing.T) {
			simulateMetrics(t, func(l lab) {
				ref := framework.Ref(l.start(measured(framework.Metrics{})))
				l.write(stdout, "x=1\n")
				l.look()
				l.fail(l.taskID("a", 0), errRefused)
				if how != "delete it running" {
					l.exit("a", 0, 0)
				}
				if how != "run it again" {
					l.must(l.Delete(l.ctx, name))
					l.settle()
					_, err := l.Get(l.ctx, name)
					l.wantError(err, framework.ErrNotFound)
				}
				l.start(measured(framework.Metrics{}))
				l.succeed("x=2\n")
				l.settle()
				l.wantMetrics(collected, "0.0 Collected x=2")
				old, err := l.WaitMetrics(l.ctx, ref)
				l.must(err)
				cause := "the Framework was removed"
				if how == "run it again" { // which keeps the earlier run, and so goes on trying
					cause = "given up after trying for 5m0s"
				}
				l.wantText(fmt.Sprint(old.State, old.Attempts[0].State, old.Attempts[0].Metrics, old.Message), "UnreadableUnreadable[{x 1 1 1 1}]"+cause)
				before, _ := l.counts()
				l.look()
				if after, _ := l.counts(); after != before {
					t.Errorf("there were %d more requests", after-before)
				}
			})
		})
	}
}

func TestAFailingStoreLosesAndRepeatsNoMetric(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		db := l.useSQLite()
		l.start(measured(framework.Metrics{}))
		db.exec(fmt.Sprintf(`CREATE TRIGGER no_room AFTER INSERT ON rows WHEN new.section = %d BEGIN SELECT RAISE(ABORT, 'no room'); END`, store.PointRows))
		l.succeed("x=1\nx=2\n")
		l.look()
		l.wantMetrics(collecting, "0.0 Collecting")
		db.exec(`DROP TRIGGER no_room`)
		l.settle()
		l.wantMetrics(collected, "0.0 Collected x=1,2")
	})
}

func TestDamagedMetricsHoldUpNoVerdict(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		db := l.useSQLite()
		l.start(measured(framework.Metrics{}))
		l.must(l.Close())
		db.damage(store.ReadingRows)
		l.Controller = l.controller(l.config)
		final, returned := l.run(l.ctx, measured(framework.Metrics{}))
		l.succeed("")
		if <-returned; !(*final).Status.Succeeded() {
			t.Errorf("got %+v", (*final).Status)
		}
		_, err := l.WaitMetrics(l.ctx, name)
		l.wantText(fmt.Sprint(err), "damaged")
	})
}

func TestRequestsForMetricsAreBounded(t *testing.T) {
	slow.Test(t)
	for _, c := range []struct{ agents, jobs, want int }{{1, 6, 4}, {34, 34, 32}} {
		simulateMetricsOn(t, local.Config{Agents: c.agents, CPUs: float64(c.jobs / c.agents)}, func(l lab) {
			l.fail("", errSilent)
			a := role("a", 1)
			a.Task.Resources.CPU = 0.7
			for i := range c.jobs {
				f := measured(framework.Metrics{}, a)
				f.Metadata.Name = fmt.Sprint("job-", i)
				_, err := l.Start(l.ctx, f)
				l.must(err)
			}
			l.settle()
			if _, most := l.counts(); most != c.want || len(l.auroraTasks(realis.StatusRunning)) != c.jobs {
				t.Errorf("%d agents had %d requests under way, want %d", c.agents, most, c.want)
			}
		})
	}
}

func TestALongTaskIsLookedAtSeldomButItsEndAtOnce(t *testing.T) {
	slow.Test(t)
	simulateMetrics(t, func(l lab) {
		l.start(measured(framework.Metrics{}))
		requestsIn := func(seconds int, line string) int {
			before, _ := l.counts()
			for range seconds {
				l.write(stdout, line)
				l.pass(time.Second)
			}
			after, _ := l.counts()
			return after - before
		}
		requestsIn(300, "busy\n")
		busy := requestsIn(60, "busy\n")
		requestsIn(150, "")
		if quiet := requestsIn(60, ""); busy != 2*12 || quiet != 2*2 {
			t.Errorf("in a minute there were %d requests while it wrote, and %d while it was quiet", busy, quiet)
		}
		l.succeed("x=1\n")
		l.pass(3 * time.Second)
		l.wantMetrics(framework.MetricsCollected, "0.0 Collected x=1")
	})
}

func TestAFrameworkWithNoMetricsIsNeverLookedAt(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.serve(l.Controller)
		l.start(job(role("a", 1)))
		l.succeed("x=1\n")
		l.settle()
		_, err := l.WaitMetrics(l.ctx, name)
		l.wantError(err, framework.ErrNoMetrics)
		if requests, _ := l.counts(); requests != 0 {
			t.Errorf("the observers got %d requests", requests)
		}
	})
}
