package parent

import (
	"context"
	"errors"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/idle"
)

// ErrAsleep means that the parent's Rest is deep, so that nothing need be kept of it but its claim.
var ErrAsleep = errors.New("the parent has nothing to do for now")

// Loop runs a Driver in real time.
type Loop struct {
	*Driver
	// MaySleep lets Run return ErrAsleep.
	MaySleep bool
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

// Run makes a pass whenever there is news, and once in each interval unless the parent rests. It returns nil
// once the parent has finished, and otherwise ErrAsleep, a Final error or the context's. Call it once.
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
		rest := l.Rest()
		if l.MaySleep && rest != nil && rest.Deep && (rest.Until.IsZero() || time.Until(rest.Until) > 0) {
			return ErrAsleep
		}
		await(ctx, rest, wake, answers, interval, pace)
	}
	return ctx.Err()
}

// await returns when it is time for the next pass.
func await(ctx context.Context, rest *Rest, news <-chan struct{}, answers <-chan func(), interval time.Duration, pace *idle.Pace) {
	for {
		var look, alarm <-chan time.Time
		switch {
		case rest == nil:
			look = pace.After(interval)
		case !rest.Until.IsZero():
			// A timer does not follow the wall clock when that is set, or while the machine sleeps.
			look, alarm = pace.After(interval), time.After(time.Until(rest.Until))
		}
		select {
		case <-look:
			if rest != nil && time.Now().Before(rest.Until) {
				continue
			}
		case <-alarm:
		case <-news:
		case done := <-answers:
			done()
		case <-ctx.Done():
		}
		return
	}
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
