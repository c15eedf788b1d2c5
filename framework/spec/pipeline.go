package spec

import (
	"cmp"
	"reflect"
	"slices"
	"time"
)

// KindPipeline is the kind of a Pipeline document.
const KindPipeline = "Pipeline"

// The labels of a stage's object, which name its Pipeline and the stage.
const (
	LabelPipeline = "substorm/pipeline"
	LabelStage    = "substorm/stage"
)

// The variables of a stage that runs Always. They name the stages before it, with spaces between them.
const (
	// EnvFailedStages has those that failed or were stopped.
	EnvFailedStages = "SUBSTORM_FAILED_STAGES"
	// EnvSkippedStages has those that did not run for that reason.
	EnvSkippedStages = "SUBSTORM_SKIPPED_STAGES"
)

// Pipeline is a graph of stages that share one directory. Each stage is admitted, retried and kept by itself.
//
// A stage's object is in the Pipeline's namespace, has the labels substorm/pipeline and substorm/stage, and is made
// on behalf of the user who submitted the Pipeline. Deleting the Pipeline removes those objects too.
type Pipeline struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Metadata   Metadata     `json:"metadata"`
	Spec       PipelineSpec `json:"spec"`
	// Status is written by the controller and ignored on submission.
	Status PipelineStatus `json:"status,omitzero"`
}

// PipelineSpec is what is wanted of a Pipeline.
type PipelineSpec struct {
	// SharedDir is an absolute path that every agent has mounted. The tasks of every stage see it as
	// SUBSTORM_SHARED_DIR, unless the stage's template names another. It cannot change once a stage has started.
	SharedDir string `json:"sharedDir,omitempty"`
	// ExecutionType is Start when empty. Create holds the Pipeline until it is submitted with Start.
	ExecutionType ExecutionType `json:"executionType,omitempty"`
	// Stages are the steps, at most 1,000.
	Stages []Stage `json:"stages"`
}

// Stage returns the stage of that name, or nil.
func (s *PipelineSpec) Stage(name string) *Stage {
	if i := slices.IndexFunc(s.Stages, func(stage Stage) bool { return stage.Name == name }); i >= 0 {
		return &s.Stages[i]
	}
	return nil
}

// UpTo returns, in their order, a stage and all that it depends on, however indirectly.
func (s *PipelineSpec) UpTo(name string) []Stage {
	needed := map[string]bool{}
	for next := []string{name}; len(next) > 0; next = next[1:] {
		if stage := s.Stage(next[0]); stage != nil && !needed[stage.Name] {
			needed[stage.Name], next = true, append(next, stage.DependsOn...)
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Stages), func(stage Stage) bool { return !needed[stage.Name] })
}

// Stage is one step of a Pipeline. One that collects metrics runs until they are in, and one that is held or
// suspended waits to be resumed. Its time to live counts from its own end, but does not remove it before the
// Pipeline has finished. If it has been removed, a retry runs a failed stage whole.
type Stage struct {
	// Name has at most 63 letters, digits and hyphens.
	Name string `json:"name"`
	// DependsOn names the stages that must end first. There may be no cycle.
	DependsOn []string `json:"dependsOn,omitempty"`
	// When says how those must have ended. It is WhenSucceeded when empty.
	When StageCondition `json:"when,omitempty"`
	// EnvFromBest gives every task variables that hold the best parameters of the Experiments in DependsOn. They win
	// over the template's own. If the Experiment has no best trial, a stage that runs Always gets an empty value.
	EnvFromBest map[string]BestParameter `json:"envFromBest,omitempty"`
	// Template is a document of any kind that runs to an end. It needs no name.
	Template Template `json:"template"`
}

// StageCondition is what a stage asks of those that it depends on.
type StageCondition string

const (
	// WhenSucceeded runs the stage if they have all succeeded, and otherwise skips it.
	WhenSucceeded StageCondition = "Succeeded"
	// WhenAlways runs it however they have ended, unless the whole Pipeline is stopped.
	WhenAlways StageCondition = "Always"
)

// BestParameter names the value that a parameter has in the best trial of an Experiment stage.
type BestParameter struct {
	// Stage names an Experiment among the stages in DependsOn.
	Stage string `json:"stage"`
	// Parameter names one of that Experiment's parameters.
	Parameter string `json:"parameter"`
}

// SetDefaults fills in every field that is not set and has a default, those of the templates too.
func (p *Pipeline) SetDefaults() {
	p.APIVersion = cmp.Or(p.APIVersion, APIVersion)
	p.Kind = cmp.Or(p.Kind, KindPipeline)
	p.Metadata.Namespace = cmp.Or(p.Metadata.Namespace, DefaultNamespace)
	p.Spec.ExecutionType = cmp.Or(p.Spec.ExecutionType, ExecutionStart)
	for i := range p.Spec.Stages {
		stage := &p.Spec.Stages[i]
		stage.When = cmp.Or(stage.When, WhenSucceeded)
		stage.Template.setDefaults()
	}
}

