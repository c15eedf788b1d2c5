package queueing

import "time"

// NeedsCapacity reports whether any work waits for a resource on which root has
// no max. If not, Decide has no use for the cluster's capacity.
func (s *System) NeedsCapacity() bool {
	for d := range dimApplications {
		if s.wanting[d] > 0 && s.root.gate.max[d] == unbounded {
			return true
		}
	}
	return false
}

// Lanes counts the lines in which work waits. A decision may visit each of them.
func (s *System) Lanes() int { return s.lanes }

// Decide admits all the work whose turn it is and that fits, and chooses what to preempt.
// Call it after any change, and at the time that it returns.
//
// capacity is what the cluster could hold for these queues: what is free there,
// plus what their work has in use, executors included. It bounds each resource on which root has no max,
// and only ever delays work. It is nil if unknown. Then, if root has no max at all,
// nothing is admitted; otherwise the last known capacity, if any, stands in.
func (s *System) Decide(now time.Time, capacity *Resources) Decisions {
	before, wasBlind := s.root.gate.limit, s.blind
	s.setCapacity(capacity)
	if before != s.root.gate.limit || wasBlind != s.blind {
		s.revision++
	}
	if s.quiet && before == s.root.gate.limit && (s.next.IsZero() || now.Before(s.next)) {
		return Decisions{Next: s.next}
	}
	r := round{System: s, now: now, fresh: map[*entry]bool{}, present: s.root.gate.limit}
	r.reject()
	if !s.blind {
		s.revision++ // the room that is held is set afresh
		s.root.gate.limit = r.present.plus(s.limitFor(s.peak).less(r.present))
		r.keepPromises()
		r.releaseStalled()
		r.overdue = r.findOverdue()
		r.reclaim()
		s.root.gate.limit = r.present
		r.serveOverdue()
		r.serveInTurn()
		r.planNext()
	}
	s.quiet, s.next = len(r.Admissions)+len(r.Preemptions) == 0 && !s.blind, r.Next
	return r.Decisions
}

func (s *System) setCapacity(capacity *Resources) {
	root := &s.root.gate
	if capacity != nil {
		s.capacity = new(*capacity)
	}
	root.limit, s.blind = root.max, capacity == nil && root.max.quota() == nil
	if s.capacity != nil {
		root.limit = s.limitFor(*s.capacity)
	}
}

// limitFor returns root's max, with a capacity in place of each resource that it leaves out.
func (s *System) limitFor(capacity Resources) vector {
	limit, amounts := s.root.gate.max, vectorOf(capacity)
	for d := range dimApplications {
		if limit[d] != unbounded {
			continue
		}
		limit[d] = amounts[d]
		if d < len(grossOf) {
			limit[grossOf[d]] = amounts[d]
		}
	}
	return limit
}

// SetPeak gives the most that the cluster's capacity has lately been. Nothing is preempted for
// room that its return would bring, so a dip costs only time. Until it is called, Decide's capacity counts.
func (s *System) SetPeak(capacity Resources) {
	s.peak, s.quiet = capacity, s.quiet && capacity == s.peak
}

// round is one call of Decide.
type round struct {
	*System
	Decisions
	now time.Time
	// present is root's limit by the capacity. While victims are chosen, root has the limit by the peak.
	present vector
	// fresh is the work that this round has admitted.
	fresh   map[*entry]bool
	overdue []*entry
	// contested says that some work had a right to claim.
	contested bool
	// largest is at least the need of all the work that whoseTurn has found to fit, and not looked at again since.
	largest vector
}

func (r *round) reject() {
	for _, e := range r.unchecked.sorted(byAge) {
		if e.want.within(e.held) {
			continue
		}
		if rejection := e.node.refusal(&e.Work, e.want, e.held); rejection != nil {
			r.Rejections = append(r.Rejections, *rejection)
			r.change(e, func() { e.want = e.held })
		}
	}
	if len(r.unchecked) > 0 {
		r.unchecked = set{} // a cleared map would stay as slow to range over as it was large
	}
}

func (r *round) admit(e *entry, reason string) { r.notePassed(r.root, e, r.give(e, reason)) }

// give charges e what it needs, and returns that.
func (r *round) give(e *entry, reason string) vector {
	need := e.need()
	r.change(e, func() {
		if !e.holds() {
			e.admitted = r.now
		}
		e.held = e.held.plus(need)
	})
	r.fresh[e] = true
	r.Admissions = append(r.Admissions, Admission{e.ID, e.node.path, e.held.resources(), reason})
	return need
}

func (r *round) preempt(victim *entry, beneficiary, reason string) {
	r.change(victim, func() { victim.preempted = true })
	r.Preemptions = append(r.Preemptions, Preemption{victim.ID, victim.node.path, beneficiary, reason})
}

// planNext adds to the times at which the other steps have asked to be woken.
func (r *round) planNext() {
	for e := range r.stalled {
		r.wake(e.stalledUntil())
	}
	// What was done may have given others a claim, or victims, or have left them stuck.
	if len(r.Admissions)+len(r.Preemptions) > 0 && (r.contested || len(r.stalled) > 0 || len(r.claimants()) > 0) {
		r.wake(r.now.Add(time.Second))
	}
}

func (r *round) wake(at time.Time) {
	if at.After(r.now) && (r.Next.IsZero() || at.Before(r.Next)) {
		r.Next = at
	}
}
