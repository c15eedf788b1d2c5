package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// TaskRange is the tasks of a TaskRole from the index First to the index Last. They need not exist.
type TaskRange struct {
	TaskRole    string
	First, Last int
}

// Has reports whether a task is in the range.
func (r TaskRange) Has(taskRole string, index int) bool {
	return r.TaskRole == taskRole && r.First <= index && index <= r.Last
}

// scanRanges visits each row of a section that is in any of the ranges once, and those of a TaskRole in index order.
func (t *tx) scanRanges(h *Head, section rows.Section, ranges []TaskRange, visit func(rows.Row)) {
	next := map[string]int{}
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b TaskRange) int { return cmp.Compare(a.First, b.First) }) {
		if first := max(r.First, next[r.TaskRole]); first <= r.Last {
			t.Scan(rows.Named(h.ID, section, r.TaskRole).At(int64(r.Last)).From(int64(first)), visit)
			next[r.TaskRole] = r.Last + 1
		}
	}
}

// LoadSome returns a Framework whose TaskStatuses have gaps: they are those that choose picks from its summary.
func (s *Store) LoadSome(ctx context.Context, uid string, choose func(*spec.Framework) []TaskRange) (*spec.Framework, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (*spec.Framework, error) {
		o, err := t.framework(h)
		if err != nil {
			return nil, err
		}
		f := o.Framework()
		t.scanRanges(h, TaskRows, choose(f), func(row rows.Row) {
			if role := f.Status.AttemptStatus.TaskRole(row.Name); role != nil {
				role.TaskStatuses = append(role.TaskStatuses, spec.TaskStatus{})
				err = cmp.Or(err, decode(t, row, &role.TaskStatuses[len(role.TaskStatuses)-1]))
			}
		})
		return f, unreadable(h, err)
	})
}

// HistoryOfSome is History for the tasks in some ranges.
func (s *Store) HistoryOfSome(ctx context.Context, uid string, ranges []TaskRange) (spec.History, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (spec.History, error) {
		history, err := t.history(h, 0, func(visit func(rows.Row)) { t.scanRanges(h, EndedTaskRows, ranges, visit) })
		return history, unreadable(h, err)
	})
}
