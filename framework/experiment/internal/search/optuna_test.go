package search

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	python = flag.String("optuna", "", "a Python `program` that has Optuna and cmaes, with which to run the benchmark")
	cache  = flag.String("optuna-cache", "", "a `directory` in which to keep Optuna's results between runs")
)

// evaluation is a trial. Seen is what the algorithm was told, which is Truth with noise.
type evaluation struct {
	X           []float64
	Truth, Seen float64
}

// searches has the trials of each seed, in the order in which they were made.
type searches [][]evaluation

func ourSearches(t *testing.T, f function, algorithm string) (all searches) {
	for seed := range uint64(*seeds) {
		r, luck := f.run(algorithm, seed, *budget, *parallel), rand.New(rand.NewPCG(seed, 9))
		r.objective = metric(func(x []float64) float64 { return f.at(x) + f.noise*luck.NormFloat64() })
		var search []evaluation
		for _, trial := range r.do(t) {
			seen, _ := trial.Objective.Float()
			search = append(search, evaluation{Truth: f.at(numbers(trial.ParameterAssignments)), Seen: seen})
		}
		all = append(all, search)
	}
	return all
}

func optunaSearches(t *testing.T, f function, sampler string) (all searches) {
	file := filepath.Join(cmp.Or(*cache, t.TempDir()), fmt.Sprintf("%s-%s-%d-%d-%d.json", f.name, sampler, *seeds, *budget, *parallel))
	output, err := os.ReadFile(file)
	if err != nil {
		parameters, _ := json.Marshal(f.parameters)
		command := exec.Command(*python, "testdata/run_optuna.py", f.name, sampler,
			fmt.Sprint(*seeds), fmt.Sprint(*budget), fmt.Sprint(*parallel), fmt.Sprint(f.noise), string(parameters))
		command.Stderr = os.Stderr
		if output, err = command.Output(); err == nil {
			err = os.WriteFile(file, output, 0o600)
		}
	}
	if err := cmp.Or(err, json.Unmarshal(output, &all)); err != nil {
		t.Fatal(err)
	}
	for _, e := range slices.Concat(all...) {
		if math.Abs(f.at(e.X)-e.Truth) > 1e-9*(1+e.Truth) {
			t.Fatalf("%s at %v is %v in Go and %v in Python", f.name, e.X, f.at(e.X), e.Truth)
		}
	}
	return all
}

// after returns, in order, the true value of the trial that each search takes for its best after so many.
func (s searches) after(trials int) (bests []float64) {
	for _, search := range s {
		bests = append(bests, slices.MinFunc(search[:trials], func(a, b evaluation) int { return cmp.Compare(a.Seen, b.Seen) }).Truth)
	}
	slices.Sort(bests)
	return bests
}

func (s searches) median(trials int) float64 {
	bests := s.after(trials)
	return (bests[(len(bests)-1)/2] + bests[len(bests)/2]) / 2
}

// trialsToReach returns after how many trials the median is first as good as a value, or one more than there are.
func (s searches) trialsToReach(value float64) int {
	trials := 1
	for trials <= len(s[0]) && s.median(trials) > value {
		trials++
	}
	return trials
}

// worseBy is the z of Mann and Whitney's test. Above 0, a tends to be greater than b.
func worseBy(a, b []float64) float64 {
	lead := 0
	for _, x := range a {
		for _, y := range b {
			lead += cmp.Compare(x, y)
		}
	}
	n, m := float64(len(a)), float64(len(b))
	return float64(lead) / 2 / math.Sqrt(n*m*(n+m+1)/12)
}

// TestBesideOptuna prints the manual's table, and fails where a target is missed.
func TestBesideOptuna(t *testing.T) {
	if *python == "" {
		t.Skip("it needs -optuna")
	}
	// With 32 comparisons, chance alone exceeds this in one run of twenty.
	const beyondNoise = 2.95
	functions, halved := slices.Concat(tunedOn, heldOut), 0
	var table strings.Builder
	for _, f := range functions {
		tpe, cmaes := ourSearches(t, f, "tpe"), ourSearches(t, f, "cmaes")
		theirTPE, theirCMAES := optunaSearches(t, f, "TPESampler"), optunaSearches(t, f, "CmaEsSampler")
		bayesian := ourSearches(t, f, "bayesianoptimization")
		columns := []searches{ourSearches(t, f, "random"), ourSearches(t, f, "sobol"), tpe, theirTPE, cmaes, theirCMAES, bayesian}
		needed := bayesian.trialsToReach(theirTPE.median(*budget))
		if needed <= *budget/2 {
			halved++
		}
		for _, trials := range []int{*budget * 3 / 10, *budget} {
			fmt.Fprintf(&table, "| %s (%d) | %d |", f.name, len(f.parameters), trials)
			for _, column := range columns {
				fmt.Fprintf(&table, " %.3g |", column.median(trials))
			}
			if trials == *budget && needed > trials {
				fmt.Fprintf(&table, " over %d", trials)
			} else if trials == *budget {
				fmt.Fprintf(&table, " %d", needed)
			}
			table.WriteString(" |\n")
			byTPE, byCMAES := worseBy(tpe.after(trials), theirTPE.after(trials)), worseBy(cmaes.after(trials), theirCMAES.after(trials))
			t.Logf("%s, %d trials: z is %.1f for tpe and %.1f for cmaes", f.name, trials, byTPE, byCMAES)
			if max(byTPE, byCMAES) > beyondNoise {
				t.Error("that is worse than Optuna")
			}
		}
	}
	t.Logf("random, sobol, tpe, Optuna's, cmaes, Optuna's, bayesianoptimization, and the trials that it needs to match Optuna's TPE:\n%s", &table)
	if 2*halved <= len(functions) {
		t.Errorf("bayesianoptimization needs at most half of Optuna's trials on only %d of %d functions", halved, len(functions))
	}
}
