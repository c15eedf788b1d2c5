package spec

import "time"

// LabelExperiment is the label of a trial's Framework that names its Experiment.
const LabelExperiment = "substorm/experiment"

// ExperimentStatus is what has become of an Experiment.
type ExperimentStatus struct {
	State ExperimentState `json:"state"`
	// Reason and Message say why no more trials start. They are set while the last ones still run.
	Reason         ExperimentReason `json:"reason,omitempty"`
	Message        string           `json:"message,omitempty"`
	StartTime      time.Time        `json:"startTime,omitzero"`
	CompletionTime time.Time        `json:"completionTime,omitzero"`
	// ObservedGeneration is the Metadata.Generation that this status answers.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// CurrentOptimalTrial is nil until a trial has a result.
	CurrentOptimalTrial *OptimalTrial `json:"currentOptimalTrial,omitempty"`

	// Trials counts all of them, and each is in one of the other counts.
	Trials                  int `json:"trials"`
	TrialsPending           int `json:"trialsPending"`
	TrialsRunning           int `json:"trialsRunning"`
	TrialsSucceeded         int `json:"trialsSucceeded"`
	TrialsFailed            int `json:"trialsFailed"`
	TrialMetricsUnavailable int `json:"trialMetricsUnavailable"`
	TrialsEarlyStopped      int `json:"trialsEarlyStopped"`
	TrialsKilled            int `json:"trialsKilled"`
	// TrialsPlanned is how many there will be by maxTrialCount or the size of a finite space, or 0 if neither bounds them.
	TrialsPlanned int `json:"trialsPlanned,omitempty"`

	// Queue is where a trial was last placed. Its admins may change the Experiment.
	Queue string `json:"queue,omitempty"`
	// StopReason is the reason that came with the first request to stop it, if one did.
	StopReason string `json:"stopReason,omitempty"`
	// StoppedBy is the user who made that request.
	StoppedBy string `json:"stoppedBy,omitempty"`
	// Paused says why the Experiment cannot go on for now.
	Paused string `json:"paused,omitempty"`
	// Controller describes the live controller that drives the Experiment, if there is one.
	Controller string `json:"controller,omitempty"`
}

// Finished reports whether the Experiment has succeeded or failed.
func (s *ExperimentStatus) Finished() bool {
	return s.State == ExperimentSucceeded || s.State == ExperimentFailed
}

// ExperimentState is where an Experiment stands. In the last two, no trial is unfinished.
type ExperimentState string

// The states of an Experiment.
const (
	ExperimentCreated   ExperimentState = "Created"
	ExperimentRunning   ExperimentState = "Running"
	ExperimentSucceeded ExperimentState = "Succeeded"
	ExperimentFailed    ExperimentState = "Failed"
)

// ExperimentReason is why an Experiment ends.
type ExperimentReason string

// The reasons.
const (
	ReasonGoalReached      ExperimentReason = "ExperimentGoalReached"
	ReasonMaxTrialsReached ExperimentReason = "ExperimentMaxTrialsReached"
	ReasonSearchExhausted  ExperimentReason = "ExperimentSuggestionEndReached"
	ReasonFailed           ExperimentReason = "ExperimentFailed"
	ReasonStopped          ExperimentReason = "ExperimentStopped"
)

// OptimalTrial is the best trial so far.
type OptimalTrial struct {
	BestTrialName        string                `json:"bestTrialName"`
	ParameterAssignments []ParameterAssignment `json:"parameterAssignments"`
	Objective            MetricValue           `json:"objective"`
	Observation          Observation           `json:"observation"`
}

// ParameterAssignment is a Parameter's value in one trial.
type ParameterAssignment struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Observation is what a trial reported.
type Observation struct {
	Metrics []Metric `json:"metrics"`
	// AtBest has, by name, the additional metrics' values at the step that gave the trial
	// its Objective. It lacks a metric that is not reported in step with the objective.
	AtBest map[string]MetricValue `json:"atBest,omitempty"`
}

// Trial is one run of an Experiment's template.
type Trial struct {
	// Name is also that of its Framework, in the Experiment's namespace.
	Name string `json:"name"`
	// FrameworkRef names the very run of that Framework, since a trial that was killed runs again when its Experiment
	// goes on. A Runner's Trials and Watch fill it in, unless the Framework was refused.
	FrameworkRef string `json:"frameworkRef,omitempty"`
	// Number counts the Experiment's trials from 1, in the order of their creation.
	Number               int                   `json:"number"`
	ParameterAssignments []ParameterAssignment `json:"parameterAssignments"`
	State                TrialState            `json:"state"`
	// Message is the cause of an outcome other than success.
	Message string `json:"message,omitempty"`
	// Blameless is set for a trial that failed, or has no metrics, through a fault of the cluster such as a lost agent.
	// The algorithms steer away from the parameters of every other failure.
	Blameless bool `json:"blameless,omitempty"`
	// Objective is the value that stands for the trial. It is finite, and only one that has succeeded or was stopped early can have it.
	Objective   MetricValue `json:"objective,omitempty"`
	Observation Observation `json:"observation,omitzero"`
	// Rungs has the objective as it stood at each rung that the trial reached. A rung is a step at which the early stopping rule asha compares trials.
	Rungs          []MetricValue `json:"rungs,omitempty"`
	CreationTime   time.Time     `json:"creationTime,omitzero"`
	StartTime      time.Time     `json:"startTime,omitzero"`
	CompletionTime time.Time     `json:"completionTime,omitzero"`
	// FinishedBefore is how many of the first trials to finish the algorithm went by for this one.
	// FinishOrder is its own place among them, from 1. With the two a search can be replayed.
	// A trial that its own Experiment has killed has no place yet.
	FinishedBefore int `json:"finishedBefore"`
	FinishOrder    int `json:"finishOrder,omitempty"`
}

// TrialState is where a trial stands. All but the first two are final, except that
// an Experiment which is continued runs again the trials that it has killed.
type TrialState string

// The states of a trial.
const (
	TrialPending            TrialState = "Pending"
	TrialRunning            TrialState = "Running" // also while its metrics are awaited
	TrialSucceeded          TrialState = "Succeeded"
	TrialFailed             TrialState = "Failed"
	TrialMetricsUnavailable TrialState = "MetricsUnavailable"
	TrialEarlyStopped       TrialState = "EarlyStopped"
	TrialKilled             TrialState = "Killed"
)

// Finished reports whether the trial neither waits nor runs.
func (s TrialState) Finished() bool { return s != TrialPending && s != TrialRunning }

// Assignment returns the value that the trial has for a parameter, or "".
func (t *Trial) Assignment(parameter string) string {
	for _, a := range t.ParameterAssignments {
		if a.Name == parameter {
			return a.Value
		}
	}
	return ""
}
