package experiment_test

import (
	"fmt"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestAStoppedExperimentKeepsTheReasonAndARepeatDoesNotContinueIt(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(1, 3)
		e.Metadata.RequestKey = "k"
		w.start(e)
		_, err := w.Create(w.ctx, search(1, 4))
		w.wantError(err, framework.ErrExists)
		w.succeed(1, "1")
		w.must(w.StopWithReason(w.ctx, name, "over budget"))
		w.settle()

		stopped, err := w.Runner.Run(w.ctx, e)
		w.wantText(fmt.Sprint(err), "it was stopped: over budget")
		w.wantText(w.nth(2).Message, "the Experiment was stopped: over budget")
		if stopped.Metadata.Run != 1 || stopped.Status.StopReason != "over budget" {
			t.Errorf("got run %d, with the reason %q", stopped.Metadata.Run, stopped.Status.StopReason)
		}
		w.start(search(1, 3))
		if next := w.get(); next.Metadata.Run != 2 || next.Status.StopReason != "" {
			t.Errorf("got run %d, with the reason %q", next.Metadata.Run, next.Status.StopReason)
		}
	})
}

func TestThePlanOfAnExperiment(t *testing.T) {
	simulate(t, func(w *world) {
		with := func(trials int, code string) *spec.Experiment {
			e := search(1, trials)
			e.Spec.TrialTemplate.Files = []spec.File{{Path: "train.py", Content: []byte(code)}}
			return e
		}
		want := func(e *spec.Experiment, want string) {
			t.Helper()
			plan, err := w.Plan(w.ctx, e, framework.PlanOptions{})
			w.must(err)
			got := string(plan.Action)
			for _, c := range plan.Changes {
				got += fmt.Sprint(", ", c.Field, " ", c.Effect)
			}
			if got != want {
				t.Errorf("the plan is %q, want %q", got, want)
			}
		}
		want(with(1, "a"), "NewRun")
		w.start(with(1, "a"))
		want(with(1, "a"), "NoChange")
		want(with(2, "b"), "Update, spec.maxTrialCount InPlace, spec.trialTemplate.files[0].sha256 Ignored")
		want(with(1, "b"), "Refused, spec.trialTemplate.files[0].sha256 Refused")
		other := with(2, "a")
		other.Spec.Algorithm.AlgorithmName, other.Spec.Parameters[0].FeasibleSpace.Max = "random", "9"
		want(other, "Refused, spec.algorithm.algorithmName Refused, spec.maxTrialCount InPlace, spec.parameters[0].feasibleSpace.max Refused")
		w.succeed(1, "1")
		want(with(1, "a"), "NoChange")
		want(with(2, "a"), "Continue, spec.maxTrialCount InPlace")
	})
}
