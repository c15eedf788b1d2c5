package search

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// minefield is a search in which some values always fail.
type minefield struct {
	name       string
	parameters []spec.Parameter
	fails      func(x []float64) bool
	loss       func(x []float64) float64
	// failure is what such a trial gives.
	failure spec.MetricValue
}

var (
	unitSquare = []spec.Parameter{double("x", "0", "1"), double("y", "0", "1")}
	batchSizes = list("b", "32", "64", "128", "256")
)

func distanceFrom(centre ...float64) func([]float64) float64 {
	return func(x []float64) (sum float64) {
		for i, c := range centre {
			sum += (x[i] - c) * (x[i] - c)
		}
		return sum
	}
}

var minefields = []minefield{
	{"one value of four", append(slices.Clone(unitSquare), batchSizes), func(x []float64) bool { return x[2] == 256 },
		func(x []float64) float64 { return distanceFrom(.5, .3)(x) + x[2]/1e4 }, ""},
	{"three values of four", append(slices.Clone(unitSquare), batchSizes), func(x []float64) bool { return x[2] != 64 }, distanceFrom(.5, .3), ""},
	{"a pair of values", append(slices.Clone(unitSquare), list("a", "0", "1"), list("b", "0", "1")),
		func(x []float64) bool { return x[2]+x[3] == 2 }, func(x []float64) float64 { return distanceFrom(.5, .3)(x) + (2-x[2]-x[3])/20 }, ""},
	{"the end of a range", unitSquare, func(x []float64) bool { return x[0] > .6 }, distanceFrom(.3, .7), "NaN"},
	{"just past the best", unitSquare, func(x []float64) bool { return x[0] > .6 }, distanceFrom(.9, .7), stoppedAtNaN},
	{"all but a corner", unitSquare, func(x []float64) bool { return x[0] > .35 || x[1] > .5 }, distanceFrom(.1, .2), ""},
	{"a product", []spec.Parameter{whole("width", "1", "16"), whole("depth", "1", "16"), double("x", "0", "1")},
		func(x []float64) bool { return x[0]*x[1] > 64 }, func(x []float64) float64 { return 1/x[0] + 1/x[1] + x[2] }, ""},
	{"one range of six", []spec.Parameter{
		double("a", "0", "1"), double("b", "0", "1"), double("c", "0", "1"), double("d", "0", "1"), double("e", "0", "1"), double("f", "0", "1"),
	}, func(x []float64) bool { return x[0] > .5 }, distanceFrom(.4, .2, .7, .3, .6, .8), ""},
}

// survey returns the mean number of failures of a search, and the median of its best loss.
func survey(t *testing.T, r run, seeds int) (failures, best float64) {
	var bests []float64
	for seed := range seeds {
		r.seed, best = uint64(seed), math.Inf(1)
		for _, trial := range r.do(t) {
			if value, ok := trial.Objective.Float(); ok {
				best = min(best, value)
			} else {
				failures++
			}
		}
		bests = append(bests, best)
	}
	slices.Sort(bests)
	return failures / float64(seeds), bests[len(bests)/2]
}

func (m minefield) run(algorithm string) run {
	return run{spec: experiment(algorithm, m.parameters...), trials: *budget, parallel: *parallel, objective: func(x []float64) spec.MetricValue {
		if m.fails(x) {
			return m.failure
		}
		return metric(m.loss)(x)
	}}
}

func TestModelsSteerAwayFromFailures(t *testing.T) {
	slow.Test(t)
	for _, m := range minefields {
		byChance, bestByChance := survey(t, m.run("random"), *seeds)
		t.Logf("%-20s %-6s %5.1f fail, best %.3g", m.name, "random", byChance, bestByChance)
		for _, algorithm := range []string{"tpe", "cmaes"} {
			failures, best := survey(t, m.run(algorithm), *seeds)
			t.Logf("%-20s %-6s %5.1f fail, best %.3g", m.name, algorithm, failures, best)
			if failures > 0.75*byChance || best > bestByChance {
				t.Errorf("where %s fails, %s does not clearly beat random search", m.name, algorithm)
			}
		}
	}
}

// Its searches are slow, so they are half as long and a fifth as many.
func TestBayesianSearchSteersAwayFromFailures(t *testing.T) {
	slow.Test(t)
	for _, m := range minefields {
		random, bayesian := m.run("random"), m.run("bayesianoptimization")
		random.trials, bayesian.trials = *budget/2, *budget/2
		byChance, bestByChance := survey(t, random, *seeds)
		failures, best := survey(t, bayesian, max(1, *seeds/5))
		t.Logf("%-20s %5.1f fail, best %.3g; by chance %5.1f and %.3g", m.name, failures, best, byChance, bestByChance)
		if failures > 0.8*byChance || best > bestByChance {
			t.Errorf("where %s fails, it does not clearly beat random search", m.name)
		}
	}
}

func TestFailuresThatStrikeAtRandomDoNotMislead(t *testing.T) {
	slow.Test(t)
	for _, failure := range []spec.MetricValue{lostAgent, ""} {
		flaky := func(algorithm string) run {
			r, luck := tunedOn[0].run(algorithm, 0, *budget, *parallel), rand.New(rand.NewPCG(3, 4))
			r.objective = func(x []float64) spec.MetricValue {
				if luck.IntN(5) == 0 {
					return failure
				}
				return metric(sphere)(x)
			}
			return r
		}
		_, byChance := survey(t, flaky("random"), *seeds)
		for algorithm, seeds := range map[string]int{"tpe": *seeds, "cmaes": *seeds, "bayesianoptimization": max(1, *seeds/5)} {
			_, best := survey(t, flaky(algorithm), seeds)
			t.Logf("one in five %-6q %-6s best %.3g, by chance %.3g", failure, algorithm, best, byChance)
			if best > 0.5*byChance {
				t.Errorf("%s is misled", algorithm)
			}
		}
	}
}
