package spec

import (
	"bytes"
	"cmp"
	"reflect"
)

// KindExperiment is the kind of an Experiment document.
const KindExperiment = "Experiment"

// Experiment is a search for the parameters under which a trial does best. Its fields are Katib's.
type Experiment struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Metadata   Metadata       `json:"metadata"`
	Spec       ExperimentSpec `json:"spec"`
	// Status is written by the controller and ignored on submission.
	Status ExperimentStatus `json:"status,omitzero"`
}

// Clone returns a copy that shares nothing with e but the Content of its Files.
func (e *Experiment) Clone() *Experiment {
	c := *e
	unshare(reflect.ValueOf(&c).Elem())
	c.Spec.TrialTemplate.TrialSpec = bytes.Clone(e.Spec.TrialTemplate.TrialSpec)
	return &c
}

const defaultParallelTrials = 3

// SetDefaults fills in every field that is not set and has a default.
func (e *Experiment) SetDefaults() {
	e.APIVersion = cmp.Or(e.APIVersion, APIVersion)
	e.Kind = cmp.Or(e.Kind, KindExperiment)
	e.Metadata.Namespace = cmp.Or(e.Metadata.Namespace, DefaultNamespace)
	s := &e.Spec
	s.ExecutionType = cmp.Or(s.ExecutionType, ExecutionStart)
	s.ResumePolicy = cmp.Or(s.ResumePolicy, ResumeLongRunning)
	setDefault(&s.ParallelTrialCount, defaultParallelTrials)
	s.TrialTemplate.setDefaults(s.Parameters)
	s.MetricsCollectorSpec.setDefaults()
}

// ExperimentSpec is what is wanted of an Experiment.
type ExperimentSpec struct {
	Objective  Objective   `json:"objective"`
	Algorithm  Algorithm   `json:"algorithm"`
	Parameters []Parameter `json:"parameters"`
	// InitialTrials are tried first, in order. Each has a value for every Parameter, by its name.
	InitialTrials []map[string]string `json:"initialTrials,omitempty"`
	// EarlyStopping, if set, names the rule that stops unpromising trials.
	EarlyStopping *Algorithm `json:"earlyStopping,omitempty"`

	// ParallelTrialCount bounds the unfinished trials. It is 3 when nil.
	ParallelTrialCount *int `json:"parallelTrialCount,omitempty"`
	// MaxTrialCount bounds the trials of every outcome.
	MaxTrialCount *int `json:"maxTrialCount,omitempty"`
	// MaxFailedTrialCount fails the Experiment when that many trials, and at least one, have failed or have no metrics.
	MaxFailedTrialCount *int `json:"maxFailedTrialCount,omitempty"`

	// ResumePolicy is ResumeLongRunning when empty.
	ResumePolicy ResumePolicy `json:"resumePolicy,omitempty"`

	TrialTemplate TrialTemplate `json:"trialTemplate,omitzero"`
	// MetricsCollectorSpec says where the trials of a TrialSpec report. The zero value reads their output.
	MetricsCollectorSpec MetricsCollectorSpec `json:"metricsCollectorSpec,omitzero"`
	// ExecutionType is Start when empty.
	ExecutionType ExecutionType `json:"executionType,omitempty"`
}

// ResumePolicy says whether a finished Experiment can go on with a larger budget.
type ResumePolicy string

// The resume policies. The last two act alike, since a search is always replayed from its stored trials.
const (
	ResumeNever       ResumePolicy = "Never"
	ResumeLongRunning ResumePolicy = "LongRunning"
	ResumeFromVolume  ResumePolicy = "FromVolume"
)

// Objective is the metric by which trials are compared.
type Objective struct {
	Type                ObjectiveType `json:"type"`
	ObjectiveMetricName string        `json:"objectiveMetricName"`
	// Goal ends the Experiment once a finished trial meets it.
	Goal                  *float64         `json:"goal,omitempty"`
	AdditionalMetricNames []string         `json:"additionalMetricNames,omitempty"`
	MetricStrategies      []MetricStrategy `json:"metricStrategies,omitempty"`
}

// ObjectiveType says which way is better.
type ObjectiveType string

// The objective types.
const (
	Minimize ObjectiveType = "minimize"
	Maximize ObjectiveType = "maximize"
)

// MetricStrategy says which of a metric's values stands for a trial. The objective's default is StrategyMin
// when minimising and StrategyMax when maximising. An additional metric's is its value at the objective's best step.
type MetricStrategy struct {
	Name  string             `json:"name"`
	Value MetricStrategyType `json:"value"`
}

// MetricStrategyType picks one of a metric's values.
type MetricStrategyType string

// The strategies.
const (
	StrategyMin    MetricStrategyType = "min"
	StrategyMax    MetricStrategyType = "max"
	StrategyLatest MetricStrategyType = "latest"
)

// Algorithm names a search algorithm or a stopping rule.
type Algorithm struct {
	AlgorithmName     string             `json:"algorithmName"`
	AlgorithmSettings []AlgorithmSetting `json:"algorithmSettings,omitempty"`
}

// AlgorithmSetting is one setting of an Algorithm.
type AlgorithmSetting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Parameter is one dimension of the search.
type Parameter struct {
	Name          string        `json:"name"`
	ParameterType ParameterType `json:"parameterType"`
	FeasibleSpace FeasibleSpace `json:"feasibleSpace"`
}

// ParameterType is the kind of a Parameter's values.
type ParameterType string

// The parameter types. The first two have bounds, and the others a list.
const (
	ParameterInt         ParameterType = "int"
	ParameterDouble      ParameterType = "double"
	ParameterDiscrete    ParameterType = "discrete"
	ParameterCategorical ParameterType = "categorical"
)

// FeasibleSpace is the values that a Parameter may take. Its bounds are inclusive.
type FeasibleSpace struct {
	Min  string   `json:"min,omitempty"`
	Max  string   `json:"max,omitempty"`
	Step string   `json:"step,omitempty"`
	List []string `json:"list,omitempty"`
	// Distribution is Uniform when empty.
	Distribution Distribution `json:"distribution,omitempty"`
}

// Distribution is how values are spread between the bounds.
type Distribution string

// The distributions.
const (
	Uniform    Distribution = "uniform"
	LogUniform Distribution = "logUniform"
	Normal     Distribution = "normal"
	LogNormal  Distribution = "logNormal"
)
