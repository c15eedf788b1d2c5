package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Stop kills an Experiment's unfinished trials and starts no more. It returns once that is
// recorded; the Runner that drives the Experiment carries it out. The results stay, and
// submitting the Experiment again continues it, killed trials first. Stopping a finished one does nothing.
func (r *Runner) Stop(ctx context.Context, name string) error {
	key, uid := parseName(name)
	_, err := r.change(ctx, key, uid, func(e *spec.Experiment) (changed bool) {
		changed = e.Spec.ExecutionType != spec.ExecutionStop
		e.Spec.ExecutionType = spec.ExecutionStop
		return changed
	})
	return about(key, err)
}

// Delete stops an Experiment, and removes it with its trials and their Frameworks once
// their tasks have ended. Like Stop, it returns once that is recorded.
//
// An unfinished Experiment that is older than the Controller is removed by the Runner that
// drives it, even if it seems to have no tasks: the store may be a backup that lacks some trials.
func (r *Runner) Delete(ctx context.Context, name string) error {
	return r.remove(ctx, name, r.inside.MayHaveRunUnseen)
}

// Forget is Delete for when the cluster is gone for good, so that nobody can search it for trials.
// First forget the Frameworks of the unfinished trials, with [framework.Controller.Forget].
func (r *Runner) Forget(ctx context.Context, name string) error {
	return r.remove(ctx, name, func(*spec.Metadata) bool { return false })
}

func (r *Runner) remove(ctx context.Context, name string, needsSearch func(*spec.Metadata) bool) error {
	key, uid := parseName(name)
	unseen := false
	found, err := r.change(ctx, key, uid, func(e *spec.Experiment) (changed bool) {
		unseen = needsSearch(&e.Metadata)
		changed = e.Metadata.DeletionTimestamp.IsZero()
		e.Metadata.DeletionTimestamp = now()
		return changed
	})
	damaged, isDamaged := errors.AsType[*store.UnreadableError](err)
	if isDamaged && (uid == "" || uid == damaged.UID) {
		found = damaged.UID
	} else if err != nil {
		return about(key, err)
	}
	if unseen {
		return nil
	}
	// This succeeds if there is nothing to stop.
	removal := r.inside.Store.RemoveExperiment(ctx, found, now())
	r.announce(found)
	switch {
	case !errors.Is(removal, store.ErrStale):
		return about(key, removal)
	case isDamaged:
		return about(key, fmt.Errorf("%w; it is kept until its trials' Frameworks have ended or are stopped", err))
	}
	return nil
}

// change edits what is wanted of an Experiment, unless it has finished, and returns its UID.
func (r *Runner) change(ctx context.Context, key, uid string, edit func(*spec.Experiment) (changed bool)) (string, error) {
	mayChange, err := r.inside.Guard(ctx)
	if err != nil {
		return "", err
	}
	err = r.inside.Store.SubmitExperiment(ctx, key, func(current *store.Experiment) (*store.Experiment, error) {
		if current == nil || uid != "" && uid != current.Experiment.Metadata.UID {
			return nil, store.ExperimentNotFound(key)
		}
		e := &current.Experiment
		uid = e.Metadata.UID
		if err := cmp.Or(r.checkCluster(e), mayChange(e.Metadata, current.Ledger.Queue)); err != nil || e.Status.Finished() || !edit(e) {
			return nil, err
		}
		e.Metadata.Generation++
		return current, nil
	})
	r.announce(uid)
	return uid, err
}
