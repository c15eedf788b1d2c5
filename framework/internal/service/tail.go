package service

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
)

// tailLength is how many changes a tail keeps besides the newest batch. A watch that is further behind reads the store by itself.
const tailLength = 256

// tail is the end of the feed. The watches of a process share it, so that a change is read once however many of them there are.
type tail struct {
	// turn is a lock for which the wait can be cancelled.
	turn    chan struct{}
	watches atomic.Int64
	// news is the store's count when recent was read. recent is nil before that, and is replaced, never changed.
	news   int64
	recent *changes
}

// changes are the feed after the revision from and up to the revision to, with the queues by which to judge who may see them.
type changes struct {
	from, to int64
	changed  []*changed
	queues   map[string]*queue.Config
}

// changed is an object in the feed, which is decoded when somebody first wants it.
type changed struct {
	head   store.Head
	turn   chan struct{}
	object *store.Object
}

func takeTurn(ctx context.Context, turn chan struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// join counts a watch. When the last has left, the tail lets go of its objects.
func (t *tail) join() (leave func()) {
	t.watches.Add(1)
	return func() {
		if t.watches.Add(-1) == 0 {
			t.turn <- struct{}{}
			t.recent = nil
			<-t.turn
		}
	}
}

// readChanges asks the store.
func (s *Service) readChanges(ctx context.Context, after int64) (*changes, error) {
	feed, err := s.config.Store.FeedSince(ctx, after)
	if err != nil {
		return nil, err
	}
	c := &changes{from: after, to: feed.Revision}
	for _, h := range feed.Heads {
		c.changed = append(c.changed, &changed{head: h, turn: make(chan struct{}, 1)})
	}
	// The rights are read each time, since they can be taken away.
	c.queues, err = s.queueConfigs(ctx)
	return c, err
}

// sharedChanges is readChanges that has all the news so far, and may begin earlier than it was asked to.
func (s *Service) sharedChanges(ctx context.Context, after int64) (*changes, error) {
	recent, err := s.tail.catchUp(ctx, s, after)
	if errors.Is(err, store.ErrExpired) || err == nil && (after < recent.from || after > recent.to) {
		return s.readChanges(ctx, after)
	}
	return recent, err
}

func (t *tail) catchUp(ctx context.Context, s *Service, after int64) (*changes, error) {
	needed := s.config.Store.News()
	if err := takeTurn(ctx, t.turn); err != nil {
		return nil, err
	}
	defer func() { <-t.turn }()
	old := t.recent
	if old == nil {
		old = &changes{from: after, to: after}
	} else if t.news >= needed {
		return old, nil
	}
	t.news, t.recent = s.config.Store.News(), nil
	next, err := s.readChanges(ctx, old.to)
	if err != nil {
		return nil, err
	}
	again := map[int64]bool{}
	for _, c := range next.changed {
		again[c.head.ID] = true
	}
	kept := slices.DeleteFunc(slices.Clone(old.changed), func(c *changed) bool { return again[c.head.ID] })
	if next.from = old.from; len(kept) > tailLength {
		dropped := len(kept) - tailLength
		next.from, kept = kept[dropped-1].head.FeedRevision, kept[dropped:]
	}
	next.changed = slices.Concat(kept, next.changed)
	t.recent = next
	return next, nil
}

// load returns the object, which others share.
func (c *changed) load(ctx context.Context, s *Service) (_ *store.Object, err error) {
	if err := takeTurn(ctx, c.turn); err != nil {
		return nil, err
	}
	defer func() { <-c.turn }()
	if c.object == nil {
		if c.object, err = s.config.Store.Get(ctx, store.Ref{UID: c.head.UID}); err == nil {
			s.addPlacesInLine(ctx, c.object.Value)
		}
	}
	return c.object, err
}
