package decide

import (
	"cmp"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Retried is what a retry makes of a finished Experiment.
type Retried struct {
	// Choices are by trial number, so the first is nil.
	Choices []*spec.RetryChoice
	// GoesOn says that trials are yet to be made.
	GoesOn bool
}

// Retry withdraws each trial that has no result, or one that isChanged says no longer holds, so that it runs again with the
// parameters that it had. It changes its arguments, which have the finished run's status, to what the next run begins with.
func Retry(e *spec.Experiment, memo *Memo, trials []Trial, isChanged func(*Trial) bool) Retried {
	choices := make([]*spec.RetryChoice, len(trials)+1)
	for i := range trials {
		choices[i+1] = choose(&trials[i], isChanged)
	}
	exhausted := memo.Exhausted
	s := &step{State: &State{Experiment: e, Memo: *memo, Trials: trials, combinations: combinations(&e.Spec)}, spec: &e.Spec, status: &e.Status}
	s.recount(choices)
	Reopen(s.status, &s.Memo)
	*memo = s.Memo

	limit := s.spec.MaxTrialCount
	for number, choice := range choices {
		if number > 0 && choice.Fate == spec.FateRuns && (s.metGoal() || limit != nil && number > *limit) {
			choices[number] = &spec.RetryChoice{Fate: spec.FateNotNeeded, Reason: spec.RetryDecided, Message: "the goal or maxTrialCount is reached without it"}
		}
	}
	return Retried{choices, !s.metGoal() && !exhausted && (s.planned() == 0 || s.planned() > len(trials))}
}

func choose(t *Trial, isChanged func(*Trial) bool) *spec.RetryChoice {
	switch {
	case t.State == spec.TrialFailed:
		return policy.ChoiceFailed
	case t.State == spec.TrialMetricsUnavailable:
		return &spec.RetryChoice{Fate: spec.FateRuns, Reason: spec.RetryFailed, Message: "it had no metrics"}
	case t.State == spec.TrialKilled:
		return policy.ChoiceUnfinished
	case isChanged(t):
		return &spec.RetryChoice{Fate: spec.FateRuns, Reason: spec.RetryChanged, Message: "its tasks have changed"}
	case t.State == spec.TrialEarlyStopped:
		return &spec.RetryChoice{Fate: spec.FateKept, Reason: spec.RetrySucceeded, Message: "it was stopped early"}
	}
	return policy.ChoiceKept
}

// recount has the trials that are kept finish again, in the order in which they did, as if the others never had.
func (s *step) recount(choices []*spec.RetryChoice) {
	*s.status = spec.ExperimentStatus{Trials: len(s.Trials), StartTime: s.status.StartTime, Queue: s.status.Queue}
	s.Memo.FinishOrder, s.Memo.LastFailure = 0, ""
	byOrder := make([]*Trial, len(s.Trials))
	for i := range s.Trials {
		byOrder[i] = &s.Trials[i]
	}
	slices.SortStableFunc(byOrder, func(a, b *Trial) int { return cmp.Compare(a.FinishOrder, b.FinishOrder) })
	var keptOrders []int
	for _, t := range byOrder {
		s.Now = t.CompletionTime
		if choice := choices[t.Number]; choice.Fate == spec.FateKept {
			keptOrders = append(keptOrders, t.FinishOrder)
			s.finish(t, t.State, t.Message)
		} else {
			t.Objective, t.Observation, t.Average, t.Blameless, t.FinishOrder, t.Withdrawn = "", spec.Observation{}, nil, false, 0, true
			t.Rungs = nil
			s.finish(t, spec.TrialKilled, "a retry has withdrawn it, since "+choice.Message)
		}
	}
	for _, t := range byOrder {
		t.FinishedBefore, _ = slices.BinarySearch(keptOrders, t.FinishedBefore+1)
	}
}
