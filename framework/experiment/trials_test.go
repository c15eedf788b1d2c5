package experiment_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

func TestTrialsRunWithinTheCounts(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(2, 4)
		e.Spec.TrialTemplate.Files = []spec.File{{Path: "train", Content: []byte("echo")}}
		w.start(e)
		w.want("Running", "Running Running")
		f := w.framework(2)
		if task := f.Spec.TaskRoles[0].Task; task.Env["KATIB_TRIAL_NAME"] != w.nth(2).Name || f.Metadata.Labels[spec.LabelExperiment] != name || len(task.Files) != 1 {
			w.Fatalf("the trial's Framework is %+v", f)
		}
		w.succeed(2, "9", "5", "6")
		w.want("Running best 2", "Running Succeeded=5 Running")
		w.fail(1)
		w.wantText(w.nth(1).Message, "code 7")
		w.want("Running MaxTrialsReached best 2", "Failed Succeeded=5 Running Running")
		w.succeed(4, "3")
		w.succeed(3, "3")
		w.want("Succeeded MaxTrialsReached best 4", "Failed Succeeded=5 Succeeded=3 Succeeded=3")
		w.wantText(w.get().Status.Message, "1 of 4 trials gave no result")
		w.wantAurora(4, 0)
		_, err := w.Wait(w.ctx, name)
		w.must(err)
	})
}

func TestTheNextTrialWaitsForNoPollOfTheRunner(t *testing.T) {
	for _, serving := range []bool{false, true} {
		simulate(t, func(w *world) {
			if serving {
				w.serve(w.Runner)
				w.submit(search(1, 2))
			} else {
				w.start(search(1, 2))
			}
			w.pass(300 * time.Millisecond)
			w.succeed(1, "1")
			first, second := w.framework(1).Status, w.framework(2).Status
			if gap := second.AttemptStatus.StartTime.Sub(first.CompletionTime); gap != 0 {
				w.Fatalf("the second trial was launched %v after the first was seen to end", gap)
			}
		})
	}
}

func TestTheGoalLetsRunningTrialsFinishAndStartsNoOther(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(2, 10)
		e.Spec.Objective.Goal = new(0.1)
		w.start(e)
		w.print(w.taskID(2), "0.05") // it is no result yet
		release := w.scheduler.HoldOffers()
		w.succeed(1, "0.2")
		w.want("Running best 1", "Succeeded=0.2 Running Pending")
		w.succeed(2)
		release()
		w.settle()
		w.want("Succeeded GoalReached best 2", "Succeeded=0.2 Succeeded=0.05 Killed")
		w.wantText(w.nth(3).Message, "still waiting when loss reached 0.05")

		e.Spec.Objective.Goal = new(0.01)
		w.start(e)
		w.succeed(4, "0.010")
		w.want("Running GoalReached best 4", "Succeeded=0.2 Succeeded=0.05 Running Succeeded=0.010")
		w.succeed(3, "0.001")
		w.want("Succeeded GoalReached best 3", "Succeeded=0.2 Succeeded=0.05 Succeeded=0.001 Succeeded=0.010")
	})
}

func TestATrialWithoutItsObjectiveCountsAsFailed(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(1, 10)
		e.Spec.MaxFailedTrialCount = new(4)
		w.start(e)
		w.succeed(1, "nan")
		w.succeed(2, "5")
		w.succeed(3)
		w.succeed(4, "-inf")
		w.fail(5)
		w.want("Failed Failed best 2", "MetricsUnavailable Succeeded=5 MetricsUnavailable MetricsUnavailable Failed")
		w.wantText(w.nth(1).Message, "not a finite number")
		w.wantText(w.nth(3).Message, "reported no loss")
		_, err := w.Wait(w.ctx, name)
		if failed, ok := errors.AsType[*experiment.FailedError](err); !ok || failed.Reason != spec.ReasonFailed {
			w.Fatalf("Wait gave %v", err)
		}
		w.wantText(err.Error(), w.nth(5).Name+": code 7")
	})
}

