package search

import (
	"fmt"
	"math"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func trialAt(x, atRung, atEnd float64) *spec.Trial {
	return &spec.Trial{
		State: spec.TrialSucceeded, ParameterAssignments: []spec.ParameterAssignment{{Name: "x", Value: fmt.Sprint(x)}},
		Rungs: []spec.MetricValue{spec.MetricValue(fmt.Sprint(atRung))}, Objective: spec.MetricValue(fmt.Sprint(atEnd)),
	}
}

func TestAForecastLearnsWhichParametersBeginSlowly(t *testing.T) {
	s := experiment("tpe", double("x", "0", "1"))
	s.Objective.Type = spec.Maximize
	// The accuracy gains 40 times x after the rung. One trial broke down, and one had no number at the rung.
	trials := []*spec.Trial{trialAt(0.75, 50, -1e9), trialAt(0.2, math.NaN(), 50)}
	for _, x := range []float64{0, 0.125, 0.375, 0.5, 0.625, 0.875, 1} {
		trials = append(trials, trialAt(x, 50, 50+40*x))
	}
	learned, plain := NewForecast(s, trials), NewForecast(s, nil)
	for _, c := range []struct{ x, atRung, want float64 }{{0.75, 45, 75}, {0.25, 55, 65}} {
		if got := -learned.Loss(trialAt(c.x, c.atRung, 0), 0); math.Abs(got-c.want) > 0.5 {
			t.Errorf("from %v with x = %v it expects %v, want %v", c.atRung, c.x, got, c.want)
		}
		if got := -plain.Loss(trialAt(c.x, c.atRung, 0), 0); got != c.atRung {
			t.Errorf("with no examples, from %v it expects %v", c.atRung, got)
		}
	}
	if got := learned.Loss(trials[1], 0); got != failed {
		t.Errorf("from NaN it expects a loss of %v", got)
	}
}

func TestAForecastIsNotThrownByAFreakThatEndedBest(t *testing.T) {
	s := experiment("tpe", double("x", "0", "1"))
	for _, freak := range []struct{ atRung, atEnd float64 }{{5000, 0.9}, {1e30, 0.9}, {2, -5000}} {
		for _, others := range []int{1, 3, 12} {
			// The loss of each of the others falls by 1 after the rung.
			trials := []*spec.Trial{trialAt(0.3, freak.atRung, freak.atEnd)}
			for i := range others {
				x := float64(i) / float64(others)
				trials = append(trials, trialAt(x, 2+x, 1+x))
			}
			if got := NewForecast(s, trials).Loss(trialAt(0.9, 4, 0), 0); math.Abs(got-3) > 0.1 {
				t.Errorf("with %+v and %d others, from 4 it expects %v, want 3", freak, others, got)
			}
		}
	}
}
