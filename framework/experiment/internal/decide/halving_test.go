package decide

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/experiment/internal/search"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

var seeds = flag.Int("seeds", 3, "the `number` of searches over simulated learning curves")

func square(x float64) float64 { return x * x }

// learningCurve returns the losses of a training run. Curves cross: a high rate begins well, and a large model ends well.
func learningCurve(t *spec.Trial, steps int, noise float64, seed uint64) (losses []spec.MetricValue) {
	number := func(name string) float64 { x, _ := strconv.ParseFloat(t.Assignment(name), 64); return x }
	rate, size, dropout := number("rate"), number("size"), number("dropout")
	final := 0.3 + 0.8*square(rate-0.6) + 0.15*square(1-size) + 0.4*square(dropout-0.3)
	speed := 12 * math.Exp(rate-0.6-0.4*size-0.3*dropout)
	luck := rand.New(rand.NewPCG(seed, uint64(t.Number)))
	for step := 1; step <= steps; step++ {
		loss := final + (2.3-final)/square(1+speed*float64(step)/float64(steps))
		losses = append(losses, spec.MetricValue(fmt.Sprintf("%.5f", loss*(1+noise*luck.NormFloat64()))))
	}
	return losses
}

// train runs an Experiment of 100 trials, three at a time. It returns the best trial's loss without noise, and the steps of all the trials.
func train(t *testing.T, algorithm string, rule *spec.Algorithm, steps int, seed uint64) (best float64, used int) {
	e := &spec.Experiment{Spec: spec.ExperimentSpec{
		Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"},
		Algorithm: spec.Algorithm{AlgorithmName: algorithm}, EarlyStopping: rule, MaxTrialCount: new(100),
	}}
	for _, name := range []string{"rate", "size", "dropout"} {
		e.Spec.Parameters = append(e.Spec.Parameters, spec.Parameter{Name: name, ParameterType: spec.ParameterDouble, FeasibleSpace: spec.FeasibleSpace{Min: "0", Max: "1"}})
	}
	e.SetDefaults()
	searcher, err := search.New(&e.Spec, seed)
	if err != nil {
		t.Fatal(err)
	}
	state, views, curves := New(e, Memo{}, nil), map[int]View{}, map[int][]spec.MetricValue{}
	var trials []spec.Trial
	for now := time.Unix(1e9, 0); !e.Status.Finished(); now = now.Add(time.Second) {
		out := state.Step(Input{Now: now, Views: views})
		for out.Wanted != nil {
			trials = trials[:0]
			for _, trial := range state.Trials {
				trials = append(trials, trial.Trial)
			}
			p := &Proposal{Trial: *out.Wanted, Launch: &store.Submission{Object: &spec.Framework{}}}
			if p.Trial.ParameterAssignments, err = searcher.Suggest(trials, p.Trial.FinishedBefore); err != nil {
				t.Fatal(err)
			}
			curves[p.Trial.Number] = learningCurve(&p.Trial, steps, 0.01, seed)
			out = state.Step(Input{Now: now, Proposal: p})
		}
		for _, number := range state.Unfinished {
			// A trial takes one more step before a stop reaches it.
			done := len(views[number].Reports)
			views[number] = viewAfter(curves[number][:done+1], steps, state.Trials[number-1].Stopping != "")
			used++
		}
	}
	winner := spec.Trial{ParameterAssignments: e.Status.CurrentOptimalTrial.ParameterAssignments}
	best, _ = learningCurve(&winner, steps, 0, seed)[steps-1].Float()
	return best, used
}

func viewAfter(losses []spec.MetricValue, steps int, stopped bool) View {
	// The losses have one digit before the point, so they sort as text.
	metric := spec.Metric{Name: "loss", Min: slices.Min(losses), Count: len(losses)}
	v := View{Framework: &spec.Framework{}, Reports: reportsOf(losses...), Metrics: &spec.MetricsStatus{
		State: spec.MetricsCollected, Attempts: []spec.AttemptMetrics{{Metrics: []spec.Metric{metric}}},
	}}
	status := &v.Framework.Status
	status.State, status.AttemptStatus.RunTime = spec.StateAttemptRunning, time.Unix(1e9, 0)
	if len(losses) == steps {
		status.State, status.AttemptStatus.CompletionStatus = spec.StateCompleted, &spec.CompletionStatus{Type: spec.CompletionType{Name: spec.TypeSucceeded}}
	} else if stopped {
		status.State, status.AttemptStatus.CompletionStatus = spec.StateCompleted, &spec.CompletionStatus{Code: spec.CodeStopped, Type: spec.CompletionType{Name: spec.TypeFailed}}
	}
	return v
}

func TestASHASavesStepsAndKeepsTheBest(t *testing.T) {
	slow.Test(t)
	const steps = 50
	median := func(values []float64) float64 {
		slices.Sort(values)
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	// tpe and cmaes drift towards trials that begin well, and so lose more.
	tolerated := map[string]float64{"random": 2, "sobol": 2, "bayesianoptimization": 2, "tpe": 6, "cmaes": 6}
	for _, algorithm := range slices.Sorted(maps.Keys(tolerated)) {
		var shares, excesses []float64
		for seed := range uint64(*seeds) {
			whole, all := train(t, algorithm, nil, steps, seed)
			best, used := train(t, algorithm, &spec.Algorithm{AlgorithmName: "asha"}, steps, seed)
			shares, excesses = append(shares, 100*float64(used)/float64(all)), append(excesses, 100*(best/whole-1))
		}
		t.Logf("%s: %.0f%% of the steps (at most %.0f%%), and a best loss that is %.1f%% higher (at most %.1f%%)",
			algorithm, median(shares), slices.Max(shares), median(excesses), slices.Max(excesses))
		if median(shares) > 40 || median(excesses) > tolerated[algorithm] {
			t.Errorf("that is beyond 40%% of the steps, or %v%% of the loss", tolerated[algorithm])
		}
	}
}
