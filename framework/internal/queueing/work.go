package queueing

import (
	"cmp"
	"errors"
	"time"
)

// Work is one gang, such as a Framework, as it is submitted.
type Work struct {
	// ID is unique among a System's work.
	ID string
	// Queue is the queue asked for, if any. The placement rules have the last word.
	Queue string
	// User and Groups are taken on trust. User must be set.
	User   string
	Groups []string
	// Confined keeps the IDs of other users' work out of the reasons that this work is given.
	Confined bool
	// Tags are for the placement rule "tag".
	Tags map[string]string
	// AuroraRole must be one that the queue grants. It is not checked if empty.
	AuroraRole string
	// Priority is higher for work that should go first.
	Priority int32
	// SubmitTime, and then ID, give the work its place in line for as long as it lives.
	SubmitTime time.Time
	// Want is all that the work needs at once. Zero is nothing for now.
	Want Resources
	// Tasks is how many tasks share Want. Each has an executor, which counts only against the cluster's capacity.
	Tasks int64
}

// nameFor returns how the reasons that are given to some other work speak of w.
func (w *Work) nameFor(reader *Work) string {
	if reader.Confined && reader.User != w.User {
		return "work of " + w.User
	}
	return w.ID
}

// Demand is what work wants and holds at present.
type Demand struct {
	// Want is the whole amount, with what is held. The work waits, all or nothing,
	// for the part that it lacks. Zero is nothing for now, as when it is suspended.
	Want Resources
	// Held is what the work is charged: what it was admitted with, less what it has given back.
	Held Resources
	// Stalled says that the work can neither end nor give back Held until it has Want.
	// Such work is preempted if it would otherwise wait for ever.
	Stalled bool
	// WantTasks and HeldTasks are how many tasks share Want and Held.
	WantTasks, HeldTasks int64
}

// State is what a caller stores about work, besides the Work, in order to Restore it.
type State struct {
	// Queue is the path that Add returned.
	Queue string
	// Held, HeldTasks and Stalled are as in Demand.
	Held      Resources
	HeldTasks int64
	Stalled   bool
	// Since is when the work was admitted or, if it holds nothing, began to wait.
	Since time.Time
	// Preempted says that the work has been told to give back Held.
	Preempted bool
}

// Decisions are what the caller of Decide must carry out.
type Decisions struct {
	// Admissions are in the order in which they were made, and are already charged.
	Admissions  []Admission
	Preemptions []Preemption
	// Rejections are of work that waited, and that a new configuration or Restore
	// found impossible. It waits no more, and keeps what it holds until Update or Remove.
	Rejections []Rejection
	// Next is when time alone may change the answer. It is zero if it cannot.
	Next time.Time
}

// Admission lets work start, or grow.
type Admission struct {
	ID, Queue string
	// Held is all that the work is now charged.
	Held   Resources
	Reason string
}

// Preemption tells work to give back all that it holds. It stays charged until
// Update says that it holds nothing, and then waits in its old place.
type Preemption struct {
	ID, Queue string
	// For is the work that gets the room. It is empty when stalled work is preempted.
	For    string
	Reason string
}

// Rejection says why work is not allowed, or can never fit.
type Rejection struct {
	ID string
	// Queue is empty if no queue was found for the work.
	Queue  string
	Reason string
}

func (r *Rejection) Error() string { return r.Reason }

// Errors about a Work's ID.
var (
	ErrExists   = errors.New("work is already queued")
	ErrNotFound = errors.New("work is not queued")
)

// entry is one Work with its present state. What System.book reads changes only within System.change.
type entry struct {
	Work
	node  *node
	gates []*gate
	// lane is nil unless the entry waits and has no promise.
	lane *lane

	want, held vector
	stalled    bool
	// obstacle says why no room in the queues would let it run.
	obstacle string
	// preempted is set from its preemption until it has given everything back.
	preempted bool
	// promise is above zero while room is promised to it. Promises are kept in this order.
	promise int

	admitted, waitingSince time.Time
	// due is when it becomes overdue. It is zero until other work has gone ahead of it.
	due time.Time
	// holding is its place among System.holders, from 1, or zero.
	holding int
	// lender caches the last answer of borrowsFrom.
	lender struct {
		node     *node
		bookings int
		short    dimensionSet
	}
}

// lack is what e wants and does not hold.
func (e *entry) lack() vector {
	if e.preempted {
		return vector{}
	}
	return e.want.less(e.held)
}

// need is what e waits for in line.
func (e *entry) need() vector {
	if e.obstacle != "" {
		return vector{}
	}
	return e.lack()
}

// isAside reports whether e would wait in line but for an obstacle.
func (e *entry) isAside() bool { return e.obstacle != "" && e.lack() != vector{} }

func (e *entry) waits() bool { return e.need() != vector{} }

func (e *entry) holds() bool { return e.held != vector{} }

// blocker returns the index of the narrowest gate without room for e, or -1, and what it lacks.
func (e *entry) blocker() (int, dimensionSet) {
	need, growth := e.need(), e.holds()
	for i, g := range e.gates {
		if short := need.over(g.room(growth)); short != 0 {
			return i, short
		}
	}
	return -1, 0
}

// attainable reports whether e will fit if the work that is not waiting ends.
func (e *entry) attainable() bool {
	return !e.isAside() && e.need().within(ceilingOf(e.gates, e.holds()))
}

func ceilingOf(gates []*gate, growth bool) vector {
	// New work that is over a configured bound has been rejected, so only the cluster's capacity is left.
	ceiling := gates[len(gates)-1].limit
	for i := 0; growth && i < len(gates); i++ {
		ceiling = ceiling.least(gates[i].ceiling())
	}
	return ceiling
}

// priorityAt returns e's priority as an ancestor of its queue sees it.
func (e *entry) priorityAt(ancestor *node) int64 {
	priority := int64(e.Priority)
	for n := e.node; n != ancestor; n = n.parent {
		priority = n.lift(priority)
	}
	return priority
}

func byAge(a, b *entry) int {
	if order := a.SubmitTime.Compare(b.SubmitTime); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
}

// byRank orders the work of one queue.
func byRank(a, b *entry) int {
	if a.Priority != b.Priority && !a.node.ignorePriority {
		return cmp.Compare(b.Priority, a.Priority)
	}
	return byAge(a, b)
}
