package htmlreport

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestImportanceGoesToTheParametersThatDecide(t *testing.T) {
	noise := rand.New(rand.NewPCG(5, 6))
	offBest := func(t *spec.Trial) float64 {
		rate, _ := strconv.ParseFloat(t.Assignment("rate"), 64)
		return math.Abs(math.Log10(rate) + 3)
	}
	isMLP := func(t *spec.Trial) float64 { return map[string]float64{"mlp": 1}[t.Assignment("model")] }
	for name, c := range map[string]struct {
		loss func(*spec.Trial) float64
		// least is by parameter: rate, layers, batch and model. Where it is 0, the share must be next to nothing.
		least []float64
	}{
		"a valley with steep sides": {func(t *spec.Trial) float64 { return math.Exp(20 * offBest(t)) }, []float64{0.7, 0, 0, 0}},
		"one value of a list":       {isMLP, []float64{0, 0, 0, 0.9}},
		"two parameters":            {func(t *spec.Trial) float64 { return offBest(t) + isMLP(t) }, []float64{0.25, 0, 0, 0.2}},
		"noise":                     {func(*spec.Trial) float64 { return noise.Float64() }, []float64{0, 0, 0, 0}},
		"no difference":             {func(*spec.Trial) float64 { return 1 }, []float64{0, 0, 0, 0}},
	} {
		e := experimentOf(slices.Repeat([]string{"0"}, 60)...)
		for i := range e.Trials {
			e.Trials[i].Objective = words(c.loss(&e.Trials[i]))
		}
		shares := importanceOf(e.Experiment.Spec.Parameters, newStudy(e).ranked)
		t.Logf("%s: %.2f", name, shares)
		for i, share := range shares {
			if !(share >= c.least[i]) || c.least[i] == 0 && share > 0.06 {
				t.Errorf("with %s, the shares are %.2f", name, shares)
			}
		}
		if name == "one value of a list" {
			draw(t, e).says(t, "Which parameters mattered", "To scale model 100%")
		}
	}
	draw(t, experimentOf("1", "2")).says(t, "It takes 8 trials with a result to tell.")
}

// These are the rates of a run of examples/specs/experiment.yaml, from the best trial to the worst.
func TestImportanceShowsAValleyInFewNoisyTrials(t *testing.T) {
	rates := strings.Fields(`0.405 0.2 0.257 0.253 0.13 0.0306 0.127 0.353 0.575 0.344 0.0097 0.0735
		0.553 0.0122 0.0169 0.928 0.835 0.94 0.00903 0.0153 0.956 0.00303 0.362 0.15`)
	var ranked []*spec.Trial
	for rank, rate := range rates {
		ranked = append(ranked, &spec.Trial{Objective: words(float64(rank)), ParameterAssignments: []spec.ParameterAssignment{
			{Name: "rate", Value: rate}, {Name: "idle", Value: strconv.Itoa(rank * 5 % 7)},
		}})
	}
	shares := importanceOf([]spec.Parameter{
		{Name: "rate", ParameterType: spec.ParameterDouble, FeasibleSpace: spec.FeasibleSpace{Min: "0.003", Max: "1", Distribution: spec.LogUniform}},
		{Name: "idle", ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: "0", Max: "6"}},
	}, ranked)
	if shares[0] < 0.08 || shares[1] > 0.06 {
		t.Errorf("the shares are %.2f", shares)
	}
}
