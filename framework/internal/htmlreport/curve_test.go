package htmlreport

import (
	"math"
	"slices"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestAShortCurveIsKeptWhole(t *testing.T) {
	c, err := readCurve(pointsOf(8, func(step int) float64 { return float64(step % 3) }), 8)
	if want := []point{{1, 1}, {2, 2}, {3, 0}, {4, 1}, {5, 2}, {6, 0}, {7, 1}, {8, 2}}; err != nil || !slices.Equal(c.points, want) {
		t.Errorf("got %v, %v", c.points, err)
	}
}

func TestAMillionPointsKeepTheirExtremes(t *testing.T) {
	const n, buckets = 1_000_000, 64
	unusual := map[int]spec.MetricValue{123_457: "90", 500_001: "-7", 700_003: "NaN", 700_004: "-Inf", 900_001: "8"}
	c, err := readCurve(func(yield func(spec.MetricPoint, error) bool) {
		for step := 1; step <= n; step++ {
			value, ok := unusual[step]
			if !ok {
				value = "1"
			}
			yield(spec.MetricPoint{Step: step, Value: value}, nil)
		}
	}, buckets)
	if err != nil || c.count != n || c.whole.odd.step != 700_003 || len(c.points) > 3*buckets+2 {
		t.Fatalf("%d of %d points are kept, and the first odd one is %v: %v", len(c.points), c.count, c.whole.odd, err)
	}
	for _, want := range []point{{1, 1}, {123_457, 90}, {500_001, -7}, {900_001, 8}, {n, 1}} {
		if !slices.Contains(c.points, want) {
			t.Errorf("%v is lost", want)
		}
	}
	if !slices.ContainsFunc(c.points, func(p point) bool { return p.step == 700_003 && math.IsNaN(p.value) }) {
		t.Error("the first NaN is lost")
	}
}

func TestSparseStepsAreNotThinnedFurther(t *testing.T) {
	c, err := readCurve(func(yield func(spec.MetricPoint, error) bool) {
		for step := 1; step <= 8000; step++ {
			if step <= 1000 || step%1000 == 0 {
				yield(spec.MetricPoint{Step: step, Value: words(float64(step))}, nil)
			}
		}
	}, 8)
	if err != nil || c.count != 8000 || len(c.points) != 9 {
		t.Errorf("of %d values, %v are kept: %v", c.count, c.points, err)
	}
}

func TestALineBreaksWhereValuesAreNotFinite(t *testing.T) {
	values := []float64{0, 1, math.Inf(1), 1, 0}
	read, err := readCurve(pointsOf(5, func(step int) float64 { return values[step-1] }), 8)
	c := curveChart("loss", []series{{curve: read}})
	if want := "M40 845h0L270 35M730 35h0L960 845"; err != nil || c.Lines[0].Path != want {
		t.Errorf("the path is %s, want %s (%v)", c.Lines[0].Path, want, err)
	}
	if m := c.Marks[0]; m.Glyph != cross || m.X != 50 || m.Y != c.Gutter.At {
		t.Errorf("the mark is %+v", m)
	}
}
