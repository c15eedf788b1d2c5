package realis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"
)

// LogQuery chooses among a task's output. The zero value is both streams of each process's latest run.
type LogQuery struct {
	Process string
	Stream  Stream

	// Tail, if positive, starts that many lines from the end of each stream, and at most 1 MiB from it.
	Tail int

	// Follow goes on until the task ends, with later runs and processes too.
	Follow bool
}

// LogLine is a line of a task's output, without its newline. One of over 1 MiB comes in pieces.
type LogLine struct {
	TaskID   string `json:"taskId"`
	Instance int    `json:"instance"`
	Process  string `json:"process"`
	Stream   Stream `json:"stream"`
	Text     string `json:"text"`
}

// TaskLogs passes a placed Thermos task's output to emit, one call at a time. It gives the observer
// some seconds to learn of a new task, and fails with [ErrNotFound] if there is no such task or process.
func (c *Client) TaskLogs(ctx context.Context, task Task, q LogQuery, emit func(LogLine) error) error {
	if err := (Log{Process: cmp.Or(q.Process, "any"), Stream: q.Stream}).check(); err != nil {
		return err
	}
	r := logReader{sandbox: c.Sandbox(task.Host, task.ID), task: task, query: q, emit: emit}
	if task.Host == "" {
		return r.sandbox.unplaced()
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var followers sync.WaitGroup
	err := r.eachLog(ctx, func(log Log) {
		read := func() {
			if err := r.copy(ctx, log); err != nil {
				fail(err)
			}
		}
		if q.Follow {
			followers.Go(read)
		} else {
			read()
		}
	})
	if err != nil {
		fail(err)
	}
	followers.Wait()
	return context.Cause(ctx)
}

type logReader struct {
	sandbox Sandbox
	task    Task
	query   LogQuery

	emitting sync.Mutex
	emit     func(LogLine) error
}

// eachLog visits each chosen log once, as its process appears.
func (r *logReader) eachLog(ctx context.Context, visit func(Log)) error {
	c, q := r.sandbox.client, r.query
	visited := map[string]bool{}
	ended, changed := r.task.Status.Terminal(), r.task.LastEvent().Time
	for {
		processes, err := r.sandbox.Processes(ctx)
		if err != nil && (!errors.Is(err, ErrNotFound) || errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		for _, p := range processes {
			if visited[p.Name] || (q.Process != "" && q.Process != p.Name) {
				continue
			}
			visited[p.Name] = true
			for _, stream := range []Stream{Stdout, Stderr} {
				if q.Stream == "" || q.Stream == stream {
					visit(Log{p.Name, stream, p.Run})
				}
			}
		}
		awaited := q.Follow && !ended
		lagging := err != nil && time.Since(changed).Abs() < observerLag
		switch {
		case awaited || lagging:
		case err == nil && len(visited) == 0:
			_, err = r.sandbox.process(ctx, q.Process) // which names those that there are
			return err
		default:
			return err
		}
		if err := c.sleep(ctx, c.config.PollInterval, nil); err != nil {
			return err
		}
		if awaited {
			if ended, err = r.sandbox.taskEnded(ctx); err != nil {
				return err
			}
			changed = time.Now()
		}
	}
}

func (r *logReader) copy(ctx context.Context, log Log) error {
	w := &lineWriter{emit: func(text string) error {
		r.emitting.Lock()
		defer r.emitting.Unlock()
		return r.emit(LogLine{r.task.ID, r.task.Instance, log.Process, log.Stream, text})
	}}
	offset, err := r.copyTail(ctx, log, w)
	switch {
	case err != nil && !errors.Is(err, ErrNotFound):
	case r.query.Follow:
		err = r.sandbox.FollowLog(ctx, log, offset, w)
	case r.query.Tail <= 0:
		_, err = r.sandbox.Download(ctx, log.path(), w)
	}
	if errors.Is(err, ErrNotFound) {
		err = nil // A process may log to the console, or nowhere.
	}
	return cmp.Or(err, w.flush())
}

// copyTail returns the offset at which to go on.
func (r *logReader) copyTail(ctx context.Context, log Log, w io.Writer) (int64, error) {
	if r.query.Tail <= 0 {
		return 0, nil
	}
	chunk, err := r.sandbox.ReadLog(ctx, log, -defaultChunk, 0)
	if err != nil {
		return 0, err
	}
	lines := slices.Collect(bytes.Lines(chunk.Data))
	_, err = w.Write(slices.Concat(lines[max(0, len(lines)-r.query.Tail):]...))
	return chunk.Next(), err
}

// A lineWriter cuts what is written to it into lines.
type lineWriter struct {
	emit func(string) error
	rest []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		w.rest = append(w.rest, piece...)
		if piece[len(piece)-1] != '\n' && len(w.rest) < defaultChunk {
			continue
		}
		if err := w.flush(); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() error {
	if len(w.rest) == 0 {
		return nil
	}
	line := string(bytes.TrimSuffix(w.rest, []byte("\n")))
	w.rest = w.rest[:0]
	return w.emit(line)
}
