package search

import (
	"cmp"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// bayesian models the objective as a Gaussian process, and tries where the model promises most.
type bayesian struct {
	*problem
	opening *sequence
	initial int
	acquire promise
	// refines says that the best of the random candidates are improved on.
	refines bool
	isList  []bool
	// shape was fitted to fitted. Keeping it only saves time.
	shape  shape
	fitted []observation
}

// promise is an acquisition function: more is better. gain is how much better than the best so far a place is expected to be.
type promise func(gain, deviation float64) float64

// expectedImprovement returns a logarithm, so that candidates differ even where next to nothing is expected.
func expectedImprovement(gain, deviation float64) float64 {
	z := gain / deviation
	if z < -10 {
		return math.Log(deviation/(z*z*math.Sqrt(2*math.Pi))) - z*z/2
	}
	return math.Log(deviation * (z*math.Erfc(-z/math.Sqrt2)/2 + math.Exp(-z*z/2)/math.Sqrt(2*math.Pi)))
}

// The margin is a hundredth of the results' deviation, and the bound is that of a 95% interval.
func probabilityOfImprovement(gain, deviation float64) float64 { return (gain - 0.01) / deviation }
func lowerConfidenceBound(gain, deviation float64) float64     { return gain + 1.96*deviation }

func newBayesian(p *problem, s *settings) algorithm {
	b := &bayesian{problem: p, opening: &sequence{problem: p}, isList: p.whichAreLists()}
	s.choice("base_estimator", "GP")
	b.initial = s.whole("n_initial_points", 10, 0, 1_000_000)
	// Katib's default, gp_hedge, mixes the three. Taking them in turn needs more trials than expected improvement alone.
	b.acquire = map[string]promise{
		"EI": expectedImprovement, "gp_hedge": expectedImprovement, "PI": probabilityOfImprovement, "LCB": lowerConfidenceBound,
	}[s.choice("acq_func", "EI", "gp_hedge", "PI", "LCB")]
	b.refines = s.choice("acq_optimizer", "auto", "sampling", "lbfgs") != "sampling"
	return b.suggest
}

// These bound the time of a suggestion, which grows with the cube of the trials in the model.
const mostModelled, mostUnmeasured = 160, 100

func (b *bayesian) suggest(trials []spec.Trial) ([]string, error) {
	rng, ranked := b.stream(len(trials)), b.rank(trials)
	measured := slices.DeleteFunc(withoutNearMisses(ranked), func(r result) bool { return r.loss == failed })
	if len(trials) < b.initial || len(measured) < 2 {
		values, err := b.opening.suggest(trials)
		return b.safely(ranked, rng, func(refused int) []string {
			if refused > 0 {
				return b.draw(rng)
			}
			return values
		}), err
	}
	g, best := b.model(measured)
	best = b.assumeUnmeasured(g, best, trials, measured)
	hunt := hunt{bayesian: b, rng: rng, promise: func(at place) float64 {
		mean, deviation := g.predict(at)
		return b.acquire(best-mean, deviation)
	}}
	if ranked[len(ranked)-1].loss == failed {
		// The model sees most promise just where trials fail, and goes as far as it is let. So this is stricter than safely.
		hunt.hazards, hunt.tolerated = b.newHazards(ranked, 2), int(rng.ExpFloat64()/math.Log(4))
	}
	return hunt.run(g.places[:min(len(measured), 5)]), nil
}

// observations returns those of some results, which come best first. Of too many it takes the best, the latest, and an even sample of the rest.
func (b *bayesian) observations(measured []result) (seen []observation) {
	latest := 0
	for _, r := range measured {
		latest = max(latest, r.FinishOrder)
	}
	stride := len(measured)/(mostModelled/4) + 1
	for i, r := range measured {
		if len(measured) <= mostModelled || i < mostModelled/2 || r.FinishOrder > latest-mostModelled/4 || i%stride == 0 {
			seen = append(seen, observation{b.placeOf(r.Trial), r.loss})
		}
	}
	return seen
}

// model returns the process, whose first places are those of the best results, and the best value that it believes among them.
func (b *bayesian) model(measured []result) (_ *process, best float64) {
	// The shape is fitted anew each time that the results have grown by an eighth.
	count := 1
	for next := 2; next <= len(measured); next += 1 + next/8 {
		count = next
	}
	byOrder := slices.SortedFunc(slices.Values(measured), func(a, b result) int { return a.FinishOrder - b.FinishOrder })
	early := slices.DeleteFunc(slices.Clone(measured), func(r result) bool { return r.FinishOrder > byOrder[count-1].FinishOrder })
	if fitted := b.observations(early); !reflect.DeepEqual(fitted, b.fitted) {
		b.shape, b.fitted = fitShape(b.isList, fitted), fitted
	}

	seen := b.observations(measured)
	g := &process{kernel: newKernel(b.isList, b.shape), signal: math.Exp(b.shape[signalOf])}
	warped, _ := warp(seen, math.Exp(b.shape[bendOf]))
	for i, o := range seen {
		g.add(o.at, warped[i], math.Exp(b.shape[noiseOf]))
	}
	best = math.Inf(1)
	for _, o := range seen {
		mean, _ := g.predict(o.at) // the best result itself may have been lucky
		best = min(best, mean)
	}
	return g, best
}

// assumeUnmeasured has the process take an unfinished trial to end as expected, a failed one to be worse than the best, and a near
// miss to be no better. Little is then to be gained beside them, so parallel trials spread out. It returns the best value with these.
func (b *bayesian) assumeUnmeasured(g *process, best float64, trials []spec.Trial, measured []result) float64 {
	const sure, nearlySure = 1e-7, 1e-4
	isMeasured := map[*spec.Trial]bool{}
	for _, r := range measured {
		isMeasured[r.Trial] = true
	}
	limit := len(g.places) + mostUnmeasured
	for i := len(trials) - 1; i >= 0 && len(g.places) < limit; i-- {
		t := &trials[i]
		if isMeasured[t] {
			continue
		}
		at := b.placeOf(t)
		switch mean, deviation := g.predict(at); {
		case b.isAwaited(t):
			g.add(at, mean, sure)
			best = min(best, mean)
		case HasFailed(t):
			g.add(at, max(mean, min(best+deviation, mean+2*deviation)), math.Exp(b.shape[noiseOf]))
		case t.State == spec.TrialEarlyStopped:
			g.add(at, max(mean, best), nearlySure)
		}
	}
	return best
}

// hunt looks for the most promising combination that no trial has had.
type hunt struct {
	*bayesian
	rng     *rand.Rand
	promise func(place) float64
	// hazards is nil if no trial has failed.
	hazards   *hazards
	tolerated int
	found     []candidate
}

type candidate struct {
	at place
	// danger is how many more failures lie around it than are tolerated.
	danger  int
	promise float64
}

func compareCandidates(a, b candidate) int {
	return cmp.Or(a.danger-b.danger, cmp.Compare(b.promise, a.promise))
}

// run tries random places and those near the leaders, and then climbs from the best of them.
func (h *hunt) run(leaders []place) []string {
	const samples, climbs, steps = 150, 3, 60
	for i := range samples {
		h.consider(leaders[0], 1, math.Inf(1))
		h.consider(leaders[i%len(leaders)], h.rng.Float64(), math.Pow(10, -0.5-1.5*h.rng.Float64()))
	}
	slices.SortStableFunc(h.found, compareCandidates)
	for i := 0; h.refines && i < climbs; i++ {
		top, reach := h.found[i], 0.05
		for range steps {
			if next := h.consider(top.at, 0.5, reach); compareCandidates(next, top) < 0 {
				top, reach = next, min(1.5*reach, 0.5)
			} else {
				reach *= 0.9
			}
		}
	}
	slices.SortStableFunc(h.found, compareCandidates)
	values := make([]string, len(h.axes))
	for _, c := range h.found {
		for i := range values {
			values[i] = h.axes[i].At(c.at[i])
		}
		if !h.tried.has(values) {
			break
		}
	}
	return values
}

// consider makes a candidate by moving about a share of a place's positions. With an infinite reach they go anywhere.
func (h *hunt) consider(from place, share, reach float64) candidate {
	c, surely := candidate{at: slices.Clone(from)}, h.rng.IntN(len(from))
	for i := range c.at {
		axis := &h.axes[i]
		switch count, stepped := axis.Count(); {
		case i != surely && h.rng.Float64() >= share:
			continue
		case math.IsInf(reach, 1), h.isList[i] && h.rng.IntN(2) == 0:
			c.at[i] = h.rng.Float64()
		case h.isList[i]:
		case stepped:
			c.at[i] += max(reach, 0.5/float64(count)) * h.rng.NormFloat64()
		default:
			c.at[i] += reach * h.rng.NormFloat64()
		}
		c.at[i] = axis.Snap(c.at[i])
	}
	c.promise = h.promise(c.at)
	if h.hazards != nil {
		c.danger = max(0, h.hazards.around(c.at)-h.tolerated)
	}
	h.found = append(h.found, c)
	return c
}
