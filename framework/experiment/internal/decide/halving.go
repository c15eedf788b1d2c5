package decide

import (
	"cmp"
	"fmt"
	"math"

	"github.com/substorm-dev/substorm/framework/experiment/internal/search"
	"github.com/substorm-dev/substorm/framework/spec"
)

// halvingRule is asynchronous successive halving (Li et al., 2020). At each rung, which is a step, a trial goes on
// only if it is among the best of those that have got there. Its zero value stops none.
type halvingRule struct {
	// factor is how many times further each rung is than the last. One in so many trials passes it.
	factor int
	// fixed says that the user chose the factor, which asks for the plain rule: trials are compared by their objective as it
	// stands, and the same share of them always passes.
	fixed bool
	// startStep is the first rung, or 0 to leave that to the length of the first trial that succeeds.
	startStep int
}

// By default the first rung is a tenth of the way through a trial.
const defaultFactor, partsBeforeFirstRung = 3, 10

// mostRivals is how many of the latest trials at a rung are compared. A search that learns would nearly always beat its own first trials.
const mostRivals = 15

// These are shares of the steps that whole runs would have taken. A search is lenient below the first, and strict above the second.
const affordable, dear = 0.36, 0.38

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
	spent, longest := s.stepsSpent()
	step := s.rungStep(rung)
	// A stop so near the end would save little, and might come while the trial writes its results.
	if longest > 0 && 4*step > 3*longest {
		return
	}
	passing, of := 1, s.halving.factor
	switch {
	case s.halving.fixed || longest == 0:
	case spent > dear:
		of *= 2
	case spent < affordable && rung == 0:
		// The first rung is the likeliest to stop a trial that begins slowly and ends well, so spare steps are best spent there.
		passing = 2
	}
	if rivals, ahead := s.standing(t, rung); ahead*of >= passing*rivals {
		t.Stopping = spec.TrialEarlyStopped
		t.StopReason = fmt.Sprintf("its %s at step %d, %s, promises less than that of %d of the last %s to get there",
			s.spec.Objective.ObjectiveMetricName, step, t.Rungs[rung], ahead, trials(rivals))
	}
}

// stepsSpent returns the steps of the longest trial that has succeeded, and the share of that which the finished trials have taken on average.
func (s *step) stepsSpent() (share float64, longest int) {
	var measured, spent int
	for i := range s.Trials {
		t := &s.Trials[i]
		steps := s.objectiveIn(t.Observation.Metrics).Count
		if steps > 0 {
			measured, spent = measured+1, spent+steps
		}
		if t.State == spec.TrialSucceeded {
			longest = max(longest, steps)
		}
	}
	return float64(spent) / float64(max(1, measured*longest)), longest
}

// standing counts the newest of the trials that have reached a rung, and those of them that are expected to end better than t.
func (s *step) standing(t *Trial, rung int) (rivals, ahead int) {
	var examples []*spec.Trial
	for i := 0; i < len(s.Trials) && !s.halving.fixed; i++ {
		examples = append(examples, &s.Trials[i].Trial)
	}
	forecast := search.NewForecast(s.spec, examples)
	own := forecast.Loss(&t.Trial, rung)
	for i := len(s.Trials) - 1; i >= 0 && rivals < max(mostRivals, s.halving.factor); i-- {
		if other := &s.Trials[i].Trial; len(other.Rungs) > rung {
			rivals++
			if forecast.Loss(other, rung) < own {
				ahead++
			}
		}
	}
	return rivals, ahead
}
