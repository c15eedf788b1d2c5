package queueing

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// claimsPerLane bounds how many of a lane may fail to claim in one decision. Those that are sure to fail do not count.
const claimsPerLane = 8

// Where more than a crowd of lanes claim at once, most fail and would fail at the next decision too. So one that
// fails there rests for half its preemption.delay, and at most for longestRest.
const (
	crowd       = 4
	longestRest = 15 * time.Second
)

// unclaimed is what is left of n's guarantee. It is unbounded in a resource that has none.
func (n *node) unclaimed() vector {
	left := n.guaranteed.less(n.gate.settled())
	for d, amount := range n.guaranteed {
		if amount == 0 {
			left[d] = unbounded
		}
	}
	return left
}

// covers reports whether n has a guarantee of something in need, and stays within all of it with need.
func (n *node) covers(need vector) bool {
	return n.guaranteed.uses()&need.uses() != 0 && need.within(n.unclaimed())
}

func (e *entry) claimsAt() time.Time { return e.waitingSince.Add(e.node.preemptionDelay) }

// claimable returns the most that work in l could claim: what is left of the nearest
// guarantee, and of its user's and group's limits.
func (l *lane) claimable() vector {
	room := noBound
	for _, g := range l.gates {
		if g.isAccount() {
			room = room.least(g.unpromised())
		} else if n := g.node; n.parent != nil && n.guaranteed.uses()&l.uses != 0 {
			return room.least(n.unclaimed())
		}
	}
	return vector{}
}

// ripe reports whether e has waited long enough to claim. If not, there is a decision when it has.
func (r *round) ripe(e *entry) bool {
	r.wake(e.claimsAt())
	return !e.claimsAt().After(r.now)
}

// claimant is a lane, with the first of its work that might claim now.
type claimant struct {
	lane  *lane
	entry *entry
}

func (r *round) appendClaimant(to []claimant, l *lane) []claimant {
	if l.restsUntil.After(r.now) {
		r.wake(l.restsUntil)
		return to
	}
	room := l.claimable()
	l.ranked.top.each(&room, func(e *entry) bool {
		if !r.ripe(e) {
			return true
		}
		to = append(to, claimant{l, e})
		return false
	})
	return to
}

func (r *round) claimants() (found []claimant) {
	if r.preemption {
		r.root.eachLane(func(l *lane) { found = r.appendClaimant(found, l) })
	}
	return found
}

// keepPromises admits the work whose victims have left. A promise that can no longer
// be kept, because the cluster or a max has shrunk, is withdrawn, and its work claims anew.
func (r *round) keepPromises() {
	r.dropHolds()
	promised := r.promised.sorted(func(a, b *entry) int { return cmp.Compare(a.promise, b.promise) })
	for _, e := range slices.Backward(promised) {
		if slices.ContainsFunc(e.gates, func(g *gate) bool { return g.settled().over(g.limit)&e.need().uses() != 0 }) {
			r.change(e, func() { e.promise = 0 })
		}
	}
	for _, e := range promised {
		if e.promise > 0 {
			r.admitPromised(e)
		}
	}
}

func (r *round) admitPromised(e *entry) {
	need := e.need()
	if need.within(r.present.less(r.root.gate.used)) && !slices.ContainsFunc(e.gates, func(g *gate) bool { return !need.within(g.free()) }) {
		r.admit(e, "its queue took back its guarantee")
	}
}

// reclaim lets work that has waited within its queue's guarantee take the room that others have borrowed.
func (r *round) reclaim() {
	claimants := r.claimants()
	r.contested = len(claimants) > 0
	if !r.contested {
		return
	}
	// Overdue work holds its room here even if it fits, lest it start only to be preempted.
	for _, e := range r.overdue {
		if e.mayHold() {
			i, _ := e.blocker()
			r.hold(e, i)
		}
	}
	borrowers := r.findBorrowers()
	for _, e := range r.holders {
		if e.lane != nil && !e.lane.restsUntil.After(r.now) && e.need().within(e.lane.claimable()) && r.ripe(e) {
			if c := newClaim(e); c.chooseVictims(borrowers, r.fresh) {
				r.grant(c)
			}
		}
	}
	// Lanes take turns, one claim at a time, until each has failed.
	for crowded := len(claimants) > crowd; len(claimants) > 0; {
		slices.SortFunc(claimants, func(a, b claimant) int { return byTurn(a.entry, b.entry) })
		var again []claimant
		for _, first := range claimants {
			if c := r.firstClaim(first.lane, borrowers); c != nil {
				r.grant(c)
				again = r.appendClaimant(again, first.lane)
			} else if crowded {
				first.lane.restsUntil = r.now.Add(min(first.entry.node.preemptionDelay/2, longestRest))
			}
		}
		claimants = again
	}
}

// firstClaim returns the first claim of l that can be met, or nil. Each that fails shows how much is too much for the rest.
func (r *round) firstClaim(l *lane, borrowers []*entry) (met *claim) {
	room, failed := l.claimable(), 0
	l.ranked.top.each(&room, func(e *entry) bool {
		if !r.ripe(e) || e.holding > 0 {
			return true
		}
		c := newClaim(e)
		if c.chooseVictims(borrowers, r.fresh) {
			met = c
		}
		room, failed = room.least(c.prospect()), failed+1
		return met == nil && c.blocked && failed < claimsPerLane
	})
	return met
}

// findBorrowers returns the work that some claim might take.
func (r *round) findBorrowers() []*entry {
	var found []*entry
	for e := range r.running {
		n := e.node
		if !n.immune && n.spares(e.held, n.gate.used.less(n.gate.leaving).less(e.held), 0, n.straddlers) {
			found = append(found, e)
		}
	}
	return found
}

// grant preempts the victims of c, and promises it their room.
func (r *round) grant(c *claim) {
	for _, v := range c.victims {
		r.preempt(v, c.ID, fmt.Sprintf("queue %s takes back its guarantee for %s, and queue %s had borrowed it", c.guarantor.path, c.nameFor(&v.Work), v.node.path))
	}
	r.promises++
	r.change(c.entry, func() { c.promise = r.promises })
	r.admitPromised(c.entry)
}

// spares reports whether n's guarantee allows it to lose taken and be left with rest.
//
// It does if rest still fills the guarantee in one resource; with straddlers, if
// taken would overfill it. Either way the loser has no claim of its own, so preemption
// cannot go round in a circle. Resources that are short count before any others.
func (n *node) spares(taken, rest vector, short dimensionSet, straddlers bool) bool {
	counted := n.guaranteed.uses() & taken.uses()
	short = short.resources()
	if counted&short != 0 {
		counted &= short
	}
	filled := ^n.guaranteed.over(rest)
	if straddlers {
		filled = rest.plus(taken).over(n.guaranteed)
	}
	return counted == 0 || counted&filled != 0
}
