package framework

import (
	"context"
	"io"
	"iter"

	"github.com/substorm-dev/substorm/framework/internal/service"
)

type (
	// Event is one thing that Watch reports: its Type, the Framework, and for some types a Task or an Attempt.
	// The Framework is whole in an EventSnapshot, and otherwise a summary. Treat what an Event points to as read-only.
	Event = service.Event
	// EventType says what an Event reports. Ignore types that you do not know.
	EventType = service.EventType

	// TaskSelector picks attempts of a Framework's tasks by TaskRole, Index, FrameworkAttempt and Attempt.
	// The last two count from 0, and are the current ones when nil. The zero value is the current attempt of each task.
	TaskSelector = service.TaskSelector
	// LogQuery says what output to read. The zero value is all that the current attempt of each task has written so far.
	//
	//	TaskSelector, FirstTasks  narrow the tasks
	//	OnlyThisRun               leaves out those that a retry has kept
	//	Process, Stream           narrow their output
	//	AllAttempts               adds the earlier attempts
	//	Tail                      starts each stream this many lines from its end
	//	After                     resumes after the line with this Cursor
	//	Follow                    goes on, through retries, until nothing more can be written
	//	MarkEnds                  adds a LogLine with End set after each attempt that has ended
	LogQuery = service.LogQuery
	// LogOrigin names one attempt of a task by its TaskRole, Index, FrameworkAttempt and Attempt.
	LogOrigin = service.LogOrigin
	// LogLine is one line of output: a LogOrigin, the Process, the Stream and the Text, which is Partial if no newline
	// followed it. Text has the bytes as they were written, so clean it before it reaches a terminal.
	// Its Cursor is for LogQuery.After. End is set on the marks that LogQuery.MarkEnds asks for.
	LogLine = service.LogLine
	// LogError says why the output of one attempt could not be read, or not all of it. Its Err wraps
	// realis.ErrNotFound if the sandbox is gone, and realis.ErrUnavailable if the agent's observer is out of reach.
	LogError = service.LogError

	// TaskProcesses has the Processes of one attempt of a task, with its LogOrigin and Host. If they
	// could not be read it has an Error instead, whose ErrorCode is ErrorNotFound or ErrorClusterUnavailable.
	TaskProcesses = service.TaskProcesses
	// ProcessStatus has a process's Name, State and number of Runs, the StartTime and EndTime
	// of its latest run, and the ExitCode that its command gave when it last ended, or nil.
	// Its method Duration says how long that run has taken.
	ProcessStatus = service.ProcessStatus
	// ProcessState is where a process stands. Later versions may add states.
	ProcessState = service.ProcessState

	// Endpoint is where one healthy task can be reached: its LogOrigin, its Host, and its Ports by name.
	// Its method Address gives host:port for a port's name.
	Endpoint = service.Endpoint
	// EndpointChange has the endpoints that were Removed and Added. Apply Removed first, since a task that has moved is in both.
	EndpointChange = service.EndpointChange
)

const (
	// ProcessWaiting has not started its command: it waits for the task's launch, its image or files, or another process.
	ProcessWaiting = service.ProcessWaiting
	// ProcessRunning has a command that is running.
	ProcessRunning = service.ProcessRunning
	// ProcessRestarting is between two runs: a daemon after an exit with 0, or any process after a failure that MaxFailures allows.
	ProcessRestarting = service.ProcessRestarting
	// ProcessSucceeded has exited with 0, and will not run again.
	ProcessSucceeded = service.ProcessSucceeded
	// ProcessFailed has failed, or could not be set up, and will not run again.
	ProcessFailed = service.ProcessFailed
	// ProcessStopped was running when it was ended from outside, with its task or after the ordinary processes.
	ProcessStopped = service.ProcessStopped
	// ProcessSkipped never started, and its task's attempt is over.
	ProcessSkipped = service.ProcessSkipped
)

