// Package async has the tools with which the engine, its polling and its admission share one
// goroutine and never block it.
package async

import (
	"sync/atomic"
	"time"
)

// Spawn runs work on a goroutine of its own, where it may block. The function that work
// returns is then run on the engine's goroutine, and is followed by a pass.
type Spawn func(work func() (done func()))

// Slots bounds how much work of one kind is under way. Work that has to wait starts in order.
type Slots struct {
	spawn       Spawn
	used, limit int
	waiting     []func() func()
	// No work starts while more than backlog pieces wait in ahead. behind is the Slots that yields to this one.
	ahead, behind *Slots
	backlog       int
}

// NewSlots returns Slots that start at most limit pieces of work at a time.
func NewSlots(spawn Spawn, limit int) *Slots { return &Slots{spawn: spawn, limit: limit} }

// YieldTo has work wait while more than backlog pieces wait in other Slots, to which no third may yield.
func (s *Slots) YieldTo(other *Slots, backlog int) {
	s.ahead, s.backlog, other.behind = other, backlog, s
}

// Free returns how many slots are not in use.
func (s *Slots) Free() int { return s.limit - s.used }

// Spawn starts work as soon as a slot is free.
func (s *Slots) Spawn(work func() (done func())) {
	s.waiting = append(s.waiting, work)
	s.startWaiting()
}

func (s *Slots) isYielding() bool { return s.ahead != nil && len(s.ahead.waiting) > s.backlog }

func (s *Slots) startWaiting() {
	for len(s.waiting) > 0 && s.Free() > 0 && !s.isYielding() {
		next := s.waiting[0]
		s.waiting[0] = nil
		s.waiting = s.waiting[1:]
		s.start(next)
	}
	if s.behind != nil {
		s.behind.startWaiting()
	}
}

func (s *Slots) start(work func() (done func())) {
	s.used++
	s.spawn(func() func() {
		done := work()
		return func() {
			s.used--
			s.startWaiting()
			done()
		}
	})
}

// SlowAfter is how long a request may take before users are told that the controller is waiting for it.
const SlowAfter = 5 * time.Second

// Requests follows some requests that are made one after another.
type Requests struct {
	// Busy is set from when they are decided on until the engine has their answers.
	Busy bool
	// since is when the present request began. The goroutine that makes it sets this, so that
	// neither a wait for a slot nor a busy engine is taken for a slow scheduler.
	since atomic.Pointer[time.Time]
}

// Time makes a request and returns how long it took. It blocks.
func (r *Requests) Time(now func() time.Time, request func() error) (time.Duration, error) {
	begun := now()
	r.since.Store(&begun)
	defer r.since.Store(nil)
	err := request()
	return max(0, now().Sub(begun)), err
}

// IsSlow reports whether the present request has taken SlowAfter or longer.
func (r *Requests) IsSlow(now time.Time) bool {
	since := r.since.Load()
	return since != nil && now.Sub(*since) >= SlowAfter
}

// Within calls wait, and reports whether it has returned within a limit. If not, it is left to run. It blocks.
func Within(limit time.Duration, wait func()) bool {
	done, timer := make(chan struct{}), time.NewTimer(limit)
	defer timer.Stop()
	go func() {
		defer close(done)
		wait()
	}()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}

// Sooner returns the earlier of two times, where the zero time means never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
