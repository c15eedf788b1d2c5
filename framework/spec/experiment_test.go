package spec_test

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func someExperiment() *spec.Experiment {
	e := &spec.Experiment{Metadata: spec.Metadata{Name: "tune"}, Spec: spec.ExperimentSpec{
		Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"},
		Algorithm: spec.Algorithm{AlgorithmName: "the user's own"},
		Parameters: []spec.Parameter{
			{Name: "rate", ParameterType: spec.ParameterDouble, FeasibleSpace: spec.FeasibleSpace{Min: "0", Max: "1e-1"}},
			{Name: "kind", ParameterType: spec.ParameterCategorical, FeasibleSpace: spec.FeasibleSpace{List: []string{"a", ""}}},
		},
		TrialTemplate: spec.TrialTemplate{TrialSpec: json.RawMessage(`{"a": "<", "b": 1}`), Files: []spec.File{{Path: "f", Content: []byte("x")}}},
	}}
	e.SetDefaults()
	return e
}

// wantFault checks that err is a *FieldError that starts with want, or nil if that is empty.
func wantFault(t *testing.T, err error, want string) {
	t.Helper()
	want, _, _ = strings.Cut(want, "#")
	if _, ok := errors.AsType[*spec.FieldError](err); want == "" && err != nil || want != "" && (!ok || !strings.HasPrefix(err.Error(), want)) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestExperimentValidation(t *testing.T) {
	type edit = func(*spec.ExperimentSpec)
	space := func(kind spec.ParameterType, space spec.FeasibleSpace) edit {
		return func(s *spec.ExperimentSpec) {
			s.Parameters[0].ParameterType, s.Parameters[0].FeasibleSpace = kind, space
		}
	}
	file := func(f spec.FileSystemPath, patterns ...string) edit {
		return func(s *spec.ExperimentSpec) {
			s.MetricsCollectorSpec = spec.MetricsCollectorSpec{
				Collector: spec.Collector{Kind: spec.CollectorFile}, Source: spec.MetricsSource{FileSystemPath: f, Filter: spec.MetricsFilter{MetricsFormat: patterns}},
			}
		}
	}
	const at, source = "spec.parameters[0].feasibleSpace.", "spec.metricsCollectorSpec.source."
	for want, change := range map[string]edit{
		"#with trials made in Go":      func(s *spec.ExperimentSpec) { s.TrialTemplate = spec.TrialTemplate{} },
		"#fewer trials than at a time": func(s *spec.ExperimentSpec) { s.MaxTrialCount = new(1) },

		"spec.objective.type: must be":                    func(s *spec.ExperimentSpec) { s.Objective.Type = "minimise" },
		"spec.objective.goal":                             func(s *spec.ExperimentSpec) { s.Objective.Goal = new(math.NaN()) },
		"spec.objective.additionalMetricNames[0]":         func(s *spec.ExperimentSpec) { s.Objective.AdditionalMetricNames = []string{"loss"} },
		"spec.objective.metricStrategies[0].name":         func(s *spec.ExperimentSpec) { s.Objective.MetricStrategies = []spec.MetricStrategy{{Name: "los"}} },
		"spec.objective.metricStrategies[0].value":        func(s *spec.ExperimentSpec) { s.Objective.MetricStrategies = []spec.MetricStrategy{{Name: "loss"}} },
		"spec.earlyStopping.algorithmName: is missing":    func(s *spec.ExperimentSpec) { s.EarlyStopping = &spec.Algorithm{} },
		"spec.parallelTrialCount":                         func(s *spec.ExperimentSpec) { s.ParallelTrialCount = new(0) },
		"spec.maxTrialCount":                              func(s *spec.ExperimentSpec) { s.MaxTrialCount = new(0) },
		"spec.maxFailedTrialCount":                        func(s *spec.ExperimentSpec) { s.MaxFailedTrialCount = new(-1) },
		"spec.resumePolicy":                               func(s *spec.ExperimentSpec) { s.ResumePolicy = "Always" },
		"spec.parameters: needs":                          func(s *spec.ExperimentSpec) { s.Parameters = nil },
		`spec.parameters[1].name: "rate" is given twice`:  func(s *spec.ExperimentSpec) { s.Parameters[1].Name = "rate" },
		`spec.parameters[1].name: "kind" is the`:          func(s *spec.ExperimentSpec) { s.TrialTemplate.TrialParameters[1].Reference = "${trialSpec.Labels[a]}" },
		"spec.trialTemplate.trialParameters[1].reference": func(s *spec.ExperimentSpec) { s.TrialTemplate.TrialParameters[1].Reference = "${trialSpec.UID}" },
		"spec.trialTemplate.trialSpec":                    func(s *spec.ExperimentSpec) { s.TrialTemplate.TrialSpec = json.RawMessage(" ") },
		"spec.trialTemplate.files[1]": func(s *spec.ExperimentSpec) {
			s.TrialTemplate.Files = append(s.TrialTemplate.Files, spec.File{Path: "g"})
		},
		"spec.trialTemplate.primaryContainerName: needs":  func(s *spec.ExperimentSpec) { s.TrialTemplate = spec.TrialTemplate{PrimaryContainerName: "c"} },
		`spec.metricsCollectorSpec.collector.kind: "Push`: func(s *spec.ExperimentSpec) { s.MetricsCollectorSpec.Collector.Kind = "Push" },
		source + "fileSystemPath: needs":                  func(s *spec.ExperimentSpec) { s.MetricsCollectorSpec.Source.FileSystemPath.Path = "m" },

		"spec.parameters[0].parameterType":   space("float", spec.FeasibleSpace{}),
		at + "max: is missing":               space(spec.ParameterInt, spec.FeasibleSpace{Min: "1"}),
		at + `min: "0,5" is not a number`:    space(spec.ParameterDouble, spec.FeasibleSpace{Min: "0,5", Max: "1"}),
		at + `max: "1e999" is not a number`:  space(spec.ParameterDouble, spec.FeasibleSpace{Min: "0", Max: "1e999"}),
		at + "max: 9 is less than min":       space(spec.ParameterInt, spec.FeasibleSpace{Min: "10", Max: "9"}),
		at + "step: must be a whole number":  space(spec.ParameterInt, spec.FeasibleSpace{Min: "1", Max: "9", Step: "0.5"}),
		at + "step: must be more than zero":  space(spec.ParameterDouble, spec.FeasibleSpace{Min: "1", Max: "9", Step: "0"}),
		at + "min: must be more than zero":   space(spec.ParameterDouble, spec.FeasibleSpace{Min: "0", Max: "9", Distribution: spec.LogNormal}),
		at + "list: is for discrete":         space(spec.ParameterInt, spec.FeasibleSpace{List: []string{"1"}}),
		at + "min: is for int and double":    space(spec.ParameterDiscrete, spec.FeasibleSpace{Min: "1"}),
		at + "list[1]: holds a NUL":          space(spec.ParameterDiscrete, spec.FeasibleSpace{List: []string{"1", "\x00"}}),
		source + "fileSystemPath.path":       file(spec.FileSystemPath{Path: "../m"}),
		source + "fileSystemPath.kind":       file(spec.FileSystemPath{Kind: "Directory"}),
		source + "filter.metricsFormat[0]":   file(spec.FileSystemPath{Format: spec.MetricsJSON}, "(a)(b)"),
		source + "filter.metricsFormat[1]: ": file(spec.FileSystemPath{}, "(a)(b)", "(a)"),
	} {
		e := someExperiment()
		change(&e.Spec)
		wantFault(t, e.Validate(), want)
	}
}

func TestExperimentUpdates(t *testing.T) {
	for want, change := range map[string]func(now *spec.ExperimentSpec, old *spec.Experiment){
		"#the budget": func(s *spec.ExperimentSpec, _ *spec.Experiment) {
			s.MaxTrialCount, s.MaxFailedTrialCount, s.Objective.Goal, *s.ParallelTrialCount = new(9), new(2), new(0.5), 1
		},
		"#as a store returns it": func(s *spec.ExperimentSpec, _ *spec.Experiment) {
			s.TrialTemplate.TrialSpec, s.TrialTemplate.Files[0].Content = json.RawMessage(`{"b":1,"a":"\u003c"}`), nil
		},
		"#after it was stopped": func(_ *spec.ExperimentSpec, old *spec.Experiment) {
			old.Spec.ExecutionType, old.Status.State = spec.ExecutionStop, spec.ExperimentFailed
		},
		"#a site where there was none": func(s *spec.ExperimentSpec, _ *spec.Experiment) {
			d := &s.TrialTemplate.Defaults
			d.Aurora.ContainerRuntime, d.VolumeRoot, d.SecretRoot, d.Volumes = spec.RuntimeMesos, "/v", "/s", map[string]string{"data": "/d"}
		},
		"spec.trialTemplate.defaults": func(s *spec.ExperimentSpec, old *spec.Experiment) {
			old.Spec.TrialTemplate.Defaults.VolumeRoot, s.TrialTemplate.Defaults.VolumeRoot = "/v", "/other"
		},
		"spec.trialTemplate.defaults: ": func(s *spec.ExperimentSpec, old *spec.Experiment) {
			old.Status.State, s.TrialTemplate.Defaults.SecretRoot = spec.ExperimentFailed, "/s"
		},
		"spec.resumePolicy": func(s *spec.ExperimentSpec, old *spec.Experiment) {
			s.ResumePolicy, old.Status.State = spec.ResumeNever, spec.ExperimentSucceeded
		},
		"spec.executionType":       func(s *spec.ExperimentSpec, _ *spec.Experiment) { s.ExecutionType = spec.ExecutionCreate },
		"spec.objective":           func(s *spec.ExperimentSpec, _ *spec.Experiment) { s.Objective.Type = spec.Maximize },
		"spec.parameters":          func(s *spec.ExperimentSpec, _ *spec.Experiment) { s.Parameters[1].FeasibleSpace.List[0] = "b" },
		"spec.trialTemplate.files": func(s *spec.ExperimentSpec, _ *spec.Experiment) { s.TrialTemplate.Files[0].SHA256 = "other" },
		"spec.trialTemplate: ":     func(s *spec.ExperimentSpec, _ *spec.Experiment) { s.TrialTemplate.TrialSpec[2] = 'c' },
	} {
		// Each change is made in place, so it is seen only if Clone shares nothing.
		old := someExperiment()
		e := old.Clone()
		change(&e.Spec, old)
		wantFault(t, e.ValidateUpdate(old), want)
	}
}

func TestObjective(t *testing.T) {
	least, most := &spec.Objective{Type: spec.Minimize}, &spec.Objective{Type: spec.Maximize}
	latest := &spec.Objective{Type: spec.Maximize, MetricStrategies: []spec.MetricStrategy{{Name: "a", Value: spec.StrategyLatest}}}
	a, b := spec.Metric{Name: "a", Min: "1", Max: "3", Latest: "2"}, spec.Metric{Name: "b", Min: "1", Max: "3", Latest: "2"}
	if got := least.Value(a) + most.Value(a) + latest.Value(a) + latest.Value(b) + least.Value(spec.Metric{Latest: "NaN"}); got != "1323NaN" {
		t.Errorf("the strategies pick %s", got)
	}

	rising := []spec.MetricValue{"-Inf", "-1e3", "0", "9.5", "10", "9007199254740992", "9007199254740993", "Inf"}
	for i, x := range rising {
		for j, y := range rising {
			if least.Better(x, y) != (i < j) || most.Better(x, y) != (i > j) {
				t.Errorf("%s and %s are compared wrongly", x, y)
			}
		}
		for _, none := range []spec.MetricValue{"", "NaN", "unavailable"} {
			if least.Better(none, x) || most.Better(none, none) || !least.Better(x, none) || !most.Better(x, none) {
				t.Errorf("%s and %q are compared wrongly", x, none)
			}
		}
	}
	if least.Better("0.10", "1e-1") || most.Better("0.10", "1e-1") {
		t.Error("the spelling of a number counts")
	}
}
