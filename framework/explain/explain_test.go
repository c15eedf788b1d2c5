package explain_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

var now = time.Date(2030, 1, 2, 12, 0, 0, 0, time.FixedZone("", 3600))

// workers returns a running Framework with one TaskRole of these tasks, each of which last changed a minute ago.
func workers(tasks ...spec.TaskStatus) *spec.Framework {
	for i := range tasks {
		tasks[i].Index, tasks[i].TransitionTime = i, now.Add(-time.Minute)
	}
	f := &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "worker"}}}}
	f.Status.State, f.Status.Controller = spec.StateAttemptRunning, "process 1"
	f.Status.AttemptStatus.TaskRoleStatuses = []spec.TaskRoleStatus{{Name: "worker", Counts: spec.TaskCounts{Pending: len(tasks)}, TaskStatuses: tasks}}
	return f
}

func preparing(a spec.TaskAttemptStatus) spec.TaskStatus {
	return spec.TaskStatus{State: spec.StateAttemptPreparing, AttemptStatus: a}
}

func unplaced(reason string) spec.TaskStatus {
	return preparing(spec.TaskAttemptStatus{AuroraStatus: "PENDING", PendingReason: reason})
}

func failure(code int) *spec.CompletionStatus {
	return &spec.CompletionStatus{Code: code, Phrase: spec.PhraseUnrecognized, Type: spec.CompletionType{Name: spec.TypeFailed}, Diagnostics: "it broke"}
}

func failed(code int, ago time.Duration) spec.TaskStatus {
	a := spec.TaskAttemptStatus{ID: 1, Host: "agent-0", CompletionStatus: failure(code), CompletionTime: now.Add(-ago)}
	return spec.TaskStatus{State: spec.StateCompleted, AttemptStatus: a}
}

