// Package search suggests the parameters of an Experiment's next trial.
//
// A suggestion depends on nothing but the spec, the seed and the trials so far: each trial draws
// from a stream of its own, and what an algorithm has learned is worked out again from the results.
// So there is no state to store, and a search goes on after a restart as it would have without.
package search

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/space"
	"github.com/substorm-dev/substorm/framework/spec"
)

// ErrExhausted says that every combination has had its trial.
var ErrExhausted = errors.New("every combination of the parameters has been tried")

// algorithm returns a value for each axis, for the trial that follows trials.
type algorithm func(trials []spec.Trial) ([]string, error)

var algorithms = map[string]func(*problem, *settings) algorithm{
	"random": newRandom, "grid": newGrid, "tpe": newTPE, "cmaes": newCMAES, "sobol": newSobol, "bayesianoptimization": newBayesian,
}

const noArchitectures = "there is no architecture search; describe the choices as parameters, and use bayesianoptimization"

// nearest says what to use in place of Katib's other algorithms.
var nearest = map[string]string{
	"hyperband":        "the nearest is random with earlyStopping.algorithmName: asha",
	"pbt":              "the nearest is bayesianoptimization with earlyStopping.algorithmName: asha, though no trial starts from another's checkpoint",
	"multivariate-tpe": "the nearest is tpe",
	"enas":             noArchitectures, "darts": noArchitectures,
}

// Unsupported returns the *spec.FieldError for an algorithm that is not among names.
func Unsupported(name string, names []string) error {
	message := fmt.Sprintf("%q is not supported; ", name)
	if hint := nearest[name]; hint != "" {
		message += hint + "; "
	}
	return &spec.FieldError{Field: "spec.algorithm.algorithmName", Message: message + "the algorithms are " + strings.Join(names, ", ")}
}

// Names lists the algorithms.
func Names() []string { return slices.Sorted(maps.Keys(algorithms)) }

// Search is one Experiment's. It is not safe for concurrent use.
type Search struct {
	problem
	next algorithm
}

// problem is what every algorithm is given.
type problem struct {
	axes      []space.Axis
	objective spec.Objective
	seed      uint64
	// combinations is the size of the space, and given the number of trials that the spec names itself.
	combinations, given int
	tried               tried
	// known is how many of the first trials to finish count for the suggestion that is being made.
	known int
}

// New checks the algorithm's name and settings, and that it suits the parameters. Its error is a
// *spec.FieldError. defaultSeed is the seed unless the setting random_state gives one.
func New(s *spec.ExperimentSpec, defaultSeed uint64) (*Search, error) {
	part := spec.Experiment{
		Metadata: spec.Metadata{Name: "search"},
		Spec:     spec.ExperimentSpec{Objective: s.Objective, Algorithm: s.Algorithm, Parameters: s.Parameters},
	}
	if err := part.Validate(); err != nil {
		return nil, err
	}
	build, ok := algorithms[s.Algorithm.AlgorithmName]
	if !ok {
		return nil, Unsupported(s.Algorithm.AlgorithmName, Names())
	}
	initial := len(s.InitialTrials)
	s = &part.Clone().Spec
	given := &settings{Algorithm: s.Algorithm}
	search := &Search{problem: problem{axes: space.Axes(s.Parameters), objective: s.Objective, seed: given.seed(defaultSeed)}}
	search.combinations, search.given = space.Combinations(search.axes), initial
	search.next = build(&search.problem, given)
	if err := given.finish(); err != nil {
		return nil, err
	}
	return search, nil
}

// Suggest returns the values of trial number len(trials)+1, or ErrExhausted. trials are all the earlier ones, in order of number.
// It learns only from those whose FinishOrder is at most finishedBefore, and repeats none of them.
func (s *Search) Suggest(trials []spec.Trial, finishedBefore int) ([]spec.ParameterAssignment, error) {
	s.known = finishedBefore
	s.remember(trials)
	values, err := s.next(trials)
	if err == nil && s.tried.has(values) {
		values, err = s.untriedNear(values, s.stream(math.MinInt+1+len(trials)))
	}
	if err != nil {
		return nil, err
	}
	assignments := make([]spec.ParameterAssignment, len(values))
	for i, value := range values {
		assignments[i] = spec.ParameterAssignment{Name: s.axes[i].Name, Value: value}
	}
	return assignments, nil
}

// stream returns the random numbers of the trial that has that many before it.
func (p *problem) stream(earlier int) *rand.Rand {
	var key [32]byte
	for i := range 8 {
		key[i], key[8+i] = byte(p.seed>>(8*i)), byte(earlier>>(8*i))
	}
	return rand.New(rand.NewChaCha8(key))
}

// value returns what a trial was given for axis i.
func (p *problem) value(t *spec.Trial, i int) string {
	name, given := p.axes[i].Name, t.ParameterAssignments
	if i >= len(given) || given[i].Name != name {
		i = slices.IndexFunc(given, func(a spec.ParameterAssignment) bool { return a.Name == name })
		if i < 0 {
			return ""
		}
	}
	return given[i].Value
}

func newRandom(p *problem, _ *settings) algorithm {
	return func(trials []spec.Trial) ([]string, error) {
		rng := p.stream(len(trials))
		values := p.draw(rng)
		for try := 0; try < retries && p.tried.has(values); try++ {
			values = p.draw(rng)
		}
		return values, nil
	}
}

// draw takes each value from its parameter's distribution.
func (p *problem) draw(rng *rand.Rand) []string {
	values := make([]string, len(p.axes))
	for i := range p.axes {
		values[i] = p.axes[i].At(rng.Float64())
	}
	return values
}

func newGrid(p *problem, s *settings) algorithm {
	for i := range p.axes {
		if _, ok := p.axes[i].Count(); !ok {
			s.failf(fmt.Sprintf("spec.parameters[%d].feasibleSpace.step", i), "is missing; grid needs a step for a double parameter")
		}
	}
	return func(trials []spec.Trial) ([]string, error) { return p.untriedFrom(max(0, len(trials)-p.given)) }
}
