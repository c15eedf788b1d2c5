//go:build linux

package containers_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/containertest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/realis"
)

func TestInContainers(t *testing.T) {
	slow.Test(t)
	containertest.Each(t, func(t *testing.T, runtime *containertest.Runtime) {
		s := newSite(t, runtime)
		for _, cases := range []cases{commandCases, lifeCases, taskCases, imageCases, volumeCases, podCases} {
			for name, test := range cases {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(s.world(t))
				})
			}
		}
	})
}

type cases map[string]func(*world)

const (
	name = "job"
	// patience is how long a test waits for what should take a second or two.
	patience = 90 * time.Second
)

// site is what the tests of one runtime share, so that most of them find their image cached.
type site struct {
	runtime                *containertest.Runtime
	busybox, bash, noShell string
}

func newSite(t testing.TB, runtime *containertest.Runtime) site {
	registry := containertest.NewRegistry(t)
	return site{runtime,
		registry.Add("busybox", containertest.Busybox(t)), registry.Add("bash", containertest.Bash(t)), registry.Add("no-shell", containertest.NoShell(t)),
	}
}

// world is one test's controller and its one Framework.
type world struct {
	testing.TB
	site
	ctx     context.Context
	cluster clustertest.Cluster
	config  framework.Config
	// shared is the Framework's shared directory, through which the test and its tasks signal.
	shared     string
	controller *framework.Controller
}

