package framework_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// unsteadyStore is a database that can fail at the two last writes of a driver.
type unsteadyStore struct {
	rows.DB
	// keepsClaims fails every write that would end a claim.
	keepsClaims atomic.Bool
	// deniesEnds commits the write that finishes a run, and reports a failure all the same.
	deniesEnds atomic.Bool
}

type unsteadyTx struct {
	rows.Tx
	endsClaim, endsRun bool
}

func (t *unsteadyTx) Delete(span rows.Span) {
	t.endsClaim = t.endsClaim || span.First.Section == store.ClaimRows
	t.Tx.Delete(span)
}

func (t *unsteadyTx) PutHead(h *rows.Head) {
	t.endsRun = t.endsRun || h.Finished
	t.Tx.PutHead(h)
}

func (s *unsteadyStore) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	var t unsteadyTx
	err := s.DB.Write(ctx, d, func(inner rows.Tx) error {
		t.Tx = inner
		err := body(&t)
		if t.endsClaim && s.keepsClaims.Load() {
			return rows.ErrUnavailable
		}
		return err
	})
	if t.endsRun && s.deniesEnds.Swap(false) {
		return rows.ErrUnavailable
	}
	return err
}

func (w *world) useUnsteadyStore() *unsteadyStore {
	s := &unsteadyStore{DB: rows.NewMemory()}
	w.config.Store = store.Wrap(store.New(s))
	w.Controller = w.controller(w.config)
	return s
}

// serveUntil serves until the function that it returns is called.
func (w *world) serveUntil() (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	served := make(chan error, 1)
	go func() { served <- w.Serve(ctx) }()
	w.settle()
	return func() {
		cancel()
		w.must(<-served)
	}
}

func TestANameIsFreedOnceTheStoreWorksAgain(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.useUnsteadyStore()
		w.start(slowJob()) // it keeps the session open
		w.start(job(role("a", 1)))
		s.keepsClaims.Store(true)
		w.exit("a", 0, 0)
		s.keepsClaims.Store(false)
		w.settle()

		_, err := w.controller(w.config).Start(w.ctx, job(role("a", 1)))
		w.must(err)
	})
}

func TestAClusterIsFreedOnceTheStoreWorksAgain(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.useUnsteadyStore()
		w.start(slowJob()) // it keeps the session open
		stopServing := w.serveUntil()
		s.keepsClaims.Store(true)
		stopServing()
		s.keepsClaims.Store(false)
		w.settle()

		leader, err := w.ServedBy(w.ctx)
		w.must(err)
		if leader != "" {
			w.Errorf("the cluster is still claimed by %s", leader)
		}
	})
}

func TestRunOutlastsServeThatHadYetToLetGoOfTheLastRun(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.useUnsteadyStore()
		stopServing := w.serveUntil()
		_, err := w.Submit(w.ctx, job(role("a", 1)))
		w.must(err)
		w.settle()
		s.deniesEnds.Store(true)
		w.end("a", 0, 0)
		for s.deniesEnds.Load() {
			w.pass(10 * time.Millisecond)
		}

		done := w.run(w.ctx, job(role("a", 1)))
		stopServing()
		w.exit("a", 0, 0)
		w.want("Completed 0 by a[0]")
		w.must((<-done).err)
		w.wantAurora(2, 0)
	})
}
