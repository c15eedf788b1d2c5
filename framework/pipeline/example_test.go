package pipeline_test

import (
	"context"
	"fmt"
	"log"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/spec"
)

// job returns a Framework of one task, whose role has a name.
func job(name string) *spec.Framework {
	return &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: name, Task: spec.Task{Command: spec.Exec("./" + name)}}}}}
}

func Example() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		ctx, controller := context.Background(), cluster.Controller()
		cluster.On("prepare").Exit(0)
		cluster.On("train").Exit(3)

		service := controller.Service().With(pipeline.Kind())
		final, err := service.Run(ctx, &spec.Pipeline{
			Metadata: spec.Metadata{Name: "churn"},
			Spec: spec.PipelineSpec{Stages: []spec.Stage{
				{Name: "prepare", Template: spec.Template{Framework: job("prepare")}},
				{Name: "train", DependsOn: []string{"prepare"}, Template: spec.Template{Framework: job("train")}},
				{Name: "evaluate", DependsOn: []string{"train"}, Template: spec.Template{Framework: job("evaluate")}},
			}},
		})
		fmt.Println(err)
		for _, stage := range final.(*spec.Pipeline).Status.Stages {
			fmt.Println(stage.Name, stage.State)
		}
	})
	// Output:
	// default/churn failed: stage train failed; stage evaluate was skipped
	// prepare Succeeded
	// train Failed
	// evaluate Skipped
}

// A retry keeps the stages that have succeeded.
func Example_retry() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		ctx, service := context.Background(), cluster.Controller().Service().With(pipeline.Kind())
		cluster.On("train").Exit(0)
		cluster.On("evaluate").Where(func(p *frameworktest.Process) bool { return p.Env["TEST_SET"] == "" }).Exit(1)
		cluster.On("evaluate").Exit(0)

		evaluate := job("evaluate")
		p := &spec.Pipeline{
			Metadata: spec.Metadata{Name: "churn"},
			Spec: spec.PipelineSpec{Stages: []spec.Stage{
				{Name: "train", Template: spec.Template{Framework: job("train")}},
				{Name: "evaluate", DependsOn: []string{"train"}, Template: spec.Template{Framework: evaluate}},
			}},
		}
		_, err := service.Run(ctx, p)
		fmt.Println(err)

		evaluate.Spec.TaskRoles[0].Task.Env = map[string]string{"TEST_SET": "/data/test"}
		plan, err := service.Retry(ctx, "churn", p, framework.RetryOptions{Drive: true})
		if err != nil {
			log.Fatal(err)
		}
		for _, part := range plan.Parts {
			fmt.Println(part.Stage, part.Fate)
		}
		final, err := service.Wait(ctx, plan.Ref)
		fmt.Println(final.(*spec.Pipeline).Status.State, err)
	})
	// Output:
	// default/churn failed: stage evaluate failed
	// train Kept
	// evaluate Runs
	// Succeeded <nil>
}
