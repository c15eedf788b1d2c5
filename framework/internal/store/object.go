package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Object is a stored object of any kind, without its tasks, entries or history.
type Object struct {
	Head Head
	// Value is the object as users see it: the submitted spec with the Requests applied, and the status.
	// The status names the live Session that has claimed it, if it is unfinished.
	Value spec.Object
	// Submitted has the spec as it was last submitted. It is Value itself if there are no Requests.
	Submitted spec.Object
	// Digest identifies that submission, and KeptRuns is the name's bound on its runs, or 0 for the default.
	Digest   string
	KeptRuns int
	// Upgraded is set if the first release made that submission.
	Upgraded bool
	Requests Requests
	// Private is what the object's driver must remember besides the status.
	Private json.RawMessage

	sizes sizes
}

// Framework returns Value, or nil if that is of another kind.
func (o *Object) Framework() *spec.Framework {
	f, _ := o.Value.(*spec.Framework)
	return f
}

// Requests are what has been asked of an object since it was last submitted.
type Requests struct {
	// Execution and Suspend, if set, stand in for those fields of the spec.
	Execution spec.ExecutionType `json:"execution,omitempty"`
	Suspend   *bool              `json:"suspend,omitempty"`
	// StopReason came with the first request to stop it, and StoppedBy made that.
	StopReason string `json:"stopReason,omitempty"`
	StoppedBy  string `json:"stoppedBy,omitempty"`
	// SuspendedGeneration is the generation of the last request that suspended it.
	SuspendedGeneration int64 `json:"suspendedGeneration,omitempty"`
	// TaskNumbers and Parallelism are by TaskRole. They are always asked for together.
	TaskNumbers map[string]int  `json:"taskNumbers,omitempty"`
	Parallelism map[string]*int `json:"parallelism,omitempty"`
	// Rollback stands in for the spec as far as its tasks go. A Submission that changes it must have an Object.
	Rollback *spec.FrameworkSpec `json:"rollback,omitempty"`
	// Restarts, if there are any, stand in for those of the Metadata.
	Restarts []spec.Restart `json:"restarts,omitempty"`
	// Triggers and Retiming are a Schedule's, and outlast a submission. Those of the Triggers that its status has not settled have yet to fire.
	Triggers []time.Time    `json:"triggers,omitempty"`
	Retiming *spec.Retiming `json:"retiming,omitempty"`
	// Delete is when its removal was asked for.
	Delete time.Time `json:"delete,omitzero"`
}

// IsZero reports whether nothing has been asked.
func (r *Requests) IsZero() bool {
	return r.Execution == "" && r.StopReason == "" && r.StoppedBy == "" && r.Suspend == nil && r.SuspendedGeneration == 0 && len(r.TaskNumbers) == 0 &&
		r.Rollback == nil && len(r.Restarts) == 0 && len(r.Triggers) == 0 && r.Retiming == nil && r.Delete.IsZero()
}

// Apply returns a copy of a submitted object with the requests in force.
func (r *Requests) Apply(submitted spec.Object) spec.Object {
	if f, isFramework := submitted.(*spec.Framework); isFramework && r.Rollback != nil {
		rolledBack := *f
		rolledBack.Spec = taskspec.WithTasksOf(f.Spec, r.Rollback)
		submitted = &rolledBack
	}
	object := kind.Of(submitted).Clone()
	parts, meta := kind.Of(object), object.Meta()
	*parts.Execution = cmp.Or(r.Execution, *parts.Execution)
	*parts.StopReason = cmp.Or(r.StopReason, *parts.StopReason)
	*parts.StoppedBy = cmp.Or(r.StoppedBy, *parts.StoppedBy)
	if r.Suspend != nil && parts.Suspend != nil {
		*parts.Suspend = *r.Suspend
	}
	for i := range parts.TaskRoles {
		if n, scaled := r.TaskNumbers[parts.TaskRoles[i].Name]; scaled {
			parts.TaskRoles[i].TaskNumber = &n
		}
		switch n, scaled := r.Parallelism[parts.TaskRoles[i].Name]; {
		case n != nil:
			parts.TaskRoles[i].Parallelism = new(*n)
		case scaled:
			parts.TaskRoles[i].Parallelism = nil
		}
	}
	meta.SuspendedGeneration = max(r.SuspendedGeneration, meta.SuspendedGeneration)
	if len(r.Restarts) > 0 {
		meta.Restarts = r.Restarts
	}
	if s, isSchedule := object.(*spec.Schedule); isSchedule && !s.Finished() {
		s.Status.Retiming = r.Retiming
		s.Status.Triggers = slices.DeleteFunc(slices.Clone(r.Triggers), func(at time.Time) bool { return !at.After(s.Status.LastTriggerTime) })
	}
	meta.DeletionTimestamp = cmp.Or(r.Delete, meta.DeletionTimestamp)
	return object
}

