package decide

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/substorm-dev/substorm/framework/spec"
)

// maxSetting is as many of a metric's first values as are sure to be kept.
const maxSetting = 10_000

// medianRule stops a trial whose first reports are all worse than the median of
// what the succeeded trials averaged over theirs. Its zero value stops none.
type medianRule struct {
	minTrials, startStep int
	averages             []float64 // ascending
}

// CheckEarlyStopping returns what is wrong with a rule, which may be nil, as a *spec.FieldError.
func CheckEarlyStopping(rule *spec.Algorithm) error {
	_, err := newMedianRule(rule)
	return err
}

func newMedianRule(rule *spec.Algorithm) (medianRule, error) {
	if rule == nil {
		return medianRule{}, nil
	}
	refuse := func(field, format string, text ...any) (medianRule, error) {
		return medianRule{}, &spec.FieldError{Field: "spec.earlyStopping." + field, Message: fmt.Sprintf(format, text...)}
	}
	if rule.AlgorithmName != "medianstop" {
		return refuse("algorithmName", "there is no rule %q; the only one is medianstop", rule.AlgorithmName)
	}
	m := medianRule{minTrials: 3, startStep: 4}
	settings := map[string]*int{"min_trials_required": &m.minTrials, "start_step": &m.startStep}
	for i, given := range rule.AlgorithmSettings {
		at, setting := fmt.Sprintf("algorithmSettings[%d].", i), settings[given.Name]
		if setting == nil {
			return refuse(at+"name", "medianstop has no setting %q; it has min_trials_required and start_step", given.Name)
		}
		n, err := strconv.Atoi(given.Value)
		if err != nil || n < 1 || n > maxSetting {
			return refuse(at+"value", "%s must be a whole number from 1 to %d, not %q", given.Name, maxSetting, given.Value)
		}
		*setting = n
	}
	return m, nil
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
func average(reports []spec.MetricValue) *float64 {
	var mean, n float64
	for _, report := range reports {
		if x, ok := finite(report); ok {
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
func (s *step) judge(t *Trial, reports []spec.MetricValue) {
	if t.Threshold == nil || t.Stopping != "" || len(reports) < s.median.startStep {
		return
	}
	objective, threshold := &s.spec.Objective, *t.Threshold
	t.Threshold = nil
	best := reports[0]
	for _, report := range reports[1:] {
		if objective.Better(report, best) {
			best = report
		}
	}
	if s.meets(best, threshold) {
		return
	}
	t.Stopping = spec.TrialEarlyStopped
	t.StopReason = fmt.Sprintf("its best %s up to step %d, %s, is worse than the median, %.6g", objective.ObjectiveMetricName, len(reports), best, threshold)
}
