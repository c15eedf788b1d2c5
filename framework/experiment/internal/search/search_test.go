package search

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func double(name, low, high string) spec.Parameter {
	return spec.Parameter{Name: name, ParameterType: spec.ParameterDouble, FeasibleSpace: spec.FeasibleSpace{Min: low, Max: high}}
}

func whole(name, low, high string) spec.Parameter {
	return spec.Parameter{Name: name, ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: low, Max: high}}
}

func list(name string, values ...string) spec.Parameter {
	return spec.Parameter{Name: name, ParameterType: spec.ParameterCategorical, FeasibleSpace: spec.FeasibleSpace{List: values}}
}

// experiment takes an algorithm as "name setting=value ...".
func experiment(algorithm string, parameters ...spec.Parameter) *spec.ExperimentSpec {
	words := strings.Fields(algorithm)
	s := &spec.ExperimentSpec{
		Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"},
		Algorithm: spec.Algorithm{AlgorithmName: words[0]}, Parameters: parameters,
	}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		s.Algorithm.AlgorithmSettings = append(s.Algorithm.AlgorithmSettings, spec.AlgorithmSetting{Name: name, Value: value})
	}
	return s
}

func newSearch(t testing.TB, s *spec.ExperimentSpec, seed uint64) *Search {
	t.Helper()
	search, err := New(s, seed)
	if err != nil {
		t.Fatal(err)
	}
	return search
}

// run is a search whose trials finish in a shuffled order.
type run struct {
	spec             *spec.ExperimentSpec
	seed             uint64
	trials, parallel int
	objective        func(x []float64) spec.MetricValue
	// before, if set, is called before each suggestion, and may replace the Search.
	before func(*Search, []spec.Trial) *Search
}

// An objective function may return these, or "" for a failure, in place of a number.
const lostAgent, killed, stoppedAtNaN spec.MetricValue = "lost", "killed", "stopped"

func numbers(assignments []spec.ParameterAssignment) []float64 {
	x := make([]float64, len(assignments))
	for i, a := range assignments {
		x[i], _ = strconv.ParseFloat(a.Value, 64)
	}
	return x
}

func metric(f func([]float64) float64) func([]float64) spec.MetricValue {
	return func(x []float64) spec.MetricValue { return spec.MetricValue(fmt.Sprint(f(x))) }
}

func (r run) do(t testing.TB) (trials []spec.Trial) {
	t.Helper()
	search, order := newSearch(t, r.spec, r.seed), rand.New(rand.NewPCG(1, 2))
	var running []int
	for finished := 0; finished < r.trials; {
		for len(running) < r.parallel && len(trials) < r.trials {
			if r.before != nil {
				search = r.before(search, trials)
			}
			assignments, err := search.Suggest(trials, finished)
			if err != nil {
				t.Fatal(err)
			}
			running = append(running, len(trials))
			trials = append(trials, spec.Trial{Number: len(trials) + 1, ParameterAssignments: assignments, FinishedBefore: finished})
		}
		// One of the three oldest ends.
		i := order.IntN(min(len(running), 3))
		trial := &trials[running[i]]
		running, finished = slices.Delete(running, i, i+1), finished+1
		trial.FinishOrder, trial.Objective = finished, r.objective(numbers(trial.ParameterAssignments))
		switch trial.Objective {
		case "":
			trial.State = spec.TrialFailed
		case "NaN":
			trial.State, trial.Objective = spec.TrialMetricsUnavailable, ""
		case stoppedAtNaN:
			trial.State, trial.Objective = spec.TrialEarlyStopped, ""
		case lostAgent:
			trial.State, trial.Objective, trial.Blameless = spec.TrialFailed, "", true
		case killed:
			trial.State, trial.Objective = spec.TrialKilled, ""
		}
	}
	return trials
}

func assigned(trials []spec.Trial) (lines []string) {
	for _, trial := range trials {
		var values []string
		for _, a := range trial.ParameterAssignments {
			values = append(values, a.Value)
		}
		lines = append(lines, strings.Join(values, " "))
	}
	return lines
}

