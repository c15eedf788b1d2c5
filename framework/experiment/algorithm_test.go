package experiment_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/spec"
)

type assignments = []spec.ParameterAssignment

func counting(_ context.Context, r experiment.Request) (assignments, error) {
	return assignments{{Name: "x", Value: strconv.Itoa(r.Number)}}, nil
}

// own returns a search by an algorithm that only the world's new Runner has.
func (w *world) own(parallel, trials int, algorithm experiment.Algorithm) *spec.Experiment {
	w.algorithms = map[string]experiment.Algorithm{"own": algorithm}
	w.restart()
	e := search(parallel, trials)
	e.Spec.Algorithm.AlgorithmName = "own"
	return e
}

func TestAnAlgorithmSeesResultsFailuresAndUnfinishedTrials(t *testing.T) {
	simulate(t, func(w *world) {
		var shown atomic.Value
		w.start(w.own(3, 9, func(ctx context.Context, r experiment.Request) (assignments, error) {
			text := ""
			for _, t := range slices.Concat(r.Results, r.Failures, r.Unfinished) {
				text += fmt.Sprintf("%s=%s ", t.ParameterAssignments[0].Value, t.Objective)
				t.ParameterAssignments[0].Value = "spoilt"
			}
			shown.Store(text)
			r.Experiment.Spec.Parameters[0].Name = "spoilt"
			return counting(ctx, r)
		}))
		w.succeed(3, "30")
		w.succeed(2)
		w.fail(4)
		w.succeed(1, "10")
		if got, want := shown.Load(), "3=30 1=10 2= 4= 5= 6= "; got != want {
			w.Fatalf("it was shown %q, want %q", got, want)
		}
	})
}

func TestAnAlgorithmMayWaitForResults(t *testing.T) {
	simulate(t, func(w *world) {
		var calls atomic.Int32
		w.start(w.own(3, 9, func(ctx context.Context, r experiment.Request) (assignments, error) {
			if calls.Add(1); r.Number == 2 && len(r.Results) == 0 || r.Number == 3 {
				return nil, experiment.ErrNotYet
			}
			return counting(ctx, r)
		}))
		w.succeed(1, "1")
		w.want("Running best 1", "Succeeded=1 Running")
		w.succeed(2, "2")
		w.wantText(w.get().Status.Message, "no trial is unfinished")
		w.wantText(fmt.Sprint(calls.Load(), " calls"), "5 calls")
	})
}

func TestAFaultyAlgorithmFailsItsExperimentAndLosesNothing(t *testing.T) {
	give := func(a ...spec.ParameterAssignment) func() (assignments, error) {
		return func() (assignments, error) { return a, nil }
	}
	x := func(value string) spec.ParameterAssignment { return spec.ParameterAssignment{Name: "x", Value: value} }
	for cause, fault := range map[string]func() (assignments, error){
		"out of ideas":    func() (assignments, error) { return nil, errors.New("out of ideas") },
		"panic: singular": func() (assignments, error) { panic("singular") },
		`value "100"`:     give(x("100")),
		"no value":        give(),
		"gave 2 values":   give(x("1"), x("2")),
	} {
		simulate(t, func(w *world) {
			w.start(w.own(2, 2, func(ctx context.Context, r experiment.Request) (assignments, error) {
				if r.Number == 2 {
					return fault()
				}
				return counting(ctx, r)
			}))
			w.want("Running Failed", "Running")
			w.succeed(1, "1")
			w.want("Failed Failed best 1", "Succeeded=1")
			w.wantText(w.get().Status.Message, cause)
			w.start(w.own(2, 2, counting))
			w.want("Running MaxTrialsReached best 1", "Succeeded=1 Running")
		})
	}
}

