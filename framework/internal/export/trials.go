package export

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// MetricNames returns the objective's metric and then the additional ones, each once.
func MetricNames(o *spec.Objective) []string {
	names := []string{o.ObjectiveMetricName}
	for _, name := range o.AdditionalMetricNames {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// observed returns what a trial reported under a name, or the zero Metric.
func observed(t *spec.Trial, name string) spec.Metric {
	for _, m := range t.Observation.Metrics {
		if m.Name == name {
			return m
		}
	}
	return spec.Metric{}
}

// TrialsCSV writes a header, which depends on the spec alone, and a row for each trial.
func TrialsCSV(w io.Writer, s *spec.ExperimentSpec, trials []spec.Trial) error {
	metrics := MetricNames(&s.Objective)
	return writeCSV(w, func(yield func([]string) bool) {
		more := yield(trialsHeader(s.Parameters, metrics))
		for i := 0; more && i < len(trials); i++ {
			more = yield(trialRow(&trials[i], s, metrics))
		}
	})
}

func trialsHeader(parameters []spec.Parameter, metrics []string) []string {
	before := []string{"number", "name", "state", "objective"}
	var after []string
	for _, name := range metrics {
		after = append(after, name+".min", name+".max", name+".latest")
	}
	after = append(after, "startTime", "completionTime", "seconds", "message")
	for _, name := range metrics[1:] {
		after = append(after, name+".value")
	}
	for _, p := range parameters {
		name := p.Name
		for slices.Contains(before, name) || slices.Contains(after, name) {
			name = "parameter." + name
		}
		before = append(before, name)
	}
	return append(before, after...)
}

func trialRow(t *spec.Trial, s *spec.ExperimentSpec, metrics []string) []string {
	row := []string{strconv.Itoa(t.Number), t.Name, string(t.State), number(t.Objective)}
	for _, p := range s.Parameters {
		row = append(row, t.Assignment(p.Name))
	}
	for _, name := range metrics {
		m := observed(t, name)
		row = append(row, number(m.Min), number(m.Max), number(m.Latest))
	}
	row = append(row, moment(t.StartTime), moment(t.CompletionTime), seconds(t.StartTime, t.CompletionTime), t.Message)
	for _, name := range metrics[1:] {
		row = append(row, number(s.Objective.Observed(t.Observation, name)))
	}
	return row
}

// number drops a plus sign, for which the value would be guarded and so become text.
func number(v spec.MetricValue) string { return strings.TrimPrefix(string(v), "+") }
