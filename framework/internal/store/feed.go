package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// Every transaction that changes objects takes the next revision. The feed is the objects in the order of their
// last change, so one who has seen it up to a revision can ask for the rest, and the cost follows what has changed.

// Feed is some heads, and the revision from which to go on.
type Feed struct {
	Heads    []Head
	Revision int64
}

// horizon returns the revision before which the feed is no longer whole.
func (t *tx) horizon() (revision int64) {
	if _, err := get(t, rows.Key{Section: HorizonRow}, &revision); err != nil {
		return t.Revision()
	}
	return revision
}

// Revision returns where the feed stands.
func (s *Store) Revision(ctx context.Context) (int64, error) {
	return read(ctx, s, func(t *tx) (int64, error) { return t.Revision(), nil })
}

// FeedSince returns the heads of the objects that have changed after a revision, removed ones included, in the order
// of their last change. It returns ErrExpired if one has been purged since, or the store has never reached that revision.
func (s *Store) FeedSince(ctx context.Context, revision int64) (Feed, error) {
	return read(ctx, s, func(t *tx) (Feed, error) {
		feed := Feed{Revision: t.Revision()}
		switch {
		case revision == feed.Revision:
		case revision > feed.Revision || revision < t.horizon():
			return feed, ErrExpired
		default:
			feed.Heads = t.Heads(rows.Query{Index: rows.ByFeed, After: revision})
		}
		return feed, nil
	})
}

// Active returns the heads of the objects that are unfinished or whose metrics are not in, oldest first.
func (s *Store) Active(ctx context.Context) (Feed, error) {
	return read(ctx, s, func(t *tx) (Feed, error) {
		return Feed{Heads: t.Heads(rows.Query{Index: rows.ByActivity}), Revision: t.Revision()}, nil
	})
}

// FeedReader is the part of a Store that a Tracker reads.
type FeedReader interface {
	Active(ctx context.Context) (Feed, error)
	FeedSince(ctx context.Context, revision int64) (Feed, error)
}

// Tracker keeps a list of some of the active objects up to date through the feed. It is for one goroutine.
type Tracker struct {
	// Wants chooses among the active objects.
	Wants func(*Head) bool

	// byUID is nil until the first Update.
	byUID    map[string]*Head
	sorted   []*Head
	revision int64
}

// Update returns the list, oldest first. It is good until the next Update, and must not be changed.
func (k *Tracker) Update(ctx context.Context, from FeedReader) ([]*Head, error) {
	feed, err := Feed{}, ErrExpired
	if k.byUID != nil {
		feed, err = from.FeedSince(ctx, k.revision)
	}
	afresh := errors.Is(err, ErrExpired)
	if afresh {
		feed, err = from.Active(ctx)
	}
	if err != nil {
		return nil, err
	}
	if afresh {
		k.byUID = map[string]*Head{}
	}
	k.revision = feed.Revision
	reordered := afresh
	for _, h := range feed.Heads {
		known, wanted := k.byUID[h.UID], !h.Removed && (!h.Finished || h.Collecting) && k.Wants(&h)
		switch {
		case known != nil && wanted:
			*known = h
		case wanted:
			k.byUID[h.UID], reordered = &h, true
		case known != nil:
			delete(k.byUID, h.UID)
			reordered = true
		}
	}
	if reordered {
		k.sorted = slices.SortedFunc(maps.Values(k.byUID), func(a, b *Head) int { return cmp.Compare(a.ID, b.ID) })
	}
	return k.sorted, nil
}
