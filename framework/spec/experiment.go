package spec

import (
	"bytes"
	"cmp"
	"reflect"
)

// KindExperiment is the kind of an Experiment document.
const KindExperiment = "Experiment"

// Experiment is a search for the parameters under which a trial does best. Its fields are Katib's.
//
// A trial is a Framework in the Experiment's namespace, with the label substorm/experiment. It is made on behalf of
// the user who submitted the Experiment. Where a cluster has queues, only that user or an admin of the trials' queue
// can change, stop or delete the Experiment.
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
	Objective Objective `json:"objective"`
	// Algorithm chooses each trial's parameters: bayesianoptimization, random, sobol, grid, tpe or cmaes.
	Algorithm Algorithm `json:"algorithm"`
	// Parameters are the dimensions of the search. The trial template must use every one.
	Parameters []Parameter `json:"parameters"`
	// InitialTrials are tried first, in order, and the algorithm learns from them. Each has a value for every Parameter,
	// by its name and within its feasible space. There can be 1,000, and they count towards MaxTrialCount.
	InitialTrials []map[string]string `json:"initialTrials,omitempty"`
	// EarlyStopping, if set, names the rule that stops unpromising trials: asha or medianstop.
	EarlyStopping *Algorithm `json:"earlyStopping,omitempty"`

	// ParallelTrialCount bounds the unfinished trials. It is 3 when nil.
	ParallelTrialCount *int `json:"parallelTrialCount,omitempty"`
	// MaxTrialCount bounds the trials of every outcome.
	MaxTrialCount *int `json:"maxTrialCount,omitempty"`
	// MaxFailedTrialCount fails the Experiment when that many trials, and at least one, have failed or have no metrics.
	// With neither it nor MaxTrialCount set, 20 failures in a row do.
	MaxFailedTrialCount *int `json:"maxFailedTrialCount,omitempty"`

	// ResumePolicy says whether a finished Experiment can go on. It is ResumeLongRunning when empty, and under ResumeNever a
	// new submission is refused.
	ResumePolicy ResumePolicy `json:"resumePolicy,omitempty"`

	TrialTemplate TrialTemplate `json:"trialTemplate,omitzero"`
	// MetricsCollectorSpec says where the trials of a TrialSpec report. The zero value reads their output.
	MetricsCollectorSpec MetricsCollectorSpec `json:"metricsCollectorSpec,omitzero"`
	// ExecutionType is Start when empty. Create holds the Experiment until it is submitted with Start.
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
	Type ObjectiveType `json:"type"`
	// ObjectiveMetricName is the name under which trials report the objective.
	ObjectiveMetricName string `json:"objectiveMetricName"`
	// Goal ends the Experiment once a finished trial meets it.
	Goal *float64 `json:"goal,omitempty"`
	// AdditionalMetricNames are collected and shown too. One that has no strategy is shown at the objective's best step
	// if it is reported as often as the objective, and otherwise by its latest value.
	AdditionalMetricNames []string         `json:"additionalMetricNames,omitempty"`
	MetricStrategies      []MetricStrategy `json:"metricStrategies,omitempty"`
}

// ObjectiveType says whether a lower or a higher value is better.
type ObjectiveType string

// The objective types.
const (
	Minimize ObjectiveType = "minimize"
	Maximize ObjectiveType = "maximize"
)

// MetricStrategy says which of a metric's values stands for a trial. The objective's default is StrategyMin
// when minimising and StrategyMax when maximising. An additional metric's is its value at the objective's best step.
type MetricStrategy struct {
	// Name is that of the objective or of an additional metric.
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
	// AlgorithmName names the algorithm or the rule.
	AlgorithmName string `json:"algorithmName"`
	// AlgorithmSettings change its defaults. One that it does not have is refused, with the list of those that it has.
	AlgorithmSettings []AlgorithmSetting `json:"algorithmSettings,omitempty"`
}

// AlgorithmSetting is one setting of an Algorithm.
type AlgorithmSetting struct {
	// Name is the setting's, such as random_state.
	Name string `json:"name"`
	// Value is text, even for a number.
	Value string `json:"value"`
}

// Parameter is one dimension of the search.
type Parameter struct {
	// Name is what the trial template refers to.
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
	// Min is the least value of an int or a double.
	Min string `json:"min,omitempty"`
	// Max is the greatest.
	Max string `json:"max,omitempty"`
	// Step counts up from Min in exact decimals, and is 1 by default for an int. A double with no step has 7 significant
	// digits, or more if its range is narrow. No value has an exponent.
	Step string `json:"step,omitempty"`
	// List has the unordered values of a discrete or categorical parameter, which arrive as they are written.
	List []string `json:"list,omitempty"`
	// Distribution says how values are spread, and is Uniform when empty. A normal one lies about the midpoint, with a
	// sixth of the range as its deviation, and is cut off at the bounds. A logarithmic one needs a Min above 0.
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
