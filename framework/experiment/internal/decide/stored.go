package decide

import (
	"cmp"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Memo is what is stored of an Experiment besides its status. Users do not see it.
type Memo struct {
	// First is the run which this one goes on from, however many are between. It is zero for that run itself.
	First FirstRun `json:"first,omitzero"`
	// Aurora holds the submitter's defaults for the trials.
	Aurora spec.Aurora `json:"aurora,omitzero"`
	// Exhausted and AlgorithmError say why the algorithm suggests no more.
	Exhausted      bool   `json:"exhausted,omitempty"`
	AlgorithmError string `json:"algorithmError,omitempty"`
	// FailedInARow counts the failed trials since the last result, and LastFailure describes the latest.
	FailedInARow int    `json:"failedInARow,omitempty"`
	LastFailure  string `json:"lastFailure,omitempty"`
	// FinishOrder is the last that a trial was given, and ReopenedAt what that was when a finished Experiment last went on.
	FinishOrder int `json:"finishOrder,omitempty"`
	ReopenedAt  int `json:"reopenedAt,omitempty"`
	// FirstRung is the step of asha's first rung, once the first trial to succeed has set it.
	FirstRung int `json:"firstRung,omitempty"`
}

// FirstRun identifies the run in which an Experiment's search began. The names of its trials and its default seed follow from it.
type FirstRun struct {
	UID     string    `json:"uid"`
	Created time.Time `json:"created"`
}

// FirstRun returns First, or else the run that the Memo belongs to.
func (l *Memo) FirstRun(e *spec.Experiment) FirstRun {
	return cmp.Or(l.First, FirstRun{UID: e.Metadata.UID, Created: e.Metadata.EarliestStart()})
}

// Trial is a trial with what must be remembered of it.
type Trial struct {
	spec.Trial `json:"trial"`
	// FrameworkUID is empty for a trial whose Framework was refused.
	FrameworkUID string `json:"frameworkUid,omitempty"`
	// Stopping is the state that it takes if its Framework ends as stopped, for the reason in StopReason.
	Stopping   spec.TrialState `json:"stopping,omitempty"`
	StopReason string          `json:"stopReason,omitempty"`
	// Withdrawn says that the Experiment itself killed it, and runs it again if it goes on.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Threshold is what early stopping has yet to hold it to, and Average is
	// that of its own first reports, once it has succeeded.
	Threshold *float64 `json:"threshold,omitempty"`
	Average   *float64 `json:"average,omitempty"`
}
