// Package wrapper runs Substorm's bash wrapper with no process, for package frameworktest. It is all that the kit knows of it.
//
// A task's real command line is interpreted, so variables, order, reports, retries and the barrier have no second
// implementation. Go plays only what a shell asks of its machine: processes, signals, the clock, the network and a
// few small programs. A command that it does not know is a fault, which fails the test. The kit's
// TestClusterDoesWhatScriptsDo holds the result to that of real processes.
package wrapper

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/local"
)

// Agents runs the wrappers of all tasks. Set its fields before the first task starts.
type Agents struct {
	// Root is the scheduler's work directory. Nothing outside it is read or written.
	Root string
	// Client reaches the controller.
	Client *http.Client
	// Run stands in for the user's command, and returns its exit code. It is not waited for once the program has been killed.
	Run func(*Program) int
	// OnOutput is called when there is more for the observer to show.
	OnOutput func()
	// OnFault is told of a command line that cannot be played.
	OnFault func(error)

	tasks sync.Map // by id
}

// Program is one run of a user's command.
type Program struct {
	Name    string
	Command spec.Command
	// Env has all its variables, and Own those that Substorm has set, which the spec's may have replaced in Env.
	Env, Own       map[string]string
	Stdout, Stderr io.Writer
	// Terminated ends in place of SIGTERM, and Killed in place of SIGKILL. Killed ends Terminated too.
	Terminated, Killed context.Context

	dir  string
	task *task
	run  *run
}

// SetComplaint sets the output with which the program's checks fail from now on. They pass while it is nil.
func (p *Program) SetComplaint(output *string) {
	p.run.complaint.Store(output)
	p.task.announce()
}

// Path returns where a file of the program's really is.
func (p *Program) Path(name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(p.dir, name)
	}
	name = filepath.Clean(name)
	actual := name
	// A later volume may lie in an earlier one.
	for _, v := range p.run.volumes {
		if rest, ok := within(v.target, name); ok {
			actual = filepath.Join(v.source, rest)
		}
	}
	return p.task.agents.confine(actual)
}

func within(dir, path string) (rest string, ok bool) {
	rest, err := filepath.Rel(dir, path)
	return rest, err == nil && filepath.IsLocal(rest)
}

// confine moves an absolute path that lies outside Root into a directory that stands for the agents' own files.
func (a *Agents) confine(path string) string {
	if _, ok := within(a.Root, path); ok {
		return path
	}
	return filepath.Join(a.Root, "agents", filepath.Clean(path))
}

// Exec is a local.Config.Exec.
func (a *Agents) Exec(ctx context.Context, c local.Command) int {
	dir := c.Dir
	if c.Process != "" {
		dir = filepath.Dir(dir)
	}
	found, _ := a.tasks.LoadOrStore(c.TaskID, &task{agents: a, state: filepath.Join(dir, ".substorm"), changed: make(chan struct{})})
	t := found.(*task)
	if c.Process == "" {
		return t.check(ctx, c)
	}
	return t.wrap(ctx, c)
}

// task is what the wrappers of one task share. As in bash that is a directory of markers, but here none of them polls it for long.
type task struct {
	agents *Agents
	state  string
	// checked is set after Thermos's first health check, and belongs to those checks.
	checked bool

	mu sync.Mutex
	// changed is closed, and replaced, when a marker may have changed.
	changed chan struct{}
}

func (t *task) announce() {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.changed)
	t.changed = make(chan struct{})
}

// await reports whether a condition came to hold before ctx ended.
func (t *task) await(ctx context.Context, holds func() bool) bool {
	for {
		t.mu.Lock()
		changed := t.changed
		t.mu.Unlock()
		if holds() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (t *task) path(marker string) string { return filepath.Join(t.state, marker) }

func (t *task) has(marker string) bool {
	_, err := os.Stat(t.path(marker))
	return err == nil
}

// must is for the errors of the kit's own temporary directory, which no task is meant to meet.
func (t *task) must(err error) {
	if err != nil {
		t.agents.OnFault(err)
	}
}

// output is a log that tells of each write.
type output struct {
	io.Writer
	written func()
}

func (o output) Write(data []byte) (int, error) {
	defer o.written()
	return o.Writer.Write(data)
}
