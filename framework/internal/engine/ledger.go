package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/queueing"
	"github.com/substorm-dev/substorm/framework/internal/queuelabel"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// ledger is the queues of the one Engine that serves a cluster. It is rebuilt from the
// stored statuses before anything is admitted, and follows each status that is stored.
//
// A decision is charged at once and kept as news for its Framework. The ledger hears from
// that Framework again only after a step that took the news in has been stored.
type ledger struct {
	scheduler *queueing.System
	accounts  map[string]*account // by WorkID
	// whole is set while every unfinished Framework of the cluster has an account.
	whole bool
	wake  time.Time
	// published is when the published queues were last brought up to date, and publishedRevision the scheduler's revision then.
	published         time.Time
	publishedRevision int64

	capacity capacityGauge
	fit      fitCheck
}

// account is what the ledger last heard of one Framework.
type account struct {
	key, uid string
	// queued is set once the scheduler has it.
	queued   bool
	priority int32
	status   spec.QueueStatus
	placed   spec.Share
	// unplaced is set once it has held a share for a while and run nothing, and stuckSince is when an obstacle to that was first seen.
	unplaced   bool
	stuckSince time.Time
}

// WorkID names a Framework to the queues.
func WorkID(key, uid string) string { return key + "@" + uid }

// Work describes a Framework to the queues.
func Work(f *spec.Framework, want spec.Share) queueing.Work {
	tags := map[string]string{}
	maps.Copy(tags, f.Metadata.Labels)
	tags["namespace"] = f.Metadata.Namespace
	return queueing.Work{
		ID: WorkID(f.Key(), f.Metadata.UID), User: f.Metadata.User, Groups: f.Metadata.Groups, Tags: tags,
		Queue:      cmp.Or(f.Spec.Queue, queuelabel.Find(&f.Metadata)),
		AuroraRole: f.Spec.Aurora.Role, Priority: f.Spec.Priority, SubmitTime: f.Metadata.CreationTimestamp,
		Want: want.Amount, Tasks: want.Tasks,
	}
}

// SetQueues replaces the queues with a valid configuration.
func (e *Engine) SetQueues(config *queue.Config) {
	e.Queues = config
	if e.ledger != nil {
		_ = e.ledger.scheduler.Reconfigure(*config) // it fails only for one that is not valid
	}
	e.Nudge()
	for _, d := range e.drivers {
		e.wakeBy(d, e.Now())
	}
}

// closeLedger also withdraws the decisions that have not been stored, since the next ledger will not know of them.
func (e *Engine) closeLedger() {
	e.ledger = nil
	for _, d := range e.drivers {
		d.news = policy.QueueNews{}
	}
}

// syncLedger opens an account for each of the cluster's unfinished Frameworks, and closes the others.
func (e *Engine) syncLedger(entries []*store.Head) {
	if e.ledger == nil {
		scheduler, err := queueing.New(*e.Queues)
		if err != nil {
			e.Logger.Error("the queues are not valid, so nothing is admitted", "error", err)
			return
		}
		e.ledger = &ledger{scheduler: scheduler, accounts: map[string]*account{}}
		e.ledger.fit = fitCheck{agents: agents{}, obstacles: map[string]string{}, unproven: map[string][]shape{}}
	}
	l, present := e.ledger, make(map[string]bool, len(entries))
	l.whole = true
	for _, entry := range entries {
		if entry.Cluster != e.ClusterName && entry.Cluster != "" {
			continue
		}
		id, d := WorkID(entry.Key, entry.UID), e.driverOf(entry.Key, entry.UID)
		if present[id] = true; d != nil && l.accounts[id] != nil {
			continue
		}
		summary, err := e.Store.Get(e.ctx, store.Ref{Key: entry.Key})
		if err == nil && summary.Head.UID == entry.UID {
			e.openAccount(summary.Framework(), d != nil)
			if d != nil && d.record != nil {
				e.wakeAt(d, e.Now()) // so that it is booked
			}
		} else if !store.IsDamage(err) {
			l.whole = false
		}
	}
	for _, id := range slices.Sorted(maps.Keys(l.accounts)) {
		if !present[id] {
			l.close(id)
		}
	}
}

func (e *Engine) driverOf(key, uid string) *driver {
	if d := e.byKey[key]; d != nil && d.uid == uid {
		return d
	}
	return nil
}

