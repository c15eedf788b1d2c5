package search

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

var (
	seeds    = flag.Int("seeds", 5, "the `number` of searches behind each median")
	budget   = flag.Int("trials", 100, "the `number` of trials in each search")
	parallel = flag.Int("at-once", 3, "the `number` of trials that run at once")
)

// function is a standard test of optimisers, whose least value is 0.
type function struct {
	name       string
	dimensions int
	low, high  string
	at         func([]float64) float64
}

// The first three are moved off the centre, where CMA-ES starts.
var functions = []function{
	{"sphere", 5, "-3", "7", sphere},
	{"Ackley", 4, "-20", "40", ackley},
	{"Rosenbrock", 4, "-5", "10", rosenbrock},
	{"Branin", 2, "0", "15", branin},
}

func sphere(x []float64) (sum float64) {
	for _, v := range x {
		sum += v * v
	}
	return sum
}

func rosenbrock(x []float64) (sum float64) {
	for i := 1; i < len(x); i++ {
		sum += sphere([]float64{10 * (x[i] - x[i-1]*x[i-1]), 1 - x[i-1]})
	}
	return sum
}

func ackley(x []float64) float64 {
	n, waves := float64(len(x)), 0.0
	for _, v := range x {
		waves += math.Cos(2 * math.Pi * v)
	}
	return 20 + math.E - 20*math.Exp(-0.2*math.Sqrt(sphere(x)/n)) - math.Exp(waves/n)
}

func branin(x []float64) float64 {
	a := x[0] - 5
	valley := x[1] - 5.1/(4*math.Pi*math.Pi)*a*a + 5/math.Pi*a - 6
	return valley*valley + 10*(1-1/(8*math.Pi))*math.Cos(a) + 10 - 10/(8*math.Pi)
}

func (f function) run(algorithm string, seed uint64, trials, parallel int) run {
	var parameters []spec.Parameter
	for i := range f.dimensions {
		parameters = append(parameters, double(fmt.Sprint("x", i), f.low, f.high))
	}
	return run{spec: experiment(algorithm, parameters...), seed: seed, trials: trials, parallel: parallel, objective: metric(f.at)}
}

// medianBest returns the median, over the seeds, of the best objective of a search.
func medianBest(t *testing.T, r run) float64 {
	var bests []float64
	for seed := range *seeds {
		r.seed = uint64(seed)
		best := math.Inf(1)
		for _, trial := range r.do(t) {
			value, _ := trial.Objective.Float()
			best = min(best, value)
		}
		bests = append(bests, best)
	}
	slices.Sort(bests)
	return bests[len(bests)/2]
}

func TestModelsBeatRandomSearch(t *testing.T) {
	slow.Test(t)
	compare := func(name string, search func(algorithm string) run) {
		random, tpe, cmaes := medianBest(t, search("random")), medianBest(t, search("tpe")), medianBest(t, search("cmaes"))
		t.Logf("%-14s random %-8.3g tpe %-8.3g cmaes %.3g", name, random, tpe, cmaes)
		// The margin keeps a model that has learned nothing from winning by luck.
		if max(tpe, cmaes) > 0.75*random {
			t.Errorf("on %s, random search is not clearly the worst", name)
		}
	}
	for _, f := range functions {
		compare(fmt.Sprint(f.name, " ", f.dimensions), func(algorithm string) run { return f.run(algorithm, 0, *budget, *parallel) })
	}
	rate := double("rate", "1e-6", "1")
	rate.FeasibleSpace.Distribution = spec.LogUniform
	compare("mixed", func(algorithm string) run {
		return run{
			spec: experiment(algorithm, rate, whole("layers", "1", "20"), list("kind", "3", "1", "4", "0", "2")), trials: *budget, parallel: *parallel,
			objective: metric(func(x []float64) float64 { return sphere([]float64{math.Log10(x[0]) + 4, (x[1] - 6) / 3}) + x[2] }),
		}
	})
}
