package decide

import (
	"math"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/experiment/internal/search"
	"github.com/substorm-dev/substorm/framework/internal/space"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Proposal is the answer to an Output that wanted a trial.
type Proposal struct {
	// Generation is the Experiment's when it was asked for.
	Generation int64
	// Trial is the one that was wanted, with its Name and, unless one of the last three fields is set, its ParameterAssignments.
	Trial spec.Trial
	// Replaces is the UID of the Framework that the trial had, if it is not new.
	Replaces string
	// Launch is the trial's Framework. Refusal says why there is none.
	Launch  *store.Submission
	Refusal string

	NotYet, Exhausted bool
	AlgorithmError    string
}

// wanted returns the trial for which a Framework should be made next, or nil.
func (s *step) wanted() *spec.Trial {
	if t := s.again(); t != nil {
		return new(restarted(t.Trial))
	}
	if !s.hasRoom() || s.Memo.FinishOrder < s.askAfter {
		return nil
	}
	return &spec.Trial{Number: len(s.Trials) + 1, State: spec.TrialPending, FinishedBefore: s.horizon()}
}

// again returns the first trial that has been cut short through no fault of its own and can start anew, or nil.
func (s *step) again() *Trial {
	for _, number := range s.dead {
		if t := &s.Trials[number-1]; s.unwanted(t) == "" {
			return t
		}
	}
	if !s.hasRoom() || s.ending().reason != "" {
		return nil
	}
	return s.owed()
}

// owed returns the first withdrawn trial that is within the budget, or nil.
func (s *step) owed() *Trial {
	if limit := s.spec.MaxTrialCount; len(s.withdrawn) == 0 || limit != nil && s.withdrawn[0] > *limit {
		return nil
	}
	return &s.Trials[s.withdrawn[0]-1]
}

func restarted(t spec.Trial) spec.Trial {
	t.State, t.Message, t.StartTime, t.CompletionTime = spec.TrialPending, "", time.Time{}, time.Time{}
	t.Rungs = nil
	return t
}

// horizon is how many finished trials the next one goes by: as many as it had to wait for. Whether
// more have finished by now is a matter of timing, on which a seeded search must not depend.
func (s *step) horizon() int {
	known := s.Memo.ReopenedAt
	if n := len(s.Trials); n > 0 {
		known = max(known, s.Trials[n-1].FinishedBefore, n+1-*s.spec.ParallelTrialCount)
	}
	return known
}

// hasRoom reports whether another trial may start.
func (s *step) hasRoom() bool {
	if s.Unsearched {
		return false
	}
	if s.ending().reason != "" {
		return s.lacksTrials() // which must be made, if only to be stopped
	}
	return s.spec.ExecutionType != spec.ExecutionCreate && len(s.Unfinished) < *s.spec.ParallelTrialCount
}

// lacksTrials reports whether Aurora has trials that are still to be made again. One between
// them that never reached Aurora needs the algorithm, and without that they are given up.
func (s *step) lacksTrials() bool {
	return len(s.Trials) < s.LastFound && !s.Memo.Exhausted && s.Memo.AlgorithmError == "" && s.Memo.FinishOrder >= s.askAfter
}

// consider takes up a Proposal, unless events have overtaken it.
func (s *step) consider(p *Proposal) {
	switch {
	case p == nil || p.Generation != s.Experiment.Metadata.Generation:
	case p.Trial.Number <= len(s.Trials):
		if t := s.again(); t != nil && t.Number == p.Trial.Number && t.FrameworkUID == p.Replaces {
			s.restart(t)
			s.start(t, p)
		}
	case p.Trial.Number != len(s.Trials)+1 || !s.hasRoom():
	case p.NotYet && p.Trial.FinishedBefore == len(s.Trials):
		s.Memo.AlgorithmError = "it waits for a result, and no trial is unfinished"
	case p.NotYet:
		s.askAfter = p.Trial.FinishedBefore + 1
	case p.Exhausted || p.AlgorithmError != "":
		s.Memo.Exhausted, s.Memo.AlgorithmError = p.Exhausted, p.AlgorithmError
	default:
		t := Trial{Trial: p.Trial, Threshold: s.median.threshold()}
		t.State, t.CreationTime = spec.TrialPending, s.Now
		s.Trials, s.Unfinished = append(s.Trials, t), append(s.Unfinished, t.Number)
		s.start(&s.Trials[t.Number-1], p)
	}
}

func (s *step) restart(t *Trial) {
	if t.Withdrawn {
		s.withdrawn, s.Unfinished = without(s.withdrawn, t.Number), with(s.Unfinished, t.Number)
		s.status.TrialsKilled--
	}
	s.dead = without(s.dead, t.Number)
	*t = Trial{Trial: restarted(t.Trial), Threshold: s.median.threshold()}
}

// start gives a trial the Proposal's Framework.
func (s *step) start(t *Trial, p *Proposal) {
	s.changed = append(s.changed, t.Number)
	if p.Launch == nil {
		s.finish(t, spec.TrialFailed, "it was refused: "+p.Refusal)
		return
	}
	s.launch, s.replaces = p.Launch, p.Replaces
	t.FrameworkUID = p.Launch.Object.Meta().UID
}

func with(ascending []int, number int) []int {
	at, _ := slices.BinarySearch(ascending, number)
	return slices.Insert(ascending, at, number)
}

func without(numbers []int, number int) []int {
	return slices.DeleteFunc(numbers, func(other int) bool { return other == number })
}

// planned returns how many trials there will be unless something ends the search sooner, or 0 if nothing bounds them.
func (s *step) planned() int {
	n := s.combinations
	if limit := s.spec.MaxTrialCount; limit != nil {
		n = min(n, *limit)
	}
	if n >= math.MaxInt32 {
		return 0
	}
	return max(n, len(s.Trials))
}

func combinations(s *spec.ExperimentSpec) int {
	if !slices.Contains(search.Names(), s.Algorithm.AlgorithmName) {
		return math.MaxInt // the user's own may repeat itself
	}
	return space.Combinations(space.Axes(s.Parameters))
}