func mixed(algorithm string) run {
	return run{
		spec: experiment(algorithm, double("x", "-5", "5"), whole("n", "-20", "20"), list("c", "0", "1", "2")), seed: 7, trials: 50, parallel: 4,
		objective: func(x []float64) spec.MetricValue {
			if int(x[1])%5 == 0 {
				return "" // it failed
			}
			return metric(sphere)(x)
		},
	}
}

func TestASearchDependsOnlyOnSeedAndResults(t *testing.T) {
	for _, algorithm := range []string{"random", "sobol", "tpe", "cmaes", "bayesianoptimization"} {
		t.Run(algorithm, func(t *testing.T) {
			r := mixed(algorithm)
			if algorithm == "bayesianoptimization" {
				r.trials = 22
			}
			want := assigned(r.do(t))
			for name, before := range map[string]func(*Search, []spec.Trial) *Search{
				"a restart before each trial": func(*Search, []spec.Trial) *Search { return newSearch(t, r.spec, r.seed) },
				"suggestions that were dropped": func(s *Search, trials []spec.Trial) *Search {
					other := slices.Clone(trials)
					if n := len(other); n%7 == 1 {
						other[0].Objective = "1e6"
					}
					if _, err := s.Suggest(other, len(other)); err != nil {
						t.Fatal(err)
					}
					return s
				},
			} {
				again := r
				again.before = before
				if diff := cmp.Diff(want, assigned(again.do(t))); diff != "" {
					t.Errorf("with %s: %s", name, diff)
				}
			}
			if r.seed++; slices.Equal(want, assigned(r.do(t))) {
				t.Error("another seed gives the same trials")
			}
			r.spec = mixed(algorithm + " random_state=7").spec
			if !slices.Equal(want, assigned(r.do(t))) {
				t.Error("random_state does not take the place of the seed")
			}
		})
	}
}

func TestCMAESLearnsManyParametersThroughRestarts(t *testing.T) {
	r := function{parameters: box(21, "-2", "8"), at: sphere}.run("cmaes", 1, 400, 3)
	trials := r.do(t)
	if first, last := sphere(numbers(trials[0].ParameterAssignments)), sphere(numbers(trials[399].ParameterAssignments)); last > first/4 {
		t.Errorf("the loss went from %v to %v", first, last)
	}
	got, err := newSearch(t, r.spec, r.seed).Suggest(trials[:399], trials[399].FinishedBefore)
	if want := trials[399].ParameterAssignments; err != nil || !slices.Equal(got, want) {
		t.Errorf("after a restart it suggests %v, %v; want %v", got, err, want)
	}
}

func TestMaximisingMirrorsMinimising(t *testing.T) {
	for _, algorithm := range []string{"tpe", "cmaes", "bayesianoptimization"} {
		r := mixed(algorithm)
		r.objective, r.trials = metric(sphere), 30
		want := assigned(r.do(t))
		r.spec.Objective.Type, r.objective = spec.Maximize, metric(func(x []float64) float64 { return -sphere(x) })
		if diff := cmp.Diff(want, assigned(r.do(t))); diff != "" {
			t.Errorf("%s: %s", algorithm, diff)
		}
	}
}

func TestTrialsThatWereLostOrKilledTeachNothing(t *testing.T) {
	for _, algorithm := range []string{"tpe", "cmaes"} {
		suggestions := func(objective func([]float64) spec.MetricValue) []string {
			r := mixed(algorithm)
			r.objective = objective
			return assigned(r.do(t))
		}
		untaught := mixed(algorithm)
		untaught.parallel = untaught.trials
		want := assigned(untaught.do(t))
		for _, value := range []spec.MetricValue{lostAgent, killed} {
			if !slices.Equal(want, suggestions(func([]float64) spec.MetricValue { return value })) {
				t.Errorf("%s learns from %q", algorithm, value)
			}
		}
		if slices.Equal(want, suggestions(metric(sphere))) {
			t.Errorf("%s learns nothing from numbers", algorithm)
		}
	}
}

