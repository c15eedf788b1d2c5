package framework_test

import (
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

func limitedTo(seconds int, r framework.TaskRole) framework.TaskRole {
	r.Task.TimeoutSeconds = &seconds
	return r
}

// timeOut ends a task as its wrapper does after a limit of a minute, which passed at that time.
func (w *world) timeOut(role string, index int, at time.Time) {
	w.Helper()
	said := report.Report{Process: "main", ExitCode: spec.CodeTimedOut, Limit: report.Limit{Scope: report.OfTask, Seconds: 60}, Time: at, LogTail: "epoch 3"}
	w.must(w.scheduler.SetTaskStatus(w.taskID(role, index), realis.StatusFailed, report.Format(said)))
	w.settle()
}

func TestATimeOutIsAFailureLikeAnyOther(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(limitedTo(60, retrying(role("a", 1), true, 1)))
		f.Spec.FailureRules = []framework.FailureRule{{Signals: []framework.Signal{"SIGTERM"}, Attributes: []framework.Attribute{spec.Transient}}}
		w.start(f)
		w.timeOut("a", 0, time.Now())
		w.backOff()
		w.wantTasks("a", "Running retried 1 counted 1")
		w.timeOut("a", 0, time.Now())
		w.want("Completed -370 by a[0]")
		outcome := w.task("a", 0).AttemptStatus.CompletionStatus
		w.wantText(outcome.Diagnostics, "the task ran longer than its timeoutSeconds, 60, so process main was stopped")
		w.wantText(outcome.Exit.LogTail, "epoch 3")
	})
	simulate(t, func(w *world) {
		f := job(limitedTo(60, retrying(role("a", 1), true, 1)))
		f.Spec.FailureRules = []framework.FailureRule{{ExitCodes: []int{spec.CodeTimedOut}, Attributes: []framework.Attribute{spec.Permanent}}}
		w.start(f)
		w.timeOut("a", 0, time.Now())
		w.want("Completed -370 by a[0]")
	})
}

func TestATimeOutCountsFromItsLimitThoughItsNewsWaitsForTheGrace(t *testing.T) {
	chief := role("b", 1)
	chief.FrameworkAttemptCompletionPolicy.SucceedsWith = framework.FirstTask
	awaited := limitedTo(60, role("a", 1))
	awaited.FrameworkAttemptCompletionPolicy.AfterSuccess = spec.AfterSuccessAwait
	impatient := job(awaited, chief)
	impatient.Spec.RunPolicy.FinishTimeoutSeconds = new(5)
	for name, c := range map[string]struct {
		f    *framework.Framework
		code int
	}{
		"a peer in the gang dies of it":   {gang(limitedTo(60, role("a", 1)), role("b", 1)), 1},
		"the deciding task then succeeds": {job(limitedTo(60, role("a", 1)), chief), 0},
		"it is about to be cut off":       {impatient, 0},
	} {
		for sandbox, show := range map[string]func(lab){
			"says so": func(l lab) {
				l.writeAs(0, report.File, strings.Repeat("exit=-370 process=main limit=task:60 time=1 log=\n", 2))
			},
			"does not answer": func(l lab) { l.trouble[l.taskID("a", 0)] = errRefused },
		} {
			t.Run(name+", and its sandbox "+sandbox, func(t *testing.T) {
				simulateMetrics(t, func(l lab) {
					l.start(c.f)
					l.pass(time.Minute)
					limit := time.Now()
					show(l)
					l.pass(time.Second)
					l.end("b", 0, c.code)
					l.pass(25 * time.Second)
					l.timeOut("a", 0, limit)
					l.pass(time.Minute)
					l.want("Completed -370 by a[0]")
				})
			})
		}
	}
}
