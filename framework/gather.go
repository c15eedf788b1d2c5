package framework

import (
	"cmp"
	"context"
	"time"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Gather reads what package explain needs besides an object itself. What cannot be read is left out, and less is then
// explained. Trials and children are read only when an explanation needs them, so ctx must last until then.
func Gather(ctx context.Context, api API, object Object) explain.Input {
	switch o := object.(type) {
	case *Framework:
		return explain.Input{Now: time.Now(), Metrics: gatherMetrics(ctx, api, o)}
	case *spec.Experiment:
		trials, _ := api.Trials(ctx, o.Metadata.Ref())
		return GatherTrials(ctx, api, o, trials)
	}
	return explain.Input{Now: time.Now(), ReadChild: func(ref string) (Object, explain.Input) {
		child, err := api.GetNotable(ctx, ref)
		if err != nil {
			return nil, explain.Input{}
		}
		return child, Gather(ctx, api, child)
	}}
}

// GatherTrials is [Gather] for an Experiment whose trials the caller has already.
func GatherTrials(ctx context.Context, api API, e *spec.Experiment, trials []spec.Trial) explain.Input {
	return explain.Input{Now: time.Now(), Trials: trials, ReadTrial: func(t *spec.Trial) (*Framework, *MetricsStatus) {
		if _, err := TrialFramework(ctx, api, e, t); err != nil {
			return nil, nil
		}
		object, err := api.GetNotable(ctx, t.FrameworkRef)
		if err != nil {
			return nil, nil
		}
		f := object.(*Framework)
		return f, gatherMetrics(ctx, api, f)
	}}
}

// TrialFramework returns the summary of the run that a trial made, whatever runs its name has had since.
// The error is [ErrNotFound] if that has yet to be made, was refused, or is no longer kept.
func TrialFramework(ctx context.Context, api API, e *spec.Experiment, t *spec.Trial) (*Framework, error) {
	runs, err := api.Runs(ctx, e.Metadata.Namespace+"/"+t.Name)
	for _, run := range runs {
		if run.Meta().Ref() == t.FrameworkRef {
			return run.(*Framework), nil
		}
	}
	return nil, cmp.Or(err, ErrNotFound)
}

func gatherMetrics(ctx context.Context, api API, f *Framework) *MetricsStatus {
	if f.Spec.Metrics == nil {
		return nil
	}
	metrics, _ := api.Metrics(ctx, Ref(f))
	return metrics
}
