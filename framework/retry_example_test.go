package framework_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
)

func ExampleController_Retry() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("shard").Sleep(time.Hour)
		cluster.On("merge").Where(func(p *frameworktest.Process) bool { return p.Env["MODE"] == "typo" }).Exit(2)
		cluster.On("merge").Print("merged")

		controller, ctx := cluster.Controller(), context.Background()
		f := &framework.Framework{Metadata: framework.Metadata{Name: "index"}, Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{
			{Name: "shard", TaskNumber: new(4), Task: framework.Task{Command: framework.Shell("./shard")}},
			{
				Name: "merge", DependsOn: []framework.Dependency{{Role: "shard", State: framework.DependencySucceeded}},
				Task: framework.Task{Command: framework.Shell("./merge"), Env: map[string]string{"MODE": "typo"}},
			},
		}}}
		_, err := controller.Run(ctx, f)
		fmt.Println("run 1:", framework.ErrorCodeOf(err))

		f.Spec.TaskRoles[1].Task.Env["MODE"] = "full"
		plan, err := controller.Retry(ctx, "index", f, framework.RetryOptions{Drive: true})
		if err != nil {
			log.Fatal(err)
		}
		for _, part := range plan.Parts {
			fmt.Println(part.Fate, part.Count(), "of", part.TaskRole+":", part.Message)
		}
		done, err := controller.Wait(ctx, plan.Ref)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("run", done.Metadata.Run, "succeeded, after", len(cluster.Processes()), "processes in all")
	})
	// Output:
	// run 1: Failed
	// Kept 4 of shard: it succeeded
	// Runs 1 of merge: it failed
	// run 2 succeeded, after 6 processes in all
}
