package queueing

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Status is the state of one queue and all under it. Sums and counts include descendants.
type Status struct {
	Path string `json:"path"`
	// Parent is set for a queue that cannot take work itself.
	Parent bool `json:"parent,omitempty"`
	// Created is set for a queue that a placement rule made, and Draining for one that has been removed.
	Created  bool `json:"created,omitempty"`
	Draining bool `json:"draining,omitempty"`

	Guaranteed      Resources `json:"guaranteed,omitzero"`
	Max             Quota     `json:"max,omitempty"`
	MaxApplications int       `json:"maxApplications,omitempty"`
	// Capacity is the most that the queue could hold: the least of its Max, its
	// ancestors' and the cluster's last known capacity.
	Capacity Quota         `json:"capacity,omitempty"`
	Limits   []LimitStatus `json:"limits,omitempty"`

	// Used is what admitted work holds, and Pending what waiting work lacks.
	Used    Resources `json:"used,omitzero"`
	Pending Resources `json:"pending,omitzero"`
	// Running counts the work that holds something, and Waiting the work that lacks something. Growing work is in both.
	Running int `json:"running"`
	Waiting int `json:"waiting"`

	// Line is the queue's own waiting work, in order.
	Line   []Wait   `json:"line,omitempty"`
	Queues []Status `json:"queues,omitempty"`
}

// LimitStatus is the limit on one user or one group. The user "*" reads as unused,
// and each user who has work under that limit is listed too.
type LimitStatus struct {
	User            string    `json:"user,omitempty"`
	Group           string    `json:"group,omitempty"`
	Max             Quota     `json:"max,omitempty"`
	MaxApplications int       `json:"maxApplications,omitempty"`
	Used            Resources `json:"used,omitzero"`
	Running         int       `json:"running"`
}

// Wait is where work stands and what it waits for.
type Wait struct {
	ID    string `json:"id"`
	Queue string `json:"queue"`
	User  string `json:"user"`
	// Position counts from 1 within the queue, by priority and age. Work that fits
	// may pass work that does not, and a fair queue also weighs what each user holds.
	Position int       `json:"position"`
	Priority int32     `json:"priority,omitempty"`
	Since    time.Time `json:"since"`
	// Need is what the work lacks.
	Need Resources `json:"need"`
	// Overdue says that room is being held for it.
	Overdue bool `json:"overdue,omitempty"`
	// Reason has no figure that moves with the load, so it changes only when the cause does.
	Reason string `json:"reason"`
}

// Explain says why work waits, as of the last Decide. It returns false for work that does not wait.
// It is cheap enough to call for all waiting work.
func (s *System) Explain(id string) (Wait, bool) {
	e := s.entries[id]
	if e == nil || !e.waits() && !e.isAside() {
		return Wait{}, false
	}
	w := Wait{ID: e.ID, Queue: e.node.path, User: e.User, Position: s.positionOf(e), Priority: e.Priority,
		Since: e.waitingSince, Need: e.lack().resources(), Overdue: !e.due.IsZero() && e.holding > 0, Reason: s.waitsFor(e)}
	if w.Overdue {
		w.Reason += "; it is overdue, so room is held for it"
	}
	return w, true
}

// positionOf puts the work that has a promise first, and that which stands aside last.
func (s *System) positionOf(e *entry) int {
	position := 1
	for other := range s.promised {
		if other.node == e.node && (e.promise == 0 || other.promise < e.promise) {
			position++
		}
	}
	for _, l := range e.node.lanes {
		if e.isAside() {
			position += l.ranked.top.count()
		} else if e.promise == 0 {
			position += l.ranked.ahead(e)
		}
	}
	if e.isAside() {
		position += e.node.aside.ahead(e)
	}
	return position
}

