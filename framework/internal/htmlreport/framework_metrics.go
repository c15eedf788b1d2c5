package htmlreport

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	mostMetricCharts   = 24
	mostMetricAttempts = 8
	attemptBuckets     = 400
)

func (f Framework) metrics() (section, error) {
	out := section{ID: "metrics", Title: "Metrics"}
	switch m := f.Metrics; m.State {
	case spec.MetricsUnreadable:
		out.Notes = append(out.Notes, because("Not all could be read", m.Message)+".")
	case spec.MetricsCollecting:
		out.Notes = append(out.Notes, because("More may come", m.Message)+".")
	}
	attempts := slices.DeleteFunc(slices.Clone(f.Metrics.Attempts), func(a spec.AttemptMetrics) bool { return len(a.Metrics) == 0 })
	if len(attempts) == 0 {
		out.Notes = append(out.Notes, "Nothing has been collected.")
		return out, nil
	}
	if extra := len(attempts) - mostMetricAttempts; extra > 0 {
		out.Notes = append(out.Notes, fmt.Sprintf("Of %d attempts that reported, these are the last %d.", len(attempts), mostMetricAttempts))
		attempts = attempts[extra:]
	}
	if len(attempts) > 1 {
		last := attempts[len(attempts)-1]
		out.Legend = []legendEntry{
			{Shape: "line", Class: "result", Label: "attempt " + f.attemptNumber(last.FrameworkAttemptID, last.TaskAttemptID)},
			{Shape: "line", Class: "early", Label: "earlier attempts"},
		}
	}
	names := curveNames(attempts)
	if len(names) > mostMetricCharts {
		out.Notes = append(out.Notes, fmt.Sprintf("Of %d metrics with several values, the first %d are drawn.", len(names), mostMetricCharts))
		names = names[:mostMetricCharts]
	}
	for _, name := range names {
		all, err := f.series(attempts, name)
		if err != nil {
			return section{}, err
		}
		out.Charts = append(out.Charts, curveChart(name, all))
	}
	f.addMetricsTable(&out, attempts)
	return out, nil
}

// curveNames returns the metrics that an attempt has reported more than once.
func curveNames(attempts []spec.AttemptMetrics) (names []string) {
	for _, a := range attempts {
		for _, m := range a.Metrics {
			if m.Count > 1 {
				names = append(names, m.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// buckets shares out among the curves of a live page the points that it has room for.
func (f Framework) buckets(curves int) int {
	if f.Live == nil {
		return attemptBuckets
	}
	return min(attemptBuckets, max(4, 600/curves)*2)
}

func (f Framework) series(attempts []spec.AttemptMetrics, metric string) (all []series, _ error) {
	for i, a := range attempts {
		s := series{class: "early", name: "attempt " + f.attemptNumber(a.FrameworkAttemptID, a.TaskAttemptID)}
		if i == len(attempts)-1 {
			s.class = "result"
		}
		var err error
		if s.curve, err = readCurve(f.Points(a.AuroraTaskID, metric), f.buckets(len(attempts)*len(curveNames(attempts)))); err != nil {
			return nil, fmt.Errorf("reading %s of %s: %w", metric, s.name, err)
		}
		if s.count > 0 {
			all = append(all, s)
		}
	}
	return all, nil
}

// addMetricsTable lists the latest attempt first.
func (f Framework) addMetricsTable(to *section, attempts []spec.AttemptMetrics) {
	t := &table{Header: []cell{{Text: "Metric"}}}
	for _, name := range []string{"Attempt", "Latest", "Min", "Max", "Count"} {
		t.Header = append(t.Header, cell{Class: "number", Text: name})
	}
	for _, a := range slices.Backward(attempts) {
		for _, m := range a.Metrics {
			t.Rows = append(t.Rows, row{Cells: []cell{
				{Text: short(m.Name)}, {Class: "number", Text: f.attemptNumber(a.FrameworkAttemptID, a.TaskAttemptID)},
				numberCell(string(m.Latest)), numberCell(string(m.Min)), numberCell(string(m.Max)), {Class: "number", Text: strconv.Itoa(m.Count)},
			}})
		}
	}
	if most := f.Live.most(mostRows); len(t.Rows) > most {
		to.Notes = append(to.Notes, fmt.Sprintf("The table has the first %d of %d rows.", most, len(t.Rows)))
		t.Rows = t.Rows[:most]
	}
	to.Table = t
}
