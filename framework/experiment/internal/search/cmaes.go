package search

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/c-bata/goptuna/cmaes"
	"gonum.org/v1/gonum/mat"

	"github.com/substorm-dev/substorm/framework/spec"
)

// evolution is CMA-ES (Hansen, 2016), by goptuna's optimizer, over the parameters
// that have bounds and more than one value. Those with a list are left to TPE.
type evolution struct {
	*problem
	moved   []int // indexes of axes
	lists   *parzen
	sigma   float64
	restart string
	// trustsValues says that a trial's values stand for its point. No step has rounded them, and
	// drawing it again would be slow, since that costs the cube of the dimensions.
	trustsValues bool
	// kept saves replaying all trials for each suggestion.
	kept *replay
}

func newCMAES(p *problem, s *settings) algorithm {
	e := &evolution{problem: p, lists: defaultParzen(p)}
	narrowest := math.Inf(1)
	for i := range p.axes {
		if count, _ := p.axes[i].Count(); p.axes[i].Choices() == 0 && count != 1 {
			e.moved, narrowest = append(e.moved, i), min(narrowest, p.axes[i].Span())
		}
	}
	const fewDimensions = 20
	e.trustsValues = len(e.moved) > fewDimensions && !slices.ContainsFunc(e.moved, func(i int) bool {
		_, stepped := p.axes[i].Count()
		return stepped
	})
	// As in Katib, sigma is in the units of the narrowest parameter. The others are scaled to it.
	e.sigma = min(max(s.positive("sigma", narrowest/6, math.MaxFloat64)/narrowest, 1e-9), 1)
	e.restart = s.choice("restart_strategy", "none", "ipop", "bipop")
	if len(e.moved) < 2 {
		s.failf("spec.algorithm.algorithmName", "cmaes needs at least two int or double parameters with more than one value; tpe takes any")
	}
	return e.suggest
}

func (e *evolution) suggest(trials []spec.Trial) ([]string, error) {
	rng, ranked := e.stream(len(trials)), e.rank(trials)
	r, err := e.catchUp(trials, ranked)
	if err != nil {
		return nil, err
	}
	point, err := r.ask(len(trials))
	if err != nil {
		return nil, err
	}
	rng.Uint64() // is the optimizer's seed
	models := map[int]model{}
	for i := range e.axes {
		if !slices.Contains(e.moved, i) {
			models[i] = e.lists.fit(ranked, i)
		}
	}
	values := e.safely(ranked, rng, func(refused int) []string {
		values := make([]string, len(e.axes))
		if refused > 0 && err == nil {
			point, err = r.optimizer.Ask()
		}
		for i := range e.axes {
			switch j := slices.Index(e.moved, i); {
			case j < 0:
				values[i] = e.axes[i].At(models[i].choose(rng, max(1, e.lists.candidates>>refused)))
			case refused < draws/3 && err == nil:
				values[i] = e.axes[i].At(point[j])
			default: // all that the optimizer can reach may fail
				values[i] = e.axes[i].At(rng.Float64())
			}
		}
		return values
	})
	return values, err
}

// replay is the optimizer as some trials have left it.
type replay struct {
	*evolution
	optimizer *cmaes.Optimizer
	// wave is the number of trials that were started before any had finished.
	wave       int
	draws      []draw
	told       []outcome
	generation int
	// results are those of this generation so far.
	results  []*cmaes.Solution
	restarts int
}

// draw is the point that the optimizer gave one trial, with what it knew at the time.
type draw struct {
	finishedBefore, generation int
	point                      []float64
	assignments                []spec.ParameterAssignment
}

// outcome is the result of the trial at an index.
type outcome struct {
	index, order int
	loss         float64
}

// catchUp takes the optimizer through every start and result of the trials, in the order in which they happened.
func (e *evolution) catchUp(trials []spec.Trial, ranked []result) (*replay, error) {
	var outcomes []outcome
	for _, r := range ranked {
		outcomes = append(outcomes, outcome{r.Number - 1, r.FinishOrder, r.loss})
	}
	wave := 0
	for i := range trials {
		if trials[i].FinishedBefore == 0 {
			wave++
		}
	}
	slices.SortFunc(outcomes, func(a, b outcome) int { return cmp.Or(a.order-b.order, a.index-b.index) })

	r := e.kept
	e.kept = nil
	if r == nil || !r.leadsTo(trials, outcomes, wave) {
		r = &replay{evolution: e, wave: wave}
	}
	if len(r.told) == 0 {
		r.wave = wave
		if err := r.start(); err != nil {
			return nil, err
		}
	}
	for i := len(r.draws); i < len(trials); i++ {
		if err := r.tell(outcomes, trials[i].FinishedBefore); err != nil {
			return nil, err
		}
		if err := r.redraw(&trials[i]); err != nil {
			return nil, err
		}
	}
	if err := r.tell(outcomes, math.MaxInt); err != nil {
		return nil, err
	}
	e.kept = r
	return r, nil
}

