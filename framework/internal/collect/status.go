package collect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	abandoned = "the Framework was removed before they had been read"
	neverRan  = "the primary task never ran"
)

// Status is what users see of a Collection.
func Status(c *store.Collection) *spec.MetricsStatus {
	s := &spec.MetricsStatus{State: spec.MetricsCollected, Attempts: make([]spec.AttemptMetrics, len(c.Readings))}
	for i := range c.Readings {
		a := attemptStatus(&c.Readings[i])
		if c.Abandoned && a.State == spec.MetricsCollecting {
			a.State, a.Message = spec.MetricsUnreadable, abandoned
		}
		s.Attempts[i], s.State, s.Message = a, a.State, a.Message
	}
	switch {
	case c.Open:
		s.State = spec.MetricsCollecting
	case c.Abandoned: // there may have been later attempts
		s.State, s.Message = spec.MetricsUnreadable, abandoned
	case len(c.Readings) == 0:
		s.Message = neverRan
	}
	return s
}

func attemptStatus(r *store.Reading) spec.AttemptMetrics {
	a := spec.AttemptMetrics{
		AuroraTaskID: r.AuroraTaskID, FrameworkAttemptID: r.FrameworkAttemptID, TaskAttemptID: r.TaskAttemptID,
		State: r.State,
	}
	var notes []string
	a.Metrics, notes = named(r)
	if r.Message != "" {
		notes = append(notes, r.Message)
	}
	if r.BadLines > 0 {
		notes = append(notes, fmt.Sprintf("lines skipped for not being one JSON object of up to 1 MiB: %d", r.BadLines))
	}
	if r.Crowded {
		notes = append(notes, fmt.Sprintf("only the first %d names are kept; choose among them with spec.metrics.names", spec.MaxMetrics))
	}
	a.Message = strings.Join(notes, "; ")
	return a
}

// Points emits a Series' points up to its Last, in order: those that page gives, and those that it holds itself.
func Points(s *store.Series, page func(after int) ([]spec.MetricPoint, error), emit func(spec.MetricPoint) bool) error {
	own := []spec.MetricPoint{s.Lowest, s.Highest, s.FirstNotFinite, s.Last}
	for done := 0; done < s.Last.Step; {
		points, err := page(done)
		if err != nil {
			return err
		}
		upTo := s.Last.Step
		if n := len(points); n > 0 {
			upTo = min(upTo, points[n-1].Step)
		}
		points = append(points, own...)
		slices.SortFunc(points, func(a, b spec.MetricPoint) int { return cmp.Compare(a.Step, b.Step) })
		for _, p := range points {
			if p.Step <= done || p.Step > upTo {
				continue
			}
			done = p.Step
			if !emit(p) {
				return nil
			}
		}
	}
	return nil
}
