package experiment

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Trials returns an Experiment's trials, by number. Each is also a Framework of the same name, unless that was refused or has been removed.
func (r *Runner) Trials(ctx context.Context, name string) ([]spec.Trial, error) {
	found, err := service.Find(ctx, r.experiments, name)
	if err != nil {
		return nil, service.About(r.experiments, name, err)
	}
	_, trials, err := r.trialsSince(ctx, found.Head.UID, 0)
	return trials, service.About(r.experiments, name, err)
}

func (r *Runner) trialsSince(ctx context.Context, uid string, revision int64) (*store.Object, []spec.Trial, error) {
	stored, entries, err := r.store.Entries(ctx, uid, revision)
	if err != nil {
		return nil, nil, err
	}
	trials, err := decodeTrials(stored, entries, revision == 0)
	shown := public(trials)
	for i, t := range trials {
		if t.FrameworkUID != "" {
			run := spec.Metadata{Namespace: stored.Value.Meta().Namespace, Name: t.Name, UID: t.FrameworkUID}
			shown[i].FrameworkRef = run.Ref()
		}
	}
	return stored, shown, err
}

// decodeTrials checks that none is missing, if the entries are meant to be all of them.
func decodeTrials(stored *store.Object, entries []store.Entry, all bool) ([]decide.Trial, error) {
	if want := stored.Value.(*spec.Experiment).Status.Trials; all && len(entries) != want {
		return nil, &store.UnreadableError{Head: stored.Head, Err: fmt.Errorf("it has %d of its %d trials", len(entries), want)}
	}
	trials := make([]decide.Trial, len(entries))
	for i, entry := range entries {
		if err := json.Unmarshal(entry.Data, &trials[i]); err != nil {
			return nil, &store.UnreadableError{Head: stored.Head, Err: err}
		}
	}
	return trials, nil
}

func public(stored []decide.Trial) []spec.Trial {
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
		if err := r.watch(ctx, name, func(e Event) bool { return yield(e, nil) }); err != nil {
			yield(Event{}, service.About(r.experiments, name, err))
		}
	}
}

func (r *Runner) watch(ctx context.Context, name string, emit func(Event) bool) error {
	found, err := service.Find(ctx, r.experiments, name)
	if err != nil {
		return err
	}
	revision, controller := int64(0), ""
	return service.Follow(ctx, r.experiments, service.Subject{UID: found.Head.UID, Key: found.Head.Key}, func() (done bool, _ error) {
		stored, trials, err := r.trialsSince(ctx, found.Head.UID, revision)
		if err != nil {
			return false, err
		}
		if e := stored.Value.(*spec.Experiment); stored.Head.Revision != revision || e.Status.Controller != controller {
			revision, controller = stored.Head.Revision, e.Status.Controller
			if !emit(Event{e, trials}) || stored.Head.Finished {
				return true, nil
			}
		}
		return false, service.ErrIfRemoved(&stored.Head, nil)
	})
}
