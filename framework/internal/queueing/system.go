package queueing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// System knows all the work in a tree of queues, and decides whose turn it is.
// It is not safe for concurrent use.
type System struct {
	root       *node
	rules      []*rule
	preemption bool
	// capacity is the last that Decide was told of. blind says that it lacks one that it must have.
	capacity *Resources
	blind    bool
	peak     Resources

	entries map[string]*entry
	// Indexes of entries: those that hold something and may keep it, that wait and
	// are stalled, that have a promise, and that are due at some time.
	running, stalled, promised set
	passed                     timetable
	// wanting counts, by dimension, the entries that wait for some of it.
	wanting  [dimensions]int64
	promises int
	lanes    int
	// holders is the work for which the last decision held room, in order.
	holders []*entry

	// unchecked is work that has not been held against the present configuration.
	unchecked set
	// quiet says that nothing has happened since a decision that did nothing. That holds until next.
	quiet bool
	next  time.Time
	// revision is what Revision returns.
	revision int64
}

// Revision stays the same for as long as Status does, and costs nothing however many queues there are.
func (s *System) Revision() int64 { return s.revision }

type set map[*entry]struct{}

func (s set) put(e *entry, present bool) {
	if present {
		s[e] = struct{}{}
	} else {
		delete(s, e)
	}
}

func (s set) sorted(order func(a, b *entry) int) []*entry {
	return slices.SortedFunc(maps.Keys(s), order)
}

// New returns a System with no work. Its error is that of config.Validate.
func New(config Config) (*System, error) {
	s := &System{entries: map[string]*entry{}, running: set{}, stalled: set{}, promised: set{}, unchecked: set{}}
	if err := s.Reconfigure(config); err != nil {
		return nil, err
	}
	return s, nil
}

// Reconfigure replaces the configuration, or returns the error of config.Validate
// and changes nothing.
//
// Work stays in its queue, and none is evicted for a lower max. A queue that is
// gone drains: its work goes on under its old bounds, and nothing new enters.
// The next Decide rejects waiting work that is no longer allowed or can no longer fit.
func (s *System) Reconfigure(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	s.dropHolds()
	entries := slices.SortedFunc(maps.Values(s.entries), byAge)
	for _, e := range entries {
		s.book(e, -1)
	}
	old := s.root
	s.root, s.rules, s.preemption = buildTree(config.Root, nil), newRules(config.PlacementRules), !config.DisablePreemption
	// A created queue lives on if the rules would make it again for any of its work.
	var others []*entry
	for _, e := range entries {
		e.lender.node = nil
		e.want, e.held = s.charge(e.want.resources(), e.want[dimTasks]), s.charge(e.held.resources(), e.held[dimTasks])
		if n, missing := s.root.nearest(e.node.path); e.node.origin == created && s.creates(&e.Work, e.node.path) {
			s.enter(e, n.create(missing))
		} else {
			others = append(others, e)
		}
		s.unchecked.put(e, true)
	}
	for _, e := range others {
		n, missing := s.root.nearest(e.node.path)
		s.enter(e, n.remains(missing, old))
	}
	s.setCapacity(s.capacity)
	s.quiet = false
	s.revision++
	return nil
}

// creates reports whether the rules would put w in the queue at path, making it if need be.
func (s *System) creates(w *Work, path string) bool {
	n, _ := place(s.root, s.rules, w)
	return n != nil && n.path == path
}

// Check returns what Add would, whether or not the ID is in use, and changes nothing.
func (s *System) Check(w Work) (string, error) {
	n, err := s.accept(&w)
	if err != nil {
		return "", err
	}
	return n.path, nil
}

// Add places work in a queue, where it waits for Decide, and returns the queue's path.
//
// The error is ErrExists, or a *Rejection for work that is not allowed or can never
// fit. Only what is configured leads to a rejection, never how busy or large the cluster is.
func (s *System) Add(w Work) (string, error) {
	if s.entries[w.ID] != nil {
		return "", fmt.Errorf("%q: %w", w.ID, ErrExists)
	}
	n, err := s.accept(&w)
	if err != nil {
		return "", err
	}
	s.enter(s.newEntry(w, State{Since: w.SubmitTime}), n)
	return n.path, nil
}

func (s *System) accept(w *Work) (*node, error) {
	if w.User == "" {
		return nil, &Rejection{ID: w.ID, Reason: "the work has no user"}
	}
	if vectorOf(w.Want).resources() != w.Want {
		return nil, &Rejection{ID: w.ID, Reason: "the work asks for a negative amount"}
	}
	n, reason := place(s.root, s.rules, w)
	if n == nil {
		return nil, &Rejection{ID: w.ID, Reason: reason}
	}
	if r := n.refusal(w, s.charge(w.Want, w.Tasks), vector{}); r != nil {
		return nil, r
	}
	return n, nil
}

// refusal says why w, holding held, cannot come to have want in n.
func (n *node) refusal(w *Work, want, held vector) *Rejection {
	// Who was granted a queue that is gone is no longer known.
	if n.origin != removed {
		if reason := cmp.Or(n.denial(w), n.roleDenial(w)); reason != "" {
			return &Rejection{w.ID, n.path, reason}
		}
	}
	for _, g := range n.gatesOf(w) {
		if over := want.over(g.max) & want.over(held); over != 0 {
			return &Rejection{w.ID, n.path, fmt.Sprintf("it needs %s, and can never fit: %s is %s", want.words(over), g, g.max.words(over))}
		}
	}
	return nil
}

