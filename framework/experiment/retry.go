package experiment

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Retry is [framework.Controller.Retry] for an Experiment. The trials that have succeeded or were stopped early stay, and the
// others run again with the parameters that they had. So does a trial whose tasks mended changes, in more than their resources.
// If mended changes the search itself, in more than its counts and its goal, no trial is kept.
func (r *Runner) Retry(ctx context.Context, name string, mended *spec.Experiment, options framework.RetryOptions) (*framework.RetryPlan, error) {
	if mended == nil {
		return r.experiments.Retry(ctx, name, nil, options)
	}
	return r.experiments.Retry(ctx, name, mended, options)
}

var newTrials = service.RetryPart{Trials: true, RetryChoice: spec.RetryChoice{Fate: spec.FateRuns, Reason: spec.RetryAdded, Message: "the search is not over"}}

func (k experiments) Retry(ctx context.Context, earlier *store.Object, fresh *store.Submission) ([]service.RetryPart, error) {
	old, e := earlier.Value.(*spec.Experiment), fresh.Object.(*spec.Experiment)
	var templateChanged bool
	for _, fault := range e.UpdateFaults(old) {
		if strings.HasPrefix(fault.Field, "spec.trialTemplate") {
			templateChanged = true
		} else if fault.Field != "spec.resumePolicy" { // which is about submissions
			return afresh(old, fault.Field), nil
		}
	}
	memo, err := memoOf(earlier)
	if err != nil {
		return nil, err
	}
	_, entries, err := k.runner.store.Entries(ctx, earlier.Head.UID, 0)
	if err != nil {
		return nil, err
	}
	trials, err := service.DecodeTrials[decide.Trial](k.runner.service, earlier, entries, true)
	if err != nil {
		return nil, err
	}
	if templateChanged {
		old = old.Clone()
		if err := cmp.Or(service.RecallFiles(ctx, k.runner.service, old), json.Unmarshal(fresh.Private, &memo)); err != nil { // fresh has only the trials' defaults
			return nil, err
		}
	}
	if err := service.CheckRole(e.Metadata.Roles, memo.Aurora.Role); err != nil {
		return nil, err
	}
	e.Status, memo.First = old.Status, memo.FirstRun(old)
	retried := decide.Retry(e, &memo, trials, func(t *decide.Trial) bool { return templateChanged && !k.runner.doSameWork(old, e, t.Trial) })

	parts := service.PartsOf(service.RetryPart{Trials: true}, retried.Choices)
	if retried.GoesOn {
		parts = append(parts, newTrials)
	}
	for _, t := range trials {
		data, failure := json.Marshal(t)
		fresh.Entries, err = append(fresh.Entries, store.Entry{Number: t.Number, Data: data}), cmp.Or(err, failure)
	}
	private, failure := json.Marshal(memo)
	fresh.Inherits, fresh.Private = true, private
	return parts, cmp.Or(err, failure)
}

// afresh describes a retry that begins another search, because a field of it has changed.
func afresh(old *spec.Experiment, field string) []service.RetryPart {
	removed := &spec.RetryChoice{Fate: spec.FateRemoved, Reason: spec.RetryChanged, Message: field + " has changed, so the search begins afresh"}
	choices := append([]*spec.RetryChoice{nil}, slices.Repeat([]*spec.RetryChoice{removed}, old.Status.Trials)...)
	return append(service.PartsOf(service.RetryPart{Trials: true}, choices), newTrials)
}

// doSameWork reports whether two Experiments ask the same of a trial, but for where and with how much it runs.
func (r *Runner) doSameWork(a, b *spec.Experiment, t spec.Trial) bool {
	type work struct {
		digest, needs string
		tasks         int
	}
	workOf := func(e *spec.Experiment) (map[string]work, *spec.Metrics) {
		f, err := r.frameworkOf(e, t)
		if err != nil {
			return nil, nil
		}
		f.SetDefaults()
		roles := map[string]work{}
		for _, role := range f.Spec.TaskRoles {
			roles[role.Name] = work{policy.WorkDigest(&f.Spec, role.Name), fmt.Sprint(role.DependsOn), role.Tasks()}
		}
		return roles, f.Spec.Metrics
	}
	rolesA, metricsA := workOf(a)
	rolesB, metricsB := workOf(b)
	return rolesA != nil && maps.Equal(rolesA, rolesB) && reflect.DeepEqual(metricsA, metricsB)
}
