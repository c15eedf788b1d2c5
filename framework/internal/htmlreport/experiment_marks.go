package htmlreport

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	mostMarks          = 600
	mostCategoryLabels = 14
	// mostTipLines bounds the parameters that are shown at the pointer.
	mostTipLines = 10
	star         = "★"
)

var (
	bestMark     = legendEntry{Class: "best", Glyph: star, Label: "best"}
	resultMark   = legendEntry{Class: "result", Label: "succeeded"}
	earlyMark    = legendEntry{Class: "early", Label: "stopped early"}
	failedMark   = legendEntry{Class: "failed", Glyph: cross, Label: "failed, or no finite result"}
	unendedMark  = legendEntry{Class: "other", Glyph: "•", Label: "unfinished or killed"}
	marksInOrder = []legendEntry{bestMark, resultMark, earlyMark, failedMark, unendedMark}
)

func (s *study) markOf(t *spec.Trial) legendEntry {
	switch drawn := finite(valueOf(t.Objective)); {
	case s.isBest(t):
		return bestMark
	case drawn && t.State == spec.TrialEarlyStopped:
		return earlyMark
	case drawn:
		return resultMark
	case t.State == spec.TrialPending, t.State == spec.TrialRunning, t.State == spec.TrialKilled:
		return unendedMark
	}
	return failedMark
}

func (s *study) marksLegend() []legendEntry {
	used := map[legendEntry]bool{}
	for i := range s.Trials {
		used[s.markOf(&s.Trials[i])] = true
	}
	return usedEntries(marksInOrder, used)
}

func (s *study) results() (e extent) {
	for _, t := range s.ranked {
		e.add(valueOf(t.Objective))
	}
	return e
}

func (s *study) tip(t *spec.Trial, parameters []spec.Parameter) string {
	lines := []string{trialName(t) + ": " + trialLooks[t.State].Label}
	if t.Objective != "" {
		lines = append(lines, short(s.objective.ObjectiveMetricName)+" = "+short(string(t.Objective)))
	}
	for _, p := range parameters[:min(len(parameters), mostTipLines)] {
		lines = append(lines, short(p.Name)+" = "+parameterCell(p, t.Assignment(p.Name)).Text)
	}
	return strings.Join(lines, "\n")
}

// scatter draws the objective of each trial over its x, with the better ones on top. The tips name the parameters given.
func (s *study) scatter(xName string, x, y axis, xOf func(*spec.Trial) float64, parameters []spec.Parameter) *chart {
	var gutter string
	if slices.ContainsFunc(s.Trials, func(t spec.Trial) bool { return !finite(valueOf(t.Objective)) }) {
		gutter = "none"
	}
	c := newChart(xName, x, short(s.objective.ObjectiveMetricName), y, gutter)
	for _, t := range slices.Backward(slices.Concat(s.ranked, s.unranked)) {
		if at := xOf(t); finite(x.at(at)) {
			kind := s.markOf(t)
			m := mark{Class: kind.Class, Glyph: kind.Glyph, trial: t}
			m.X, m.Y = c.place(at, valueOf(t.Objective))
			c.Marks = append(c.Marks, m)
		}
	}
	most := mostMarks
	if s.Live != nil {
		most = max(20, mostMarks/2/(1+len(s.spec.Parameters)))
	}
	if all := len(c.Marks); all > most {
		c.Marks = thinMarks(c.Marks, most)
		c.Notes = append(c.Notes, fmt.Sprintf("%d of %d trials are drawn. Each of the others lies next to one of these.", len(c.Marks), all))
	}
	for i := range c.Marks {
		m := &c.Marks[i]
		if m.Tip = s.tip(m.trial, parameters); s.listed[m.trial] {
			m.Row = rowID(m.trial)
		}
	}
	return c
}

