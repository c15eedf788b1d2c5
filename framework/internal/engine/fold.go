package engine

import (
	"github.com/substorm-dev/substorm/framework/internal/admission"
	"github.com/substorm-dev/substorm/framework/internal/policy"
)

// Most of the memory of very many small Frameworks would be Records that wait for a task to end. So a loaded driver
// may hold its Record folded between two steps. Nothing is read from the store for that, and no decision depends on it.

// fewTasks is the most that a Framework has if it is to be folded. A larger one costs more to fold, and has more steps.
const fewTasks = 8

// foldIfQuiet follows a step. It saves memory only among very many drivers, since that takes time.
func (d *driver) foldIfQuiet() {
	e := d.engine
	if d.state != loaded || len(e.drivers) <= e.Limits.ManyFrameworks {
		return
	}
	f, tasks, pending := &d.record.Framework, 0, 0
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		tasks += role.Counts.Total()
		pending += role.Counts.Pending
	}
	if tasks > fewTasks {
		return
	}
	d.index = policy.Index{} // the next step makes it again

	// Each poll may need the Record of a Framework that is paused or starting.
	isStarting := pending > 0 && len(d.record.Jobs) > 0 || d.awaitsArrivals()
	if d.busy || d.writing.Busy || d.peeks.busy || isStarting || f.Status.Paused != "" {
		return
	}
	folded, err := e.folder.Fold(d.record)
	if err != nil {
		return // it only takes more room as it is
	}
	d.record, d.folded, d.foldedNeedsQueue = nil, folded, admission.IsNeeded(f)
	d.peeks.starters = nil
	d.freshness.Fold(folded)
}

// unfold gives an idle, loaded driver its Record back. If that fails, it reports false and has the Record loaded again.
func (d *driver) unfold() bool {
	if d.folded == nil {
		return true
	}
	r, err := d.folded.Unfold()
	if err != nil {
		d.storeFailed(err)
		return false
	}
	d.record, d.folded = r, nil
	d.freshness.Unfold(r)
	return true
}

// The methods below are for a loaded driver, whether or not its Record is folded.

func (d *driver) generation() int64 {
	if d.folded != nil {
		return d.folded.Generation
	}
	return d.record.Framework.Metadata.Generation
}

func (d *driver) needsQueue() bool {
	if d.folded != nil {
		return d.foldedNeedsQueue
	}
	return admission.IsNeeded(&d.record.Framework)
}

// storedPause returns why the status says that the Framework is paused.
func (d *driver) storedPause() string {
	if d.folded != nil {
		return ""
	}
	return d.record.Framework.Status.Paused
}

// awaitsArrivals reports whether the barrier lacks some tasks.
func (d *driver) awaitsArrivals() bool {
	if d.folded != nil {
		return false
	}
	b := d.record.Framework.Status.AttemptStatus.Barrier
	return b != nil && b.Missing+b.Preparing > 0
}
