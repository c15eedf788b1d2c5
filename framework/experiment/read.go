package experiment

import (
	"context"
	"iter"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Trials returns an Experiment's trials, by number. Each is also a Framework of the same name, unless that was refused or has been removed.
func (r *Runner) Trials(ctx context.Context, name string) ([]spec.Trial, error) {
	return r.service.Trials(ctx, name)
}

// Event is one thing that Watch reports: the Experiment, and its Trials by number. The first Event has
// all of them, and later ones have those that are new or have changed.
type Event = framework.TrialEvent

// Watch reports an Experiment and then its changes. It ends after the event that shows
// it finished, or with an error. Events come from the Store, so the Runner that drives the
// Experiment may be in another process. A slow reader holds nothing up, and misses no trial's end.
func (r *Runner) Watch(ctx context.Context, name string) iter.Seq2[Event, error] {
	return r.service.WatchTrials(ctx, name)
}

func public(stored []decide.Trial) []spec.Trial {
	trials := make([]spec.Trial, len(stored))
	for i := range stored {
		trials[i] = stored[i].Trial
	}
	return trials
}
