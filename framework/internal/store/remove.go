package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// RemovedFor is how long a removed object can still be read by its UID, so that those who wait for it learn how it ended.
const RemovedFor = 10 * time.Minute

// Remove takes an object out of every list, with its children and its files. Removing the latest run of
// a name removes the earlier ones too, and frees the name. It is no error if the object is gone.
// It decodes nothing, so it works on a damaged object. It returns ErrInUse for one that must first be stopped.
func (s *Store) Remove(ctx context.Context, uid string, now time.Time) error {
	return s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		h := t.find(Ref{UID: uid})
		if h == nil || h.Removed {
			return nil
		}
		if t.inUse(h) {
			return ErrInUse
		}
		t.remove(h, now)
		return nil
	})
}

// removedAtOnce is about the most objects, children included, that one transaction of RemoveFinished removes.
const removedAtOnce = 200

// RemoveFinished is Remove for many finished runs, in a few transactions that each leave other writers waiting only briefly.
// It spares a run that has been changed or continued since it was read, or is in use. It returns those that are gone, with an error too.
func (s *Store) RemoveFinished(ctx context.Context, runs []*Object, now time.Time) (gone []*Object, _ error) {
	for len(runs) > 0 {
		var removed []*Object
		err := s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
			for ; len(runs) > 0 && len(t.relistings) < removedAtOnce; runs = runs[1:] {
				if t.removeUnchanged(&runs[0].Head, now) {
					removed = append(removed, runs[0])
				}
			}
			return nil
		})
		if err != nil {
			return gone, err
		}
		gone = append(gone, removed...)
	}
	return gone, nil
}

func (t *tx) removeUnchanged(was *Head, now time.Time) (gone bool) {
	h := t.find(Ref{UID: was.UID})
	switch {
	case h == nil || h.Removed:
		return true
	case !h.Finished || h.Generation != was.Generation || t.inUse(h):
		return false
	}
	t.remove(h, now)
	return true
}

// family returns an object and its descendants, but for those that have been removed.
func (t *tx) family(h *Head) []Head {
	members := []Head{*h}
	for _, child := range t.children(h) {
		if !child.Removed {
			members = append(members, t.family(&child)...)
		}
	}
	return members
}

// inUse reports whether an object or one of its descendants is unfinished, and has jobs or is claimed.
func (t *tx) inUse(h *Head) bool {
	return slices.ContainsFunc(t.family(h), func(member Head) bool {
		return !member.Finished && (t.hasRows(rows.All(member.ID, JobRows)) || t.holder(member.Key).Session != "")
	})
}

func (t *tx) remove(h *Head, now time.Time) {
	if h.Latest {
		for _, run := range t.runs(h.Key) {
			if run.ID != h.ID {
				t.removeRun(&run, now)
			}
		}
	}
	t.removeRun(h, now)
}

// removeRun removes one run with its children. If it was the latest, the newest of the others takes its place in lists.
func (t *tx) removeRun(h *Head, now time.Time) {
	for _, child := range t.children(h) {
		// Removing one child can change the head of another run of its name.
		if child := t.find(Ref{UID: child.UID}); child != nil && !child.Removed {
			t.removeRun(child, now)
		}
	}
	wasLatest := h.Latest
	h.Removed, h.Latest, h.Due = true, false, now.Add(RemovedFor).UTC()
	t.putHead(h)
	t.dropFiles(h)
	t.noteGone(h)
	if others := t.runs(h.Key); wasLatest && len(others) > 0 {
		next := &others[len(others)-1]
		next.Latest, next.LastRun = true, h.LastRun
		t.putHead(next)
	}
}

// trimRuns removes the oldest runs of a key that are past the bound.
func (t *tx) trimRuns(key string, kept int, now time.Time) {
	runs := t.runs(key)
	for _, run := range runs[:max(0, len(runs)-kept)] {
		if !run.Awaited {
			t.removeRun(&run, now)
		}
	}
}

// Expire removes the runs whose time to live has ended, and purges those that were removed RemovedFor ago. A run is
// kept until its metrics are in and its parent has its result. Expire returns when there will next be something to do,
// or the zero time. It writes nothing when nothing is due.
func (s *Store) Expire(ctx context.Context, now time.Time) (next time.Time, err error) {
	isDue := func(h *Head) bool { return h != nil && !h.Due.After(now) }
	first, err := read(ctx, s, func(t *tx) (*Head, error) { return t.firstDue(), nil })
	if isDue(first) {
		err = s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
			for first = t.firstDue(); isDue(first); first = t.firstDue() {
				if first.Removed {
					t.purge(first)
				} else {
					t.removeRun(first, now)
				}
			}
			return nil
		})
	}
	if err != nil || first == nil {
		return time.Time{}, err
	}
	return first.Due, nil
}

func (t *tx) firstDue() *Head {
	heads := t.Heads(rows.Query{Index: rows.ByDue, Limit: 1})
	if len(heads) == 0 {
		return nil
	}
	return &heads[0]
}

// purge deletes the last trace of a removed object. A reader of the feed who has not seen its removal can then no longer catch up.
func (t *tx) purge(h *Head) {
	put(t, rows.Key{Section: HorizonRow}, 0, new(max(t.horizon(), h.FeedRevision)))
	t.DeleteHead(h.ID)
}

// Forget is Remove for an object that may still have jobs. It returns ErrClaimed if a live Session drives it or one of its descendants.
func (s *Store) Forget(ctx context.Context, uid string, now time.Time) error {
	return s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		h := t.find(Ref{UID: uid})
		if h == nil || h.Removed {
			return nil
		}
		for _, member := range t.family(h) {
			if holder := t.holder(member.Key); !member.Finished && holder.Session != "" {
				return fmt.Errorf("%w: %s", ErrClaimed, holder.Description)
			}
			t.abandon(&member, now)
		}
		t.remove(t.find(Ref{UID: uid}), now)
		return nil
	})
}
