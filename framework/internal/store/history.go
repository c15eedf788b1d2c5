package store

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// KeptAttempts bounds the history. A Framework keeps its first attempt and its
// last KeptAttempts, and within each of them so does every task index.
const KeptAttempts = 100

// TaskFilter narrows the tasks of a history. The zero value takes them all.
type TaskFilter struct {
	TaskRole string
	// Index, if set, picks one task of the TaskRole.
	Index *int
}

// History returns a Framework's ended attempts, and those of some of its tasks.
func (s *Store) History(ctx context.Context, uid string, filter TaskFilter) (spec.History, error) {
	span := func(h *Head) rows.Span {
		switch role := rows.Named(h.ID, EndedTaskRows, filter.TaskRole); {
		case filter.TaskRole == "":
			return rows.All(h.ID, EndedTaskRows)
		case filter.Index == nil:
			return role
		default:
			return role.At(int64(*filter.Index))
		}
	}
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (spec.History, error) {
		history, err := t.history(h, 0, func(visit func(rows.Row)) { t.Scan(span(h), visit) })
		return history, unreadable(h, err)
	})
}

func (t *tx) historySince(h *Head, revision int64) (spec.History, error) {
	return t.history(h, revision, func(visit func(rows.Row)) { t.ScanChanged(h.ID, EndedTaskRows, revision, math.MaxInt64, visit) })
}

// history returns the Framework attempts that ended after a revision, and the task attempts that scan finds, each oldest first.
func (t *tx) history(h *Head, revision int64, scan func(visit func(rows.Row))) (history spec.History, err error) {
	history.Attempts = []spec.FrameworkAttemptStatus{}
	t.ScanChanged(h.ID, EndedAttemptRows, revision, math.MaxInt64, func(row rows.Row) {
		var attempt spec.FrameworkAttemptStatus
		err = cmp.Or(err, decode(t, row, &attempt))
		history.Attempts = append(history.Attempts, attempt)
	})
	slices.SortFunc(history.Attempts, func(a, b spec.FrameworkAttemptStatus) int { return cmp.Compare(a.ID, b.ID) })

	type ended struct {
		before int64
		task   *spec.TaskAttempt
	}
	var found []ended
	scan(func(row rows.Row) {
		task := new(spec.TaskAttempt)
		err = cmp.Or(err, decode(t, row, task))
		found = append(found, ended{row.Ordinal & (1<<endedBits - 1), task})
	})
	slices.SortFunc(found, func(a, b ended) int { return cmp.Compare(a.before, b.before) })
	history.Tasks = make([]spec.TaskAttempt, len(found))
	for i := range found {
		history.Tasks[i] = *found[i].task
	}
	return history, err
}

// addHistory appends ended attempts, and drops those that they push past KeptAttempts.
func (t *tx) addHistory(h *Head, stored *sizes, ended spec.History) {
	for tasks := ended.Tasks; len(tasks) > 0; {
		n := 1
		for n < len(tasks) && tasks[n].TaskRoleName == tasks[0].TaskRoleName && tasks[n].Index == tasks[0].Index+n {
			n++
		}
		t.addNeighbours(h, stored, tasks[:n])
		tasks = tasks[n:]
	}
	for _, attempt := range ended.Attempts {
		put(t, rows.Key{Object: h.ID, Section: EndedAttemptRows, Index: int64(attempt.ID)}, t.newRevision(), new(attempt.WithoutTasks()))
		if attempt.ID > KeptAttempts {
			t.trimAttempts(h)
		}
	}
}

// addNeighbours adds an ended attempt for each of some consecutive indices. Usually one query shows that none has had another.
func (t *tx) addNeighbours(h *Head, stored *sizes, tasks []spec.TaskAttempt) {
	first, last := &tasks[0], &tasks[len(tasks)-1]
	isShort := stored.Ended+int64(len(tasks)) <= 1+KeptAttempts
	earlier := rows.Named(h.ID, EndedTaskRows, first.TaskRoleName).At(int64(last.Index)).From(int64(first.Index))
	mayOverflow := !isShort && (len(tasks) == 1 || t.hasRows(earlier))
	for i := range tasks {
		task := &tasks[i]
		ofTask := rows.One(rows.Key{Object: h.ID, Section: EndedTaskRows, Name: task.TaskRoleName, Index: int64(task.Index)})
		ofTask.First.Ordinal, ofTask.Last.Ordinal = EndedOrdinal(task.FrameworkAttemptID, 0), EndedOrdinal(task.FrameworkAttemptID, stored.Ended)
		put(t, ofTask.Last, t.newRevision(), task)
		stored.Ended++
		if !mayOverflow {
			continue
		}
		if kept := t.keys(ofTask); len(kept) > 1+KeptAttempts {
			t.Delete(rows.One(kept[1]))
		}
	}
}

// trimAttempts drops the second of the ended Framework attempts, with its tasks, if there are too many.
func (t *tx) trimAttempts(h *Head) {
	var kept []rows.Row
	t.Scan(rows.All(h.ID, EndedAttemptRows), func(row rows.Row) { kept = append(kept, rows.Row{Key: row.Key, Revision: row.Revision}) })
	if len(kept) <= 1+KeptAttempts {
		return
	}
	first, dropped := kept[0], kept[1]
	doomed := []rows.Key{dropped.Key}
	// Its tasks ended no sooner than the first attempt did, and no later than itself.
	t.ScanChanged(h.ID, EndedTaskRows, first.Revision-1, dropped.Revision, func(row rows.Row) {
		if row.Ordinal>>endedBits == dropped.Index {
			doomed = append(doomed, row.Key)
		}
	})
	for _, key := range doomed {
		t.Delete(rows.One(key))
	}
}
