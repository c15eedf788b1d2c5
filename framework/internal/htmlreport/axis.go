package htmlreport

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// extent is the range of the finite numbers that it has been given.
type extent struct {
	low, high float64
	known     bool
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func (e *extent) add(v float64) {
	switch {
	case !finite(v):
	case e.known:
		e.low, e.high = min(e.low, v), max(e.high, v)
	default:
		*e = extent{v, v, true}
	}
}

// spansDecades reports whether a linear axis would press most values against zero.
func (e extent) spansDecades() bool { return e.low > 0 && e.high/e.low > 200 }

const (
	mostTicks = 6
	// margin is the share of an axis that stays clear at each end.
	margin = 0.04
)

// axis places numbers between 0 and 1.
type axis struct {
	at    func(float64) float64
	ticks []axisTick
	// remark is what its title must add for the ticks to be read rightly.
	remark string
}

type axisTick struct {
	at    float64
	label string
}

func (a axis) title(name string) string { return strings.TrimSpace(name + " " + a.remark) }

// valueAxis is for what tasks report, of which nothing says how it is spread.
func valueAxis(e extent) axis {
	if e.spansDecades() {
		return logAxis(e)
	}
	return linearAxis(e, false)
}

// curvesAxis is also logarithmic where a few high values, as of a run that diverged, would flatten the rest.
func curvesAxis(values []float64) axis {
	var e extent
	for _, v := range values {
		e.add(v)
	}
	var all, low int
	for _, v := range values {
		if finite(v) {
			all++
		}
		if finite(v) && v-e.low < (e.high-e.low)/4 {
			low++
		}
	}
	if e.low > 0 && e.high/e.low > 10 && low > all*3/4 {
		return logAxis(e)
	}
	return valueAxis(e)
}

// share is how far v is from low to high. The distance between them may overflow.
func share(v, low, high float64) float64 {
	if math.IsInf(high-low, 0) {
		v, low, high = v/2, low/2, high/2
	}
	return margin + (1-2*margin)*((v-low)/(high-low))
}

// linearAxis has ticks at whole numbers only, if whole is set.
func linearAxis(e extent, whole bool) axis {
	low, high := e.low, e.high
	if high-low < 1e-320 {
		a := axis{at: func(float64) float64 { return 0.5 }}
		if e.known {
			a.ticks = []axisTick{{0.5, formatNumber(low, 4)}}
		}
		return a
	}
	// Ticks that would differ only in their last digits count from a round number nearby.
	var base float64
	var a axis
	if high-low < 1e-4*max(math.Abs(low), math.Abs(high)) {
		base = roundNear(low, high-low)
		a.remark = "(add " + formatNumber(base, -1) + ")"
	}
	a.at = func(v float64) float64 { return share(v-base, low-base, high-base) }
	a.ticks = roundTicks(low-base, high-base, whole)
	return a
}

// roundNear returns the number with the fewest digits that is within a distance of v.
func roundNear(v, within float64) float64 {
	for digits := range 17 {
		if r, err := strconv.ParseFloat(strconv.FormatFloat(v, 'e', digits, 64), 64); err == nil && math.Abs(r-v) <= within {
			return r
		}
	}
	return v
}

// decimal returns digits × 10^exponent, rounded once.
func decimal(digits, exponent int) float64 {
	v, _ := strconv.ParseFloat(fmt.Sprintf("%de%d", digits, exponent), 64) // infinite where out of range
	return v
}

// log10 is also right for subnormal numbers.
func log10(v float64) float64 { return math.Log2(v) * (math.Ln2 / math.Ln10) }

// roundTicks returns the multiples of the least step of 1, 2 or 5 times a power of ten that gives few enough.
func roundTicks(low, high float64, whole bool) []axisTick {
	exponent := max(int(math.Floor(log10(high/2-low/2)))-1, -322)
	if whole {
		exponent = max(exponent, 0)
	}
	for ; ; exponent++ {
		for _, factor := range []int{1, 2, 5} {
			step := decimal(factor, exponent)
			slack := (high/step - low/step) * margin
			first, last := int(math.Ceil(low/step-slack)), int(math.Floor(high/step+slack))
			if last-first >= mostTicks {
				continue
			}
			var ticks []axisTick
			for k := first; k <= last; k++ {
				if v := decimal(k*factor, exponent); finite(v) {
					ticks = append(ticks, axisTick{share(v, low, high), tickLabel(k*factor, exponent, max(-low, high))})
				}
			}
			return ticks
		}
	}
}

// tickLabel writes digits × 10^exponent in the notation that suits an axis's largest value.
func tickLabel(digits, exponent int, largest float64) string {
	switch {
	case digits == 0:
		return "0"
	case largest >= 1e12 || largest < 1e-3:
		return scientific(decimal(digits, exponent), 5)
	case largest >= 1e9:
		return formatNumber(decimal(digits, exponent-9), -1) + "G"
	case largest >= 1e6:
		return formatNumber(decimal(digits, exponent-6), -1) + "M"
	case largest >= 1e4:
		return formatNumber(decimal(digits, exponent-3), -1) + "k"
	}
	return strconv.FormatFloat(decimal(digits, exponent), 'f', max(0, -exponent), 64)
}

// logAxis is linear where the extent has no logarithm, or is too narrow for one to show.
func logAxis(e extent) axis {
	if e.low <= 0 || e.high/e.low < 1.5 {
		return linearAxis(e, false)
	}
	low, high := log10(e.low), log10(e.high)
	a := axis{at: func(v float64) float64 { return share(log10(v), low, high) }, remark: "(log scale)"}
	add := func(v float64) {
		if at := a.at(v); v > 0 && at >= 0 && at <= 1 {
			a.ticks = append(a.ticks, axisTick{at, formatNumber(v, 3)})
		}
	}
	factors := []int{1}
	switch decades := high - low; {
	case decades < 1:
		for _, t := range roundTicks(e.low, e.high, false) {
			add(e.low + (e.high-e.low)*((t.at-margin)/(1-2*margin)))
		}
		return a
	case decades < 1.7:
		factors = []int{1, 2, 5}
	case decades < 2.7:
		factors = []int{1, 3}
	}
	stride := int((high-low)/(1-2*margin)/mostTicks) + 1
	for exponent := int(math.Floor(low)) - stride; exponent <= int(high)+stride; exponent++ {
		for _, factor := range factors {
			if exponent%stride == 0 {
				add(decimal(factor, exponent))
			}
		}
	}
	return a
}

// formatNumber keeps so many significant digits, or for -1 all that v needs.
func formatNumber(v float64, digits int) string {
	if !finite(v) {
		return strconv.FormatFloat(v, 'g', -1, 64)
	}
	if size := math.Abs(v); size != 0 && (size < 1e-3 || size >= 1e6) {
		return scientific(v, digits)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', digits, 64), 64) // it has just been written
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func scientific(v float64, digits int) string {
	mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(v, 'e', max(digits-1, -1), 64), "e")
	if strings.Contains(mantissa, ".") {
		mantissa = strings.TrimSuffix(strings.TrimRight(mantissa, "0"), ".")
	}
	n, _ := strconv.Atoi(exponent) // it has just been written
	return mantissa + "e" + strconv.Itoa(n)
}