func (s site) world(t testing.TB) *world {
	t.Helper()
	w := &world{TB: t, site: s, shared: t.TempDir()}
	w.cluster = clustertest.Connect(t, local.Config{Timing: local.Timing{Second: 200 * time.Millisecond}})
	w.config = framework.Config{
		Client: w.cluster.Client, Advertise: w.cluster.Advertise, RuntimeEnv: s.runtime.Env, PollInterval: 50 * time.Millisecond,
		Aurora: framework.Aurora{Role: w.cluster.Role, Environment: w.cluster.Environment, ContainerRuntime: framework.ContainerRuntime(s.runtime.Name)},
	}
	limit := patience
	if w.cluster.Embedded == nil {
		if me, err := user.Current(); err != nil || me.Username != w.cluster.Role {
			t.Skipf("on a real cluster, the test must run on its one machine, as %s", w.cluster.Role)
		}
		w.config.PollInterval, limit = 0, 5*patience
	}
	var cancel context.CancelFunc
	w.ctx, cancel = context.WithTimeout(context.Background(), limit)
	t.Cleanup(cancel)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// job returns a Framework whose task role "a" has these many of the task. A failure does not end the others.
func (w *world) job(tasks int, task framework.Task) *framework.Framework {
	task.Resources = framework.Resources{CPU: 0.01, Memory: 256 * framework.MiB, Disk: 64 * framework.MiB}
	return &framework.Framework{Metadata: framework.Metadata{Name: name}, Spec: framework.FrameworkSpec{
		SharedDir: w.shared,
		TaskRoles: []framework.TaskRole{{
			Name: "a", TaskNumber: &tasks, Task: task,
			FrameworkAttemptCompletionPolicy: framework.CompletionPolicy{MinFailedTaskCount: &tasks},
		}},
	}}
}

// script returns a task that runs text in the image that has sh and no bash.
func (w *world) script(text string) framework.Task {
	return framework.Task{Image: w.busybox, Command: framework.Shell(text)}
}

// start submits a Framework, in place of any that has ended. When the test ends it is stopped, and must leave no container.
func (w *world) start(f *framework.Framework) {
	w.Helper()
	controller, err := framework.New(w.config)
	w.must(err)
	w.controller = controller
	_, err = controller.Start(w.ctx, f)
	w.must(err)
	runtime := w.runtime
	w.Cleanup(func() {
		var cancel context.CancelFunc
		w.ctx, cancel = context.WithTimeout(context.Background(), patience/3)
		defer cancel()
		defer func() { w.must(controller.Close()) }()
		w.controller = controller
		if w.Failed() {
			for line, err := range controller.Logs(w.ctx, name, framework.LogQuery{FirstTasks: 2}) {
				w.Logf("%s-%d %s %s: %s %v", line.TaskRole, line.Index, line.Process, line.Stream, line.Text, err)
			}
		}
		w.stop()
		w.wantNoContainers(runtime)
	})
}

// wantNoContainers waits until the runtime has forgotten the tasks' containers, whose names hold the end of a task's id.
func (w *world) wantNoContainers(runtime *containertest.Runtime) {
	w.Helper()
	tasks := w.tasks()
	if _, err := exec.LookPath(runtime.Name); err != nil {
		return
	}
	w.until("the containers to be removed", func() bool {
		all := strings.Join(runtime.Containers(w), " ")
		return !slices.ContainsFunc(tasks, func(t framework.TaskStatus) bool {
			id := t.AttemptStatus.AuroraTaskID
			return id != "" && strings.Contains(all, id[len(id)-12:])
		})
	})
}

func (w *world) tasks() []framework.TaskStatus {
	w.Helper()
	f, err := w.controller.Get(w.ctx, name)
	w.must(err)
	if role := f.Status.AttemptStatus.TaskRole("a"); role != nil {
		return role.TaskStatuses
	}
	return nil
}

// wait waits for the end, checks each task's code, and returns the first's outcome.
func (w *world) wait(codes ...int) *framework.CompletionStatus {
	w.Helper()
	if f, err := w.controller.Wait(w.ctx, name); f == nil {
		w.must(err)
	}
	tasks := w.tasks()
	for i, want := range codes {
		if got := tasks[i].AttemptStatus.CompletionStatus; got.Code != want {
			w.Fatalf("task %d ended with %+v and %+v, want code %d", i, got, got.Exit, want)
		}
	}
	return tasks[0].AttemptStatus.CompletionStatus
}

// run runs one task, which must succeed.
func (w *world) run(task framework.Task) {
	w.Helper()
	w.start(w.job(1, task))
	w.wait(0)
}

// fails runs one task, which must fail with a code, and with diagnostics that hold a text.
func (w *world) fails(task framework.Task, code int, text string) *framework.CompletionStatus {
	w.Helper()
	w.start(w.job(1, task))
	outcome := w.wait(code)
	if !strings.Contains(outcome.Diagnostics, text) {
		w.Errorf("the diagnostics are %q, which lack %q", outcome.Diagnostics, text)
	}
	return outcome
}

func (w *world) stop() {
	w.Helper()
	if err := w.controller.Stop(w.ctx, name); !errors.Is(err, framework.ErrFinished) {
		w.must(err)
	}
	w.until("the stop", func() bool {
		f, err := w.controller.Get(w.ctx, name)
		w.must(err)
		return f.Status.State == framework.StateCompleted
	})
}

func (w *world) until(what string, holds func() bool) {
	w.Helper()
	for !holds() {
		select {
		case <-w.ctx.Done():
			w.Fatalf("waited in vain for %s", what)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// whileActive is until, for what must happen before the first task ends.
func (w *world) whileActive(what string, holds func() bool) {
	w.Helper()
	w.until(what, func() bool {
		tasks := w.tasks()
		if holds() {
			return true
		}
		if len(tasks) > 0 && tasks[0].AttemptStatus.CompletionStatus != nil {
			outcome := tasks[0].AttemptStatus.CompletionStatus
			w.Fatalf("before %s, the task ended with %+v and %+v", what, outcome, outcome.Exit)
		}
		return false
	})
}

func (w *world) running() bool {
	tasks := w.tasks()
	return len(tasks) > 0 && tasks[0].AttemptStatus.AuroraStatus == "RUNNING"
}

// signal and await are the words by which a task's script says and hears what the test's methods of those names do.
func signal(what string) string { return `: >"$SUBSTORM_SHARED_DIR/` + what + `"` }
func await(what string) string {
	return `until [ -e "$SUBSTORM_SHARED_DIR/` + what + `" ]; do sleep 0.05; done`
}

func (w *world) signal(what string) { w.must(os.WriteFile(filepath.Join(w.shared, what), nil, 0o600)) }

func (w *world) await(what string) {
	w.Helper()
	w.whileActive(what, func() bool { return exists(filepath.Join(w.shared, what)) })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// lines returns what a process has written, in all tasks.
func (w *world) lines(process string, stream realis.Stream) (lines []string) {
	w.Helper()
	for line, err := range w.controller.Logs(w.ctx, name, framework.LogQuery{Process: process, Stream: stream}) {
		w.must(err)
		lines = append(lines, line.Text)
	}
	return lines
}

func (w *world) wantLines(process string, stream realis.Stream, want ...string) {
	w.Helper()
	if got := w.lines(process, stream); !slices.Equal(got, want) {
		w.Errorf("the %s of %s is\n%q, want\n%q", stream, process, got, want)
	}
}

func (w *world) wantOutput(process string, want ...string) {
	w.Helper()
	w.wantLines(process, realis.Stdout, want...)
}

// file returns a file of the first task's sandbox, or "" if it cannot be had.
func (w *world) file(path string) string {
	var content strings.Builder
	if _, err := w.controller.Fetch(w.ctx, name, framework.TaskSelector{TaskRole: "a", Index: new(0)}, path, &content); err != nil {
		return ""
	}
	return content.String()
}

// hostFile makes a file on the agent, and returns its path.
func (w *world) hostFile(dir, path, content string) string {
	w.Helper()
	path = filepath.Join(dir, path)
	w.must(os.MkdirAll(filepath.Dir(path), 0o700))
	w.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}
