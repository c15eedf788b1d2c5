package executor_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/internal/executor"
	"github.com/substorm-dev/substorm/thermos"
)

func checked(h thermos.HealthCheck) func(*thermos.Executor) {
	if h.Interval = time.Second; h.InitialInterval == 0 {
		h.InitialInterval = thermos.NoWait
	}
	if h.Timeout == 0 {
		h.Timeout = patience
	}
	return func(e *thermos.Executor) { e.HealthCheck = &h }
}

func TestChecksAreCountedAsInThermos(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for _, c := range []struct {
		name    string
		check   thermos.HealthCheck
		results string // each check's exit code; the task must fail on the last, or after it if late
		running bool
		late    bool
	}{
		{name: "the first failure counts", results: "1"},
		{name: "a failure after a pass", results: "001", running: true},
		{name: "early failures are forgiven", check: thermos.HealthCheck{InitialInterval: 2500 * time.Millisecond}, results: "1111"},
		{name: "a pass resets the failures", check: thermos.HealthCheck{MaxConsecutiveFailures: 1}, results: "101011", running: true},
		{name: "one pass is not two", check: thermos.HealthCheck{MinConsecutiveSuccesses: 2}, results: "01"},
		{name: "too few attempts are left", check: thermos.HealthCheck{MaxConsecutiveFailures: 1, MinConsecutiveSuccesses: 3}, results: "01"},
		{name: "flapping", check: thermos.HealthCheck{MaxConsecutiveFailures: 1, MinConsecutiveSuccesses: 2}, results: "0101", late: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.check.Shell = `touch sandbox/n; n=$(cat sandbox/n); all=` + c.results + `; printf %s "${all:${#n}:1}" | tee -a sandbox/n | grep -q 0`
			task := launch(t, fast, document(t, checked(c.check), shell("exec sleep 600")))
			want := "Failed health check! Command '" + c.check.Shell + "' returned non-zero exit status 1 with output ''"
			if c.late {
				want = "Failed health check! Not enough successful health checks in time."
			}
			task.wantEnd(executor.Status{State: executor.Failed, Message: want})
			task.wantFile("n", c.results)
			if slices.Contains(task.statuses, healthy) != c.running {
				t.Errorf("got %v", task.statuses)
			}
		})
	}
}

func TestShellCheckMessages(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for _, c := range []struct {
		check thermos.HealthCheck
		want  string
	}{
		{thermos.HealthCheck{Shell: "sleep 600; :", Timeout: 20 * time.Millisecond}, "Health check timed out."},
		{thermos.HealthCheck{Shell: "sleep 600 &", Timeout: 20 * time.Millisecond}, "Health check timed out."},
		{thermos.HealthCheck{Shell: "kill -KILL $$"}, "status -9 with output ''"},
		{thermos.HealthCheck{Shell: "echo {{mesos.instance}} >&2; false"}, "Command 'echo 0 >&2; false' returned non-zero exit status 1 with output '0\n'"},
		{thermos.HealthCheck{Shell: "printf %200000s; false"}, "'" + strings.Repeat(" ", 200000) + "'"},
		{thermos.HealthCheck{Shell: `printf 'caf\xc3\xa9'; false`},
			"Internal health check error: 'ascii' codec can't decode byte 0xc3 in position 3: ordinal not in range(128)"},
	} {
		got := launch(t, fast, document(t, checked(c.check), shell("exec sleep 600"))).end()
		if got.State != executor.Failed || !strings.HasPrefix(got.Message, "Failed health check! ") || !strings.HasSuffix(got.Message, c.want) {
			t.Errorf("%s: got %.200v", c.check.Shell, got)
		}
	}
}

func TestAShellCheckIsAChildOfTheExecutor(t *testing.T) {
	t.Parallel()
	check := thermos.HealthCheck{Shell: `[ "$PWD" = "$MESOS_SANDBOX" ] && echo $PPID >> sandbox/trace`}
	task := launch(t, fast, document(t, checked(check), shell("exec sleep 600")))
	task.awaitTrace(fmt.Sprintf("%d\n%[1]d\n", os.Getpid()))
}

