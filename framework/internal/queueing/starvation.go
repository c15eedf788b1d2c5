package queueing

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// outrankedFactor lengthens starvation.delay for work that would have fitted, and
// lost only by its priority or its queue's share. That order should mostly hold, but not for ever.
const outrankedFactor = 10

// notePassed starts the clock of the work under a queue that admitted has gone ahead of, by taking took.
// It returns the most that any work there needs whose clock a later admission could start or bring forward.
//
// Only the first and the oldest of each lane have their clocks started. If all did,
// a long backlog would be overdue as a whole, and priorities and shares would count for nothing.
func (r *round) notePassed(under *node, admitted *entry, took vector) (untimed vector) {
	under.eachLane(func(l *lane) {
		ceiling := ceilingOf(l.gates, l.growth())
		if l.timed && l.timedUnder == ceiling {
			return
		}
		l.timed, l.timedUnder = true, ceiling
		leaders := []*entry{l.ranked.first(ceiling), l.aged.first(ceiling)}
		for _, e := range slices.Compact(leaders) {
			if !r.startClock(e, admitted, took) {
				l.timed, untimed = false, untimed.most(e.need())
			}
		}
	})
	return untimed
}

// startClock reports whether e, if there is one, is now due as soon as it can be.
func (r *round) startClock(e, admitted *entry, took vector) bool {
	if e == nil {
		return true
	}
	soonest := r.now.Add(e.node.starvationDelay)
	if !e.due.IsZero() && !e.due.After(soonest) {
		return true
	}
	i, short := e.blocker()
	if i < 0 || short&took.uses() == 0 || !slices.Contains(admitted.gates, e.gates[i]) {
		return false
	}
	due, outranked := soonest, e.fitsWithout(admitted, took)
	if outranked {
		due = r.now.Add(outrankedFactor * e.node.starvationDelay)
	}
	if e.due.IsZero() || due.Before(e.due) {
		r.passed.put(e, false)
		e.due = due
		r.passed.put(e, true)
		r.wake(due)
	}
	return !outranked
}

// fitsWithout reports whether e would fit if other had not taken took.
func (e *entry) fitsWithout(other *entry, took vector) bool {
	return !slices.ContainsFunc(e.gates, func(g *gate) bool {
		room := g.room(e.holds())
		if slices.Contains(other.gates, g) {
			room = room.plus(took)
		}
		return !e.need().within(room)
	})
}

// timetable is the work that is due at some time, soonest first.
type timetable []*entry

func (t *timetable) put(e *entry, present bool) {
	if e.due.IsZero() {
		return
	}
	i, found := slices.BinarySearchFunc(*t, e, func(a, b *entry) int {
		if order := a.due.Compare(b.due); order != 0 {
			return order
		}
		return byAge(a, b)
	})
	if present && !found {
		*t = slices.Insert(*t, i, e)
	} else if found && !present {
		*t = slices.Delete(*t, i, i+1)
	}
}

// findOverdue returns the work that may be passed no longer, in the order in which it is served: growth, then the longest due.
func (r *round) findOverdue() []*entry {
	count := sort.Search(len(r.passed), func(i int) bool { return r.passed[i].due.After(r.now) })
	if count < len(r.passed) {
		r.wake(r.passed[count].due)
	}
	overdue := slices.Clone(r.passed[:count])
	if r.root.gate.growing != (vector{}) {
		slices.SortStableFunc(overdue, func(a, b *entry) int { return cmp.Compare(b.held[dimApplications], a.held[dimApplications]) })
	}
	return overdue
}

// mayHold reports whether overdue work still waits in line, and would fit if room were held long enough.
func (e *entry) mayHold() bool { return e.lane != nil && e.attainable() }

// hold keeps room for e up to and including the gate that blocks it, or at all if none does.
// Until that gate has room, to keep any above it would idle other queues for nothing.
func (s *System) hold(e *entry, blocker int) {
	gates, need := e.gates, e.need()
	if blocker >= 0 {
		gates = gates[:blocker+1]
	}
	for _, g := range gates {
		g.held, g.holders = g.held.plus(need), append(g.holders, e)
		if e.holds() {
			g.heldFromGrowth = g.heldFromGrowth.plus(need)
		}
	}
	s.holders = append(s.holders, e)
	e.holding = len(s.holders)
}

func (s *System) dropHolds() {
	for _, e := range s.holders {
		for _, g := range e.gates {
			g.held, g.heldFromGrowth, g.holders = vector{}, vector{}, g.holders[:0]
		}
		e.holding = 0
	}
	s.holders = s.holders[:0]
}

// serveOverdue admits the overdue work that fits, and holds room for the rest.
func (r *round) serveOverdue() {
	for again := true; again; {
		r.dropHolds()
		again = false
		for _, e := range r.overdue {
			if !e.mayHold() {
				continue
			}
			if i, _ := e.blocker(); i >= 0 {
				// Once the holds cover all the room, more of them would change nothing.
				r.hold(e, i)
				if r.exhausted() {
					break
				}
				continue
			}
			// Once a grower has what it wants, other growth may have become attainable.
			again = again || e.holds()
			r.admit(e, "it was overdue, and room was held for it")
		}
	}
}

func (e *entry) stalledUntil() time.Time { return e.waitingSince.Add(e.node.starvationDelay) }

// releaseStalled breaks deadlocks. Once stalled work has waited long for room that only
// waiting work could free, the youngest in that plight gives back what it holds.
func (r *round) releaseStalled() {
	for {
		stuck := slices.DeleteFunc(r.stalled.sorted(byAge), (*entry).attainable)
		i := slices.IndexFunc(stuck, func(e *entry) bool { return !e.stalledUntil().After(r.now) })
		if i < 0 {
			return
		}
		victim := stuck[i]
		for _, younger := range stuck[i+1:] {
			if younger.obstructs(stuck[i]) {
				victim = younger
			}
		}
		r.preempt(victim, "", "it cannot go on without more, and cannot get more while it and other waiting work keep what they hold")
	}
}

// obstructs reports whether e holds some of what keeps other from being attainable.
func (e *entry) obstructs(other *entry) bool {
	return slices.ContainsFunc(other.gates, func(g *gate) bool {
		// If other would not fit there even alone, nobody is in its way.
		short := other.need().over(g.ceiling()) &^ other.need().over(g.limit.less(other.held))
		return short&e.held.uses() != 0 && slices.Contains(e.gates, g)
	})
}
