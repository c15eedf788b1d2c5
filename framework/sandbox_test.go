package framework_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

// place puts a file in a task's sandbox, which its observer then knows.
func (l lab) place(taskID, path, content string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sandboxes[taskID] = &sandbox{files: map[string]string{path: content}, state: realis.ProcessRunning}
}

func (l lab) leaveReport(index int, cause, tail string) {
	line := cause + " time= log="
	l.place(l.taskID("a", index), report.File, line+"\n"+line+base64.StdEncoding.EncodeToString([]byte(tail))+"\n"+strings.Repeat(" ", 2000))
}

func (l lab) failWith(index int, message string) {
	l.Helper()
	l.must(l.scheduler.SetTaskStatus(l.taskID("a", index), realis.StatusFailed, message))
}

func (l lab) setTrouble(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trouble[""] = err
}

func (w *world) outcome() *framework.CompletionStatus {
	return w.status().AttemptStatus.CompletionStatus
}

const returned = "Unreachable agent re-reregistered"

func TestATailIsReadFromTheSandbox(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 1)))
		l.leaveReport(0, "exit=3 process=main", "no such table\n")
		l.end("a", 0, 3)
		l.pass(time.Second)
		l.want("Completed 3 by a[0]")
		l.wantText(l.outcome().Exit.LogTail, "no such table")
	})
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 1)))
		l.leaveReport(0, "unhealthy", "port 80 is closed")
		l.failWith(0, report.Format(report.Report{Unhealthy: true}))
		l.settle()
		l.wantText(l.outcome().Diagnostics, "the health check failed. port 80 is closed")
	})
}

func TestATailWaitsForAnObserverThatIsLate(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		_, err := l.Start(l.ctx, job(role("a", 1)))
		l.must(err)
		l.pass(1500 * time.Millisecond)
		l.exit("a", 0, 3)
		l.want("Running")
		l.leaveReport(0, "exit=3 process=main", "at once")
		l.pass(time.Second)
		l.wantText(l.outcome().Exit.LogTail, "at once")
	})
}

func TestAHiddenTailIsNotAskedFor(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		a := role("a", 1)
		a.Task.HideLogTail = true
		l.start(job(a))
		l.leaveReport(0, "exit=3 process=main", "secret")
		l.exit("a", 0, 3)
		if tail := l.outcome().Exit.LogTail; tail != "" || l.requests != 0 {
			t.Fatalf("the tail is %q, after %d requests", tail, l.requests)
		}
	})
}

func TestACodeThatMissedTheSchedulerIsReadFromTheSandbox(t *testing.T) {
	for _, message := range []string{returned, "Task failed."} {
		simulateMetrics(t, func(l lab) {
			l.start(job(retrying(role("a", 1), true, 1)))
			l.leaveReport(0, "exit=210 process=main", "bad input")
			l.setTrouble(errRefused)
			l.failWith(0, message)
			l.pass(10 * time.Second)
			l.restart(func() {})
			l.want("Running")
			l.setTrouble(nil)
			l.settle()
			l.want("Completed 210 by a[0]")
			l.wantText(l.outcome().Exit.LogTail, "bad input")
			l.wantAurora(1, 0)
		})
	}
}

func TestALaterFailureDoesNotOvertakeOneWhoseCodeIsAwaited(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 2)))
		l.failWith(0, returned)
		l.leaveReport(1, "exit=1 process=main", "second")
		l.exit("a", 1, 1)
		l.pass(5 * time.Second)
		l.leaveReport(0, "exit=210 process=main", "first")
		l.settle()
		l.want("Completed 210 by a[0]")
	})
}

func TestAnObserverThatCannotHelpDelaysLittle(t *testing.T) {
	exited := report.Format(report.Report{Process: "main", ExitCode: 3})
	for _, c := range []struct {
		trouble       error
		message, says string
		within        time.Duration
		code          int
	}{
		{errRefused, exited, "exited with code 3", time.Second, 3},
		{errSilent, exited, "exited with code 3", 3 * time.Second, 3},
		{nil, "Task failed.", "FAILED: Task failed.", time.Second, -300},
		{errRefused, returned, "its sandbox may have the exit code, but the observer on agent-0: connection refused", 22 * time.Second, -300},
	} {
		simulateMetrics(t, func(l lab) {
			l.start(job(role("a", 1)))
			l.place(l.taskID("a", 0), "other", "")
			l.setTrouble(c.trouble)
			l.failWith(0, c.message)
			l.pass(c.within)
			l.want(fmt.Sprintf("Completed %d by a[0]", c.code))
			l.wantText(l.outcome().Diagnostics, c.says)
		})
	}
}

func TestManyFailuresBehindASilentObserverHoldUpNobody(t *testing.T) {
	slow.Test(t)
	simulateMetrics(t, func(l lab) {
		const tasks = 300
		other := job(role("a", 1))
		other.Metadata.Name = "other"
		l.start(other)
		l.start(job(completing(role("a", tasks), tasks, -1)))
		l.pass(10 * time.Second)
		exited := report.Format(report.Report{Process: "main", ExitCode: 3})
		for _, task := range l.auroraTasks() {
			if strings.HasPrefix(task.Job.Name, "other") {
				l.place(task.ID, report.File, "exit=3 process=main time= log=\nexit=3 process=main time= log=aGk=\n")
			} else {
				l.mu.Lock()
				l.trouble[task.ID] = errSilent
				l.mu.Unlock()
			}
			l.must(l.scheduler.SetTaskStatus(task.ID, realis.StatusFailed, exited))
		}
		l.pass(time.Second)
		f, err := l.Get(l.ctx, "other")
		l.must(err)
		l.wantText(f.Status.AttemptStatus.CompletionStatus.Exit.LogTail, "hi")
		l.settle()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.outcome() == nil || l.most > 17 {
			t.Fatalf("the outcome is %v, and %d requests were under way at once", l.outcome(), l.most)
		}
	})
}