func (s *System) waitsFor(e *entry) string {
	need := e.need()
	if e.isAside() {
		return e.obstacle
	}
	if e.promise > 0 {
		return "waits for preempted work to stop"
	}
	if over := e.want.over(s.root.gate.limit) & need.uses(); over != 0 {
		return fmt.Sprintf("needs %s, more than the whole cluster has at present", e.want.words(over))
	}
	for _, g := range e.gates {
		if short := need.over(g.free()); short != 0 {
			return g.shortage(need, short)
		}
	}
	if s.blind {
		return "waits for the cluster's capacity to be known"
	}
	for _, g := range e.gates {
		if !need.within(g.unpromised()) {
			return "waits behind work that is taking back its queue's guarantee"
		}
		var first *entry
		held := e.heldAgainst(g, func(other *entry) bool { first = cmp.Or(first, other); return true })
		if !need.within(g.unpromised().less(held)) {
			return fmt.Sprintf("waits behind %s, which is overdue and has room held for it", first.nameFor(&e.Work))
		}
	}
	return "waits for the next decision"
}

func (g *gate) shortage(need vector, short dimensionSet) string {
	if short.has(dimApplications) {
		return fmt.Sprintf("waits for other work to end: %s is %s", g, g.max.words(1<<dimApplications))
	}
	if configured := short & noBound.over(g.max); configured != 0 {
		return fmt.Sprintf("waits for %s: %s is %s", need.words(configured), g, g.max.words(configured))
	}
	return fmt.Sprintf("waits for the cluster to have %s free", need.words(short))
}

// Status returns the root queue and all under it. It shares no memory with s.
func (s *System) Status() Status {
	lines := map[*node][]Wait{}
	for id, e := range s.entries {
		if w, ok := s.Explain(id); ok {
			lines[e.node] = append(lines[e.node], w)
		}
	}
	return s.root.status(noBound, lines)
}

func (n *node) status(above vector, lines map[*node][]Wait) Status {
	g := &n.gate
	above = above.least(g.limit)
	status := Status{Path: n.path, Parent: n.isParent, Created: n.origin == created, Draining: n.origin == removed,
		Guaranteed: n.guaranteed.resources(), Max: g.max.quota(), MaxApplications: g.max.applications(), Capacity: above.quota(),
		Limits: n.limitStatuses(), Used: g.used.resources(), Running: int(g.used[dimApplications]), Waiting: len(lines[n]), Line: lines[n]}
	slices.SortFunc(status.Line, func(a, b Wait) int { return cmp.Compare(a.Position, b.Position) })
	var pending vector
	for _, w := range status.Line {
		pending = pending.plus(vectorOf(w.Need))
	}
	// Configured queues keep their order, and the others follow by name.
	children := slices.Clone(n.children)
	slices.SortStableFunc(children, func(a, b *node) int {
		if a.origin == configured || b.origin == configured {
			return cmp.Compare(a.origin, b.origin)
		}
		return cmp.Compare(a.name, b.name)
	})
	status.Queues = slices.Grow(status.Queues, len(children))
	for _, child := range children {
		below := child.status(above, lines)
		status.Queues, pending = append(status.Queues, below), pending.plus(vectorOf(below.Pending))
		status.Waiting += below.Waiting
	}
	status.Pending = pending.resources()
	return status
}

func (n *node) limitStatuses() []LimitStatus {
	var others []limit
	for a, g := range n.accounts {
		if g.max != noBound && !slices.Contains(n.limits, limit{a, g.max}) {
			others = append(others, limit{a, g.max})
		}
	}
	slices.SortFunc(others, func(a, b limit) int { return cmp.Compare(a.name, b.name) })
	var statuses []LimitStatus
	for _, l := range slices.Concat(n.limits, others) {
		status := LimitStatus{User: l.name, Max: l.max.quota(), MaxApplications: l.max.applications()}
		if l.group {
			status.User, status.Group = "", l.name
		}
		if g := n.accounts[l.account]; g != nil {
			status.Used, status.Running = g.used.resources(), int(g.used[dimApplications])
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// applications gives a bound on applications as a Config has it.
func (v vector) applications() int {
	if v[dimApplications] == unbounded {
		return 0
	}
	return int(v[dimApplications])
}
