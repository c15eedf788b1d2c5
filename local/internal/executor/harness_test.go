package executor_test

import (
	"cmp"
	"errors"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/substorm-dev/substorm/internal/testkit/thermostest"
	"github.com/substorm-dev/substorm/local/internal/executor"
	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
	"github.com/substorm-dev/substorm/thermos"
)

func TestMain(m *testing.M) {
	// These tests wait on sleeping processes, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const patience = time.Minute

var (
	starting       = executor.Status{State: executor.Starting}
	assumedHealthy = executor.Status{State: executor.Running, Message: "No health-check defined, task is assumed healthy."}
	healthy        = executor.Status{State: executor.Running, Message: "Task is healthy."}
	finished       = executor.Status{State: executor.Finished, Message: "Task finished."}
	taskFailed     = executor.Status{State: executor.Failed, Message: "Task failed."}
	killed         = executor.Status{State: executor.Killed, Message: "Instructed to kill task."}
)

// fast makes a document's second last 10 ms.
var fast = executor.Timing{Second: 10 * time.Millisecond}

type agent struct {
	*executor.Agent
	workDir string
}

func newAgent(t testing.TB, timing executor.Timing) agent {
	t.Helper()
	dir := t.TempDir()
	a, err := executor.New(executor.Config{WorkDir: dir, Timing: timing})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := a.Close(); err != nil {
			t.Error(err)
		}
	})
	return agent{a, dir}
}

// launched is a task and the statuses that the test has taken from it.
type launched struct {
	t        testing.TB
	agent    agent
	id       string
	dir      checkpoint.Dir
	reports  chan executor.Status
	statuses []executor.Status
}

func (a agent) launch(t testing.TB, task executor.Task) *launched {
	task.ID = cmp.Or(task.ID, "task")
	dir, _ := checkpoint.For(a.workDir, task.ID) // a bad id is for the agent to report
	l := &launched{t: t, agent: a, id: task.ID, dir: dir, reports: make(chan executor.Status, 8)}
	a.Launch(task, func(s executor.Status) { l.reports <- s })
	return l
}

func launch(t *testing.T, timing executor.Timing, data string) *launched {
	t.Helper()
	return newAgent(t, timing).launch(t, executor.Task{Data: data})
}

// until takes statuses up to one in the given state, or the last.
func (l *launched) until(state executor.State) executor.Status {
	l.t.Helper()
	for {
		if n := len(l.statuses); n > 0 && (l.statuses[n-1].State == state || l.statuses[n-1].State.Terminal()) {
			return l.statuses[n-1]
		}
		select {
		case s := <-l.reports:
			l.statuses = append(l.statuses, s)
		case <-time.After(patience):
			l.t.Fatalf("no further status after %v", l.statuses)
		}
	}
}

func (l *launched) end() executor.Status { l.t.Helper(); return l.until(executor.Finished) }

func (l *launched) wantEnd(want executor.Status) {
	l.t.Helper()
	if got := l.end(); got != want {
		l.t.Fatalf("the task ended with %v, want %v", got, want)
	}
}

func (l *launched) kill() { l.agent.Kill(l.id) }

func (l *launched) path(name string) string { return filepath.Join(l.dir.Sandbox(), name) }

// file returns a file of the sandbox, or "absent".
func (l *launched) file(name string) string {
	l.t.Helper()
	data, err := os.ReadFile(l.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "absent"
	} else if err != nil {
		l.t.Fatal(err)
	}
	return string(data)
}

func (l *launched) wantFile(name, want string) {
	l.t.Helper()
	if got := l.file(name); got != want {
		l.t.Errorf("%s is %q, want %q", name, got, want)
	}
}

func (l *launched) touch(name string) {
	l.t.Helper()
	if err := os.WriteFile(l.path(name), nil, 0o644); err != nil {
		l.t.Fatal(err)
	}
}

func (l *launched) awaitTrace(text string) {
	l.t.Helper()
	eventually(l.t, "the trace has "+text, func() bool { return strings.Contains(l.file("trace"), text) })
}

func (l *launched) runs() map[string][]thermostest.Run {
	runs := map[string][]thermostest.Run{}
	if record, err := l.dir.Read(); err == nil {
		for name, history := range record.Runs {
			for _, run := range history {
				runs[name] = append(runs[name], thermostest.Run{State: string(run.State), ExitCode: run.Code})
			}
		}
	}
	return runs
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// document builds a valid document. Its processes are unordered unless edit says otherwise.
func document(t testing.TB, edit func(*thermos.Executor), processes ...thermos.Process) string {
	t.Helper()
	e := thermos.Executor{Task: thermos.Task{
		Processes: processes, Resources: thermos.Resources{CPU: 1, RAM: thermos.GiB, Disk: thermos.GiB},
	}}
	if edit != nil {
		edit(&e)
	}
	data, err := e.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func shell(command string) thermos.Process { return thermos.Process{Name: "main", Cmdline: command} }

func final(command string) thermos.Process {
	return thermos.Process{Name: "final", Cmdline: command, Final: true}
}

// await is a command that waits for a file.
func await(name string) string { return "until [ -e " + name + " ]; do sleep 0.02; done" }

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
}

func hasSetsid() bool {
	_, err := exec.LookPath("setsid")
	return err == nil && runtime.GOOS == "linux"
}

func needSetsid(t *testing.T) {
	needLinux(t)
	if !hasSetsid() {
		t.Skip("needs setsid, from util-linux")
	}
}
