package spec

import (
	"cmp"
	"math"
	"slices"
)

// Strategy returns the strategy of a metric. It is "" for an additional metric that was given
// none, since the objective's direction says nothing of that metric's.
func (o *Objective) Strategy(name string) MetricStrategyType {
	for _, s := range o.MetricStrategies {
		if s.Name == name {
			return s.Value
		}
	}
	if slices.Contains(o.AdditionalMetricNames, name) {
		return ""
	}
	return o.bestStrategy()
}

func (o *Objective) bestStrategy() MetricStrategyType {
	if o.Type == Maximize {
		return StrategyMax
	}
	return StrategyMin
}

// Value returns the value that m's strategy picks. Without a strategy, or where there is no least or greatest, it is the latest.
func (o *Objective) Value(m Metric) MetricValue {
	switch o.Strategy(m.Name) {
	case StrategyMin:
		return cmp.Or(m.Min, m.Latest)
	case StrategyMax:
		return cmp.Or(m.Max, m.Latest)
	}
	return m.Latest
}

// Observed returns the value of a metric that stands for a trial, or "" if there is none. For a metric with
// no strategy that is its value at the objective's best step, where that is known. Otherwise it is its [Objective.Value].
func (o *Objective) Observed(observation Observation, name string) MetricValue {
	if value := observation.AtBest[name]; value != "" && o.Strategy(name) == "" {
		return value
	}
	for _, m := range observation.Metrics {
		if m.Name == name {
			return o.Value(m)
		}
	}
	return ""
}

// CanBeBest reports whether a trial has an Objective that compares fairly with those of whole runs. One that
// was stopped early has that only if trials go by their best value: its latest, or its worst, was still to come.
func (o *Objective) CanBeBest(t *Trial) bool {
	return t.Objective != "" && (t.State != TrialEarlyStopped || o.Strategy(o.ObjectiveMetricName) == o.bestStrategy())
}

// Better reports whether a is strictly better than b, by all of their digits. NaN
// and what is no number are never better, and any other number is better than they are.
func (o *Objective) Better(a, b MetricValue) bool {
	switch {
	case math.IsNaN(a.ordinal()):
		return false
	case math.IsNaN(b.ordinal()):
		return true
	case o.Type == Maximize:
		return a.Compare(b) > 0
	}
	return a.Compare(b) < 0
}

// CompareTrials orders trials by merit, the best first. Those that cannot be the best come after all that can.
func (o *Objective) CompareTrials(a, b *Trial) int {
	switch aCan, bCan := o.CanBeBest(a), o.CanBeBest(b); {
	case aCan && !bCan, aCan == bCan && o.Better(a.Objective, b.Objective):
		return -1
	case bCan && !aCan, o.Better(b.Objective, a.Objective):
		return 1
	}
	return 0
}
