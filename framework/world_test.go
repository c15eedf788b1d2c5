package framework_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	auroraRole = "www-data"
	name       = "job"
)

// world is a controller and a scheduler whose tasks run no process. They talk
// Aurora's protocol, in memory and on fake time.
type world struct {
	*testing.T
	*framework.Controller
	ctx       context.Context
	config    framework.Config
	scheduler *local.Scheduler
	client    *realis.Client
}

func simulate(t *testing.T, test func(w *world)) { simulateOn(t, local.Config{}, test) }

func simulateOn(t *testing.T, config local.Config, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, ctx: t.Context()}
		config.Simulate, config.InMemory = true, true
		w.scheduler, w.client = localtest.New(t, config)
		w.config = framework.Config{Client: w.client, Store: framework.NewMemoryStore(), Aurora: framework.Aurora{Role: auroraRole}, Listen: new(pipes).listen}
		w.Controller = w.controller(w.config)
		test(w)
	})
}

func (w *world) controller(config framework.Config) *framework.Controller {
	w.Helper()
	c, err := framework.New(config)
	w.must(err)
	w.Cleanup(func() { w.must(c.Close()) })
	return c
}

// restart replaces the controller, running whileDown in between.
func (w *world) restart(whileDown func()) {
	w.Helper()
	w.must(w.Close())
	w.Controller = w.controller(w.config)
	whileDown()
	w.must(w.Adopt(w.ctx, name))
	w.settle()
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) wantError(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("error %v, want %v", err, want)
	}
}

func role(name string, tasks int) framework.TaskRole {
	return framework.TaskRole{Name: name, TaskNumber: &tasks, Task: framework.Task{
		Command: framework.Shell("true"), Resources: framework.Resources{CPU: 0.01, Memory: 64 * framework.MiB},
	}}
}

func job(roles ...framework.TaskRole) *framework.Framework {
	return &framework.Framework{Metadata: framework.Metadata{Name: name}, Spec: framework.FrameworkSpec{TaskRoles: roles}}
}

func retrying(r framework.TaskRole, fancy bool, maxRetries int) framework.TaskRole {
	r.Task.RetryPolicy = framework.RetryPolicy{FancyRetryPolicy: fancy, MaxRetryCount: maxRetries}
	return r
}

func completing(r framework.TaskRole, minFailed, minSucceeded int) framework.TaskRole {
	r.FrameworkAttemptCompletionPolicy = framework.CompletionPolicy{MinFailedTaskCount: &minFailed, MinSucceededTaskCount: &minSucceeded}
	return r
}

func (w *world) start(f *framework.Framework) *framework.Framework {
	w.Helper()
	started, err := w.Start(w.ctx, f)
	w.must(err)
	w.settle()
	return started
}

// pass lets fake time go by.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// settle is long enough for an ending to be seen, and for the kills that follow it.
func (w *world) settle() { w.pass(3 * time.Second) }

// backOff is long enough for any retry with the default delays, and to see it run.
func (w *world) backOff() { w.pass(65 * time.Second) }

func (w *world) status() *framework.FrameworkStatus {
	w.Helper()
	f, err := w.Get(w.Context(), name)
	w.must(err)
	return &f.Status
}

func (w *world) task(role string, index int) framework.TaskStatus {
	w.Helper()
	return w.status().AttemptStatus.TaskRole(role).TaskStatuses[index]
}

func (w *world) taskID(role string, index int) string {
	w.Helper()
	return w.task(role, index).AttemptStatus.AuroraTaskID
}

// end ends a task as its process's exit would, a moment after whatever ended before.
func (w *world) end(role string, index, code int) {
	w.Helper()
	w.pass(10 * time.Millisecond)
	status, message := realis.StatusFinished, "Task finished."
	if code != 0 {
		status, message = realis.StatusFailed, report.Format(report.Report{Process: "main", ExitCode: code})
	}
	w.must(w.scheduler.SetTaskStatus(w.taskID(role, index), status, message))
}

// exit is end, and time for the controller to act.
func (w *world) exit(role string, index, code int) {
	w.Helper()
	w.end(role, index, code)
	w.settle()
}

func (w *world) auroraTasks(statuses ...realis.Status) []realis.Task {
	w.Helper()
	tasks, err := w.client.Tasks(w.ctx, realis.Query{Role: auroraRole, Statuses: statuses})
	w.must(err)
	return tasks
}

// wantAurora checks how many tasks the scheduler has, and how many of them are active.
func (w *world) wantAurora(all, active int) {
	w.Helper()
	if gotAll, gotActive := len(w.auroraTasks()), len(w.auroraTasks(realis.ActiveStatuses()...)); gotAll != all || gotActive != active {
		w.Fatalf("Aurora has %d tasks, %d active; want %d, %d active", gotAll, gotActive, all, active)
	}
}

func describe(state framework.State, retries framework.RetryPolicyStatus, outcome *framework.CompletionStatus) string {
	text := strings.TrimPrefix(string(state), "Attempt")
	if state == framework.StateAttemptCompleted {
		text = "Retrying"
	}
	if outcome != nil {
		text += fmt.Sprintf(" %d", outcome.Code)
		if t := outcome.Trigger; t != nil {
			text += fmt.Sprintf(" by %s[%d]", t.TaskRoleName, t.TaskIndex)
		}
	}
	if retries.TotalRetriedCount > 0 {
		text += fmt.Sprintf(" retried %d counted %d", retries.TotalRetriedCount, retries.AccountableRetriedCount)
	}
	return text
}

// want checks the Framework, and that a complete one has nothing left at Aurora.
func (w *world) want(want string) {
	w.Helper()
	s := w.status()
	if got := describe(s.State, s.RetryPolicyStatus, s.AttemptStatus.CompletionStatus); got != want {
		w.Fatalf("the Framework is %q, want %q (paused: %q)", got, want, s.Paused)
	}
	if s.State == framework.StateCompleted {
		w.wantAurora(len(w.auroraTasks()), 0)
	}
}

func (w *world) wantTasks(role string, want ...string) {
	w.Helper()
	var got []string
	for _, t := range w.status().AttemptStatus.TaskRole(role).TaskStatuses {
		got = append(got, describe(t.State, t.RetryPolicyStatus, t.AttemptStatus.CompletionStatus))
	}
	if !slices.Equal(got, want) {
		w.Fatalf("the tasks of %s are %q, want %q", role, got, want)
	}
}

func (w *world) wantText(got, want string) {
	w.Helper()
	if !strings.Contains(got, want) {
		w.Fatalf("%q does not say %q", got, want)
	}
}
