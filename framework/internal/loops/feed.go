package loops

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// feed reads the store's feed for all in this process who wait, so that none of them has to poll.
type feed struct {
	mu          sync.Mutex
	subscribers int
	// stop ends the goroutine that reads, and returns once it has.
	stop func()
	// hurried counts the calls of Hurry that have not ended. The first of them has the reader look at once, by sooner.
	hurried atomic.Int64
	sooner  chan struct{}
}

// hurriedInterval leaves most of 100 ms for passing a change on.
const hurriedInterval = 20 * time.Millisecond

// Hurry makes news of other processes' writes prompt, until relax is called. It is for a subscriber who serves a client.
func (l *Loops) Hurry() (relax func()) {
	f := &l.feed
	if f.hurried.Add(1) == 1 {
		f.mu.Lock()
		defer f.mu.Unlock()
		select {
		case f.sooner <- struct{}{}:
		default:
		}
	}
	return func() { f.hurried.Add(-1) }
}

// Subscribe is the store's Subscribe, with what other processes write as news too, at most a poll interval late.
func (l *Loops) Subscribe(subjects ...string) (news <-chan struct{}, unsubscribe func()) {
	news, leave := l.config.Store.Subscribe(subjects...)
	f := &l.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribers++
	if f.subscribers == 1 {
		f.stop = l.readFeed()
	}
	return news, func() {
		leave()
		f.mu.Lock()
		f.subscribers--
		last, stop := f.subscribers == 0, f.stop
		f.mu.Unlock()
		if last {
			stop()
		}
	}
}

// Subscribers returns how many are waiting.
func (l *Loops) Subscribers() int {
	l.feed.mu.Lock()
	defer l.feed.mu.Unlock()
	return l.feed.subscribers
}

func (l *Loops) readFeed() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var reader sync.WaitGroup
	sooner := make(chan struct{}, 1)
	l.feed.sooner = sooner
	reader.Go(func() {
		// The first reading wakes everybody, since they may have looked before it.
		for revision := int64(-1); ctx.Err() == nil; {
			commit := l.config.Store.NextCommit()
			revision = l.config.Store.Relay(ctx, revision)
			interval := l.config.PollInterval
			// A store that fails wakes everybody at each reading, and so is not hurried. Nor is one that tells of its commits.
			if l.feed.hurried.Load() > 0 && revision >= 0 && commit == nil {
				interval = min(interval, hurriedInterval)
			}
			select {
			case <-sooner:
			case <-commit:
				pause(ctx, commitsEvery/4) // so that one reading serves a burst of commits
			case <-l.config.Pace.After(interval):
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		reader.Wait()
	}
}
