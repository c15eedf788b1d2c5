package experiment

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment/internal/search"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Config sets up a Runner. The store, the cluster, the queues, the poll interval and the logger are the Controller's.
type Config struct {
	// Controller is required. If it has no Client, the Runner can submit, read and change
	// Experiments for another to drive, but drives none itself.
	Controller *framework.Controller
	// Trial makes the Framework of a trial. The Runner then names and labels it, sets
	// KATIB_TRIAL_NAME, and has the objective's metrics collected. An error fails the trial.
	//
	// It may be called concurrently, and for a trial that never runs: each Experiment is
	// checked with a sample, whose Number is 0. It is called again for a trial that starts
	// anew, after a stop or the death of an Ephemeral scheduler. A Runner that only reads needs none.
	Trial func(*spec.Experiment, *spec.Trial) (*spec.Framework, error)
	// Algorithms are the user's own, by algorithmName.
	Algorithms map[string]Algorithm
}

// Runner drives Experiments. It is safe for concurrent use, and has goroutines only while it is driving or serving.
//
// A name is "namespace/name", a name in the default namespace, or what [Ref] gives. "name#2" is the name's second run.
// The errors are those of package framework, such as [framework.ErrNotFound].
type Runner struct {
	config Config
	store  *store.Store
	// experiments is the view of service that has only Experiments.
	service, experiments *service.Service
	close                func() error
}

// New returns a Runner. It makes no request.
func New(config Config) (*Runner, error) {
	if config.Controller == nil {
		return nil, errors.New("a Runner needs a Config.Controller")
	}
	config.Algorithms = maps.Clone(config.Algorithms)
	for name, algorithm := range config.Algorithms {
		if algorithm == nil || slices.Contains(search.Names(), name) {
			return nil, fmt.Errorf("Config.Algorithms[%q] must not be nil or have the name of a built-in algorithm", name)
		}
	}
	r := &Runner{config: config, store: service.ConfigOf(config.Controller.Service()).Store}
	kind := service.NewExtension(spec.KindExperiment, func(*service.Service) service.Kind { return experiments{r} })
	r.service, r.close = service.Closable(config.Controller.Service().With(kind))
	r.experiments = service.Only(r.service, spec.KindExperiment)
	return r, nil
}

// Service returns the verbs for every kind, which can submit and drive both Frameworks and Experiments.
func (r *Runner) Service() *framework.Service { return r.service }

// Close stops all driving of Experiments, and ends every Serve, Run, Wait and Watch. Trials go
// on running, and no new one starts until another Runner takes over. Close the Controller next.
// Like the Controller's, it fails if the store hangs.
func (r *Runner) Close() error { return r.close() }

// Ref returns a name, namespace/name@uid, that means e and no other run of its name.
// Its status can still be read and waited for during the ten minutes after e's removal.
func Ref(e *spec.Experiment) string { return e.Metadata.Ref() }

// Submit records an Experiment for a Runner that serves the Store, and returns it as stored.
// The Controller's OnSubmit sees a sample trial now, and each real one when it is made.
//
// If the name belongs to an unfinished Experiment, new counts or a new goal are applied to it. A finished one goes on,
// as a new run that has its trials, if they differ, or if it was stopped or its algorithm failed; otherwise it is
// returned as it is. It goes on with the files that it began with, and logs which have changed.
//
// Any other change is refused. But an Experiment that finished with no result at
// all begins afresh, unless only the counts or the goal differ.
func (r *Runner) Submit(ctx context.Context, e *spec.Experiment) (*spec.Experiment, error) {
	return service.As[*spec.Experiment](r.experiments.Submit(ctx, e))
}

// Create is Submit that fails with [framework.ErrExists] where the name belongs to an unfinished Experiment.
func (r *Runner) Create(ctx context.Context, e *spec.Experiment) (*spec.Experiment, error) {
	return service.As[*spec.Experiment](r.experiments.Create(ctx, e))
}

// Diff returns the fields in which e differs from what was last submitted under its name, even after a Stop. It stores nothing.
func (r *Runner) Diff(ctx context.Context, e *spec.Experiment) ([]spec.Difference, error) {
	return r.experiments.Diff(ctx, e)
}

