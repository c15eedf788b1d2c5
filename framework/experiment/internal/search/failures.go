package search

import (
	"math"
	"math/rand/v2"

	"github.com/substorm-dev/substorm/framework/spec"
)

// A model that is not told of failures takes their parameters for unexplored, and so goes back to them.
// Every model-based search therefore follows the two rules of this file:
//
//  1. A trial that has failed by its own fault is worse than any result. See rank.
//  2. A candidate that lies among such trials is likely to be drawn again. See safely.

// HasFailed reports whether a trial has ended with no objective by its own fault.
func HasFailed(t *spec.Trial) bool {
	diverged := t.State == spec.TrialEarlyStopped && t.Objective == ""
	return !t.Blameless && (t.State == spec.TrialFailed || t.State == spec.TrialMetricsUnavailable || diverged)
}

// failed is the loss of a trial that has failed by its own fault.
var failed = math.Inf(1)

// draws bounds the candidates for one trial.
const draws = 30

// safely returns the first candidate that is not turned down. A candidate's chance is halved for each failure that lies nearer to
// it than any success does, so one stray failure rules nothing out. draw is told how many were turned down, and should stray further each time.
func (p *problem) safely(ranked []result, rng *rand.Rand, draw func(refused int) []string) []string {
	if len(ranked) == 0 || ranked[len(ranked)-1].loss != failed {
		return draw(0)
	}
	h := p.newHazards(ranked, 1)
	var safest []string
	fewest := math.MaxInt
	for refused := range draws {
		values := draw(refused)
		n := h.around(p.place(func(i int) string { return values[i] }))
		if rng.Float64() < math.Exp2(-float64(n)) {
			return values
		}
		if n < fewest {
			safest, fewest = values, n
		}
	}
	return safest
}

// place is a position on each axis.
type place []float64

func (p *problem) place(value func(axis int) string) place {
	at := make(place, len(p.axes))
	for i := range at {
		at[i], _ = p.axes[i].Position(value(i))
	}
	return at
}

func (p *problem) placeOf(t *spec.Trial) place {
	return p.place(func(i int) string { return p.value(t, i) })
}

// hazards says where trials have failed, and where they have not.
type hazards struct {
	*problem
	failures, successes []place
	// caution is how many times further off than a success a failure may lie and still count as nearer.
	caution float64
}

func (p *problem) newHazards(ranked []result, caution float64) *hazards {
	h := &hazards{problem: p, caution: caution}
	for _, r := range ranked {
		at := p.placeOf(r.Trial)
		if r.loss == failed {
			h.failures = append(h.failures, at)
		} else {
			h.successes = append(h.successes, at)
		}
	}
	return h
}

// around counts the failures that lie nearer to a place than any success: in the whole space, or along
// one axis if that gives more. Along some axis the nearest trial is a failure by chance, so that one is not counted.
func (h *hazards) around(at place) int {
	most := h.nearerThanSuccess(at, 0, len(at))
	for i := range at {
		most = max(most, h.nearerThanSuccess(at, i, i+1)-1)
	}
	return most
}

func (h *hazards) nearerThanSuccess(at place, fromAxis, toAxis int) (n int) {
	distance := func(other place) (sum float64) {
		for i := fromAxis; i < toAxis; i++ {
			gap := at[i] - other[i]
			if h.axes[i].Choices() > 0 && gap != 0 {
				gap = 1 // a list has no order
			}
			sum += gap * gap
		}
		return sum
	}
	// A failure this far off says nothing, even where no trial has succeeded yet.
	const reach = 0.4
	nearest := reach * reach * float64(toAxis-fromAxis)
	for _, success := range h.successes {
		nearest = min(nearest, h.caution*h.caution*distance(success))
	}
	for _, failure := range h.failures {
		if distance(failure) < nearest {
			n++
		}
	}
	return n
}
