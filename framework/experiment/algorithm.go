package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/experiment/internal/search"
	"github.com/substorm-dev/substorm/framework/internal/space"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Algorithm chooses the parameters of an Experiment's next trial: one value for each, within its feasible space.
//
// It should go by the Request alone. Then it needs no state of its own to survive a restart,
// and takes no harm when an answer is dropped because the Experiment has changed meanwhile.
// It is called once at a time for each Experiment, and may take long: running trials are
// still looked after. It should return when ctx ends.
//
// An error other than [ErrExhausted] and [ErrNotYet], a panic, or a value outside the
// space fails the Experiment once its trials have finished. Submitting it again continues it.
type Algorithm func(ctx context.Context, request Request) ([]spec.ParameterAssignment, error)

// Request is what an Algorithm goes by. It is the Algorithm's to keep or change.
type Request struct {
	// Experiment has the parameters, the objective and the algorithm's settings.
	Experiment *spec.Experiment
	// Number is that of the trial to be made, from 1.
	Number int
	// Results are the trials that have an Objective, in the order in which they finished.
	// That of a trial which was stopped early comes from fewer steps than the others'.
	Results []spec.Trial
	// Failures are the trials that have none by their own fault, by number. A model that
	// leaves them out takes their parameters for unexplored, and goes back to them.
	Failures []spec.Trial
	// Unfinished are the trials that wait or run, by number.
	Unfinished []spec.Trial
}

// What an Algorithm may return in place of parameters.
var (
	// ErrExhausted says that nothing is left to try. The Experiment ends when its trials have finished.
	ErrExhausted = errors.New("the algorithm has nothing more to try")
	// ErrNotYet asks to be called again when another of the unfinished trials has finished.
	ErrNotYet = errors.New("the algorithm waits for a trial to finish")
)

// suggester chooses the parameters of next, the trial that follows these, which it must not change.
// If it goes by more results than next.FinishedBefore, it raises that.
type suggester func(ctx context.Context, e *spec.Experiment, trials []spec.Trial, next *spec.Trial) ([]spec.ParameterAssignment, error)

// suggester returns what chooses all of an Experiment's trials, or why nothing can, as a *spec.FieldError.
func (r *Runner) suggester(e *spec.Experiment, firstUID string) (suggester, error) {
	algorithm, err := r.algorithm(e, firstUID)
	if err != nil {
		return nil, err
	}
	initial, err := initialTrials(&e.Spec)
	return algorithm.after(initial), err
}

// algorithm returns the one that an Experiment names. The default seed follows from the UID of the Experiment's first run.
func (r *Runner) algorithm(e *spec.Experiment, firstUID string) (suggester, error) {
	name := e.Spec.Algorithm.AlgorithmName
	if own := r.config.Algorithms[name]; own != nil {
		return own.suggest, nil
	}
	if names := search.Names(); len(r.config.Algorithms) > 0 && !slices.Contains(names, name) {
		return nil, search.Unsupported(name, slices.Concat(names, slices.Sorted(maps.Keys(r.config.Algorithms))))
	}
	seed := fnv.New64a()
	seed.Write([]byte(firstUID))
	builtin, err := search.New(&e.Clone().Spec, seed.Sum64())
	if err != nil {
		return nil, err
	}
	return func(_ context.Context, _ *spec.Experiment, trials []spec.Trial, next *spec.Trial) ([]spec.ParameterAssignment, error) {
		values, err := builtin.Suggest(trials, next.FinishedBefore)
		if errors.Is(err, search.ErrExhausted) {
			err = ErrExhausted
		}
		return values, err
	}, nil
}

func (a Algorithm) suggest(ctx context.Context, e *spec.Experiment, trials []spec.Trial, next *spec.Trial) ([]spec.ParameterAssignment, error) {
	request := Request{Experiment: e.Clone(), Number: next.Number}
	for _, t := range trials {
		switch {
		case t.Objective != "":
			request.Results = append(request.Results, cloneTrial(t))
		case search.HasFailed(&t):
			request.Failures = append(request.Failures, cloneTrial(t))
		case !t.State.Finished():
			request.Unfinished = append(request.Unfinished, cloneTrial(t))
		}
	}
	slices.SortFunc(request.Results, func(a, b spec.Trial) int { return cmp.Compare(a.FinishOrder, b.FinishOrder) })
	next.FinishedBefore = len(trials) - len(request.Unfinished)
	given, err := a(ctx, request)
	if err != nil {
		return nil, err
	}
	return inSpace(e.Spec.Parameters, given)
}

func cloneTrial(t spec.Trial) spec.Trial {
	t.ParameterAssignments, t.Observation.Metrics = slices.Clone(t.ParameterAssignments), slices.Clone(t.Observation.Metrics)
	t.Observation.AtBest, t.Rungs = maps.Clone(t.Observation.AtBest), slices.Clone(t.Rungs)
	return t
}

// inSpace returns a copy of the assignments in the order of the parameters, or says how they miss the space.
func inSpace(parameters []spec.Parameter, given []spec.ParameterAssignment) (ordered []spec.ParameterAssignment, _ error) {
	for _, p := range parameters {
		at := slices.IndexFunc(given, func(a spec.ParameterAssignment) bool { return a.Name == p.Name })
		if at < 0 {
			return nil, fmt.Errorf("it gave %s no value", p.Name)
		}
		if !space.Holds(&p, given[at].Value) {
			return nil, fmt.Errorf("it gave %s the value %q, which is outside its feasibleSpace", p.Name, given[at].Value)
		}
		ordered = append(ordered, given[at])
	}
	if len(given) != len(parameters) {
		return nil, fmt.Errorf("it gave %d values, and spec.parameters has %d", len(given), len(parameters))
	}
	return ordered, nil
}