func TestATrialIsUnfinishedUntilItsMetricsAreInOrGivenUp(t *testing.T) {
	simulate(t, func(w *world) {
		w.trial = oneTask(func(f *spec.Framework) {
			f.Spec.RunPolicy.TTLSecondsAfterFinished, f.Spec.Metrics = new(0), &spec.Metrics{TimeoutSeconds: new(60)}
		})
		w.restart()
		w.start(search(1, 2))
		w.setUnreachable(true)
		w.succeed(1, "1")
		w.restart()
		w.must(w.Adopt(w.ctx, name))
		w.pass(20 * time.Second)
		w.want("Running", "Running")
		w.setUnreachable(false)
		w.pass(20 * time.Second)
		w.want("Running MaxTrialsReached best 1", "Succeeded=1 Running")
		_, err := w.controller.Get(w.ctx, w.nth(1).Name)
		w.wantError(err, framework.ErrNotFound)

		w.setUnreachable(true)
		w.succeed(2, "0")
		w.pass(80 * time.Second)
		w.want("Succeeded MaxTrialsReached best 1", "Succeeded=1 MetricsUnavailable")
		w.wantText(w.nth(2).Message, "connection refused")
		w.wantAurora(2, 0)
	})
}

func TestOnlyTheLastAttemptOfATrialCounts(t *testing.T) {
	simulate(t, func(w *world) {
		w.trial = oneTask(func(f *spec.Framework) { f.Spec.RetryPolicy.MaxRetryCount = 1 })
		w.restart()
		w.start(search(1, 1))
		w.print(w.taskID(1), "1")
		w.fail(1)
		w.settle()
		w.succeed(1, "2")
		w.want("Succeeded MaxTrialsReached best 1", "Succeeded=2")
	})
}

func TestAnEarlierAttemptDoesNotStandInForAPrimaryTaskThatNeverRan(t *testing.T) {
	simulate(t, func(w *world) {
		w.trial = oneTask(func(f *spec.Framework) {
			other := f.Spec.TaskRoles[0]
			other.Name, other.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount = "b", new(1)
			f.Spec.TaskRoles[0].DependsOn = []spec.Dependency{{Role: "gate", State: spec.DependencySucceeded}}
			f.Spec.TaskRoles = append(f.Spec.TaskRoles, other, spec.TaskRole{Name: "gate", KeepSucceeded: new(false), Task: other.Task})
			f.Spec.RetryPolicy.MaxRetryCount = 1
		})
		w.restart()
		w.start(search(1, 1))
		finish := func(role int) {
			task := w.framework(1).Status.AttemptStatus.TaskRoleStatuses[role].TaskStatuses[0]
			w.must(w.scheduler.SetTaskStatus(task.AttemptStatus.AuroraTaskID, realis.StatusFinished, "Task finished."))
			w.pass(20 * time.Second)
		}
		finish(2)
		w.print(w.taskID(1), "1")
		w.fail(1)
		w.pass(20 * time.Second)
		finish(1)
		w.want("Failed Failed", "MetricsUnavailable")
		w.wantText(w.nth(1).Message, "primary task did not run")
	})
}

func TestATrialThatIsDeletedBeforeItsMetricsAreInIsNoFailure(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(search(1, 2))
		w.setUnreachable(true)
		w.succeed(1, "1")
		w.must(w.controller.Delete(w.ctx, w.nth(1).Name))
		w.settle()
		w.want("Running MaxTrialsReached", "Killed Running")
	})
}

