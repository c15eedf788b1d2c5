package experiment

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/space"
	"github.com/substorm-dev/substorm/framework/spec"
)

// initialTrials returns the values of the trials to try first, spelled as an algorithm would, or a *spec.FieldError.
func initialTrials(s *spec.ExperimentSpec) ([][]spec.ParameterAssignment, error) {
	axes, seen := space.Axes(s.Parameters), map[string]int{}
	trials := make([][]spec.ParameterAssignment, len(s.InitialTrials))
	for n, given := range s.InitialTrials {
		field := fmt.Sprintf("spec.initialTrials[%d]", n)
		for _, name := range slices.Sorted(maps.Keys(given)) {
			if !slices.ContainsFunc(s.Parameters, func(p spec.Parameter) bool { return p.Name == name }) {
				return nil, &spec.FieldError{Field: field, Message: fmt.Sprintf("%.80q is not one of spec.parameters", name)}
			}
		}
		for i, p := range s.Parameters {
			value, ok := given[p.Name]
			if !ok {
				return nil, &spec.FieldError{Field: field, Message: fmt.Sprintf("has no value for %s; it needs one for each parameter", p.Name)}
			}
			if !space.Holds(&p, value) {
				return nil, &spec.FieldError{Field: field + "." + p.Name, Message: fmt.Sprintf("%.80q is outside the parameter's feasibleSpace", value)}
			}
			trials[n] = append(trials[n], spec.ParameterAssignment{Name: p.Name, Value: axes[i].Spell(value)})
		}
		key := fmt.Sprintf("%q", trials[n])
		if earlier, twice := seen[key]; twice {
			return nil, &spec.FieldError{Field: field, Message: fmt.Sprintf("has the same values as initialTrials[%d]", earlier)}
		}
		seen[key] = n
	}
	return trials, nil
}

// after returns a suggester that gives the initial trials first.
func (s suggester) after(initial [][]spec.ParameterAssignment) suggester {
	return func(ctx context.Context, e *spec.Experiment, trials []spec.Trial, next *spec.Trial) ([]spec.ParameterAssignment, error) {
		if next.Number <= len(initial) {
			return slices.Clone(initial[next.Number-1]), nil
		}
		return s(ctx, e, trials, next)
	}
}
