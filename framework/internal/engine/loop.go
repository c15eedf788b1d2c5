package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/idle"
)

// ErrClosed means that the controller is closed.
var ErrClosed = errors.New("the controller is closed")

const (
	// StoreGrace is how long a controller that is letting go waits for the store. It is longer than retireGrace.
	StoreGrace = 5 * time.Second
	// cancelGrace is how long a call that has been cancelled is given to return.
	cancelGrace = time.Second
)

// Loop runs an Engine on a goroutine of its own, in real time.
type Loop struct {
	engine  *Engine
	pace    *idle.Pace
	calls   chan func()
	nudges  chan struct{}
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// idle gives work to one of the workers that has none.
	idle    chan func() (done func())
	stop    chan struct{}
	stopped chan struct{}
	// closing is set as the first Close begins, and closed is closed as it ends.
	closing atomic.Bool
	closed  chan struct{}
}

// StartLoop starts an Engine. It supplies Config.Now and Config.Spawn. pace may be nil.
func StartLoop(config Config, pace *idle.Pace) *Loop {
	ctx, cancel := context.WithCancel(context.Background())
	l := &Loop{
		pace: pace, calls: make(chan func()), nudges: make(chan struct{}, 1), cancel: cancel,
		idle: make(chan func() func()), stop: make(chan struct{}), stopped: make(chan struct{}), closed: make(chan struct{}),
	}
	// Without the monotonic reading, a time compares the same before and after it has been stored.
	config.Now = func() time.Time { return time.Now().Round(0).UTC() }
	config.Spawn = l.spawn
	l.engine = New(ctx, config)
	go l.run()
	return l
}

// spawn prefers a goroutine that has done other work, since a store call would have to grow a new one's stack several times.
func (l *Loop) spawn(work func() (done func())) {
	select {
	case l.idle <- work:
	default:
		l.workers.Go(func() { l.work(work) })
	}
}

// work does some work, and then whatever else it is given until the Loop stops.
func (l *Loop) work(next func() (done func())) {
	for {
		select {
		case l.calls <- next():
		case <-l.stopped:
			return
		}
		select {
		case next = <-l.idle:
		case <-l.stopped:
			return
		}
	}
}

func (l *Loop) run() {
	defer close(l.stopped)
	// The pace may put off a look, but never a deadline.
	look, deadline := time.After(0), (<-chan time.Time)(nil)
	for {
		select {
		case call := <-l.calls:
			call()
		case <-l.nudges:
			l.engine.Nudge()
		case <-look:
		case <-deadline:
			l.pace.Stir()
		case <-l.stop:
			return
		}
		look, deadline = l.pace.After(time.Until(l.engine.Pass())), nil
		if at := l.engine.deadline; l.pace != nil && !at.IsZero() {
			deadline = time.After(time.Until(at))
		}
	}
}

// Do calls f on the Engine's goroutine and waits for it. After Close it does nothing.
func (l *Loop) Do(f func(*Engine)) {
	l.pace.Stir()
	done := make(chan struct{})
	call := func() {
		defer close(done)
		f(l.engine)
	}
	select {
	case l.calls <- call:
		<-done
	case <-l.stopped:
	}
}

// Drive is Engine.Drive for any goroutine, and waits for its answer. If Close gives up on that, prepare may still be running.
// Unless it fails, released is called when the Framework has been let go of, or at the end of Close. It must not block.
func (l *Loop) Drive(ctx context.Context, key string, prepare func() error, released func()) error {
	answer := make(chan error, 1)
	l.Do(func(e *Engine) {
		if l.closing.Load() {
			return
		}
		e.Drive(ctx, key, prepare, func(_ <-chan struct{}, err error) {
			if err == nil {
				e.byKey[key].onRelease = released
			}
			answer <- err
		})
	})
	select {
	case err := <-answer:
		return err
	case <-l.stopped:
		if len(answer) > 0 {
			return <-answer
		}
		return ErrClosed
	}
}

// Carry gives the values of ctx to all the requests and log records that are not those of a Framework given to Drive.
func (l *Loop) Carry(ctx context.Context) { l.engine.ctx.Carry(ctx) }

// Nudge is Engine.Nudge for any goroutine. It does not wait.
func (l *Loop) Nudge() {
	select {
	case l.nudges <- struct{}{}:
	default:
	}
}

// Abort ends every call of the Engine's, and makes those to come fail. Close must still be called.
func (l *Loop) Abort() { l.cancel() }

// StopServing is Engine.Serve(false) for any goroutine, and waits up to StoreGrace for the Engine to let go.
func (l *Loop) StopServing() { l.letGo(func(e *Engine) []<-chan struct{} { return e.Serve(false) }) }

func (l *Loop) letGo(begin func(*Engine) []<-chan struct{}) {
	var retiring []<-chan struct{}
	l.Do(func(e *Engine) { retiring = begin(e) })
	limit := time.NewTimer(StoreGrace)
	defer limit.Stop()
	for _, released := range retiring {
		select {
		case <-released:
		case <-l.stopped:
			return
		case <-limit.C:
			l.engine.Logger.WarnContext(l.engine.ctx, "no longer waiting for the store, which has not answered", "waited", StoreGrace)
			return
		}
	}
}

// Close makes the Engine let go of every Framework, and ends its goroutines. A store call that outlasts
// StoreGrace is cancelled, and left behind if it goes on. Nothing comes of its answer, just as after a crash.
func (l *Loop) Close() {
	if l.closing.Swap(true) {
		<-l.closed
		return
	}
	defer close(l.closed)
	l.letGo((*Engine).Retire)
	close(l.stop)
	<-l.stopped
	for _, d := range l.engine.drivers {
		d.onRelease()
	}
	l.cancel()
	async.Within(cancelGrace, l.workers.Wait)
}
