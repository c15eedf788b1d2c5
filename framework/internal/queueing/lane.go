package queueing

import (
	"cmp"
	"slices"
	"time"
)

// lane is the waiting work of one queue that passes the same gates and needs the
// same kinds of resource, so that one figure of room serves for all of it.
type lane struct {
	gates []*gate
	uses  dimensionSet
	// The same work, in the order of admission and from the oldest.
	ranked, aged line
	// restsUntil is when it may claim again, after it has failed in a crowd.
	restsUntil time.Time
	// timed says that no admission could bring forward the time at which its first or its oldest is due,
	// for as long as its work and its ceiling, which was timedUnder, stay the same.
	timed      bool
	timedUnder vector
}

func (e *entry) enterLane() {
	n, uses := e.node, e.need().uses()
	i := slices.IndexFunc(n.lanes, func(l *lane) bool { return l.uses == uses && slices.Equal(l.gates, e.gates) })
	if i < 0 {
		i, n.lanes = len(n.lanes), append(n.lanes, &lane{gates: e.gates, uses: uses, ranked: line{order: byRank}, aged: line{order: byAge}})
	}
	e.lane = n.lanes[i]
	e.lane.timed = false
	e.lane.ranked.insert(e)
	e.lane.aged.insert(e)
}

func (e *entry) leaveLane() {
	e.lane.timed = false
	e.lane.ranked.remove(e)
	e.lane.aged.remove(e)
	if e.lane.ranked.top == nil {
		e.node.lanes = slices.DeleteFunc(e.node.lanes, func(l *lane) bool { return l == e.lane })
	}
	e.lane = nil
}

// growth reports whether the lane's work already holds something.
func (l *lane) growth() bool { return !l.uses.has(dimApplications) }

// eachLane visits the lanes of n and all under it.
func (n *node) eachLane(visit func(*lane)) {
	if n.waiting == 0 {
		return
	}
	for _, l := range n.lanes {
		visit(l)
	}
	for _, child := range n.children {
		child.eachLane(visit)
	}
}

// exhausted reports whether the root has no room at all in something that all waiting work needs.
func (s *System) exhausted() bool {
	root := &s.root.gate
	room := root.room(root.growing != vector{})
	for d, count := range s.wanting {
		if room[d] == 0 && count == int64(s.root.waiting) {
			return true
		}
	}
	return false
}

// byTurn orders any two pieces of waiting work, as the queue in which their paths meet sees them.
func byTurn(a, b *entry) int {
	n := commonAncestor(a.node, b.node)
	if a.node == b.node && !n.fair {
		return byRank(a, b)
	}
	priority := cmp.Compare(b.priorityAt(n), a.priorityAt(n))
	if priority != 0 && !n.ignorePriority {
		return priority
	}
	return cmp.Or(byShare(a, b, n), priority, byAge(a, b))
}

// byShare compares users within a queue, and otherwise children of n.
func byShare(a, b *entry, n *node) int {
	if a.node == b.node {
		// In a fair queue the first gate is the user's.
		return cmp.Or(cmp.Compare(n.share(a.gates[0].used), n.share(b.gates[0].used)),
			cmp.Compare(a.held[dimApplications], b.held[dimApplications]))
	}
	x, y := a.node.below(n), b.node.below(n)
	if inside := x.covers(a.need()); inside != y.covers(b.need()) {
		if inside {
			return -1
		}
		return 1
	}
	return cmp.Compare(x.share(x.gate.used), y.share(y.gate.used))
}

// below returns the child of ancestor that n is or lies under, or n if it is ancestor.
func (n *node) below(ancestor *node) *node {
	for n != ancestor && n.parent != ancestor {
		n = n.parent
	}
	return n
}
