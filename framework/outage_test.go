package framework_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// flakyStore is a store in which those who follow a Framework cannot read while down is set.
type flakyStore struct {
	store.Store
	down atomic.Bool
}

func (u *flakyStore) Since(ctx context.Context, uid string, revision int64) (*store.Changes, error) {
	if u.down.Load() {
		return nil, store.ErrUnavailable
	}
	return u.Store.Since(ctx, uid, revision)
}

func (w *world) useFlakyStore() *flakyStore {
	u := &flakyStore{Store: store.NewMemory()}
	w.config.Store = store.Wrap(u)
	w.Controller = w.controller(w.config)
	return u
}

func TestRunOutlastsAStoreThatCannotBeRead(t *testing.T) {
	simulate(t, func(w *world) {
		u := w.useFlakyStore()
		ctx, cancel := context.WithCancel(w.ctx)
		done := w.run(ctx, job(role("a", 1)))
		u.down.Store(true)
		w.pass(10 * time.Minute)
		u.down.Store(false)
		cancel()
		w.wantError((<-done).err, context.Canceled)
		w.want("Completed -210")
	})
}

func TestWatchOutlastsAShortFailureOfTheStoreAndReportsALongOne(t *testing.T) {
	simulate(t, func(w *world) {
		u := w.useFlakyStore()
		w.start(job(role("a", 1)))
		ended := make(chan error, 1)
		go func() {
			var last error
			for _, last = range w.Watch(w.ctx, name) {
				continue
			}
			ended <- last
		}()
		w.settle()
		u.down.Store(true)
		w.pass(40 * time.Second)
		if len(ended) > 0 {
			w.Fatalf("Watch ended early, with %v", <-ended)
		}
		w.wantError(<-ended, framework.ErrStoreUnavailable)
	})
}
