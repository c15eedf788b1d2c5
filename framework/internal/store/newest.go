package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// recentHeads is the most that one look at the end of the feed reads.
const recentHeads = 256

// Newest is List for the first page of all namespaces, with the last to finish or else the last to be submitted first.
// No index has that order, so it chooses among the first q.Effort by key and, if there are more, those that changed last.
// Unless More is set, the page has all that match up to GaveUpAfter.
func (s *Store) Newest(ctx context.Context, q ListQuery) (Page, error) {
	var damage error
	page, err := read(ctx, s, func(t *tx) (Page, error) {
		page := Page{Revision: t.Revision()}
		heads, end := t.candidates(q.Conditions, "", afterEveryKey, q.Effort)
		if end != afterEveryKey {
			page.GaveUpAfter, heads = end, slices.Concat(heads, t.changedLast())
		}
		var wanted []*Head
		for i := range heads {
			if h := &heads[i]; h.Latest && q.WantHead(h) {
				wanted = append(wanted, h)
			}
		}
		slices.SortFunc(wanted, func(a, b *Head) int {
			return cmp.Or(cmp.Compare(finishedAt(b), finishedAt(a)), cmp.Compare(b.ID, a.ID))
		})
		for _, h := range slices.CompactFunc(wanted, func(a, b *Head) bool { return a.ID == b.ID }) {
			if page.More = len(page.Objects) == q.Limit; page.More {
				break
			}
			o, err := t.object(h)
			damage = errors.Join(damage, err)
			if err == nil && q.Want(o) {
				page.Objects = append(page.Objects, o)
			}
		}
		return page, nil
	})
	return page, cmp.Or(err, damage)
}

// finishedAt is a revision, or 0 for what has not finished.
func finishedAt(h *Head) int64 {
	if h.Finished {
		return h.Revision
	}
	return 0
}

// changedLast returns the heads at the end of the feed, some of them twice. The feed is read only forwards, so it begins further and further back.
func (t *tx) changedLast() []Head {
	var reached []Head
	for back := int64(recentHeads / 2); ; back *= 2 {
		after := max(0, t.Revision()-back)
		heads := t.Heads(rows.Query{Index: rows.ByFeed, After: after, Limit: recentHeads})
		if len(heads) == recentHeads || after == 0 {
			return slices.Concat(reached, heads)
		}
		reached = heads
	}
}