func TestEachSettingChangesTheSearch(t *testing.T) {
	for _, algorithm := range []string{
		"tpe gamma=0.9", "tpe prior_weight=20", "tpe n_EI_candidates=3", "tpe n_ei_candidates=3", "tpe n_startup_trials=2", "cmaes sigma=0.1",
		"bayesianoptimization n_initial_points=0", "bayesianoptimization acq_func=PI", "bayesianoptimization acq_func=LCB", "bayesianoptimization acq_optimizer=sampling",
	} {
		plain, set := mixed(strings.Fields(algorithm)[0]), mixed(algorithm)
		plain.trials, set.trials = 25, 25
		if slices.Equal(assigned(plain.do(t)), assigned(set.do(t))) {
			t.Errorf("%s changes nothing", algorithm)
		}
	}
}

func TestCMAESGoesOnAfterItHasConverged(t *testing.T) {
	slow.Test(t)
	seen := map[string]string{}
	for _, strategy := range []string{"none", "ipop", "bipop"} {
		r := run{
			spec:   experiment("cmaes restart_strategy="+strategy, whole("a", "0", "800"), whole("b", "0", "800")),
			trials: 700, parallel: 1, objective: func([]float64) spec.MetricValue { return "0" },
		}
		trials := r.do(t)
		all := strings.Join(assigned(trials), ",")
		if other, twice := seen[all]; twice {
			t.Errorf("%s acts as %s", strategy, other)
		}
		seen[all] = strategy
		last, err := newSearch(t, r.spec, 0).Suggest(trials[:699], 699)
		if err != nil || !slices.Equal(last, trials[699].ParameterAssignments) {
			t.Errorf("%s: a replay gives %v, %v, not %v", strategy, last, err, trials[699].ParameterAssignments)
		}
	}
}

func TestCMAESDrawsOnceForATrialOfManyParameters(t *testing.T) {
	slow.Test(t)
	const dimensions, trials = 200, 30
	var parameters []spec.Parameter
	for i := range dimensions {
		parameters = append(parameters, double(fmt.Sprint("x", i), "0", "1"))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run{spec: experiment("cmaes sigma=0.3", parameters...), trials: trials, parallel: 1, objective: metric(sphere)}.do(t)
	runtime.ReadMemStats(&after)
	// Each draw of the optimizer's multiplies matrices, and allocates the product.
	if matrices := (after.TotalAlloc - before.TotalAlloc) / (8 * dimensions * dimensions); matrices > 10*trials {
		t.Errorf("%d trials took the memory of %d matrices", trials, matrices)
	}
}

func TestAwkwardObjectivesBreakNoAlgorithm(t *testing.T) {
	slow.Test(t)
	for name, objective := range map[string]func([]float64) spec.MetricValue{
		"best in a corner": metric(func(x []float64) float64 { return x[0] + x[1] }),
		"infinite":         func(x []float64) spec.MetricValue { return []spec.MetricValue{"Inf", "-Inf", "1e308"}[int(x[1])%3] },
	} {
		for algorithm, trials := range map[string]int{"tpe": 60, "cmaes": 600, "bayesianoptimization": 30} {
			r := run{spec: experiment(algorithm, double("x", "0", "1e-9"), whole("n", "0", "4")), trials: trials, parallel: 2, objective: objective}
			for _, trial := range r.do(t) {
				if x := numbers(trial.ParameterAssignments); !(x[0] >= 0 && x[0] <= 1e-9 && x[1] >= 0 && x[1] <= 4) {
					t.Fatalf("%s, %s: %v is out of bounds", algorithm, name, trial.ParameterAssignments)
				}
			}
		}
	}
}

func TestNoAlgorithmRepeatsATrialAndEachUsesUpAFiniteSpace(t *testing.T) {
	rate := logarithmic("rate", "0.1", "0.5")
	rate.FeasibleSpace.Step = "0.2"
	for _, algorithm := range Names() {
		s := experiment(algorithm, whole("a", "0", "4"), rate, list("b", "0", "1"), double("fixed", "2", "2"))
		trials := run{spec: s, trials: 30, parallel: 3, objective: mixed(algorithm).objective}.do(t)
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(assigned(trials))))); distinct != 30 {
			t.Errorf("%s: %d of 30 trials differ", algorithm, distinct)
		}
		if _, err := newSearch(t, s, 0).Suggest(trials, 30); !errors.Is(err, ErrExhausted) {
			t.Errorf("%s, after the last combination: %v", algorithm, err)
		}

		// The first release could repeat itself.
		last := trials[29].ParameterAssignments
		trials[29].ParameterAssignments = trials[0].ParameterAssignments
		if got, err := newSearch(t, s, 0).Suggest(trials, 30); !slices.Equal(got, last) {
			t.Errorf("%s gives %v, %v, and only %v is left", algorithm, got, err, last)
		}
	}
}

