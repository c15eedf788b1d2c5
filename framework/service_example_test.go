package framework_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/queue"
)

// workers returns a Framework of one task role, "worker".
func workers(name string, number int) *framework.Framework {
	return &framework.Framework{
		Metadata: framework.Metadata{Name: name},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "worker", TaskNumber: &number, Task: framework.Task{Command: framework.Shell("./work")},
		}}},
	}
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A service calls Serve once, and submits from wherever its requests arrive.
func ExampleController_Serve() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Sleep(time.Hour)
		ctx, controller := context.Background(), cluster.Controller()
		go func() { _ = controller.Serve(ctx) }()

		f := workers("", 3)
		f.Metadata.GenerateName = "report-"
		stored, err := controller.Submit(ctx, f)
		exitOn(err)
		_, err = controller.Wait(ctx, framework.Ref(stored))
		exitOn(err)
		fmt.Println(controller.Stats().TasksSucceeded, "tasks have succeeded")
	})
	// Output: 3 tasks have succeeded
}

// When the context of Run ends, the Framework is stopped, and its status keeps the cause.
func ExampleController_Run_cancel() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Forever()
		ctx, cancel := context.WithTimeoutCause(context.Background(), time.Hour, errors.New("the night is over"))
		defer cancel()
		final, _ := cluster.Controller().Run(ctx, workers("nightly", 1))
		fmt.Println(final.Status.StopReason)
	})
	// Output: the night is over
}

func ExampleWithUser() {
	controller, err := framework.New(framework.Config{
		OnSubmit: func(_ context.Context, user framework.User, f *framework.Framework) error {
			f.Spec.Aurora.Role = user.Name
			return nil
		},
	})
	exitOn(err)
	defer func() { exitOn(controller.Close()) }()

	ada := framework.WithUser(context.Background(), framework.User{Name: "ada"})
	bob := framework.WithUser(context.Background(), framework.User{Name: "bob"})
	stored, err := controller.Submit(ada, workers("report", 1))
	exitOn(err)
	fmt.Println("it runs as", stored.Spec.Aurora.Role)
	fmt.Println("bob's stop is", framework.ErrorCodeOf(controller.Stop(bob, "report")))
	// Output:
	// it runs as ada
	// bob's stop is Forbidden
}

func ExampleErrorCodeOf() {
	controller, err := framework.New(framework.Config{Aurora: framework.Aurora{Role: "www-data"}})
	exitOn(err)
	defer func() { exitOn(controller.Close()) }()

	for _, name := range []string{"no spaces", "report", "report"} {
		_, err := controller.Create(context.Background(), workers(name, 1))
		code := framework.ErrorCodeOf(err)
		fmt.Printf("%d %q\n", code.HTTPStatus(), code)
	}
	// Output:
	// 400 "Invalid"
	// 200 ""
	// 409 "Exists"
}

func ExampleController_Runs() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker")
		ctx, controller := context.Background(), cluster.Controller()
		for range 3 {
			_, err := controller.Run(ctx, workers("nightly", 1))
			exitOn(err)
		}
		_, err := controller.Service().GC(ctx, framework.GCOptions{KeptRuns: 2})
		exitOn(err)

		runs, err := controller.Runs(ctx, "nightly")
		exitOn(err)
		for _, run := range runs {
			fmt.Println("run", run.Metadata.Run, "is kept")
		}
	})
	// Output:
	// run 2 is kept
	// run 3 is kept
}

// A watch of everything goes on from a list, or from the cursor of an earlier change.
func ExampleService() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		ctx, service := context.Background(), cluster.Controller().Service()
		_, err := service.Submit(ctx, workers("old", 1))
		exitOn(err)
		page, err := service.List(ctx, framework.ListOptions{Limit: 100})
		exitOn(err)
		fmt.Println("listed", page.Objects[0].Key())

		_, err = service.Submit(ctx, workers("new", 1))
		exitOn(err)
		for change, err := range service.Watch(ctx, framework.WatchOptions{After: page.Cursor}) {
			exitOn(err)
			if change.Type == framework.ChangeCaughtUp {
				break
			}
			fmt.Println(change.Type, change.Object.Key())
		}
	})
	// Output:
	// listed default/old
	// Stored default/new
}

func ExampleController_Queues() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Forever()
		config := cluster.Config()
		config.Aurora.Role = "www-data"
		config.Queues = &queue.Config{Root: queue.Queue{
			SubmitACL:  "*",
			Properties: map[string]string{"aurora.roles": "www-data"},
			Queues:     []queue.Queue{{Name: "research", MaxApplications: 1}},
		}}
		ctx, controller := context.Background(), cluster.NewController(config)
		go func() { _ = controller.Serve(ctx) }()

		for _, name := range []string{"first", "second"} {
			f := workers(name, 1)
			f.Spec.Queue = "root.research"
			_, err := controller.Submit(ctx, f)
			exitOn(err)
			cluster.Pass(time.Minute)
			f, err = controller.Summary(ctx, name)
			exitOn(err)
			fmt.Println(name, f.Status.State)
		}
		trees, err := controller.Queues(ctx)
		exitOn(err)
		fmt.Println(trees[0].Root.Running, "running and", trees[0].Root.Waiting, "waiting")
	})
	// Output:
	// first AttemptRunning
	// second Queued
	// 1 running and 1 waiting
}

type requestID struct{}

// requestLog stands for a handler that adds a trace's id to each record.
type requestLog struct{ slog.Handler }

func (l requestLog) WithAttrs([]slog.Attr) slog.Handler { return l }

func (requestLog) Handle(ctx context.Context, record slog.Record) error {
	fmt.Printf("request %v: %s\n", ctx.Value(requestID{}), record.Message)
	return nil
}

// Log records carry the context of the call that began the work.
func ExampleConfig_logger() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker")
		config := cluster.Config()
		config.Logger = slog.New(requestLog{slog.NewTextHandler(os.Stdout, nil)})

		ctx := context.WithValue(context.Background(), requestID{}, 42)
		_, err := cluster.NewController(config).Run(ctx, workers("report", 1))
		exitOn(err)
	})
	// Output:
	// request 42: driving
	// request 42: attempt ended
}
