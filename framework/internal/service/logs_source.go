package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/internal/bookmark"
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
	processes []logPosition
	// marked is set once the attempt's end has been yielded.
	marked bool

	err      error // of the latest visit
	reported bool
	pause    time.Duration
	next     time.Time
}

// logPosition is a position in the runs of one process.
type logPosition struct {
	bookmark.Position
	// drained is set once the run has ended and has been read.
	drained bool
}

// logChunk is some lines of one stream, or else an error after which the reading goes on. Only the last line may lack its newline.
type logChunk struct {
	// at is where they begin, and stream is their place in logStreams.
	at     bookmark.Position
	stream int
	data   []byte
	err    error
}

func newLogSource(from bookmark.Progress, tail int) *logSource {
	s := &logSource{marked: from.Marked}
	if from.Tail {
		s.tail = tail
	}
	for _, at := range from.Positions {
		s.processes = append(s.processes, logPosition{Position: at})
	}
	return s
}

// progress must not be called during a visit.
func (s *logSource) progress() bookmark.Progress {
	p := bookmark.Progress{Tail: s.tail > 0, Marked: s.marked}
	for _, at := range s.processes {
		if p.Tail || at.Position != (bookmark.Position{Process: at.Process}) {
			p.Positions = append(p.Positions, at.Position)
		}
	}
	return p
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

// read sends what is new. With no channel, it only finds where to begin.
func (s *logSource) read(ctx context.Context, sandbox realis.Sandbox, q *LogQuery, out chan<- logChunk) error {
	processes, err := s.listProcesses(ctx, sandbox, !q.Follow) // a follower comes back instead
	if err != nil {
		if errors.Is(err, realis.ErrNotFound) && !s.ran {
			s.tail = 0
		}
		return err
	}
	for _, p := range processes {
		if q.Process != "" && q.Process != p.Name {
			continue
		}
		reader := processReader{sandbox: sandbox, process: p, only: q.Stream, out: out, last: s.last, taskEnded: !s.ended.IsZero()}
		i := slices.IndexFunc(s.processes, func(at logPosition) bool { return at.Process == p.Name })
		if i < 0 {
			at, err := reader.start(ctx, s.tail)
			if err != nil {
				return err
			}
			i, s.processes = len(s.processes), append(s.processes, logPosition{Position: at})
		}
		if out == nil {
			continue
		}
		if err := reader.advance(ctx, &s.processes[i]); err != nil {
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
	// last is the source's.
	last, taskEnded bool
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

func (r processReader) start(ctx context.Context, tail int) (at bookmark.Position, err error) {
	at.Process = r.process.Name
	if tail <= 0 {
		return at, nil
	}
	at.Run = r.process.Run
	for i, log := range r.logs(at.Run) {
		if at.Offsets[i], err = r.tailOffset(ctx, log, tail); err != nil {
			return at, err
		}
	}
	return at, nil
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

func hasStopped(state realis.ProcessState) bool {
	return state != realis.ProcessWaiting && state != realis.ProcessForked && state != realis.ProcessRunning
}

// advance reads on from a position, through the process's later runs.
func (r processReader) advance(ctx context.Context, at *logPosition) error {
	for {
		if !at.drained {
			ended := r.taskEnded || hasStopped(r.process.State) || at.Run < r.process.Run
			for stream, log := range r.logs(at.Run) {
				if err := r.copy(ctx, log, &at.Position, stream, ended); err != nil {
					return err
				}
			}
			at.drained = ended
		}
		if at.Run >= r.process.Run {
			return nil
		}
		*at = logPosition{Position: bookmark.Position{Process: at.Process, Run: at.Run + 1}}
	}
}

// copy sends a log from a position, which it moves. It sends an unfinished last line only if the run has ended or the visit is the last.
func (r processReader) copy(ctx context.Context, log realis.Log, at *bookmark.Position, stream int, ended bool) error {
	const unknown = math.MaxInt64
	offset, end, all := &at.Offsets[stream], int64(unknown), ended || r.last
	if !all {
		end = *offset + maxFollowedBytes
	}
	for {
		data, err := r.readOn(ctx, log, offset)
		if err != nil {
			return err
		}
		full := len(data) == logChunkBytes
		if full && end == unknown { // a task may write faster than it can be read
			tip, err := r.chunk(ctx, log, -1, 1)
			if err != nil {
				return err
			}
			end = tip.Next()
		}
		if full || !all {
			data = wholeLines(data, full)
		}
		if full || !ended {
			data = wholeCharacters(data)
		}
		if len(data) > 0 && !send(ctx, r.out, logChunk{at: *at, stream: stream, data: data}) {
			return ctx.Err()
		}
		if *offset += int64(len(data)); !full || *offset >= end {
			return nil
		}
	}
}

// readOn returns a chunk of a log from an offset. If the log has become shorter than that, it says so and starts again.
func (r processReader) readOn(ctx context.Context, log realis.Log, offset *int64) ([]byte, error) {
	known := min(*offset, 1) // one byte is read again, to see that it is still there
	chunk, err := r.chunk(ctx, log, *offset-known, logChunkBytes+int(known))
	if err != nil {
		return nil, err
	}
	if int64(len(chunk.Data)) >= known {
		return chunk.Data[known:], nil
	}
	// An observer that has lost sight of the task gives nothing either, and the offset must outlast that.
	tip, err := r.chunk(ctx, log, -1, 1)
	if err != nil || len(tip.Data) == 0 || tip.Next() >= *offset {
		return nil, err
	}
	cut := fmt.Errorf("the %s of %s was cut or rotated, so it is read from its start, and some of it may be %w", log.Stream, log.Process, realis.ErrNotFound)
	if !send(ctx, r.out, logChunk{err: cut}) {
		return nil, ctx.Err()
	}
	*offset = 0
	return r.readOn(ctx, log, offset)
}

// wholeCharacters leaves out a character of UTF-8 whose last bytes are still to come.
func wholeCharacters(data []byte) []byte {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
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
