package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Snapshot is a whole Framework at one revision.
type Snapshot struct {
	Head   Head
	Record *record.Record
}

// Changes is the present state of a Framework, and what else was stored after some revision.
type Changes struct {
	*Object
	// Tasks are the present statuses of the tasks that have changed, in the order of their TaskRoles and indices.
	// Tasks that have ended alike may share one CompletionStatus.
	Tasks []*spec.TaskAttempt
	// Ended is what the history has gained.
	Ended spec.History
}

// framework is object for what must be a Framework.
func (t *tx) framework(h *Head) (*Object, error) {
	if h.Kind != spec.KindFramework {
		return nil, ErrNotFound
	}
	return t.object(h)
}

// Load returns a whole Framework.
func (s *Store) Load(ctx context.Context, uid string) (*Snapshot, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (*Snapshot, error) {
		o, err := t.framework(h)
		if err != nil {
			return nil, err
		}
		r := &record.Record{Framework: *o.Framework()}
		if o.Private != nil {
			err = t.db.Unmarshal(o.Private, &r.Ledger)
		}
		roles := r.Framework.Status.AttemptStatus.TaskRoleStatuses
		for i := 0; i < len(roles) && err == nil; i++ {
			roles[i].TaskStatuses, err = t.tasks(h, roles[i].Name, o.sizes.Tasks[roles[i].Name])
		}
		if err == nil {
			r.Jobs, err = list[*record.Job](t, rows.All(h.ID, JobRows))
		}
		if err == nil && h.Generation > 1 {
			r.Earlier, err = t.earlier(h)
		}
		if err != nil {
			return nil, unreadable(h, err)
		}
		slices.SortStableFunc(r.Jobs, func(a, b *record.Job) int { return cmp.Compare(a.Number, b.Number) })
		return &Snapshot{Head: *h, Record: r}, nil
	})
}

// tasks returns a TaskRole's tasks, of which there should be so many. They are packed until all have been read. So
// they share what they have in common, and the garbage that decoding leaves is collected while the heap is small.
func (t *tx) tasks(h *Head, taskRole string, expected int) (_ []spec.TaskStatus, err error) {
	var tasks record.Tasks
	var task spec.TaskStatus
	tasks.Grow(expected)
	t.Scan(rows.Named(h.ID, TaskRows, taskRole), func(row rows.Row) {
		task = spec.TaskStatus{}
		err = cmp.Or(err, decode(t, row, &task))
		tasks.Append(&task)
	})
	if tasks.Len() != expected {
		return nil, fmt.Errorf("TaskRole %s has %d of its %d tasks", taskRole, tasks.Len(), expected)
	}
	return tasks.All(), err
}

// Since returns what has been stored of a Framework after a revision.
func (s *Store) Since(ctx context.Context, uid string, revision int64) (*Changes, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (*Changes, error) {
		o, err := t.framework(h)
		if err != nil || revision >= h.Revision {
			return &Changes{Object: o}, err
		}
		tasks, tasksErr := t.tasksSince(h, revision, &o.Framework().Status.AttemptStatus)
		ended, endedErr := t.historySince(h, revision)
		return &Changes{Object: o, Tasks: tasks, Ended: ended}, unreadable(h, cmp.Or(tasksErr, endedErr))
	})
}

func (t *tx) tasksSince(h *Head, revision int64, attempt *spec.FrameworkAttemptStatus) (changed []*spec.TaskAttempt, err error) {
	var outcome *spec.CompletionStatus
	t.ScanChanged(h.ID, TaskRows, revision, math.MaxInt64, func(row rows.Row) {
		task := &spec.TaskAttempt{FrameworkAttemptID: attempt.ID, TaskRoleName: row.Name}
		err = cmp.Or(err, decode(t, row, &task.TaskStatus))
		// A stop gives every task the same outcome in one step, and each follower reads them all.
		if !reflect.DeepEqual(outcome, task.AttemptStatus.CompletionStatus) {
			outcome = task.AttemptStatus.CompletionStatus
		}
		task.AttemptStatus.CompletionStatus = outcome
		changed = append(changed, task)
	})
	order := map[string]int{}
	for i, role := range attempt.TaskRoleStatuses {
		order[role.Name] = i
	}
	slices.SortFunc(changed, func(a, b *spec.TaskAttempt) int {
		return cmp.Or(cmp.Compare(order[a.TaskRoleName], order[b.TaskRoleName]), cmp.Compare(a.Index, b.Index))
	})
	return changed, err
}

