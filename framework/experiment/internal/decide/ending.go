package decide

import (
	"fmt"
	"strconv"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// maxFailedInARow ends an Experiment that has no bound on its trials or their failures, and would otherwise fail for ever.
const maxFailedInARow = 20

// ending is why no more trials are made. Its zero value means that they are.
type ending struct {
	reason  spec.ExperimentReason
	message string
	// urgent means that trials which still wait must not start either.
	urgent bool
}

// ending is worked out afresh each time, so that it follows a change of the counts or the goal.
func (s *step) ending() ending {
	failed, limit := s.status.TrialsFailed+s.status.TrialMetricsUnavailable, s.spec.MaxFailedTrialCount
	switch objective := &s.spec.Objective; {
	case s.metGoal():
		return ending{spec.ReasonGoalReached, fmt.Sprintf("%s reached %s, and the goal is %s",
			objective.ObjectiveMetricName, s.status.CurrentOptimalTrial.Objective, s.goal()), true}
	case limit != nil && failed >= max(*limit, 1):
		return ending{spec.ReasonFailed, fmt.Sprintf("%s failed or had no metrics, and maxFailedTrialCount is %d", trials(failed), *limit), true}
	case limit == nil && s.spec.MaxTrialCount == nil && s.Memo.FailedInARow >= maxFailedInARow:
		return ending{spec.ReasonFailed, trials(s.Memo.FailedInARow) + " in a row failed or had no metrics", true}
	case Stopping(s.Experiment):
		return ending{spec.ReasonStopped, textfmt.WithReason("it was stopped", s.status.StopReason), true}
	case s.Memo.AlgorithmError != "":
		return ending{spec.ReasonFailed, fmt.Sprintf("the algorithm %s failed: %s", s.spec.Algorithm.AlgorithmName, s.Memo.AlgorithmError), false}
	case s.owed() != nil:
	case s.spec.MaxTrialCount != nil && len(s.Trials) >= *s.spec.MaxTrialCount:
		return ending{spec.ReasonMaxTrialsReached, fmt.Sprintf("maxTrialCount, %d, is reached", *s.spec.MaxTrialCount), false}
	case s.Memo.Exhausted:
		return ending{spec.ReasonSearchExhausted, "the algorithm has nothing more to try", false}
	}
	return ending{}
}

func (s *step) goal() spec.MetricValue {
	return spec.MetricValue(strconv.FormatFloat(*s.spec.Objective.Goal, 'g', -1, 64))
}

func (s *step) metGoal() bool {
	best, goal := s.status.CurrentOptimalTrial, s.spec.Objective.Goal
	return best != nil && goal != nil && s.meets(best.Objective, *goal)
}

// meets reports whether a value is as good as a mark. Both are floats, lest 0.95 miss 0.95 for being printed with 17 digits.
func (s *step) meets(value spec.MetricValue, mark float64) bool {
	x, isNumber := value.Float()
	return isNumber && (s.spec.Objective.Type == spec.Minimize && x <= mark || s.spec.Objective.Type == spec.Maximize && x >= mark)
}

// verdict is the final word. No Experiment succeeds without a result.
func (s *step) verdict(end ending) (spec.ExperimentState, spec.ExperimentReason, string) {
	lastFailure := ""
	if s.Memo.LastFailure != "" {
		lastFailure = "; the last to fail was " + s.Memo.LastFailure
	}
	switch {
	case end.reason == spec.ReasonFailed && end.urgent:
		return spec.ExperimentFailed, end.reason, end.message + lastFailure
	case end.reason == spec.ReasonFailed || end.reason == spec.ReasonStopped:
		return spec.ExperimentFailed, end.reason, end.message
	case s.status.CurrentOptimalTrial == nil:
		return spec.ExperimentFailed, spec.ReasonFailed, end.message + ", and no trial has a result" + lastFailure
	}
	if s.spec.Objective.Goal != nil && end.reason != spec.ReasonGoalReached {
		end.message += fmt.Sprintf(", and the goal of %s is not met", s.goal())
	}
	lacking := s.status.TrialsFailed + s.status.TrialMetricsUnavailable
	if end.reason != spec.ReasonGoalReached { // which kills the trials that wait, as it should
		lacking += s.status.TrialsKilled
	}
	if lacking > 0 {
		end.message += fmt.Sprintf("; %d of %s gave no result", lacking, trials(len(s.Trials)))
	}
	return spec.ExperimentSucceeded, end.reason, end.message
}

func trials(n int) string {
	if n == 1 {
		return "1 trial"
	}
	return fmt.Sprint(n, " trials")
}

// Reopen takes back the verdict of a finished Experiment, and gives its algorithm another chance.
func Reopen(status *spec.ExperimentStatus, memo *Memo) {
	status.State, status.Reason, status.Message, status.CompletionTime = spec.ExperimentRunning, "", "", time.Time{}
	status.StopReason, status.StoppedBy = "", ""
	memo.Exhausted, memo.AlgorithmError, memo.FailedInARow = false, "", 0
	memo.ReopenedAt = memo.FinishOrder
}
