package framework_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/substorm-dev/substorm/framework"
)

// website is a service of some tasks.
func website(tasks int) *framework.Framework {
	return &framework.Framework{
		Metadata: framework.Metadata{Name: "web"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "server", TaskNumber: &tasks, Task: framework.Task{Command: framework.Shell("sleep 600")},
		}}},
	}
}

func ExampleController_Create() {
	controller, err := framework.New(framework.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, f := context.Background(), website(1)
	f.Metadata.RequestKey = "delivery-4711"
	first, err := controller.Create(ctx, f)
	if err != nil {
		log.Fatal(err)
	}
	again, err := controller.Create(ctx, f)
	fmt.Println("a repeat finds the same run:", err == nil && again.Metadata.UID == first.Metadata.UID)

	f.Metadata.RequestKey = "delivery-4712"
	_, err = controller.Create(ctx, f)
	fmt.Println("another request is refused:", errors.Is(err, framework.ErrExists))
	// Output:
	// a repeat finds the same run: true
	// another request is refused: true
}

func ExampleController_StopWithReason() {
	client, disconnect := connect()
	defer disconnect()
	controller, err := framework.New(framework.Config{Client: client})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = controller.Close() }()

	ctx, f := context.Background(), website(1)
	f.Spec.ExecutionType = framework.ExecutionCreate
	if _, err = controller.Start(ctx, f); err == nil {
		err = controller.StopWithReason(ctx, "web", "the branch was deleted")
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	final, err := controller.Wait(ctx, "web")
	fmt.Println(final.Status.StopReason)
	fmt.Println(err)
	// Output:
	// the branch was deleted
	// default/web failed with code -210 (StopFrameworkRequested): the Framework was stopped: the branch was deleted
}

func ExampleService_SubmitAll() {
	controller, err := framework.New(framework.Config{})
	if err != nil {
		log.Fatal(err)
	}
	var sites []framework.Object
	for _, name := range []string{"east", "west", "no name"} {
		f := website(1)
		f.Metadata.Name = name
		sites = append(sites, f)
	}
	stored, err := controller.Service().SubmitAll(context.Background(), sites, framework.SubmitOptions{})
	for _, o := range stored {
		fmt.Println(o.Key(), "submitted")
	}
	fmt.Println(framework.ErrorCodeOf(err))
	// Output:
	// default/east submitted
	// default/west submitted
	// Invalid
}

func ExampleController_Plan() {
	controller, err := framework.New(framework.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if _, err := controller.Submit(ctx, website(3)); err != nil {
		log.Fatal(err)
	}

	f := website(5)
	plan, err := controller.Plan(ctx, f, framework.PlanOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range plan.Changes {
		fmt.Println(change.Difference, change.Effect, change.Tasks)
	}

	// Somebody else gets in between, so the plan no longer holds.
	if err := controller.Suspend(ctx, "web"); err != nil {
		log.Fatal(err)
	}
	f.Metadata.PlannedAgainst = plan.Against
	_, err = controller.Submit(ctx, f)
	fmt.Println(framework.ErrorCodeOf(err))
	// Output:
	// spec.taskRoles[0].taskNumber: 3 -> 5 AddsTasks [server[3-4]]
	// Conflict
}
