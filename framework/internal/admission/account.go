package admission

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/queueing"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// account is what the Admitter last heard of one Framework.
type account struct {
	id, key string
	// driven is set while this controller drives the Framework, and so reports each step of it.
	driven bool
	news   News
	// queued is set once the queues have it, with that priority.
	queued   bool
	priority int32
	status   spec.QueueStatus
	// placed is the share of its tasks that have an agent.
	placed spec.Share
	// unplaced is set once it has held a share for a while and run nothing.
	// stuckSince is when it was first seen that no agent could hold it then.
	unplaced   bool
	stuckSince time.Time
}

// Notice notes that the store has changed an unfinished Framework. One that has no account
// yet can hold nothing, unless it may have been admitted before this Admitter's time.
func (a *Admitter) Notice(key, uid string, mayHold bool) {
	id := WorkID(key, uid)
	acct := a.accounts[id]
	switch {
	case acct == nil:
		a.accounts[id] = &account{id: id, key: key}
		a.newcomers[id] = true
		if mayHold {
			a.uncounted[id] = true
		}
	case !acct.driven:
		a.outdated[id] = true
	}
}

// Remove closes the account of a Framework that has ended, or is none of this cluster's.
func (a *Admitter) Remove(id string) {
	a.queues.Remove(id)
	delete(a.accounts, id)
	delete(a.uncounted, id)
	delete(a.outdated, id)
	delete(a.newcomers, id)
	delete(a.fit.unproven, id)
}

// DoubtAll has every account that is not driven here read again, for when changes to the store may have been missed.
func (a *Admitter) DoubtAll() {
	for id, acct := range a.accounts {
		if !acct.driven {
			a.outdated[id] = true
		}
	}
}

// Drive notes that this controller has claimed a Framework, and loaded it as f.
func (a *Admitter) Drive(f *spec.Framework) {
	if acct := a.accounts[idOf(f)]; acct == nil || !acct.driven {
		a.open(f, true)
	}
}

// LetGo notes that this controller does not drive a Framework after all, or no longer.
// Its last News may or may not have been stored, so nothing is admitted until it has been read.
func (a *Admitter) LetGo(id string) {
	acct := a.accounts[id]
	if acct == nil {
		return
	}
	if acct.driven && acct.queued {
		a.uncounted[id] = true
	}
	if acct.driven || a.uncounted[id] || a.newcomers[id] {
		a.outdated[id] = true
	}
	acct.driven, acct.news = false, News{}
	delete(a.newcomers, id)
}

// NeedsReads reports whether TakeOutdated would return anything.
func (a *Admitter) NeedsReads() bool { return len(a.outdated) > 0 }

// TakeOutdated returns the Frameworks that must be read from the store. Follow it with Read or NotRead for each.
func (a *Admitter) TakeOutdated() []string {
	ids := slices.Sorted(maps.Keys(a.outdated))
	clear(a.outdated)
	return ids
}

// Read takes in a Framework as it is stored, or with nil that its record is damaged and so keeps the charge that it has.
func (a *Admitter) Read(id string, f *spec.Framework) {
	acct := a.accounts[id]
	switch {
	case acct == nil || acct.driven || a.outdated[id]: // the read has been overtaken
	case f == nil:
		delete(a.uncounted, id)
	default:
		a.open(f, false)
	}
}

// NotRead has a read that failed asked for again.
func (a *Admitter) NotRead(id string) {
	if acct := a.accounts[id]; acct != nil && !acct.driven {
		a.outdated[id] = true
	}
}

// open charges what a stored status holds. A Framework that is not driven here
// could not be told of a grant, so it is taken to want no more than that.
func (a *Admitter) open(f *spec.Framework, driven bool) {
	id := idOf(f)
	acct := &account{id: id, key: f.Key(), driven: driven}
	a.accounts[id] = acct
	delete(a.uncounted, id)
	delete(a.outdated, id)
	delete(a.fit.unproven, id)
	if driven {
		a.newcomers[id] = true
	}
	q := f.Status.Queue
	if q == nil || q.Name == "" {
		a.queues.Remove(id)
		return
	}
	acct.status, acct.placed = *q, q.Holds
	if !driven {
		acct.status.Wants = q.Holds
	}
	a.restore(acct, f)
}

func (a *Admitter) restore(acct *account, f *spec.Framework) {
	q := &acct.status
	a.queues.Restore(Work(f, q.Wants), queueing.State{
		Queue: q.Name, Held: q.Holds.Amount, HeldTasks: q.Holds.Tasks, Stalled: q.Stalled, Since: q.Since, Preempted: q.Preempting,
	})
	acct.queued, acct.priority = true, f.Spec.Priority
}

// News returns what a Framework's next step is to take in.
func (a *Admitter) News(id string) News {
	if acct := a.accounts[id]; acct != nil {
		return acct.news
	}
	return News{}
}

// Stored takes in a step that has been stored, or had nothing to store. taken is the News
// that the step was given, and upToDate says whether the Record shows what Aurora has.
func (a *Admitter) Stored(r *record.Record, taken News, upToDate bool) {
	f := &r.Framework
	a.Drive(f)
	acct, now := a.accounts[idOf(f)], a.Now()
	delete(a.newcomers, acct.id)
	if f.Status.State == spec.StateCompleted {
		a.setPlaced(acct, spec.Share{})
		a.Remove(acct.id)
		return
	}
	if acct.news != taken { // more was decided while the step was being stored
		a.Wake(acct.key)
		return
	}
	acct.news = News{}
	q := f.Status.Queue
	if q == nil {
		return
	}
	acct.status = *q
	var placed spec.Share
	if !share.Empty(q.Holds) {
		placed = policy.Placed(r)
	}
	a.setPlaced(acct, placed)
	if q.Name == "" && q.Rejection != "" {
		return
	}

	err := a.updateQueues(acct, f, now)
	if err == nil {
		a.checkFit(acct, f, upToDate, now)
	} else {
		a.judgeFit(acct, nil, now)
	}
	if rejection, ok := errors.AsType[*queue.Rejection](err); ok && rejection.Reason != q.Rejection {
		acct.news.Placed, acct.news.Rejected = rejection.Queue, rejection.Reason
	}
	if acct.news != (News{}) {
		a.Wake(acct.key)
	}
}

// updateQueues tells the queues what an account now wants and holds. Its error is their rejection.
func (a *Admitter) updateQueues(acct *account, f *spec.Framework, now time.Time) error {
	q := &acct.status
	switch {
	case q.Name == "" && !acct.queued:
		path, err := a.queues.Add(Work(f, q.Wants))
		if err == nil {
			acct.queued, acct.priority = true, f.Spec.Priority
			acct.news.Placed = path
		}
		return err
	case !acct.queued || acct.priority != f.Spec.Priority:
		a.restore(acct, f)
		return nil
	}
	err := a.queues.Update(now, acct.id, queueing.Demand{
		Want: q.Wants.Amount, WantTasks: q.Wants.Tasks, Held: q.Holds.Amount, HeldTasks: q.Holds.Tasks, Stalled: q.Stalled,
	})
	acct.news.Allowed = err == nil && q.Rejection != ""
	return err
}