// submittedRecord is the SubmittedRow. The head overrides those fields of Metadata that it has too.
type submittedRecord struct {
	Metadata *spec.Metadata `json:"metadata"`
	Spec     any            `json:"spec"`
	Digest   string         `json:"digest,omitempty"`
	KeptRuns int            `json:"keptRuns,omitempty"`
	Upgraded bool           `json:"upgraded,omitempty"`
}

// statusRecord is the StatusRow.
type statusRecord struct {
	Status  any             `json:"status"`
	Private json.RawMessage `json:"ledger,omitempty"`
	sizes
}

// sizes says which rows a Framework has besides its status.
type sizes struct {
	// Attempt is the Framework attempt that the TaskRows belong to, and Tasks counts them for each TaskRole.
	Attempt int            `json:"attempt,omitempty"`
	Tasks   map[string]int `json:"tasks,omitempty"`
	// Ended counts the task attempts that have ever been added to the history.
	Ended int64 `json:"ended,omitempty"`
}

func only(h *Head, section rows.Section) rows.Key { return rows.Key{Object: h.ID, Section: section} }

// Get returns one object.
func (s *Store) Get(ctx context.Context, ref Ref) (*Object, error) {
	return readObject(ctx, s, ref, (*tx).object)
}

// GetAgain is Get for an object that has been read before. A spec can be far larger than its status, so while the
// generation is the same it is not read again, and the result shares it and the metadata's maps with the earlier object.
func (s *Store) GetAgain(ctx context.Context, earlier *Object) (*Object, error) {
	return readObject(ctx, s, Ref{UID: earlier.Head.UID}, func(t *tx, h *Head) (*Object, error) {
		if h.ID != earlier.Head.ID || h.Generation != earlier.Head.Generation {
			return t.object(h)
		}
		return t.objectLike(h, earlier)
	})
}

// IsCurrent reports whether Get would give an object again as it was read. It decodes nothing of the object.
func (s *Store) IsCurrent(ctx context.Context, o *Object) (bool, error) {
	return readObject(ctx, s, Ref{UID: o.Head.UID}, func(t *tx, h *Head) (bool, error) {
		return h.Revision == o.Head.Revision && t.controllerOf(h) == o.Value.Overview().Controller, nil
	})
}

// controllerOf describes the live Session that has claimed an unfinished object, or returns "".
func (t *tx) controllerOf(h *Head) string {
	if h.Finished || h.Removed {
		return ""
	}
	return t.holder(h.Key).Description
}

func (t *tx) object(h *Head) (*Object, error) { return t.objectLike(h, nil) }

