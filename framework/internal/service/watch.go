package service

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// WatchOptions say which objects to watch, and from when.
type WatchOptions struct {
	// Selector's Unfinished leaves out only what had finished before the watch began.
	Selector
	// After is the Cursor of a Change or of a Page. If it is "", the watch begins with the objects as they are.
	After string
}

// Change is one thing that Watch reports.
type Change struct {
	Type ChangeType
	// Object is a summary. It is nil for ChangeCaughtUp.
	Object spec.Object
	// Cursor resumes the watch after this change. It is "" for the objects that a watch begins with.
	Cursor string
}

// ChangeType says what a Change reports. Ignore types that you do not know.
type ChangeType string

const (
	// ChangeStored has an object that is new or has changed, or whose metrics have.
	ChangeStored ChangeType = "Stored"
	// ChangeRemoved has an object as it was when it was removed.
	ChangeRemoved ChangeType = "Removed"
	// ChangeCaughtUp comes once, when all that had been stored before the watch began has been reported.
	ChangeCaughtUp ChangeType = "CaughtUp"
)

// cursor is a place in the feed. Several objects can change in one revision, so a cursor
// that has an id is within that revision, after the object with that id.
type cursor struct{ revision, id int64 }

func (c cursor) String() string { return fmt.Sprintf("%d.%d", c.revision, c.id) }

func parseCursor(text string) (c cursor, _ error) {
	if _, err := fmt.Sscanf(text, "%d.%d", &c.revision, &c.id); err != nil || c.String() != text {
		return c, fmt.Errorf("%w: %q is not a cursor", ErrInvalid, text)
	}
	return c, nil
}

// Watch reports the changes to the objects that the caller may read, until ctx ends or there is an error.
// A slow reader holds nothing up: it gets each object's latest state, and skips those between.
//
// A watch can be resumed from any cursor, in any process. If an object was removed after the cursor and more
// than ten minutes ago, the error is ErrExpired, and the watch must begin afresh. Watch passes over damaged objects.
func (s *Service) Watch(ctx context.Context, options WatchOptions) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		err := s.watch(ctx, options, func(c Change) error {
			if !yield(c, nil) {
				return ErrReaderLeft
			}
			return nil
		})
		if !errors.Is(err, ErrReaderLeft) {
			yield(Change{}, err)
		}
	}
}

// ErrReaderLeft ends the work behind an iterator whose reader has stopped.
var ErrReaderLeft = errors.New("the reader has stopped")

func (s *Service) watch(ctx context.Context, options WatchOptions, emit func(Change) error) error {
	if options.After == "" {
		page, err := s.List(ctx, ListOptions{Selector: options.Selector})
		if err != nil && !store.IsDamage(err) {
			return err
		}
		for _, object := range page.Objects {
			if err := emit(Change{Type: ChangeStored, Object: object}); err != nil {
				return err
			}
		}
		options.After = page.Cursor
	}
	at, err := parseCursor(options.After)
	if err != nil {
		return err
	}
	caughtUp := false
	return Follow(ctx, s, Subject{UID: store.AnyObject}, func() (done bool, err error) {
		if err := s.emitChanges(ctx, options.Selector, &at, emit); err != nil || caughtUp {
			return false, err
		}
		caughtUp = true
		return false, emit(Change{Type: ChangeCaughtUp, Cursor: at.String()})
	})
}

// emitChanges reports what the feed has after a cursor, and moves the cursor on.
func (s *Service) emitChanges(ctx context.Context, selector Selector, at *cursor, emit func(Change) error) error {
	// The rights are read each time, since they can be taken away.
	v, err := s.viewOf(ctx, selector)
	if err != nil {
		return err
	}
	from, after := *at, at.revision
	if from.id != 0 {
		after--
	}
	feed, err := s.config.Store.FeedSince(ctx, after)
	if err != nil {
		return err
	}
	for _, h := range feed.Heads {
		reported := h.FeedRevision == from.revision && h.ID <= from.id
		if reported || !v.hasHead(&h) {
			continue
		}
		o, err := s.config.Store.Get(ctx, store.Ref{UID: h.UID})
		if errors.Is(err, store.ErrNotFound) {
			return store.ErrExpired
		} else if err != nil && !store.IsDamage(err) {
			return err
		}
		*at = cursor{revision: h.FeedRevision, id: h.ID}
		if err != nil || !v.has(o) {
			continue
		}
		change := s.changeOf(ctx, o)
		change.Cursor = at.String()
		if err := emit(change); err != nil {
			return err
		}
	}
	*at = cursor{revision: feed.Revision}
	return nil
}

func (s *Service) changeOf(ctx context.Context, o *store.Object) Change {
	s.addPlacesInLine(ctx, o.Value)
	if o.Head.Removed {
		return Change{Type: ChangeRemoved, Object: o.Value}
	}
	return Change{Type: ChangeStored, Object: o.Value}
}
