package decide

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// NeedsMetrics reports whether a step would look at the metrics of a trial's Framework.
func (s *State) NeedsMetrics(t *Trial, f *spec.Framework) bool {
	return f.Status.State == spec.StateCompleted || t.Threshold != nil || s.rungStep(len(t.Rungs)) < math.MaxInt
}

// NeedsReports returns up to which step the objective's values would be looked at, and the Aurora task whose they are.
func (s *State) NeedsReports(t *Trial, v View) (n int, auroraTaskID string) {
	attempt := v.attempt()
	if attempt == nil {
		return 0, ""
	}
	count, succeeded := s.objectiveIn(attempt.Metrics).Count, v.Framework.Status.Succeeded()
	switch {
	case s.halving.factor > 0 && (succeeded || t.Stopping == "" && count >= s.rungStep(len(t.Rungs))):
		return count, attempt.AuroraTaskID
	case t.Threshold != nil && count >= s.median.startStep || succeeded:
		return min(count, s.median.startStep), attempt.AuroraTaskID
	}
	return 0, ""
}

// attempt returns the metrics that stand for the trial, or nil. Those of an earlier Framework attempt do not.
func (v View) attempt() *spec.AttemptMetrics {
	if v.Metrics == nil || len(v.Metrics.Attempts) == 0 {
		return nil
	}
	last := &v.Metrics.Attempts[len(v.Metrics.Attempts)-1]
	if last.FrameworkAttemptID != v.Framework.Status.AttemptStatus.ID {
		return nil
	}
	return last
}

func (s *State) objectiveIn(metrics []spec.Metric) spec.Metric {
	for _, m := range metrics {
		if m.Name == s.Experiment.Spec.Objective.ObjectiveMetricName {
			return m
		}
	}
	return spec.Metric{}
}

const deleted = "its Framework was deleted"

// observe moves a trial on by what its Framework shows.
func (s *step) observe(t *Trial, v View) {
	f := v.Framework
	if f == nil || v.Removed && f.Status.State != spec.StateCompleted {
		s.finish(t, spec.TrialKilled, deleted)
		return
	}
	if q := f.Status.Queue; q != nil {
		s.status.Queue = cmp.Or(q.Name, s.status.Queue)
	}
	t.StartTime = cmp.Or(t.StartTime, f.Status.AttemptStatus.RunTime)
	switch state := f.Status.State; {
	case v.Died && t.Stopping == "" && !v.Removed: // which says nothing of its parameters
		t.State, t.StartTime, s.dead = spec.TrialPending, time.Time{}, append(s.dead, t.Number)
	case state == spec.StateCompleted:
		t.State = spec.TrialRunning
		s.complete(t, v)
	case t.StartTime.IsZero() || state == spec.StateQueued || state == spec.StateSuspended:
		t.State = spec.TrialPending
	default:
		t.State = spec.TrialRunning
		s.judge(t, v.Reports)
		s.climb(t, v.Reports, true)
	}
}

// complete finishes a trial whose Framework is complete, unless its result has yet to be read.
func (s *step) complete(t *Trial, v View) {
	outcome := v.Framework.Status.AttemptStatus.CompletionStatus
	stopped := outcome.Code == spec.CodeStopped && outcome.Failed() || v.Died
	switch collecting := v.Metrics.State == spec.MetricsCollecting; {
	case stopped && (v.Removed || !v.Framework.Metadata.DeletionTimestamp.IsZero()):
		s.finish(t, spec.TrialKilled, deleted)
	case stopped && t.Stopping != spec.TrialEarlyStopped:
		t.Withdrawn = t.Stopping != ""
		s.finish(t, spec.TrialKilled, cmp.Or(t.StopReason, "its Framework was stopped"))
	case outcome.Failed() && !stopped:
		t.Blameless = isClustersFault(outcome)
		s.finish(t, spec.TrialFailed, describe(outcome))
	case v.Removed && v.Metrics.State != spec.MetricsCollected, collecting && !s.Experiment.Metadata.DeletionTimestamp.IsZero():
		s.finish(t, spec.TrialKilled, deleted+" before its metrics were read")
	case collecting:
	case stopped:
		t.Blameless = v.Metrics.State != spec.MetricsCollected
		s.finish(t, spec.TrialEarlyStopped, t.StopReason+prefixed("; ", s.takeResult(t, v)))
	default:
		if lack := s.takeResult(t, v); lack != "" {
			t.Blameless = v.Metrics.State != spec.MetricsCollected
			s.finish(t, spec.TrialMetricsUnavailable, lack)
			return
		}
		if s.median.startStep > 0 {
			t.Average = average(v.Reports)
		}
		s.climb(t, v.Reports, false)
		s.finish(t, spec.TrialSucceeded, v.Framework.Status.AttemptStatus.Reservations())
	}
}