func TestAnExperimentWithNoResultFailsAndMayBeReplaced(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(search(2, 2))
		w.fail(1)
		w.succeed(2)
		w.want("Failed Failed", "Failed MetricsUnavailable")
		w.wantText(w.get().Status.Message, "no trial has a result")
		old := w.nth(1).Name
		w.start(search(2, 2))
		w.want("Running MaxTrialsReached", "Running Running")
		earlier, err := w.Trials(w.ctx, name+"#1")
		w.must(err)
		if earlier[0].Name != old || earlier[0].State != spec.TrialFailed || w.nth(1).Name == old {
			w.Errorf("the first run's trials are now %+v", earlier)
		}
	})
}

func TestTheMedianRuleStopsAPoorTrial(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(1, 6)
		e.Spec.MaxFailedTrialCount = new(1)
		e.Spec.EarlyStopping = &spec.Algorithm{AlgorithmName: "medianstop", AlgorithmSettings: []spec.AlgorithmSetting{{Name: "start_step", Value: "2"}}}
		w.start(e)
		w.succeed(1, "3", "1", "0.5")
		w.succeed(2, "5", "3")
		w.print(w.taskID(3), "900", "300") // two trials set no threshold
		w.pass(10 * time.Second)
		w.succeed(3)

		// The averages are 2, 4 and 600.
		w.restart()
		w.must(w.Adopt(w.ctx, name))
		w.print(w.taskID(4), "9")
		w.pass(10 * time.Second)
		w.want("Running best 1", "Succeeded=0.5 Succeeded=3 Succeeded=300 Running")
		w.print(w.taskID(4), "4.1")
		w.pass(10 * time.Second)
		w.wantText(w.nth(4).Message, "4.1, is worse than the median, 4")
		w.print(w.taskID(5), "4", "9", "9")
		w.pass(10 * time.Second)
		w.want("Running best 1", "Succeeded=0.5 Succeeded=3 Succeeded=300 EarlyStopped=4.1 Running")
		w.wantAurora(5, 1)
	})
}

func TestASHAStopsATrialAtTheRungWhereItFallsBehind(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(1, 4)
		e.Spec.EarlyStopping = &spec.Algorithm{AlgorithmName: "asha"}
		w.start(e)
		// Twelve steps put the rungs at 2, 6 and 18.
		w.succeed(1, "9", "8", "7", "6", "5", "4", "3", "2", "1", "1", "1", "1")
		w.restart()
		w.must(w.Adopt(w.ctx, name))

		w.print(w.taskID(2), "20")
		w.pass(10 * time.Second)
		w.want("Running best 1", "Succeeded=1 Running")
		w.print(w.taskID(2), "8.5", "7.5")
		w.pass(10 * time.Second)
		w.wantText(w.nth(2).Message, "loss at step 2, 8.5, promises less than that of 1 of the last 2 trials")

		w.print(w.taskID(3), "7", "NaN", "6")
		w.pass(10 * time.Second)
		w.restart()
		w.must(w.Adopt(w.ctx, name))
		w.want("Running best 1", "Succeeded=1 EarlyStopped=7.5 Running")
		w.print(w.taskID(3), "6", "6", "5")
		w.pass(10 * time.Second)
		w.wantText(fmt.Sprint(w.nth(1).Rungs, w.nth(2).Rungs, w.nth(3).Rungs), "[8 4] [8.5] [7 5]")

		w.print(w.taskID(4), "7", "7", "4", "4", "4", "4", "0.5")
		w.pass(10 * time.Second)
		w.succeed(4)
		w.want("Succeeded MaxTrialsReached best 4", "Succeeded=1 EarlyStopped=7.5 EarlyStopped=5 Succeeded=0.5")
	})
}

func TestASHASparesATrialThatIsNearlyDone(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(1, 2)
		e.Spec.EarlyStopping = &spec.Algorithm{AlgorithmName: "asha"}
		w.start(e)
		w.succeed(1, "1")
		w.print(w.taskID(2), "2")
		w.pass(10 * time.Second)
		w.want("Running MaxTrialsReached best 1", "Succeeded=1 Running")
	})
}

