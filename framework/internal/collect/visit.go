package collect

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// overlap is how much is read again before an offset, to see that the file is still the same.
const overlap = 1024

// A listing is small, so it shows soon that an observer is silent. A window may come over a slow link.
const listTimeout, readTimeout = 10 * time.Second, time.Minute

// source says what to read of a Framework's primary task.
type source struct {
	*parser
	process, file string
	// reruns is set if the process is meant to run more than once in a task.
	reruns bool
}

func newSource(s *spec.FrameworkSpec) (*source, error) {
	p, err := newParser(s.Metrics)
	src := &source{parser: p, process: s.Metrics.Process, file: s.Metrics.File}
	if role := s.TaskRole(s.Metrics.TaskRole); role != nil {
		src.reruns = slices.ContainsFunc(role.Task.Processes, func(p spec.Process) bool {
			return p.Name == src.process && (p.Daemon || p.MaxFailures != nil && *p.MaxFailures > 1)
		})
	}
	return src, err
}

// visit is one look at a sandbox, which reads up to a window of each file into a batch.
// After an error the batch is worthless.
type visit struct {
	*source
	*batch
	sandbox realis.Sandbox
	// task is as it was known before the visit, so if it had ended, all its output is there.
	task fate
	// shrunk names the files that the visit before found shorter than what has been read of them.
	shrunk map[string]bool

	// moved is set once a position has, and more if there is more to read at once.
	moved, more bool
}

func (v *visit) run(ctx context.Context) error {
	latest := realis.Process{Run: v.Run}
	if v.task.ended || v.reruns && v.file == "" {
		listing, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		processes, err := v.sandbox.Processes(listing)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(processes, func(p realis.Process) bool { return p.Name == v.process }); i >= 0 {
			latest = processes[i]
		} else if v.file == "" {
			if v.task.ended {
				v.State, v.Message = spec.MetricsCollected, fmt.Sprintf("the process %s never started", v.process)
			}
			return nil
		} else {
			latest = processes[0] // another may have written the file
			latest.State = realis.ProcessLost
		}
	}
	end := moreToCome
	switch {
	case v.file == "" && v.Run < latest.Run: // the observer does not say how that run ended
		end = interrupted
	case v.task.ended && (v.task.exited || latest.State == realis.ProcessSuccess):
		end = finished
	case v.task.ended:
		end = interrupted
	}
	if v.file != "" {
		return v.readFile(ctx, latest, end)
	}
	return v.readLogs(ctx, latest, end)
}

func (v *visit) readFile(ctx context.Context, latest realis.Process, end ending) error {
	there, err := v.read(ctx, v.file, &v.File, end, func(ctx context.Context, offset int64, limit int) (realis.Chunk, error) {
		return v.sandbox.ReadFile(ctx, v.file, offset, limit)
	})
	if err != nil || v.more || end == moreToCome {
		return err
	}
	v.State = spec.MetricsCollected
	if there {
		return nil
	}
	v.Message = fmt.Sprintf("the file %s is not in the sandbox", v.file)
	return v.checkSandbox(ctx, latest)
}

// readLogs takes standard error first, so that standard output has the last word.
func (v *visit) readLogs(ctx context.Context, latest realis.Process, end ending) (err error) {
	readLog := func(stream realis.Stream, pos *store.Position) (bool, error) {
		return v.read(ctx, string(stream), pos, end, func(ctx context.Context, offset int64, limit int) (realis.Chunk, error) {
			return v.sandbox.ReadLog(ctx, realis.Log{Process: v.process, Stream: stream, Run: v.Run}, offset, limit)
		})
	}
	_, err = readLog(realis.Stderr, &v.Stderr)
	if err != nil || v.more {
		return err
	}
	there, err := readLog(realis.Stdout, &v.Stdout)
	switch {
	case err != nil || v.more || end == moreToCome:
		return err
	case v.Run < latest.Run:
		v.Run, v.Stdout, v.Stderr, v.moved, v.more = v.Run+1, store.Position{}, store.Position{}, true, true
		return nil
	}
	v.State = spec.MetricsCollected
	if there {
		return nil
	}
	return v.checkSandbox(ctx, latest)
}

// checkSandbox tells a file that is missing from a sandbox that is, which the observer answers alike.
func (v *visit) checkSandbox(ctx context.Context, p realis.Process) error {
	if p.State == realis.ProcessWaiting || p.State == realis.ProcessForked || p.State == realis.ProcessLost {
		return nil // it may have no log
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	_, err := v.sandbox.ReadLog(ctx, realis.Log{Process: p.Name, Run: p.Run}, 0, 1)
	return err
}

type fetcher func(ctx context.Context, offset int64, limit int) (realis.Chunk, error)

// read takes in what one file has gained since its last position. It reports whether the file exists.
func (v *visit) read(ctx context.Context, name string, pos *store.Position, end ending, fetch fetcher) (there bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	was, again := *pos, int(min(pos.Offset, overlap))
	chunk, err := fetch(ctx, pos.Offset-int64(again), again+window)
	if errors.Is(err, realis.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	data := chunk.Data
	short := len(data) < again
	// A file that is written anew with all that it had, and more, is short for a moment.
	doubtful := short && !v.shrunk[name] && end == moreToCome
	v.shrunk[name] = doubtful
	switch {
	case doubtful:
	case short || crc32.ChecksumIEEE(data[:again]) != pos.Check:
		*pos, v.more = store.Position{}, true
	default:
		v.take(v.parser, data[again:], pos, window, end)
		consumed := again + int(pos.Offset-was.Offset)
		pos.Check = crc32.ChecksumIEEE(data[max(0, consumed-overlap):consumed])
		v.more = v.more || len(data) == again+window
	}
	v.moved = v.moved || *pos != was
	return true, nil
}
