package experiment

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// view reads as much about a trial's Framework as a step would look at. The child is nil if there is no trace of it.
func (r *rules) view(ctx context.Context, t *decide.Trial, child *store.Object) (v decide.View, err error) {
	if child == nil {
		return v, nil
	}
	v.Framework, v.Removed = child.Framework(), child.Head.Removed
	if !r.state.NeedsMetrics(t, v.Framework) {
		return v, nil
	}
	v.Died, err = r.died(ctx, v.Framework)
	if err != nil {
		return v, err
	}
	controller, ref := r.runner.config.Controller, framework.Ref(v.Framework)
	v.Metrics, err = controller.Metrics(ctx, ref)
	if errors.Is(err, framework.ErrNoMetrics) {
		v.Metrics = &spec.MetricsStatus{State: spec.MetricsUnreadable, Message: framework.ErrNoMetrics.Error()}
	} else if err != nil {
		return v, err
	}
	v.AtBest, err = r.state.AtBestStep(t, v, func(task, metric string) iter.Seq2[spec.MetricPoint, error] {
		return controller.MetricPoints(ctx, ref, task, metric)
	})
	if err != nil {
		return v, err
	}
	n, task := r.state.NeedsReports(t, v)
	if n == 0 {
		return v, nil
	}
	for point, err := range controller.MetricPoints(ctx, ref, task, r.state.Experiment.Spec.Objective.ObjectiveMetricName) {
		if err != nil {
			return v, err
		}
		v.Reports = append(v.Reports, point)
		if point.Step >= n {
			break
		}
	}
	return v, nil
}

// died reports whether a Framework has failed for the death of an in-process scheduler.
// Its own code may not say so: that can be of a backoffLimit, or of a deadline that passed meanwhile.
func (r *rules) died(ctx context.Context, f *spec.Framework) (bool, error) {
	outcome := f.Status.AttemptStatus.CompletionStatus
	if !service.ConfigOf(r.runner.service).Ephemeral || !f.Finished() || !outcome.Failed() || outcome.Code == spec.CodeStopped {
		return false, nil
	}
	whole, err := r.runner.store.Since(ctx, f.Metadata.UID, 0)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(whole.Tasks, func(t *spec.TaskAttempt) bool {
		ended := t.AttemptStatus.CompletionStatus
		return ended != nil && ended.Code == spec.CodeLost
	}), nil
}
