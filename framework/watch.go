package framework

import (
	"context"
	"iter"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Event is one thing that Watch reports. Treat what it points to as read-only.
type Event struct {
	Type EventType
	// Framework is whole in an EventSnapshot. In other events it is a summary, with
	// no TaskStatuses, that may already be ahead of the event.
	Framework *Framework
	// Task is set in EventTaskChanged and EventTaskAttemptEnded.
	Task *TaskAttempt
	// Attempt is set in EventAttemptEnded.
	Attempt *FrameworkAttemptStatus
}

// EventType says what an Event reports. Ignore types that you do not know.
type EventType string

const (
	// EventSnapshot is the first event.
	EventSnapshot EventType = "Snapshot"
	// EventTaskChanged has a task's new status.
	EventTaskChanged EventType = "TaskChanged"
	// EventTaskAttemptEnded has a task's status at the end of an attempt: StateAttemptCompleted
	// if it has been granted a retry, and otherwise StateCompleted.
	EventTaskAttemptEnded EventType = "TaskAttemptEnded"
	// EventAttemptEnded comes when the last task of a Framework attempt is gone.
	EventAttemptEnded EventType = "AttemptEnded"
	// EventFrameworkChanged follows each batch of the other events, and any other change.
	EventFrameworkChanged EventType = "FrameworkChanged"
)

// Wait returns a Framework once it is complete. The error is then nil if it
// succeeded, and otherwise a [*FailedError]. Wait does not drive the Framework.
// Once they have begun, Wait and Watch put up with a failing Store for a minute.
func (c *Controller) Wait(ctx context.Context, name string) (*Framework, error) {
	ref := parseName(name)
	summary, err := c.summary(ctx, ref)
	if err != nil {
		return nil, about(ref.key, err)
	}
	ref.uid = summary.Framework.Metadata.UID
	news, unsubscribe := c.notices.subscribe(ref.uid)
	defer unsubscribe()
	for err == nil && !isComplete(&summary.Framework) {
		err = c.patiently(ctx, func() (err error) {
			summary, err = c.summary(ctx, ref)
			return err
		})
		if err == nil && !isComplete(&summary.Framework) {
			err = c.awaitStatus(ctx, ref.uid, summary.Removed, news)
		}
	}
	if err != nil {
		return nil, about(ref.key, err)
	}
	var final *Framework
	err = c.patiently(ctx, func() (err error) {
		// The verdict is in, so a context that ends now must not lose it.
		final, _, err = c.snapshot(context.WithoutCancel(ctx), ref)
		return err
	})
	if err != nil || final.Status.Succeeded() {
		return final, about(ref.key, err)
	}
	return final, &FailedError{Key: ref.key, Outcome: final.Status.AttemptStatus.CompletionStatus}
}

// Watch reports a snapshot of a Framework and then its changes. It ends after the
// event that shows the Framework complete, or with an error.
//
// Events come from the Store, so the Framework's controller may be in another
// process, and a slow reader holds nothing up. Such a reader skips the statuses that
// a task passed through, but misses no attempt's end that the history keeps.
func (c *Controller) Watch(ctx context.Context, name string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ref := parseName(name)
		if err := c.watch(ctx, ref, func(e Event) bool { return yield(e, nil) }); err != nil {
			yield(Event{}, about(ref.key, err))
		}
	}
}

func (c *Controller) watch(ctx context.Context, ref reference, emit func(Event) bool) error {
	f, snapshot, err := c.snapshot(ctx, ref)
	if err != nil {
		return err
	}
	uid, revision, controller, complete := f.Metadata.UID, snapshot.Revision, f.Status.Controller, isComplete(f)
	news, unsubscribe := c.notices.subscribe(uid)
	defer unsubscribe()
	if !emit(Event{Type: EventSnapshot, Framework: f}) || complete {
		return nil
	}
	for {
		var changes *store.Changes
		err := c.patiently(ctx, func() (err error) {
			changes, err = c.store.Since(ctx, uid, revision)
			return err
		})
		if err != nil {
			return err
		}
		if changes.Revision != revision || changes.Framework.Status.Controller != controller {
			revision, controller = changes.Revision, changes.Framework.Status.Controller
			if slices.ContainsFunc(eventsOf(changes), func(e Event) bool { return !emit(e) }) || isComplete(&changes.Framework) {
				return nil
			}
		}
		if err := c.awaitStatus(ctx, uid, changes.Removed, news); err != nil {
			return err
		}
	}
}

func (c *Controller) patiently(ctx context.Context, read func() error) error {
	return store.Patiently(read, func() error { return c.awaitNews(ctx, false, nil) })
}

// eventsOf puts changes in the order in which they happened, as far as that is known.
func eventsOf(changes *store.Changes) (events []Event) {
	f, attempts := changes.Framework.Clone(), changes.Ended.Attempts
	endAttemptsBefore := func(id int) {
		for ; len(attempts) > 0 && attempts[0].ID < id; attempts = attempts[1:] {
			events = append(events, Event{Type: EventAttemptEnded, Framework: f, Attempt: &attempts[0]})
		}
	}
	type moment struct {
		role                             string
		frameworkAttempt, index, attempt int
		generation                       int64
		state                            State
	}
	momentOf := func(t *TaskAttempt) moment {
		return moment{t.TaskRoleName, t.FrameworkAttemptID, t.Index, t.AttemptStatus.ID, t.Generation, t.State}
	}
	reported := map[moment]bool{}
	for i := range changes.Ended.Tasks {
		t := &changes.Ended.Tasks[i]
		endAttemptsBefore(t.FrameworkAttemptID)
		events, reported[momentOf(t)] = append(events, Event{Type: EventTaskAttemptEnded, Framework: f, Task: t}), true
	}
	endAttemptsBefore(f.Status.AttemptStatus.ID)
	for i := range changes.Tasks {
		if t := &changes.Tasks[i]; !reported[momentOf(t)] {
			events = append(events, Event{Type: EventTaskChanged, Framework: f, Task: t})
		}
	}
	endAttemptsBefore(f.Status.AttemptStatus.ID + 1)
	return append(events, Event{Type: EventFrameworkChanged, Framework: f})
}
