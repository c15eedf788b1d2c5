package engine

import (
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
)

// A driver needs a turn to write to Aurora. It gets that before it stores a launch, not after,
// because each launch that is stored and unanswered costs a fence if the controller dies.

type turnState int

const (
	noTurn turnState = iota
	awaitsTurn
	// hasTurn has one of the slots for writes kept free for it, until its step has been stored.
	hasTurn
)

// turns has the drivers that wait to write. Those that have launched before go
// first, but cannot shut out the newcomers, however often their tasks fail.
type turns struct {
	underWay, newcomers []*driver
	// given counts the turns that have been given to those who waited, and held counts the drivers that have one now.
	given, held int
	pace        pace
}

// newcomerEvery is how many turns it takes for one to go to a newcomer, at most.
const newcomerEvery = 4

func (t *turns) isAnyoneWaiting() bool { return len(t.underWay)+len(t.newcomers) > 0 }

func (t *turns) nextWaiting() *driver {
	t.given++
	from := &t.underWay
	if len(t.underWay) == 0 || t.given%newcomerEvery == 0 && len(t.newcomers) > 0 {
		from = &t.newcomers
	}
	d := (*from)[0]
	(*from)[0] = nil
	*from = (*from)[1:]
	return d
}

func (e *Engine) hasRoomToWrite(now time.Time) bool {
	return e.writes.Free() > e.turns.held && !now.Before(e.turns.pace.resume)
}

// takeTurn reports whether the driver has a turn, and gives it one if it need not wait for that.
func (d *driver) takeTurn(now time.Time) bool {
	t := &d.engine.turns
	if d.turn == noTurn && !t.isAnyoneWaiting() && d.engine.hasRoomToWrite(now) {
		d.turn = hasTurn
		t.held++
	}
	return d.turn == hasTurn
}

func (d *driver) awaitTurn() {
	if d.turn != noTurn {
		return
	}
	t := &d.engine.turns
	d.turn = awaitsTurn
	if d.record.Ledger.JobCount > 0 {
		t.underWay = append(t.underWay, d)
	} else {
		t.newcomers = append(t.newcomers, d)
	}
}

func (d *driver) endTurn() {
	if d.turn == hasTurn {
		d.turn = noTurn
		d.engine.turns.held--
	}
}

// giveTurns steps the drivers whose turn it is. It returns when a rest ends that others wait for, or zero.
func (e *Engine) giveTurns() (next time.Time) {
	t := &e.turns
	for t.isAnyoneWaiting() && e.hasRoomToWrite(e.Now()) {
		d := t.nextWaiting()
		d.turn = noTurn
		if d.state == loaded {
			d.turn = hasTurn
			t.held++
			d.advance()
		}
	}
	if t.isAnyoneWaiting() && e.writes.Free() > t.held {
		return t.pace.resume
	}
	return time.Time{}
}

// pace leaves the scheduler, whose writes all take one lock, to others for half of the time.
// After a burst, the time spent waiting for answers is paid back as a rest.
type pace struct {
	// resume is when writing may go on, and charged is the time up to which writes have been counted.
	resume, charged time.Time
}

const (
	writeBurst       = time.Second
	longestWriteRest = 2 * time.Second
)

// charge counts writes that took some time up to an end. Time in which several were under way counts once.
func (p *pace) charge(took time.Duration, end time.Time) {
	begun := async.Later(end.Add(-took), async.Sooner(p.charged, end))
	p.charged = async.Later(p.charged, end)
	p.resume = async.Later(p.resume, begun.Add(-writeBurst)).Add(2 * end.Sub(begun))
	p.resume = async.Sooner(p.resume, p.charged.Add(longestWriteRest))
}
