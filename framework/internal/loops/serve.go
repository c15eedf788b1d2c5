package loops

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/parent"
)

// Serve drives every Framework, and every parent of the given kinds, that belongs to the cluster or to none
// yet. While another controller serves the cluster, it waits to take over. It returns nil when ctx ends.
func (l *Loops) Serve(ctx context.Context, kinds map[string]parent.Kind) error {
	run, err := l.acquire(ctx)
	if err != nil {
		return err
	}
	defer l.release(ctx, run)
	if l.serving.Swap(true) {
		return errors.New("this Controller is serving already")
	}
	defer l.serving.Store(false)
	run.engine.Carry(ctx)
	defer run.engine.Carry(context.Background())
	l.events.ctx.Carry(ctx)
	var probing sync.WaitGroup
	defer probing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.lifetime, cancel)()

	l.probe.begin()
	probing.Go(func() { l.probe.run(ctx, &l.config, l.Stats) })
	if l.isReplica() {
		stopListening, err := l.tasks.ListenAsReplica(ctx)
		if err != nil {
			return err
		}
		defer stopListening()
	}
	if err = l.checkName(ctx); err == nil && ctx.Err() == nil {
		run.engine.Do(func(e *engine.Engine) { e.Serve(true) })
	}
	for err == nil && run.awaitLeadership(ctx, true) {
		err = l.lead(ctx, run, kinds)
	}
	run.engine.StopServing()
	if l.lifetime.Err() != nil {
		return ErrClosed
	}
	return err
}

// lead runs what only the leader does besides the engine, until ctx ends or the leadership is lost.
func (l *Loops) lead(ctx context.Context, run *running, kinds map[string]parent.Kind) (err error) {
	var others sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	others.Go(func() {
		// Two spellings can both have passed the first check, before either had a leader.
		if err = l.checkName(ctx); err != nil {
			cancel()
		}
	})
	others.Go(func() { run.collector.Serve(ctx, l.config.Cluster) })
	others.Go(func() { l.expireUploads(ctx) })
	if len(kinds) > 0 {
		others.Go(func() { l.serveParents(ctx, run, kinds) })
	}
	run.awaitLeadership(ctx, false)
	cancel()
	others.Wait()
	return err
}

func (l *Loops) expireUploads(ctx context.Context) {
	for ctx.Err() == nil {
		if err := l.config.Store.ExpireUploads(ctx, time.Now()); err != nil && ctx.Err() == nil {
			l.config.Logger.WarnContext(ctx, "cannot remove old uploads", "error", err)
		}
		select {
		case <-time.After(time.Hour):
		case <-ctx.Done():
		}
	}
}

// noteLeadership is called by the engine, and replaces any word that has not been read.
func (r *running) noteLeadership(leading bool) {
	select {
	case <-r.leadership:
	default:
	}
	r.leadership <- leading
}

// awaitLeadership reports false if ctx ends before the engine says what is wanted.
func (r *running) awaitLeadership(ctx context.Context, wanted bool) bool {
	for ctx.Err() == nil {
		select {
		case leading := <-r.leadership:
			if leading == wanted {
				return true
			}
		case <-ctx.Done():
		}
	}
	return false
}
