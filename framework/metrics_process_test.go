package framework_test

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/localtest"
)

func TestMetricsOfRealProcesses(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	a := script("a", 1, "")
	a.Task.Command, a.Task.Processes = framework.Command{}, []framework.Process{
		{Name: "prepare", Command: framework.Shell("echo x=0")},
		{Name: "train", MaxFailures: new(2), MinDuration: new(0), Command: framework.Shell(
			`[ -e again ] || { touch again; echo x=1; exit 1; }; printf '\xff<&>\e[32my\e[0m=-2e-3\r\n' >&2; printf x=9007199254740993`)},
		{Name: "tidy", Command: framework.Shell("echo x=0"), Final: true},
	}
	w.runToSuccess(measured(framework.Metrics{}, a))
	w.wantMetrics(collected, "0.0 Collected x=1,9007199254740993 y=-2e-3")

	w.runToSuccess(measured(framework.Metrics{File: "out/m #1.json", Format: framework.MetricsJSON, Names: []string{"x"}},
		script("a", 1, `mkdir out; printf '%s\n' '{"x": 1, "y": 2}' '{"x": oops}' '{"x": NaN}' '{"x": "3"}' >'out/m #1.json'`)))
	w.wantMetrics(collected, "0.0 Collected x=1,NaN,3")
}

func TestMetricsOutliveAnInProcessScheduler(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	cluster := quickSeconds
	cluster.WorkDir = t.TempDir()
	w.config.Ephemeral, w.config.Cluster = true, "embedded"
	w.scheduler, w.config.Client = localtest.New(t, cluster)
	w.Controller = w.controller(w.config)
	f := measured(framework.Metrics{}, retrying(script("a", 1, `echo x=1; [ "$FC_TASK_ATTEMPT_ID" = 1 ] || { printf 'x=2 x=3'; sleep 600; }`), true, 0))
	_, err := w.Start(w.ctx, f)
	w.must(err)
	w.until(func(s *framework.FrameworkStatus) bool { return s.State == framework.StateAttemptRunning })
	for lines := []framework.LogLine(nil); len(lines) < 2; time.Sleep(10 * time.Millisecond) {
		lines, _ = w.logs(framework.LogQuery{}) // the observer may not know the task yet
	}
	w.must(w.Close())
	w.must(w.scheduler.Close())

	w.scheduler, w.config.Client = localtest.New(t, cluster)
	w.Controller = w.controller(w.config)
	w.runToSuccess(f)
	w.wantMetrics(collected, "0.0 Collected x=1,2", "0.1 Collected x=1")
}