func TestInitialTrialsComeFirstAndAreNotRepeated(t *testing.T) {
	for _, algorithm := range []string{"grid", "random", "sobol", "tpe", "bayesianoptimization"} {
		simulate(t, func(w *world) {
			e := search(9, 9)
			e.Spec.Algorithm.AlgorithmName, e.Spec.Parameters[0].FeasibleSpace.Max = algorithm, "4"
			e.Spec.InitialTrials = []map[string]string{{"x": "+03"}, {"x": "1"}}
			w.start(e)
			got := ""
			for _, trial := range w.trials() {
				got += trial.Assignment("x")
				w.succeed(trial.Number, "1")
			}
			if got != "3124" && got != "3142" || w.get().Status.TrialsPlanned != 4 {
				w.Errorf("%s tries %s, of %d planned", algorithm, got, w.get().Status.TrialsPlanned)
			}
			w.want("Succeeded SuggestionEndReached best 1", "Succeeded=1 Succeeded=1 Succeeded=1 Succeeded=1")
		})
	}
}

func TestInitialTrialsMustLieInTheSpace(t *testing.T) {
	simulate(t, func(w *world) {
		for _, c := range []struct {
			second      map[string]string
			field, text string
		}{
			{map[string]string{"x": "100"}, "spec.initialTrials[1].x", "outside"},
			{map[string]string{"y": "1"}, "spec.initialTrials[1]", `"y" is not one of spec.parameters`},
			{nil, "spec.initialTrials[1]", "has no value for x"},
			{map[string]string{"x": "01"}, "spec.initialTrials[1]", "the same values as initialTrials[0]"},
		} {
			e := search(1, 1)
			e.Spec.InitialTrials = []map[string]string{{"x": "1"}, c.second}
			w.wantFault(w.Validate(e), c.field, c.text)
		}
	})
}

func TestATrialThatIsStoppedOrDeletedByHandIsKilledAndNotRepeated(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(3, 4)
		e.Spec.MaxFailedTrialCount = new(1)
		w.start(e)
		w.must(w.controller.Stop(w.ctx, w.nth(1).Name))
		w.must(w.controller.Delete(w.ctx, w.nth(2).Name))
		w.settle()
		w.want("Running MaxTrialsReached", "Killed Killed Running Running")
		w.wantText(w.nth(1).Message+w.nth(2).Message, "was stoppedits Framework was deleted")

		// With no Runner there, the third ends and is deleted, and its record is forgotten.
		w.must(w.Close())
		w.succeed(3, "1")
		w.must(w.controller.Delete(w.ctx, w.nth(3).Name))
		_, err := store.Unwrap(w.config.Store).Expire(w.ctx, time.Now().Add(time.Hour))
		w.must(err)
		w.restart()
		w.must(w.Adopt(w.ctx, name))
		w.succeed(4, "2")
		w.want("Succeeded MaxTrialsReached best 4", "Killed Killed Killed Succeeded=2")
		w.wantAurora(4, 0)
	})
}

func TestTrialsThatDiedWithAnInProcessSchedulerRunAgain(t *testing.T) {
	slow.Test(t)
	for _, serving := range []bool{false, true} {
		simulate(t, func(w *world) {
			w.config.Ephemeral = true
			w.trial = oneTask(func(f *spec.Framework) {
				switch f.Spec.Description {
				case "2": // it retries by itself
					f.Spec.RetryPolicy.FancyRetryPolicy = true
				case "3": // like a batch/v1 Job, it fails with another code
					f.Spec.TaskRoles[0].Task.RetryPolicy.FancyRetryPolicy, f.Spec.RunPolicy.BackoffLimit = true, new(1)
				case "4":
					f.Spec.RunPolicy.ActiveDeadlineSeconds = new(600)
				}
			})
			w.restart()
			e := search(4, 4)
			e.Spec.MaxFailedTrialCount = new(1)
			w.start(e)
			before, retrying := w.trials(), w.framework(2).Metadata.UID
			w.restart()
			w.pass(time.Hour)
			if serving {
				w.serve(w.Runner)
			} else {
				w.start(e)
			}
			w.settle()
			w.want("Running MaxTrialsReached", "Running Running Running Running")
			w.wantAurora(8, 8) // of which four are this test's stand-ins for tasks that have died
			if w.framework(2).Metadata.UID != retrying {
				w.Fatal("a Framework that retries by itself was replaced")
			}
			for i, was := range before[:3] {
				w.succeed(i+1, w.framework(i+1).Spec.Description)
				w.wantText(w.nth(i+1).Name, was.Name)
			}
			w.fail(4) // which is its own doing
			w.want("Failed Failed best 1", "Succeeded=1 Succeeded=2 Succeeded=3 Failed")
		})
	}
}

