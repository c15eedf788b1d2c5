package soak

import (
	"context"
	secret "crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// kind says where a serve's tasks run.
type kind string

const (
	withProcesses kind = "processes" // on a scheduler in the test, which injects faults
	simulated     kind = "simulated" // likewise, with no processes and more tasks
	embedded      kind = "embedded"  // on serve's own scheduler, which is thus measured too
)

// world is one serve and all that it talks to, on loopback and in one directory.
type world struct {
	site
	kind kind

	serve   *exec.Cmd
	metrics string // the URL

	// These three only look at the state. Changes go through the command line.
	frameworks  *framework.Controller
	experiments *experiment.Runner
	db          *sql.DB

	scheduler *local.Scheduler // nil if it is embedded
	client    *realis.Client
	observer  *observer
	random    *rand.Rand
	struck    map[string]int
}

func newWorld(t *testing.T, binary string, k kind) *world {
	w := &world{site: newSite(t, binary, "testdata"), kind: k, random: rand.New(rand.NewPCG(1, 2)), struck: map[string]int{}}
	w.variables = append(w.variables, "SUBSTORM_STATE_DIR="+w.path("state"), "SUBSTORM_POLL_INTERVAL=250ms", "SUBSTORM_ADVERTISE=127.0.0.1")
	if k != embedded {
		w.startScheduler()
	}
	w.startServe()
	w.openState()
	return w
}

func (w *world) startScheduler() {
	password := secret.Text()
	w.scheduler, w.client = localtest.New(w, local.Config{
		Simulate: w.kind == simulated, WorkDir: w.path("agents"), Users: []local.User{{Name: "soak", Password: password}},
		Timing: local.Timing{InitialFlapDelay: 100 * time.Millisecond, MaxFlapDelay: time.Second},
	})
	w.observer = newObserver(w)
	w.variables = append(w.variables, "SUBSTORM_CLUSTER="+w.scheduler.URL(), "SUBSTORM_OBSERVER_PORT="+w.observer.port,
		"SUBSTORM_USERNAME=soak", "SUBSTORM_PASSWORD="+password)
	if w.kind == simulated {
		var agents sync.WaitGroup
		agents.Go(func() { w.endSimulatedTasks(w.Context()) })
		w.Cleanup(agents.Wait)
	}
}

// endSimulatedTasks does what the commands would, going by the name of each task's role.
func (w *world) endSimulatedTasks(ctx context.Context) {
	random := rand.New(rand.NewPCG(3, 4))
	for pause(ctx, 300*time.Millisecond) {
		for _, task := range w.runningTasks(ctx) {
			status := realis.StatusFinished
			switch role := strings.Split(task.Job.Name, ".")[1]; {
			case role == "stays":
				continue
			case role == "fails", role == "flaky" && random.IntN(2) == 0:
				status = realis.StatusFailed
			}
			_ = w.scheduler.SetTaskStatus(task.ID, status, "") // it may have been killed meanwhile
		}
	}
}

// runningTasks returns none while a fault hides them.
func (w *world) runningTasks(ctx context.Context) []realis.Task {
	tasks, _ := w.client.Tasks(ctx, realis.Query{Role: realis.AllRoles, Statuses: []realis.Status{realis.StatusRunning}})
	return tasks
}

func (w *world) startServe() {
	log, err := os.Create(w.path("serve.log"))
	w.must(err)
	w.serve = w.command(context.Background(), "serve", "--queues", "queues.yaml", "--metrics-listen", "127.0.0.1:0")
	w.serve.Stderr = log
	w.must(errors.Join(w.serve.Start(), log.Close()))
	w.Cleanup(func() {
		if w.serve.ProcessState == nil {
			_ = w.serve.Process.Signal(syscall.SIGQUIT) // the log then ends with its goroutines
			_ = w.serve.Wait()
		}
		if w.Failed() {
			kept := filepath.Join(w.ArtifactDir(), "serve.log")
			w.Logf("-artifacts keeps %s: %v", kept, os.WriteFile(kept, []byte(w.log()), 0o600))
		}
	})
	w.must(until(func() error {
		found := regexp.MustCompile(`url=(\S+)(?s:.*)msg=started`).FindStringSubmatch(w.log())
		if found == nil {
			return fmt.Errorf("serve has not started: %s", w.log())
		}
		w.metrics = found[1] + "/metrics"
		return nil
	}))
}

func (w *world) log() string { return w.read("serve.log") }

func (w *world) openState() {
	store, err := sqlstore.Open(w.path("state/state.db"))
	w.must(err)
	w.frameworks, err = framework.New(framework.Config{Store: store, PollInterval: 250 * time.Millisecond})
	w.must(err)
	w.experiments, err = experiment.New(experiment.Config{Controller: w.frameworks})
	w.must(err)
	w.db, err = sql.Open("sqlite", w.path("state/state.db")+"?_pragma=busy_timeout(60000)")
	w.must(err)
	w.Cleanup(func() { w.must(errors.Join(w.experiments.Close(), w.frameworks.Close(), w.db.Close(), store.Close())) })
}

// shutDown ends serve as a service manager would.
func (w *world) shutDown() {
	w.must(w.serve.Process.Signal(syscall.SIGTERM))
	overdue := time.AfterFunc(patience, func() { _ = w.serve.Process.Signal(syscall.SIGQUIT) })
	defer overdue.Stop()
	w.must(w.serve.Wait())
	w.must(until(func() error { return none("processes", w.processesIn(w.dir)) }))
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func none(what string, left []string) error {
	if len(left) > 0 {
		return fmt.Errorf("%s are left: %q", what, left)
	}
	return nil
}
