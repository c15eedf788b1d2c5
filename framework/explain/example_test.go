package explain_test

import (
	"context"
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func Example() {
	scheduler, err := local.Start(local.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = scheduler.Close() }()
	client, err := realis.New(scheduler.ClientConfig())
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = client.Close() }()
	controller, err := framework.New(framework.Config{Client: client})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = controller.Close() }()

	final, err := controller.Run(context.Background(), &framework.Framework{
		Metadata: framework.Metadata{Name: "shards"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "worker", TaskNumber: new(2),
			Task: framework.Task{
				Command:   framework.Shell(`[ "$FC_TASK_INDEX" = 0 ] || { echo "no such shard" >&2; exit 3; }`),
				Resources: framework.Resources{CPU: 0.1},
			},
		}}},
	})
	if final == nil {
		fmt.Println(err)
		return
	}

	why := explain.Of(final, explain.Input{Now: time.Now()})
	task := why.Failure.Task
	fmt.Println(why.Phase, "because of", task.TaskRole, task.Index)
	fmt.Println(task.Outcome.Diagnostics)
	fmt.Println(task.Outcome.Exit.LogTail)
	// Output:
	// Failed because of worker 1
	// process main exited with code 3
	// no such shard
}
