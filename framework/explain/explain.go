// Package explain says in a user's terms how an object of any kind stands: its phase, what it
// waits for, why it failed, and which of its tasks run an older spec. Each answer is data with a
// sentence beside it, so that a terminal, a page and a program all tell the same story.
//
// The package reads nothing and has no clock. A Framework's summary gives all that does not need its
// tasks, at a cost that does not depend on their number. For the rest, its notable tasks are enough.
//
// Much of the text comes from tasks and schedulers. Escape it for wherever it is shown.
//
// Call [Of] with an object and an [Input], which framework.Gather can make. In a program, test a [Reason],
// which never changes, and not a sentence, which may. One that follows Watch can keep the tasks' waits in a
// [Tracker], and so need not keep the tasks.
package explain

import (
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Explanation is how an object stands.
type Explanation struct {
	Phase    Phase      `json:"phase"`
	Waits    []Wait     `json:"waits,omitempty"`
	Failure  *Failure   `json:"failure,omitempty"`
	Outdated []Outdated `json:"outdated,omitempty"`
	Updates  []Update   `json:"updates,omitempty"`
	Arrays   []Array    `json:"arrays,omitempty"`
	// StopReason is the reason that was given for the stop of an object that is stopping or has been stopped.
	StopReason string `json:"stopReason,omitempty"`
	// StoppedBy is the user who asked for that stop.
	StoppedBy string `json:"stoppedBy,omitempty"`
}

// Input is what bears on an object and is not part of it. All but Now may be left out, and less is then explained.
type Input struct {
	// Now is the present. The times in sentences are written in its Location.
	Now time.Time
	// Metrics are those of a Framework.
	Metrics *spec.MetricsStatus
	// Tasks stands in for the tasks that a Framework's summary lacks, as far as their waits go.
	Tasks *Tracker
	// Trials are those of an Experiment, oldest first.
	Trials []spec.Trial
	// ReadTrial returns a trial's Framework with its notable tasks, and its metrics, or nil for either that cannot be had.
	// It is called for a few of the Trials.
	ReadTrial func(*spec.Trial) (*spec.Framework, *spec.MetricsStatus)
	// ReadChild returns the object that a stage's Ref names, with its notable tasks, or nil, and what bears on that. It is called for a few stages.
	ReadChild func(ref string) (spec.Object, Input)
}

// Of explains an object. [PhaseOf], [WaitsOf], [FailureOf], [OutdatedOf], [UpdatesOf], [ArraysOf],
// [StopReasonOf] and [StoppedByOf] each give one part.
func Of(object spec.Object, in Input) Explanation {
	return Explanation{
		Phase: PhaseOf(object), Waits: WaitsOf(object, in), Failure: FailureOf(object, in), Outdated: OutdatedOf(object),
		Updates: UpdatesOf(object), Arrays: ArraysOf(object, in), StopReason: StopReasonOf(object), StoppedBy: StoppedByOf(object),
	}
}

// StopReasonOf returns "" if no reason was given, or if the object came to another end before the stop took effect.
func StopReasonOf(object spec.Object) string {
	if overview := object.Overview(); overview.Ending || overview.Stopped {
		return overview.StopReason
	}
	return ""
}

// StoppedByOf returns "" if no user stopped the object, or if it came to another end before the stop took effect.
func StoppedByOf(object spec.Object) string {
	if overview := object.Overview(); overview.Ending || overview.Stopped {
		return overview.StoppedBy
	}
	return ""
}

func (in Input) readTrial(t *spec.Trial) (*spec.Framework, *spec.MetricsStatus) {
	if in.ReadTrial == nil {
		return nil, nil
	}
	return in.ReadTrial(t)
}

func (in Input) readChild(ref string) (spec.Object, Input) {
	if in.ReadChild == nil || ref == "" {
		return nil, Input{}
	}
	return in.ReadChild(ref)
}