// objectLike takes what was submitted from an earlier reading, unless that is nil.
func (t *tx) objectLike(h *Head, earlier *Object) (*Object, error) {
	value := kind.New(h.Kind)
	if value == nil {
		return nil, unreadable(h, fmt.Errorf("there is no kind %q", h.Kind))
	}
	o, parts, meta := &Object{Head: *h, Value: value, Submitted: value}, kind.Of(value), value.Meta()
	submitted, status := submittedRecord{Metadata: meta, Spec: parts.Spec}, statusRecord{Status: parts.Status}
	var err error
	found, first := map[rows.Section]bool{}, SubmittedRow
	if earlier != nil {
		found[SubmittedRow], first, *meta = true, RequestsRow, *earlier.Submitted.Meta()
		submitted.Digest, submitted.KeptRuns, submitted.Upgraded = earlier.Digest, earlier.KeptRuns, earlier.Upgraded
		kind.ShareSpec(value, earlier.Submitted)
	}
	t.Scan(rows.Span{First: only(h, first), Last: only(h, StatusRow)}, func(row rows.Row) {
		found[row.Section] = true
		switch row.Section {
		case SubmittedRow:
			err = cmp.Or(err, decode(t, row, &submitted))
		case RequestsRow:
			err = cmp.Or(err, decode(t, row, &o.Requests))
		default:
			err = cmp.Or(err, decode(t, row, &status))
		}
	})
	if !found[SubmittedRow] || !found[StatusRow] {
		err = errChecksum
	}
	if err != nil {
		return nil, unreadable(h, err)
	}
	o.Digest, o.KeptRuns, o.Private, o.sizes = submitted.Digest, submitted.KeptRuns, status.Private, status.sizes
	o.Upgraded = submitted.Upgraded
	meta.Run, meta.Generation, meta.Owner, meta.Cluster = h.Run, h.Generation, h.Owner, h.Cluster
	meta.SharedWith = SharedWith(h)
	*parts.Controller = t.controllerOf(h)
	if !o.Requests.IsZero() {
		o.Value = o.Requests.Apply(value)
	}
	return o, nil
}

// objects reads many. One that is damaged does not hide the others, which are returned with the error.
func (t *tx) objects(heads []Head) (found []*Object, damage error) {
	for i := range heads {
		o, err := t.object(&heads[i])
		if err != nil {
			damage = errors.Join(damage, err)
			continue
		}
		found = append(found, o)
	}
	return found, damage
}

// Runs returns the runs of a key that are kept, oldest first. If some are damaged, it returns the others with the error.
func (s *Store) Runs(ctx context.Context, key string) ([]*Object, error) {
	var damage error
	runs, err := read(ctx, s, func(t *tx) (runs []*Object, _ error) {
		runs, damage = t.objects(t.runs(key))
		return runs, nil
	})
	return runs, cmp.Or(err, damage)
}

// ListQuery selects among the latest runs.
type ListQuery struct {
	// Namespace is "" for all. After, if set, leaves out that key and those before it.
	Namespace, After string
	// Limit is the most objects to return, or 0 for no limit.
	Limit int
	// Effort, if positive, is about the most heads to look at.
	Effort int
	// Conditions spare the search what does not meet them all. WantHead and Want must refuse that too.
	Conditions []AnyOf
	// WantHead and Want, if set, choose among the objects: the first before they are decoded, and the second after.
	WantHead func(*Head) bool
	Want     func(*Object) bool
}

// Page is some of a list.
type Page struct {
	// Objects are ordered by key. More is set if there may be others after the last.
	Objects []*Object
	More    bool
	// GaveUpAfter is the last key that was looked at, if the Effort has run out.
	GaveUpAfter string
	// Revision is where the feed stood when they were read.
	Revision int64
}

// List returns a page. If some objects are damaged, it returns the others with the error.
func (s *Store) List(ctx context.Context, q ListQuery) (Page, error) {
	batch := 256
	if q.Limit > 0 {
		// One more for the key that it begins after, and one to tell whether there are more.
		batch = min(q.Limit, batch) + 2
	}
	first, last := "", afterEveryKey
	if q.Namespace != "" {
		first, last = q.Namespace+"/", q.Namespace+"/"+afterEveryKey
	}
	var damage error
	page, err := read(ctx, s, func(t *tx) (Page, error) {
		page, after := Page{Revision: t.Revision()}, q.After
		for looked := 0; ; looked += batch {
			if q.Effort > 0 && looked >= q.Effort {
				page.GaveUpAfter = after
				return page, nil
			}
			heads, end := t.candidates(q.Conditions, max(first, after), last, batch)
			for _, h := range heads {
				if h.Key == after || q.WantHead != nil && !q.WantHead(&h) {
					continue
				}
				if q.Limit > 0 && len(page.Objects) == q.Limit {
					page.More = true
					return page, nil
				}
				o, err := t.object(&h)
				damage = errors.Join(damage, err)
				if err == nil && (q.Want == nil || q.Want(o)) {
					page.Objects = append(page.Objects, o)
				}
			}
			if end == last {
				return page, nil
			}
			after = end
		}
	})
	return page, cmp.Or(err, damage)
}
