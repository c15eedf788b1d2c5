package experiment_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// In the first run of a grid over x from 1 to 5, the trial with x=1 fails, that with 2 reports nothing, and that with 3 is refused.
func TestARetryRunsAgainTheTrialsWithNoResult(t *testing.T) {
	for _, c := range []struct {
		name      string
		mend      func(*spec.ExperimentSpec)
		plan, ran string
	}{
		{"as it is", nil, "Kept {4 5}, Runs {1 1}, Runs {2 2}, Runs {3 3}", "123"},
		{"more memory", func(s *spec.ExperimentSpec) { s.TrialTemplate.Defaults.Env["MEMORY"] = "more" }, "Kept {4 5}, Runs {1 1}, Runs {2 2}, Runs {3 3}", "123"},
		{"other work", func(s *spec.ExperimentSpec) { s.TrialTemplate.Defaults.Env["COMMAND"] = "other" }, "Runs {1 1}, Runs {2 2}, Runs {3 3}, Runs {4 5}", "12345"},
		{"a new dependency", func(s *spec.ExperimentSpec) { s.TrialTemplate.Defaults.Env["AFTER"] = "prepare" }, "Runs {1 1}, Runs {2 2}, Runs {3 3}, Runs {4 5}", "12345"},
		{"another search", func(s *spec.ExperimentSpec) { s.Parameters[0].FeasibleSpace.Max = "2" }, "Removed {1 5}", "12"},
		{"a goal that is met", func(s *spec.ExperimentSpec) { s.Objective.Goal = new(4.0) }, "Kept {4 5}, NotNeeded {1 3}", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, ctx, mended := frameworktest.New(t), t.Context(), false
				cluster.On("").Do(func(p *frameworktest.Process) {
					p.Sleep(time.Minute)
					if x := p.Env["X"]; mended || x > "3" {
						p.Print("loss=" + x)
					} else if x == "1" {
						p.Exit(1)
					}
				})
				runner := gridRunner(t, cluster, &mended)
				e := &spec.Experiment{Metadata: spec.Metadata{Name: "grid"}, Spec: spec.ExperimentSpec{
					Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"}, Algorithm: spec.Algorithm{AlgorithmName: "grid"},
					Parameters: []spec.Parameter{{Name: "x", ParameterType: "int", FeasibleSpace: spec.FeasibleSpace{Min: "1", Max: "5", Step: "1"}}},
				}}
				e.Spec.TrialTemplate.Defaults.Env = map[string]string{"COMMAND": "train"}
				if _, err := runner.Run(ctx, e); err != nil {
					t.Fatal(err)
				}
				before := len(cluster.Processes())
				if mended = true; c.mend == nil {
					e = nil
				} else {
					c.mend(&e.Spec)
				}
				plan, err := runner.Retry(ctx, "grid", e, framework.RetryOptions{Drive: true})
				if err != nil {
					t.Fatal(err)
				}
				done, err := runner.Wait(ctx, plan.Ref)
				if err != nil {
					t.Fatal(err)
				}
				var parts, ran []string
				for _, part := range plan.Parts {
					for _, indices := range part.Indices {
						parts = append(parts, fmt.Sprint(part.Fate, " ", indices))
					}
				}
				for _, p := range cluster.Processes()[before:] {
					ran = append(ran, p.Env["X"])
				}
				slices.Sort(parts)
				slices.Sort(ran)
				if strings.Join(parts, ", ") != c.plan || strings.Join(ran, "") != c.ran {
					t.Errorf("the plan is %q, and %v ran", strings.Join(parts, ", "), ran)
				}
				if c.ran == "" {
					return
				}
				trials, err := runner.Trials(ctx, plan.Ref)
				orders := map[int]bool{}
				for _, trial := range trials {
					orders[trial.FinishOrder] = trial.FinishOrder <= len(trials)
				}
				status := &done.Status
				if err != nil || status.TrialsSucceeded != len(trials) || status.TrialsKilled+status.TrialsFailed > 0 ||
					status.CurrentOptimalTrial.Objective != "1" || len(orders) != len(trials) || !orders[len(trials)] {
					t.Errorf("it ended with %+v, the orders %v and %v", status, orders, err)
				}
			})
		})
	}
}

func gridRunner(t *testing.T, cluster *frameworktest.Cluster, mended *bool) *experiment.Runner {
	runner, err := experiment.New(experiment.Config{Controller: cluster.Controller(), Trial: func(e *spec.Experiment, trial *spec.Trial) (*spec.Framework, error) {
		x, env := trial.ParameterAssignments[0].Value, e.Spec.TrialTemplate.Defaults.Env
		if x == "3" && !*mended {
			return nil, errors.New("not today")
		}
		task := spec.Task{Command: spec.Shell(env["COMMAND"]), Env: map[string]string{"X": x}}
		task.Resources.Memory = spec.Bytes(64+len(env["MEMORY"])) * spec.MiB
		roles := []spec.TaskRole{{Name: "train", Task: task}, {Name: "prepare", TaskNumber: new(0), Task: spec.Task{Command: spec.Exec("prepare")}}}
		if role := env["AFTER"]; role != "" {
			roles[0].DependsOn = []spec.Dependency{{Role: role, State: spec.DependencySucceeded}}
		}
		return &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: roles}}, nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = runner.Close() })
	return runner
}
