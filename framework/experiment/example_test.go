package experiment_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// embedded returns a Controller of the embedded scheduler. One of a real cluster serves as well.
func embedded() (_ *framework.Controller, shutDown func()) {
	scheduler, err := local.Start(local.Config{})
	if err != nil {
		log.Fatal(err)
	}
	client, err := realis.New(scheduler.ClientConfig())
	if err != nil {
		log.Fatal(err)
	}
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	return controller, func() { _, _, _ = controller.Close(), client.Close(), scheduler.Close() }
}

// parabola makes a trial whose loss is least at x = 3.
func parabola(_ *spec.Experiment, trial *spec.Trial) (*spec.Framework, error) {
	return &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{
		Name: "train",
		Task: spec.Task{
			Env:     map[string]string{"X": trial.ParameterAssignments[0].Value},
			Command: spec.Shell(`echo "loss=$(( (X - 3) ** 2 ))"`),
		},
	}}}}, nil
}

func overX(algorithm string) *spec.Experiment {
	return &spec.Experiment{
		Metadata: spec.Metadata{Name: "parabola"},
		Spec: spec.ExperimentSpec{
			Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"},
			Algorithm: spec.Algorithm{AlgorithmName: algorithm},
			Parameters: []spec.Parameter{
				{Name: "x", ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: "2", Max: "4"}},
			},
		},
	}
}

func Example() {
	controller, shutDown := embedded()
	defer shutDown()

	runner, err := experiment.New(experiment.Config{Controller: controller, Trial: parabola})
	if err != nil {
		fmt.Println(err)
		return
	}
	final, err := runner.Run(context.Background(), overX("grid"))
	if err != nil {
		fmt.Println(err)
		return
	}
	best := final.Status.CurrentOptimalTrial
	fmt.Println(final.Status.Trials, "trials; the best has", best.ParameterAssignments, "and a loss of", best.Objective)
	// Output: 3 trials; the best has [{x 3}] and a loss of 0
}

// The search begins with the settings that are in use today, and ends when no combination is left.
func Example_initialTrials() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("train").Do(func(p *frameworktest.Process) { p.Print("loss=" + p.Env["X"]) })
		e := overX("bayesianoptimization")
		e.Spec.InitialTrials = []map[string]string{{"x": "4"}}

		runner, err := experiment.New(experiment.Config{Controller: cluster.Controller(), Trial: parabola})
		if err != nil {
			log.Fatal(err)
		}
		final, err := runner.Run(context.Background(), e)
		if err != nil {
			log.Fatal(err)
		}
		trials, err := runner.Trials(context.Background(), "parabola")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("first", trials[0].ParameterAssignments, "of", len(trials), "and best", final.Status.CurrentOptimalTrial.ParameterAssignments)
	})
	// Output: first [{x 4}] of 3 and best [{x 2}]
}

func ExampleAlgorithm() {
	controller, shutDown := embedded()
	defer shutDown()

	// It walks down from 4, one trial at a time, until the loss is 0.
	walk := func(_ context.Context, r experiment.Request) ([]spec.ParameterAssignment, error) {
		if len(r.Unfinished) > 0 {
			return nil, experiment.ErrNotYet
		}
		if n := len(r.Results); n > 0 && r.Results[n-1].Objective == "0" {
			return nil, experiment.ErrExhausted
		}
		return []spec.ParameterAssignment{{Name: "x", Value: strconv.Itoa(5 - r.Number)}}, nil
	}
	runner, err := experiment.New(experiment.Config{
		Controller: controller, Trial: parabola,
		Algorithms: map[string]experiment.Algorithm{"walk": walk},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	ctx := context.Background()
	if _, err := runner.Start(ctx, overX("walk")); err != nil {
		fmt.Println(err)
		return
	}
	for event, err := range runner.Watch(ctx, "parabola") {
		if err != nil {
			fmt.Println(err)
			return
		}
		for _, trial := range event.Trials {
			if trial.State.Finished() {
				fmt.Println(trial.Number, trial.ParameterAssignments, trial.State, trial.Objective)
			}
		}
	}
	// Output:
	// 1 [{x 4}] Succeeded 1
	// 2 [{x 3}] Succeeded 0
}

// A trial that begins worse than those before it is stopped.
func Example_earlyStopping() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("train").Do(func(p *frameworktest.Process) {
			for range 5 {
				p.Print("loss=" + p.Env["X"])
				p.Sleep(time.Hour)
			}
		})
		e := overX("grid")
		e.Spec.Parameters[0].FeasibleSpace.Max = "5"
		e.Spec.ParallelTrialCount = new(1)
		e.Spec.EarlyStopping = &spec.Algorithm{AlgorithmName: "medianstop"}

		runner, err := experiment.New(experiment.Config{Controller: cluster.Controller(), Trial: parabola})
		if err != nil {
			log.Fatal(err)
		}
		if _, err := runner.Run(context.Background(), e); err != nil {
			log.Fatal(err)
		}
		trials, err := runner.Trials(context.Background(), "parabola")
		if err != nil {
			log.Fatal(err)
		}
		for _, trial := range trials {
			fmt.Println(trial.ParameterAssignments, trial.State)
		}
	})
	// Output:
	// [{x 2}] Succeeded
	// [{x 3}] Succeeded
	// [{x 4}] Succeeded
	// [{x 5}] EarlyStopped
}
