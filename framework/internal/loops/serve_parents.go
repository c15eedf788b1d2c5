package loops

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// longestRetryWait bounds the wait before another try at a parent that could not be driven.
const longestRetryWait = time.Minute

// servedParent is what is known of one unfinished parent while the cluster is served.
type servedParent struct {
	// result is set while a goroutine drives it.
	result chan error
	// After a failure, the next try is at retryAt, or as soon as the generation changes.
	generation int64
	failure    string
	wait       time.Duration
	retryAt    time.Time
}

// serveParents gives each of the cluster's parents a goroutine, so that none can hold up another.
func (l *Loops) serveParents(ctx context.Context, run *running, kinds map[string]parent.Kind) {
	var drivers sync.WaitGroup
	defer drivers.Wait()
	unfinished := store.Tracker{Wants: func(h *store.Head) bool {
		return kinds[h.Kind] != nil && !h.Finished && cmp.Or(h.Cluster, l.config.Cluster) == l.config.Cluster
	}}
	served := map[string]*servedParent{}
	for ctx.Err() == nil {
		// The engine reports a store that fails.
		if heads, err := unfinished.Update(ctx, l.config.Store); err == nil {
			next := make(map[string]*servedParent, len(heads))
			for _, h := range heads {
				p := cmp.Or(served[h.UID], &servedParent{})
				next[h.UID] = p
				if l.isDue(ctx, p, h) {
					result, head := make(chan error, 1), *h
					p.result, p.generation = result, h.Generation
					drivers.Go(func() { result <- l.serveParent(ctx, run, &head, kinds[head.Kind]) })
				}
			}
			served = next
		}
		select {
		case <-run.parents.nudges:
		case <-l.config.Pace.After(l.config.PollInterval):
		case <-ctx.Done():
		}
	}
}

// isDue takes in how the last try at a parent ended, and reports whether it is time for another.
func (l *Loops) isDue(ctx context.Context, p *servedParent, h *store.Head) bool {
	if p.result != nil {
		select {
		case err := <-p.result:
			l.noteTry(ctx, p, h, err)
		default:
			return false
		}
	}
	return p.generation != h.Generation || !time.Now().Before(p.retryAt)
}

func (l *Loops) noteTry(ctx context.Context, p *servedParent, h *store.Head, err error) {
	if err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrClaimed) || errors.Is(err, context.Canceled) {
		*p = servedParent{}
		return
	}
	if err.Error() != p.failure {
		l.config.Logger.WarnContext(ctx, "not serving", strings.ToLower(h.Kind), h.Key, "reason", err)
	}
	p.result, p.failure, p.wait = nil, err.Error(), min(max(2*p.wait, l.config.PollInterval), longestRetryWait)
	p.retryAt = time.Now().Add(p.wait)
}

func (l *Loops) serveParent(ctx context.Context, run *running, h *store.Head, kind parent.Kind) error {
	if holder, err := l.config.Store.Holder(ctx, h.Key); holder != "" || err != nil {
		return err
	}
	loop, err := l.takeParent(ctx, run, h.Key, kind, func() error { return l.config.Store.CheckLatest(ctx, h.Key, h.UID) })
	if err != nil {
		return err
	}
	return l.runParent(ctx, run, h.Key, loop)
}
