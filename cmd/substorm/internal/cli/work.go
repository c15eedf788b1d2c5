package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// work is what a name stands for: either a Framework, usually its summary, or an Experiment.
type work struct {
	f *framework.Framework
	e *spec.Experiment
}

func workOf(d manifest.Document) work { return work{d.Framework, d.Experiment} }

func (w work) metadata() *framework.Metadata {
	if w.e != nil {
		return &w.e.Metadata
	}
	return &w.f.Metadata
}

func (w work) key() string { return w.metadata().Namespace + "/" + w.metadata().Name }

func (w work) ref() string {
	if w.e != nil {
		return experiment.Ref(w.e)
	}
	return framework.Ref(w.f)
}

func (w work) kind() string {
	if w.e != nil {
		return spec.KindExperiment
	}
	return spec.KindFramework
}

func (w work) phase() string {
	if w.e != nil {
		return experimentPhase(w.e)
	}
	return phaseOf(w.f)
}

// controller describes the live one that drives it, or is empty.
func (w work) controller() string {
	if w.e != nil {
		return w.e.Status.Controller
	}
	return w.f.Status.Controller
}

func (w work) paused() string {
	if w.e != nil {
		return w.e.Status.Paused
	}
	return w.f.Status.Paused
}

func (w work) isComplete() bool {
	if w.e != nil {
		return w.e.Status.Finished()
	}
	return isComplete(w.f)
}

// isEnding reports whether it is unfinished and has been told to stop.
func (w work) isEnding() bool {
	if w.e != nil {
		return !w.isComplete() && (w.e.Spec.ExecutionType == framework.ExecutionStop || !w.e.Metadata.DeletionTimestamp.IsZero())
	}
	return isEnding(w.f)
}

func (w work) isUndriven() bool { return !w.isComplete() && w.controller() == "" }

// hasStarted reports whether a controller has set it going, and has not since seen it suspended.
func (w work) hasStarted() bool {
	if w.e != nil {
		return !w.e.Status.StartTime.IsZero()
	}
	return !w.f.Status.StartTime.IsZero()
}

// isTakenUp reports whether a run that finds it has to see it to its end, rather than begin something new.
func (w work) isTakenUp() bool { return !w.isEnding() && (w.f != nil || !w.isComplete()) }

func (w work) completionTime() time.Time {
	if w.e != nil {
		return w.e.Status.CompletionTime
	}
	return w.f.Status.CompletionTime
}

// isSettled reports whether a new spec of its name starts afresh, whatever the spec and the cluster.
// An Experiment's results are kept for it to go on from.
func (w work) isSettled() bool {
	return w.isComplete() && (w.e == nil || w.e.Status.CurrentOptimalTrial == nil)
}

// checkUpdate returns, as a *FieldError, why w cannot be applied to old.
func (w work) checkUpdate(old work) error {
	switch {
	case w.kind() != old.kind():
		return &framework.FieldError{Field: "metadata.name", Message: fmt.Sprintf("is that of an existing %s; use another, or delete that one", old.kind())}
	case w.e != nil:
		return w.e.ValidateUpdate(old.e)
	}
	return w.f.ValidateUpdate(old.f)
}

// control is a Controller with its Runner. Its methods go to whichever of them some work belongs to.
type control struct {
	frameworks  *framework.Controller
	experiments *experiment.Runner
}

// find returns the Framework's summary or the Experiment that has a name.
func (c control) find(ctx context.Context, name string) (work, error) {
	f, err := c.frameworks.Summary(ctx, name)
	if !errors.Is(err, framework.ErrNotFound) {
		return work{f: f}, err
	}
	e, otherErr := c.experiments.Get(ctx, name)
	if errors.Is(otherErr, framework.ErrNotFound) {
		return work{}, fmt.Errorf("%w or Experiment", err)
	}
	return work{e: e}, otherErr
}

// refresh returns w as it now is, even if it has just been removed.
func (c control) refresh(ctx context.Context, w work) (now work, err error) {
	if w.e != nil {
		now.e, err = c.experiments.Get(ctx, w.ref())
	} else {
		now.f, err = c.frameworks.Summary(ctx, w.ref())
	}
	return now, err
}

func (c control) diff(ctx context.Context, w work) ([]framework.Difference, error) {
	if w.e != nil {
		return c.experiments.Diff(ctx, w.e)
	}
	return c.frameworks.Diff(ctx, w.f)
}

func (c control) submit(ctx context.Context, w work) (stored work, err error) {
	if w.e != nil {
		stored.e, err = c.experiments.Submit(ctx, w.e)
	} else if stored.f, err = c.frameworks.Submit(ctx, w.f); err == nil {
		stored.f = summaryOf(stored.f)
	}
	return stored, err
}

func (c control) start(ctx context.Context, w work) (started work, err error) {
	if w.e != nil {
		started.e, err = c.experiments.Start(ctx, w.e)
	} else if started.f, err = c.frameworks.Start(ctx, w.f); err == nil {
		started.f = summaryOf(started.f)
	}
	return started, err
}

// keeper is what a Controller and a Runner have in common.
type keeper interface {
	Adopt(ctx context.Context, name string) error
	Stop(ctx context.Context, name string) error
	Delete(ctx context.Context, name string) error
}

func (c control) keeperOf(w work) keeper {
	if w.e != nil {
		return c.experiments
	}
	return c.frameworks
}

// wait returns nil once w has ended, in whatever way.
func (c control) wait(ctx context.Context, w work) (err error) {
	if w.e != nil {
		_, err = c.experiments.Wait(ctx, w.ref())
	} else {
		_, err = c.frameworks.Wait(ctx, w.ref())
	}
	if isA[*framework.FailedError](err) || isA[*experiment.FailedError](err) || errors.Is(err, framework.ErrNotFound) {
		return nil
	}
	return err
}
