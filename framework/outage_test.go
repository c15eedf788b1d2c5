package framework_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// flakyStore is a database that cannot be read while down is set.
type flakyStore struct {
	rows.DB
	down atomic.Bool
}

func (s *flakyStore) Read(ctx context.Context, body func(rows.Tx) error) error {
	if s.down.Load() {
		return rows.ErrUnavailable
	}
	return s.DB.Read(ctx, body)
}

func (w *world) useFlakyStore() *flakyStore {
	u := &flakyStore{DB: rows.NewMemory()}
	w.config.Store = store.Wrap(store.New(u))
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
