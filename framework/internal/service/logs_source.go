package service

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/realis"
)

const (
	logChunkBytes = 256 << 10
	// maxFollowedBytes is how much of one stream a visit reads while the task runs, so that the others get their turn.
	maxFollowedBytes  = 16 * logChunkBytes
	logRequestTimeout = 10 * time.Second
)

var logStreams = [...]realis.Stream{realis.Stdout, realis.Stderr}

// logSource is a position in the output of one attempt. It holds no output: an
// unfinished line is read again at the next visit.
type logSource struct {
	sighting
	// last is set when the next visit is to take all that is there.
	last bool
	// tail applies to the processes that the first visit finds.
	tail      int
	processes map[string]*logCursor

	err      error // of the latest visit
	reported bool
	pause    time.Duration
	next     time.Time
}

// logCursor is a position in the runs of one process.
type logCursor struct {
	run     int
	offsets [len(logStreams)]int64
	// drained is set once the run has ended and has been read.
	drained bool
}

// logChunk is some lines of one stream. Only the last may lack its newline.
type logChunk struct {
	process string
	stream  realis.Stream
	data    []byte
}

func (c logChunk) lines(origin LogOrigin) iter.Seq[LogLine] {
	return func(yield func(LogLine) bool) {
		for line := range bytes.Lines(c.data) {
			text, whole := strings.CutSuffix(string(line), "\n")
			if !yield(LogLine{LogOrigin: origin, Process: c.process, Stream: c.stream, Text: text, Partial: !whole}) {
				return
			}
		}
	}
}

// listProcesses asks the task's observer. If patient, it waits for one that is late to learn of the task.
func (s sighting) listProcesses(ctx context.Context, sandbox realis.Sandbox, patient bool) ([]realis.Process, error) {
	for {
		listing, cancel := context.WithTimeout(ctx, logRequestTimeout)
		processes, err := sandbox.Processes(listing)
		cancel()
		if !patient || !errors.Is(err, realis.ErrNotFound) || !s.mayBeUnobserved() {
			return slices.DeleteFunc(processes, func(p realis.Process) bool { return p.Name == report.EndProcess }), err
		}
		select {
		case <-time.After(minLogInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// read sends what is new.
func (s *logSource) read(ctx context.Context, sandbox realis.Sandbox, q *LogQuery, out chan<- logChunk) error {
	processes, err := s.listProcesses(ctx, sandbox, !q.Follow) // a follower comes back instead
	if err != nil {
		if errors.Is(err, realis.ErrNotFound) && !s.ran {
			s.tail = 0
		}
		return err
	}
	if s.processes == nil {
		s.processes = map[string]*logCursor{}
	}
	for _, p := range processes {
		if q.Process != "" && q.Process != p.Name {
			continue
		}
		reader := processReader{sandbox: sandbox, process: p, only: q.Stream, out: out}
		cursor := s.processes[p.Name]
		if cursor == nil {
			if cursor, err = reader.start(ctx, s.tail); err != nil {
				return err
			}
			s.processes[p.Name] = cursor
		}
		if err := reader.advance(ctx, cursor, s.last); err != nil {
			return err
		}
	}
	s.tail = 0
	return nil
}

// processReader is one visit to one process.
type processReader struct {
	sandbox realis.Sandbox
	process realis.Process
	only    realis.Stream
	out     chan<- logChunk
}

func (r processReader) logs(run int) iter.Seq2[int, realis.Log] {
	return func(yield func(int, realis.Log) bool) {
		for i, stream := range logStreams {
			if (r.only == "" || r.only == stream) && !yield(i, realis.Log{Process: r.process.Name, Stream: stream, Run: run}) {
				return
			}
		}
	}
}

// chunk reads a log that is not there as an empty one: Thermos makes it after it has recorded the run.
func (r processReader) chunk(ctx context.Context, log realis.Log, offset int64, limit int) (realis.Chunk, error) {
	ctx, cancel := context.WithTimeout(ctx, logRequestTimeout)
	defer cancel()
	chunk, err := r.sandbox.ReadLog(ctx, log, offset, limit)
	if errors.Is(err, realis.ErrNotFound) {
		return realis.Chunk{Offset: max(offset, 0)}, nil
	}
	return chunk, err
}

func (r processReader) start(ctx context.Context, tail int) (*logCursor, error) {
	cursor := &logCursor{}
	if tail <= 0 {
		return cursor, nil
	}
	cursor.run = r.process.Run
	for i, log := range r.logs(cursor.run) {
		var err error
		if cursor.offsets[i], err = r.tailOffset(ctx, log, tail); err != nil {
			return nil, err
		}
	}
	return cursor, nil
}

// tailOffset returns where a log's last lines begin.
func (r processReader) tailOffset(ctx context.Context, log realis.Log, lines int) (int64, error) {
	chunk, err := r.chunk(ctx, log, -logChunkBytes, logChunkBytes)
	chunk.Data = bytes.TrimSuffix(chunk.Data, []byte("\n"))
	for err == nil {
		for i := len(chunk.Data) - 1; i >= 0; i-- {
			if chunk.Data[i] != '\n' {
				continue
			}
			if lines--; lines == 0 {
				return chunk.Offset + int64(i) + 1, nil
			}
		}
		if chunk.Offset == 0 {
			break
		}
		from := max(0, chunk.Offset-logChunkBytes)
		chunk, err = r.chunk(ctx, log, from, int(chunk.Offset-from))
	}
	return 0, err
}

// advance reads on from a cursor, through the process's later runs.
func (r processReader) advance(ctx context.Context, cursor *logCursor, last bool) error {
	state := r.process.State
	stopped := state != realis.ProcessWaiting && state != realis.ProcessForked && state != realis.ProcessRunning
	for {
		if !cursor.drained {
			ended := stopped || cursor.run < r.process.Run
			for i, log := range r.logs(cursor.run) {
				if err := r.copy(ctx, log, &cursor.offsets[i], last || ended); err != nil {
					return err
				}
			}
			cursor.drained = ended
		}
		if cursor.run >= r.process.Run {
			return nil
		}
		*cursor = logCursor{run: cursor.run + 1}
	}
}

// copy sends a log from an offset, which it moves. With all it sends an unfinished last line too.
func (r processReader) copy(ctx context.Context, log realis.Log, offset *int64, all bool) error {
	const unknown = math.MaxInt64
	end := int64(unknown)
	if !all {
		end = *offset + maxFollowedBytes
	}
	for {
		chunk, err := r.chunk(ctx, log, *offset, logChunkBytes)
		if err != nil {
			return err
		}
		full := len(chunk.Data) == logChunkBytes
		if full && end == unknown { // a task may write faster than it can be read
			tip, err := r.chunk(ctx, log, -1, 1)
			if err != nil {
				return err
			}
			end = tip.Next()
		}
		data := chunk.Data
		if full || !all {
			data = wholeLines(data, full)
		}
		if len(data) > 0 && !send(ctx, r.out, logChunk{log.Process, log.Stream, data}) {
			return ctx.Err()
		}
		if *offset += int64(len(data)); !full || *offset >= end {
			return nil
		}
	}
}

// wholeLines returns the part of data that need not wait for more. It is not empty if data fills a chunk.
func wholeLines(data []byte, full bool) []byte {
	if n := bytes.LastIndexByte(data, '\n'); n >= 0 {
		return data[:n+1]
	}
	if full {
		return data
	}
	// A progress bar redraws its line for hours. A return at the very end may be half of a CRLF.
	return data[:max(0, bytes.LastIndexByte(bytes.TrimSuffix(data, []byte("\r")), '\r'))]
}
