package explain

import (
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// examinedTrials bounds the pending trials, and the running ones, whose Frameworks are read.
const examinedTrials = 3

// waits gives a wait that several trials share once, for the oldest of them.
func (e experimentTeller) waits(in Input) (waits []Wait) {
	if PhaseOf(e.Experiment) == Finishing {
		why := e.Status.Message
		waits = append(waits, Wait{Reason: ReasonFinishing, Detail: why, Message: "no more trials start: " + textfmt.OneLine(why)})
	}
	examined := map[spec.TrialState]int{}
	for i := range in.Trials {
		trial := &in.Trials[i]
		if trial.State.Finished() || examined[trial.State] == examinedTrials {
			continue
		}
		examined[trial.State]++
		for _, w := range trialWaits(trial, in) {
			alike := func(known Wait) bool {
				return known.Trial != 0 && known.Reason == w.Reason && known.TaskRole == w.TaskRole && known.Detail == w.Detail
			}
			if !slices.ContainsFunc(waits, alike) {
				w.Trial = trial.Number
				w.Message = fmt.Sprintf("trial %d: %s", trial.Number, w.Message)
				waits = append(waits, w)
			}
		}
	}
	return waits
}

func trialWaits(trial *spec.Trial, in Input) []Wait {
	f, metrics := in.readTrial(trial)
	if f == nil {
		return nil
	}
	return childWaits(f, Input{Now: in.Now, Metrics: metrics})
}