func TestAnExperimentThatGoesOnRunsAgainTheTrialsThatItsStopKilled(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(2, 0)
		e.Spec.Parameters[0].FeasibleSpace.Max = "4"
		w.start(e)
		w.must(w.controller.Stop(w.ctx, w.nth(1).Name)) // that one is not wanted
		w.settle()
		w.must(w.Stop(w.ctx, name))
		w.settle()
		w.want("Failed Stopped", "Killed Killed Killed")
		e.Spec.ParallelTrialCount = new(1)
		w.start(e)
		w.want("Running", "Killed Running Killed")
		for number := 2; number <= 4; number++ {
			w.succeed(number, w.framework(number).Spec.Description)
		}
		w.want("Succeeded SuggestionEndReached best 2", "Killed Succeeded=2 Succeeded=3 Succeeded=4")
		if n := w.get().Status.TrialsPlanned; n != 4 {
			w.Fatalf("%d trials were planned", n)
		}
	})
}

func TestASeededSearchDependsOnTheOrderOfResultsAndNotOnTheirTiming(t *testing.T) {
	slow.Test(t)
	var found [2][]string
	for i, together := range []bool{false, true} {
		simulate(t, func(w *world) {
			e := search(3, 9)
			e.Spec.Algorithm = spec.Algorithm{AlgorithmName: "tpe", AlgorithmSettings: []spec.AlgorithmSetting{
				{Name: "random_state", Value: "1"}, {Name: "n_startup_trials", Value: "2"},
			}}
			w.start(e)
			for number := 1; number <= 6; number++ {
				x := w.nth(number).ParameterAssignments[0].Value
				if !together {
					w.succeed(number, x)
					continue
				}
				w.must(w.Close()) // the Controller goes on, so the next Runner finds three results at once
				if w.succeed(number, x); number%3 == 0 {
					w.restart()
					w.start(e)
				}
			}
			for _, t := range w.trials() {
				found[i] = append(found[i], t.ParameterAssignments[0].Value)
			}
		})
	}
	if len(found[0]) != 9 || !slices.Equal(found[0], found[1]) {
		t.Errorf("results that come singly give %v, and in threes %v", found[0], found[1])
	}
}

func TestASearchThatIsContinuedGoesByEveryResult(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(search(2, 2))
		w.succeed(1, "1")
		w.succeed(2, "2")
		w.start(search(2, 3))
		if n := w.nth(3).FinishedBefore; n != 2 {
			w.Fatalf("it went by %d results", n)
		}
	})
}

func TestAGoalIsMetHoweverItsNumberIsPrinted(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(1, 3)
		e.Spec.Objective.Goal = new(0.1)
		w.start(e)
		w.succeed(1, "0.1000000000000001")
		w.succeed(2, "0.10000000000000001")
		w.want("Succeeded GoalReached best 2", "Succeeded=0.1000000000000001 Succeeded=0.10000000000000001")
	})
}

