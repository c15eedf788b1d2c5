package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"

	"github.com/substorm-dev/substorm/framework/internal/kind"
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

// lastWhole returns the last revision that is wholly behind the cursor.
func (c cursor) lastWhole() int64 {
	if c.id != 0 {
		return c.revision - 1
	}
	return c.revision
}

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
		for c, err := range WatchShared(ctx, s, options) {
			if c.Object != nil && c.Cursor != "" {
				c.Object = kind.Of(c.Object).Clone()
			}
			if !yield(c, err) {
				return
			}
		}
	}
}

// WatchShared is Watch for a caller who changes nothing. The Object of a change that has a Cursor is shared with other watches.
func WatchShared(ctx context.Context, s *Service, options WatchOptions) iter.Seq2[Change, error] {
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
	v, err := s.viewOf(ctx, options.Selector)
	if err == nil && options.After == "" {
		options.After, err = s.emitAll(ctx, options.Selector, emit)
	}
	if err != nil {
		return err
	}
	at, err := parseCursor(options.After)
	if err != nil {
		return err
	}
	defer s.tail.join()()
	caughtUp := false
	return Follow(ctx, s, Subject{UID: store.AnyObject}, func() (done bool, _ error) {
		// The tail may lack what another process has just stored, so the first look is at the store itself.
		readFeed := s.readChanges
		if caughtUp {
			readFeed = s.sharedChanges
		}
		feed, err := readFeed(ctx, at.lastWhole())
		if err == nil {
			err = v.emitChanges(ctx, feed, &at, emit)
		}
		if err != nil || caughtUp {
			return false, err
		}
		caughtUp = true
		return false, emit(Change{Type: ChangeCaughtUp, Cursor: at.String()})
	})
}

// emitAll reports the objects as they are, a page at a time, and returns the cursor from which to go on.
func (s *Service) emitAll(ctx context.Context, selector Selector, emit func(Change) error) (after string, _ error) {
	for options := (ListOptions{Selector: selector, Limit: 250}); ; {
		page, err := s.List(ctx, options)
		if err != nil && !store.IsDamage(err) {
			return "", err
		}
		for _, object := range page.Objects {
			if err := emit(Change{Type: ChangeStored, Object: object}); err != nil {
				return "", err
			}
		}
		if after, options.Continue = cmp.Or(after, page.Cursor), page.Continue; page.Continue == "" {
			return after, nil
		}
	}
}

// emitChanges reports what some of the feed has after a cursor, and moves the cursor on.
func (v *view) emitChanges(ctx context.Context, feed *changes, at *cursor, emit func(Change) error) error {
	if !maps.Equal(v.access.queues, feed.queues) {
		v.access.queues = feed.queues
		clear(v.access.admin)
		v.byHead = v.access.readsByHead()
	}
	from := *at
	for _, c := range feed.changed {
		h := &c.head
		reported := h.FeedRevision <= from.lastWhole() || h.FeedRevision == from.revision && h.ID <= from.id
		if reported || !v.hasHead(h) {
			continue
		}
		o, err := c.load(ctx, v.service)
		if errors.Is(err, store.ErrNotFound) {
			return store.ErrExpired
		} else if err != nil && !store.IsDamage(err) {
			return err
		}
		*at = cursor{revision: h.FeedRevision, id: h.ID}
		if err != nil || !v.has(o) {
			continue
		}
		if err := emit(Change{Type: typeOfChange(o), Object: o.Value, Cursor: at.String()}); err != nil {
			return err
		}
	}
	*at = cursor{revision: feed.to}
	return nil
}

func (s *Service) changeOf(ctx context.Context, o *store.Object) Change {
	s.addPlacesInLine(ctx, o.Value)
	return Change{Type: typeOfChange(o), Object: o.Value}
}

func typeOfChange(o *store.Object) ChangeType {
	if o.Head.Removed {
		return ChangeRemoved
	}
	return ChangeStored
}