// isClustersFault reports whether a failure would have struck any parameters alike. A failed pull or
// a refused quota is not among these, since a parameter may choose the image or the resources.
func isClustersFault(outcome *spec.CompletionStatus) bool {
	switch cmp.Or(outcome.OriginalCode, outcome.Code) {
	case spec.CodeLost, spec.CodeDrained, spec.CodePreempted, spec.CodeKilledExternally, spec.CodeVanished, spec.CodeNoContainerRuntime:
		return true
	}
	return false
}

func describe(outcome *spec.CompletionStatus) string {
	where := ""
	if t := outcome.Trigger; t != nil {
		where = fmt.Sprintf(" in %s[%d]", t.TaskRoleName, t.TaskIndex)
	}
	return outcome.CodeText() + where + prefixed(": ", outcome.Diagnostics)
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// takeResult gives a trial its Observation and its Objective, or says why it has no Objective.
func (s *step) takeResult(t *Trial, v View) (lack string) {
	name, attempt := s.spec.Objective.ObjectiveMetricName, v.attempt()
	if v.Metrics.State != spec.MetricsCollected {
		return "its metrics could not be read" + prefixed(": ", v.Metrics.Message)
	}
	if attempt == nil {
		return "its primary task did not run"
	}
	t.Observation = spec.Observation{Metrics: attempt.Metrics, AtBest: v.AtBest}
	metric := s.objectiveIn(attempt.Metrics)
	if metric.Count == 0 {
		return fmt.Sprintf("it reported no %s%s", name, prefixed(": ", attempt.Message))
	}
	value := s.spec.Objective.Value(metric)
	if _, ok := finite(value); !ok {
		return fmt.Sprintf("its %s is %s, which is not a finite number", name, value)
	}
	t.Objective = value
	return ""
}

func finite(v spec.MetricValue) (float64, bool) {
	x, ok := v.Float()
	return x, ok && !math.IsNaN(x) && !math.IsInf(x, 0)
}

// finish gives a trial its final state, and counts it.
func (s *step) finish(t *Trial, state spec.TrialState, message string) {
	s.Unfinished = without(s.Unfinished, t.Number)
	t.State, t.Message, t.CompletionTime = state, message, s.Now
	if t.Withdrawn {
		s.withdrawn = with(s.withdrawn, t.Number)
	} else {
		s.Memo.FinishOrder++
		t.FinishOrder = s.Memo.FinishOrder
	}
	t.Stopping, t.StopReason, t.Threshold = "", "", nil
	switch state {
	case spec.TrialSucceeded:
		s.status.TrialsSucceeded++
	case spec.TrialEarlyStopped:
		s.status.TrialsEarlyStopped++
	case spec.TrialFailed:
		s.status.TrialsFailed++
	case spec.TrialMetricsUnavailable:
		s.status.TrialMetricsUnavailable++
	default:
		s.status.TrialsKilled++
	}
	if state == spec.TrialFailed || state == spec.TrialMetricsUnavailable {
		s.Memo.FailedInARow++
		s.Memo.LastFailure = t.Name + ": " + message
	}
	if t.Average != nil {
		s.median.add(*t.Average)
	}
	if t.Objective == "" {
		return
	}
	s.Memo.FailedInARow = 0
	if !s.spec.Objective.CanBeBest(&t.Trial) {
		return
	}
	if best := s.status.CurrentOptimalTrial; best == nil || s.spec.Objective.Better(t.Objective, best.Objective) {
		s.status.CurrentOptimalTrial = &spec.OptimalTrial{
			BestTrialName: t.Name, ParameterAssignments: t.ParameterAssignments, Objective: t.Objective, Observation: t.Observation,
		}
	}
}
