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

// projectStopped gives each trial that was stopped early a loss that compares with those of whole runs. One that was stopped
// at a rung ends as far behind the best whole run as it was behind the best at that rung.
func (p *problem) projectStopped(results []result) {
	best, worst := math.Inf(1), math.Inf(-1)
	var bestAtRung []float64
	for _, r := range results {
		if r.loss == failed {
			continue
		}
		if !isStopped(r) {
			best, worst = min(best, r.loss), max(worst, r.loss)
		}
		for i, value := range r.Rungs {
			if i == len(bestAtRung) {
				bestAtRung = append(bestAtRung, math.Inf(1))
			}
			if loss, ok := p.signed(value); ok && !math.IsInf(loss, 0) {
				bestAtRung[i] = min(bestAtRung[i], loss)
			}
		}
	}
	if best == failed {
		best = 0 // with no whole run, only the order counts
	}
	for i, r := range results {
		switch last := len(r.Rungs) - 1; {
		case !isStopped(r) || r.loss == failed:
		case last >= 0:
			results[i].loss = failed
			if loss, ok := p.signed(r.Rungs[last]); ok && !math.IsInf(loss, 0) {
				results[i].loss = best + (loss - bestAtRung[last])
			}
		case !p.objective.CanBeBest(r.Trial):
			results[i].loss = max(r.loss, worst)
		}
	}
}

// withoutNearMisses leaves out the trials that were stopped early, except for their worst fifth. The others may only have begun
// slowly, and a model that took them for poor would come to seek a good start in place of a good end.
func withoutNearMisses(ranked []result) []result {
	isMiss := func(r result) bool { return isStopped(r) && r.loss != failed }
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
