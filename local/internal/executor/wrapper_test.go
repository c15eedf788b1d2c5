package executor_test

import (
	_ "embed"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/internal/executor"
	"github.com/substorm-dev/substorm/thermos"
)

// This pair, exactly as it was run on real Thermos, carries an exit code into the
// status message. It leans on most of the executor's finer points at once.
var (
	//go:embed testdata/wrapper.txt
	wrapperScript string
	//go:embed testdata/check.txt
	checkScript string
)

func wrapped(p thermos.Process) thermos.Process {
	limit := max(p.MaxFailures, 1)
	if p.Ephemeral || p.Final {
		limit = 0
	}
	p.Cmdline = fmt.Sprintf("name=%s cmd=%s grace=55 limit=%d\n%s", p.Name, thermos.Quote(p.Cmdline), limit, wrapperScript)
	return p
}

func launchWrapped(t *testing.T, probe string, processes ...thermos.Process) *launched {
	needLinux(t)
	for i, p := range processes {
		processes[i] = wrapped(p)
	}
	return launch(t, executor.Timing{Second: 50 * time.Millisecond}, document(t, func(e *thermos.Executor) {
		e.Lifecycle = &thermos.Lifecycle{Disabled: true}
		e.HealthCheck = &thermos.HealthCheck{
			Shell:           "probe=" + thermos.Quote(probe) + " initial=600 every=0 wait=60 max=0\n" + checkScript,
			InitialInterval: thermos.NoWait, Interval: time.Second, Timeout: 24 * time.Hour,
		}
	}, processes...))
}

func (l *launched) wantCarried(code int, log string) {
	l.t.Helper()
	want := fmt.Sprintf("with output 'exit=%d process=main log=%s'", code, base64.StdEncoding.EncodeToString([]byte(log)))
	if got := l.end(); got.State != executor.Failed || !strings.HasSuffix(got.Message, want) {
		l.t.Errorf("got %v, want the ending %s", got, want)
	}
}

func TestWrapperCarriesTheExitCodeAndTheLog(t *testing.T) {
	t.Parallel()
	task := launchWrapped(t, "", shell(`printf 'é\xff\0"{{x}}' >&2; exit 210`), final("echo final > trace; exit 1"))
	task.wantCarried(210, "é\xff\x00\"{{x}}")
	task.wantFile("trace", "final\n")
}

func TestWrapperHoldsOnlyTheLastAllowedFailure(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	p := shell(`echo >> trace; exit $((200 + $(wc -l < trace)))`)
	p.MaxFailures = 3
	launchWrapped(t, "", p).wantCarried(203, "")
}

func TestWrapperTurnsASignalIntoOneFailure(t *testing.T) {
	t.Parallel()
	task := launchWrapped(t, "", shell(`echo run >> trace; ulimit -c 0; kill -SEGV $$`))
	// The log is left open: bash writes a notice there if the process dies before the wrapper waits for it.
	if got := task.end(); got.State != executor.Failed || !strings.Contains(got.Message, "with output 'exit=139 process=main log=") {
		t.Errorf("got %v, want a failure with code 139", got)
	}
	task.wantFile("trace", "run\n")
}

func TestWrapperRestoresSIGPIPEAndIgnoresSideFailures(t *testing.T) {
	t.Parallel()
	task := launchWrapped(t, "",
		shell(await("side")+`; env --default-signal true || { echo 141 > trace; exit; }; yes | head -1; echo "${PIPESTATUS[0]}" > trace`),
		thermos.Process{Name: "side", Cmdline: ": > side; exit 3", Ephemeral: true}, final("exit 4"))
	task.wantEnd(finished)
	task.wantFile("trace", "141\n")
}

func TestWrapperGivesTheWholeGroupItsGrace(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	task := launchWrapped(t, "",
		shell(`(trap 'sleep 0.3; echo saved >> trace; exit' TERM; echo ready >> trace; while :; do sleep 0.02; done) & wait`),
		final("echo final >> trace"))
	task.awaitTrace("ready")
	task.kill()
	task.wantEnd(killed)
	task.wantFile("trace", "ready\nsaved\nfinal\n")
}

func TestWrapperCheckHoldsTheTaskInStartingUntilItsProbePasses(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	task := launchWrapped(t, "echo probed >> trace; [ -e up ]", shell(await("done")))
	task.awaitTrace("probed\nprobed\n")
	if task.until(executor.Starting); len(task.reports) > 0 {
		t.Fatalf("got %v before the probe passed", <-task.reports)
	}
	task.touch("up")
	task.until(executor.Running)
	task.touch("done")
	if task.end(); !slices.Equal(task.statuses, []executor.Status{starting, healthy, finished}) {
		t.Errorf("got %v", task.statuses)
	}
}
