package service

import (
	"context"
	"iter"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Event is one thing that Events reports. Treat what it points to as read-only.
type Event struct {
	Type EventType
	// Framework is whole in an EventSnapshot. In other events it is a summary, with
	// no TaskStatuses, that may already be ahead of the event.
	Framework *spec.Framework
	// Task is set in EventTaskChanged and EventTaskAttemptEnded.
	Task *spec.TaskAttempt
	// Attempt is set in EventAttemptEnded.
	Attempt *spec.FrameworkAttemptStatus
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

// Events reports a snapshot of a Framework and then its changes. It ends after the
// event that shows the Framework complete, or with an error.
//
// Events come from the Store, so the Framework's controller may be in another
// process, and a slow reader holds nothing up. Such a reader skips the statuses that
// a task passed through, but misses no attempt's end that the history keeps.
func (s *Service) Events(ctx context.Context, name string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := s.events(ctx, name, func(e Event) bool { return yield(e, nil) }); err != nil {
			yield(Event{}, About(s, name, err))
		}
	}
}

func (s *Service) events(ctx context.Context, name string, emit func(Event) bool) error {
	return EventsAfter(ctx, s, name, "", func(batch []Event, _ string) bool {
		return !slices.ContainsFunc(batch, func(e Event) bool { return !emit(e) })
	})
}

// EventsAfter is Events in batches, whose events share one Framework. Given the cursor of a batch, it begins after that, with no snapshot.
func EventsAfter(ctx context.Context, s *Service, name, after string, emit func(batch []Event, cursor string) bool) error {
	at, err := parseMark(after)
	if err != nil {
		return err
	}
	o, err := s.findFramework(ctx, name)
	if err != nil {
		return err
	}
	if after == "" {
		whole, revision, err := s.withTasks(ctx, o)
		if err != nil {
			return err
		}
		f := whole.(*spec.Framework)
		at = markOf(revision, f.Status.Controller)
		if complete := f.Finished(); !emit([]Event{{Type: EventSnapshot, Framework: f}}, at.String()) || complete {
			return nil
		}
	}
	return Follow(ctx, s, Subject{UID: o.Head.UID, Key: o.Head.Key}, func() (done bool, _ error) {
		changes, err := s.config.Store.Since(ctx, o.Head.UID, at.revision)
		if err != nil {
			return false, err
		}
		before := at
		at = markOf(changes.Head.Revision, changes.Framework().Status.Controller)
		if at != before && !emit(eventsOf(changes), at.String()) || changes.Head.Finished {
			return true, nil
		}
		return false, ErrIfRemoved(&changes.Head, nil)
	})
}

// eventsOf puts changes in the order in which they happened, as far as that is known.
func eventsOf(changes *store.Changes) (events []Event) {
	f, attempts := changes.Framework(), changes.Ended.Attempts
	endAttemptsBefore := func(id int) {
		for ; len(attempts) > 0 && attempts[0].ID < id; attempts = attempts[1:] {
			events = append(events, Event{Type: EventAttemptEnded, Framework: f, Attempt: &attempts[0]})
		}
	}
	type moment struct {
		role                             string
		frameworkAttempt, index, attempt int
		generation                       int64
		state                            spec.State
	}
	momentOf := func(t *spec.TaskAttempt) moment {
		return moment{t.TaskRoleName, t.FrameworkAttemptID, t.Index, t.AttemptStatus.ID, t.Generation, t.State}
	}
	reported := map[moment]bool{}
	for i := range changes.Ended.Tasks {
		t := &changes.Ended.Tasks[i]
		endAttemptsBefore(t.FrameworkAttemptID)
		events, reported[momentOf(t)] = append(events, Event{Type: EventTaskAttemptEnded, Framework: f, Task: t}), true
	}
	endAttemptsBefore(f.Status.AttemptStatus.ID)
	for _, t := range changes.Tasks {
		if !reported[momentOf(t)] {
			events = append(events, Event{Type: EventTaskChanged, Framework: f, Task: t})
		}
	}
	endAttemptsBefore(f.Status.AttemptStatus.ID + 1)
	return append(events, Event{Type: EventFrameworkChanged, Framework: f})
}
