package service

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// RetryOptions say how a retry is made. The zero value records it for a controller that serves the store, as Submit does.
type RetryOptions struct {
	// DryRun makes the plan, and changes nothing.
	DryRun bool `json:"dryRun,omitempty"`
	// Drive also drives the new run in the background, as Start does.
	Drive bool `json:"drive,omitempty"`
	// RequestKey and PlannedAgainst are like those of a Metadata, and take the place of the mended object's.
	RequestKey     string `json:"requestKey,omitempty"`
	PlannedAgainst string `json:"plannedAgainst,omitempty"`
}

// RetryPlan says what a retry keeps and what it runs again.
type RetryPlan struct {
	Kind string `json:"kind"`
	// Name is "namespace/name".
	Name string `json:"name"`
	// Action is PlanNewRun, PlanRepeat, or PlanNoChange if the run has succeeded and nothing is left to do.
	Action PlanAction `json:"action"`
	// Of is the number of the run that is retried. Against stands for it, as the value for RetryOptions.PlannedAgainst.
	Of      int    `json:"of"`
	Against string `json:"against,omitempty"`
	// Run and Ref name the run to wait for: the new one, or for PlanNoChange the one that has succeeded. A dry run's new run has no Ref.
	Run int    `json:"run"`
	Ref string `json:"ref,omitempty"`
	// Changes are the fields in which the new run's spec differs from the one that the retried run had at its end.
	Changes []spec.Difference `json:"changes,omitempty"`
	// Parts cover everything in either run. PlanRepeat has none.
	Parts []RetryPart `json:"parts,omitempty"`
}

// RetryPart is some tasks or trials, or a whole stage, that have one fate for one reason.
type RetryPart struct {
	// Stage is the stage that it is or is in, if any.
	Stage string `json:"stage,omitempty"`
	// Indices are those of tasks of the TaskRole, or with Trials the numbers of trials. Trials that are yet to be made have none.
	TaskRole string       `json:"taskRole,omitempty"`
	Trials   bool         `json:"trials,omitempty"`
	Indices  []IndexRange `json:"indices,omitempty"`
	spec.RetryChoice
}

// Count returns the number of Indices.
func (p RetryPart) Count() int { return TaskRanges{Indices: p.Indices}.Count() }

// PartsOf sorts indices by their choices, into parts that are otherwise like one. An index whose choice is nil is left out.
func PartsOf(like RetryPart, choices []*spec.RetryChoice) (parts []RetryPart) {
	for index, choice := range choices {
		if choice == nil {
			continue
		}
		at := slices.IndexFunc(parts, func(p RetryPart) bool { return p.RetryChoice == *choice })
		if at < 0 {
			like.RetryChoice = *choice
			at, parts = len(parts), append(parts, like)
		}
		ranges := TaskRanges{Indices: parts[at].Indices}
		ranges.add(index)
		parts[at].Indices = ranges.Indices
	}
	return parts
}
