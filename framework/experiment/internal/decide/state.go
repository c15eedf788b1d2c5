// Package decide holds the rules of an Experiment. It has no clock, store or network:
// a step takes what the trials' Frameworks show, and gives what is to be stored.
package decide

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// State is an Experiment with its trials. Between steps it equals what is stored.
type State struct {
	Experiment *spec.Experiment
	Memo       Memo
	// Trials are by number. Unfinished lists the numbers of those that wait or run, in order.
	Trials     []Trial
	Unfinished []int

	stoppingRules
	// withdrawn lists the numbers of the withdrawn trials, in order.
	withdrawn []int
	// combinations is the size of the space, or math.MaxInt if the search cannot use it up.
	combinations int
	// askAfter is how many trials must have finished before the algorithm is asked again.
	askAfter int
}

// New returns the State of a valid Experiment.
func New(e *spec.Experiment, memo Memo, trials []Trial) *State {
	s := &State{Experiment: e, Memo: memo, Trials: trials}
	s.Experiment.Status.Controller = ""
	s.combinations = combinations(&e.Spec)
	s.stoppingRules, _ = newStoppingRules(e.Spec.EarlyStopping)
	for i := range trials {
		if t := &trials[i]; !t.State.Finished() {
			s.Unfinished = append(s.Unfinished, t.Number)
		} else if t.Average != nil {
			s.median.add(*t.Average)
		} else if t.Withdrawn {
			s.withdrawn = append(s.withdrawn, t.Number)
		}
	}
	return s
}

// View is what the store shows of an unfinished trial's Framework.
type View struct {
	// Framework is a summary. It is nil if there is no trace of it.
	Framework *spec.Framework
	Removed   bool
	// Died says that it has failed, and that tasks of its last attempt died with a controller that ran them itself.
	Died bool
	// Metrics is set if NeedsMetrics says so, and Reports has the objective's values up to the step that NeedsReports gives.
	Metrics *spec.MetricsStatus
	Reports []spec.MetricPoint
	// AtBest is what [State.AtBestStep] gives.
	AtBest map[string]spec.MetricValue
}

// Input is what a step goes by.
type Input struct {
	Now time.Time
	// Views are by trial number. A trial that has none stays as it is.
	Views    map[int]View
	Proposal *Proposal
	// LastFound is the highest number of a trial that Aurora has, which a store from a backup may lack.
	// Unsearched means that it is not known yet, so no trial may start and the Experiment may not end.
	LastFound  int
	Unsearched bool
	// Paused is a trouble to show to users.
	Paused string
}

// Output is what a step has decided.
type Output struct {
	// Save is nil if nothing has changed. If it cannot be stored, the State must be loaded anew.
	Save *Save
	// Wanted asks for a Proposal. It has a Number and a FinishedBefore, and ParameterAssignments unless the algorithm is to choose them.
	Wanted *spec.Trial
}

// Save is what is to be stored, besides the State's Experiment and Memo.
type Save struct {
	// Trials are those that are new or have changed.
	Trials []Trial
	// Launch is the new Framework of one of the Trials, in place of the one whose UID is Replaces, if any.
	Launch   *store.Submission
	Replaces string
}

type step struct {
	*State
	Input
	spec    *spec.ExperimentSpec
	status  *spec.ExperimentStatus
	changed []int
	// dead has the numbers of the trials that need a new Framework, ascending.
	dead []int
	// launch is the Framework to store, in place of the one whose UID is replaces.
	launch   *store.Submission
	replaces string
}

// Step moves the State on, at a cost that follows the unfinished trials.
func (s *State) Step(in Input) (out Output) {
	status, memo := s.Experiment.Status, s.Memo
	if status.Finished() {
		return out
	}
	st := &step{State: s, Input: in, spec: &s.Experiment.Spec, status: &s.Experiment.Status}
	for _, number := range slices.Clone(s.Unfinished) {
		if view, seen := in.Views[number]; seen {
			st.update(number, func(t *Trial) { st.observe(t, view) })
		}
	}
	st.consider(in.Proposal)
	for _, number := range s.Unfinished {
		st.update(number, st.withdraw)
	}
	st.conclude()

	out.Wanted = st.wanted()
	if len(st.changed) > 0 || memo != s.Memo || !reflect.DeepEqual(status, *st.status) {
		out.Save = &Save{Launch: st.launch, Replaces: st.replaces}
		slices.Sort(st.changed)
		for _, number := range slices.Compact(st.changed) {
			out.Save.Trials = append(out.Save.Trials, s.Trials[number-1])
		}
	}
	return out
}

// update notes whether change does anything to an unfinished trial. All else in one changes only with its State.
func (s *step) update(number int, change func(*Trial)) {
	t := &s.Trials[number-1]
	state, started, stopping, threshold, rungs := t.State, t.StartTime, t.Stopping, t.Threshold, len(t.Rungs)
	change(t)
	if t.State != state || !t.StartTime.Equal(started) || t.Stopping != stopping || t.Threshold != threshold || len(t.Rungs) != rungs {
		s.changed = append(s.changed, number)
	}
}

// withdraw stops a trial that is no longer wanted. One that runs is left to finish, unless the Experiment is stopped.
func (s *step) withdraw(t *Trial) {
	if reason := s.unwanted(t); reason != "" && t.Stopping == "" {
		t.Stopping, t.StopReason = spec.TrialKilled, reason
	}
}

// unwanted returns why an unfinished trial is no longer wanted, or "" if it still is.
func (s *step) unwanted(t *Trial) string {
	if Stopping(s.Experiment) {
		return textfmt.WithReason("the Experiment was stopped", s.status.StopReason)
	}
	switch end, limit := s.ending(), s.spec.MaxTrialCount; {
	case t.State != spec.TrialPending:
	case end.urgent:
		return "it was still waiting when " + end.message
	case limit != nil && t.Number > *limit:
		return "it was still waiting when maxTrialCount was lowered"
	}
	return ""
}

// Stopping reports whether an Experiment is to be stopped or deleted.
func Stopping(e *spec.Experiment) bool {
	return e.Spec.ExecutionType == spec.ExecutionStop || !e.Metadata.DeletionTimestamp.IsZero()
}

// conclude brings the status up to date.
func (s *step) conclude() {
	status, end := s.status, s.ending()
	status.Trials, status.TrialsPending, status.Paused = len(s.Trials), 0, s.Paused
	for _, number := range s.Unfinished {
		if s.Trials[number-1].State == spec.TrialPending {
			status.TrialsPending++
		}
		if f := s.Views[number].Framework; f != nil {
			status.Paused = cmp.Or(status.Paused, f.Status.Paused)
		}
	}
	status.TrialsPlanned = s.planned()
	status.TrialsRunning = len(s.Unfinished) - status.TrialsPending
	status.Reason, status.Message, status.ObservedGeneration = end.reason, end.message, s.Experiment.Metadata.Generation
	if s.spec.ExecutionType != spec.ExecutionCreate {
		status.State, status.StartTime = spec.ExperimentRunning, cmp.Or(status.StartTime, s.Now)
	}
	if end.reason != "" && len(s.Unfinished) == 0 && !s.Unsearched && !s.lacksTrials() {
		status.State, status.Reason, status.Message = s.verdict(end)
		status.CompletionTime, status.Paused = s.Now, ""
	}
}
