//go:build unix

package doctor_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/doctor"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

const role = "tester"

type rig struct {
	t         *testing.T
	scheduler *local.Scheduler
	// owner may do everything, and no fault of the test's is in its way.
	owner   *realis.Client
	config  framework.Config
	options doctor.Options
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A scheduler takes its tasks' PATH from this process as it starts.
var (
	starting    sync.Mutex
	machinePath = os.Getenv("PATH")
)

// newRig starts a scheduler with real processes. Its agents have this machine's programs but no container runtime,
// so that no test touches a real one. programs adds scripts, and takes away those that it gives as "".
func newRig(t *testing.T, config local.Config, programs map[string]string) *rig {
	t.Helper()
	t.Parallel()
	bin := t.TempDir()
	given := map[string]string{"apptainer": "", "podman": "", "docker": ""}
	for name, script := range programs {
		if given[name] = script; script != "" {
			must(0, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/bash\n"+script+"\n"), 0o755))
		}
	}
	for _, dir := range []string{"/usr/bin", "/bin"} {
		for _, entry := range must(os.ReadDir(dir)) {
			if _, replaced := given[entry.Name()]; !replaced {
				_ = os.Symlink(filepath.Join(dir, entry.Name()), filepath.Join(bin, entry.Name())) // both may have it
			}
		}
	}
	config.Timing.Second = 100 * time.Millisecond
	starting.Lock()
	defer starting.Unlock()
	must(0, os.Setenv("PATH", bin))
	defer func() { must(0, os.Setenv("PATH", machinePath)) }()
	r := rigOf(t, config)
	r.config.PollInterval = 20 * time.Millisecond
	return r
}

// newSimulation is for the fake time of synctest. Its tasks run until the test ends them.
func newSimulation(t *testing.T) *rig {
	t.Helper()
	r := rigOf(t, local.Config{Simulate: true, InMemory: true})
	r.config.Listen = func(context.Context, string, string) (net.Listener, error) { return nil, errors.New("no sockets here") }
	return r
}

func rigOf(t *testing.T, config local.Config) *rig {
	t.Helper()
	r := &rig{t: t}
	r.scheduler, r.owner = localtest.New(t, config)
	r.config = framework.Config{Client: r.owner, Aurora: framework.Aurora{Role: role}, Advertise: "127.0.0.1"}
	return r
}

// connect gives the doctor a client of its own.
func (r *rig) connect(change func(*realis.Config)) {
	config := r.scheduler.ClientConfig()
	config.RetryFor = 200 * time.Millisecond
	change(&config)
	client := must(realis.New(config))
	r.t.Cleanup(func() { _ = client.Close() })
	r.config.Client = client
}

// proxy returns a server, not yet started, that passes all to the scheduler but the calls of some methods.
func (r *rig) proxy(denied ...string) *httptest.Server {
	quiet, forward := log.New(io.Discard, "", 0), httputil.NewSingleHostReverseProxy(must(url.Parse(r.scheduler.URL())))
	forward.ErrorLog = quiet
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		for _, method := range denied {
			if i := bytes.Index(body, []byte(method)); i >= 0 && !bytes.HasSuffix(body[:i], []byte("de")) {
				w.WriteHeader(http.StatusForbidden)
				return
			}
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, request)
	}))
	server.Config.ErrorLog = quiet
	r.t.Cleanup(server.Close)
	return server
}

func (r *rig) deny(methods ...string) {
	server := r.proxy(methods...)
	server.Start()
	r.connect(func(c *realis.Config) { c.Cluster = server.URL })
}

// deadEnd returns an address that hangs up on every caller.
func deadEnd(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func (r *rig) active() []realis.Task {
	return must(r.owner.Tasks(context.Background(), realis.Query{Role: role, Statuses: realis.ActiveStatuses()}))
}

// endTasks plays the agents of a simulation: it ends each task as end says, or leaves it for a status of "".
func (r *rig) endTasks(end func(job string) (realis.Status, string)) {
	ctx, cancel := context.WithCancel(context.Background())
	var playing sync.WaitGroup
	r.t.Cleanup(func() { cancel(); playing.Wait() })
	playing.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			for _, task := range r.active() {
				if status, message := end(task.Job.Name); status != "" {
					_ = r.scheduler.SetTaskStatus(task.ID, status, message) // the doctor may have killed it since
				}
			}
		}
	})
}

func (r *rig) wantNothingLeft() {
	r.t.Helper()
	if tasks, jobs := r.active(), must(r.owner.Jobs(context.Background(), role)); len(tasks)+len(jobs) > 0 {
		r.t.Errorf("it left %d tasks and %d jobs", len(tasks), len(jobs))
	}
}

type findings struct {
	t *testing.T
	*doctor.Report
}

// run wants no error, and nothing left.
func (r *rig) run() findings {
	r.t.Helper()
	report, err := doctor.Run(r.t.Context(), r.config, r.options)
	if err != nil {
		r.t.Fatal(err)
	}
	r.wantNothingLeft()
	return findings{r.t, report}
}

// want checks a result, that its texts hold some words, and exactly what is missing.
func (f findings) want(name doctor.Name, result doctor.Result, words string, missing ...string) {
	f.t.Helper()
	c := f.Check(name)
	if c.Result != result || !strings.Contains(c.Detail+" "+c.Advice, words) || !slices.Equal(c.Missing, missing) {
		f.t.Errorf("%s: got %s, missing %q: %s %s\nwant %s, missing %q, with %q", name, cmp.Or(c.Result, "nothing"), c.Missing, c.Detail, c.Advice, result, missing, words)
	}
}

func (f findings) wantPlainJobs(run bool) {
	f.t.Helper()
	if f.PlainJobsRun != run {
		f.t.Errorf("PlainJobsRun is %v after %+v", f.PlainJobsRun, f.Checks)
	}
}
