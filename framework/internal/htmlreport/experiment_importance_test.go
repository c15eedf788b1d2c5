package htmlreport

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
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