// Plan is [framework.Controller.Plan] for an Experiment. The room that it looks for is that of one trial.
func (r *Runner) Plan(ctx context.Context, e *spec.Experiment, options framework.PlanOptions) (*framework.Plan, error) {
	return r.experiments.Plan(ctx, e, options)
}

// Run submits an Experiment, drives it with its trials, and returns it once it has finished.
// The error is then nil if it succeeded, and otherwise a [*FailedError].
//
// Cancelling ctx stops the Experiment, with the context's cause as the reason. Run waits up to the
// Controller's StopTimeout for the trials to end, and returns it as it then is, with the context's error.
// To leave them running instead, call [Runner.Close], or use Start and Wait.
func (r *Runner) Run(ctx context.Context, e *spec.Experiment) (*spec.Experiment, error) {
	return service.As[*spec.Experiment](r.experiments.Run(ctx, e))
}

// Start submits an Experiment as [Runner.Submit] does, and drives it with its trials in the
// background until it has finished or the Runner is closed. ctx bounds only the call.
// An unfinished Experiment that no live Runner drives is adopted with its running trials.
func (r *Runner) Start(ctx context.Context, e *spec.Experiment) (*spec.Experiment, error) {
	return service.As[*spec.Experiment](r.experiments.Start(ctx, e))
}

// Adopt drives an Experiment that is already in the Store, as Start does.
func (r *Runner) Adopt(ctx context.Context, name string) error { return r.experiments.Adopt(ctx, name) }

// Serve drives every Experiment and every Framework in the Store that belongs to the
// Controller's cluster or to none yet. Call it in place of [framework.Controller.Serve].
// While another controller serves the cluster, it waits to take over. It returns nil
// when ctx ends, leaving the trials running.
//
// An Experiment whose algorithm or trials this Runner cannot make is left for
// another, with the reason in its Status.Paused. This Runner tries it again at growing
// intervals of up to a minute, since the cause may pass.
func (r *Runner) Serve(ctx context.Context) error { return r.service.Serve(ctx) }

// Get returns an Experiment. Its cost does not grow with the number of trials.
func (r *Runner) Get(ctx context.Context, name string) (*spec.Experiment, error) {
	return service.As[*spec.Experiment](r.experiments.Get(ctx, name))
}

// Runs returns the runs of a name that are kept, oldest first.
func (r *Runner) Runs(ctx context.Context, name string) ([]*spec.Experiment, error) {
	return service.AllAs[*spec.Experiment](r.experiments.Runs(ctx, name))
}

// List returns a namespace's Experiments, or for "" all, ordered by namespace
// and name. If some cannot be read, it returns the others with the error.
func (r *Runner) List(ctx context.Context, namespace string) ([]*spec.Experiment, error) {
	page, err := r.experiments.List(ctx, framework.ListOptions{Selector: framework.Selector{Namespace: namespace}})
	return service.AllAs[*spec.Experiment](page.Objects, err)
}

// Wait returns an Experiment once it has finished. The error is then nil if it
// succeeded, and otherwise a [*FailedError]. Wait does not drive the Experiment.
func (r *Runner) Wait(ctx context.Context, name string) (*spec.Experiment, error) {
	return service.As[*spec.Experiment](r.experiments.Wait(ctx, name))
}

// Stop kills an Experiment's unfinished trials and starts no more. It returns once that is
// recorded; the Runner that drives the Experiment carries it out. The results stay, and
// submitting the Experiment again continues it, killed trials first. Stopping a finished one does nothing.
func (r *Runner) Stop(ctx context.Context, name string) error { return r.experiments.Stop(ctx, name) }

// StopWithReason is [framework.Controller.StopWithReason] for an Experiment.
func (r *Runner) StopWithReason(ctx context.Context, name, reason string) error {
	return r.experiments.StopWithReason(ctx, name, reason)
}

// Delete stops an Experiment, and removes it with its earlier runs, its trials and their Frameworks once
// their tasks have ended. Like Stop, it returns once that is recorded.
func (r *Runner) Delete(ctx context.Context, name string) error {
	return r.experiments.Delete(ctx, name)
}

// Forget is [framework.Controller.Forget] for an Experiment and its trials.
func (r *Runner) Forget(ctx context.Context, name string) error {
	return r.experiments.Forget(ctx, name)
}
