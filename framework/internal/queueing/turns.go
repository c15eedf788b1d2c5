package queueing

import "container/heap"

// serveInTurn admits work in its order until none fits. An admission only takes room away, so
// after each one it looks again only at the queues in which what is left may be too little for somebody.
func (r *round) serveInTurn() {
	// untimed is the most that any work needs whose clock an admission might yet start.
	untimed := noBound
	for e := r.whoseTurn(r.root); e != nil; e = r.whoseTurn(e.reach(r.largest)) {
		if e.holds() {
			untimed = noBound // growth that is admitted raises the ceiling of other growth
		}
		took := r.give(e, "it is its turn, and it fits")
		under := e.reach(untimed)
		if under == r.root {
			untimed = vector{}
		}
		untimed = untimed.most(r.notePassed(under, e, took))
	}
}

// reach returns the highest queue in which one of e's gates has no room for need, or else e's own queue.
func (e *entry) reach(need vector) *node {
	n := e.node
	for _, g := range e.gates {
		if g.node.depth < n.depth && !need.within(g.room(false)) {
			n = g.node
		}
	}
	return n
}

// whoseTurn returns the work that goes first, of all that fits now, or nil. It looks afresh under changed.
// Unless that is the root, the last answer must have come from there, and the other queues' work must fit as it did then.
func (r *round) whoseTurn(changed *node) *entry {
	if r.exhausted() {
		return nil
	}
	if changed == r.root {
		r.largest = vector{}
	}
	return r.firstUnder(r.root, changed, noBound, noBound)
}

// firstUnder looks in and under n. The queues above have room for new work, and growthRoom for growth.
func (r *round) firstUnder(n, changed *node, room, growthRoom vector) *entry {
	if n.waiting == 0 {
		return nil
	}
	room = room.least(n.gate.room(false))
	if n.gate.growing != (vector{}) {
		growthRoom = growthRoom.least(n.gate.room(true))
	}
	if n.depth < changed.depth {
		heap.Pop(&n.firsts)
		if e := r.firstUnder(changed.below(n), changed, room, growthRoom); e != nil {
			heap.Push(&n.firsts, e)
		}
	} else {
		n.firsts = n.firsts[:0]
		for _, child := range n.children {
			if e := r.firstUnder(child, changed, room, growthRoom); e != nil {
				n.firsts = append(n.firsts, e)
			}
		}
		heap.Init(&n.firsts)
	}
	var best *entry
	for _, l := range n.lanes {
		if e := l.firstThatFits(room, growthRoom); e != nil {
			r.largest = r.largest.most(e.need())
			best = earlier(best, e)
		}
	}
	if len(n.firsts) > 0 {
		best = earlier(best, n.firsts[0])
	}
	return best
}

func (l *lane) firstThatFits(room, growthRoom vector) *entry {
	if l.growth() {
		room = growthRoom
	}
	for i := 0; l.gates[i].isAccount(); i++ {
		room = room.least(l.gates[i].room(l.growth()))
	}
	return l.ranked.first(room)
}

// earlier returns the one whose turn comes first. best may be nil.
func earlier(best, e *entry) *entry {
	if best == nil || byTurn(e, best) < 0 {
		return e
	}
	return best
}

// turns is a heap of work, by byTurn.
type turns []*entry

func (t turns) Len() int           { return len(t) }
func (t turns) Less(i, j int) bool { return byTurn(t[i], t[j]) < 0 }
func (t turns) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *turns) Push(e any)        { *t = append(*t, e.(*entry)) }

func (t *turns) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}
