package framework_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// hungStore is a database whose calls can be made to hang until the test is over.
type hungStore struct {
	rows.DB
	heedsContext bool
	hung         atomic.Bool
	over         chan struct{}
}

func (s *hungStore) wait(ctx context.Context) {
	if !s.heedsContext {
		ctx = context.Background()
	}
	if s.hung.Load() {
		select {
		case <-s.over:
		case <-ctx.Done():
		}
	}
}

func (s *hungStore) Read(ctx context.Context, body func(rows.Tx) error) error {
	s.wait(ctx)
	return s.DB.Read(ctx, body)
}

func (s *hungStore) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	s.wait(ctx)
	return s.DB.Write(ctx, d, body)
}

func (w *world) useHungStore(heedsContext bool) *hungStore {
	s := &hungStore{DB: rows.NewMemory(), heedsContext: heedsContext, over: make(chan struct{})}
	w.config.Store = store.Wrap(store.New(s))
	w.Controller = w.controller(w.config)
	w.Cleanup(func() { close(s.over) })
	return s
}

// closeWithin returns the error of Close.
func (w *world) closeWithin(limit time.Duration) error {
	begun := time.Now()
	err := w.Close()
	if took := time.Since(begun); took > limit {
		w.Errorf("Close took %v", took)
	}
	return err
}

func TestCloseLeavesAHungSaveBehindAndNothingComesOfIt(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.useLockedStore()
		w.start(slowJob())
		s.locked.Store(true)
		w.failAll()
		w.settle()
		w.must(w.closeWithin(6 * time.Second))

		close(s.unlocked)
		next := w.controller(w.config)
		w.must(next.Adopt(w.ctx, "slow"))
		w.backOff()
		w.wantAurora(2, 1)
	})
}

func TestCloseEndsAStartThatWaitsForTheStore(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.useLockedStore()
		defer close(s.unlocked)
		s.locked.Store(true)
		ended := make(chan error)
		go func() {
			_, err := w.Start(w.ctx, slowJob())
			ended <- err
		}()
		w.settle()
		w.must(w.closeWithin(6 * time.Second))
		w.wantError(<-ended, framework.ErrClosed)
	})
}

func TestServeReturnsThoughTheStoreHangs(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.useHungStore(true)
		stop := w.serveUntil()
		w.start(job(role("a", 1)))
		s.hung.Store(true)
		w.settle()
		stop()
		w.must(w.closeWithin(6 * time.Second))
	})
}

func TestCloseSaysSoIfTheStoreKeepsItFromFinishing(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.useHungStore(false)
		go func() { _ = w.Serve(w.ctx) }()
		w.settle()
		s.hung.Store(true)
		w.settle()
		w.wantError(w.closeWithin(15*time.Second), framework.ErrStoreUnavailable)
	})
}

func TestAListenerThatOpensAfterALostClaimDoesNotOutliveClose(t *testing.T) {
	simulate(t, func(w *world) {
		var network pipes
		opened := make(chan struct{})
		w.config.Advertise = "127.0.0.1"
		w.config.Listen = func(ctx context.Context, kind, address string) (net.Listener, error) {
			<-opened
			return network.listen(ctx, kind, address)
		}
		loseClaims := w.useForgetfulStore()
		f := job(role("a", 1))
		f.Spec.Barrier = new(framework.Barrier)
		w.start(f)
		loseClaims()
		w.pass(time.Second)
		time.AfterFunc(100*time.Millisecond, func() { close(opened) })
		w.must(w.Close())
		w.settle()
		if network.open.done.Err() == nil {
			t.Error("the listener is still open")
			w.must(network.open.Close())
		}
	})
}
