package explain

import (
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Failure is why an object failed. Where it has not, this is a failure that it has survived so far.
type Failure struct {
	// Fatal means that the Framework's present attempt, or the Experiment or the Pipeline, has failed.
	Fatal bool `json:"fatal"`
	// Code is that of the Framework's attempt, if that has failed.
	Code int `json:"code,omitempty"`
	// Cause is the object's own account of its failure, and Trigger names the rule by which a task caused it.
	Cause   string `json:"cause,omitempty"`
	Trigger string `json:"trigger,omitempty"`
	// Stage is the first of a Pipeline's stages to fail, as outer/inner where Pipelines are nested. Trial and Task are then that stage's.
	Stage string `json:"stage,omitempty"`
	// Trial is the last of an Experiment's trials to fail, and Task is then one of that trial's.
	Trial *spec.Trial `json:"trial,omitempty"`
	// Task is the one that caused the failure, or else the first that failed for good. A summary gives none.
	Task *FailedTask `json:"task,omitempty"`
}

// FailedTask is the last attempt of a task that has failed.
type FailedTask struct {
	TaskRole         string `json:"taskRole"`
	Index            int    `json:"index"`
	FrameworkAttempt int    `json:"frameworkAttempt"`
	Attempt          int    `json:"attempt"`
	Host             string `json:"host,omitempty"`
	AuroraTaskID     string `json:"auroraTaskId,omitempty"`
	// Outcome has the code and the diagnostics. Where a process failed, its Exit has the process's name and last output.
	Outcome *spec.CompletionStatus `json:"outcome"`
	// Message says in one line which task failed, where and how.
	Message string `json:"message"`
}

// FailureOf returns nil if nothing has failed. To be stopped, suspended or preempted is no failure.
func FailureOf(object spec.Object, in Input) *Failure {
	failure := tellerOf(object).failure(in)
	if failure == (Failure{}) {
		return nil
	}
	return &failure
}

func (f frameworkTeller) failure(Input) Failure {
	attempt := &f.Status.AttemptStatus
	failure := Failure{Task: culprit(attempt)}
	if outcome := attempt.CompletionStatus; outcome.Failed() && EndingOf(outcome) != EndingCalledOff {
		failure.Fatal, failure.Code, failure.Cause = true, outcome.Code, outcome.Diagnostics
		if outcome.Trigger != nil {
			failure.Trigger = outcome.Trigger.Message
		}
	}
	return failure
}

func (e experimentTeller) failure(in Input) (failure Failure) {
	if PhaseOf(e.Experiment) == Failed {
		failure.Fatal, failure.Cause = true, e.Status.Message
	}
	for i := range in.Trials {
		t := &in.Trials[i]
		failed := t.State == spec.TrialFailed || t.State == spec.TrialMetricsUnavailable
		if failed && (failure.Trial == nil || t.FinishOrder > failure.Trial.FinishOrder) {
			failure.Trial = t
		}
	}
	if failure.Trial != nil && failure.Trial.State == spec.TrialFailed {
		if f, _ := in.readTrial(failure.Trial); f != nil {
			failure.Task = culprit(&f.Status.AttemptStatus)
		}
	}
	return failure
}

func culprit(attempt *spec.FrameworkAttemptStatus) *FailedTask {
	if outcome := attempt.CompletionStatus; outcome.Failed() && outcome.Trigger != nil {
		role, index := attempt.TaskRole(outcome.Trigger.TaskRoleName), outcome.Trigger.TaskIndex
		for i := 0; role != nil && i < len(role.TaskStatuses); i++ { // only some of them may have been read
			if t := &role.TaskStatuses[i]; t.Index == index && t.AttemptStatus.CompletionStatus.Failed() {
				return failedTask(attempt, role.Name, t)
			}
		}
	}
	var first *spec.TaskStatus
	var firstRole string
	for _, role := range attempt.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			t := &role.TaskStatuses[i]
			if t.State != spec.StateCompleted || t.Forgiven || !EndingOf(t.AttemptStatus.CompletionStatus).IsFailure() {
				continue
			}
			if first == nil || t.AttemptStatus.CompletionTime.Before(first.AttemptStatus.CompletionTime) {
				first, firstRole = t, role.Name
			}
		}
	}
	if first == nil {
		return nil
	}
	return failedTask(attempt, firstRole, first)
}

func failedTask(attempt *spec.FrameworkAttemptStatus, taskRole string, t *spec.TaskStatus) *FailedTask {
	a, outcome := &t.AttemptStatus, t.AttemptStatus.CompletionStatus
	return &FailedTask{
		TaskRole: taskRole, Index: t.Index, FrameworkAttempt: attempt.ID, Attempt: a.ID,
		Host: a.Host, AuroraTaskID: a.AuroraTaskID, Outcome: outcome,
		Message: textfmt.TaskName(taskRole, t.Index) + " failed" + textfmt.OnHost(a.Host) +
			" with " + textfmt.Shorten(outcome.CodeText()) + ": " + textfmt.OneLine(outcome.Diagnostics),
	}
}
