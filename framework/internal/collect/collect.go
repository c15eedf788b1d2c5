// Package collect reads the numbers that a Framework's primary task reports, through
// the observer on its agent, and stores them.
//
// It learns of tasks from the Store alone, so it neither waits for the engine nor holds it
// up. Deciding (parse, text, json, number, lines, batch) is apart from doing.
package collect

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/idle"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/realis"
)

// Config is all that a Collector touches. Only Pace may be nil.
type Config struct {
	Client  *realis.Client
	Store   *store.Store
	Session *store.Session
	// Subscribe tells of the changes to a Framework.
	Subscribe func(subjects ...string) (news <-chan struct{}, unsubscribe func())

	PollInterval time.Duration
	Pace         *idle.Pace
	Logger       *slog.Logger
}

// Collector collects metrics. It has goroutines only during its calls.
type Collector struct {
	Config
	slots  slots
	nudges chan struct{}

	// busy has, by UID, for each call of Collect that is at work, a channel that is closed when it returns.
	busy sync.Map
}

// New returns a Collector.
func New(config Config) *Collector {
	return &Collector{Config: config, nudges: make(chan struct{}, 1)}
}

// Collect returns nil once a Framework's collection is closed, whoever closes it. It waits
// while another caller or controller has the work, and tries again while the Store
// fails. Its error is the context's, or damage to the Framework's record.
func (c *Collector) Collect(ctx context.Context, uid string) error {
	leave, err := c.enter(ctx, uid)
	if err != nil {
		return err
	}
	defer leave()
	for logged := ""; ; {
		err := c.try(ctx, uid)
		switch {
		case err == nil || errors.Is(err, store.ErrNotFound):
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case store.IsDamage(err):
			c.Logger.WarnContext(ctx, "not collecting metrics", "reason", err)
			return err
		case !errors.Is(err, store.ErrClaimed) && !errors.Is(err, store.ErrStale) && err.Error() != logged:
			logged = err.Error()
			c.Logger.WarnContext(ctx, "collecting metrics", "uid", uid, "error", err)
		}
		select {
		case <-time.After(c.PollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// enter keeps out the other callers that share the Session, which a claim does not.
func (c *Collector) enter(ctx context.Context, uid string) (leave func(), err error) {
	left := make(chan struct{})
	for {
		other, taken := c.busy.LoadOrStore(uid, left)
		if !taken {
			return func() {
				c.busy.Delete(uid)
				close(left)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// releaseWithin keeps a store that hangs from holding up the end of collecting.
const releaseWithin = 5 * time.Second

// try collects under a claim. That only saves work: it is the Reading's Version that keeps a value from being stored twice.
func (c *Collector) try(ctx context.Context, uid string) error {
	collection, err := c.Store.Collection(ctx, uid)
	if err != nil || !collection.Open {
		return err
	}
	claim := "metrics " + uid
	if err := c.Session.Claim(ctx, claim); err != nil {
		return err
	}
	f := &following{Collector: c, uid: uid}
	err = f.run(ctx, collection.Readings)
	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseWithin)
	defer cancel()
	if failure := c.Session.Release(releasing, claim); failure != nil {
		c.Logger.WarnContext(ctx, "releasing the claim on metrics", "uid", uid, "error", failure)
	}
	return err
}

// Serve collects for every Framework of a cluster, until ctx ends.
func (c *Collector) Serve(ctx context.Context, cluster string) {
	var calls sync.WaitGroup
	defer calls.Wait()
	open := store.Tracker{Wants: func(h *store.Head) bool { return h.Collecting && h.Cluster == cluster }}
	for begun := map[string]bool{}; ; {
		// The engine reports a Store that fails.
		if heads, err := open.Update(ctx, c.Store); err == nil {
			begun = c.begin(ctx, heads, begun, &calls)
		}
		select {
		case <-c.nudges:
		case <-c.Pace.After(c.PollInterval):
		case <-ctx.Done():
			return
		}
	}
}

// begin starts on the Frameworks that have not been begun, and returns the UIDs of them all.
func (c *Collector) begin(ctx context.Context, heads []*store.Head, begun map[string]bool, calls *sync.WaitGroup) map[string]bool {
	all := make(map[string]bool, len(heads))
	for _, h := range heads {
		uid := h.UID
		all[uid] = true
		if !begun[uid] {
			calls.Go(func() { _ = c.Collect(ctx, uid) }) // it has logged what matters
		}
	}
	return all
}

// Nudge has Serve look for new Frameworks at once. It does not wait.
func (c *Collector) Nudge() {
	select {
	case c.nudges <- struct{}{}:
	default:
	}
}