func (s *study) progress() section {
	var numbers extent
	for i := range s.Trials {
		numbers.add(float64(s.Trials[i].Number))
	}
	values, goal := s.results(), s.objective.Goal
	// A goal that the axis could take in only by pressing the results together is left out.
	if goal != nil && values.known {
		at := valueAxis(values).at(*goal)
		if at > -1 && at < 2 {
			values.add(*goal)
		} else {
			goal = nil
		}
	}
	c := s.scatter("trial", linearAxis(numbers, true), valueAxis(values), func(t *spec.Trial) float64 { return float64(t.Number) }, s.spec.Parameters)
	out := section{ID: "progress", Title: "Best so far", Legend: s.marksLegend(), Charts: []*chart{c}}
	if values.known {
		c.addLine("best", "the best up to each trial", s.staircase())
		out.Legend = slices.Insert(out.Legend, 0, legendEntry{Shape: "line", Class: "best", Label: "best so far"})
		if goal != nil {
			c.Rules = []tick{{At: c.fromTop(c.y.at(*goal)), Label: "goal " + formatNumber(*goal, 6)}}
		}
	}
	return out
}

// staircase is the corners of the best result among the trials up to each.
func (s *study) staircase() (corners []point) {
	var best spec.MetricValue
	for i := range s.Trials {
		t := &s.Trials[i]
		better := hasResult(t) && s.objective.CanBeBest(t) && (best == "" || s.objective.Better(t.Objective, best))
		if better || i == len(s.Trials)-1 {
			corners = append(corners, point{t.Number, valueOf(best)})
		}
		if better {
			best = t.Objective
			corners = append(corners, point{t.Number, valueOf(best)})
		}
	}
	return corners
}

func (s *study) parameters() section {
	y := valueAxis(s.results())
	out := section{ID: "parameters", Title: "Objective by parameter", Legend: s.marksLegend()}
	for _, p := range s.spec.Parameters {
		if p.ParameterType == spec.ParameterInt || p.ParameterType == spec.ParameterDouble {
			out.Charts = append(out.Charts, s.rangeChart(p, y))
		} else {
			out.Charts = append(out.Charts, s.listChart(p, y))
		}
		out.Charts[len(out.Charts)-1].Title += " by " + short(p.Name)
	}
	return out
}

// rangeChart spans the feasible space, which shows what the search has not tried.
func (s *study) rangeChart(p spec.Parameter, y axis) *chart {
	value := func(t *spec.Trial) float64 { return valueOf(spec.MetricValue(t.Assignment(p.Name))) }
	var e extent
	e.add(valueOf(spec.MetricValue(p.FeasibleSpace.Min)))
	e.add(valueOf(spec.MetricValue(p.FeasibleSpace.Max)))
	for i := range s.Trials {
		e.add(value(&s.Trials[i]))
	}
	x := linearAxis(e, p.ParameterType == spec.ParameterInt)
	if d := p.FeasibleSpace.Distribution; d == spec.LogUniform || d == spec.LogNormal {
		x = logAxis(e)
	}
	return s.scatter(short(p.Name), x, y, value, []spec.Parameter{p})
}

// listChart gives each value a column, across which its trials are spread.
func (s *study) listChart(p spec.Parameter, y axis) *chart {
	values := slices.Clone(p.FeasibleSpace.List)
	if p.ParameterType == spec.ParameterDiscrete {
		slices.SortStableFunc(values, func(a, b string) int { return cmp.Compare(valueOf(spec.MetricValue(a)), valueOf(spec.MetricValue(b))) })
	}
	x := axis{at: func(column float64) float64 { return (column + 0.5) / float64(len(values)) }}
	columns, widest, stride := map[string]float64{}, 0, (len(values)-1)/mostCategoryLabels+1
	for i, value := range values {
		if columns[value] = float64(i); i%stride == 0 {
			label := abridge(cmp.Or(long(value), `""`), 16)
			x.ticks, widest = append(x.ticks, axisTick{x.at(float64(i)), label}), max(widest, utf8.RuneCountInString(label))
		}
	}
	c := s.scatter(short(p.Name), x, y, func(t *spec.Trial) float64 {
		column, listed := columns[t.Assignment(p.Name)]
		if !listed {
			return math.NaN()
		}
		_, spread := math.Modf(float64(t.Number) * math.Phi) // even for any run of numbers
		return column + 0.4*(spread-0.5)
	}, []spec.Parameter{p})
	c.Slanted = (widest+1)*len(x.ticks) > 42
	for i := range c.XTicks {
		c.XTicks[i].Minor = false // unlike a number, a name cannot be told from its neighbours
	}
	return c
}
