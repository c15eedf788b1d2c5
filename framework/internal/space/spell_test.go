package space

import (
	"math"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestSpellAndSnapAgreeWithAt(t *testing.T) {
	for _, c := range []struct {
		space       spec.FeasibleSpace
		given, want string
	}{
		{spec.FeasibleSpace{Min: "1e-5", Max: "1", Distribution: spec.LogUniform}, "1.50e-3", "0.0015"},
		{spec.FeasibleSpace{Min: "-1", Max: "1"}, "-0.0", "0"},
		{spec.FeasibleSpace{Min: "0.1", Max: "1", Step: "0.1", Distribution: spec.LogNormal}, "0.30000000000000004", "0.3"},
		{spec.FeasibleSpace{Min: "0", Max: "1e19", Step: "1"}, "9007199254740993", "9007199254740993"},
		{spec.FeasibleSpace{List: []string{"1.0", "b", "c"}}, "1.0", "1.0"},
	} {
		axis := Axes([]spec.Parameter{{ParameterType: spec.ParameterDouble, FeasibleSpace: c.space}})[0]
		if got := axis.Spell(c.given); got != c.want {
			t.Errorf("%s is spelled %s, not %s", c.given, got, c.want)
		}
		for _, position := range []float64{-1, 0, 0.123, 0.77, 1, 2} {
			if want, _ := axis.Position(axis.At(position)); math.Abs(axis.Snap(position)-want) > 1e-6 {
				t.Errorf("in %v, %v snaps to %v, not %v", c.space, position, axis.Snap(position), want)
			}
		}
	}
}
