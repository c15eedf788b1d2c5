package queueing

// claim is the right of waiting work to room that others have borrowed.
type claim struct {
	*entry
	// guarantor is the nearest queue that is guaranteed something that the work is short of.
	guarantor *node
	// scopes are the ancestors under which it may take. It stays within every
	// guarantee on the way up to them, and meets no fence.
	scopes []scope
	// blocked is false if the work fits, and needs no claim.
	blocked bool
	lacks   []lack
	victims []*entry
}

// scope is an ancestor of a claimant's queue, with the claimant's priority there.
type scope struct {
	node     *node
	priority int64
}

// lack is how much of one resource must be freed under one gate.
type lack struct {
	gate      *gate
	dimension int
	amount    int64
	// unmet is what all the work that may be preempted would leave of it.
	unmet int64
}

func newClaim(e *entry) *claim {
	c, need := &claim{entry: e}, e.need()
	var short dimensionSet
	for _, g := range e.gates {
		if e.holding == 0 {
			short |= need.over(g.room(e.holds()))
		} else {
			short |= need.over(g.unpromised().less(e.heldAgainst(g, func(*entry) bool { return true })))
		}
	}
	c.blocked = short != 0
	if !c.blocked {
		return c
	}
	c.findScopes(short)
	// Room that is held for a borrower is the claimant's. Other held room is not,
	// but nor does the claimant preempt for anyone but itself.
	for _, g := range e.gates {
		if need.within(g.room(false)) {
			continue
		}
		kept := e.heldAgainst(g, func(other *entry) bool { return !c.overrides(other, short) }).least(g.limit.less(g.settled()))
		for d, amount := range g.settled().plus(kept).plus(need).less(g.limit) {
			if amount > 0 && need[d] > 0 {
				c.lacks = append(c.lacks, lack{g, d, amount, amount})
			}
		}
	}
	// Its victims are those of the resources that it still lacks.
	if len(c.lacks) > 0 {
		c.findScopes(c.short())
	}
	return c
}

// prospect returns the most that work behind c in its lane could get by a claim, now that c's has failed.
func (c *claim) prospect() vector {
	most, need := noBound, c.need()
	for _, l := range c.lacks {
		if l.unmet > 0 {
			most[l.dimension] = min(most[l.dimension], max(need[l.dimension]-l.unmet, 0))
		}
	}
	// Smaller work may lie within a guarantee that c goes beyond, and so reach further.
	for n := c.node; n.parent != nil; n = n.parent {
		if left := n.unclaimed(); !need.within(left) {
			if n.guaranteed.uses()&need.uses()&^left.uses() == 0 {
				return most.plus(left.less(most))
			}
			break
		}
	}
	return most
}

func (c *claim) short() dimensionSet {
	var short dimensionSet
	for _, l := range c.lacks {
		short |= 1 << l.dimension
	}
	return short
}

func (c *claim) findScopes(short dimensionSet) {
	c.guarantor, c.scopes = nil, c.scopes[:0]
	need, priority := c.need(), int64(c.Priority)
	for n := c.node; n.parent != nil && !n.preemptionFence && need.within(n.unclaimed()); n = n.parent {
		if c.guarantor == nil && n.guaranteed.uses()&short.resources() != 0 {
			c.guarantor = n
		}
		priority = n.lift(priority)
		if c.guarantor != nil {
			c.scopes = append(c.scopes, scope{n.parent, priority})
		}
	}
}

// heldAgainst sums the holds at g that come before e's own, that bind it and that count.
// It stops once they cover all the room that there will be.
func (e *entry) heldAgainst(g *gate, counts func(*entry) bool) vector {
	var sum vector
	room := g.limit.less(g.used.less(g.leaving))
	// Where all the holds together leave enough, it does not matter which of them count.
	tight := e.need().over(g.room(false))
	for _, other := range g.holders {
		tight &= room.over(sum)
		if tight == 0 || e.holding > 0 && other.holding >= e.holding {
			break
		}
		if other.lane != nil && other.lane.uses&tight != 0 && (other.holds() || !e.holds()) && counts(other) {
			sum = sum.plus(other.need())
		}
	}
	return sum
}

// outranks returns the queue in which c's path meets that of other, and how far
// c's priority leads there. The queue is nil if c has no right to take from other.
func (c *claim) outranks(other *entry) (meet *node, lead int64) {
	if len(c.scopes) == 0 {
		return nil, 0
	}
	meet = commonAncestor(c.node, other.node)
	for _, s := range c.scopes {
		if s.node == meet && !other.node.immune {
			lead = s.priority - other.priorityAt(meet)
			if lead >= 0 {
				return meet, lead
			}
		}
	}
	return nil, 0
}

// overrides reports whether the room held for other would be borrowed, and c's to take back.
func (c *claim) overrides(other *entry, short dimensionSet) bool {
	meet, _ := c.outranks(other)
	return meet != nil && other.borrowsFrom(short).depth <= meet.depth
}

// borrowsFrom returns the nearest queue whose guarantee would cover what e waits for, or else the root.
// Every claim asks this of every holder, so the answer is kept until any work changes what it holds or wants.
func (e *entry) borrowsFrom(short dimensionSet) *node {
	root := e.gates[len(e.gates)-1].node
	short = short.resources() & root.guaranteesBelow
	if e.lender.node == nil || e.lender.bookings != root.bookings || e.lender.short != short {
		n := e.node
		for n != root && n.spares(e.need(), n.gate.settled(), short, true) {
			n = n.parent
		}
		e.lender.node, e.lender.bookings, e.lender.short = n, root.bookings, short
	}
	return e.lender.node
}
