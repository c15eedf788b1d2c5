// Hello is the tutorial's program. It runs a task of three processes on the embedded scheduler, and prints its result.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

var steps = &framework.Framework{
	Metadata: framework.Metadata{Name: "steps"},
	Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
		Name: "worker",
		Task: framework.Task{
			RetryPolicy: framework.RetryPolicy{MaxRetryCount: 2},
			Processes: []framework.Process{
				{Name: "prepare", Command: framework.Shell("seq 1000 > numbers.txt")},
				{Name: "count", Command: framework.Shell("grep -c 7 numbers.txt | tee result.txt")},
				{Name: "clean", Command: framework.Shell("rm numbers.txt"), Final: true},
			},
		},
	}}},
}

func main() {
	scheduler, err := local.Start(local.Config{})
	if err != nil {
		log.Fatal(err)
	}
	err = run(context.Background(), scheduler.ClientConfig())
	if err := errors.Join(err, scheduler.Close()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cluster realis.Config) (err error) {
	client, err := realis.New(cluster)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	controller, err := framework.New(framework.Config{Client: client})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, controller.Close()) }()

	if _, err := controller.Run(ctx, steps); err != nil {
		return err
	}
	_, err = controller.Fetch(ctx, "steps", framework.TaskSelector{}, "result.txt", os.Stdout)
	return err
}
