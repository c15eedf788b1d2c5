package report

import (
	"strconv"
	"time"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// RunsFile is the file in a task's sandbox that has the Runs of a process. A task's only process has none
// if it starts at once and runs once, since Thermos and File then say as much.
func RunsFile(process string) string { return ".substorm/runs." + process }

// MaxRunsBytes is how much of a RunsFile holds its line.
const MaxRunsBytes = 256

// Runs is what the wrapper has noted of a process.
type Runs struct {
	// State is Waiting, Running, Restarting, Succeeded, Failed or Stopped.
	State string
	// Count is how often the command has been started. Start and End are those of the latest run, or zero.
	Count      int
	Start, End time.Time
	// ExitCode is that of the latest run which has ended, spec.CodeTimedOut, or nil.
	ExitCode *int
}

// A date without %N leaves an N in place of the fraction.
const timePattern = `(?:-|(\d{1,11})(?:[.,](?:(\d{1,9})|N))?)`

var runsPattern = lazy.Regexp(
	`^(Waiting|Running|Restarting|Succeeded|Failed|Stopped) (\d{1,9}) ` + timePattern + ` ` + timePattern + ` (-?\d{0,3})\n`)

// ParseRuns returns the Runs in the content of a RunsFile, or nil if it has none.
func ParseRuns(content []byte) *Runs {
	parts := runsPattern().FindStringSubmatch(string(content))
	if parts == nil {
		return nil
	}
	r := &Runs{State: parts[1], Count: int(number(parts[2]))}
	if parts[3] != "" {
		r.Start = moment(parts[3], parts[4])
	}
	if parts[5] != "" {
		r.End = moment(parts[5], parts[6])
	}
	if code, err := strconv.Atoi(parts[7]); err == nil {
		r.ExitCode = &code
	}
	return r
}