func (s *System) newEntry(w Work, state State) *entry {
	w.Groups, w.Tags = slices.Clone(w.Groups), maps.Clone(w.Tags)
	e := &entry{Work: w, stalled: state.Stalled, admitted: state.Since, waitingSince: state.Since}
	e.want, e.held = s.charge(w.Want, w.Tasks), s.charge(state.Held, state.HeldTasks)
	e.preempted = state.Preempted && e.holds()
	return e
}

// Restore puts work back as it was, in place of any with its ID.
// It never refuses, even if the queue is gone or over its max. If the work waits
// for what it cannot have, the next Decide rejects it.
func (s *System) Restore(w Work, state State) {
	s.Remove(w.ID)
	n, missing := s.root.nearest(state.Queue)
	if len(missing) > 0 && s.creates(&w, state.Queue) {
		n = n.create(missing)
	} else {
		n = n.remains(missing, nil)
	}
	e := s.newEntry(w, state)
	s.enter(e, n)
	s.unchecked.put(e, true)
}

// Update says what work wants and holds. To repeat it changes nothing, and costs little.
//
// If the work wants more than it holds, and is not allowed that or could never fit,
// the error is a *Rejection. Then it is charged d.Held all the same, and does not wait.
// The only other error is ErrNotFound.
func (s *System) Update(now time.Time, id string, d Demand) error {
	e := s.entries[id]
	if e == nil {
		return fmt.Errorf("%q: %w", id, ErrNotFound)
	}
	want, held := s.charge(d.Want, d.WantTasks), s.charge(d.Held, d.HeldTasks)
	if want == e.want && held == e.held && d.Stalled == e.stalled {
		return nil
	}
	var err error
	if !want.within(held) {
		if r := e.node.refusal(&e.Work, want, held); r != nil {
			want, err = held, r
		}
	}
	s.change(e, func() {
		if !e.waits() {
			e.waitingSince = now
		}
		if !e.holds() {
			e.admitted = now
		}
		if !want.less(held).within(e.need()) {
			e.promise = 0
		}
		e.want, e.held, e.stalled = want, held, d.Stalled
		e.preempted = e.preempted && e.holds()
	})
	return err
}

// SetObstacle says why work could not run even if it were admitted, as when no agent can hold one of its
// tasks, or with "" that it could. Until then it stands aside: it is not admitted, has no room held for it and
// preempts nobody. It keeps its place in line. An unknown ID is ignored.
func (s *System) SetObstacle(id, reason string) {
	if e := s.entries[id]; e != nil && e.obstacle != reason {
		s.change(e, func() { e.obstacle = reason })
	}
}

// Remove forgets work, and releases all that it is charged. An unknown ID is ignored.
func (s *System) Remove(id string) {
	e := s.entries[id]
	if e == nil {
		return
	}
	s.book(e, -1)
	delete(s.entries, id)
	delete(s.unchecked, e)
	for _, g := range e.gates {
		g.members--
		if g.isAccount() && g.members == 0 {
			delete(g.node.accounts, g.account)
		}
	}
	e.node.members--
	e.node.prune()
}

// MayChange reports whether a user may change, stop or delete the work that owner
// has in a queue: the owner may, and so may an admin of that queue or one above it.
// To be allowed to submit there is not enough.
func (s *System) MayChange(user string, groups []string, owner, queue string) bool {
	return s.root.mayChange(user, groups, owner, queue)
}

// enter makes e a member of n.
func (s *System) enter(e *entry, n *node) {
	n.attach()
	n.members++
	s.entries[e.ID], e.node, e.gates = e, n, n.gatesOf(&e.Work)
	for _, g := range e.gates {
		s.root.guaranteesBelow |= g.node.guaranteed.uses()
		g.members++
		if g.isAccount() {
			g.node.accounts[g.account] = g
		}
	}
	s.book(e, +1)
}

// change is the only way in which an entry changes, so each gate's sums always agree with the entries.
func (s *System) change(e *entry, edit func()) {
	s.book(e, -1)
	edit()
	if !e.waits() {
		e.promise, e.due = 0, time.Time{}
	}
	s.book(e, +1)
}

// book enters e in every sum and index or, with a sign of -1, takes it out.
func (s *System) book(e *entry, sign int64) {
	need, waits, in := e.need(), e.waits(), sign > 0
	for _, g := range e.gates {
		g.used.book(sign, e.held)
		if e.preempted {
			g.leaving.book(sign, e.held)
		}
		if waits {
			g.growing.book(sign, e.held)
		}
		if e.promise > 0 {
			g.promised.book(sign, need)
		}
	}
	for n := e.node; waits && n != nil; n = n.parent {
		n.waiting += int(sign)
	}
	for d, amount := range need {
		s.wanting[d] += sign * min(amount, 1)
	}
	s.lanes -= len(e.node.lanes)
	if e.lane != nil {
		e.leaveLane()
	} else if in && waits && e.promise == 0 {
		e.enterLane()
	}
	s.lanes += len(e.node.lanes)
	s.running.put(e, in && e.holds() && !e.preempted)
	s.stalled.put(e, in && e.holds() && (waits || e.isAside()) && e.stalled)
	if e.isAside() && in {
		e.node.aside.insert(e)
	} else if e.isAside() {
		e.node.aside.remove(e)
	}
	s.promised.put(e, in && e.promise > 0)
	s.passed.put(e, in)
	s.quiet = false
	s.root.bookings++
	s.revision++
}
