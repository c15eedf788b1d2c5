package htmlreport

import (
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func labels(a axis) string {
	var all []string
	for _, t := range a.ticks {
		all = append(all, t.label)
	}
	return a.title(strings.Join(all, " "))
}

func TestTicks(t *testing.T) {
	over := func(low, high float64) extent { return extent{low, high, true} }
	for want, a := range map[string]axis{
		"0 0.2 0.4 0.6 0.8 1.0":                 linearAxis(over(0, 1), false),
		"1 2":                                   linearAxis(over(1, 2), true),
		"-10 -5 0 5":                            linearAxis(over(-12, 7), false),
		"0 0.2M 0.4M 0.6M 0.8M 1M":              linearAxis(over(1, 1e6), true),
		"0.3":                                   linearAxis(over(0.3, 0.3), false),
		"":                                      linearAxis(extent{}, false),
		"-1e308 0 1e308":                        linearAxis(over(-math.MaxFloat64, math.MaxFloat64), false),
		"1e-300 1.5e-300 2e-300 2.5e-300":       linearAxis(over(1e-300, 2.5e-300), false),
		"0 1e-9 2e-9 3e-9 (add 1)":              linearAxis(over(1, 1+3e-9), false),
		"1e-5 1e-4 0.001 0.01 0.1 (log scale)":  logAxis(over(1e-5, 0.1)),
		"0.01 0.02 0.05 0.1 (log scale)":        logAxis(over(0.01, 0.1)),
		"0.01 0.02 0.03 0.04 0.05 (log scale)":  logAxis(over(0.01, 0.05)),
		"1 1e6 1e12 1e18 1e24 1e30 (log scale)": valueAxis(over(0.5, 1e30)),
		"0 1 2 3":                               logAxis(over(0, 3)),
	} {
		if got := labels(a); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnyRangeHasAReadableAxis(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var e extent
		v := math.Float64frombits(rapid.Uint64().Draw(t, "bits"))
		e.add(rapid.SampledFrom([]float64{v, math.Ldexp(1.3, rapid.IntRange(-1074, 1023).Draw(t, "exponent"))}).Draw(t, "one end"))
		e.add(rapid.SampledFrom([]float64{-e.low, e.low * rapid.Float64().Draw(t, "factor"), math.Nextafter(e.low, 0), rapid.Float64().Draw(t, "any")}).Draw(t, "the other"))
		for _, a := range []axis{linearAxis(e, false), logAxis(e)} {
			if low, high := a.at(e.low), a.at(e.high); !(low >= 0 && low <= high && high <= 1) {
				t.Fatalf("%v lies from %v to %v", e, low, high)
			}
			if n := len(a.ticks); n > mostTicks || n < 2 && e.high-e.low > 1e-320 {
				t.Fatalf("%v has the ticks %s", e, labels(a))
			}
			for i, tick := range a.ticks {
				if !(tick.at > -0.01 && tick.at < 1.01) || len(tick.label) > 12 || i > 0 && tick.label == a.ticks[i-1].label {
					t.Fatalf("%v has the ticks %v", e, a.ticks)
				}
			}
		}
	})
}

func TestAFewHighValuesDoNotFlattenCurves(t *testing.T) {
	for _, c := range []struct {
		values []float64
		remark string
	}{
		{[]float64{0.7, 0.5, 0.4, 0.3, 0.2, math.NaN(), 4}, "(log scale)"},
		{[]float64{0.7, 0.5, 0.4, 0.3, 0, 4}, ""},
		{[]float64{1, 5, 10, 15, 20}, ""},
		{[]float64{0.5, 0.5, 0.5, 0.5, 0.9}, ""},
		{nil, ""},
	} {
		if got := curvesAxis(c.values).remark; got != c.remark {
			t.Errorf("the axis of %v is %q, want %q", c.values, got, c.remark)
		}
	}
}