func wantWaits(t *testing.T, object spec.Object, in explain.Input, want ...string) {
	t.Helper()
	in.Now = now
	var got []string
	for _, w := range explain.WaitsOf(object, in) {
		got = append(got, fmt.Sprintf("%s: %s", w.Reason, w.Message))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestAFrameworkSaysItsPhaseAndWhatItWaitsFor(t *testing.T) {
	soon := now.Add(time.Minute).UTC()
	for _, c := range []struct {
		phase explain.Phase
		wait  string
		amend func(*spec.Framework)
	}{
		{explain.Running, "Paused: paused until this passes: no route", func(f *spec.Framework) { f.Status.Paused = "no\nroute" }},
		{explain.Held, "Held: held by executionType Create", func(f *spec.Framework) { f.Spec.ExecutionType = spec.ExecutionCreate }},
		{explain.Suspended, "Suspended: suspended", func(f *spec.Framework) { f.Status.State = spec.StateSuspended }},
		{explain.Running, "NoTasks: it has no tasks", func(f *spec.Framework) { f.Spec.TaskRoles[0].TaskNumber = new(0) }},
		{explain.Retrying, "Retry: Framework attempt 1 starts in 1m0s, at 12:01:00", func(f *spec.Framework) {
			f.Status.State, f.Status.RetryPolicyStatus.RetryTime = spec.StateAttemptCompleted, soon
		}},
		{explain.Queued, "Queued: number 2 in queue root.a: 3 more CPUs", func(f *spec.Framework) {
			f.Status.State, f.Status.Queue = spec.StateQueued, &spec.QueueStatus{Name: "root.a", Position: 2, WaitsFor: "3 more CPUs"}
		}},
		{explain.Running, "Barrier: the barrier waits for 1 more task to be placed, and gives up at 12:01:00", func(f *spec.Framework) {
			f.Status.AttemptStatus.Barrier = &spec.BarrierStatus{Missing: 1, Deadline: soon}
		}},
		{explain.Running, "Dependency: worker waits for prep to succeed", func(f *spec.Framework) {
			f.Status.AttemptStatus.TaskRoleStatuses[0].WaitingFor = []spec.Dependency{{Role: "prep", State: spec.DependencySucceeded}}
		}},
		{explain.Deleting, "NoController: no live controller drives it, so its status may be old and nothing is started, retried or stopped", func(f *spec.Framework) {
			f.Status.Controller, f.Metadata.DeletionTimestamp = "", now
		}},
	} {
		f := workers()
		c.amend(f)
		wantWaits(t, f, explain.Input{}, c.wait)
		if got := explain.PhaseOf(f); got != c.phase {
			t.Errorf("with %q the phase is %s, want %s", c.wait, got, c.phase)
		}
	}
}

func TestATaskSaysWhatItWaitsFor(t *testing.T) {
	const partitioned = "TaskPartitioned: worker[0] on h: PARTITIONED: the agent is out of reach, and the task may still be running; it is awaited "
	retry := failed(-352, 0)
	retry.State, retry.RetryPolicyStatus.RetryTime = spec.StateAttemptCompleted, now.Add(2*time.Second)
	for want, task := range map[string]spec.TaskStatus{
		"TaskNotPlaced: worker[0]: not placed: Insufficient: CPU":                                                     unplaced("Insufficient: CPU"),
		"TaskStarting: worker[0] on h: pulling app:1":                                                                 preparing(spec.TaskAttemptStatus{Host: "h", Activity: "pulling app:1"}),
		"TaskStarting: worker[0] on h: starting: getting its images and files, or waiting for its first health check": preparing(spec.TaskAttemptStatus{Host: "h"}),
		partitioned + "until 12:00:00, and then counts as lost":                                                       preparing(spec.TaskAttemptStatus{Host: "h", AuroraStatus: "PARTITIONED", WriteOffTime: now}),
		partitioned + "without limit, since podGracefulDeletionTimeoutSec is not set":                                 preparing(spec.TaskAttemptStatus{Host: "h", AuroraStatus: "PARTITIONED"}),
		"TaskRetry: worker[0]: next retry in 2.0s, at 12:00:02, after code -352: it broke":                            retry,
	} {
		wantWaits(t, workers(task), explain.Input{}, want)
	}

	f := workers(preparing(spec.TaskAttemptStatus{Host: "h"}))
	f.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses[0].TransitionTime = now.Add(-time.Second)
	wantWaits(t, f, explain.Input{})
}

func TestTasksThatWaitAlikeAreOneWaitAndTheWaitsAreBounded(t *testing.T) {
	var tasks []spec.TaskStatus
	for _, reason := range strings.Fields("a b c d e f g g") {
		tasks = append(tasks, unplaced(reason))
	}
	waits := explain.WaitsOf(workers(tasks...), explain.Input{Now: now})
	if len(waits) != 6 {
		t.Fatalf("got %+v", waits)
	}
	got, err := json.Marshal([]explain.Wait{waits[0], waits[5]})
	const want = `[{"reason":"TaskNotPlaced","taskRole":"worker","tasks":2,"index":6,"detail":"g","message":"worker[6] and 1 more: not placed: g"},` +
		`{"reason":"TaskOther","taskRole":"worker","tasks":2,"message":"worker: 2 more reasons"}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestATrackerStandsInForTheTasksOfASummary(t *testing.T) {
	f := workers(unplaced("full"), unplaced("full"), unplaced("full"))
	in := explain.Input{Tasks: explain.NewTracker(f)}
	role := &f.Status.AttemptStatus.TaskRoleStatuses[0]
	role.TaskStatuses = nil
	wantWaits(t, f, explain.Input{})
	wantWaits(t, f, in, "TaskNotPlaced: worker[0] and 2 more: not placed: full")

	in.Tasks.Update(f, &spec.TaskAttempt{TaskRoleName: "worker", TaskStatus: spec.TaskStatus{State: spec.StateAttemptRunning}})
	role.Counts.Pending = 2 // the last task has been scaled away
	in.Tasks.Update(f, nil)
	wantWaits(t, f, in, "TaskNotPlaced: worker[1]: not placed: full")

	f.Status.AttemptStatus.ID++
	in.Tasks.Update(f, nil)
	wantWaits(t, f, in)
}

func TestTheCulpritIsTheTriggerOrElseTheFirstTaskToFail(t *testing.T) {
	forgiven := failed(1, time.Hour)
	forgiven.Forgiven = true
	f := workers(failed(2, time.Second), failed(3, time.Minute), forgiven, failed(spec.CodeAttemptCompleted, time.Hour), failed(spec.CodeCutOff, time.Hour))
	got := explain.FailureOf(f, explain.Input{})
	if got.Fatal || got.Task.Attempt != 1 || got.Task.Message != "worker[1] failed on agent-0 with code 3: it broke" {
		t.Errorf("got %+v with %+v", got, got.Task)
	}

	attempt := &f.Status.AttemptStatus
	attempt.CompletionStatus = failure(2)
	attempt.CompletionStatus.Trigger = &spec.Trigger{Message: "2 have failed", TaskRoleName: "worker"}
	got = explain.FailureOf(f, explain.Input{})
	if !got.Fatal || got.Task.Index != 0 {
		t.Errorf("got %+v with %+v", got, got.Task)
	}

	attempt.TaskRoleStatuses[0].TaskStatuses = nil
	if diff := cmp.Diff(&explain.Failure{Fatal: true, Code: 2, Cause: "it broke", Trigger: "2 have failed"}, explain.FailureOf(f, explain.Input{})); diff != "" {
		t.Errorf("of a summary (-want +got):\n%s", diff)
	}
	attempt.CompletionStatus = failure(spec.CodeStopped)
	if got := explain.FailureOf(f, explain.Input{}); got != nil {
		t.Errorf("a stop is the failure %+v", got)
	}
}

func TestAnExperimentIsExplainedByAFewOfItsTrials(t *testing.T) {
	e := &spec.Experiment{Status: spec.ExperimentStatus{State: spec.ExperimentRunning, Controller: "process 1"}}
	in := explain.Input{Trials: []spec.Trial{{Number: 1, State: spec.TrialFailed, FinishOrder: 2}, {Number: 2, State: spec.TrialFailed, FinishOrder: 1}}}
	for number := 3; number <= 100; number++ {
		in.Trials = append(in.Trials, spec.Trial{Number: number, State: spec.TrialPending})
	}
	in.ReadTrial = func(trial *spec.Trial) (*spec.Framework, *spec.MetricsStatus) {
		if trial.State == spec.TrialFailed {
			return workers(failed(trial.Number, 0)), nil
		}
		return workers(unplaced(fmt.Sprint("reason ", trial.Number/2))), nil
	}
	wantWaits(t, e, in, "TaskNotPlaced: trial 3: worker[0]: not placed: reason 1", "TaskNotPlaced: trial 4: worker[0]: not placed: reason 2")
	if got := explain.FailureOf(e, in); got.Fatal || got.Trial.Number != 1 || got.Task.Outcome.Code != 1 {
		t.Errorf("got %+v", got)
	}

	e.Status.State, e.Status.Message = spec.ExperimentFailed, "2 trials have failed"
	want := explain.Explanation{Phase: explain.Failed, Failure: &explain.Failure{Fatal: true, Cause: "2 trials have failed"}}
	if diff := cmp.Diff(want, explain.Of(e, explain.Input{Now: now})); diff != "" {
		t.Errorf("without its trials (-want +got):\n%s", diff)
	}
}
