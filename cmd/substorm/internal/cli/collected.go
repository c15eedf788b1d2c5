package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	// shownMetrics bounds the rows of a table of metrics, and liveMetrics those on the live line.
	shownMetrics = 30
	liveMetrics  = 6
	// metricsPatience is how long a command other than run waits for a complete Framework's metrics.
	metricsPatience = 10 * time.Second
)

// metricsOf returns nil for a Framework that asks for none.
func metricsOf(ctx context.Context, c framework.API, f *framework.Framework) (*framework.MetricsStatus, error) {
	if f.Spec.Metrics == nil {
		return nil, nil
	}
	return c.Metrics(ctx, framework.Ref(f))
}

func isCollecting(m *framework.MetricsStatus) bool {
	return m != nil && m.State == framework.MetricsCollecting
}

// lastMetrics are those of the primary task's last attempt.
func lastMetrics(m *framework.MetricsStatus) []framework.Metric {
	if m == nil || len(m.Attempts) == 0 {
		return nil
	}
	return m.Attempts[len(m.Attempts)-1].Metrics
}

// metricsLines are clean lines on what has been collected of a Framework, and on what is amiss.
func metricsLines(f *framework.Framework, m *framework.MetricsStatus) (lines []string) {
	if m == nil {
		return nil
	}
	metrics := lastMetrics(m)
	if len(metrics) > 0 {
		rows := table{{"METRIC", "LATEST", "MIN", "MAX", "COUNT"}}
		for _, x := range metrics[:min(len(metrics), shownMetrics)] {
			rows.add(shorten(x.Name), shorten(string(x.Latest)), shorten(string(x.Min)), shorten(string(x.Max)), strconv.Itoa(x.Count))
		}
		lines = rows.lines()
	}
	add := func(text string) { lines = append(lines, cleanLine(text)) }
	if more := len(metrics) - shownMetrics; more > 0 {
		add("and " + count(more, "more metric") + "; -o json has all")
	}
	if n := len(m.Attempts); n > 1 && len(metrics) > 0 {
		add(fmt.Sprintf("these are of the last of %d attempts; -o json has the others", n))
	}
	switch {
	case m.State == framework.MetricsUnreadable:
		add("the metrics could not all be read: " + oneLine(m.Message))
	case isCollecting(m) && f.Finished():
		add("the metrics are not all in; if no controller is reading them, 'substorm serve' or the same 'substorm run' does" + because(m.Message))
	case len(metrics) == 0 && !isCollecting(m):
		add("no metrics were reported" + because(m.Message))
		add(whatIsRead(f.Spec.Metrics, append(slices.Clone(f.Spec.Metrics.Names), "loss")[0]))
	case m.Message != "":
		add("metrics: " + oneLine(m.Message))
	}
	return lines
}

// whatIsRead says how a metric must be reported to be found.
func whatIsRead(m *framework.Metrics, name string) string {
	where, form := "the output of the primary task", fmt.Sprintf("lines such as %s=0.25", name)
	if m.File != "" {
		where = "the primary task's file " + m.File
	}
	if m.Format == spec.MetricsJSON {
		form = fmt.Sprintf(`lines such as {%q: 0.25}`, name)
	} else if len(m.Patterns) > 0 {
		form = "matches of " + strings.Join(m.Patterns, " or ")
	}
	return shorten(fmt.Sprintf("metrics are read from %s, as %s", where, form))
}

func because(message string) string {
	if message == "" {
		return ""
	}
	return ": " + shorten(message)
}

// latestText has the latest values on one line.
func latestText(m *framework.MetricsStatus) string {
	var parts []string
	metrics := lastMetrics(m)
	for _, x := range metrics[:min(len(metrics), liveMetrics)] {
		parts = append(parts, shorten(x.Name)+"="+shorten(string(x.Latest)))
	}
	return strings.Join(parts, " ")
}