// Save stores the parts of r that d names, at a cost that follows d and not the size of r. d must name every new task.
// It returns ErrClaimLost unless this Session has claimed r's key, ErrNotFound if the Framework has been removed,
// and ErrStale if its Generation is not r's or it is complete already. A deleted Framework is removed as it completes.
//
// A step may rest on other claims too, as a leader's does on its ServeClaim. They are checked in the same transaction.
func (s *Session) Save(ctx context.Context, r *record.Record, d *record.Delta, otherClaims ...string) error {
	f := &r.Framework
	if d == nil {
		d = &record.Delta{}
	}
	private, err := json.Marshal(&r.Ledger)
	if err != nil {
		return err
	}
	return s.store.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		for _, name := range otherClaims {
			if err := s.check(t, name); err != nil {
				return err
			}
		}
		h, err := s.driven(t, f.Key(), f.Metadata.UID, f.Metadata.Generation)
		if err != nil {
			return err
		}
		var stored sizes
		if err := need(t, only(h, StatusRow), &stored); err != nil {
			return unreadable(h, err)
		}
		if err := t.saveTasks(h, &stored, r, d.Tasks); err != nil {
			return err
		}
		for _, job := range d.Jobs {
			put(t, rows.Key{Object: h.ID, Section: JobRows, Name: job.Name}, 0, job)
		}
		for _, name := range d.RemovedJobs {
			t.Delete(rows.Named(h.ID, JobRows, name))
		}
		t.addHistory(h, &stored, d.Ended)
		summary := *f
		summary.Status.AttemptStatus = f.Status.AttemptStatus.WithoutTasks()
		t.saveStatus(h, &summary, private, stored)
		return nil
	})
}

// saveTasks stores the tasks that have changed, deletes those that no longer exist, and brings the sizes up to date.
func (t *tx) saveTasks(h *Head, stored *sizes, r *record.Record, named []record.TaskRef) error {
	attempt, before := &r.Framework.Status.AttemptStatus, stored.Tasks
	if attempt.ID != stored.Attempt {
		t.Delete(rows.All(h.ID, TaskRows))
		before = nil
	}
	changed := map[string][]int{}
	for _, ref := range named {
		changed[ref.TaskRole] = append(changed[ref.TaskRole], ref.Index)
	}
	stored.Attempt, stored.Tasks = attempt.ID, map[string]int{}
	var task spec.TaskStatus
	for _, role := range attempt.TaskRoleStatuses {
		tasks := r.ListOf(&role)
		indices, had, has := changed[role.Name], before[role.Name], tasks.Len()
		slices.Sort(indices)
		t.saveNotable(h, role.Name, tasks, indices)
		added := 0
		for _, index := range slices.Compact(indices) {
			if index < 0 || index >= has {
				continue
			}
			if index >= had {
				added++
			}
			task = tasks.Get(index)
			put(t, rows.Key{Object: h.ID, Section: TaskRows, Name: role.Name, Index: int64(index)}, t.newRevision(), &task)
		}
		if added < has-had {
			return fmt.Errorf("TaskRole %s has %d new tasks, and the Delta names %d of them", role.Name, has-had, added)
		}
		stored.Tasks[role.Name] = has
	}
	for name, had := range before {
		if has := stored.Tasks[name]; has < had {
			t.Delete(rows.Named(h.ID, TaskRows, name).From(int64(has)))
		}
	}
	return nil
}
