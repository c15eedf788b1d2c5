package spec

import (
	"slices"
	"time"
)

// State is where a Framework or a task stands. Success and failure are not
// states; they are in CompletionStatus.
type State string

const (
	// StateAttemptCreationPending has nothing at Aurora. It ends when what it waits
	// for is there: a start, a dependency, or a scheduler that answers.
	StateAttemptCreationPending State = "AttemptCreationPending"
	// StateAttemptCreationRequested has a job's name stored and perhaps sent. It ends
	// when Aurora shows the task, refuses the job, or is known never to create it.
	StateAttemptCreationRequested State = "AttemptCreationRequested"
	// StateAttemptPreparing is known to Aurora and has not run yet.
	StateAttemptPreparing State = "AttemptPreparing"
	// StateAttemptRunning has been seen running. A Framework is in it once any task has run.
	StateAttemptRunning State = "AttemptRunning"
	// StateAttemptDeletionPending has something left to kill. It has its outcome, unless it is a task that is being replaced.
	StateAttemptDeletionPending State = "AttemptDeletionPending"
	// StateAttemptDeletionRequested has had the kill accepted by Aurora.
	StateAttemptDeletionRequested State = "AttemptDeletionRequested"
	// StateAttemptDeleting has been seen dying. It ends when Aurora shows nothing active.
	StateAttemptDeleting State = "AttemptDeleting"
	// StateAttemptCompleted has been granted a retry. It ends when the delay is over
	// and Aurora shows nothing of the attempt active.
	StateAttemptCompleted State = "AttemptCompleted"
	// StateQueued is a Framework with no tasks that waits for its queue to admit it.
	StateQueued State = "Queued"
	// StateSuspended is a Framework with no tasks that waits to be resumed.
	StateSuspended State = "Suspended"
	// StateCompleted is final.
	StateCompleted State = "Completed"
)

// FrameworkStatus is what has become of a Framework.
type FrameworkStatus struct {
	State          State     `json:"state"`
	TransitionTime time.Time `json:"transitionTime,omitzero"`
	// StartTime is when the Framework was started or last resumed.
	StartTime      time.Time `json:"startTime,omitzero"`
	CompletionTime time.Time `json:"completionTime,omitzero"`
	// ObservedGeneration is the Metadata.Generation that this status answers.
	ObservedGeneration int64             `json:"observedGeneration,omitempty"`
	RetryPolicyStatus  RetryPolicyStatus `json:"retryPolicyStatus"`
	// RestartCount is the retries granted to all tasks and attempts, which BackoffLimit bounds.
	RestartCount int `json:"restartCount"`
	// IgnoredCount is those among them that ActionIgnore has granted, which BackoffLimit leaves out.
	IgnoredCount int `json:"ignoredCount,omitempty"`
	// CalledOffCount is those among them that never began, because the task was no longer wanted.
	CalledOffCount int `json:"calledOffCount,omitempty"`
	// UnretriedCount is the failures that were not retried, which BackoffLimit adds under BackoffFailures.
	UnretriedCount int                    `json:"unretriedCount,omitempty"`
	AttemptStatus  FrameworkAttemptStatus `json:"attemptStatus"`
	// Updates has the latest update of each TaskRole that has had one.
	Updates []UpdateStatus `json:"updates,omitempty"`
	// Queue is set for a Framework that goes through the queues.
	Queue *QueueStatus `json:"queue,omitempty"`
	// StopReason is the reason that came with the first request to stop it, if one did.
	StopReason string `json:"stopReason,omitempty"`
	// StoppedBy is the user who made that request.
	StoppedBy string `json:"stoppedBy,omitempty"`
	// Paused says why the controller cannot act, such as a scheduler that does not answer.
	Paused string `json:"paused,omitempty"`
	// Controller describes the live controller that drives the Framework. It is
	// empty when there is none, and the rest of the status may then be out of date.
	Controller string `json:"controller,omitempty"`
}

// Succeeded reports whether the Framework is complete and its last attempt succeeded.
func (s *FrameworkStatus) Succeeded() bool {
	return s.State == StateCompleted && s.AttemptStatus.CompletionStatus.Succeeded()
}

// RetryPolicyStatus counts the retries of a Framework or a task.
type RetryPolicyStatus struct {
	// TotalRetriedCount equals the current attempt's ID.
	TotalRetriedCount int `json:"totalRetriedCount"`
	// AccountableRetriedCount is the retries that count against MaxRetryCount.
	AccountableRetriedCount int `json:"accountableRetriedCount"`
	// LaunchFailures is that of the outcome which was last retried.
	LaunchFailures int `json:"launchFailures,omitempty"`
	// RetryDelaySec, RetryTime and RetryAccountable describe a retry that has been
	// granted and has not begun: its wait, the end of that wait, and whether it will count.
	RetryDelaySec    float64   `json:"retryDelaySec,omitempty"`
	RetryTime        time.Time `json:"retryTime,omitzero"`
	RetryAccountable bool      `json:"retryAccountable,omitempty"`
	// OverBackoffLimit marks a task whose retry BackoffLimit has refused, until that has ended the Framework attempt.
	OverBackoffLimit bool `json:"overBackoffLimit,omitempty"`
}

