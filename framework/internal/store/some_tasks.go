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
		return f, t.addTasks(h, f, choose(f), func(string, *spec.TaskStatus) bool { return true })
	})
}

// addTasks gives a summary those of its tasks that are in some ranges and are wanted.
func (t *tx) addTasks(h *Head, f *spec.Framework, ranges []TaskRange, wanted func(taskRole string, task *spec.TaskStatus) bool) (err error) {
	found := map[string][]*spec.TaskStatus{}
	t.scanRanges(h, TaskRows, ranges, func(row rows.Row) {
		task := new(spec.TaskStatus)
		if err = cmp.Or(err, decode(t, row, task)); wanted(row.Name, task) {
			found[row.Name] = append(found[row.Name], task)
		}
	})
	for i := range f.Status.AttemptStatus.TaskRoleStatuses {
		role := &f.Status.AttemptStatus.TaskRoleStatuses[i]
		role.TaskStatuses = slices.Grow(role.TaskStatuses, len(found[role.Name]))
		for _, task := range found[role.Name] {
			role.TaskStatuses = append(role.TaskStatuses, *task)
		}
	}
	return unreadable(h, err)
}

// HistoryOfSome is History for the tasks in some ranges.
func (s *Store) HistoryOfSome(ctx context.Context, uid string, ranges []TaskRange) (spec.History, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (spec.History, error) {
		history, err := t.history(h, 0, func(visit func(rows.Row)) { t.scanRanges(h, EndedTaskRows, ranges, visit) })
		return history, unreadable(h, err)
	})
}
