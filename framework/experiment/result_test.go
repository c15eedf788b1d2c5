package experiment_test

import (
	"fmt"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

func TestAnAdditionalMetricIsTakenAtTheBestStep(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(1, 1)
		objective := &e.Spec.Objective
		objective.AdditionalMetricNames = []string{"acc", "batch", "highest", "test"}
		objective.MetricStrategies = []spec.MetricStrategy{{Name: "highest", Value: spec.StrategyMax}}
		w.start(e)
		w.succeed(1, "0.9 acc=0.1 highest=7 batch=1 batch=2", "0.2 highest=8\nval/acc2=0 acc=0.8 batch=3", "0.5 acc=0.6 highest=9 batch=4\ntest=0.7")
		for _, observation := range []spec.Observation{w.nth(1).Observation, w.get().Status.CurrentOptimalTrial.Observation} {
			got := ""
			for _, m := range observation.Metrics {
				got += fmt.Sprintf("%s=%s ", m.Name, objective.Observed(observation, m.Name))
			}
			w.wantText(got, "acc=0.8 batch=4 highest=9 loss=0.2 test=0.7 ")
		}
	})
}

func TestATrialThatWasCutShortDoesNotWinByItsLatestValue(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(1, 2)
		e.Spec.Objective.Goal = new(5.0)
		e.Spec.Objective.MetricStrategies = []spec.MetricStrategy{{Name: "loss", Value: spec.StrategyLatest}}
		e.Spec.EarlyStopping = &spec.Algorithm{AlgorithmName: "medianstop", AlgorithmSettings: []spec.AlgorithmSetting{
			{Name: "min_trials_required", Value: "1"}, {Name: "start_step", Value: "1"},
		}}
		w.start(e)
		w.succeed(1, "1", "9")
		w.print(w.taskID(2), "4")
		w.settle()
		w.settle()
		w.want("Succeeded MaxTrialsReached best 1", "Succeeded=9 EarlyStopped=4")
	})
}

func TestAGoalDoesNotHideTheFailuresBeforeIt(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(1, 9)
		e.Spec.Objective.Goal = new(1.0)
		w.start(e)
		w.print(w.taskID(1), "0")
		w.fail(1)
		w.succeed(2, "1")
		w.want("Succeeded GoalReached best 2", "Failed Succeeded=1")
		w.wantText(w.get().Status.Message, "1 of 2 trials gave no result")
	})
}

func TestOnlyTheClustersFaultsAreBlameless(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(search(1, 3))
		w.fail(1)
		w.succeed(2, "nan")
		w.must(w.scheduler.SetTaskStatus(w.taskID(3), realis.StatusLost, "Agent removed"))
		w.settle()
		w.settle()
		got := ""
		for _, trial := range w.trials() {
			got += fmt.Sprintf("%s %t ", trial.State, trial.Blameless)
		}
		w.wantText(got, "Failed false MetricsUnavailable false Failed true ")
	})
}
