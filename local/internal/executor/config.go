package executor

import (
	"context"
	"log/slog"
	"time"
)

// Config describes an [Agent]. Only WorkDir is required.
type Config struct {
	// WorkDir holds one directory for each task. It is created if missing.
	WorkDir string
	// Path is the PATH of every task. The default is the host process's.
	Path string
	// IgnoreImages gives every process SUBSTORM_IGNORE_IMAGES=1, and lets a task that HasImage start.
	IgnoreImages bool
	// Exec, if set, stands in for bash, and returns the exit code. Its context ends in place of SIGKILL. The agent
	// then opens no socket and starts no process: it fetches nothing, measures nothing, and HTTP checks pass.
	Exec func(context.Context, Command) int
	// Timing shortens Thermos's long waits.
	Timing Timing
	// Logger receives the agent's own diagnostics. The default discards them.
	Logger *slog.Logger
}

// Timing holds the waits that tests may shorten. A zero field has the real value.
type Timing struct {
	// LifecycleTimeout (1 s) is how long a task has to answer a request to quit.
	LifecycleTimeout time.Duration

	// KillBudget is the time that SIGTERM and the final processes share after a
	// kill, a failed health check or a disk overrun. The default is 60 s.
	KillBudget time.Duration
	// DiskInterval is the time between measurements of a sandbox. The default is 60 s.
	DiskInterval time.Duration
	// QuotaInterval is the time between Mesos's own measurements. The default is 15 s.
	QuotaInterval time.Duration
	// FetchTimeout is how long the fetcher may take. The default is 60 s.
	FetchTimeout time.Duration
	// MemoryInterval is the time between samples of all tasks' memory. The default is 1 s.
	MemoryInterval time.Duration
	// Second is how long one second of a document's pauses lasts: min_duration,
	// the time between health checks, the HTTP lifecycle's waits, and the minute
	// before a command that cannot start is tried again. Deadlines on real work
	// (finalization_wait, a check's timeout) are never scaled.
	Second time.Duration
}

// Task is what the scheduler assigns to an agent.
type Task struct {
	// ID is the task id. It names the task's directory, so it must be one path element.
	ID string
	// Role, Environment and JobName are the job key.
	Role, Environment, JobName string
	// Hostname is the agent's name, the value of {{mesos.hostname}}.
	Hostname string
	// Instance is the value of {{mesos.instance}}.
	Instance int
	// Ports are the assigned ports by name.
	Ports map[string]int
	// Data is the executor document, exactly as submitted.
	Data string
	// RAM and Disk are the limits in bytes that Mesos would enforce; 0 means none.
	RAM, Disk int64
	// HasImage means that Mesos is to mount an image for the task.
	HasImage bool
	// Fetch lists what the Mesos fetcher puts in the executor's directory first.
	Fetch []URI
}

// URI is one resource for the Mesos fetcher.
type URI struct {
	// Value is an absolute path, or a file, http or https URI.
	Value string
	// Extract unpacks the file if its name is that of an archive.
	Extract bool
	// OutputFile, if set, is the relative name to store the file under.
	OutputFile string
}

// State is a task's state as Mesos knows it.
type State int

const (
	// Starting means that the executor has the task.
	Starting State = iota + 1
	// Running means that the processes are up and any health check has passed.
	Running
	// Finished means that the task succeeded.
	Finished
	// Failed means that the task, its document or its executor failed.
	Failed
	// Killed means that the task ended because it was told to.
	Killed
	// Lost means that Thermos's runner died under the task.
	Lost
)

// Terminal reports whether s is the last state of a task.
func (s State) Terminal() bool { return s >= Finished }

// String returns Mesos's name for the state, such as TASK_RUNNING.
func (s State) String() string {
	if s < Starting || s > Lost {
		return "TASK_UNKNOWN"
	}
	return [...]string{"TASK_STARTING", "TASK_RUNNING", "TASK_FINISHED", "TASK_FAILED", "TASK_KILLED", "TASK_LOST"}[s-Starting]
}

// Status is one status update. Message is empty where Thermos sends none.
type Status struct {
	State   State
	Message string
}
