package experiment

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/space"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// trialName has Katib's form. It follows from the Experiment and the number, so a restart gives the same.
func trialName(e *spec.Experiment, number int) string {
	sum := sha256.Sum256(fmt.Append(nil, e.Metadata.UID, "/", number))
	return e.Metadata.Name + "-" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:5]))
}

// sample is the trial with which an Experiment is checked.
func sample(e *spec.Experiment) spec.Trial {
	t := spec.Trial{Name: trialName(e, 0), State: spec.TrialPending}
	for _, axis := range space.Axes(e.Spec.Parameters) {
		t.ParameterAssignments = append(t.ParameterAssignments, spec.ParameterAssignment{Name: axis.Name, Value: axis.At(0)})
	}
	return t
}

// frameworkOf returns a trial's Framework, which has yet to be admitted.
func (r *Runner) frameworkOf(e *spec.Experiment, t spec.Trial) (*spec.Framework, error) {
	if r.config.Trial == nil {
		return nil, errors.New("this needs a Runner with a Config.Trial")
	}
	f, err := safely(func() (*spec.Framework, error) { return r.config.Trial(e.Clone(), new(cloneTrial(t))) })
	if err != nil {
		return nil, err
	}
	if f == nil {
		return nil, errors.New("Config.Trial returned neither a Framework nor an error")
	}
	f = f.Clone()
	f.Metadata.Name, f.Metadata.Namespace = t.Name, e.Metadata.Namespace
	f.Metadata.Labels = with(f.Metadata.Labels, spec.LabelExperiment, e.Metadata.Name)
	for i := range f.Spec.TaskRoles {
		task := &f.Spec.TaskRoles[i].Task
		task.Env = with(task.Env, "KATIB_TRIAL_NAME", t.Name)
	}
	f.Spec.Metrics = cmp.Or(f.Spec.Metrics, &spec.Metrics{})
	objective, metrics := &e.Spec.Objective, f.Spec.Metrics
	for _, name := range slices.Concat([]string{objective.ObjectiveMetricName}, objective.AdditionalMetricNames) {
		if !slices.Contains(metrics.Names, name) {
			metrics.Names = append(metrics.Names, name)
		}
	}
	return f, nil
}

func with(m map[string]string, key, value string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, m)
	all[key] = value
	return all
}

// admit puts a trial's Framework through the Controller's checks, as the context's user.
func (r *Runner) admit(ctx context.Context, f *spec.Framework, defaults spec.Aurora) (*store.Submission, error) {
	key, aurora := f.Key(), &f.Spec.Aurora
	aurora.Role = cmp.Or(aurora.Role, defaults.Role)
	aurora.Environment = cmp.Or(aurora.Environment, defaults.Environment)
	aurora.Tier = cmp.Or(aurora.Tier, defaults.Tier)
	aurora.ContainerRuntime = cmp.Or(aurora.ContainerRuntime, defaults.ContainerRuntime)
	admitted, err := safely(func() (*store.Submission, error) { return r.inside.Admit(ctx, f) })
	switch {
	case err != nil && strings.HasPrefix(err.Error(), key+": "):
		return nil, cmp.Or(errors.Unwrap(err), err)
	case err != nil:
		return nil, err
	case admitted.Framework.Key() != key:
		return nil, errors.New("OnSubmit must not rename a trial")
	}
	return admitted, admitted.Check(key, func(string) bool { return false })
}

// asOwner returns a context whose calls are made as the user who submitted the Experiment.
func asOwner(ctx context.Context, e *spec.Experiment) context.Context {
	return framework.WithUser(ctx, framework.User{Name: e.Metadata.User, Groups: e.Metadata.Groups})
}

// propose completes p, which has the trial that is wanted. It may run the user's code, and stores nothing.
func (r *Runner) propose(ctx context.Context, p *decide.Proposal, suggest suggester, e *spec.Experiment, defaults spec.Aurora, trials []spec.Trial) *decide.Proposal {
	t := &p.Trial
	t.Name = trialName(e, t.Number)
	var err error
	if t.ParameterAssignments == nil {
		t.ParameterAssignments, err = safely(func() ([]spec.ParameterAssignment, error) { return suggest(ctx, e, trials, t) })
	}
	if err != nil {
		if p.NotYet, p.Exhausted = errors.Is(err, ErrNotYet), errors.Is(err, ErrExhausted); !p.NotYet && !p.Exhausted {
			p.AlgorithmError = cmp.Or(err.Error(), "it gave no reason")
		}
		return p
	}
	f, err := r.frameworkOf(e, *t)
	if err == nil {
		p.Launch, err = r.admit(asOwner(ctx, e), f, defaults)
	}
	if err != nil {
		p.Launch, p.Refusal = nil, err.Error()
		return p
	}
	markOrigin(p.Launch.Framework, e, p)
	policy := &p.Launch.Framework.Spec.RunPolicy
	p.TTL, policy.TTLSecondsAfterFinished = policy.TTLSecondsAfterFinished, nil
	return p
}