func TestASlowOrMissingAlgorithmHoldsNothingElseUp(t *testing.T) {
	simulate(t, func(w *world) {
		foreign := w.own(1, 1, counting)
		foreign.Metadata.Name, foreign.Spec.Algorithm.AlgorithmName = "foreign", "theirs"
		w.algorithms["theirs"] = counting
		w.restart()
		w.submit(foreign)

		slow := w.own(2, 9, func(ctx context.Context, r experiment.Request) (assignments, error) {
			if r.Number > 1 {
				<-ctx.Done()
			}
			return counting(ctx, r)
		})
		w.serve(w.Runner)
		w.submit(slow)
		other := search(1, 1)
		other.Metadata.Name = "other"
		w.submit(other)
		w.wantAurora(2, 2)
		w.succeed(1, "1")
		w.must(w.Stop(w.ctx, name))
		w.settle()
		w.want("Failed Stopped best 1", "Succeeded=1")

		left, err := w.Get(w.ctx, "foreign")
		w.must(err)
		w.wantText(left.Status.Paused, `"theirs"`)
		if left.Status.Controller != "" {
			w.Fatal("a Runner that cannot drive the Experiment keeps others from it")
		}
		w.must(w.Stop(w.ctx, "foreign"))
		_, err = w.Wait(w.ctx, "foreign")
		w.wantText(err.Error(), "ExperimentStopped")
	})
}

func TestWhatCannotRunIsRefused(t *testing.T) {
	stopping := func(rule, setting, value string) func(*spec.Experiment) {
		return func(e *spec.Experiment) {
			e.Spec.EarlyStopping = &spec.Algorithm{AlgorithmName: rule, AlgorithmSettings: []spec.AlgorithmSetting{{Name: setting, Value: value}}}
		}
	}
	simulate(t, func(w *world) {
		w.own(1, 1, counting)
		for _, c := range []struct {
			spoil      func(*spec.Experiment)
			path, text string
		}{
			{func(e *spec.Experiment) { e.Spec.Algorithm.AlgorithmName = "hyperband" }, "spec.algorithm.algorithmName", "tpe, own"},
			{func(e *spec.Experiment) { e.Spec.MaxTrialCount = new(0) }, "spec.maxTrialCount", "not 0"},
			{stopping("patience", "eta", "3"), "spec.earlyStopping.algorithmName", "the rules are asha and medianstop"},
			{stopping("asha", "eta", "1"), "spec.earlyStopping.algorithmSettings[0].value", "from 2"},
			{stopping("medianstop", "start", "3"), "spec.earlyStopping.algorithmSettings[0].name", "start_step"},
			{stopping("medianstop", "start_step", "0"), "spec.earlyStopping.algorithmSettings[0].value", "from 1"},
			{stopping("medianstop", "min_trials_required", "2.5"), "spec.earlyStopping.algorithmSettings[0].value", "whole number"},
		} {
			e := search(1, 1)
			c.spoil(e)
			_, err := w.Submit(w.ctx, e)
			w.wantFault(err, c.path, c.text)
			w.wantFault(w.Validate(e), c.path, c.text)
		}
		w.trial = oneTask(func(f *spec.Framework) { f.Spec.Metrics = &spec.Metrics{TaskRole: "b"} })
		w.restart()
		w.wantFault(w.Validate(search(1, 1)), "spec.trialTemplate", "spec.metrics.taskRole")
	})
}

func TestAPassingErrorOfTheTrialFunctionOnlyDelaysAServedExperiment(t *testing.T) {
	simulate(t, func(w *world) {
		var down atomic.Bool
		var refusals atomic.Int32
		healthy := w.trial
		w.trial = func(e *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
			if down.Load() {
				refusals.Add(1)
				return nil, errors.New("the registry is down")
			}
			return healthy(e, t)
		}
		w.restart()
		w.submit(search(1, 1))
		down.Store(true)
		w.serve(w.Runner)
		w.pass(10 * time.Minute)
		w.wantText(w.get().Status.Paused, "the registry is down")
		if n := refusals.Load(); n > 20 {
			w.Fatalf("it was tried %d times in ten minutes", n)
		}
		down.Store(false)
		w.pass(time.Minute + 5*time.Second)
		w.want("Running MaxTrialsReached", "Running")
		if paused := w.get().Status.Paused; paused != "" {
			w.Fatalf("it is still paused: %s", paused)
		}
	})
}

func TestAChangeToARunningExperimentNeedsNoSampleTrial(t *testing.T) {
	simulate(t, func(w *world) {
		var down atomic.Bool
		submitter, healthy := w.Runner, w.trial
		w.trial = func(e *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
			if down.Load() && t.Number == 0 {
				return nil, errors.New("the registry is down")
			}
			return healthy(e, t)
		}
		w.Runner, w.controller = w.runner(w.config)
		w.start(search(1, 1))
		down.Store(true)
		_, err := submitter.Submit(w.ctx, search(2, 2))
		w.must(err)
		w.settle()
		w.want("Running MaxTrialsReached", "Running Running")
	})
}
