// Package report reads what a task's wrapper says through the health check, which
// is the only way from a process's exit code to the scheduler.
package report

import (
	"strings"
	"time"
)

// Files in a task's sandbox.
const (
	// File has two lines, and then padding. The first is the one that the health check
	// prints. The second is the same but for its log, which the first may leave out.
	File = ".substorm/report"
	// ExitFile says when the commands of a task that may decide its Framework's success have succeeded. See ParseExit.
	ExitFile = ".substorm/exit"
	// ActivityFile says in one line what a task is doing before its first command, such as "pulling IMAGE". It is empty or missing otherwise.
	ActivityFile = ".substorm/activity"
)

// EndProcess is the Thermos process that Substorm adds to clean up after a task. Users are not shown it.
const EndProcess = "substorm-end"

// Report is why the wrapper failed a task.
type Report struct {
	// Unhealthy means that the user's health check failed. Otherwise a process did.
	Unhealthy bool
	Process   string
	// ExitCode is the process's own if it is positive. A negative one is the completion code
	// of a failure that the wrapper itself found, and LogTail is then its explanation.
	// The exception is spec.CodeTimedOut, which comes with a Limit and the process's output.
	ExitCode int
	Limit    Limit
	// Time is when the process ended, by the agent's clock, or zero.
	Time time.Time
	// LogTail is the end of the process's or the check's output, as valid UTF-8.
	LogTail string
}

// notStartedMark begins the log of a wrapper that has given up on the controller. It is part of the
// format, like the names in a report's line, and tasks that are running depend on its spelling.
const notStartedMark = "substorm: not started: "

// NotStarted reports whether the wrapper gave up before it had started any command, and why.
func (r Report) NotStarted() (why string, gaveUp bool) {
	why, gaveUp = strings.CutPrefix(r.LogTail, notStartedMark)
	return strings.TrimSpace(why), gaveUp
}