// FrameworkAttemptStatus is one attempt of a Framework.
type FrameworkAttemptStatus struct {
	ID               int               `json:"id"`
	StartTime        time.Time         `json:"startTime,omitzero"`
	RunTime          time.Time         `json:"runTime,omitzero"`
	CompletionTime   time.Time         `json:"completionTime,omitzero"`
	CompletionStatus *CompletionStatus `json:"completionStatus,omitempty"`
	Barrier          *BarrierStatus    `json:"barrier,omitempty"`
	TaskRoleStatuses []TaskRoleStatus  `json:"taskRoleStatuses,omitempty"`
	// Finishing is set once the deciding tasks have succeeded, in a Framework that then waits for others or for news of them.
	Finishing *FinishingStatus `json:"finishing,omitempty"`
	// StartGeneration is the Metadata.Generation at StartTime.
	StartGeneration int64 `json:"startGeneration,omitempty"`
}

// FinishingStatus is the last part of an attempt whose deciding tasks have succeeded.
type FinishingStatus struct {
	// Trigger names the last of them, and StartTime is when it succeeded.
	Trigger   Trigger   `json:"trigger"`
	StartTime time.Time `json:"startTime"`
	// Deadline is when the tasks that are waited for are cut off.
	Deadline time.Time `json:"deadline"`
	// StopTime is when the tasks that are not waited for were stopped, if any was running.
	StopTime time.Time `json:"stopTime,omitzero"`
}

// Reservations returns what an attempt that has succeeded says of tasks that were cut off or forgiven, or "".
func (a *FrameworkAttemptStatus) Reservations() string {
	if a.Finishing == nil || !a.CompletionStatus.Succeeded() {
		return ""
	}
	return a.CompletionStatus.Diagnostics
}

// WithoutTasks returns a copy whose TaskRoleStatuses have no TaskStatuses, as those of a summary do. It shares all else.
func (a FrameworkAttemptStatus) WithoutTasks() FrameworkAttemptStatus {
	a.TaskRoleStatuses = slices.Clone(a.TaskRoleStatuses)
	for i := range a.TaskRoleStatuses {
		a.TaskRoleStatuses[i].TaskStatuses = nil
	}
	return a
}

// TaskRole returns the status of the TaskRole of that name, or nil.
func (a *FrameworkAttemptStatus) TaskRole(name string) *TaskRoleStatus {
	for i := range a.TaskRoleStatuses {
		if a.TaskRoleStatuses[i].Name == name {
			return &a.TaskRoleStatuses[i]
		}
	}
	return nil
}

// TaskRoleStatus is a TaskRole within one Framework attempt.
type TaskRoleStatus struct {
	Name   string     `json:"name"`
	Counts TaskCounts `json:"counts"`
	// Array is set for a TaskRole that has a Parallelism.
	Array *ArrayStatus `json:"array,omitempty"`
	// WaitingFor lists the dependencies that still hold the TaskRole back.
	WaitingFor []Dependency `json:"waitingFor,omitempty"`
	// WorkDigest identifies what the tasks were asked to do, in a TaskRole that keeps its successes or has those of an earlier run.
	WorkDigest string `json:"workDigest,omitempty"`
	// TaskVersions counts the tasks by the spec that they run or ran, oldest first. It leaves
	// out those that wait for a launch or a retry, and those that have been scaled away.
	TaskVersions []TaskVersionCount `json:"taskVersions,omitempty"`
	// TaskStatuses is in index order, with no gaps. Summaries leave it out, and GetNotable leaves out some of it.
	TaskStatuses []TaskStatus `json:"taskStatuses,omitempty"`
}

