package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// The causes with which a command's context ends. Each is also the reason for the stops that follow.
var (
	errInterrupted = errors.New("interrupted by Ctrl-C")
	errTerminated  = errors.New("terminated by SIGTERM")
	errHungUp      = errors.New("its terminal or output was closed")
)

// interruptions turns signals into contexts.
type interruptions struct {
	// first ends at the first signal, or at hangUp.
	first context.Context
	// insisted ends at a Ctrl-C or SIGTERM that comes after that.
	insisted  context.Context
	cancel    context.CancelCauseFunc
	hangingUp sync.Once
}

// echoTime is how long further signals count as the first one over again. timeout(1), for
// one, signals its command and then the command's whole group.
const echoTime = 300 * time.Millisecond

// trapSignals takes over the signals that would end the process, for the rest of its life.
func trapSignals() *interruptions {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	first, cancel := context.WithCancelCause(context.Background())
	insisted, insist := context.WithCancel(context.Background())
	go func() {
		defer insist()
		var firstAt time.Time
		for s := range signals {
			if first.Err() == nil {
				firstAt = time.Now()
			}
			switch {
			case s == syscall.SIGHUP:
				cancel(errHungUp)
			case first.Err() != nil && time.Since(firstAt) < echoTime:
			case first.Err() != nil:
				return
			case s == syscall.SIGTERM:
				cancel(errTerminated)
			default:
				cancel(errInterrupted)
			}
		}
	}()
	return &interruptions{first: first, insisted: insisted, cancel: cancel}
}

// hangUp is for when nobody reads the output any more. It lets a signal come first: the
// Ctrl-C that has ended the reader of a pipe may still be on its way here.
func (i *interruptions) hangUp() {
	i.hangingUp.Do(func() { time.AfterFunc(echoTime, func() { i.cancel(errHungUp) }) })
}

func (i *interruptions) was(cause error) bool { return errors.Is(context.Cause(i.first), cause) }

// surviveClosedPipes makes a write to a closed standard output fail instead of ending the process.
// Ignoring the signal would do that too, but tasks would inherit it.
func surviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// serviceExit is how a server ends after a signal: SIGTERM is the ordinary way.
func (i *interruptions) serviceExit() error {
	if i.was(errTerminated) {
		return nil
	}
	return silentExit(exitInterrupted)
}
