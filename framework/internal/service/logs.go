package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/loops"
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// LogQuery says what output to read. The zero value is all that the current attempt
// of each task has written so far.
type LogQuery struct {
	TaskSelector
	// AllAttempts takes in the earlier attempts too, wherever the TaskSelector names none.
	AllAttempts bool `json:"allAttempts,omitempty"`
	// FirstTasks, if positive, leaves out the tasks with this index or a higher one.
	FirstTasks int `json:"firstTasks,omitempty"`
	// OnlyThisRun leaves out the tasks that a retry has kept from an earlier run.
	OnlyThisRun bool `json:"onlyThisRun,omitempty"`

	// Process and Stream narrow the output when they are set.
	Process string        `json:"process,omitempty"`
	Stream  realis.Stream `json:"stream,omitempty"`
	// Tail, if positive, starts each stream of each process this many lines from the
	// end of its latest run. Tasks that start later are read whole.
	Tail int `json:"tail,omitempty"`
	// After is the Cursor of a line. The output goes on from there, through all attempts that have begun since.
	// The query must select what that line's did. Follow and MarkEnds may differ, and the first query's Tail holds.
	After string `json:"after,omitempty"`

	// Follow goes on, through retries, until nothing more can be selected or written.
	Follow bool `json:"follow,omitempty"`
	// MarkEnds adds a LogLine with End set after the output of each attempt that has ended.
	MarkEnds bool `json:"markEnds,omitempty"`
	// NoCursors leaves each line's Cursor empty, which is faster for a reader that will not resume.
	NoCursors bool `json:"noCursors,omitempty"`
}

// LogOrigin names one attempt of a task.
type LogOrigin struct {
	TaskRole         string `json:"taskRole"`
	Index            int    `json:"index"`
	FrameworkAttempt int    `json:"frameworkAttempt"`
	Attempt          int    `json:"attempt"`
}

// LogLine is one line of a process's output.
type LogLine struct {
	LogOrigin
	Process string        `json:"process"`
	Stream  realis.Stream `json:"stream"`
	// Text has the bytes as they were written, without the newline. Clean it before it reaches a terminal.
	Text string `json:"text"`
	// Partial says that no newline followed Text: the output ends there for now, the
	// line is longer than 256 KiB, or a carriage return redraws it.
	Partial bool `json:"partial,omitempty"`
	// End is the mark that LogQuery.MarkEnds asks for. It has only a LogOrigin and a Cursor.
	End bool `json:"end,omitempty"`
	// Cursor is for LogQuery.After, in any process. It is opaque, safe in a URL, and never expires. It has about
	// 100 bytes, and 10 more for each running task that has written. Successive lines share that memory.
	Cursor string `json:"cursor,omitempty"`
}

// LogError says why the output of one attempt could not be read, or not all of it.
type LogError struct {
	LogOrigin
	// Err wraps realis.ErrNotFound if the sandbox is gone or a log has been cut, realis.ErrUnavailable if
	// the agent's observer is out of reach, and ErrNoTask if a query resumes after the history has dropped the attempt.
	Err error
}

func (e *LogError) Error() string {
	return fmt.Sprintf("the output of %s[%d]: %v", e.TaskRole, e.Index, e.Err)
}

func (e *LogError) Unwrap() error { return e.Err }

// Logs reads the output of a Framework's tasks from the observers on their agents.
// It gives one attempt after another and, within each, a process's standard output
// before its standard error. With Follow it then gives new lines as it finds them.
// Like Fetch, it waits a few seconds for an observer that has yet to learn of a new task.
//
// After a [*LogError] the sequence goes on with the other tasks. Any other error ends it.
//
// However many tasks there are, Logs has at most 8 requests under way, holds a few
// megabytes of output, and looks at no more than 128 running tasks a second. Output
// stays in the sandboxes, so a slow reader loses none.
func (s *Service) Logs(ctx context.Context, name string, q LogQuery) iter.Seq2[LogLine, error] {
	return ReadLogs(ctx, s, name, q, false)
}

// ReadLogs is Logs that can give the lines which are read together as one, with newlines between them and the last one's Partial and Cursor.
func ReadLogs(ctx context.Context, s *Service, name string, q LogQuery, joined bool) iter.Seq2[LogLine, error] {
	return func(yield func(LogLine, error) bool) {
		if err := s.logs(ctx, name, q, joined, yield); err != nil && !errors.Is(err, ErrReaderLeft) {
			yield(LogLine{}, About(s, name, err))
		}
	}
}

// Fetch copies a file from a task's sandbox to w, and returns its length. The path is
// relative to the sandbox, and task must select exactly one. A file that is not
// there is a realis.ErrNotFound.
func (s *Service) Fetch(ctx context.Context, name string, task TaskSelector, path string, w io.Writer) (int64, error) {
	sandbox, err := s.sandboxOf(ctx, name, task)
	if err != nil {
		return 0, About(s, name, err)
	}
	n, err := sandbox.Download(ctx, path, w)
	return n, About(s, name, err)
}

func (s *Service) sandboxOf(ctx context.Context, name string, task TaskSelector) (realis.Sandbox, error) {
	f, err := s.snapshotFor(ctx, name, task)
	if err == nil {
		err = s.checkReadable(f)
	}
	if err != nil {
		return realis.Sandbox{}, err
	}
	attempts, err := s.selectAttempts(ctx, f, LogQuery{TaskSelector: task})
	switch {
	case err != nil:
		return realis.Sandbox{}, err
	case len(attempts) > 1:
		return realis.Sandbox{}, fmt.Errorf("%w: %d, from %s[%d] on",
			ErrSeveralTasks, len(attempts), attempts[0].TaskRole, attempts[0].Index)
	case len(attempts) == 0 || !attempts[0].placed():
		return realis.Sandbox{}, fmt.Errorf("%w: it has not been placed on an agent, so it has no sandbox", ErrNoTask)
	}
	only := attempts[0]
	sandbox := s.config.Client.Sandbox(only.host, only.taskID)
	if only.mayBeUnobserved() {
		_, err = only.listProcesses(ctx, sandbox, true)
	}
	return sandbox, err
}

// checkReadable refuses a Framework whose sandboxes the Client cannot be asked for.
func (s *Service) checkReadable(f *spec.Framework) error {
	if s.config.Client == nil {
		return loops.ErrNoClient
	}
	return engine.CheckCluster(f.Metadata.Cluster, s.config.Cluster)
}

func (q LogQuery) check(f *spec.Framework) error {
	if stream := cmp.Or(q.Stream, realis.Stdout); stream != realis.Stdout && stream != realis.Stderr {
		return fmt.Errorf("%w: the stream is %q; it must be %s or %s", realis.ErrInvalid, q.Stream, realis.Stdout, realis.Stderr)
	}
	if q.Process == "" {
		return nil
	}
	var names []string
	for _, role := range f.Spec.TaskRoles {
		if q.TaskRole != "" && role.Name != q.TaskRole {
			continue
		}
		for _, p := range taskspec.Processes(&role.Task) {
			if p.Name == q.Process {
				return nil
			}
			names = append(names, p.Name)
		}
	}
	if names == nil { // the TaskRole has left the spec, or was never in it
		return nil
	}
	return fmt.Errorf("%w: none has a process %q, only %s", ErrNoTask, q.Process, listNames(names))
}
