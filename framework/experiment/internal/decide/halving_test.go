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

var seeds = flag.Int("seeds", 7, "the `number` of searches over simulated learning curves")

func square(x float64) float64 { return x * x }

// curve is the loss of a training run when a part of it is done.
type curve func(rate, size, dropout, done float64) float64

// crossing curves begin well with a high rate, and end well with a large model.
func crossing(rate, size, dropout, done float64) float64 {
	final := 0.3 + 0.8*square(rate-0.6) + 0.15*square(1-size) + 0.4*square(dropout-0.3)
	speed := 12 * math.Exp(rate-0.6-0.4*size-0.3*dropout)
	return final + (2.3-final)/square(1+speed*done)
}

// lateBlooming curves end best where they begin worse than most.
func lateBlooming(rate, size, dropout, done float64) float64 {
	final := 0.5 + 0.6*square(rate-0.35) + 0.3*square(size-0.7) + 0.25*square(dropout-0.6)
	return final + (2-final)*math.Exp(-done*(5+6*rate-2*dropout))
}

// apart curves never cross.
func apart(rate, size, dropout, done float64) float64 {
	final := 0.2 + 0.5*square(rate-0.7) + 0.4*square(size-0.25) + 0.3*square(dropout-0.45)
	return final * (1 + 4*math.Exp(-6*done))
}

// steep curves end up to thousands of times above the best.
func steep(rate, size, dropout, done float64) float64 {
	final := 0.1 * math.Exp(14*square(rate-0.3)+3*square(size-0.6)+2*square(dropout-0.4))
	return final * (1 + 5*math.Exp(-done*(8-3*size)))
}

// overfitting curves turn upwards late, the more so for a large model with little dropout.
func overfitting(rate, size, dropout, done float64) float64 {
	floor := 0.4 + 0.5*math.Abs(rate-0.45) + 0.3*(1-size) + 0.1*dropout
	return floor + 1.2*math.Exp(-done*(7+4*rate)) + 1.5*size*square(1-dropout)*square(done)
}

// annealed curves stay high with a high rate, until that is lowered near the end.
func annealed(rate, size, dropout, done float64) float64 {
	final := 1 + 1.2*square(rate-0.7) + 0.5*square(size-0.5) + 0.6*square(dropout-0.15) + 0.4*(rate-0.7)*(size-0.5)
	return final + 0.4*rate*(1+math.Cos(math.Pi*done))/2 + 1/(1+40*done)
}

// losses returns what a trial reports.
func (c curve) losses(t *spec.Trial, steps int, noise float64, seed uint64) (losses []spec.MetricValue) {
	number := func(name string) float64 { x, _ := strconv.ParseFloat(t.Assignment(name), 64); return x }
	luck := rand.New(rand.NewPCG(seed, uint64(t.Number)))
	for step := 1; step <= steps; step++ {
		loss := c(number("rate"), number("size"), number("dropout"), float64(step)/float64(steps))
		losses = append(losses, spec.MetricValue(fmt.Sprintf("%012.6f", loss*(1+noise*luck.NormFloat64()))))
	}
	return losses
}

// train runs an Experiment of 100 trials, three at a time. It returns the best trial's loss without noise, and the steps of all the trials.
func (c curve) train(t *testing.T, algorithm string, rule *spec.Algorithm, steps int, seed uint64) (best float64, used int) {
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
			curves[p.Trial.Number] = c.losses(&p.Trial, steps, 0.01, seed)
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
	best, _ = slices.Min(c.losses(&winner, steps, 0, seed)).Float()
	return best, used
}

func viewAfter(losses []spec.MetricValue, steps int, stopped bool) View {
	// The losses are padded with zeros, so they sort as text.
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

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func TestASHASavesStepsAndKeepsTheBest(t *testing.T) {
	slow.Test(t)
	curves := map[string]curve{"crossing": crossing, "late": lateBlooming, "apart": apart, "steep": steep, "overfitting": overfitting, "annealed": annealed}
	for _, name := range slices.Sorted(maps.Keys(curves)) {
		for _, algorithm := range []string{"random", "sobol", "bayesianoptimization", "tpe", "cmaes"} {
			if *seeds < 20 && (name != "late" || algorithm != "tpe" && algorithm != "cmaes") {
				continue // a short run has only the searches that are most easily misled
			}
			t.Run(name+"/"+algorithm, func(t *testing.T) { curves[name].compare(t, algorithm) })
		}
	}
}

// compare holds the median search with asha to its targets, against the same search with whole runs.
func (c curve) compare(t *testing.T, algorithm string) {
	const steps = 50
	searches := *seeds
	if algorithm == "cmaes" && searches >= 20 {
		searches *= 5 // its results vary so much that the median of 20 can be off by 3% of the loss
	}
	var shares, excesses []float64
	for seed := range uint64(searches) {
		whole, all := c.train(t, algorithm, nil, steps, seed)
		best, used := c.train(t, algorithm, &spec.Algorithm{AlgorithmName: "asha"}, steps, seed)
		shares, excesses = append(shares, 100*float64(used)/float64(all)), append(excesses, 100*(best/whole-1))
	}
	t.Logf("%.0f%% of the steps (at most %.0f%%), and a best loss that is %.1f%% higher (at most %.1f%%)",
		median(shares), slices.Max(shares), median(excesses), slices.Max(excesses))
	if median(shares) > 40 || median(excesses) > 2 {
		t.Error("that is beyond 40% of the steps, or 2% of the loss")
	}
}

func TestASHASpendsSpareStepsOnSlowStartersUnlessEtaIsSet(t *testing.T) {
	const steps, searches = 30, 5
	means := func(settings ...spec.AlgorithmSetting) (loss, percent float64) {
		for seed := range uint64(searches) {
			best, used := curve(lateBlooming).train(t, "sobol", &spec.Algorithm{AlgorithmName: "asha", AlgorithmSettings: settings}, steps, seed)
			loss, percent = loss+best/searches, percent+float64(used)/steps/searches
		}
		return loss, percent
	}
	loss, percent := means()
	strictLoss, strictPercent := means(spec.AlgorithmSetting{Name: "eta", Value: "3"})
	if loss >= strictLoss || percent <= strictPercent || percent > 40 {
		t.Errorf("%.0f%% of the steps reach %v, and with eta %.0f%% reach %v", percent, loss, strictPercent, strictLoss)
	}
}
