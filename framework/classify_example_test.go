package framework_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
)

func ExampleClassification() {
	client, disconnect := connect()
	defer disconnect()
	controller, err := framework.New(framework.Config{
		Client: client, PollInterval: 100 * time.Millisecond,
		Classify: func(_ context.Context, f framework.Failure) (framework.Classification, error) {
			switch {
			case strings.Contains(f.Output, "connection reset") && len(f.Earlier) < 3:
				return framework.Classification{Type: framework.Transient, Code: 1001, Phrase: "NetworkFlake", Delay: 100 * time.Millisecond}, nil
			case f.ExitCode == 2:
				return framework.Classification{Type: framework.Permanent, Phrase: "BadInput"}, nil
			}
			return framework.Classification{}, nil // no opinion
		},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = controller.Close() }()

	ctx := context.Background()
	_, failed := controller.Run(ctx, &framework.Framework{
		Metadata: framework.Metadata{Name: "build"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "worker",
			Task: framework.Task{
				Command:     framework.Shell(`[ "$FC_TASK_ATTEMPT_ID" = 0 ] || exit 2; echo "connection reset"; exit 1`),
				RetryPolicy: framework.RetryPolicy{MaxRetryCount: 5},
			},
		}}},
	})
	history, err := controller.History(ctx, "build")
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, task := range history.Tasks {
		fmt.Println("attempt", task.AttemptStatus.ID, "ended with", task.AttemptStatus.CompletionStatus.CodeText())
	}
	fmt.Println(framework.ErrorCodeOf(failed))
	// Output:
	// attempt 0 ended with code 1001 (NetworkFlake)
	// attempt 1 ended with code 2 (BadInput)
	// Failed
}
