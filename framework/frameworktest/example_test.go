package frameworktest_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// trainingJob stands for a spec of the user's, which retries a task whose GPU has failed.
func trainingJob() *framework.Framework {
	return &framework.Framework{
		Metadata: framework.Metadata{Name: "train"},
		Spec: framework.FrameworkSpec{
			FailureRules: []framework.FailureRule{{Message: "CUDA error", Attributes: []framework.Attribute{"Transient"}}},
			TaskRoles: []framework.TaskRole{{Name: "worker", TaskNumber: new(2), Task: framework.Task{
				Command: framework.Shell("python train.py"), RetryPolicy: framework.RetryPolicy{FancyRetryPolicy: true},
			}}},
		},
	}
}

func TestAFailedGPUIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t)
		cluster.On("worker").Index(0).Attempt(0).Print("CUDA error: device lost").Sleep(time.Hour).Exit(1)
		cluster.On("worker").Sleep(24 * time.Hour)
		if _, err := cluster.Controller().Run(t.Context(), trainingJob()); err != nil {
			t.Fatal(err)
		}
	})
}

func Example() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Index(0).Attempt(0).Print("CUDA error: device lost").Sleep(time.Hour).Exit(1)
		cluster.On("worker").Index(0).Attempt(1).Print("bad input").Sleep(time.Hour).Exit(210)
		cluster.On("worker").Sleep(24 * time.Hour)

		began := time.Now()
		final, _ := cluster.Controller().Run(context.Background(), trainingJob())
		outcome := final.Status.AttemptStatus.CompletionStatus
		fmt.Println(outcome.Code, "after", time.Since(began).Round(time.Minute))
	})
	// Output: 210 after 2h0m0s
}

func ExampleCluster_Kill() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		workers := cluster.On("worker").Print("started").Sleep(time.Hour).Print("done")

		ctx, config := context.Background(), cluster.Config() // a service adds its own Store and hooks
		first := cluster.NewController(config)
		if _, err := first.Start(ctx, trainingJob()); err != nil {
			fmt.Println(err)
			return
		}
		cluster.Pass(10 * time.Minute)
		cluster.Kill(first)
		cluster.Pass(time.Hour)
		second := cluster.NewController(config)
		if err := second.Adopt(ctx, "train"); err != nil {
			fmt.Println(err)
			return
		}
		_, err := second.Wait(ctx, "train")
		fmt.Println("error:", err)
		fmt.Println("processes:", len(workers.Processes()))
	})
	// Output:
	// error: <nil>
	// processes: 2
}

func ExampleScript_Do() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("train").Do(func(p *frameworktest.Process) {
			x, _ := strconv.Atoi(p.Env["X"])
			p.Sleep(time.Hour)
			p.Printf("loss=%d\n", (x-3)*(x-3))
		})

		trial := func(_ *spec.Experiment, trial *spec.Trial) (*spec.Framework, error) {
			task := spec.Task{Command: spec.Shell("python train.py"), Env: map[string]string{"X": trial.ParameterAssignments[0].Value}}
			return &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "train", Task: task}}}}, nil
		}
		runner, err := experiment.New(experiment.Config{Controller: cluster.Controller(), Trial: trial})
		if err != nil {
			fmt.Println(err)
			return
		}
		began := time.Now()
		final, err := runner.Run(context.Background(), &spec.Experiment{
			Metadata: spec.Metadata{Name: "parabola"},
			Spec: spec.ExperimentSpec{
				Objective:  spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"},
				Algorithm:  spec.Algorithm{AlgorithmName: "grid"},
				Parameters: []spec.Parameter{{Name: "x", ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: "1", Max: "5"}}},
			},
		})
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(final.Status.CurrentOptimalTrial.ParameterAssignments, "after", time.Since(began).Round(time.Minute))
	})
	// Output: [{x 3}] after 2h0m0s
}

func ExampleScript_Process() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("web").Process("proxy").Sleep(time.Minute).Exit(2)
		cluster.On("web").Process("server").Forever()

		ctx, controller := context.Background(), cluster.Controller()
		if _, err := controller.Start(ctx, &framework.Framework{
			Metadata: framework.Metadata{Name: "shop"},
			Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "web", Task: framework.Task{
				Ports: []string{"http"},
				Processes: []framework.Process{
					{Name: "proxy", Command: framework.Shell("./proxy"), Daemon: true, Ephemeral: true},
					{Name: "server", Command: framework.Shell("./server")},
				},
			}}}},
		}); err != nil {
			fmt.Println(err)
			return
		}
		cluster.Pass(time.Hour)
		tasks, _ := controller.Processes(ctx, "shop", framework.TaskSelector{})
		for _, p := range tasks[0].Processes {
			fmt.Println(p.Name, p.State)
		}
		endpoints, _ := controller.Endpoints(ctx, "shop", "web")
		fmt.Println(endpoints[0].Host, endpoints[0].Ports)
	})
	// Output:
	// proxy Failed
	// server Running
	// agent-0 map[http:31000]
}

func ExampleCluster_On_mistake() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Index(0).Forever()
		_, _ = cluster.Controller().Run(context.Background(), trainingJob())
	})
	// Output: frameworktest: no script matches train worker[1] attempt 0, process main; add one with On("worker")
}