func TestSobolPutsOneTrialInEachPartOfEachRange(t *testing.T) {
	const parts = 32
	trials := run{spec: experiment("sobol", box(6, "0", "32")...), seed: 3, trials: parts, parallel: 3, objective: metric(sphere)}.do(t)
	for axis := range 6 {
		filled := map[int]bool{}
		for _, trial := range trials {
			filled[int(numbers(trial.ParameterAssignments)[axis])] = true
		}
		if len(filled) != parts {
			t.Errorf("%d of the %d parts of axis %d have a trial", len(filled), parts, axis)
		}
	}
}

func TestBayesianTrialsThatStartTogetherSpreadOut(t *testing.T) {
	s := experiment("bayesianoptimization", unitSquare...)
	trials := run{spec: s, trials: 10, parallel: 1, objective: metric(func(x []float64) float64 { return math.Sin(9*x[0]) * math.Cos(7*x[1]) })}.do(t)
	search := newSearch(t, s, 0)
	for range 5 {
		next, err := search.Suggest(trials, 10)
		if err != nil {
			t.Fatal(err)
		}
		for _, running := range trials[10:] {
			if distanceFrom(numbers(running.ParameterAssignments)...)(numbers(next)) < 0.02*0.02 {
				t.Errorf("%v is next to %v, which still runs", next, running.ParameterAssignments)
			}
		}
		trials = append(trials, spec.Trial{Number: len(trials) + 1, ParameterAssignments: next})
	}
}

