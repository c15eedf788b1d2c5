package experiment

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Validate returns the first reason why an Experiment could not be submitted, or nil. It
// checks the algorithms, their settings and a sample trial too. A fault in the spec is a [*spec.FieldError].
func (r *Runner) Validate(e *spec.Experiment) error {
	e = e.Clone()
	e.SetDefaults()
	_, f, err := r.check(e)
	if err != nil {
		return err
	}
	f.Metadata.UID = e.Metadata.UID // A stored Experiment needs no content in its files.
	return inTrial(framework.Validate(f))
}

// check returns the algorithm and the sample Framework of an Experiment that has its defaults.
func (r *Runner) check(e *spec.Experiment) (suggester, *spec.Framework, error) {
	if err := e.Validate(); err != nil {
		return nil, nil, err
	}
	suggest, err := r.suggester(e)
	if err == nil {
		err = decide.CheckEarlyStopping(e.Spec.EarlyStopping)
	}
	if err != nil {
		return nil, nil, err
	}
	f, err := r.frameworkOf(e, sample(e))
	return suggest, f, err
}

// inTrial makes a fault in the sample's Framework one in the Experiment.
func inTrial(err error) error {
	if _, ok := errors.AsType[*spec.FieldError](err); ok {
		return &spec.FieldError{Field: "spec.trialTemplate", Message: "its trials would not be valid: " + err.Error()}
	}
	return err
}

// Submit records an Experiment for a Runner that serves the Store, and returns it as stored.
// The Controller's OnSubmit sees a sample trial now, and each real one when it is made.
//
// If the name belongs to an unfinished Experiment, new counts or a new goal are applied to it.
// A finished one goes on from its trials if they differ, or if it was stopped or its algorithm
// failed; otherwise it is returned as it is. Any other change is refused, so results are lost
// only by Delete. An Experiment that finished with no result at all is replaced by a fresh
// one, unless only the counts or the goal differ.
func (r *Runner) Submit(ctx context.Context, e *spec.Experiment) (*spec.Experiment, error) {
	fresh, _, err := r.prepare(ctx, e)
	if err != nil {
		return nil, about(e.Key(), err)
	}
	stored, err := r.put(ctx, fresh, false)
	return stored, about(e.Key(), err)
}

// prepare returns e as it would be stored if its name were free, and its sample trial's Framework.
func (r *Runner) prepare(ctx context.Context, e *spec.Experiment) (*store.Experiment, *spec.Framework, error) {
	said := spec.Metadata{Name: e.Metadata.Name, Namespace: e.Metadata.Namespace, Labels: e.Metadata.Labels, Annotations: e.Metadata.Annotations}
	e = (&spec.Experiment{APIVersion: e.APIVersion, Kind: e.Kind, Metadata: said, Spec: e.Spec}).Clone()
	e.SetDefaults()
	if err := r.recallFiles(ctx, e); err != nil {
		return nil, nil, err
	}
	_, f, err := r.check(e)
	if err != nil {
		return nil, nil, err
	}
	admitted, err := r.admit(ctx, f, spec.Aurora{})
	if err != nil {
		return nil, nil, inTrial(err)
	}
	f = admitted.Framework
	meta := &e.Metadata
	meta.UID, meta.Generation, meta.CreationTimestamp = uuid.NewString(), 1, now()
	meta.User, meta.Groups, meta.Cluster = f.Metadata.User, f.Metadata.Groups, r.inside.Cluster
	e.Status.State = spec.ExperimentCreated
	return &store.Experiment{Experiment: *e, Ledger: store.ExperimentLedger{Aurora: f.Spec.Aurora}, Digest: digest(e)}, f, nil
}

