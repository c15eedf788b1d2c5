package framework_test

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// forgetfulStore is a database that can give up on its sessions.
type forgetfulStore struct {
	rows.DB
	mu       sync.Mutex
	sessions []string
}

func (s *forgetfulStore) BeginSession(ctx context.Context) (string, error) {
	id, err := s.DB.BeginSession(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = append(s.sessions, id)
	return id, err
}

// useForgetfulStore returns a function that ends every session that has begun.
func (w *world) useForgetfulStore() (loseClaims func()) {
	s := &forgetfulStore{DB: rows.NewMemory()}
	w.config.Store = store.Wrap(store.New(s))
	w.Controller = w.controller(w.config)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, id := range s.sessions {
			w.must(s.EndSession(id))
		}
	}
}

func TestRunTakesItsFrameworkUpAgainAfterALostClaim(t *testing.T) {
	simulate(t, func(w *world) {
		loseClaims := w.useForgetfulStore()
		done := w.run(w.ctx, job(retrying(role("a", 1), false, 1)))
		loseClaims()
		w.exit("a", 0, 1)
		w.backOff()
		w.exit("a", 0, 0)
		w.must((<-done).err)
		w.wantAurora(2, 0)
	})
}

func TestRunReturnsWhenAnotherControllerFinishesItsFramework(t *testing.T) {
	simulate(t, func(w *world) {
		loseClaims := w.useForgetfulStore()
		done := w.run(w.ctx, job(role("a", 1)))
		loseClaims()
		w.must(w.controller(w.config).Adopt(w.ctx, name))
		w.settle()
		w.exit("a", 0, 0)
		w.must((<-done).err)
		w.wantAurora(1, 0)
	})
}

func TestADeposedLeaderSaysSoAndStandsBy(t *testing.T) {
	simulate(t, func(w *world) {
		var log bytes.Buffer
		w.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
		loseClaims := w.useForgetfulStore()
		w.config.Logger = nil
		serve := func(c *framework.Controller) {
			go func() { _ = c.Serve(w.ctx) }() // it ends with the test
			w.settle()
		}
		serve(w.Controller)
		_, err := w.Submit(w.ctx, job(role("a", 1)))
		w.must(err)
		w.settle()

		w.pass(100 * time.Millisecond) // to a moment between two of its looks at the store
		loseClaims()
		successor := w.controller(w.config)
		serve(successor)
		if deposed := w.Stats(); deposed.Serving || !deposed.Standby || deposed.Frameworks != 0 || !successor.Stats().Serving {
			t.Errorf("the deposed leader has %+v, and its successor %+v", deposed, successor.Stats())
		}
		w.exit("a", 0, 0)
		w.want("Completed 0 by a[0]")
		w.wantAurora(1, 0)
		w.must(w.Close())
		w.wantText(log.String(), "no longer serving")
	})
}
