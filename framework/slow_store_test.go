package framework_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/realis"
)

// lockedStore is a database in which somebody holds a lock on the rows of the Framework "slow".
type lockedStore struct {
	rows.DB
	locked   atomic.Bool
	unlocked chan struct{}
}

// lockedTx notes whether a transaction changes that Framework.
type lockedTx struct {
	rows.Tx
	needsLock bool
}

func (t *lockedTx) PutHead(h *rows.Head) {
	t.needsLock = t.needsLock || h.Key == "default/slow"
	t.Tx.PutHead(h)
}

func (t *lockedTx) PutRevisions(h *rows.Head) {
	t.needsLock = t.needsLock || h.Key == "default/slow"
	t.Tx.PutRevisions(h)
}

func (s *lockedStore) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	mustWait := errors.New("it must wait for the lock")
	err := s.DB.Write(ctx, d, func(inner rows.Tx) error {
		t := &lockedTx{Tx: inner}
		if err := body(t); err != nil || !t.needsLock || !s.locked.Load() {
			return err
		}
		return mustWait
	})
	if !errors.Is(err, mustWait) {
		return err
	}
	<-s.unlocked
	return s.DB.Write(ctx, d, body)
}

func (w *world) useLockedStore() *lockedStore {
	s := &lockedStore{DB: rows.NewMemory(), unlocked: make(chan struct{})}
	w.config.Store = store.Wrap(store.New(s))
	w.Controller = w.controller(w.config)
	return s
}

func slowJob() *framework.Framework {
	f := job(retrying(role("a", 1), false, 1))
	f.Metadata.Name = "slow"
	return f
}

// runAnother takes a Framework through a failure and a retry to its end.
func (w *world) runAnother() {
	w.Helper()
	w.start(job(retrying(role("a", 1), false, 1)))
	w.exit("a", 0, 1)
	w.backOff()
	w.exit("a", 0, 0)
	if state := w.status().State; state != framework.StateCompleted {
		w.Errorf("the other Framework is %s", state)
	}
}

func TestASlowSaveHoldsUpOnlyItsOwnFramework(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.useLockedStore()
		w.start(slowJob())
		s.locked.Store(true)
		w.must(w.scheduler.SetTaskStatus(w.auroraTasks()[0].ID, realis.StatusFailed, "Task failed."))
		w.runAnother()
		w.wantAurora(3, 0) // the slow one's retry is not sent before it is stored

		close(s.unlocked)
		w.backOff()
		w.wantAurora(4, 1)
	})
}

func TestASlowSubmissionHoldsUpNoOtherFramework(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.useLockedStore()
		s.locked.Store(true)
		started := make(chan error, 1)
		go func() {
			_, err := w.Start(w.ctx, slowJob())
			started <- err
		}()
		w.settle()
		w.runAnother()
		w.wantAurora(2, 0)

		close(s.unlocked)
		w.must(<-started)
		w.settle()
		w.wantAurora(3, 1)
	})
}
