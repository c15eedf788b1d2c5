package framework_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func ExampleProcess_timeLimit() {
	client, disconnect := connect()
	defer disconnect()
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 100 * time.Millisecond})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = controller.Close() }()

	_, err = controller.Run(context.Background(), &framework.Framework{
		Metadata: framework.Metadata{Name: "build"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "worker",
			Task: framework.Task{
				TimeoutSeconds: new(3600),
				Processes:      []framework.Process{{Name: "test", Command: framework.Shell("sleep 600"), TimeoutSeconds: new(1)}},
			},
		}}},
	})
	if failed, ok := errors.AsType[*framework.FailedError](err); ok && failed.Outcome.Code == spec.CodeTimedOut {
		fmt.Println(failed.Outcome.Diagnostics)
	}
	// Output: process test ran longer than its timeoutSeconds, 1
}

func ExampleDependency() {
	client, disconnect := connect()
	defer disconnect()
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 100 * time.Millisecond})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = controller.Close() }()

	final, err := controller.Run(context.Background(), &framework.Framework{
		Metadata: framework.Metadata{Name: "suite"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{
			{Name: "db", Task: framework.Task{Ports: []string{"sql"}, Command: framework.Shell("sleep 600")}},
			{
				Name:                             "test",
				DependsOn:                        []framework.Dependency{{Role: "db", State: framework.DependencyRunning}},
				FrameworkAttemptCompletionPolicy: framework.CompletionPolicy{MinSucceededTaskCount: new(1)},
				Task:                             framework.Task{Command: framework.Shell(`echo "connecting to ${FB_DB_ADDRESSES_SQL:?}"`)},
			},
		}},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(final.Status.AttemptStatus.CompletionStatus.Phrase)
	// Output: Succeeded
}
