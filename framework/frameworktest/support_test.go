package frameworktest_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type process = frameworktest.Process

const name = "job"

func role(name string, tasks int, task framework.Task) framework.TaskRole {
	if len(task.Processes) == 0 && task.Command.IsZero() && task.Image == "" {
		task.Command = framework.Shell("work")
	}
	return framework.TaskRole{Name: name, TaskNumber: &tasks, Task: task}
}

func job(roles ...framework.TaskRole) *framework.Framework {
	return &framework.Framework{Metadata: framework.Metadata{Name: name}, Spec: framework.FrameworkSpec{TaskRoles: roles}}
}

var retrying = framework.Task{RetryPolicy: framework.RetryPolicy{FancyRetryPolicy: true}}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a test with its Cluster.
type world struct {
	*testing.T
	*frameworktest.Cluster
	began time.Time
}

func simulate(t *testing.T, test func(w world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(world{t, frameworktest.New(t), time.Now()}) })
}

func (w world) start(f *framework.Framework) {
	w.Helper()
	_, err := w.Controller().Start(w.Context(), f)
	must(w, err)
}

// wait returns how the Framework has ended.
func (w world) wait() *framework.CompletionStatus {
	w.Helper()
	final, err := w.Controller().Wait(w.Context(), name)
	if final == nil {
		w.Fatal(err)
	}
	return final.Status.AttemptStatus.CompletionStatus
}

func (w world) run(f *framework.Framework) *framework.CompletionStatus {
	w.Helper()
	w.start(f)
	return w.wait()
}

// task returns the first task of the first role.
func (w world) task() framework.TaskStatus {
	w.Helper()
	f, err := w.Controller().Get(w.Context(), name)
	must(w, err)
	return f.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses[0]
}

// want compares the printed form of some values.
func (w world) want(want string, got ...any) {
	w.Helper()
	if text := fmt.Sprintln(got...); text != want+"\n" {
		w.Fatalf("got %q, want %q", text, want+"\n")
	}
}

// wantElapsed allows for the few polls that it takes to see and to act.
func (w world) wantElapsed(want time.Duration) {
	w.Helper()
	if got := time.Since(w.began); got < want || got > want+5*time.Second {
		w.Fatalf("%v have passed, want %v", got, want)
	}
}