// TaskCounts sorts a TaskRole's tasks; each is in one count.
type TaskCounts struct {
	// Pending tasks wait to be launched, placed or started.
	Pending int `json:"pending"`
	Running int `json:"running"`
	// Retrying tasks wait for their next attempt.
	Retrying int `json:"retrying"`
	// Stopping tasks are being killed by the controller, and Stopped ones have been.
	Stopping  int `json:"stopping"`
	Stopped   int `json:"stopped"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
}

// Total returns the number of tasks.
func (c TaskCounts) Total() int {
	return c.Pending + c.Running + c.Retrying + c.Stopping + c.Stopped + c.Succeeded + c.Failed
}

// TaskStatus is one task within a Framework attempt.
type TaskStatus struct {
	Index int `json:"index"`
	// Generation is the Metadata.Generation that added the task. It tells apart
	// tasks that have had the same index, and is 0 for one that is kept from an earlier run.
	Generation     int64     `json:"generation"`
	State          State     `json:"state"`
	TransitionTime time.Time `json:"transitionTime,omitzero"`
	// DeletionPending marks a task that has been scaled away. It counts for nothing.
	DeletionPending   bool              `json:"deletionPending,omitempty"`
	RetryPolicyStatus RetryPolicyStatus `json:"retryPolicyStatus"`
	AttemptStatus     TaskAttemptStatus `json:"attemptStatus"`
	// Forgiven marks a failure that does not count, because it came of the deciding tasks' having ended or no longer mattered.
	Forgiven bool `json:"forgiven,omitempty"`
	// Kept is set for a task that succeeded earlier, or failed for good under FailAtEnd, and is not run again. The rest of its status is from then.
	Kept *Kept `json:"kept,omitempty"`
	// RestartPending marks a task that a restart has yet to launch again.
	RestartPending bool `json:"restartPending,omitempty"`
	// Probation is set while a task that an update has launched has yet to prove healthy.
	Probation *Probation `json:"probation,omitempty"`
}

// Healthy reports whether the task is running, has passed its health check if it has one, and is
// neither partitioned nor being ended, by the controller or by Aurora.
func (t *TaskStatus) Healthy() bool {
	return t.State == StateAttemptRunning && t.AttemptStatus.AuroraStatus == "RUNNING"
}

// Notable reports whether a task may help to explain why its Framework waits or has failed. That is so of every
// task but those that wait for their launch, are healthy, have succeeded, or were called off as the attempt ended.
func (t *TaskStatus) Notable() bool {
	// The store lists the notable tasks, so a change here needs a new stored format.
	if outcome := t.AttemptStatus.CompletionStatus; t.State == StateCompleted {
		return outcome.Failed() && outcome.Code != CodeAttemptCompleted
	}
	return t.State != StateAttemptCreationPending && !t.Healthy()
}

// Kept says where a kept task ran.
type Kept struct {
	// Run is the number of the run, if that is an earlier one.
	Run                int `json:"run,omitempty"`
	FrameworkAttemptID int `json:"frameworkAttemptId"`
}

// TaskAttemptStatus is one attempt of a task, and so at most one Aurora task.
type TaskAttemptStatus struct {
	ID int `json:"id"`
	// StartTime is when Aurora created the task, by the scheduler's clock.
	StartTime      time.Time `json:"startTime,omitzero"`
	RunTime        time.Time `json:"runTime,omitzero"`
	CompletionTime time.Time `json:"completionTime,omitzero"`

	// TaskVersion is set at the launch. An attempt that the first release launched has none.
	// One that a retry has kept has the version of that run's first spec, which asks for the same work.
	TaskVersion TaskVersion `json:"taskVersion,omitzero"`
	// AuroraJob is the job's name, under the Framework's Aurora role and environment.
	AuroraJob      string `json:"auroraJob,omitempty"`
	AuroraInstance int    `json:"auroraInstance,omitempty"`
	AuroraTaskID   string `json:"auroraTaskId,omitempty"`
	// AuroraStatus is the task's last seen status, such as PENDING or PARTITIONED.
	AuroraStatus string `json:"auroraStatus,omitempty"`
	// PendingReason is the scheduler's reason for not having placed the task.
	PendingReason string         `json:"pendingReason,omitempty"`
	Host          string         `json:"host,omitempty"`
	Ports         map[string]int `json:"ports,omitempty"`
	// Activity is what a task that is slow to start was last seen doing, such as "pulling IMAGE".
	// Only a Framework's first 16 such tasks have one.
	Activity string `json:"activity,omitempty"`
	// ArrivalTime is when the task, with its images and files in place, first asked the barrier.
	ArrivalTime time.Time `json:"arrivalTime,omitzero"`
	// ExitTime is when the task's commands ended, by its agent's clock. It is known only where an outcome may depend on it.
	ExitTime time.Time `json:"exitTime,omitzero"`
	// WriteOffTime is when a task that is PARTITIONED will count as lost. It is zero if there is no limit.
	WriteOffTime time.Time `json:"writeOffTime,omitzero"`

	// CompletionStatus is the outcome. In Go, tasks that ended alike may share one, so copy it before you change it.
	CompletionStatus *CompletionStatus `json:"completionStatus,omitempty"`
}

// History is the attempts of a Framework that have ended, each list oldest first.
type History struct {
	// Attempts are summaries: their TaskRoleStatuses have no TaskStatuses.
	Attempts []FrameworkAttemptStatus `json:"attempts"`
	Tasks    []TaskAttempt            `json:"tasks"`
}

// TaskAttempt is a task's status at the end of one of its attempts.
type TaskAttempt struct {
	FrameworkAttemptID int    `json:"frameworkAttemptId"`
	TaskRoleName       string `json:"taskRoleName"`
	TaskStatus
}

// Retries returns how many retries have been made, or are waited for.
func (s *FrameworkStatus) Retries() int { return s.RestartCount - s.CalledOffCount }
