package experiment

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Get returns an Experiment. Its cost does not grow with the number of trials.
func (r *Runner) Get(ctx context.Context, name string) (*spec.Experiment, error) {
	key, uid := parseName(name)
	stored, err := r.inside.Store.GetExperiment(ctx, key, uid)
	if err != nil {
		return nil, about(key, err)
	}
	return &stored.Experiment, nil
}

// List returns a namespace's Experiments, or for "" all, ordered by namespace
// and name. If some cannot be read, it returns the others with the error.
func (r *Runner) List(ctx context.Context, namespace string) ([]*spec.Experiment, error) {
	stored, err := r.inside.Store.ListExperiments(ctx, namespace)
	experiments := make([]*spec.Experiment, len(stored))
	for i := range stored {
		experiments[i] = &stored[i].Experiment
	}
	return experiments, err
}

// Trials returns an Experiment's trials, by number. Each is also a Framework of the same name, unless that was refused or has been removed.
func (r *Runner) Trials(ctx context.Context, name string) ([]spec.Trial, error) {
	e, err := r.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	_, trials, err := r.inside.Store.TrialsSince(ctx, e.Metadata.UID, 0)
	return public(trials), about(e.Key(), err)
}

func public(stored []store.Trial) []spec.Trial {
	trials := make([]spec.Trial, len(stored))
	for i := range stored {
		trials[i] = stored[i].Trial
	}
	return trials
}

// Event is one thing that Watch reports.
type Event struct {
	Experiment *spec.Experiment
	// Trials are by number: all of them in the first Event, and after that those that are new or have changed.
	Trials []spec.Trial
}

// Watch reports an Experiment and then its changes. It ends after the event that shows
// it finished, or with an error. Events come from the Store, so the Runner that drives the
// Experiment may be in another process. A slow reader holds nothing up, and misses no trial's end.
func (r *Runner) Watch(ctx context.Context, name string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := r.watch(ctx, name, 0, func(e Event) bool { return yield(e, nil) }); err != nil {
			yield(Event{}, err)
		}
	}
}

// watch reports no trial that was stored up to the revision.
func (r *Runner) watch(ctx context.Context, name string, revision int64, emit func(Event) bool) error {
	first, err := r.Get(ctx, name)
	if err != nil {
		return err
	}
	news, unsubscribe := r.inside.Subscribe(first.Metadata.UID)
	defer unsubscribe()
	for seen, controller := int64(0), ""; ; {
		var stored *store.Experiment
		var trials []store.Trial
		err := store.Patiently(func() (err error) {
			stored, trials, err = r.inside.Store.TrialsSince(ctx, first.Metadata.UID, max(revision, seen))
			return err
		}, func() error { return r.await(ctx, nil, r.inside.PollInterval) })
		if err != nil {
			return about(first.Key(), err)
		}
		if status := stored.Experiment.Status; stored.Revision != seen || status.Controller != controller {
			seen, controller = stored.Revision, status.Controller
			if !emit(Event{&stored.Experiment, public(trials)}) || status.Finished() {
				return nil
			}
		}
		if stored.Removed {
			return about(first.Key(), fmt.Errorf("it was deleted before it had finished: %w", store.ExperimentNotFound(first.Key())))
		}
		if err := r.await(ctx, news, r.inside.PollInterval); err != nil {
			return about(first.Key(), err)
		}
	}
}

// Wait returns an Experiment once it has finished. The error is then nil if it
// succeeded, and otherwise a [*FailedError]. Wait does not drive the Experiment.
func (r *Runner) Wait(ctx context.Context, name string) (*spec.Experiment, error) {
	var final *spec.Experiment
	if err := r.watch(ctx, name, math.MaxInt64, func(e Event) bool { final = e.Experiment; return true }); err != nil {
		return nil, err
	}
	if status := &final.Status; status.State != spec.ExperimentSucceeded {
		return final, &FailedError{Key: final.Key(), Reason: status.Reason, Message: status.Message}
	}
	return final, nil
}