func TestATrialThatWasStoppedRanksByWhereItWouldHaveEnded(t *testing.T) {
	trials := []spec.Trial{
		{State: spec.TrialEarlyStopped, Objective: "0", Rungs: []spec.MetricValue{"19"}},
		{State: spec.TrialEarlyStopped, Objective: "7", Rungs: []spec.MetricValue{"10", "7"}},
		{State: spec.TrialSucceeded, Objective: "1", Rungs: []spec.MetricValue{"11", "5"}},
		{State: spec.TrialSucceeded, Objective: "4", Rungs: []spec.MetricValue{"12", "6"}},
		{State: spec.TrialEarlyStopped, Objective: "2", Rungs: []spec.MetricValue{"NaN"}},
	}
	for i := range trials {
		trials[i].Number, trials[i].FinishOrder = i+1, i+1
	}
	p, got := problem{objective: spec.Objective{Type: spec.Minimize}, known: len(trials)}, ""
	for _, r := range p.rank(trials) {
		got += fmt.Sprint(r.Number, "=", r.loss, " ")
	}
	if want := "3=1 2=3 4=4 1=9 5=+Inf "; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestGrid(t *testing.T) {
	rate := double("rate", "0.1", "0.35")
	rate.FeasibleSpace.Step = "0.1"
	s := experiment("grid", rate, list("c", "b", "a"))
	trials := run{spec: s, trials: 6, parallel: 2, objective: metric(sphere)}.do(t)
	if diff := cmp.Diff([]string{"0.1 b", "0.1 a", "0.2 b", "0.2 a", "0.3 b", "0.3 a"}, assigned(trials)); diff != "" {
		t.Error(diff)
	}
	if _, err := newSearch(t, s, 0).Suggest(trials, 6); !errors.Is(err, ErrExhausted) {
		t.Errorf("after the last combination: %v", err)
	}

	huge := experiment("grid", whole("a", "0", "1e19"), whole("b", "-1e19", "1e19"), whole("c", "1", "2"))
	got := assigned(run{spec: huge, trials: 3, parallel: 1, objective: metric(sphere)}.do(t))
	if diff := cmp.Diff([]string{"0 -10000000000000000000 1", "0 -10000000000000000000 2", "0 -9999999999999999999 1"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestRefusals(t *testing.T) {
	x, y := double("x", "0", "1"), double("y", "0", "1")
	for want, s := range map[string]*spec.ExperimentSpec{
		`"anneal" is not supported; the algorithms are bayesianoptimization, cmaes, grid, random, sobol, tpe`: experiment("anneal", x),
		`"hyperband" is not supported; the nearest is random with earlyStopping.algorithmName: asha`:          experiment("hyperband", x),
		`"pbt" is not supported; the nearest is bayesianoptimization with`:                                    experiment("pbt", x),
		`"darts" is not supported; there is no architecture search`:                                           experiment("darts", x),
		`base_estimator must be GP, not "RF"`:                                                                 experiment("bayesianoptimization base_estimator=RF", x),
		`algorithmSettings[1].name: "sigma" is not a setting of random; it has random_state`:                  experiment("random random_state=1 sigma=1", x),
		`algorithmSettings[0].value: random_state must be a whole number, 0 or more, not "-1"`:                experiment("random random_state=-1", x),
		`gamma must be a number above 0 and below 1, not "NaN"`:                                               experiment("tpe gamma=NaN", x),
		`n_EI_candidates must be a whole number from 1 to 10000, not "0"`:                                     experiment("tpe n_EI_candidates=0", x),
		`algorithmSettings[1].name: n_EI_candidates is given twice`:                                           experiment("tpe n_EI_candidates=1 n_ei_candidates=2", x),
		`restart_strategy must be one of none, ipop, bipop, not "often"`:                                      experiment("cmaes restart_strategy=often", x, y),
		`algorithmName: cmaes needs at least two`:                                                             experiment("cmaes", x, whole("n", "3", "3"), list("c", "a", "b")),
		`spec.parameters[1].feasibleSpace.step: is missing; grid needs`:                                       experiment("grid", list("c", "a"), y),
		`spec.parameters[0].feasibleSpace.min: "a" is not a number`:                                           experiment("random", double("x", "a", "1")),
	} {
		_, err := New(s, 0)
		if _, ok := errors.AsType[*spec.FieldError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// BenchmarkSuggest times one suggestion over ten parameters after 1,000 trials, in a running search and just after a restart.
func BenchmarkSuggest(b *testing.B) {
	for _, algorithm := range []string{"random", "sobol", "tpe", "cmaes", "bayesianoptimization"} {
		f := function{parameters: box(10, "-5", "5"), at: sphere}
		r := f.run(algorithm, 1, 1000, 3)
		if algorithm == "tpe" || algorithm == "bayesianoptimization" {
			r = f.run("random", 1, 1000, 3)
		}
		trials, s := r.do(b), f.run(algorithm, 1, 0, 0).spec
		for _, when := range []string{"running", "restarted"} {
			b.Run(algorithm+"/"+when, func(b *testing.B) {
				search := newSearch(b, s, 1)
				suggest := func() {
					if _, err := search.Suggest(trials, len(trials)); err != nil {
						b.Fatal(err)
					}
				}
				suggest()
				for b.Loop() {
					if when == "restarted" {
						search = newSearch(b, s, 1)
					}
					suggest()
				}
			})
		}
	}
}
