package engine

import (
	"sync/atomic"
	"time"
)

// slots bounds the requests of one kind that are under way. Those that wait go in order.
type slots struct {
	used, limit int
	waiting     []func()
}

// spawn is Config.Spawn within the bound of s.
func (e *Engine) spawn(s *slots, work func() (done func())) {
	if s.used == s.limit {
		s.waiting = append(s.waiting, func() { e.spawn(s, work) })
		return
	}
	s.used++
	e.Spawn(func() func() {
		done := work()
		return func() {
			s.used--
			if len(s.waiting) > 0 {
				next := s.waiting[0]
				s.waiting = s.waiting[1:]
				next()
			}
			done()
		}
	})
}

// activity is some requests that are made one after another.
type activity struct {
	// busy is set from when they are decided on until the Engine has their answers.
	busy bool
	// since is when the one under way began. The worker keeps it, so that neither
	// a wait for a slot nor a busy Engine is taken for a slow scheduler.
	since atomic.Pointer[time.Time]
}

// time makes a request, within work.
func (a *activity) time(now func() time.Time, request func() error) (time.Duration, error) {
	begun := now()
	a.since.Store(&begun)
	defer a.since.Store(nil)
	err := request()
	return max(0, now().Sub(begun)), err
}

// slowAfter is how long a request may take before the status says that the controller is waiting for it.
const slowAfter = 5 * time.Second

func (a *activity) isSlow(now time.Time) bool {
	since := a.since.Load()
	return since != nil && now.Sub(*since) >= slowAfter
}

// pace leaves the scheduler, whose writes all take one lock, to others for half of the time.
// After a burst, the time spent waiting for answers is paid back as a rest.
type pace struct {
	// resume is when writing may go on, and counted how far the time spent has been charged.
	resume, counted time.Time
}

const (
	writeBurst       = time.Second
	longestWriteRest = 2 * time.Second
)

// charge counts writes that took some time up to an end. Time in which several were under way counts once.
func (p *pace) charge(took time.Duration, end time.Time) {
	begun := later(end.Add(-took), sooner(p.counted, end))
	p.counted = later(p.counted, end)
	p.resume = later(p.resume, begun.Add(-writeBurst)).Add(2 * end.Sub(begun))
	p.resume = sooner(p.resume, p.counted.Add(longestWriteRest))
}

// A Framework that cannot write yet waits in line before it stores a launch, because
// each one that is stored and unanswered costs a fence if the controller dies.

// line is the Frameworks that wait to write. Those that have launched before go
// first, but cannot shut out the others, however often their tasks fail.
type line struct {
	underWay, newcomers []*driver
	turns               int
}

// newcomerEvery is how many turns it takes for one to go to a newcomer, at most.
const newcomerEvery = 4

func (l *line) isEmpty() bool { return len(l.underWay)+len(l.newcomers) == 0 }

func (l *line) join(d *driver) {
	switch {
	case d.inLine:
	case d.record.Ledger.JobCount > 0:
		l.underWay = append(l.underWay, d)
	default:
		l.newcomers = append(l.newcomers, d)
	}
	d.inLine = true
}

func (l *line) take() *driver {
	from := &l.underWay
	if l.turns++; len(*from) == 0 || l.turns%newcomerEvery == 0 && len(l.newcomers) > 0 {
		from = &l.newcomers
	}
	d := (*from)[0]
	(*from)[0], *from, d.inLine = nil, (*from)[1:], false
	return d
}

func (e *Engine) hasRoomToWrite(now time.Time) bool {
	return e.writes.used < e.Limits.Requests && !now.Before(e.pace.resume)
}

func (e *Engine) mayWrite(d *driver, now time.Time) bool {
	return e.hasRoomToWrite(now) && (e.line.isEmpty() || e.called == d)
}

// serveLine steps those whose turn it is.
func (e *Engine) serveLine() {
	for !e.line.isEmpty() && e.hasRoomToWrite(e.Now()) {
		if e.called = e.line.take(); !e.called.dropped && e.called.record != nil {
			e.step(e.called, nil)
		}
		e.called = nil
	}
}
