package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A parent is an object that makes others, its children, as an Experiment makes the Framework of each trial.
// A child may be of any kind, and so a parent in its turn.

// Entry is what a parent remembers of one child. It outlives the child.
type Entry struct {
	Number int
	// Data is JSON of the parent's own choice.
	Data json.RawMessage
}

// Step is what one decision of a parent changes. Its children change in the same
// transaction, so that no crash can come between a child and its parent's note of it.
type Step struct {
	// Object gives the identity, the Generation and the new status.
	Object  spec.Object
	Private json.RawMessage
	// Entries are those that are new or have changed.
	Entries []Entry

	Launch []Launch
	// Stop has the UIDs of the children that are to stop. They get the parent's own StopReason and StoppedBy.
	Stop []string
	// Release has the UIDs of the children whose results the parent has taken. Their time to live
	// may now end, and those that have finished give up their files.
	Release []string
	// Remove has the UIDs of finished children that are no longer to be kept, as of Now.
	Remove []string
	Now    time.Time
}

// Launch is a new child.
type Launch struct {
	Submission *Submission
	// Replaces is the UID of a finished child with the same key, which is removed.
	// If anything else has the key, the step fails with a *spec.FieldError.
	Replaces string
	// Follows, in place of Replaces, is the UID of a finished child with the same key, which stays as the run before this one.
	Follows string
}

// SaveStep stores a step, at a cost that does not follow the number of entries. It fails as Save does.
// A deleted parent is removed, with its children, as it finishes.
func (s *Session) SaveStep(ctx context.Context, step *Step) error {
	meta := step.Object.Meta()
	return s.store.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		h, err := s.driven(t, meta.Key(), meta.UID, meta.Generation)
		if err != nil {
			return err
		}
		for _, entry := range step.Entries {
			t.putEntry(h, entry)
		}
		for _, uid := range step.Stop {
			t.stopChild(h, uid, step.Object.Overview())
		}
		for _, uid := range step.Release {
			t.releaseChild(h, uid)
		}
		for _, uid := range step.Remove {
			t.removeChild(h, uid, step.Now)
		}
		for _, launch := range step.Launch {
			if err := t.launch(h, launch); err != nil {
				return err
			}
		}
		t.saveStatus(h, step.Object, step.Private, sizes{})
		return nil
	})
}

func (t *tx) putEntry(h *Head, entry Entry) {
	key := rows.Key{Object: h.ID, Section: EntryRows, Index: int64(entry.Number)}
	t.Put(rows.Row{Key: key, Revision: t.newRevision(), Data: slices.Clone(entry.Data)})
}

// child returns nil unless the parent has such a child that has not been removed.
func (t *tx) child(parent *Head, uid string) *Head {
	h := t.find(Ref{UID: uid})
	if h == nil || h.Removed || h.Owner != refOf(parent) {
		return nil
	}
	return h
}

func (t *tx) stopChild(parent *Head, uid string, of spec.Overview) {
	h := t.child(parent, uid)
	if h == nil || h.Finished {
		return
	}
	// No controller drives a damaged child, so there is nothing to tell it.
	var requests Requests
	if _, err := get(t, only(h, RequestsRow), &requests); err == nil && requests.Execution != spec.ExecutionStop {
		requests.Execution, requests.StopReason, requests.StoppedBy = spec.ExecutionStop, of.StopReason, of.StoppedBy
		t.request(*h, &requests)
	}
}

func (t *tx) releaseChild(parent *Head, uid string) {
	h := t.child(parent, uid)
	if h == nil || !h.Awaited {
		return
	}
	h.Awaited = false
	t.putHead(h)
	if h.Finished {
		t.dropFiles(h)
	}
}

func (t *tx) removeChild(parent *Head, uid string, now time.Time) {
	if h := t.child(parent, uid); h != nil && h.Finished {
		t.removeRun(h, now)
	}
}

func (t *tx) launch(parent *Head, launch Launch) error {
	key := launch.Submission.Object.Key()
	if replaced := t.child(parent, launch.Replaces); replaced != nil && replaced.Finished {
		t.removeRun(replaced, launch.Submission.Object.Meta().CreationTimestamp)
	}
	if taken := t.find(Ref{Key: key}); taken != nil && (taken.UID != launch.Follows || !taken.Finished || t.child(parent, taken.UID) == nil) {
		return NameTaken(taken)
	}
	latest, err := t.latest(key)
	if err == nil {
		_, err = t.submit(key, latest, launch.Submission, parent)
	}
	return err
}

// inherit gives a new run a copy of the earlier one's entries, and its children.
func (t *tx) inherit(h, earlier *Head) error {
	entries, err := t.entriesSince(earlier, 0)
	for _, entry := range entries {
		t.putEntry(h, entry)
	}
	for _, child := range t.children(earlier) {
		if !child.Removed {
			child.Owner = refOf(h)
			t.putHead(&child)
		}
	}
	return err
}

// Entries returns a parent, and by number its entries that were stored after a revision.
func (s *Store) Entries(ctx context.Context, uid string, revision int64) (*Object, []Entry, error) {
	var entries []Entry
	parent, err := readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (o *Object, err error) {
		if entries, err = t.entriesSince(h, revision); err != nil {
			return nil, err
		}
		return t.object(h)
	})
	return parent, entries, err
}

func (t *tx) entriesSince(h *Head, revision int64) (entries []Entry, err error) {
	t.ScanChanged(h.ID, EntryRows, revision, math.MaxInt64, func(row rows.Row) {
		entries = append(entries, Entry{Number: int(row.Index), Data: slices.Clone(row.Data)})
		if row.Damaged {
			err = unreadable(h, fmt.Errorf("entry %d: %w", row.Index, errChecksum))
		}
	})
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Number, b.Number) })
	return entries, err
}

// Family is a parent's head, and the heads of those of its children that changed after some revision.
type Family struct {
	Parent   Head
	Children []Head
	// Revision is where the feed stood when they were read.
	Revision int64
}

// FamilySince tells a parent's driver what is new to it. A change to a child's metrics counts. It returns
// ErrExpired if a child may have been purged since the revision. A revision of 0 always gives all the children that there are.
func (s *Store) FamilySince(ctx context.Context, uid string, revision int64) (*Family, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (*Family, error) {
		if revision > 0 && revision < t.horizon() {
			return nil, ErrExpired
		}
		children := t.Heads(rows.Query{Index: rows.ByOwner, Text: refOf(h), After: revision})
		return &Family{Parent: *h, Children: children, Revision: t.Revision()}, nil
	})
}
