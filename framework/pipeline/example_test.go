package pipeline_test

import (
	"context"
	"fmt"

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
