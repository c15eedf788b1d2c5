package experiment_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// flakyStore is a database that cannot be used while down is set.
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

func (s *flakyStore) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	if s.down.Load() {
		return rows.ErrUnavailable
	}
	return s.DB.Write(ctx, d, body)
}

func TestAClaimIsReleasedOnceTheStoreWorksAgain(t *testing.T) {
	simulate(t, func(w *world) {
		s := &flakyStore{DB: rows.NewMemory()}
		w.config.Store = store.Wrap(store.New(s))
		w.restart()
		w.start(search(1, 1))
		// A second Runner keeps the Controller's sessions alive.
		other, err := experiment.New(experiment.Config{Controller: w.controller, Trial: w.trial})
		w.must(err)
		defer func() { w.must(other.Close()) }()
		second := search(1, 1)
		second.Metadata.Name = "other"
		_, err = other.Start(w.ctx, second)
		w.must(err)
		w.settle()

		s.down.Store(true)
		w.must(w.Close())
		time.Sleep(5 * time.Second)
		s.down.Store(false)
		time.Sleep(5 * time.Second)
		elsewhere, _ := w.runner(w.config)
		w.must(elsewhere.Adopt(w.ctx, name))
	})
}

func TestWaitOutlastsAShortFailureOfTheStore(t *testing.T) {
	simulate(t, func(w *world) {
		s := &flakyStore{DB: rows.NewMemory()}
		w.config.Store = store.Wrap(store.New(s))
		w.restart()
		w.start(search(1, 1))
		ended := make(chan error, 1)
		go func() {
			_, err := w.Wait(w.ctx, name)
			ended <- err
		}()
		w.settle()
		s.down.Store(true)
		time.Sleep(40 * time.Second)
		s.down.Store(false)
		w.succeed(1, "1")
		w.must(<-ended)
	})
}

func TestARunWhoseKillsOutlastTheTimeoutReturnsTheLastStatus(t *testing.T) {
	simulate(t, func(w *world) {
		w.scheduler.HoldKills()
		ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
		defer cancel()
		last, err := w.Runner.Run(ctx, search(1, 1))
		w.wantError(err, context.DeadlineExceeded)
		if last == nil || last.Spec.ExecutionType != spec.ExecutionStop || last.Status.Trials != 1 {
			w.Fatalf("Run returned %+v, want the status with its one trial", last)
		}
	})
}

func TestDiffComparesWithWhatWasSubmitted(t *testing.T) {
	simulate(t, func(w *world) {
		_, err := w.Diff(w.ctx, search(1, 2))
		w.wantError(err, framework.ErrNotFound)
		w.submit(search(1, 2))
		w.must(w.Stop(w.ctx, name))
		same, err := w.Diff(w.ctx, search(1, 2))
		if err != nil || len(same) > 0 {
			w.Errorf("the same spec gave %v, %v", same, err)
		}
		changed, err := w.Diff(w.ctx, search(1, 3))
		w.must(err)
		w.wantText(changed[len(changed)-1].String(), "spec.maxTrialCount: 2 -> 3")
	})
}
