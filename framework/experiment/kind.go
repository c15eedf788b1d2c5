package experiment

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// experiments is the service.Kind of Experiments.
type experiments struct{ runner *Runner }

// Validate returns the first reason why an Experiment could not be submitted, or nil. It
// checks the algorithms, their settings and a sample trial too. A fault in the spec is a [*spec.FieldError].
func (r *Runner) Validate(e *spec.Experiment) error {
	e = e.Clone()
	e.Metadata.Name = e.Metadata.SampleName()
	e.SetDefaults()
	f, err := r.check(e)
	if err != nil {
		return err
	}
	f.Metadata.UID = e.Metadata.UID // A stored Experiment needs no content in its files.
	return inTrial(framework.Validate(f))
}

// check returns the sample Framework of an Experiment that has its defaults.
func (r *Runner) check(e *spec.Experiment) (*spec.Framework, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	if _, err := r.suggester(e, ""); err != nil {
		return nil, err
	}
	if err := decide.CheckEarlyStopping(e.Spec.EarlyStopping); err != nil {
		return nil, err
	}
	return r.frameworkOf(e, sample(e))
}

// inTrial makes a fault in the sample's Framework one in the Experiment.
func inTrial(err error) error {
	if _, ok := errors.AsType[*spec.FieldError](err); ok {
		return &spec.FieldError{Field: "spec.trialTemplate", Message: "its trials would not be valid: " + err.Error()}
	}
	return err
}

func (k experiments) Admit(ctx context.Context, object spec.Object) (*service.Admitted, error) {
	r, e := k.runner, object.(*spec.Experiment)
	// Without a UID it is checked as a new Experiment, for which the rules may be stricter than for one that is stored.
	e.Metadata.UID, e.Status = "", spec.ExperimentStatus{}
	e.SetDefaults()
	if err := service.RecallFiles(ctx, r.service, e); err != nil {
		return nil, err
	}
	f, err := r.check(e)
	if err != nil {
		return nil, err
	}
	trial, err := r.admit(ctx, f, spec.Aurora{})
	if err != nil {
		return nil, inTrial(err)
	}
	e.Status.State = spec.ExperimentCreated
	admitted := &service.Admitted{Submission: store.Submission{Object: e}, Samples: trial.Samples}
	if trial.QueueField != "" {
		admitted.QueueField = "spec.trialTemplate"
	}
	admitted.Private, err = json.Marshal(decide.Memo{Aurora: trial.Object.(*spec.Framework).Spec.Aurora})
	return admitted, err
}

func (k experiments) Resubmit(ctx context.Context, r service.Resubmission) (service.Action, error) {
	old, e := r.Latest.Value.(*spec.Experiment), r.Fresh.Object.(*spec.Experiment)
	same, finished := r.Latest.Digest == r.Fresh.Digest, old.Finished()
	canUpdate := e.ValidateUpdate(old) == nil
	if finished && old.Status.CurrentOptimalTrial == nil && (same || !canUpdate) {
		return service.NewRun, nil
	}
	memo, err := memoOf(r.Latest)
	if err != nil {
		return service.Keep, err
	}
	interrupted := finished && (old.Status.Reason == spec.ReasonStopped || memo.AlgorithmError != "")
	if same && finished && !interrupted || r.Unchanged && !finished {
		return service.Keep, nil
	}
	if err := cmp.Or(service.CheckRole(e.Metadata.Roles, memo.Aurora.Role), k.keepFiles(ctx, r, interrupted)); err != nil {
		return service.Keep, err
	}
	if err := e.ValidateUpdate(old); err != nil || !finished {
		return service.Update, err
	}
	e.Status, memo.First = old.Status, memo.FirstRun(old)
	decide.Reopen(&e.Status, &memo)
	r.Fresh.Inherits = true
	r.Fresh.Private, err = json.Marshal(memo)
	return service.NewRun, err
}

// keepFiles has an Experiment go on with the files that it began with, since its results are comparable only
// if every trial ran the same code. It refuses a submission in which the files are all that has changed.
func (k experiments) keepFiles(ctx context.Context, r service.Resubmission, interrupted bool) error {
	old, e := r.Latest.Value.(*spec.Experiment), r.Fresh.Object.(*spec.Experiment)
	changed := spec.ChangedFiles(old.Spec.TrialTemplate.Files, e.Spec.TrialTemplate.Files)
	if len(changed) == 0 {
		return nil
	}
	template, stored := &e.Spec.TrialTemplate, &old.Spec.TrialTemplate
	template.Files = stored.Files
	if reflect.DeepEqual(withoutSums(template.TrialSpec), withoutSums(stored.TrialSpec)) {
		template.TrialSpec = stored.TrialSpec
	}
	r.Fresh.Digest = service.Digest(e)
	if r.Fresh.Digest == r.Latest.Digest && !interrupted {
		return &spec.FieldError{Field: "spec.trialTemplate.files", Message: fmt.Sprintf(
			"cannot change, since the trials so far ran with the stored ones, and these differ: %s; choose another name, or delete the Experiment",
			strings.Join(changed, ", "))}
	}
	service.ConfigOf(k.runner.service).Logger.WarnContext(ctx, "going on with the stored files", "experiment", e.Key(), "changed", changed)
	return nil
}

// withoutSums decodes a trialSpec, and leaves out the lists in which package manifest names each task's files by their sums.
func withoutSums(trialSpec json.RawMessage) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(trialSpec))
	decoder.UseNumber()
	_ = decoder.Decode(&tree) // Admit has validated it
	dropSums(tree)
	return tree
}

func dropSums(tree any) {
	switch node := tree.(type) {
	case []any:
		for _, item := range node {
			dropSums(item)
		}
	case map[string]any:
		if files, _ := node["files"].([]any); len(files) > 0 {
			if first, _ := files[0].(map[string]any); first["sha256"] != nil {
				delete(node, "files")
			}
		}
		for _, member := range node {
			dropSums(member)
		}
	}
}

func memoOf(stored *store.Object) (memo decide.Memo, _ error) {
	if err := json.Unmarshal(stored.Private, &memo); err != nil {
		return memo, &store.UnreadableError{Head: stored.Head, Err: err}
	}
	return memo, nil
}

func (experiments) Diff(next, old spec.Object) []spec.Difference {
	return next.(*spec.Experiment).Diff(old.(*spec.Experiment))
}

func (experiments) UpdateFaults(next, latest spec.Object) []*spec.FieldError {
	return next.(*spec.Experiment).UpdateFaults(latest.(*spec.Experiment))
}

func (experiments) Failure(object spec.Object) error {
	status := &object.(*spec.Experiment).Status
	return &FailedError{Key: object.Key(), Reason: status.Reason, Message: status.Message}
}

func (k experiments) Parent() parent.Kind {
	return func() parent.Rules { return &rules{runner: k.runner} }
}