// Clone returns a copy that shares nothing with p but the Content of its files, and the TrialSpec of an Experiment.
func (p *Pipeline) Clone() *Pipeline {
	c := *p
	unshare(reflect.ValueOf(&c).Elem())
	return &c
}

// Key returns "namespace/name", by which a controller knows the Pipeline.
func (p *Pipeline) Key() string { return p.Metadata.Key() }

// Meta returns the Pipeline's own Metadata.
func (p *Pipeline) Meta() *Metadata { return &p.Metadata }

// Finished reports whether the Pipeline has its verdict.
func (p *Pipeline) Finished() bool { return !p.Status.CompletionTime.IsZero() }

// Overview returns how the Pipeline stands.
func (p *Pipeline) Overview() Overview {
	s := &p.Status
	return Overview{
		Kind: KindPipeline, Controller: s.Controller, Paused: s.Paused, StopReason: s.StopReason, StoppedBy: s.StoppedBy,
		Ending:    isEnding(p, p.Spec.ExecutionType),
		Succeeded: s.State == PipelineSucceeded, Stopped: s.State == PipelineStopped,
		StartTime: s.StartTime, CompletionTime: s.CompletionTime,
	}
}

// PipelineStatus is what has become of a Pipeline.
type PipelineStatus struct {
	State PipelineState `json:"state"`
	// Message says which stages did not succeed, once the Pipeline has finished.
	Message        string    `json:"message,omitempty"`
	StartTime      time.Time `json:"startTime,omitzero"`
	CompletionTime time.Time `json:"completionTime,omitzero"`
	// ObservedGeneration is the Metadata.Generation that this status answers.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Stages are in the order of that generation's spec.
	Stages []StageStatus `json:"stages"`

	// StopReason is what the request to stop it gave as its reason.
	StopReason string `json:"stopReason,omitempty"`
	// StoppedBy is the user who made that request.
	StoppedBy string `json:"stoppedBy,omitempty"`
	// Paused says why the Pipeline cannot go on for now.
	Paused string `json:"paused,omitempty"`
	// Controller describes the live controller that drives the Pipeline, if there is one.
	Controller string `json:"controller,omitempty"`
}

// Stage returns the status of the stage of that name, or nil.
func (s *PipelineStatus) Stage(name string) *StageStatus {
	if i := slices.IndexFunc(s.Stages, func(stage StageStatus) bool { return stage.Name == name }); i >= 0 {
		return &s.Stages[i]
	}
	return nil
}

// Count returns how many stages are in any of some states.
func (s *PipelineStatus) Count(states ...StageState) (n int) {
	for i := range s.Stages {
		if slices.Contains(states, s.Stages[i].State) {
			n++
		}
	}
	return n
}

// PipelineState is where a Pipeline stands. In the last three, no stage is unfinished.
type PipelineState string

// The states of a Pipeline.
const (
	PipelineCreated   PipelineState = "Created"
	PipelineRunning   PipelineState = "Running"
	PipelineSucceeded PipelineState = "Succeeded" // every stage has
	PipelineFailed    PipelineState = "Failed"
	PipelineStopped   PipelineState = "Stopped"
)

// StageStatus is what has become of one stage.
type StageStatus struct {
	Name  string     `json:"name"`
	State StageState `json:"state"`
	// Ref names the very run that was made of the stage's template, for any verb that takes a name. It is empty until there is one.
	Ref string `json:"ref,omitempty"`
	// KeptFromRun is set if a retry has kept its success, which was in that run of the Pipeline.
	KeptFromRun int `json:"keptFromRun,omitempty"`
	// GoesOnFrom is set in a retry until the stage starts. It names the run whose succeeded tasks, trials or stages it will keep.
	GoesOnFrom string `json:"goesOnFrom,omitempty"`
	// Message is the cause of an outcome other than success.
	Message        string    `json:"message,omitempty"`
	StartTime      time.Time `json:"startTime,omitzero"`
	CompletionTime time.Time `json:"completionTime,omitzero"`
	// BestParameters are those of an Experiment's best trial, once the stage has ended.
	BestParameters []ParameterAssignment `json:"bestParameters,omitempty"`
}

// StageState is where a stage stands. All but the first two are final.
type StageState string

// The states of a stage.
const (
	StageWaiting   StageState = "Waiting" // its object has yet to be made
	StageRunning   StageState = "Running" // its object is unfinished, and may be waiting in a queue
	StageSucceeded StageState = "Succeeded"
	StageFailed    StageState = "Failed"
	StageStopped   StageState = "Stopped" // it was stopped or deleted, alone or with the Pipeline
	StageSkipped   StageState = "Skipped" // it never started
)

// Finished reports whether the stage neither waits nor runs.
func (s StageState) Finished() bool { return s != StageWaiting && s != StageRunning }
