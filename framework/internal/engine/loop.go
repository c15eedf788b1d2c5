package engine

import (
	"context"
	"sync"
	"time"
)

// Loop runs an Engine on a goroutine of its own, in real time.
type Loop struct {
	engine  *Engine
	calls   chan func()
	nudges  chan struct{}
	cancel  context.CancelFunc
	workers sync.WaitGroup
	stop    chan struct{}
	stopped chan struct{}
}

// StartLoop starts an Engine. It supplies Config.Now and Config.Spawn.
func StartLoop(config Config) *Loop {
	ctx, cancel := context.WithCancel(context.Background())
	l := &Loop{
		calls: make(chan func()), nudges: make(chan struct{}, 1), cancel: cancel,
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	// Without the monotonic reading, a time compares the same before and after it has been stored.
	config.Now = func() time.Time { return time.Now().Round(0).UTC() }
	config.Spawn = func(work func() func()) {
		l.workers.Go(func() {
			select {
			case l.calls <- work():
			case <-l.stopped:
			}
		})
	}
	l.engine = New(ctx, config)
	go l.run()
	return l
}

func (l *Loop) run() {
	defer close(l.stopped)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case call := <-l.calls:
			call()
		case <-l.nudges:
			l.engine.Nudge()
		case <-timer.C:
		case <-l.stop:
			return
		}
		timer.Reset(time.Until(l.engine.Pass()))
	}
}

// Do calls f on the Engine's goroutine and waits for it. After Close it does nothing.
func (l *Loop) Do(f func(*Engine)) {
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

// Drive is Engine.Drive for any goroutine, and waits for its answer. It must return before Close is called.
func (l *Loop) Drive(key string, prepare func() error) (released <-chan struct{}, err error) {
	answered := make(chan struct{})
	l.Do(func(e *Engine) {
		e.Drive(key, prepare, func(r <-chan struct{}, failure error) {
			released, err = r, failure
			close(answered)
		})
	})
	<-answered
	return released, err
}

// Nudge is Engine.Nudge for any goroutine. It does not wait.
func (l *Loop) Nudge() {
	select {
	case l.nudges <- struct{}{}:
	default:
	}
}

// Close makes the Engine let go of every Framework, and ends its goroutines.
func (l *Loop) Close() {
	var retiring []<-chan struct{}
	l.Do(func(e *Engine) { retiring = e.Retire() })
	for _, released := range retiring {
		<-released
	}
	close(l.stop)
	<-l.stopped
	l.cancel()
	l.workers.Wait()
}
