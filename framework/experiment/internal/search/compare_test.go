package search

import (
	"flag"
	"math"
	"slices"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

var (
	seeds    = flag.Int("seeds", 5, "the `number` of searches behind each median")
	budget   = flag.Int("trials", 100, "the `number` of trials in each search")
	parallel = flag.Int("at-once", 3, "the `number` of trials that run at once")
)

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
	for _, f := range tunedOn {
		random := medianBest(t, f.run("random", 0, *budget, *parallel))
		for algorithm, trials := range map[string]int{"tpe": *budget, "cmaes": *budget, "bayesianoptimization": *budget / 3} {
			// The margin keeps a model that has learned nothing from winning by luck.
			if best := medianBest(t, f.run(algorithm, 0, trials, *parallel)); best > 0.75*random {
				t.Errorf("on %s, %s has %.3g after %d trials, and random search %.3g after %d", f.name, algorithm, best, trials, random, *budget)
			}
		}
	}
}
