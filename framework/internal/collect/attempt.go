package collect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// observerLag is how long after a task's end its observer may still not know it.
	observerLag = 7 * time.Second
	// goneAfter is how long an observer must deny a task that has run before its sandbox is taken to be gone.
	goneAfter = 30 * time.Second
	// The pause between visits grows from minPause to maxPause, and for a running task that is quiet to quietPause.
	minPause, maxPause, quietPause = 50 * time.Millisecond, 5 * time.Second, 30 * time.Second
)

// fate is what the Store last said of a task attempt, which decides how long its output is awaited.
type fate struct {
	// ran is set once the task is known to have started a process, and exited if the last to end did so by itself.
	ran, ended, exited bool
	// patience is how long to try an unreachable observer once the task has ended.
	patience time.Duration
}

// reader reads one attempt to its end.
type reader struct {
	*Collector
	source *source
	uid    string
	// news carries a newer fate than the one in task, when there is one.
	news chan fate
	task fate

	stored *store.Reading
	shrunk map[string]bool
	// quietSince is when there last was something to read, and failingSince when the visit before
	// this one failed. It is zero after a start, so that time with no controller is not held against the observer.
	quietSince, failingSince time.Time
	began                    time.Time
}

// run returns nil once the attempt's State is final.
func (r *reader) run(ctx context.Context) error {
	r.shrunk, r.began, r.quietSince = map[string]bool{}, time.Now(), time.Now()
	for r.stored.State == spec.MetricsCollecting {
		pause, err := r.step(ctx)
		if err != nil {
			return err
		}
		select {
		case r.task = <-r.news:
		case <-r.Pace.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// step makes one visit and stores its result. It returns how long to wait for the next.
func (r *reader) step(ctx context.Context) (time.Duration, error) {
	leave, err := r.slots.enter(ctx, r.stored.Host)
	if err != nil {
		return 0, err
	}
	defer leave() // after the batch is stored, so that the slots bound memory too
	select {
	case r.task = <-r.news:
	default:
	}
	began := time.Now()
	v := &visit{
		source: r.source, batch: newBatch(r.stored), task: r.task, shrunk: r.shrunk,
		sandbox: r.Client.Sandbox(r.stored.Host, r.stored.AuroraTaskID),
	}
	v.Message, v.Waited, v.Denied = "", 0, 0
	err = v.run(ctx)
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if err != nil {
		return r.fail(ctx, err, began)
	}
	r.failingSince = time.Time{}
	if v.moved {
		r.quietSince = time.Now()
	}
	if v.moved || v.State != r.stored.State || v.Message != r.stored.Message {
		err = r.save(ctx, v.batch)
	}
	if v.more || r.task.ended {
		return 0, err
	}
	return r.restingPause(), err
}

// restingPause spares the observer, which all tasks of an agent share: a running task is looked at less
// often the longer it has been quiet. So is a log the longer it has run; a file could be overwritten meanwhile.
func (r *reader) restingPause() time.Duration {
	pause := max(r.PollInterval, minPause, min(time.Since(r.quietSince)/4, quietPause))
	if r.source.file == "" {
		pause = max(pause, min(time.Since(r.began)/60, maxPause))
	}
	return pause
}

// fail stores why a visit failed.
func (r *reader) fail(ctx context.Context, cause error, began time.Time) (pause time.Duration, err error) {
	b := newBatch(r.stored)
	if !r.task.ended {
		if !errors.Is(cause, realis.ErrNotFound) && b.Message == "" {
			b.Message = cause.Error()
			err = r.save(ctx, b)
		}
		return r.restingPause(), err
	}
	if r.failingSince.IsZero() {
		r.failingSince = began
	}
	now := time.Now()
	charge(b.Reading, r.task, cause, now.Sub(r.failingSince))
	r.failingSince = now
	err = r.save(ctx, b)
	if err != nil || b.State != spec.MetricsCollecting {
		return 0, err
	}
	return max(minPause, min(max(b.Waited, b.Denied)/8, r.task.patience/4, maxPause)), nil
}

// charge counts the time that a failed visit to an ended task has taken, and gives up if that is enough.
func charge(r *store.Reading, task fate, cause error, took time.Duration) {
	spent, limit := &r.Waited, task.patience
	denied := errors.Is(cause, realis.ErrNotFound)
	if denied {
		spent, limit = &r.Denied, observerLag
		if task.ran {
			limit = max(observerLag, min(task.patience, goneAfter))
		}
	}
	if took > 3*listTimeout { // the controller itself may have been stopped meanwhile
		took = min(took, limit/3+1)
	}
	*spent += took
	switch {
	case *spent < limit:
		r.Message = cause.Error()
	case denied && !task.ran:
		r.State, r.Message = spec.MetricsCollected, neverRan
	case denied:
		r.State, r.Message = spec.MetricsUnreadable, fmt.Sprintf("the sandbox is gone: %v", cause)
	default:
		r.State, r.Message = spec.MetricsUnreadable, fmt.Sprintf("given up after trying for %v: %v", limit, cause)
	}
}

func (r *reader) save(ctx context.Context, b *batch) error {
	if err := r.Store.SaveMetrics(ctx, r.uid, b.Reading, b.points); err != nil {
		return err
	}
	r.stored = b.Reading
	if b.State == spec.MetricsUnreadable {
		r.Logger.WarnContext(ctx, "giving up metrics", "task", b.AuroraTaskID, "reason", b.Message)
	}
	return nil
}
