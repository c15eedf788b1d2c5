//go:build unix

package translate_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

// strict checks every second and forgives nothing.
func strict(script string) *spec.HealthCheck {
	return &spec.HealthCheck{
		Command: spec.Shell(script), InitialIntervalSeconds: new(0), IntervalSeconds: new(1), TimeoutSeconds: new(600), MaxConsecutiveFailures: new(0),
	}
}

func (r *running) isUnhealthy(tail string) {
	r.t.Helper()
	if got := r.fails(); !got.Unhealthy || got.Time.IsZero() || got.LogTail != tail {
		r.t.Errorf("got %+v, want unhealthy with the tail %q", got, tail)
	}
}

func TestTaskRunsOnceItsCheckHasPassed(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	check := strict("test -e alive; code=$?; printf x >>tries; exit $code")
	check.InitialIntervalSeconds = new(600)
	r := start(t, spec.Task{Command: spec.Shell(after("done")), HealthCheck: check})
	r.await("tries", "xx")
	if status := r.task().Status; status != realis.StatusStarting {
		t.Errorf("after two forgiven failures the task is %s", status)
	}
	r.touch("alive")
	r.reaches(realis.StatusRunning)
	r.touch("done")
	r.succeeds()
}

func TestOnlyFailuresInARowCount(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	check := strict(`printf x >>tries; echo "é $(<tries)"; [ "$(<tries)" = xx ]`)
	check.MaxConsecutiveFailures = new(1)
	start(t, spec.Task{Command: spec.Shell("sleep 600"), HealthCheck: check}).isUnhealthy("é xxxx\n")
}

func TestHungCheckFails(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	check := strict("sleep 600 & echo $! >pid; wait")
	check.TimeoutSeconds = new(2)
	r := start(t, spec.Task{Command: spec.Shell("sleep 600"), HealthCheck: check})
	r.isUnhealthy("substorm: the health check timed out after 2 s\n")
	r.awaitEndOf("pid")
}

func TestHungCheckDoesNotHoldBackAnExitCode(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	start(t, spec.Task{Command: spec.Shell(after("hung") + "exit 201"), HealthCheck: strict(": >hung; sleep 600")}).failsWith(201, "")
}

func TestCheckCannotFailATaskThatHasSucceeded(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	start(t, spec.Task{
		Processes:   []spec.Process{sh("a", after("checking")), final(sh("z", ": >over; sleep 1.5"))},
		HealthCheck: strict(": >checking; " + after("over") + "exit 1"),
	}).succeeds()
}

func TestCheckHasTheTasksVariables(t *testing.T) {
	t.Parallel()
	r := start(t, spec.Task{
		Command:     spec.Shell("env -0 >process; " + after("check")),
		Env:         map[string]string{"MODE": "é {{.State}} {{FC_POD_NAME}}"},
		EnvFromFile: map[string]string{"TOKEN": writeTemp(t, "hunter2\n")},
		Ports:       []string{"health"},
		HealthCheck: strict("env -0 >tmp; mv tmp check"),
	}).succeeds()
	check, compared := environment(r.read("check")), 0
	for name, want := range environment(r.read("process")) {
		if strings.Contains(name, "_") && name != "_" && name != "SUBSTORM_PROCESS_ID" || name == "MODE" || name == "TOKEN" || name == "HOME" {
			if compared++; check[name] != want {
				t.Errorf("the check has %s=%q, and the process %q", name, check[name], want)
			}
		}
	}
	if compared < 21 {
		t.Errorf("the process has only %d of its variables", compared)
	}
}

func TestHTTPCheck(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	check := strict("")
	check.HTTP = &spec.HTTPCheck{Port: "web", Path: "/ok%20/{{FC_TASK_INDEX}}?a='$b'"}
	f := frameworkOf(t, spec.Task{Command: spec.Shell("sleep 600"), Ports: []string{"web"}, HealthCheck: check, Files: manyFiles(1, 5000)})

	// The test answers on the task's port, and holds back its files until then. No check may run meanwhile.
	listening := make(chan struct{})
	job := servedJob(t, f, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		select {
		case <-listening:
			filesOf(f).ServeHTTP(w, req)
		case <-t.Context().Done():
		}
	}))
	r := startJob(t, job)
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", r.task().Ports["web"]))
	if err != nil {
		t.Fatal(err)
	}
	var status atomic.Int32
	status.Store(http.StatusFound)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.RequestURI != "/ok%20/0?a='$b'" {
			t.Errorf("the check asked for %s", req.RequestURI)
		}
		w.WriteHeader(int(status.Load()))
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()
	close(listening)

	r.reaches(realis.StatusRunning)
	status.Store(http.StatusServiceUnavailable)
	r.isUnhealthy("GET /ok%20/0?a='$b': HTTP/1.0 503 Service Unavailable\n")
}

func TestHTTPCheckWithNothingListening(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	check := strict("")
	check.HTTP = &spec.HTTPCheck{Port: "web"}
	got := start(t, spec.Task{Command: spec.Shell("sleep 600"), Ports: []string{"web"}, HealthCheck: check}).fails()
	if !got.Unhealthy || !strings.Contains(got.LogTail, "refused") {
		t.Errorf("got %+v", got)
	}
}

func TestCheckWaitsForItsProcess(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	processes := []spec.Process{
		daemon(sh("metrics", "sleep 600")), sh("download", "sleep 1.5; : >model"), sh("serve", after("checked")+"exit 210"), sh("cleanup", "true"),
	}
	check := strict("test -e model && : >checked")
	start(t, spec.Task{Processes: processes[:3], HealthCheck: check}).failsWith(210, "")
	named := *check
	named.Process = "serve"
	start(t, spec.Task{Processes: processes, HealthCheck: &named}).failsWith(210, "")
}

func TestCheckGoesOnWhenTheLastProcessHasSucceeded(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	start(t, spec.Task{
		Processes: []spec.Process{sh("server", "sleep 600"), sh("warm-up", ": >warm")}, Order: [][]string{},
		HealthCheck: strict(`[[ $SUBSTORM_PROCESS_ID != */server/check ]] || { echo down; false; }`),
	}).isUnhealthy("down\n")
}

func TestFailuresAddUpOverADaemonsRuns(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	check := strict(": >checked; false")
	check.IntervalSeconds, check.MaxConsecutiveFailures = new(600), new(2)
	start(t, spec.Task{Processes: []spec.Process{daemon(sh("d", after("checked")+"rm checked; sleep .5"))}, HealthCheck: check}).isUnhealthy("")
}
