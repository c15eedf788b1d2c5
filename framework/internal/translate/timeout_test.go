//go:build unix

package translate_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func within(seconds int, p spec.Process) spec.Process { p.TimeoutSeconds = &seconds; return p }

func resting(seconds int, p spec.Process) spec.Process { p.MinDuration = &seconds; return p }

func (r *running) timesOut(process string, scope report.Scope, seconds int) report.Report {
	r.t.Helper()
	got := r.fails()
	if got.ExitCode != spec.CodeTimedOut || got.Process != process || got.Limit != (report.Limit{Scope: scope, Seconds: seconds}) {
		r.t.Errorf("got %+v, want %s to reach the limit %s:%d", got, process, scope, seconds)
	}
	return got
}

func TestTimeLimits(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const run = "echo run >>trace; "
	last := final(sh("z", "echo final $SUBSTORM_EXIT_CODE >>trace"))
	for name, c := range map[string]struct {
		task    spec.Task
		scope   report.Scope
		seconds int
		trace   string
	}{
		"a process that exits with 0 when it is stopped has still failed": {
			spec.Task{Processes: []spec.Process{within(2, sh("a", "trap 'echo term >>trace; exit 0' TERM; sleep 600 & wait")), sh("b", run), last}},
			report.OfProcess, 2, "term\nfinal -370\n",
		},
		"each run of a process has the time anew": {
			spec.Task{TimeoutSeconds: new(600), Processes: []spec.Process{allowing(2, within(1, sh("a", run+"sleep 600")))}},
			report.OfProcess, 1, "run\nrun\n",
		},
		"each run of a daemon has the time anew": {
			spec.Task{Processes: []spec.Process{daemon(within(2, sh("a", run+"(($(wc -l <trace)<4)) && exec sleep .6; sleep 600")))}},
			report.OfProcess, 2, "run\nrun\nrun\nrun\n",
		},
		"the task's limit leaves no further run": {
			spec.Task{TimeoutSeconds: new(3), Processes: []spec.Process{allowing(9, within(600, sh("a", run+"sleep 600"))), last}},
			report.OfTask, 3, "run\nfinal -370\n",
		},
		"the task's limit holds between two runs": {
			spec.Task{TimeoutSeconds: new(3), Processes: []spec.Process{resting(6000, allowing(9, sh("a", run+"false")))}},
			report.OfWaitingTask, 3, "run\n",
		},
		"the task's limit holds between a daemon's runs": {
			spec.Task{TimeoutSeconds: new(3), Processes: []spec.Process{resting(6000, daemon(sh("a", run)))}},
			report.OfWaitingTask, 3, "run\n",
		},
		"a final process has a limit of its own": {
			spec.Task{Processes: []spec.Process{sh("main", "true"), final(within(1, sh("a", "sleep 600"))), last}},
			report.OfProcess, 1, "final 0\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, c.task)
			r.timesOut("a", c.scope, c.seconds)
			r.expect("trace", c.trace)
		})
	}
}

func TestATimeLimitEndsWhatIgnoresSIGTERM(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	needs(t, "setsid")
	r := start(t, spec.Task{TimeoutSeconds: new(3), KillGraceSeconds: new(1), Command: spec.Shell(
		`trap '' TERM; echo working; (setsid bash -c 'echo $$ >pid; sleep 600' &); sleep 600`)})
	if got := r.timesOut("main", report.OfTask, 3); got.LogTail != "working\n" {
		t.Errorf("the tail is %q", got.LogTail)
	}
	r.expect(".logs/main/0/stderr", "substorm: stopping main, because the task's timeoutSeconds, 3, has passed\n")
	r.awaitEndOf("pid")
}

func TestATasksProcessesShareItsClock(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	// The first process sets the clock back, to when the task would have run out of time.
	processes := []spec.Process{sh("a", "echo $(($(date +%s)-601))000 >../.substorm/began"), sh("b", "echo ran >trace")}
	r := start(t, spec.Task{TimeoutSeconds: new(600), Processes: processes})
	r.timesOut("b", report.OfWaitingTask, 600)
	r.expect("trace", "")

	processes[1] = final(sh("b", "echo ran >trace; sleep 600"))
	job := jobOf(t, frameworkOf(t, spec.Task{TimeoutSeconds: new(600), Processes: processes}), firstLaunch, translate.Site{})
	job.Task.Executor.Data = strings.Replace(job.Task.Executor.Data, "_spare=60", "_spare=2", 1)
	r = startJob(t, job)
	r.timesOut("b", report.OfTask, 600)
	r.expect("trace", "ran\n")
}

func TestOnlyTheTasksLimitCountsADownload(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	needs(t, "curl")
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	fetch := []spec.Fetch{{URI: server.URL + "/data"}}
	patient := start(t, spec.Task{Fetch: fetch, Processes: []spec.Process{within(2, sh("a", "true"))}})
	got := start(t, spec.Task{Fetch: fetch, TimeoutSeconds: new(3), Command: spec.Shell("true")}).timesOut("main", report.OfWaitingTask, 3)
	if got.LogTail != "fetching data\n" {
		t.Errorf("the tail is %q", got.LogTail)
	}
	close(release)
	patient.succeeds()
}

func TestASidecarThatTimesOutRunsAgainAndFailsNothing(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	start(t, spec.Task{Processes: []spec.Process{
		allowing(2, sidecar(within(1, sh("side", "[ -e once ] && trap ': >twice' TERM; : >once; sleep 600")))), sh("main", after("twice")),
	}}).succeeds()
}

func TestATaskThatEndsInTimeKeepsItsCodeAndLeavesNoTimer(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	needs(t, "pgrep")
	start(t, spec.Task{TimeoutSeconds: new(600), Command: spec.Shell("exit 124")}).failsWith(124, "")
	// The wrapper's newest child is the timer. It stays while it waits for the health check, and the timer must not.
	r := start(t, spec.Task{TimeoutSeconds: new(600), Command: spec.Shell(
		`until pgrep -n -P $PPID >pid && [ $(<pid) != $$ ]; do sleep .05; done; exit 143`)})
	r.failsWith(143, "")
	r.awaitEndOf("pid")
}

// A report has the task stopped, and on a busy agent that can come before the wrapper's next line.
func TestAProcessHasFailedThoughItsStopComesRightAfterItsReport(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	unready := sh("a", "true")
	unready.EnvFrom = []spec.EnvSource{{Path: "/no/such/directory"}}
	for name, c := range map[string]struct {
		process     spec.Process
		line, pause string
	}{
		"it cannot be set up": {unready, "_fail 1 \\\"${2#", "sleep 600; "},
		"it passes its limit": {within(1, sh("a", "sleep 600")), "_say \\\"stopping $_name", "until ((_stop)); do sleep .1; done; "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := jobOf(t, frameworkOf(t, spec.Task{Processes: []spec.Process{c.process, sh("b", "true")}}), firstLaunch, translate.Site{})
			if !strings.Contains(job.Task.Executor.Data, c.line) {
				t.Fatalf("the wrapper has no %s", c.line)
			}
			job.Task.Executor.Data = strings.ReplaceAll(job.Task.Executor.Data, c.line, c.pause+c.line)
			r := startJob(t, job)
			r.fails()
			if runs := report.ParseRuns([]byte(r.read(report.RunsFile("a")))); runs == nil || runs.State != "Failed" {
				t.Errorf("its record is %+v", runs)
			}
		})
	}
}
