package framework_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

var pullFailed = report.Format(report.Report{Process: "main", ExitCode: -352, LogTail: "cannot pull app:1"})

// setStatus is for a scheduler whose launches are dropped, so that the test plays the agent.
func (w *world) setStatus(index int, status realis.Status, message string) {
	w.Helper()
	w.must(w.scheduler.SetTaskStatus(w.taskID("a", index), status, message))
}

func TestFailuresToLaunchAreBoundedUnderEveryPolicy(t *testing.T) {
	slow.Test(t)
	forever := framework.RetryPolicy{MaxRetryCount: -2}
	for name, change := range map[string]func(f *framework.Framework){
		"a task's":      func(f *framework.Framework) { f.Spec.TaskRoles[0].Task.RetryPolicy = forever },
		"a Framework's": func(f *framework.Framework) { f.Spec.RetryPolicy = forever },
		"both": func(f *framework.Framework) {
			f.Spec.TaskRoles[0].Task.RetryPolicy.MaxRetryCount, f.Spec.RetryPolicy = 1, forever
		},
		"a gang's": func(f *framework.Framework) {
			f.Spec.RestartScope, f.Spec.TaskRoles[0].Task.RetryPolicy = framework.RestartGang, forever
		},
		"a barrier's": func(f *framework.Framework) {
			f.Spec.Barrier = &framework.Barrier{RetryUntilPassed: true}
			f.Spec.FailureRules = []framework.FailureRule{{Message: "pull", Attributes: []framework.Attribute{"Transient"}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				defer w.scheduler.DropLaunches()()
				f := job(role("a", 1))
				change(f)
				w.start(f)
				for range 5 {
					w.setStatus(0, realis.StatusFailed, pullFailed)
					w.backOff()
				}
				w.wantAurora(5, 0)
				_, err := w.Wait(w.ctx, f.Metadata.Name)
				w.wantText(fmt.Sprint(err), "code -352 (ImagePullFailed) in a[0]: it failed to start 5 times in a row, and is not tried again: cannot pull app:1")
			})
		})
	}
}

func TestACommandThatRunsStartsTheCountAgain(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(retrying(role("a", 1), false, -1)))
		for i := range 9 {
			if i == 4 {
				w.end("a", 0, 1)
			} else {
				w.setStatus(0, realis.StatusFailed, pullFailed)
			}
			w.pass(63 * time.Second)
		}
		w.wantTasks("a", "Running retried 9 counted 9")
	})
}

// gate is a gang behind a barrier whose tasks stay STARTING.
type gate struct {
	lab
	client *http.Client
	uid    string
}

func simulateGate(t *testing.T, tasks int, test func(gate)) {
	t.Helper()
	simulateMetrics(t, func(l lab) {
		defer l.scheduler.DropLaunches()()
		var network pipes
		l.config.Listen = network.listen
		l.Controller = l.controller(l.config)
		uid := l.start(behindBarrier(20, job(retrying(role("a", tasks), true, 0)))).Metadata.UID
		for i := range tasks {
			l.setStatus(i, realis.StatusStarting, "")
		}
		test(gate{l, &http.Client{Transport: &http.Transport{DialContext: network.dial, DisableKeepAlives: true}}, uid})
	})
}

// wantAnswer has some tasks ask together.
func (g gate) wantAnswer(status int, text string, indices ...int) {
	g.Helper()
	var asking sync.WaitGroup
	for _, index := range indices {
		url := fmt.Sprintf("http://controller/barrier/%s/%s?try=0", g.uid, g.taskID("a", index))
		asking.Go(func() {
			reply, err := g.client.Get(url)
			g.must(err)
			defer func() { _ = reply.Body.Close() }()
			body, _ := io.ReadAll(reply.Body)
			if g.wantText(string(body), text); reply.StatusCode != status {
				g.Errorf("a[%d] gets %d, want %d: %s", index, reply.StatusCode, status, body)
			}
		})
	}
	asking.Wait()
}

func TestABarrierWaitsForATaskThatIsPulling(t *testing.T) {
	simulateGate(t, 2, func(g gate) {
		g.place(g.taskID("a", 1), report.ActivityFile, "pulling app:1\n")
		g.pass(time.Minute)
		g.wantText(g.task("a", 1).AttemptStatus.Activity, "pulling app:1")
		g.wantAnswer(http.StatusAccepted, "the gang waits for 1 of its tasks to get ready: a[1] (pulling app:1)", 0)
		g.restart(func() {})
		g.pass(time.Minute)
		g.want("Preparing")
		g.wantAnswer(http.StatusOK, "FB_A_IPS", 1)
		if activity := g.task("a", 1).AttemptStatus.Activity; activity != "" {
			g.Errorf("it is still %s", activity)
		}
		// The one that has passed will not ask again.
		g.restart(func() {})
		g.wantAnswer(http.StatusOK, "FB_A_IPS", 0)
	})
}

func TestRetriedTasksWaitForEachOthersPulls(t *testing.T) {
	simulateGate(t, 3, func(g gate) {
		g.wantAnswer(http.StatusOK, "FB_A_IPS", 0, 1, 2)
		g.setStatus(1, realis.StatusLost, "")
		g.setStatus(2, realis.StatusLost, "")
		g.pass(time.Minute)
		g.wantAnswer(http.StatusAccepted, "a[2] (starting)", 1)
		g.wantAnswer(http.StatusOK, "FB_A_IPS", 2, 1)
	})
}

func TestABarrierGivesUpOnATaskThatIsPartitionedWhilePulling(t *testing.T) {
	simulateGate(t, 2, func(g gate) {
		g.setStatus(1, realis.StatusPartitioned, "")
		g.wantAnswer(http.StatusAccepted, "a[1] (its agent is out of reach)", 0)
		g.pass(25 * time.Second)
		g.want("Completed 201")
	})
}

func TestOnlyAnIdleTaskPointsAtTheAdvertisedAddress(t *testing.T) {
	simulateGate(t, 2, func(g gate) {
		g.place(g.taskID("a", 0), report.ActivityFile, "")
		g.pass(10 * time.Second)
		g.wantText(g.task("a", 0).AttemptStatus.Activity, "may not reach the controller at 127.0.0.1:1, the address that it advertises")
		if activity := g.task("a", 1).AttemptStatus.Activity; activity != "" {
			g.Errorf("a task that its observer does not know is %s", activity)
		}
	})
}
