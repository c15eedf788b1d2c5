package store

import (
	"context"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The NotableRows say which tasks are notable, so that the others need not be read to explain a Framework.
// There is one for each page of a TaskRole but the first, so a small Framework has none. A page whose
// row is missing or damaged is read whole, as are those that the first release stored.

const (
	pageSize = 256
	// mostRanges bounds the queries for one TaskRole. Beyond it, one query for all its tasks costs less.
	mostRanges = 2000
)

// saveNotable brings up to date the pages of some changed tasks, whose indices are in order.
func (t *tx) saveNotable(h *Head, taskRole string, tasks record.TaskList, changed []int) {
	saved := 0
	for _, index := range changed {
		if page := index / pageSize; page > saved && index < tasks.Len() {
			put(t, rows.Key{Object: h.ID, Section: NotableRows, Name: taskRole, Index: int64(page)}, 0, new(notableIn(tasks, page)))
			saved = page
		}
	}
}

func notableIn(tasks record.TaskList, page int) (notable spec.IndexRanges) {
	for index := page * pageSize; index < min((page+1)*pageSize, tasks.Len()); index++ {
		if task := tasks.Get(index); task.Notable() {
			notable = extend(notable, spec.IndexRange{First: index, Last: index})
		}
	}
	return notable
}

// extend appends a range that lies after all the others.
func extend(ranges spec.IndexRanges, next spec.IndexRange) spec.IndexRanges {
	if last := len(ranges) - 1; last >= 0 && ranges[last].Last+1 == next.First {
		ranges[last].Last = next.Last
		return ranges
	}
	return append(ranges, next)
}

// mayBeNotable returns ranges that include all the notable tasks of a TaskRole of some size.
func (t *tx) mayBeNotable(h *Head, taskRole string, size int) (ranges spec.IndexRanges) {
	known := map[int]spec.IndexRanges{}
	if size > pageSize {
		t.Scan(rows.Named(h.ID, NotableRows, taskRole), func(row rows.Row) {
			var notable spec.IndexRanges
			if decode(t, row, &notable) == nil {
				known[int(row.Index)] = notable
			}
		})
	}
	for first := 0; first < size; first += pageSize {
		notable, isKnown := known[first/pageSize]
		if !isKnown {
			notable = spec.IndexRanges{{First: first, Last: first + pageSize - 1}}
		}
		for _, r := range notable {
			ranges = extend(ranges, r)
		}
	}
	if len(ranges) > mostRanges {
		return spec.IndexRanges{{Last: size - 1}}
	}
	return ranges
}

// LoadNotable returns a Framework whose TaskStatuses have gaps: they are those that are notable, and the one that made it fail.
func (s *Store) LoadNotable(ctx context.Context, uid string) (*spec.Framework, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (*spec.Framework, error) {
		o, err := t.framework(h)
		if err != nil {
			return nil, err
		}
		var ranges []TaskRange
		for taskRole, size := range o.sizes.Tasks {
			for _, r := range t.mayBeNotable(h, taskRole, size) {
				ranges = append(ranges, TaskRange{taskRole, r.First, min(r.Last, size-1)})
			}
		}
		f, trigger := o.Framework(), TaskRange{Last: -1}
		if end := f.Status.AttemptStatus.CompletionStatus; end.Failed() && end.Trigger != nil {
			trigger = TaskRange{end.Trigger.TaskRoleName, end.Trigger.TaskIndex, end.Trigger.TaskIndex}
		}
		return f, t.addTasks(h, f, append(ranges, trigger), func(taskRole string, task *spec.TaskStatus) bool {
			return task.Notable() || trigger.Has(taskRole, task.Index)
		})
	})
}
