package spec

import "time"

// Barrier holds every command back until every task is placed and has its images and files, and then tells each task
// where the others are. A TaskRole that waits for a dependency joins when that is met.
//
// Only the present attempt of a task passes. Tasks wait through a restart of the controller that keeps its address
// and is shorter than TimeoutSeconds.
type Barrier struct {
	// TimeoutSeconds is how long some tasks may be placed while others are not, and 600 when nil. The attempt then ends
	// with code 201, which frees what it holds. An outage of the scheduler starts the time again. A task that comes
	// after the gang has passed, and finds others missing for this long, exits with 201 by itself.
	TimeoutSeconds *int `json:"timeoutSeconds,omitempty"`
	// RetryUntilPassed retries a Transient failure of an attempt in which no command has
	// run, whatever the retry policies say. That counts against no limit.
	RetryUntilPassed bool `json:"retryUntilPassed,omitempty"`
}

// BarrierStatus is the barrier of one Framework attempt.
type BarrierStatus struct {
	// Missing counts the tasks that are not placed. Tasks pass while it and Preparing are 0.
	Missing int `json:"missing"`
	// Preparing counts those that are placed and have yet to ask, as while they pull an image.
	Preparing int `json:"preparing,omitempty"`
	// Deadline is set while the gang is partly placed and has not passed.
	Deadline time.Time `json:"deadline,omitzero"`
	// PassTime is when the gang was first whole. It is cleared when a TaskRole joins.
	PassTime time.Time `json:"passTime,omitzero"`
	// Passes counts the times that PassTime has been set. While it is 0, no command has run.
	Passes int `json:"passes,omitempty"`
}

// RestartScope says what runs again when a task's retry policy retries its failure.
type RestartScope string

const (
	// RestartTask retries the task alone. It is the default.
	RestartTask RestartScope = "Task"
	// RestartGang retries the whole Framework, for tasks that depend on each other's
	// addresses. However many tasks the incident takes down, it is charged once, by its first failure.
	RestartGang RestartScope = "Gang"
)

// Roster holds templates that the barrier fills in for a task from the hosts and ports of its gang. Nothing is
// escaped on the way out, and one task may get about 16 MiB. The six placeholders of a Task work in a template too,
// and {{with ROLE}} needs no index for a role of one task, which then cannot be scaled.
type Roster struct {
	// Env maps a variable to a template. The task's own Env takes precedence. A value that is too long for a variable
	// fails the task with code 210, since a program that lacks it might run alone and seem to succeed.
	Env map[string]string `json:"env,omitempty"`
	// Files maps a path in the sandbox to a template. A file that starts with #! is executable.
	Files map[string]string `json:"files,omitempty"`
}