// openAccount charges what a stored status holds. One that another controller
// drives could not be told of a decision, so it is taken to want no more.
func (e *Engine) openAccount(f *spec.Framework, driven bool) {
	a := &account{key: f.Key(), uid: f.Metadata.UID}
	e.ledger.accounts[WorkID(a.key, a.uid)] = a
	if f.Status.Queue == nil || f.Status.Queue.Name == "" {
		e.ledger.scheduler.Remove(WorkID(a.key, a.uid))
		return
	}
	a.status, a.placed = *f.Status.Queue, f.Status.Queue.Holds
	if !driven {
		a.status.Wants = a.status.Holds
	}
	e.ledger.restore(a, f)
}

func (l *ledger) restore(a *account, f *spec.Framework) {
	q := &a.status
	l.scheduler.Restore(Work(f, q.Wants), queueing.State{
		Queue: q.Name, Held: q.Holds.Amount, HeldTasks: q.Holds.Tasks, Stalled: q.Stalled, Since: q.Since, Preempted: q.Preempting,
	})
	a.queued, a.priority = true, f.Spec.Priority
}

func (l *ledger) close(id string) {
	l.scheduler.Remove(id)
	delete(l.accounts, id)
	delete(l.fit.unproven, id)
}

// book tells the ledger of a status that has been stored.
func (e *Engine) book(d *driver, now time.Time) {
	f, id := &d.record.Framework, WorkID(d.key, d.uid)
	if e.ledger == nil || e.ledger.accounts[id] == nil || f.Status.Queue == nil {
		return
	}
	l, a, q := e.ledger, e.ledger.accounts[id], f.Status.Queue
	var placed spec.Share
	if a.status = *q; !share.Empty(q.Holds) {
		placed = policy.Placed(d.record)
	}
	if e.setPlaced(a, placed); f.Status.State == spec.StateCompleted {
		l.close(id)
		return
	}
	var err error
	switch {
	case q.Name == "" && q.Rejection != "":
		return
	case q.Name == "" && !a.queued:
		if d.news.Placed, err = l.scheduler.Add(Work(f, q.Wants)); err == nil {
			a.queued, a.priority = true, f.Spec.Priority
			e.wakeAt(d, now)
		}
	case !a.queued || a.priority != f.Spec.Priority:
		l.restore(a, f)
	default:
		err = l.scheduler.Update(now, id, queueing.Demand{
			Want: q.Wants.Amount, WantTasks: q.Wants.Tasks, Held: q.Holds.Amount, HeldTasks: q.Holds.Tasks, Stalled: q.Stalled,
		})
		if err == nil && q.Rejection != "" {
			d.news.Allowed = true
			e.wakeAt(d, now)
		}
	}
	if err == nil {
		e.checkFit(id, d, a, now)
	} else {
		e.judgeFit(id, nil, now)
	}
	if rejection, ok := errors.AsType[*queue.Rejection](err); ok && rejection.Reason != q.Rejection {
		d.news.Placed, d.news.Rejected = rejection.Queue, rejection.Reason
		e.wakeAt(d, now)
	}
}

// admit has the queues decide, and leaves each decision with its Framework.
func (e *Engine) admit(now time.Time) {
	l := e.ledger
	if l == nil || !l.whole {
		return
	}
	l.wake = time.Time{}
	capacity, soon := e.capacity(now)
	if e.measureAgents(now) || soon {
		return
	}
	decisions := l.scheduler.Decide(now, capacity)
	l.wake = sooner(l.wake, decisions.Next)
	tell := func(id string, news func(*driver, *account)) {
		a := l.accounts[id]
		if d := e.driverOf(a.key, a.uid); d != nil { // otherwise the next sync puts its account right
			news(d, a)
			e.wakeAt(d, now)
		}
	}
	for _, admission := range decisions.Admissions {
		tell(admission.ID, func(d *driver, a *account) { d.news.Granted, d.admission = a.status.Wants, admission.Reason })
	}
	for _, preemption := range decisions.Preemptions {
		tell(preemption.ID, func(d *driver, _ *account) { d.news.Preempted = preemption.Reason })
	}
	for _, rejection := range decisions.Rejections {
		tell(rejection.ID, func(d *driver, _ *account) { d.news.Rejected, d.news.Allowed = rejection.Reason, false })
	}
}
