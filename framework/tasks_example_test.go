package framework_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/substorm-dev/substorm/framework"
)

func ExampleController_Processes() {
	client, disconnect := connect()
	defer disconnect()
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = controller.Close() }()

	ctx := context.Background()
	_, _ = controller.Run(ctx, &framework.Framework{
		Metadata: framework.Metadata{Name: "ci"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "steps", Task: framework.Task{Processes: []framework.Process{
			{Name: "build", Command: framework.Shell("true")},
			{Name: "test", Command: framework.Shell("exit 3")},
			{Name: "deploy", Command: framework.Shell("true")},
		}}}}},
	})
	tasks, err := controller.Processes(ctx, "ci", framework.TaskSelector{})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, p := range tasks[0].Processes {
		if p.ExitCode == nil {
			fmt.Println(p.Name, p.State)
		} else {
			fmt.Println(p.Name, p.State, "with", *p.ExitCode)
		}
	}
	// Output:
	// build Succeeded with 0
	// test Failed with 3
	// deploy Skipped
}

func ExampleLogQuery_after() {
	client, disconnect := connect()
	defer disconnect()
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = controller.Close() }()

	ctx, name := context.Background(), "build"
	if _, err := controller.Start(ctx, &framework.Framework{
		Metadata: framework.Metadata{Name: name},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "worker", Task: framework.Task{Command: framework.Shell("echo one; echo two; echo three")},
		}}},
	}); err != nil {
		fmt.Println(err)
		return
	}

	var saved string // a service stores this together with what it has sent
	for range 2 {
		fmt.Println("the service starts")
		query := framework.LogQuery{Follow: true, AllAttempts: true, After: saved}
		for line, err := range controller.Logs(ctx, name, query) {
			if err != nil {
				log.Print(err)
				continue
			}
			fmt.Println(line.Text)
			saved = line.Cursor
			if line.Text == "one" {
				break // it dies
			}
		}
	}
	// Output:
	// the service starts
	// one
	// the service starts
	// two
	// three
}

func ExampleController_WatchEndpoints() {
	client, disconnect := connect()
	defer disconnect()
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = controller.Close() }()

	ctx := context.Background()
	if _, err := controller.Start(ctx, &framework.Framework{
		Metadata: framework.Metadata{Name: "shop"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "web", Task: framework.Task{Command: framework.Shell("sleep 600"), Ports: []string{"http"}},
		}}},
	}); err != nil {
		fmt.Println(err)
		return
	}
	for change, err := range controller.WatchEndpoints(ctx, "shop", "web") {
		if err != nil {
			fmt.Println(err)
			return
		}
		for _, e := range change.Removed {
			fmt.Println("take task", e.Index, "out of the load balancer")
		}
		for _, e := range change.Added {
			all, _ := controller.Endpoints(ctx, "shop", "web")
			fmt.Println("add task", e.Index, "of", len(all)) // it is at e.Address("http")
			_ = controller.Stop(ctx, "shop")
		}
	}
	// Output:
	// add task 0 of 1
	// take task 0 out of the load balancer
}

func ExampleEndpoint() {
	e := framework.Endpoint{Host: "fd00::7", Ports: map[string]int{"http": 31005}}
	fmt.Printf("%q %q\n", e.Address("http"), e.Address("admin"))
	// Output: "[fd00::7]:31005" ""
}

func ExampleProcessStatus() {
	noon := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	for _, p := range []framework.ProcessStatus{
		{State: framework.ProcessSucceeded, StartTime: noon, EndTime: noon.Add(time.Minute)},
		{State: framework.ProcessRunning, StartTime: noon},
		{State: framework.ProcessStopped, StartTime: noon}, // its end was not recorded
		{State: framework.ProcessWaiting},
	} {
		fmt.Println(p.State, p.Duration(noon.Add(time.Hour)))
	}
	// Output:
	// Succeeded 1m0s
	// Running 1h0m0s
	// Stopped 0s
	// Waiting 0s
}