// leadsTo reports whether a replay of the trials would pass through r.
func (r *replay) leadsTo(trials []spec.Trial, outcomes []outcome, wave int) bool {
	drawn, told := len(r.draws), len(r.told)
	if drawn > len(trials) || told > len(outcomes) || !slices.Equal(r.told, outcomes[:told]) {
		return false
	}
	for i, b := range r.draws {
		if b.finishedBefore != trials[i].FinishedBefore || !slices.Equal(b.assignments, trials[i].ParameterAssignments) {
			return false
		}
	}
	if drawn > 0 && told < len(outcomes) && outcomes[told].order <= r.draws[drawn-1].finishedBefore {
		return false
	}
	return told == 0 || wave == r.wave && (drawn == len(trials) || r.told[told-1].order <= trials[drawn].FinishedBefore)
}

const maxPopulation = 1000

// start makes an optimizer: first at the centre, and after that anywhere.
func (r *replay) start() error {
	dimensions := len(r.moved)
	mean := slices.Repeat([]float64{0.5}, dimensions)
	// A generation smaller than the trials that run at once would waste the rest.
	population := float64(max(4+int(3*math.Log(float64(dimensions))), r.wave))
	if r.restarts > 0 {
		rng := r.stream(-r.restarts)
		for i := range mean {
			mean[i] = rng.Float64()
		}
		switch {
		case r.restart == "ipop":
			population *= math.Exp2(float64(r.restarts))
		case r.restart == "bipop" && r.restarts%2 == 1:
			population *= math.Exp2(float64((r.restarts + 1) / 2))
		case r.restart == "bipop":
			spread := rng.Float64()
			population *= math.Exp2(float64(r.restarts/2-1) * spread * spread)
		}
	}
	bounds := mat.NewDense(dimensions, 2, slices.Repeat([]float64{0, 1}, dimensions))
	// A point outside the bounds is drawn again, or at last moved to them. A draw costs the cube of the dimensions,
	// and with many of them nearly every one is outside.
	redraws := min(20, 2_500_000/(dimensions*dimensions*dimensions))
	var err error
	r.optimizer, err = cmaes.NewOptimizer(mean, r.sigma,
		cmaes.OptimizerOptionBounds(bounds), cmaes.OptimizerOptionMaxReSampling(redraws), cmaes.OptimizerOptionPopulationSize(int(min(population, maxPopulation))))
	return err
}

// ask returns the point of the trial that has that many before it.
func (r *replay) ask(earlier int) ([]float64, error) {
	cmaes.OptimizerOptionSeed(r.stream(earlier).Int64())(r.optimizer)
	point, err := r.optimizer.Ask()
	if err == nil && slices.ContainsFunc(point, math.IsNaN) {
		err = errors.New("the distribution of cmaes has broken down")
	}
	return point, err
}

// redraw finds the point that a trial was given. The optimizer must learn from that, not from what it was rounded to.
func (r *replay) redraw(t *spec.Trial) error {
	point := make([]float64, len(r.moved))
	if !r.trustsValues {
		var err error
		if point, err = r.ask(len(r.draws)); err != nil {
			return err
		}
	}
	for j, i := range r.moved {
		// They differ where that point was turned down, or another processor or version computed the trial.
		if value := r.value(t, i); r.trustsValues || r.axes[i].At(point[j]) != value {
			point[j], _ = r.axes[i].Position(value)
		}
	}
	r.draws = append(r.draws, draw{t.FinishedBefore, r.generation, point, slices.Clone(t.ParameterAssignments)})
	return nil
}

// tell passes on the outcomes up to a place in the order of finishing. Those of the last generation
// count too, or every trial that runs when one ends would be wasted. Older ones would mislead the optimizer.
func (r *replay) tell(outcomes []outcome, upTo int) error {
	for _, o := range outcomes[len(r.told):] {
		if o.order > upTo || o.index >= len(r.draws) {
			break
		}
		r.told = append(r.told, o)
		if b := r.draws[o.index]; b.generation >= r.generation-1 {
			r.results = append(r.results, &cmaes.Solution{Params: b.point, Value: o.loss})
		}
		if len(r.results) < r.optimizer.PopulationSize() {
			continue
		}
		if r.evolve() != nil || r.optimizer.ShouldStop() {
			// Skipping a generation keeps the trials that still run from the new optimizer.
			r.restarts, r.generation = r.restarts+1, r.generation+1
			if err := r.start(); err != nil {
				return err
			}
		}
		r.generation, r.results = r.generation+1, nil
	}
	return nil
}

// evolve fails when the covariance degenerates, on which gonum may panic.
func (r *replay) evolve() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("cmaes: %v", cause)
		}
	}()
	if err := r.optimizer.Tell(r.results); err != nil {
		return err
	}
	_, err = r.ask(0)
	return err
}
