package framework_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/frameworktest"
)

func ExampleController_ScaleWith() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("prep").Index(1).Sleep(10 * time.Minute).Exit(1)
		cluster.On("prep").Sleep(10 * time.Minute)

		ctx, controller := context.Background(), cluster.Controller()
		_, err := controller.Start(ctx, &framework.Framework{
			Metadata: framework.Metadata{Name: "shards"},
			Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
				Name: "prep", TaskNumber: new(20), Parallelism: new(2),
				FrameworkAttemptCompletionPolicy: framework.CompletionPolicy{MinFailedTaskCount: new(5)},
				Task:                             framework.Task{Command: framework.Shell("python prep.py")},
			}}},
		})
		if err != nil {
			log.Fatal(err)
		}
		show := func() {
			summary, err := controller.Summary(ctx, "shards")
			if err != nil {
				log.Fatal(err)
			}
			array := explain.ArraysOf(summary, explain.Input{Now: time.Now()})[0]
			fmt.Printf("%s\nfailed: %v\n", array.Message, array.FailedIndices)
		}

		cluster.Pass(25 * time.Minute)
		show()
		if err := controller.ScaleWith(ctx, "shards", framework.ScaleOptions{Parallelism: map[string]int{"prep": 4}}); err != nil {
			log.Fatal(err)
		}
		cluster.Pass(time.Minute)
		show()
	})
	// Output:
	// prep: 3 of 20 done, 2 running, 1 failed, 14 waiting; at most 2 at once; about 1h20m left
	// failed: 1
	// prep: 3 of 20 done, 4 running, 1 failed, 12 waiting; at most 4 at once; about 40m left
	// failed: 1
}

func ExampleController_GetNotable() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("prep").Index(7).Exit(3)
		cluster.On("prep").Sleep(10 * time.Minute)

		ctx, controller := context.Background(), cluster.Controller()
		_, err := controller.Start(ctx, &framework.Framework{
			Metadata: framework.Metadata{Name: "shards"},
			Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
				Name: "prep", TaskNumber: new(10),
				FrameworkAttemptCompletionPolicy: framework.CompletionPolicy{MinFailedTaskCount: new(5)},
				Task:                             framework.Task{Command: framework.Shell("python prep.py")},
			}}},
		})
		if err != nil {
			log.Fatal(err)
		}
		cluster.Pass(time.Minute)
		f, err := controller.GetNotable(ctx, "shards")
		if err != nil {
			log.Fatal(err)
		}
		role, failed := f.Status.AttemptStatus.TaskRole("prep"), explain.FailureOf(f, explain.Input{}).Task
		fmt.Printf("read %d of %d tasks\n", len(role.TaskStatuses), role.Counts.Total())
		fmt.Printf("task %d failed with %s\n", failed.Index, failed.Outcome.CodeText())
	})
	// Output:
	// read 1 of 10 tasks
	// task 7 failed with code 3
}
