package search

import (
	"fmt"
	"math"

	"github.com/substorm-dev/substorm/framework/spec"
)

// function is a standard test of optimisers, whose least value is 0. testdata/run_optuna.py has each again.
type function struct {
	name       string
	parameters []spec.Parameter
	at         func([]float64) float64
	// noise is the deviation of what the benchmark adds to each result.
	noise float64
}

// tunedOn are the functions by which the algorithms were tuned. The best points lie off the centre, where CMA-ES starts.
var tunedOn = []function{
	{"Noisy sphere", box(5, "-3", "7"), sphere, 0.5},
	{"Ackley", box(4, "-20", "40"), ackley, 0},
	{"Rosenbrock", box(4, "-5", "10"), rosenbrock, 0},
	{"Mixed sphere", []spec.Parameter{logarithmic("rate", "1e-6", "1"), whole("layers", "1", "20"), list("kind", "3", "1", "4", "0", "2")}, mixedSphere, 0},
}

// heldOut were chosen when the tuning was over. Tuning by them would spoil what they show.
var heldOut = []function{
	{"Hartmann", box(6, "0", "1"), hartmann, 0},
	{"Styblinski-Tang", box(4, "-5", "5"), styblinskiTang, 0},
	{"Noisy Levy", box(5, "-10", "10"), levy, 0.5},
	{"Mixed Rastrigin", append(box(2, "-4", "6"), whole("n", "-4", "6"), list("c", "2", "-1", "0", "3", "-2")), rastrigin, 0},
}

func box(dimensions int, low, high string) (parameters []spec.Parameter) {
	for i := range dimensions {
		parameters = append(parameters, double(fmt.Sprint("x", i), low, high))
	}
	return parameters
}

func logarithmic(name, low, high string) spec.Parameter {
	p := double(name, low, high)
	p.FeasibleSpace.Distribution = spec.LogUniform
	return p
}

func (f function) run(algorithm string, seed uint64, trials, parallel int) run {
	return run{spec: experiment(algorithm, f.parameters...), seed: seed, trials: trials, parallel: parallel, objective: metric(f.at)}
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

func mixedSphere(x []float64) float64 {
	return sphere([]float64{math.Log10(x[0]) + 4, (x[1] - 6) / 3}) + x[2]
}

func hartmann(x []float64) float64 {
	depths := []float64{1, 1.2, 3, 3.2}
	steepness := [][]float64{{10, 3, 17, 3.5, 1.7, 8}, {0.05, 10, 17, 0.1, 8, 14}, {3, 3.5, 1.7, 10, 17, 8}, {17, 8, 0.05, 10, 0.1, 14}}
	centres := [][]float64{
		{1312, 1696, 5569, 124, 8283, 5886}, {2329, 4135, 8307, 3736, 1004, 9991}, {2348, 1451, 3522, 2883, 3047, 6650}, {4047, 8828, 8732, 5743, 1091, 381},
	}
	value := 3.32237
	for i, depth := range depths {
		distance := 0.0
		for j, v := range x {
			gap := v - centres[i][j]/1e4
			distance += steepness[i][j] * gap * gap
		}
		value -= depth * math.Exp(-distance)
	}
	return value
}

func styblinskiTang(x []float64) (sum float64) {
	for _, v := range x {
		sum += (v*v*v*v-16*v*v+5*v)/2 + 39.166166
	}
	return sum
}

func levy(x []float64) float64 {
	sineSquared := func(angle float64) float64 { return math.Sin(angle) * math.Sin(angle) }
	sum := sineSquared(math.Pi * (x[0] + 3) / 4)
	for i, v := range x {
		w := (v + 3) / 4
		ripple := 10 * sineSquared(math.Pi*w+1)
		if i == len(x)-1 {
			ripple = sineSquared(2 * math.Pi * w)
		}
		sum += (w - 1) * (w - 1) * (1 + ripple)
	}
	return sum
}

func rastrigin(x []float64) (sum float64) {
	for _, v := range x {
		sum += v*v + 10 - 10*math.Cos(2*math.Pi*v)
	}
	return sum
}
