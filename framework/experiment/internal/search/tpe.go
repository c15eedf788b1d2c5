package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/c-bata/goptuna/tpe"

	"github.com/substorm-dev/substorm/framework/spec"
)

// parzen is the tree-structured Parzen estimator (Bergstra et al., 2011). It splits the results into good and
// bad, draws candidates that resemble the good, and takes the one that is most unlike the bad.
//
// The estimates are goptuna's. Its tpe.Sampler is not used, because it draws from the
// process's global random source, so that no seed reproduces it.
type parzen struct {
	*problem
	startup, candidates int
	priorWeight         float64
	// good returns how many of n results count as good.
	good func(n int) int
}

func defaultParzen(p *problem) *parzen {
	return &parzen{problem: p, startup: 10, candidates: 24, priorWeight: 1, good: tpe.DefaultGamma}
}

func newTPE(p *problem, s *settings) algorithm {
	t := defaultParzen(p)
	t.startup = s.whole("n_startup_trials", t.startup, 1, 1_000_000)
	t.candidates = s.whole("n_EI_candidates", t.candidates, 1, 10_000)
	t.priorWeight = s.positive("prior_weight", t.priorWeight, 1e9)
	if gamma := s.positive("gamma", 0, 1); gamma > 0 {
		// This is its meaning in Hyperopt, and so in Katib.
		t.good = func(n int) int { return min(int(math.Ceil(gamma*math.Sqrt(float64(n)))), 25) }
	}
	return t.suggest
}

// retries is how often a suggestion that repeats a trial is drawn again.
const retries = 30

func (t *parzen) suggest(trials []spec.Trial) ([]string, error) {
	rng, ranked := t.stream(len(trials)), t.rank(trials)
	if telling := withoutNearMisses(ranked); len(telling) >= t.startup {
		ranked = telling
	}
	models := make([]model, len(t.axes))
	for i := range models {
		models[i] = t.fit(ranked, i)
	}
	return t.safely(ranked, rng, func(refused int) []string {
		values := make([]string, len(t.axes))
		for try := range retries {
			for i, m := range models {
				// With fewer candidates, the choice strays further.
				values[i] = t.axes[i].At(m.choose(rng, max(1, t.candidates>>(refused+try))))
			}
			if !t.tried.has(values) {
				break
			}
		}
		return values
	}), nil
}

// model is what is believed of one axis. The zero value knows nothing.
type model struct{ good, bad density }

// density is a distribution of positions.
type density interface {
	draw(*rand.Rand) float64
	// at is the density, up to a constant factor.
	at(position float64) float64
}

func (t *parzen) fit(ranked []result, axis int) model {
	if len(ranked) < t.startup {
		return model{}
	}
	positions, successes := make([]float64, 0, len(ranked)), 0
	for _, r := range ranked {
		if position, ok := t.axes[axis].Position(t.value(r.Trial, axis)); ok {
			positions = append(positions, position)
			if r.loss != failed {
				successes++
			}
		}
	}
	good := min(t.good(successes), successes)
	if choices := t.axes[axis].Choices(); choices > 0 {
		return model{t.histogram(positions[:good], choices), t.histogram(positions[good:], choices)}
	}
	return model{t.mixture(positions[:good]), t.mixture(positions[good:])}
}

func (m model) choose(rng *rand.Rand, candidates int) float64 {
	if m.good == nil {
		return rng.Float64()
	}
	best, bestRatio := 0.0, -1.0
	for range candidates {
		position := m.good.draw(rng)
		if ratio := m.good.at(position) / m.bad.at(position); ratio > bestRatio {
			best, bestRatio = position, ratio
		}
	}
	return best
}

// pick returns an index, with a chance in proportion to its weight.
func pick(rng *rand.Rand, weights []float64) int {
	total := 0.0
	for _, w := range weights {
		total += w
	}
	rest := rng.Float64() * total
	for i, w := range weights {
		rest -= w
		if rest < 0 {
			return i
		}
	}
	return len(weights) - 1
}

// histogram has a weight for each value of a list.
type histogram []float64

func (t *parzen) histogram(positions []float64, choices int) histogram {
	h := histogram(slices.Repeat([]float64{t.priorWeight}, choices))
	for _, position := range positions {
		h[int(position*float64(choices))]++
	}
	return h
}

func (h histogram) draw(rng *rand.Rand) float64 {
	return (float64(pick(rng, h)) + 0.5) / float64(len(h))
}

func (h histogram) at(position float64) float64 { return h[int(position*float64(len(h)))] }

// mixture is a sum of normal distributions, cut off at 0 and 1.
type mixture tpe.ParzenEstimator

func (t *parzen) mixture(positions []float64) *mixture {
	// goptuna pairs its centres with the wrong widths unless they come in order.
	slices.Sort(positions)
	return (*mixture)(tpe.NewParzenEstimator(positions, 0, 1, tpe.ParzenEstimatorParams{
		ConsiderPrior: true, PriorWeight: t.priorWeight, ConsiderMagicClip: true,
		Weights: func(n int) []float64 { return slices.Repeat([]float64{1}, n) },
	}))
}

// draw ends soon: every centre is within the interval, and no deviation is wider than it.
func (m *mixture) draw(rng *rand.Rand) float64 {
	for {
		i := pick(rng, m.Weights)
		if position := m.Mus[i] + m.Sigmas[i]*rng.NormFloat64(); position >= 0 && position <= 1 {
			return position
		}
	}
}

func (m *mixture) at(position float64) float64 {
	const negligible = 8 // deviations
	sum := math.SmallestNonzeroFloat64
	for i, centre := range m.Mus {
		if z := (position - centre) / m.Sigmas[i]; math.Abs(z) < negligible {
			sum += m.Weights[i] / m.Sigmas[i] * math.Exp(-z*z/2)
		}
	}
	return sum
}
