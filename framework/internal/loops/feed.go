package loops

import (
	"context"
	"sync"
)

// feed reads the store's feed for all in this process who wait, so that none of them has to poll.
type feed struct {
	mu          sync.Mutex
	subscribers int
	// stop ends the goroutine that reads, and returns once it has.
	stop func()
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
	reader.Go(func() {
		// The first reading wakes everybody, since they may have looked before it.
		for revision := int64(-1); ctx.Err() == nil; {
			revision = l.config.Store.Relay(ctx, revision)
			select {
			case <-l.config.Pace.After(l.config.PollInterval):
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		reader.Wait()
	}
}
