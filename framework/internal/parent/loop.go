package parent

import (
	"context"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/idle"
)

// Loop runs a Driver in real time.
type Loop struct {
	*Driver
	// answers has what spawned work has returned, until ended is closed.
	answers chan func()
	ended   chan struct{}
}

// NewLoop supplies Config.Now and Config.Spawn.
func NewLoop(config Config) *Loop {
	l := &Loop{answers: make(chan func()), ended: make(chan struct{})}
	// Without the monotonic reading, a time compares the same before and after it has been stored.
	config.Now = func() time.Time { return time.Now().Round(0).UTC() }
	config.Spawn = func(work func() func()) {
		go func() {
			select {
			case l.answers <- work():
			case <-l.ended:
			}
		}()
	}
	l.Driver = NewDriver(config)
	return l
}

// Run makes a pass whenever there is news, and at least once in each interval. It returns nil once the
// parent has finished, and otherwise a Final error or the context's. Call it once.
func (l *Loop) Run(ctx context.Context, news <-chan struct{}, interval time.Duration, pace *idle.Pace) error {
	defer close(l.ended)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for logged := ""; ctx.Err() == nil; {
		finished, err := l.Pass(ctx)
		wake, answers := news, l.answers
		switch {
		case finished, Final(err):
			return err
		case err == nil:
			logged = ""
		case ctx.Err() == nil:
			if err.Error() != logged {
				l.Logger.WarnContext(ctx, "trying again", "error", err)
			}
			// A failing store gets the whole interval.
			logged, wake, answers = err.Error(), nil, nil
		}
		select {
		case <-wake:
		case done := <-answers:
			done()
		case <-pace.After(interval):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Linger gives the children's controller a moment to read the last metrics of those that failed or
// were stopped. No verdict waits for them, but the process may end as soon as the parent has finished.
func (l *Loop) Linger(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, released := range l.driven {
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
}
