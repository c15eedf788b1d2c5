package search

import (
	"cmp"
	"math"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// result is a trial with its objective, signed so that less is better.
type result struct {
	*spec.Trial
	loss float64
}

// signed returns a value so that less is better, and false if it is no number.
func (p *problem) signed(v spec.MetricValue) (float64, bool) {
	value, ok := v.Float()
	if p.objective.Type == spec.Maximize {
		value = -value
	}
	return value, ok && !math.IsNaN(value)
}

// loss is like signed, but takes a value that is no finite number for a failure.
func (p *problem) loss(v spec.MetricValue) float64 {
	if loss, ok := p.signed(v); ok && !math.IsInf(loss, 0) {
		return loss
	}
	return failed
}

// isAwaited reports whether the suggestion that is being made must take a trial for unfinished.
func (p *problem) isAwaited(t *spec.Trial) bool { return t.FinishOrder == 0 || t.FinishOrder > p.known }

// rank returns the trials from which there is something to learn, best first.
func (p *problem) rank(trials []spec.Trial) []result {
	ranked := make([]result, 0, len(trials))
	for i := range trials {
		t := &trials[i]
		switch loss, ok := p.signed(t.Objective); {
		case p.isAwaited(t):
		case HasFailed(t):
			ranked = append(ranked, result{t, failed})
		case ok:
			ranked = append(ranked, result{t, loss})
		}
	}
	p.projectStopped(ranked)
	slices.SortFunc(ranked, func(a, b result) int {
		switch {
		case a.loss != b.loss:
			return cmp.Compare(a.loss, b.loss)
		case isStopped(a) != isStopped(b) && isStopped(a):
			return 1
		case isStopped(a) != isStopped(b):
			return -1
		case isStopped(a): // its Objective depends on how soon the stop came
		case p.objective.Better(a.Objective, b.Objective):
			return -1
		case p.objective.Better(b.Objective, a.Objective):
			return 1
		}
		return cmp.Compare(a.Number, b.Number)
	})
	return ranked
}

func isStopped(r result) bool { return r.State == spec.TrialEarlyStopped }

// projectStopped gives each trial that was stopped early a loss that compares with those of whole runs.
func (p *problem) projectStopped(results []result) {
	worst, trials := math.Inf(-1), make([]*spec.Trial, len(results))
	for i, r := range results {
		if trials[i] = r.Trial; r.loss != failed && !isStopped(r) {
			worst = max(worst, r.loss)
		}
	}
	forecast := p.forecast(trials)
	for i, r := range results {
		switch {
		case !isStopped(r) || r.loss == failed:
		case len(r.Rungs) > 0:
			results[i].loss = forecast.Loss(r.Trial, len(r.Rungs)-1)
		case !p.objective.CanBeBest(r.Trial):
			results[i].loss = max(r.loss, worst)
		}
	}
}

// withoutNearMisses leaves out the trials that were stopped early and have no [Forecast], except for their worst fifth. The others
// may only have begun slowly.
func withoutNearMisses(ranked []result) []result {
	isMiss := func(r result) bool { return isStopped(r) && len(r.Rungs) == 0 && r.loss != failed }
	misses := 0
	for _, r := range ranked {
		if isMiss(r) {
			misses++
		}
	}
	near, kept := misses*4/5, make([]result, 0, len(ranked))
	for _, r := range ranked {
		if isMiss(r) && near > 0 {
			near--
		} else {
			kept = append(kept, r)
		}
	}
	return kept
}
