package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// startsWithin is how long a task can be RUNNING before its first container fails to start.
const startsWithin = time.Minute

// failedToLaunch reports whether a failure that the wrapper found came before any of the task's commands.
func failedToLaunch(ended *realis.TaskState, said report.Report, task *spec.Task) bool {
	running := slices.IndexFunc(ended.Events, func(e realis.TaskEvent) bool { return e.Status == realis.StatusRunning })
	if running >= 0 && lastEvent(ended).Time.Sub(ended.Events[running].Time) >= startsWithin {
		return false
	}
	switch said.ExitCode {
	case spec.CodeImageNotFound, spec.CodeImagePullRefused, spec.CodeImagePullFailed, spec.CodeNoContainerRuntime, spec.CodeFetchFailed:
		return running < 0 || !followsAnother(task, said.Process) // whichever process comes first sees to these for all
	case spec.CodeContainerNotStarted, spec.CodeVolumeMissing, spec.CodeSetupFailed:
		return !followsAnother(task, said.Process)
	}
	return false
}

// followsAnother reports whether a process starts only after another has run.
func followsAnother(task *spec.Task, name string) bool {
	i := slices.IndexFunc(task.Processes, func(p spec.Process) bool { return p.Name == name })
	switch {
	case i < 0:
		return false
	case task.Processes[i].Final:
		return true
	case task.Order != nil:
		return slices.ContainsFunc(task.Order, func(chain []string) bool { return slices.Index(chain, name) > 0 })
	}
	isOrdinary := func(p spec.Process) bool { return !p.Final && !p.Daemon && !p.Ephemeral }
	return isOrdinary(task.Processes[i]) && slices.ContainsFunc(task.Processes[:i], isOrdinary)
}

// countLaunchFailure adds those that came just before it to a failure to launch. A task's first attempt goes on from its Framework's.
func (s *step) countLaunchFailure(t task, outcome *spec.CompletionStatus) {
	if outcome.LaunchFailures == 0 {
		return
	}
	if t.AttemptStatus.ID == 0 {
		outcome.LaunchFailures += s.status.RetryPolicyStatus.LaunchFailures
	} else {
		outcome.LaunchFailures += t.RetryPolicyStatus.LaunchFailures
	}
	if outcome.LaunchFailures >= spec.MaxLaunchFailures {
		outcome.Diagnostics = fmt.Sprintf("it failed to start %d times in a row, and is not tried again: %s", outcome.LaunchFailures, outcome.Diagnostics)
	}
}
