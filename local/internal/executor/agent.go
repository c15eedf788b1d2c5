// Package executor runs executor documents as real processes, as Thermos does under Mesos.
//
// It follows Thermos 0.22 in the C locale, faults included. It differs in that it
// runs every task as the current user, acts on events instead of polling, and
// announces nothing to ZooKeeper. Each task has the directory tasks/ID under the
// work directory, laid out like a Mesos executor's.
package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
	"github.com/substorm-dev/substorm/local/internal/executor/procs"
)

// Agent runs tasks. One Agent can stand for any number of simulated hosts. It is safe for concurrent use.
type Agent struct {
	config Config
	user   string
	// keeper and freezes are nil with Config.Exec.
	keeper  *procs.Keeper
	freezes *freezeWatch

	ctx       context.Context // ends at Close
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	closeOnce func() error

	mu    sync.Mutex
	tasks map[string]*execution
	// lastData is the document of the task that was launched last, and lastParser parses it.
	lastData   string
	lastParser parser
}

// parser parses one document, at its first call.
type parser func() (thermosdoc.Document, *thermosdoc.Fault)

// parserOf lets the tasks of a job, which are launched in a row, share one parse. The caller holds a.mu.
func (a *Agent) parserOf(data string) parser {
	if a.lastParser == nil || data != a.lastData {
		a.lastData = data
		a.lastParser = sync.OnceValues(func() (thermosdoc.Document, *thermosdoc.Fault) { return thermosdoc.Parse(data) })
	}
	return a.lastParser
}

// New starts an agent. The caller must Close it.
func New(config Config) (*Agent, error) {
	if config.WorkDir == "" {
		return nil, errors.New("executor: WorkDir is required")
	}
	t := &config.Timing
	if min(t.KillBudget, t.DiskInterval, t.QuotaInterval, t.FetchTimeout, t.MemoryInterval, t.Second) < 0 {
		return nil, fmt.Errorf("executor: Timing has a negative duration: %+v", *t)
	}
	t.KillBudget, t.DiskInterval = cmp.Or(t.KillBudget, time.Minute), cmp.Or(t.DiskInterval, time.Minute)
	t.MemoryInterval, t.Second = cmp.Or(t.MemoryInterval, time.Second), cmp.Or(t.Second, time.Second)
	t.QuotaInterval, t.FetchTimeout = cmp.Or(t.QuotaInterval, 15*time.Second), cmp.Or(t.FetchTimeout, time.Minute)
	config.Path = cmp.Or(config.Path, os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))

	var err error
	if config.WorkDir, err = prepareWorkDir(config.WorkDir); err != nil {
		return nil, fmt.Errorf("executor: work directory: %w", err)
	}
	a := &Agent{config: config, user: currentUser(), tasks: map[string]*execution{}}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	a.closeOnce = sync.OnceValue(a.close)
	if !a.isReal() {
		return a, nil
	}
	if a.keeper, err = procs.NewKeeper(config.Logger); err != nil {
		a.cancel()
		return nil, fmt.Errorf("executor: %w", err)
	}
	a.freezes = new(freezeWatch)
	a.workers.Go(a.watchMemory)
	a.workers.Go(func() { a.freezes.run(a.ctx) })
	return a, nil
}

// isReal reports whether tasks are processes of this machine.
func (a *Agent) isReal() bool { return a.config.Exec == nil }

// prepareWorkDir returns the real path, so that a task's HOME equals its PWD.
func prepareWorkDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := checkpoint.Prepare(dir); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func currentUser() string {
	if u, err := user.Current(); err == nil && u.Username != "" {
		return u.Username
	}
	return strconv.Itoa(os.Getuid())
}

// Launch starts a task and returns at once. report is called in order, from
// another goroutine, so the caller may hold its own lock. Its last call has a
// terminal state and comes when every process of the task is gone. Starting is
// skipped when the fetcher fails, and Running when a health check never passes.
// An id can be launched once in a work directory. After Close, Launch does nothing.
func (a *Agent) Launch(task Task, report func(Status)) {
	task.Ports, task.Fetch = maps.Clone(task.Ports), slices.Clone(task.Fetch)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx.Err() != nil {
		return
	}
	if a.tasks[task.ID] != nil {
		a.workers.Go(func() { report(Status{Lost, "Task already running on this executor: " + task.ID}) })
		return
	}
	e := newExecution(a, task)
	a.tasks[task.ID] = e
	a.workers.Go(e.run)
	// Reports have a goroutine of their own, so a slow receiver never holds up a kill.
	a.workers.Go(func() {
		defer e.destroy()
		for status := range e.statuses {
			if e.ctx.Err() == nil {
				report(status)
			}
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.tasks, task.ID)
	})
}

func (a *Agent) find(id string) *execution {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tasks[id]
}

// Kill begins Thermos's graceful kill and returns at once. It does nothing for
// a task that is unknown, has ended or is already being killed.
func (a *Agent) Kill(taskID string) {
	if e := a.find(taskID); e != nil {
		e.kill()
	}
}

// Destroy ends a task as the loss of its host would: every process dies at once
// and no further report begins. It does not block, so a report that is already
// under way may still arrive.
func (a *Agent) Destroy(taskID string) {
	if e := a.find(taskID); e != nil {
		e.destroy()
	}
}

// Close destroys every task and waits until their processes are gone and their
// reports have returned, so the caller must not hold a lock that report takes.
func (a *Agent) Close() error { return a.closeOnce() }

func (a *Agent) close() error {
	a.mu.Lock()
	a.cancel()
	a.mu.Unlock()
	a.workers.Wait()
	if !a.isReal() {
		return nil
	}
	return a.keeper.Close()
}

// watchMemory stands for the memory limit of Mesos's containers.
func (a *Agent) watchMemory() {
	for sleep(a.ctx, a.config.Timing.MemoryInterval) {
		limits, owners := map[*procs.Family]int64{}, map[*procs.Family]*execution{}
		a.mu.Lock()
		for _, e := range a.tasks {
			if e.task.RAM > 0 {
				limits[e.family], owners[e.family] = e.task.RAM, e
			}
		}
		a.mu.Unlock()

		// Processes are read one by one, and a fork in between can count pages
		// twice. A task is condemned only by two samples in a row.
		over := a.keeper.OverLimit(limits)
		if len(over) == 0 || !sleep(a.ctx, 20*time.Millisecond) {
			continue
		}
		maps.DeleteFunc(limits, func(f *procs.Family, _ int64) bool { return over[f] == 0 })
		for f, used := range a.keeper.OverLimit(limits) {
			owners[f].exceed(overMemory(limits[f], used))
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// scaled is how long a document's pause lasts.
func (t Timing) scaled(d time.Duration) time.Duration {
	const longest = float64(1 << 62)
	return time.Duration(min(longest, float64(d)*t.Second.Seconds()))
}