const (
	// EventSnapshot is the first event.
	EventSnapshot = service.EventSnapshot
	// EventTaskChanged has a task's new status.
	EventTaskChanged = service.EventTaskChanged
	// EventTaskAttemptEnded has a task's status at the end of an attempt: StateAttemptCompleted
	// if it has been granted a retry, and otherwise StateCompleted.
	EventTaskAttemptEnded = service.EventTaskAttemptEnded
	// EventAttemptEnded comes when the last task of a Framework attempt is gone.
	EventAttemptEnded = service.EventAttemptEnded
	// EventFrameworkChanged follows each batch of the other events, and any other change.
	EventFrameworkChanged = service.EventFrameworkChanged
)

// Watch reports a snapshot of a Framework and then its changes, until it is complete. Its controller may be in another
// process, and a slow reader holds nothing up. Such a reader skips statuses, but misses no attempt's end that the history keeps.
func (c *Controller) Watch(ctx context.Context, name string) iter.Seq2[Event, error] {
	return c.frameworks.Events(ctx, name)
}

// History returns a Framework's ended attempts and those of its tasks. It keeps the
// first and the last 100 Framework attempts, and within each as many for every task.
func (c *Controller) History(ctx context.Context, name string) (History, error) {
	return c.frameworks.History(ctx, name)
}

// TaskHistory is History with the attempts of only one task. Its cost does not grow with the number of tasks.
func (c *Controller) TaskHistory(ctx context.Context, name, taskRole string, index int) (History, error) {
	return c.frameworks.TaskHistory(ctx, name, taskRole, index)
}

// Logs reads the output of a Framework's tasks from the observers on their agents.
// After a [*LogError] the sequence goes on with the other tasks. Any other error ends it.
func (c *Controller) Logs(ctx context.Context, name string, q LogQuery) iter.Seq2[LogLine, error] {
	return c.frameworks.Logs(ctx, name, q)
}

// Fetch copies a file from a task's sandbox to w, and returns its length. The path is relative
// to the sandbox, and task must select exactly one. A file that is not there is a realis.ErrNotFound.
func (c *Controller) Fetch(ctx context.Context, name string, task TaskSelector, path string, w io.Writer) (int64, error) {
	return c.frameworks.Fetch(ctx, name, task, path, w)
}

// Processes returns the state, runs, times and exit code of each process of the selected attempts. It asks the observers
// on their agents, at most 8 at a time. An attempt that cannot be read has an Error of its own, and does not fail the call.
func (c *Controller) Processes(ctx context.Context, name string, tasks TaskSelector) ([]TaskProcesses, error) {
	return c.frameworks.Processes(ctx, name, tasks)
}

// Endpoints returns the healthy tasks of a TaskRole in index order, or for "" those of every TaskRole. It leaves out a task that
// has yet to pass its health check, is partitioned or is being ended. It knows what the Framework's controller last saw.
func (c *Controller) Endpoints(ctx context.Context, name, taskRole string) ([]Endpoint, error) {
	return c.frameworks.Endpoints(ctx, name, taskRole)
}

// WatchEndpoints gives what Endpoints would as a first change, even if that is nothing, and then
// each change to it. It ends when the Framework is complete, or with an error.
func (c *Controller) WatchEndpoints(ctx context.Context, name, taskRole string) iter.Seq2[EndpointChange, error] {
	return c.frameworks.WatchEndpoints(ctx, name, taskRole)
}

// Metrics returns what has been collected so far of the numbers that a Framework's primary task reports. It needs no Client.
func (c *Controller) Metrics(ctx context.Context, name string) (*MetricsStatus, error) {
	return c.frameworks.Metrics(ctx, name)
}

// WaitMetrics returns a Framework's metrics once all are in, which is after it is complete. It does not collect them.
func (c *Controller) WaitMetrics(ctx context.Context, name string) (*MetricsStatus, error) {
	return c.frameworks.WaitMetrics(ctx, name)
}

// MetricPoints gives the values of one metric in one attempt, in step order. An auroraTaskID of "" means the last attempt.
// A metric that has not been reported has no points, and an attempt that is not on record is an [ErrNoTask].
func (c *Controller) MetricPoints(ctx context.Context, name, auroraTaskID, metric string) iter.Seq2[MetricPoint, error] {
	return c.frameworks.MetricPoints(ctx, name, auroraTaskID, metric)
}
