package decide

import (
	"iter"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Points gives the values of one metric in one attempt, in step order.
type Points func(auroraTaskID, metric string) iter.Seq2[spec.MetricPoint, error]

// AtBestStep returns, by name, the additional metrics' values at the step that gave a trial its objective. It reads
// nothing until the metrics are in. It leaves out a metric that is reported more or less often than the objective, since the steps then differ.
func (s *State) AtBestStep(t *Trial, v View, points Points) (map[string]spec.MetricValue, error) {
	objective, attempt := &s.Experiment.Spec.Objective, v.attempt()
	if attempt == nil || v.Metrics.State != spec.MetricsCollected || len(objective.AdditionalMetricNames) == 0 {
		return nil, nil
	}
	lead := s.objectiveIn(attempt.Metrics)
	best := spec.MetricPoint{Step: lead.Count}
	if objective.Strategy(lead.Name) != spec.StrategyLatest {
		var err error
		value := objective.Value(lead)
		best, err = firstPoint(points(attempt.AuroraTaskID, lead.Name), func(p spec.MetricPoint) bool { return p.Value == value })
		if err != nil {
			return nil, err
		}
	}
	values := map[string]spec.MetricValue{}
	for _, m := range attempt.Metrics {
		// A stop may come between the reports of one step.
		cutShort := t.Stopping != "" && (m.Count == lead.Count-1 || m.Count == lead.Count+1)
		if m.Name == lead.Name || m.Count != lead.Count && !cutShort {
			continue
		}
		point, err := firstPoint(points(attempt.AuroraTaskID, m.Name), func(p spec.MetricPoint) bool { return p.Step >= best.Step })
		if err != nil {
			return nil, err
		}
		if point.Step == best.Step {
			values[m.Name] = point.Value
		}
	}
	if len(values) == 0 {
		return nil, nil // as it will be read from the store
	}
	return values, nil
}

// firstPoint returns the zero point if none matches.
func firstPoint(points iter.Seq2[spec.MetricPoint, error], matches func(spec.MetricPoint) bool) (spec.MetricPoint, error) {
	for point, err := range points {
		if err != nil || matches(point) {
			return point, err
		}
	}
	return spec.MetricPoint{}, nil
}
