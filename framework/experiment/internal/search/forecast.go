package search

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/substorm-dev/substorm/framework/internal/space"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Forecast says where a trial would end, from its objective at a rung and from how much trials with similar parameters
// went on to gain after that rung. A search that went by the objective alone would come to seek a good start, and not a good end.
type Forecast struct {
	*problem
	// gains are by rung.
	gains []gain
}

// gain is how the loss changes between a rung and the end. Its zero value expects no change.
type gain struct {
	// usual is what usualChange gives.
	usual float64
	// byPlace is what to add to that. It is nil while there are too few examples.
	byPlace *process
}

// example is a trial that went on after a rung.
type example struct {
	at          place
	end, change float64
}

// Only the latest trials are examples, since they lie where the search now looks.
const fewestExamples, mostExamples = 5, 30

// NewForecast learns from those of the trials that have finished, which come in order of number.
// With none, it expects each trial to end where it is.
func NewForecast(s *spec.ExperimentSpec, trials []*spec.Trial) *Forecast {
	return (&problem{axes: space.Axes(s.Parameters), objective: s.Objective}).forecast(trials)
}

// forecast works back from the last rung, so that a trial that was stopped at one rung is an example for those before it.
func (p *problem) forecast(trials []*spec.Trial) *Forecast {
	rungs := 0
	for _, t := range trials {
		rungs = max(rungs, len(t.Rungs))
	}
	f := &Forecast{p, make([]gain, rungs)}
	for rung := rungs - 1; rung >= 0; rung-- {
		var examples []example
		for i := len(trials) - 1; i >= 0 && len(examples) < mostExamples; i-- {
			if e, ok := f.example(trials[i], rung); ok {
				examples = append(examples, e)
			}
		}
		f.gains[rung] = p.fitGain(examples)
	}
	return f
}

func (f *Forecast) example(t *spec.Trial, rung int) (example, bool) {
	var end float64
	switch last := len(t.Rungs) - 1; {
	case t.State == spec.TrialSucceeded && last >= rung:
		end = f.loss(t.Objective)
	case t.State == spec.TrialEarlyStopped && last > rung:
		end = f.Loss(t, last)
	default:
		return example{}, false
	}
	change := end - f.loss(t.Rungs[rung])
	return example{f.placeOf(t), end, change}, math.Abs(change) < hugeLoss
}

// Loss returns where a trial would end from a rung that it has reached, signed so that less is better.
// It is infinite if the objective at that rung was no finite number.
func (f *Forecast) Loss(t *spec.Trial, rung int) float64 {
	loss := f.loss(t.Rungs[rung])
	if rung >= len(f.gains) {
		return loss
	}
	g := f.gains[rung]
	if g.byPlace != nil {
		more, _ := g.byPlace.predict(f.placeOf(t))
		loss += more
	}
	return loss + g.usual
}

// usualChange returns the change of the example that ended best. It passes over any that changed
// far more than most, since every trial that was stopped would then seem better than the whole runs.
func usualChange(examples []example) float64 {
	var sizes []float64
	for _, e := range examples {
		if e.change != 0 {
			sizes = append(sizes, math.Abs(e.change))
		}
	}
	if len(sizes) == 0 {
		return 0
	}
	slices.Sort(sizes)
	const freakish = 10 // times the median size
	limit := freakish * sizes[(len(sizes)-1)/2]
	ordinary := slices.DeleteFunc(slices.Clone(examples), func(e example) bool { return math.Abs(e.change) > limit })
	return slices.MinFunc(ordinary, func(a, b example) int { return cmp.Compare(a.end, b.end) }).change
}

func (p *problem) fitGain(examples []example) gain {
	if len(examples) == 0 {
		return gain{}
	}
	g := gain{usual: usualChange(examples)}

	// One trial that diverged, or that began at a thousand times the usual loss, would tilt the whole model.
	const outlying = 4 // times the median's distance from the usual change
	distance := func(e example) float64 { return math.Abs(e.change - g.usual) }
	slices.SortStableFunc(examples, func(a, b example) int { return cmp.Compare(distance(a), distance(b)) })
	limit := outlying * distance(examples[len(examples)/2])
	if examples = slices.DeleteFunc(examples, func(e example) bool { return distance(e) > limit }); len(examples) < fewestExamples {
		return g
	}

	// The lengths are longer than the space is wide, so the model is little more than a slope. The likeliest
	// noise is large where the parameters say nothing of the change, and the model then adds next to nothing.
	const squaredLength = 2.25 // for each axis
	k := kernel{p.whichAreLists(), slices.Repeat([]float64{1 / (squaredLength * float64(len(p.axes)))}, len(p.axes))}
	least := math.Inf(1)
	for _, noise := range []float64{1e-4, 1e-3, 1e-2, 0.1, 1, 10} {
		model, misfit := &process{kernel: k, signal: 1}, 0.0
		for i, e := range examples {
			model.add(e.at, e.change-g.usual, noise)
			misfit += 2 * math.Log(model.rows[i][i])
		}
		if misfit += float64(len(examples)) * math.Log(floats.Dot(model.whitened, model.whitened)); misfit < least {
			g.byPlace, least = model, misfit
		}
	}
	return g
}
