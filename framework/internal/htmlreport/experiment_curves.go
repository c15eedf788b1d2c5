package htmlreport

import (
	"errors"
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/export"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

const (
	mostCurves       = 60
	mostCurveMetrics = 6
	trialBuckets     = 128
	// leaders is how many of the best trials stand out.
	leaders = 5
)

var (
	bestLine     = legendEntry{Shape: "line", Class: "best", Label: "best"}
	leadingLine  = legendEntry{Shape: "line", Class: "leading", Label: fmt.Sprintf("rest of the top %d", leaders)}
	otherLine    = legendEntry{Shape: "line", Class: "other", Label: "others"}
	earlyLine    = legendEntry{Shape: "line", Class: "early", Label: "stopped early"}
	failedLine   = legendEntry{Shape: "line", Class: "failed", Label: "failed"}
	runningLine  = legendEntry{Shape: "line", Class: "running", Label: "running"}
	oddMark      = legendEntry{Class: "failed", Glyph: cross, Label: "first value that is not finite"}
	linesInOrder = []legendEntry{bestLine, leadingLine, otherLine, earlyLine, failedLine, runningLine, oddMark}
)

func (s *study) lineOf(t *spec.Trial) legendEntry {
	switch {
	case s.isBest(t):
		return bestLine
	case t.State == spec.TrialEarlyStopped:
		return earlyLine
	case slices.Contains(s.ranked[:min(leaders, len(s.ranked))], t):
		return leadingLine
	case trialLooks[t.State].Class == failed.Class:
		return failedLine
	case t.State == spec.TrialRunning:
		return runningLine
	}
	return otherLine
}

// sample returns the first third of most from the head of the trials, and the others evenly from the rest to its end.
func sample(trials []*spec.Trial, most int) []*spec.Trial {
	if len(trials) <= most {
		return trials
	}
	head := most / 3
	chosen := slices.Clone(trials[:head])
	for i := 1; i <= most-head; i++ {
		chosen = append(chosen, trials[head-1+i*(len(trials)-head)/(most-head)])
	}
	return chosen
}

func (s *study) curves() (section, error) {
	out := section{ID: "curves", Title: "Learning curves"}
	started := slices.DeleteFunc(slices.Concat(s.ranked, s.unranked), func(t *spec.Trial) bool { return t.State == spec.TrialPending })
	most, buckets := mostCurves, trialBuckets
	if s.Live != nil {
		most, buckets = mostCurves/2, max(2, 24/min(mostCurveMetrics, len(export.MetricNames(s.objective))))*2
	}
	chosen := sample(started, most)
	if len(chosen) < len(started) {
		out.Notes = append(out.Notes, fmt.Sprintf("Of %d trials, these are the first %d in the ranking and %d spread evenly over the rest.",
			len(started), most/3, most-most/3))
	}
	metrics := export.MetricNames(s.objective)
	if len(metrics) > mostCurveMetrics {
		out.Notes = append(out.Notes, fmt.Sprintf("Of %d metrics, the first %d are drawn.", len(metrics), mostCurveMetrics))
		metrics = metrics[:mostCurveMetrics]
	}
	removed, used := map[*spec.Trial]bool{}, map[legendEntry]bool{}
	for _, metric := range metrics {
		var all []series
		var kinds []legendEntry
		for _, t := range slices.Backward(chosen) {
			switch c, err := readCurve(s.Points(t, metric), buckets); {
			case errors.Is(err, framework.ErrNotFound): // The points have gone with the trial's Framework.
				removed[t] = true
			case err != nil:
				return section{}, fmt.Errorf("reading %s of trial %s: %w", metric, t.Name, err)
			case c.count > 0:
				all, kinds = append(all, series{c, s.lineOf(t).Class, s.tip(t, s.spec.Parameters)}), append(kinds, s.lineOf(t))
			}
		}
		if !slices.ContainsFunc(all, func(s series) bool { return s.count > 1 }) {
			if len(all) > 0 || len(removed) < len(chosen) {
				out.Notes = append(out.Notes, "There is no curve of "+short(metric)+", since none of these trials has reported it more than once.")
			}
			continue
		}
		out.Charts = append(out.Charts, curveChart(metric, all))
		for i, kind := range kinds {
			used[kind], used[oddMark] = true, used[oddMark] || all[i].diverges()
		}
	}
	switch {
	case len(chosen) == 0:
		out.Notes = []string{"No trial has run yet."}
	case len(removed) > 0:
		out.Notes = append(out.Notes, "The curves of "+textfmt.Count(len(removed), "trial")+" are missing: they go when a trial's Framework is removed.")
	}
	out.Legend = usedEntries(linesInOrder, used)
	return out, nil
}
