package search

import (
	"fmt"
	"math"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestAForecastLearnsWhichParametersBeginSlowly(t *testing.T) {
	s := experiment("tpe", double("x", "0", "1"))
	s.Objective.Type = spec.Maximize
	trial := func(x, atRung, atEnd float64) *spec.Trial {
		return &spec.Trial{
			State: spec.TrialSucceeded, ParameterAssignments: []spec.ParameterAssignment{{Name: "x", Value: fmt.Sprint(x)}},
			Rungs: []spec.MetricValue{spec.MetricValue(fmt.Sprint(atRung))}, Objective: spec.MetricValue(fmt.Sprint(atEnd)),
		}
	}
	// The accuracy gains 40 times x after the rung. One trial broke down, and one had no number at the rung.
	trials := []*spec.Trial{trial(0.75, 50, -1e9), trial(0.2, math.NaN(), 50)}
	for _, x := range []float64{0, 0.125, 0.375, 0.5, 0.625, 0.875, 1} {
		trials = append(trials, trial(x, 50, 50+40*x))
	}
	learned, plain := NewForecast(s, trials), NewForecast(s, nil)
	for _, c := range []struct{ x, atRung, want float64 }{{0.75, 45, 75}, {0.25, 55, 65}} {
		if got := -learned.Loss(trial(c.x, c.atRung, 0), 0); math.Abs(got-c.want) > 0.5 {
			t.Errorf("from %v with x = %v it expects %v, want %v", c.atRung, c.x, got, c.want)
		}
		if got := -plain.Loss(trial(c.x, c.atRung, 0), 0); got != c.atRung {
			t.Errorf("with no examples, from %v it expects %v", c.atRung, got)
		}
	}
	if got := learned.Loss(trials[1], 0); got != failed {
		t.Errorf("from NaN it expects a loss of %v", got)
	}
}
