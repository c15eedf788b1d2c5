package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Run submits an Experiment, drives it with its trials, and returns it once it has finished.
// The error is then nil if it succeeded, and otherwise a [*FailedError].
//
// Cancelling ctx stops the Experiment, as [Runner.Stop] does. Run waits up to the
// Controller's StopTimeout for the trials to end, and returns it as it then is, with the context's error.
// To leave them running instead, call [Runner.Close], or use Start and Wait.
func (r *Runner) Run(ctx context.Context, e *spec.Experiment) (*spec.Experiment, error) {
	started, d, err := r.start(ctx, e)
	if err != nil {
		return nil, about(e.Key(), err)
	}
	final, err := r.finish(ctx, started, d)
	if final == nil {
		last, _ := r.Get(context.WithoutCancel(ctx), Ref(started))
		final = cmp.Or(last, started)
	}
	return final, err
}

func (r *Runner) finish(ctx context.Context, started *spec.Experiment, d *driver) (*spec.Experiment, error) {
	select {
	case <-d.done:
		if d.err != nil && !errors.Is(d.err, framework.ErrNotFound) {
			return nil, about(started.Key(), d.err)
		}
		// The verdict is in, so a context that ends now must not lose it.
		return r.waitPatiently(context.WithoutCancel(ctx), Ref(started))
	case <-ctx.Done():
		return r.stopAndWait(ctx, Ref(started), d)
	}
}

// waitPatiently is a Wait whose first read may fail too.
func (r *Runner) waitPatiently(ctx context.Context, ref string) (final *spec.Experiment, err error) {
	err = store.Patiently(func() (err error) {
		final, err = r.Wait(ctx, ref)
		return err
	}, func() error { return r.await(ctx, nil, r.inside.PollInterval) })
	return final, err
}

func (r *Runner) stopAndWait(cancelled context.Context, ref string, d *driver) (*spec.Experiment, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cancelled), r.inside.StopTimeout)
	defer cancel()
	err := r.Stop(ctx, ref)
	for errors.Is(err, framework.ErrStoreUnavailable) && r.await(ctx, nil, r.inside.PollInterval) == nil {
		err = r.Stop(ctx, ref)
	}
	if err != nil && !errors.Is(err, framework.ErrNotFound) {
		return nil, fmt.Errorf("%w, and the Experiment could not be stopped: %w", cancelled.Err(), err)
	}
	final, err := r.waitPatiently(ctx, ref)
	if final == nil {
		return nil, fmt.Errorf("%w, and the Experiment's trials may still be running: %w", cancelled.Err(), err)
	}
	if <-d.done; err == nil {
		return final, nil // it succeeded in the meantime
	}
	return final, fmt.Errorf("%w: %w", cancelled.Err(), err)
}

// Start submits an Experiment as [Runner.Submit] does, and drives it with its trials in the
// background until it has finished or the Runner is closed. ctx bounds only the call.
// An unfinished Experiment that no live Runner drives is adopted with its running trials.
func (r *Runner) Start(ctx context.Context, e *spec.Experiment) (*spec.Experiment, error) {
	started, _, err := r.start(ctx, e)
	return started, about(e.Key(), err)
}

func (r *Runner) start(ctx context.Context, e *spec.Experiment) (started *spec.Experiment, _ *driver, _ error) {
	fresh, trial, err := r.prepare(ctx, e)
	if err != nil {
		return nil, nil, err
	}
	if trial.Spec.Queue != "" && !r.inside.HasQueues() {
		return nil, nil, &spec.FieldError{
			Field: "spec.trialTemplate", Message: "names a queue, and so needs a controller that has queues: submit the Experiment to one that serves them",
		}
	}
	d, err := r.drive(ctx, e.Key(), func() (uid string, err error) {
		if started, err = r.put(ctx, fresh, true); err != nil {
			return "", err
		}
		return started.Metadata.UID, nil
	})
	if err != nil {
		return nil, nil, err
	}
	return started, d, nil
}

// Adopt drives an Experiment that is already in the Store, as Start does.
func (r *Runner) Adopt(ctx context.Context, name string) error {
	key, uid := parseName(name)
	_, err := r.drive(ctx, key, func() (string, error) { return uid, nil })
	return about(key, err)
}

// drive claims a key, calls prepare, and drives in the background the Experiment whose UID that returns, or for "" the one there.
func (r *Runner) drive(ctx context.Context, key string, prepare func() (uid string, _ error)) (*driver, error) {
	background, leave, err := r.enter(context.Background())
	if err != nil {
		return nil, err
	}
	d, err := r.take(ctx, key, prepare)
	if err != nil {
		leave()
		return nil, err
	}
	d.drivesTrials = true
	go func() {
		defer leave()
		d.run(background)
	}()
	return d, nil
}

// take returns a driver that holds the claim, and has to be run.
func (r *Runner) take(ctx context.Context, key string, prepare func() (uid string, _ error)) (_ *driver, err error) {
	host, _ := os.Hostname()
	session, err := r.inside.Store.OpenExperiments(ctx, fmt.Sprintf("process %d on %s", os.Getpid(), host))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, session.Close())
		}
	}()
	if err := r.claim(ctx, session, key); err != nil {
		return nil, err
	}
	uid, err := prepare()
	if err == nil {
		uid, err = r.bind(ctx, key, uid)
	}
	if err != nil {
		return nil, err
	}
	d := newDriver(r, session, key, uid)
	return d, d.load(ctx)
}

// claim gives the driver of an Experiment that has just finished a moment to let go.
func (r *Runner) claim(ctx context.Context, session store.Session, key string) error {
	for wait := time.Millisecond; ; wait *= 2 {
		err := session.Claim(ctx, store.ExperimentClaim(key))
		if !errors.Is(err, framework.ErrAlreadyDriven) || wait > 5*time.Second {
			return err
		}
		if e, _ := r.Get(ctx, key); e != nil && e.Status.Controller != "" {
			return fmt.Errorf("%w: %s", framework.ErrAlreadyDriven, e.Status.Controller)
		}
		if err := r.await(ctx, nil, wait); err != nil {
			return err
		}
	}
}

// bind ties an Experiment to this cluster, before anything is sent there, and returns its UID.
func (r *Runner) bind(ctx context.Context, key, uid string) (string, error) {
	err := r.inside.Store.SubmitExperiment(ctx, key, func(current *store.Experiment) (*store.Experiment, error) {
		if current == nil || uid != "" && uid != current.Experiment.Metadata.UID {
			return nil, store.ExperimentNotFound(key)
		}
		e := &current.Experiment
		if uid = e.Metadata.UID; e.Metadata.Cluster != "" || e.Status.Finished() {
			return nil, r.checkCluster(e)
		}
		e.Metadata.Cluster = r.inside.Cluster
		e.Metadata.Generation++
		return current, nil
	})
	return uid, err
}
