package experiment

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/space"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// trialName has Katib's form. It follows from the Experiment's first run and the number, so a restart gives the same.
func trialName(e *spec.Experiment, firstUID string, number int) string {
	sum := sha256.Sum256(fmt.Append(nil, firstUID, "/", number))
	return e.Metadata.Name + "-" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:5]))
}

// sample is the trial with which an Experiment is checked.
func sample(e *spec.Experiment) spec.Trial {
	t := spec.Trial{Name: trialName(e, "", 0), State: spec.TrialPending}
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
	f, err := safely(func() (*spec.Framework, error) { return r.config.Trial(withInheritedEnv(e), new(cloneTrial(t))) })
	if err != nil {
		return nil, err
	}
	if f == nil {
		return nil, errors.New("Config.Trial returned neither a Framework nor an error")
	}
	f = f.Clone()
	f.Metadata.Name, f.Metadata.GenerateName, f.Metadata.Namespace = t.Name, "", e.Metadata.Namespace
	// A trial's UID does not follow from the Experiment's, so it has no Since.
	f.Metadata.Inherited, f.Metadata.Inherited.Since = e.Metadata.Inherited, time.Time{}
	service.FillAurora(&f.Spec.Aurora, e.Spec.TrialTemplate.Defaults.Aurora)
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

// withInheritedEnv returns a copy of an Experiment whose template knows the variables from its parent, since a pod can name them as $(NAME).
func withInheritedEnv(e *spec.Experiment) *spec.Experiment {
	e = e.Clone()
	defaults := &e.Spec.TrialTemplate.Defaults
	for name, value := range e.Metadata.Inherited.Env {
		defaults.Env, defaults.Overrides = with(defaults.Env, name, value), append(defaults.Overrides, name)
	}
	return e
}

func with(m map[string]string, key, value string) map[string]string {
	return service.Merged(m, map[string]string{key: value})
}

// admit puts a trial's Framework through the Controller's checks, as the context's user.
func (r *Runner) admit(ctx context.Context, f *spec.Framework, defaults spec.Aurora) (*service.Admitted, error) {
	key := f.Key()
	service.FillAurora(&f.Spec.Aurora, defaults)
	admitted, err := safely(func() (*service.Admitted, error) { return service.Admit(ctx, r.service, f) })
	if err != nil {
		return nil, err
	}
	if admitted.Object.Key() != key {
		return nil, errors.New("OnSubmit must not rename a trial")
	}
	for _, file := range kind.Of(admitted.Object).Files {
		if file.Content == nil {
			return nil, &spec.FieldError{Field: "files", Message: fmt.Sprintf("the file %s has no content", file.Path)}
		}
	}
	return admitted, nil
}

// trialMaker has what it takes to make the trials of one Experiment.
type trialMaker struct {
	runner   *Runner
	suggest  suggester
	first    decide.FirstRun
	defaults spec.Aurora
}

// propose completes p, which has the trial that is wanted. It may run the user's code, and stores nothing.
func (m trialMaker) propose(ctx context.Context, p *decide.Proposal, e *spec.Experiment, trials []spec.Trial) {
	t := &p.Trial
	t.Name = trialName(e, m.first.UID, t.Number)
	var err error
	if t.ParameterAssignments == nil {
		t.ParameterAssignments, err = safely(func() ([]spec.ParameterAssignment, error) { return m.suggest(ctx, e, trials, t) })
	}
	switch {
	case errors.Is(err, ErrNotYet):
		p.NotYet = true
	case errors.Is(err, ErrExhausted):
		p.Exhausted = true
	case err != nil:
		p.AlgorithmError = cmp.Or(err.Error(), "it gave no reason")
	default:
		p.Launch, err = m.launch(ctx, e, p)
		if err != nil {
			p.Refusal = err.Error()
		}
	}
}

// launch makes a trial's Framework on behalf of the user who submitted the Experiment.
func (m trialMaker) launch(ctx context.Context, e *spec.Experiment, p *decide.Proposal) (*store.Submission, error) {
	f, err := m.runner.frameworkOf(e, p.Trial)
	if err != nil {
		return nil, err
	}
	admitted, err := m.runner.admit(service.AsOwner(ctx, &e.Metadata), f, m.defaults)
	if err != nil {
		return nil, err
	}
	markOrigin(admitted.Object.Meta(), m.first, p)
	return &admitted.Submission, nil
}
