// Package record defines what is stored for one Framework: the object that users
// see, its Ledger, and its Aurora jobs.
package record

import (
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Record is all that is known of a Framework, apart from its history.
//
// What hangs off a status by pointer or map (a CompletionStatus, Queue, Updates, Probation, Kept, Ports, WaitingFor)
// is replaced, never changed, so copies may share it.
type Record struct {
	Framework spec.Framework
	// Tasks is nil until Pack has moved the tasks here from the Framework's status, as the policy does. It is by TaskRole.
	Tasks  map[string]*Tasks
	Ledger Ledger
	// Jobs are those that may still have, or come to have, an active task; oldest first.
	Jobs []*Job
	// Earlier is oldest first. Like the spec, it is written by submissions and not by steps.
	Earlier []Earlier
}

// Ledger is the private part of a Framework's status.
type Ledger struct {
	// JobCount numbers the jobs, so that no name is ever sent twice.
	JobCount int `json:"jobCount,omitempty"`
	// Endpoint is the host:port at which tasks were told to find the controller.
	Endpoint string `json:"endpoint,omitempty"`
	// Scheduler identifies the life of an ephemeral scheduler that the jobs were sent to.
	Scheduler string `json:"scheduler,omitempty"`
	// LostEnding is how an attempt ended after the backup that this Record comes from, as the kills of its tasks tell.
	LostEnding Ending `json:"lostEnding,omitzero"`
	// KeepsAllIn is the last Framework attempt that has taken over every success of the one before it, or 0.
	KeepsAllIn int `json:"keepsAllIn,omitempty"`
	// ReplaceSince is set while an update has tasks to kill, and waits until every job has been read since then.
	ReplaceSince time.Time `json:"replaceSince,omitzero"`
}

// Ending is the code of a Framework attempt.
type Ending struct {
	Attempt int `json:"attempt"`
	Code    int `json:"code"`
}

// Job is one Aurora job: consecutive tasks of one TaskRole.
type Job struct {
	// Number orders a Framework's jobs, and is part of Name.
	Number   int    `json:"number"`
	Name     string `json:"name"`
	TaskRole string `json:"taskRole"`
	// FirstIndex is the task index of instance 0.
	FirstIndex  int       `json:"firstIndex"`
	State       JobState  `json:"state"`
	RequestTime time.Time `json:"requestTime"`
	// TaskVersion is that of every task that Aurora runs in the job.
	TaskVersion spec.TaskVersion `json:"taskVersion,omitzero"`
	// Each is what one of its tasks reserves.
	Each spec.Share `json:"each"`
	// Instances has one InstanceState for each instance id.
	Instances string `json:"instances"`
	// KilledAt has, for each Killed instance, when Aurora accepted the kill.
	KilledAt map[int]time.Time `json:"killedAt,omitempty"`
	// WriteOffSeconds is the TaskRole's podGracefulDeletionTimeoutSec, kept for when the TaskRole is removed.
	WriteOffSeconds *int `json:"writeOffSeconds,omitempty"`
	// FoundFor is set for a job that was found at Aurora and not launched from this Record,
	// which is what a restored backup leads to. It is the Framework attempt that the job belongs to.
	FoundFor *int `json:"foundFor,omitempty"`
}

// JobState is what is known of a job's createJob.
type JobState string

const (
	// Requested has its name stored. createJob may or may not have been sent, and may yet land.
	Requested JobState = "Requested"
	// Fencing got no reply and was not found whole. A cron template is to be put on its key.
	Fencing JobState = "Fencing"
	// Fenced has that template, so createJob has landed or never will. The next read says which.
	Fenced JobState = "Fenced"
	// Unfenceable was refused the template. It is to be killed blind, as the best that can be done.
	Unfenceable JobState = "Unfenceable"
	// Swept has had that kill accepted. The next read says whether it had landed.
	Swept JobState = "Swept"
	// Abandoned was not found by that read. Its tasks have moved on, and whatever appears in it is killed.
	Abandoned JobState = "Abandoned"
	// Launched is known to have been created.
	Launched JobState = "Launched"
)

// InstanceState is what is known of one instance of a job.
type InstanceState = byte

const (
	// Owned belongs to its task, which follows whatever Aurora runs there.
	Owned InstanceState = 'o'
	// Doomed is to be killed. A kill may be on its way, so nothing is ever adopted there.
	Doomed InstanceState = 'd'
	// Killed has had a kill accepted, so Aurora will create nothing more there.
	Killed InstanceState = 'k'
	// WrittenOff is Killed, and no longer waited for.
	WrittenOff InstanceState = 'w'
	// Clear has nothing active and nothing to come.
	Clear InstanceState = '-'
	// Unclaimed is in a job that was found. It waits for its task to be due for a launch, and is then Owned.
	Unclaimed InstanceState = 'u'
	// Spare is Unclaimed and has ended by itself, so it can wait even while the spec has no use for it.
	Spare InstanceState = 's'
)

// Delta names the parts of a Record that have changed since it was last stored.
// The status without its tasks, and the Ledger, are always taken to have changed.
//
// Tasks that no longer exist are not listed. They are those of an earlier
// Framework attempt, those of a TaskRole that the status no longer has, and those
// past the last of their TaskRole's.
type Delta struct {
	Tasks       []TaskRef
	Jobs        []*Job
	RemovedJobs []string
	// Ended lists the attempts to add to the history.
	Ended spec.History
}

// TaskRef names a task of the current Framework attempt.
type TaskRef struct {
	TaskRole string
	Index    int
}
