package experiment

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Serve drives every Experiment and every Framework in the Store that belongs to the
// Controller's cluster or to none yet. Call it in place of [framework.Controller.Serve].
// While another controller serves the cluster, it waits to take over. It returns nil
// when ctx ends, leaving the trials running.
//
// An Experiment whose algorithm or trials this Runner cannot make is left for
// another, with the reason in its Status.Paused. This Runner tries it again at growing
// intervals of up to a minute, since the cause may pass.
func (r *Runner) Serve(ctx context.Context) error {
	ctx, leave, err := r.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	ctx, cancel := context.WithCancel(ctx)
	s := &server{Runner: r, busy: map[string]bool{}, setbacks: map[string]setback{}}
	s.group.Go(func() { s.run(ctx) })
	err = r.config.Controller.Serve(ctx)
	cancel()
	s.group.Wait()
	if err == nil && r.closed() {
		return framework.ErrClosed
	}
	return err
}

// server gives each Experiment a goroutine, so that none can hold up another.
type server struct {
	*Runner
	group sync.WaitGroup

	mu   sync.Mutex
	busy map[string]bool // by UID
	// setbacks has, by UID, the unfinished Experiments that could not be driven at the last try.
	setbacks map[string]setback
}

// setback is a failure to drive an Experiment. The next try is at retryAt, or as soon as the Generation changes.
type setback struct {
	generation int64
	reason     string
	wait       time.Duration
	retryAt    time.Time
}

const longestRetryWait = time.Minute

func (s *server) run(ctx context.Context) {
	news, unsubscribe := s.inside.Subscribe(anyExperiment)
	defer unsubscribe()
	// The first looks come quickly, since the Controller takes a moment to begin serving.
	for wait := time.Millisecond; ; wait = min(2*wait, s.inside.PollInterval) {
		if s.config.Controller.Stats().Serving {
			entries, err := s.inside.Store.UnfinishedExperiments(ctx)
			if err != nil && ctx.Err() == nil {
				s.inside.Logger.Debug("looking for Experiments", "error", err) // the Controller warns of a failing store
			}
			if err == nil {
				s.forgetAllBut(entries)
			}
			for _, entry := range entries {
				s.consider(ctx, entry)
			}
			wait = s.inside.PollInterval
		}
		if s.await(ctx, news, wait) != nil {
			return
		}
	}
}

func (s *server) consider(ctx context.Context, entry store.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.setbacks[entry.UID]
	resting := last.generation == entry.Generation && time.Now().Before(last.retryAt)
	if s.busy[entry.UID] || resting || cmp.Or(entry.Cluster, s.inside.Cluster) != s.inside.Cluster {
		return
	}
	s.busy[entry.UID] = true
	s.group.Go(func() {
		err := s.serve(ctx, entry)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.busy, entry.UID)
		if err == nil || ctx.Err() != nil || errors.Is(err, framework.ErrNotFound) || errors.Is(err, framework.ErrAlreadyDriven) {
			delete(s.setbacks, entry.UID)
			return
		}
		if err.Error() != last.reason {
			s.inside.Logger.Warn("not serving an Experiment", "experiment", entry.Key, "reason", err)
		}
		wait := min(max(2*last.wait, s.inside.PollInterval), longestRetryWait)
		s.setbacks[entry.UID] = setback{generation: entry.Generation, reason: err.Error(), wait: wait, retryAt: time.Now().Add(wait)}
	})
}

// forgetAllBut drops the setbacks of Experiments that have finished or gone.
func (s *server) forgetAllBut(unfinished []store.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := map[string]setback{}
	for _, entry := range unfinished {
		if last, ok := s.setbacks[entry.UID]; ok {
			kept[entry.UID] = last
		}
	}
	s.setbacks = kept
}

func (s *server) serve(ctx context.Context, entry store.Entry) error {
	if holder, err := s.inside.Store.Holder(ctx, store.ExperimentClaim(entry.Key)); holder != "" || err != nil {
		return err
	}
	d, err := s.take(ctx, entry.Key, func() (string, error) { return entry.UID, nil })
	if err != nil {
		return err
	}
	d.run(ctx)
	return d.err
}
