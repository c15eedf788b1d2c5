package experiment

import (
	"context"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Diff returns the fields in which e differs from the Experiment that has its name, finished or not.
// The spec that was submitted last has none, even after a Stop. Diff stores nothing.
func (r *Runner) Diff(ctx context.Context, e *spec.Experiment) ([]spec.Difference, error) {
	fresh, _, err := r.prepare(ctx, e)
	if err != nil {
		return nil, about(e.Key(), err)
	}
	current, err := r.inside.Store.GetExperiment(ctx, e.Key(), "")
	if err != nil || current.Digest == fresh.Digest {
		return nil, about(e.Key(), err)
	}
	return fresh.Experiment.Diff(&current.Experiment), nil
}
