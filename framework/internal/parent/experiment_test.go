package parent_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// search is an Experiment as a subject.
type search struct {
	w *world
	// reader is the first Runner that was made, which is the user's.
	reader *experiment.Runner

	algorithm        string
	seed             int
	parallel, trials int
	more             bool
	trialTTL         *int
}

const moreTrials = 3

func newExperiment(w *world) subject {
	return &search{
		w: w, algorithm: pick(w, "grid", "random", "tpe", "own", "own"), seed: w.rand.IntN(1000),
		parallel: 1 + w.rand.IntN(3), trials: 2 + w.rand.IntN(6), trialTTL: pick(w, nil, new(0), new(90)),
	}
}

func (s *search) service(c *framework.Controller) *framework.Service {
	r, err := experiment.New(experiment.Config{Controller: c, Trial: s.trial, Algorithms: map[string]experiment.Algorithm{"own": own}})
	s.w.must(err)
	s.reader = cmp.Or(s.reader, r)
	return r.Service()
}

func (s *search) trial(e *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
	if t.Number > 0 {
		s.w.proposed(e.Metadata.Namespace + "/" + t.Name)
	}
	f := oneTask()
	f.Spec.Description, f.Spec.RunPolicy.TTLSecondsAfterFinished = t.ParameterAssignments[0].Value, s.trialTTL
	return f, nil
}

// own is an algorithm whose answer shows which results it was given, and in what order. It waits before every third trial.
func own(_ context.Context, r experiment.Request) ([]spec.ParameterAssignment, error) {
	if r.Number%3 == 0 && len(r.Unfinished) > 0 {
		return nil, experiment.ErrNotYet
	}
	return []spec.ParameterAssignment{{Name: "x", Value: digestOf(r.Number, r.Results)}}, nil
}

func digestOf(number int, results []spec.Trial) string {
	for _, t := range results {
		number = (31*number + t.Number) % 99991
	}
	return strconv.Itoa(number + 1)
}

func (s *search) object(more bool) spec.Object {
	s.more = s.more || more
	e := &spec.Experiment{Metadata: spec.Metadata{Name: "p"}, Spec: spec.ExperimentSpec{
		Objective:          spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "value"},
		Algorithm:          spec.Algorithm{AlgorithmName: s.algorithm},
		Parameters:         []spec.Parameter{{Name: "x", ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: "1", Max: "99999"}}},
		ParallelTrialCount: new(s.parallel), MaxTrialCount: new(s.trials),
	}}
	if s.more {
		*e.Spec.MaxTrialCount += moreTrials
	}
	settings := &e.Spec.Algorithm.AlgorithmSettings
	if s.algorithm == "random" || s.algorithm == "tpe" {
		*settings = append(*settings, spec.AlgorithmSetting{Name: "random_state", Value: strconv.Itoa(s.seed)})
	}
	if s.algorithm == "tpe" {
		*settings = append(*settings, spec.AlgorithmSetting{Name: "n_startup_trials", Value: "2"})
	}
	return e
}

func (s *search) trialsOf(run *store.Object) []spec.Trial {
	trials, err := s.reader.Trials(s.w.ctx, run.Value.Meta().Ref())
	if err != nil {
		s.w.fail(nothingLost, "its trials cannot be read: %v", err)
	}
	return trials
}

func (s *search) entries(run *store.Object) (entries []entry) {
	for _, t := range s.trialsOf(run) {
		entries = append(entries, entry{
			key: "default/" + t.Name, input: t.ParameterAssignments[0].Value, finished: t.State.Finished(),
			refused: strings.HasPrefix(t.Message, "it was refused"), stopped: t.State == spec.TrialKilled,
			fate: fate{failed: t.State == spec.TrialFailed, value: t.Objective},
		})
	}
	return entries
}

func (s *search) mostAtOnce() int { return s.parallel }

func (s *search) fate(f *spec.Framework) fate {
	x, _ := strconv.Atoi(f.Spec.Description)
	if x%5 == 0 {
		return fate{failed: true}
	}
	return fate{value: spec.MetricValue(fmt.Sprint(x % 101))}
}

// With several trials at once, the order in which they end is a matter of timing, and an algorithm that learns goes by it.
func (s *search) isRepeatable() bool {
	return s.parallel == 1 || s.algorithm == "grid" || s.algorithm == "random"
}

func (s *search) checkEnd(run *store.Object) {
	e, trials := run.Value.(*spec.Experiment), s.trialsOf(run)
	if e.Status.Reason != spec.ReasonStopped && len(trials) != *e.Spec.MaxTrialCount {
		s.w.fail(nothingLost, "it ended with %d of %d trials: %s", len(trials), *e.Spec.MaxTrialCount, e.Status.Message)
	}
	results := slices.DeleteFunc(slices.Clone(trials), func(t spec.Trial) bool { return t.Objective == "" })
	if len(results) != e.Status.TrialsSucceeded {
		s.w.fail(nothingLost, "it counts %d successes, and has %d", e.Status.TrialsSucceeded, len(results))
	}
	slices.SortFunc(results, func(a, b spec.Trial) int { return cmp.Compare(a.FinishOrder, b.FinishOrder) })
	for _, t := range trials {
		explained := s.algorithm != "own"
		for n := range len(results) + 1 {
			explained = explained || t.ParameterAssignments[0].Value == digestOf(t.Number, results[:n])
		}
		if !explained {
			s.w.fail(storedEvidence, "trial %d went by results in an order that was never stored", t.Number)
		}
	}
}
