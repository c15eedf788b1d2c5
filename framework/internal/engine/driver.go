package engine

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/admission"
	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// driverState says what a driver has of its Framework.
type driverState int

const (
	// unclaimed has no claim yet. It becomes loaded, or unloaded if only the claim succeeds.
	unclaimed driverState = iota
	// unloaded has the claim and no Record, as after a failed save. It loads one when it is next woken.
	unloaded
	// loaded has the claim and a Record, which equals the stored one whenever the driver is idle. Only this state takes steps.
	loaded
	// dropped has let go, for good. It keeps its key in the Engine until its claim has been released.
	dropped
)

// driver drives one Framework, under one claim. All of it can be lost without harm.
type driver struct {
	engine *Engine
	// uid is "" until Drive has found out what is under the key.
	key, uid string
	number   int // orders the drivers by age
	log      *slog.Logger
	// ctx ends its requests to Aurora. It has the values of the context that was given to Drive, or else the Engine's.
	ctx    *async.Carrier
	cancel context.CancelFunc

	state     driverState
	record    *record.Record
	index     policy.Index
	freshness *poll.Freshness
	// folded stands in for record, which is then nil, from foldIfQuiet until the next step.
	// foldedNeedsQueue is what admission.IsNeeded said of it.
	folded           *record.Folded
	foldedNeedsQueue bool

	// byName is set for a Framework that was given to Drive. It is kept when serving stops, and taken up again after a lost claim.
	byName bool
	// released is closed, and onRelease is called, when the Engine has let go of the Framework.
	released  chan struct{}
	onRelease func()
	// retireBy is set once the driver is to let go, and is how long its writes may take to end. retired tells them to end early.
	retireBy time.Time
	retired  atomic.Bool

	// busy is set while a store call of the driver's is under way. Whatever would change the Record or lead to
	// a step meanwhile is deferred, and overdue says that the driver's time to be woken has come.
	busy, overdue bool
	deferred      []func()
	// wake is when it is next woken, and alarm is its place among the Engine's alarms.
	wake  time.Time
	alarm int

	// results and arrivals are kept until a step that took them in has been stored. activities are for the next step only.
	results    []policy.Result
	arrivals   map[string]bool
	activities map[string]string
	exits      map[policy.ExitQuery]*exitSearch
	peeks      peeks

	turn    turnState
	writing async.Requests
	// writeTrouble says why the last writes failed. After writeFailures in a row, no more are sent until holdUntil.
	writeTrouble  string
	writeFailures int
	holdUntil     time.Time

	// announced is the QueueStatus up to which events have been sent.
	announced *spec.QueueStatus

	endpoint      string
	stopListening func()
}

func (e *Engine) newDriver(key, uid string) *driver {
	d := &driver{
		engine: e, key: key, uid: uid, number: e.driversMade,
		log: e.Logger.With("framework", key), released: make(chan struct{}), onRelease: func() {},
	}
	lifetime, cancel := context.WithCancel(e.lifetime)
	d.ctx, d.cancel = async.NewCarrier(lifetime, e.ctx), cancel
	d.freshness = e.poller.Follow(d.ctx, d, d.log)
	e.driversMade++
	e.drivers = append(e.drivers, d)
	e.byKey[key] = d
	return d
}

func (d *driver) workID() string   { return admission.WorkID(d.key, d.uid) }
func (d *driver) hasClaim() bool   { return d.state == unloaded || d.state == loaded }
func (d *driver) isRetiring() bool { return !d.retireBy.IsZero() }

// callStore makes store calls for an idle driver, off the Engine's goroutine. The driver is busy until their answer
// has been taken in. So a Framework's store calls never overlap, and its Record holds still while it is being saved.
func (d *driver) callStore(work func() (done func())) {
	d.busy = true
	d.engine.storeCalls.Spawn(func() func() {
		done := work()
		return func() {
			d.busy = false
			done()
			for !d.busy && len(d.deferred) > 0 {
				do := d.deferred[0]
				d.deferred[0] = nil
				d.deferred = d.deferred[1:]
				do()
			}
			if d.overdue && !d.busy {
				d.overdue = false
				d.Wake()
			}
		}
	})
}

// WhenIdle calls do at once, or after the driver's store call and all that has been deferred before.
func (d *driver) WhenIdle(do func()) {
	if d.busy || len(d.deferred) > 0 {
		d.deferred = append(d.deferred, do)
		return
	}
	do()
}

// advance does what is next for a driver that has been woken.
func (d *driver) advance() {
	switch {
	case d.state == dropped:
	case d.busy:
		d.overdue = true
	case d.state == unclaimed:
		d.claimAgain()
	case d.state == unloaded:
		d.load()
	default:
		d.Step(nil)
	}
}

// Tick keeps the parts of a status up to date that no news brings: why it is paused, and what its starting tasks are doing.
func (d *driver) Tick(now time.Time) {
	if d.whyPaused(now) != d.storedPause() {
		d.Wake()
	}
	if !d.busy && d.folded == nil {
		d.peek(now)
	}
}

// retireGrace is how long a write under way may take to end, which saves the next controller a fence.
const retireGrace = 2 * time.Second

// retire has the driver store the answers to its writes, and then let go.
func (d *driver) retire() (released <-chan struct{}) {
	if !d.isRetiring() {
		d.retireBy = d.engine.Now().Add(retireGrace)
		d.retired.Store(true)
		d.freshness.Stop()
		d.Wake()
	}
	return d.released
}

func (d *driver) continueRetiring() {
	switch {
	case !d.writing.Busy:
		d.drop(nil)
	case d.retireBy.After(d.engine.Now()):
		d.wakeAt(d.retireBy)
	default:
		d.cancel() // the end of the writes leads to the last step
		d.wakeAt(time.Time{})
	}
}
