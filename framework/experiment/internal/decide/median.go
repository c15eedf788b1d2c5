package decide

import (
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// medianRule stops a trial whose first reports are all worse than the median of
// what the succeeded trials averaged over theirs. Its zero value stops none.
type medianRule struct {
	minTrials, startStep int
	averages             []float64 // ascending
}

func (m *medianRule) add(average float64) {
	at, _ := slices.BinarySearch(m.averages, average)
	m.averages = slices.Insert(m.averages, at, average)
}

// threshold is nil until enough trials have succeeded.
func (m *medianRule) threshold() *float64 {
	n := len(m.averages)
	if m.minTrials == 0 || n < m.minTrials {
		return nil
	}
	return new(m.averages[(n-1)/2]/2 + m.averages[n/2]/2)
}

// average leaves out what is not finite, and is nil if that is all.
func average(reports []spec.MetricPoint) *float64 {
	var mean, n float64
	for _, report := range reports {
		if x, ok := finite(report.Value); ok {
			n++
			mean += x/n - mean/n // a sum could overflow
		}
	}
	if n == 0 {
		return nil
	}
	return &mean
}

// judge holds a running trial to its threshold, once. It goes by the first reports
// alone, so the answer does not depend on when they were read.
func (s *step) judge(t *Trial, reports []spec.MetricPoint) {
	if t.Threshold == nil || t.Stopping != "" || len(reports) < s.median.startStep {
		return
	}
	objective, threshold := &s.spec.Objective, *t.Threshold
	t.Threshold = nil
	best := reports[0].Value
	for _, report := range reports[1:] {
		if objective.Better(report.Value, best) {
			best = report.Value
		}
	}
	if s.meets(best, threshold) {
		return
	}
	t.Stopping = spec.TrialEarlyStopped
	t.StopReason = fmt.Sprintf("its best %s up to step %d, %s, is worse than the median, %.6g", objective.ObjectiveMetricName, len(reports), best, threshold)
}
