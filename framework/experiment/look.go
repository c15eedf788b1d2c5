package experiment

import (
	"context"
	"errors"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/collect"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// look reads what the unfinished trials' Frameworks show, and sees to it that each has a controller.
func (d *driver) look(ctx context.Context) (decide.Input, error) {
	in := decide.Input{Views: make(map[int]decide.View, len(d.state.Unfinished))}
	maps.DeleteFunc(d.driven, func(_ string, done <-chan struct{}) bool { return isClosed(done) })
	for _, number := range d.state.Unfinished {
		t := &d.state.Trials[number-1]
		view, err := d.latest(ctx, t)
		switch {
		case errors.Is(err, framework.ErrNotFound):
			in.Views[number] = decide.View{}
		case isDamage(err):
			in.Paused = err.Error()
		case err != nil:
			return in, err
		default:
			in.Views[number] = view
			if err := d.adopt(ctx, t, view); err != nil {
				in.Paused = err.Error()
			}
		}
	}
	in.Now = now()
	return in, ctx.Err()
}

// latest reads a trial's Framework again only if it may have changed, since there are several passes for each trial.
func (d *driver) latest(ctx context.Context, t *store.Trial) (_ decide.View, err error) {
	f := d.follow(ctx, t.FrameworkUID)
	if !f.stale.Swap(false) && time.Now().Before(f.goodUntil) {
		return f.view, nil
	}
	f.goodUntil = time.Now()
	if f.view, err = d.view(ctx, t); err != nil {
		return f.view, err
	}
	// There is news of all that this Controller stores. Metrics may be another's to collect.
	ours := d.driven[t.FrameworkUID] != nil || !d.drivesTrials && f.view.Framework.Status.Controller == d.self
	if f.goodUntil = f.goodUntil.Add(d.inside.PollInterval); ours && f.view.Metrics == nil {
		f.goodUntil = f.goodUntil.Add(collect.QuietPolls * d.inside.PollInterval)
	}
	return f.view, nil
}

func (d *driver) view(ctx context.Context, t *store.Trial) (v decide.View, _ error) {
	changes, err := d.inside.Store.Since(ctx, t.FrameworkUID, math.MaxInt64)
	if damaged, ok := errors.AsType[*store.UnreadableError](err); ok {
		if _, missing := d.inside.Store.Get(ctx, damaged.Key); errors.Is(missing, framework.ErrNotFound) {
			err = missing // it has been deleted, which is the remedy
		}
	}
	if err != nil {
		return v, err
	}
	v.Framework, v.Removed = &changes.Framework, changes.Removed
	if !decide.NeedsMetrics(t, v.Framework) {
		return v, nil
	}
	if v.Died, err = d.died(ctx, v.Framework); err != nil {
		return v, err
	}
	controller, ref := d.config.Controller, framework.Ref(v.Framework)
	if v.Metrics, err = controller.Metrics(ctx, ref); errors.Is(err, framework.ErrNoMetrics) {
		v.Metrics = &spec.MetricsStatus{State: spec.MetricsUnreadable, Message: framework.ErrNoMetrics.Error()}
	} else if err != nil {
		return v, err
	}
	v.AtBest, err = d.state.AtBestStep(t, v, func(task, metric string) iter.Seq2[spec.MetricPoint, error] {
		return controller.MetricPoints(ctx, ref, task, metric)
	})
	if err != nil {
		return v, err
	}
	n, task := d.state.NeedsReports(t, v)
	if n == 0 {
		return v, nil
	}
	for point, err := range controller.MetricPoints(ctx, ref, task, d.state.Experiment.Spec.Objective.ObjectiveMetricName) {
		if err != nil {
			return v, err
		}
		if v.Reports = append(v.Reports, point.Value); len(v.Reports) == n {
			break
		}
	}
	return v, nil
}

// died reports whether a Framework has failed for the death of an in-process scheduler.
// Its own code may not say so: that can be of a backoffLimit, or of a deadline that passed meanwhile.
func (d *driver) died(ctx context.Context, f *spec.Framework) (bool, error) {
	outcome := f.Status.AttemptStatus.CompletionStatus
	if !d.inside.Ephemeral || f.Status.State != spec.StateCompleted || !outcome.Failed() || outcome.Code == spec.CodeStopped {
		return false, nil
	}
	whole, err := d.inside.Store.Since(ctx, f.Metadata.UID, 0)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(whole.Tasks, func(t spec.TaskAttempt) bool {
		ended := t.AttemptStatus.CompletionStatus
		return ended != nil && ended.Code == spec.CodeLost
	}), nil
}

// adopt has the Controller drive a trial's Framework that needs driving, unless another does.
func (d *driver) adopt(ctx context.Context, t *store.Trial, v decide.View) error {
	f := v.Framework
	over := f.Status.State == spec.StateCompleted && v.Metrics.State != spec.MetricsCollecting
	replaced := v.Died && t.Stopping == ""
	if !d.drivesTrials || over || replaced || v.Removed || f.Status.Controller != "" || d.driven[f.Metadata.UID] != nil {
		return nil
	}
	err := d.driveTrial(ctx, f, func() error {
		current, err := d.inside.Store.Get(ctx, f.Key())
		if err == nil && current.Framework.Metadata.UID != f.Metadata.UID {
			return framework.ErrNotFound
		}
		return err
	})
	if errors.Is(err, framework.ErrAlreadyDriven) || errors.Is(err, framework.ErrNotFound) {
		return nil
	}
	return err
}

func (d *driver) driveTrial(ctx context.Context, f *spec.Framework, prepare func() error) error {
	done, err := d.inside.Drive(ctx, f.Key(), prepare)
	if err == nil {
		d.driven[f.Metadata.UID] = done
	}
	return err
}

// linger gives the Controller a moment to read the last metrics of trials that failed or were
// killed. No verdict waits for them, but the process may end as soon as Run returns.
func (d *driver) linger(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, done := range d.driven {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