// recallFiles gives back their Content to the files of an Experiment that was read from the store.
func (r *Runner) recallFiles(ctx context.Context, e *spec.Experiment) error {
	var contents map[string][]byte
	for i := range e.Spec.TrialTemplate.Files {
		file := &e.Spec.TrialTemplate.Files[i]
		if file.Content != nil {
			continue
		}
		if contents == nil {
			stored, err := r.inside.Store.GetExperiment(ctx, e.Key(), e.Metadata.UID)
			if err == nil {
				contents, err = r.inside.Store.ExperimentFiles(ctx, stored.Experiment.Metadata.UID)
			}
			if err != nil && !errors.Is(err, framework.ErrNotFound) {
				return err
			}
		}
		file.Content = contents[file.SHA256]
	}
	return nil
}

// digest identifies all that a user says of a valid Experiment.
func digest(e *spec.Experiment) string {
	encoded, _ := json.Marshal(spec.Experiment{Metadata: spec.Metadata{Labels: e.Metadata.Labels, Annotations: e.Metadata.Annotations}, Spec: e.Spec})
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

// put stores a prepared Experiment. With resuming, a spec that was the last to be submitted changes no unfinished one.
func (r *Runner) put(ctx context.Context, fresh *store.Experiment, resuming bool) (*spec.Experiment, error) {
	mayChange, err := r.inside.Guard(ctx)
	if err != nil {
		return nil, err
	}
	stored := fresh
	err = r.inside.Store.SubmitExperiment(ctx, fresh.Experiment.Key(), func(current *store.Experiment) (*store.Experiment, error) {
		if current == nil {
			return fresh, nil
		}
		if err := mayChange(current.Experiment.Metadata, current.Ledger.Queue); err != nil {
			return nil, err
		}
		next, err := r.resubmit(current, fresh, resuming)
		if stored = next; next == nil {
			stored = current
		}
		return next, err
	})
	if err != nil {
		return nil, err
	}
	r.announce(stored.Experiment.Metadata.UID)
	e := stored.Experiment.Clone()
	for i := range e.Spec.TrialTemplate.Files {
		e.Spec.TrialTemplate.Files[i].Content = nil
	}
	return e, nil
}

// resubmit returns what becomes of current when fresh is submitted under its name, or nil if it stays as it is.
func (r *Runner) resubmit(current, fresh *store.Experiment, resuming bool) (*store.Experiment, error) {
	old, e := &current.Experiment, &fresh.Experiment
	finished, same, unfit := old.Status.Finished(), current.Digest == fresh.Digest, e.ValidateUpdate(old)
	continues := !same && unfit == nil
	if finished && old.Status.CurrentOptimalTrial == nil && !continues {
		return fresh, nil
	}
	if err := r.checkCluster(old); err != nil {
		return nil, err
	}
	switch interrupted := old.Status.Reason == spec.ReasonStopped || current.Ledger.AlgorithmError != ""; {
	case !old.Metadata.DeletionTimestamp.IsZero():
		return nil, framework.ErrFinished
	case same && finished && !interrupted, same && !finished && (resuming || digest(old) == fresh.Digest):
		return nil, nil
	case unfit != nil:
		return nil, unfit
	}
	old.Metadata.Labels, old.Metadata.Annotations, old.Spec, current.Digest = e.Metadata.Labels, e.Metadata.Annotations, e.Spec, fresh.Digest
	old.Metadata.Generation++
	if finished {
		decide.Reopen(current)
	}
	return current, nil
}

// checkCluster refuses an Experiment that is known to be on another cluster than the Controller's.
func (r *Runner) checkCluster(e *spec.Experiment) error {
	if its, ours := e.Metadata.Cluster, r.inside.Cluster; its != "" && ours != "" && its != ours {
		return engine.WrongCluster(its, ours)
	}
	return nil
}

// anyExperiment is the subject of the news for which Serve waits.
const anyExperiment = "experiments"

// announce tells this process of a change to what is wanted.
func (r *Runner) announce(uid string) {
	r.inside.Post(uid)
	r.inside.Post(anyExperiment)
}
