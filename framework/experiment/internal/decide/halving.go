package decide

import (
	"cmp"
	"fmt"
	"math"

	"github.com/substorm-dev/substorm/framework/spec"
)

// halvingRule is asynchronous successive halving (Li et al., 2020). At each rung, which is a step, a trial goes on
// only if it is among the best of those that have got there. Its zero value stops none.
type halvingRule struct {
	// factor is how many times further each rung is than the last. One in so many trials passes it.
	factor int
	// fixed says that the user chose the factor, so the first rung is never more lenient.
	fixed bool
	// startStep is the first rung, or 0 to leave that to the length of the first trial that succeeds.
	startStep int
}

// By default the first rung is a tenth of the way through a trial.
const defaultFactor, partsBeforeFirstRung = 3, 10

// mostRivals is how many of the latest trials at a rung are compared. A search that learns would nearly always beat its own first trials.
const mostRivals = 15

// affordable is the share of the steps of whole runs up to which a search is lenient at the first rung.
const affordable = 0.38

// rungStep returns the step of a rung, from 0. It is math.MaxInt if there is no such rung, or none yet.
func (s *State) rungStep(rung int) int {
	step := cmp.Or(s.halving.startStep, s.Memo.FirstRung)
	if step == 0 {
		return math.MaxInt
	}
	for range rung {
		step *= s.halving.factor
	}
	return step
}

// climb records the objective at each rung that a trial has newly reached. If it still runs, it is stopped at the first that it does not pass.
// A rung goes by the reports up to its step alone, so its value does not depend on when they were read.
func (s *step) climb(t *Trial, reports []spec.MetricPoint, running bool) {
	if s.halving.factor == 0 || len(reports) == 0 {
		return
	}
	last := reports[len(reports)-1].Step
	if !running && s.halving.startStep == 0 && s.Memo.FirstRung == 0 {
		s.Memo.FirstRung = (last + partsBeforeFirstRung - 1) / partsBeforeFirstRung
	}
	for t.Stopping == "" && s.rungStep(len(t.Rungs)) <= last {
		rung := len(t.Rungs)
		t.Rungs = append(t.Rungs, s.valueAt(reports, s.rungStep(rung)))
		if running {
			s.judgeRung(t, rung)
		}
	}
}

// valueAt returns the objective that a trial would have had if it had ended at a step.
func (s *step) valueAt(reports []spec.MetricPoint, step int) spec.MetricValue {
	objective := &s.spec.Objective
	m := spec.Metric{Name: objective.ObjectiveMetricName}
	least, greatest := spec.Objective{Type: spec.Minimize}, spec.Objective{Type: spec.Maximize}
	for _, report := range reports {
		if report.Step > step {
			break
		}
		m.Latest = report.Value
		if least.Better(report.Value, m.Min) {
			m.Min = report.Value
		}
		if greatest.Better(report.Value, m.Max) {
			m.Max = report.Value
		}
	}
	return objective.Value(m)
}

func (s *step) judgeRung(t *Trial, rung int) {
	objective, value, step := &s.spec.Objective, t.Rungs[rung], s.rungStep(rung)
	var rivals, ahead, longest, measured, spent int
	for i := len(s.Trials) - 1; i >= 0; i-- {
		other := &s.Trials[i]
		steps := s.objectiveIn(other.Observation.Metrics).Count
		if steps > 0 {
			measured, spent = measured+1, spent+steps
		}
		if other.State == spec.TrialSucceeded {
			longest = max(longest, steps)
		}
		if len(other.Rungs) > rung && rivals < max(mostRivals, s.halving.factor) {
			rivals++
			if objective.Better(other.Rungs[rung], value) {
				ahead++
			}
		}
	}
	// A stop so near the end would save little, and might come while the trial writes its results.
	nearEnd := longest > 0 && 4*step > 3*longest
	shares := 1
	// The first rung is the likeliest to stop a trial that begins slowly and ends well, so spare steps are best spent there.
	if rung == 0 && !s.halving.fixed && float64(spent) < affordable*float64(measured*longest) {
		shares = 2
	}
	if passing := (shares*rivals + s.halving.factor - 1) / s.halving.factor; ahead >= passing && !nearEnd {
		t.Stopping = spec.TrialEarlyStopped
		t.StopReason = fmt.Sprintf("its %s at step %d, %s, is behind that of %d of the last %s to get there", objective.ObjectiveMetricName, step, value, ahead, trials(rivals))
	}
}
