package htmlreport

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// percent is a position in a plot, from its left or its top. Positions are relative so
// that a plot takes any width while its text keeps its size.
type percent float64

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', 2, 64) + "%" }

// chart is a plot as the template draws it. Lines and Marks are in drawing order.
type chart struct {
	Title, XTitle  string
	XTicks, YTicks []tick
	// Slanted turns the labels of XTicks, which would not fit side by side.
	Slanted bool
	// Indented makes room for long labels of YTicks.
	Indented bool
	Lines    []line
	Marks    []mark
	// Rules are named levels.
	Rules []tick
	// Gutter, if it has a label, is the strip below the plot for what has no finite value.
	Gutter tick
	Notes  []string

	x, y axis
}

type tick struct {
	At    percent
	Label string
	// Minor labels are left out of a narrow chart.
	Minor bool
}

// line has its Path in a square of 1000 units.
type line struct{ Class, Path, Tip string }

type mark struct {
	Class string
	X, Y  percent
	// Glyph stands in place of a dot.
	Glyph string
	Tip   string
	// Row is the ID of the table's row that it links to.
	Row string
	// trial is the one that it stands for, if any.
	trial *spec.Trial
}

// legendEntry explains the lines, the marks or the bars of a Class.
type legendEntry struct{ Shape, Class, Glyph, Label string }

const gutterShare = 0.12

// newChart has a gutter if that has a label.
func newChart(xName string, x axis, yName string, y axis, gutter string) *chart {
	c := &chart{Title: y.title(yName), XTitle: x.title(xName), x: x, y: y, Gutter: tick{At: 100 - 50*gutterShare, Label: gutter}}
	if len(y.ticks) == 0 {
		c.Gutter.At = 50
	}
	c.XTicks = horizontalTicks(x.ticks)
	for _, t := range y.ticks {
		c.YTicks = append(c.YTicks, tick{At: c.fromTop(t.at), Label: t.label})
		c.Indented = c.Indented || len(t.label) > 8
	}
	return c
}

func horizontalTicks(ticks []axisTick) (placed []tick) {
	crowded := len(ticks) > 4 && slices.ContainsFunc(ticks, func(t axisTick) bool { return len(t.label)*len(ticks) > 25 })
	for i, t := range ticks {
		placed = append(placed, tick{At: percent(100 * t.at), Label: t.label, Minor: crowded && i%2 == 1})
	}
	return placed
}

func (c *chart) fromTop(at float64) percent {
	if c.Gutter.Label != "" {
		return percent(100 * (1 - at) * (1 - gutterShare))
	}
	return percent(100 * (1 - at))
}

// place puts a y that is not finite in the gutter.
func (c *chart) place(x, y float64) (left, top percent) {
	if !finite(y) {
		return percent(100 * c.x.at(x)), c.Gutter.At
	}
	return percent(100 * c.x.at(x)), c.fromTop(c.y.at(y))
}

// addLine joins points, with a break at each that is not finite. One that stands alone shows as a dot.
func (c *chart) addLine(class, tip string, points []point) {
	var path strings.Builder
	joined := false
	for _, p := range points {
		x, y := c.place(float64(p.step), p.value)
		switch {
		case !finite(p.value):
		case joined:
			fmt.Fprintf(&path, "L%.0f %.0f", 10*float64(x), 10*float64(y))
		default:
			fmt.Fprintf(&path, "M%.0f %.0fh0", 10*float64(x), 10*float64(y))
		}
		joined = finite(p.value)
	}
	if path.Len() > 0 {
		c.Lines = append(c.Lines, line{class, path.String(), tip})
	}
}

// thinMarks keeps, of the marks of one class that lie close together, the last, and leaves no more than most.
func thinMarks(marks []mark, most int) []mark {
	type place struct {
		class string
		x, y  int
	}
	kept := marks
	for size := percent(0.5); len(kept) > most; size *= 1.25 {
		kept = nil
		taken := map[place]bool{}
		for _, m := range slices.Backward(marks) {
			if p := (place{m.Class, int(m.X / size), int(m.Y / size)}); !taken[p] {
				taken[p], kept = true, append(kept, m)
			}
			if len(kept) > most {
				break
			}
		}
		slices.Reverse(kept)
	}
	return kept
}

// series is a curve with its looks.
type series struct {
	curve
	class, name string
}

// curveChart draws a metric's curves, the last on top.
func curveChart(metric string, all []series) *chart {
	var steps extent
	var values []float64
	var gutter string
	var longest int
	for _, s := range all {
		for _, p := range s.points {
			steps.add(float64(p.step))
			values = append(values, p.value)
		}
		if s.diverges() {
			gutter = "NaN, ±∞"
		}
		if s.count > len(s.points) {
			longest = max(longest, s.count)
		}
	}
	c := newChart("step", linearAxis(steps, true), short(metric), curvesAxis(values), gutter)
	for _, s := range all {
		c.addLine(s.class, s.name+"\n"+s.summary(), s.points)
		if s.count == 1 && !s.diverges() {
			c.markPoint(s, s.points[0], "")
		}
		if first := s.whole.odd; s.diverges() {
			x, y := c.place(float64(first.step), first.value)
			tip := fmt.Sprintf("%s\n%v at step %d, the first value that is not finite", s.name, first.value, first.step)
			c.Marks = append(c.Marks, mark{Class: "failed", Glyph: cross, X: x, Y: y, Tip: tip})
		}
	}
	if len(all) > 0 {
		c.probe(all[len(all)-1])
	}
	if longest > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("Thinned from up to %d values a curve, keeping the highest and lowest of each stretch.", longest))
	}
	return c
}

func (c *chart) markPoint(s series, p point, class string) {
	x, y := c.place(float64(p.step), p.value)
	tip := fmt.Sprintf("%s\n%s at step %d", s.name, formatNumber(p.value, -1), p.step)
	c.Marks = append(c.Marks, mark{Class: strings.TrimSpace(s.class + " " + class), X: x, Y: y, Tip: tip})
}

// probe lets the values along a curve be read by pointing at them.
func (c *chart) probe(s series) {
	const mostProbes = 100
	stride := len(s.points)/mostProbes + 1
	for i, p := range s.points {
		if finite(p.value) && (i%stride == 0 || i == len(s.points)-1 || p == s.whole.low || p == s.whole.high) {
			c.markPoint(s, p, "probe")
		}
	}
}

func (s series) summary() string {
	at := func(p point) string { return fmt.Sprintf("%s at step %d", formatNumber(p.value, 6), p.step) }
	return "min " + at(s.whole.low) + "\nmax " + at(s.whole.high) + "\nlatest " + at(s.points[len(s.points)-1])
}