func TestARefusedTrialFailsWithItsCause(t *testing.T) {
	simulate(t, func(w *world) {
		w.config.OnSubmit = func(_ context.Context, user framework.User, f *framework.Framework) error {
			if user.Name != "ann" || !slices.Equal(user.Groups, []string{"red"}) || f.Spec.Description == "2" {
				return errors.New("not for " + user.Name)
			}
			return nil
		}
		plain := w.trial
		w.trial = func(e *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
			switch t.Number {
			case 3:
				panic("bad template")
			case 4:
				return &spec.Framework{}, nil
			}
			return plain(e, t)
		}
		w.restart()
		_, err := w.Submit(framework.WithUser(w.ctx, framework.User{Name: "bob"}), search(1, 5))
		w.wantText(err.Error(), "default/tune: not for bob")

		w.ctx = framework.WithUser(w.ctx, framework.User{Name: "ann", Groups: []string{"red"}})
		w.start(search(1, 5))
		w.succeed(1, "1")
		w.want("Running MaxTrialsReached best 1", "Succeeded=1 Failed Failed Failed Running")
		for number, cause := range map[int]string{2: "refused: not for ann", 3: "panic: bad template", 4: "spec.taskRoles"} {
			w.wantText(w.nth(number).Message, cause)
		}
	})
}

func TestATrialWhoseNameIsTakenFailsAndLeavesTheOtherAlone(t *testing.T) {
	simulate(t, func(w *world) {
		plain := w.trial
		w.trial = func(e *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
			f, err := plain(e, t)
			if t.Number == 1 {
				f.Metadata.Name = t.Name
				_, err = w.controller.Submit(w.ctx, f)
			}
			return f, err
		}
		w.restart()
		w.start(search(1, 2))
		w.want("Running MaxTrialsReached", "Failed Running")
		w.wantText(w.nth(1).Message, "is the name of a Framework")
		w.wantAurora(1, 1)
	})
}

func TestAnUnboundedExperimentDoesNotFailForEver(t *testing.T) {
	simulate(t, func(w *world) {
		plain := w.trial
		w.trial = func(e *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
			if t.Number > 0 {
				return nil, errors.New("no data set")
			}
			return plain(e, t)
		}
		w.restart()
		final, err := w.Runner.Run(w.ctx, search(3, 0))
		w.wantText(err.Error(), "20 trials in a row")
		w.wantText(final.Status.Message, "no data set")
	})
}

func TestAGridEndsWhenItIsExhausted(t *testing.T) {
	simulate(t, func(w *world) {
		e := search(3, 0)
		e.Spec.Parameters[0].FeasibleSpace.Max, e.Spec.Objective.Goal = "2", new(0.0)
		w.start(e)
		w.succeed(1, "1")
		w.succeed(2, "1")
		w.want("Succeeded SuggestionEndReached best 1", "Succeeded=1 Succeeded=1")
		w.wantText(w.get().Status.Message, "the goal of 0 is not met")
	})
}

func TestATrialWaitsForItsEvaluatorAndSaysWhenThatIsCutOff(t *testing.T) {
	simulate(t, func(w *world) {
		w.trial = oneTask(func(f *spec.Framework) {
			evaluator := spec.TaskRole{Name: "evaluator", Task: f.Spec.TaskRoles[0].Task}
			evaluator.FrameworkAttemptCompletionPolicy.AfterSuccess = spec.AfterSuccessAwait
			f.Spec.TaskRoles[0].FrameworkAttemptCompletionPolicy.SucceedsWith = spec.FirstTask
			f.Spec.TaskRoles = append(f.Spec.TaskRoles, evaluator)
			f.Spec.RunPolicy.FinishTimeoutSeconds = new(60)
		})
		w.restart()
		w.start(search(1, 1))
		w.succeed(1, "2")
		w.pass(90 * time.Second)
		w.want("Succeeded MaxTrialsReached best 1", "Succeeded=2")
		w.wantText(w.nth(1).Message, "evaluator[0] had not finished 60 s after")
	})
}