func TestASnoozedCheckPasses(t *testing.T) {
	t.Parallel()
	check := thermos.HealthCheck{Shell: "false", InitialInterval: time.Hour}
	task := launch(t, fast, document(t, checked(check), shell(": > .healthchecksnooze; exec sleep 600")))
	if got := task.until(executor.Running); got != healthy {
		t.Errorf("got %v", got)
	}
}

func TestACheckThatFailsDuringAFinalProcessFailsTheTask(t *testing.T) {
	t.Parallel()
	check := thermos.HealthCheck{Shell: "[ ! -e sandbox/saving ]"}
	task := launch(t, fast, document(t, checked(check), shell("true"), final("[ -e saving ] && exit; : > saving; sleep 600")))
	if got := task.end(); got.State != executor.Failed {
		t.Errorf("got %v", got)
	}
}

// serve returns the port of a server that stands for a task's own.
func serve(t *testing.T, handler http.HandlerFunc) map[string]int {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return map[string]int{"health": server.Listener.Addr().(*net.TCPAddr).Port}
}

func TestAPortNamedHealthTurnsTheHTTPCheckOn(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	ports := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/health":
			fmt.Fprint(w, " OK\n")
		case "/starting":
			fmt.Fprint(w, "Still starting")
		case "/hangup":
			panic(http.ErrAbortHandler)
		default:
			http.Error(w, "ok", http.StatusServiceUnavailable)
		}
	})
	for check, want := range map[thermos.HTTPCheck]string{
		{}:                                     "Task is healthy.",
		{Endpoint: "/down", AnyResponse: true}: "Task is healthy.",
		{Endpoint: "/starting"}:                `Failed health check! Response differs from expected response (expected "ok", got "still s...")`,
		{Endpoint: "/down"}:                    `Failed health check! Response differs from expected response (expected "ok", got "")`,
		{ExpectedCode: 204}:                    "Failed health check! Response code differs from expected response (expected 204, got 200)",
		{Endpoint: "/hangup"}:                  fmt.Sprintf("Failed health check! Failed to signal http://localhost:%d/hangup: ", ports["health"]),
	} {
		data := document(t, checked(thermos.HealthCheck{HTTP: &check}), shell("exec sleep 600"))
		task := newAgent(t, fast).launch(t, executor.Task{Data: data, Ports: ports})
		if got := task.until(executor.Running); !strings.HasPrefix(got.Message, want) {
			t.Errorf("%+v: got %v", check, got)
		}
	}
}

func TestTheLifecycleComesBeforeSIGTERM(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name      string
		lifecycle *thermos.Lifecycle
		obeys     bool
		requests  []string
		code      int
	}{
		{"ignored", nil, false, []string{"/quitquitquit", "/abortabortabort"}, -15},
		{"obeyed", &thermos.Lifecycle{GracefulShutdownEndpoint: "/quit", GracefulShutdownWait: 100 * time.Second}, true, []string{"/quit"}, 0},
		{"disabled", &thermos.Lifecycle{Disabled: true}, false, nil, -15},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var mu sync.Mutex
			var requests []string
			ports := serve(t, func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				requests = append(requests, r.URL.Path)
				http.NotFound(w, r)
			})
			seen := func() []string { mu.Lock(); defer mu.Unlock(); return slices.Clone(requests) }
			timing := fast
			if c.obeys {
				timing = executor.Timing{} // the task's exit must end the wait
			}
			timing.LifecycleTimeout = patience // a busy machine can take more than Thermos's second
			task := newAgent(t, timing).launch(t, executor.Task{Ports: ports, Data: document(t, func(e *thermos.Executor) {
				e.Lifecycle, e.HealthCheck = c.lifecycle, &thermos.HealthCheck{Shell: "true", Timeout: patience}
			}, shell(await("quit")))})
			task.until(executor.Running)
			task.kill()
			if c.obeys {
				eventually(t, "the task is asked to quit", func() bool { return len(seen()) > 0 })
				task.touch("quit")
			}
			task.wantEnd(killed)
			if got := task.runs()["main"][0].ExitCode; got != c.code || !slices.Equal(seen(), c.requests) {
				t.Errorf("exit code %d after %v", got, seen())
			}
		})
	}
}
