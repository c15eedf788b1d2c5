package framework_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/frameworktest"
)

func webService(version string) *framework.Framework {
	return &framework.Framework{
		Metadata: framework.Metadata{Name: "web"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "api", TaskNumber: new(3), UpdatePolicy: &framework.UpdatePolicy{MaxUnavailable: new(1)},
			Task: framework.Task{Command: framework.Shell("./serve"), Env: map[string]string{"VERSION": version}},
		}}},
	}
}

// startWebService runs version 1. A version named "broken" crashes at once.
func startWebService(cluster *frameworktest.Cluster) *framework.Controller {
	cluster.On("api").Where(func(p *frameworktest.Process) bool { return p.Env["VERSION"] == "broken" }).Optional().Exit(1)
	cluster.On("api").Forever()
	if _, err := cluster.Controller().Start(context.Background(), webService("1")); err != nil {
		log.Fatal(err)
	}
	cluster.Pass(time.Minute)
	return cluster.Controller()
}

func ExampleController_WaitForUpdate() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		controller, ctx := startWebService(cluster), context.Background()
		if _, err := controller.Submit(ctx, webService("2")); err != nil {
			log.Fatal(err)
		}
		f, err := controller.WaitForUpdate(ctx, "web")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(explain.UpdatesOf(f)[0].Message, "after", f.Status.RestartCount, "retries")
	})
	// Output: api: 3 of 3 up to date after 0 retries
}

func ExampleController_Rollback() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		controller, ctx := startWebService(cluster), context.Background()
		_, err := controller.Submit(ctx, webService("broken"))
		if err != nil {
			log.Fatal(err)
		}
		_, err = controller.WaitForUpdate(ctx, "web")
		if errors.Is(err, framework.ErrUpdateStopped) {
			fmt.Println(err)
			err = controller.Rollback(ctx, "web")
		}
		if err != nil {
			log.Fatal(err)
		}
		f, err := controller.WaitForUpdate(ctx, "web")
		fmt.Println("version", f.Spec.TaskRoles[0].Task.Env["VERSION"], f.Status.Update("api").State, err)
	})
	// Output:
	// default/web: its update has stopped: api[0] failed with code 1: process main exited with code 1
	// version 1 Complete <nil>
}

func ExampleController_Restart() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		controller, ctx := startWebService(cluster), context.Background()
		if err := controller.Restart(ctx, "web", framework.RestartOptions{TaskRole: "api", Index: new(1)}); err != nil {
			log.Fatal(err)
		}
		if _, err := controller.WaitForUpdate(ctx, "web"); err != nil {
			log.Fatal(err)
		}
		history, _ := controller.History(ctx, "web")
		for _, ended := range history.Tasks {
			fmt.Println("task", ended.Index, "ended with", ended.AttemptStatus.CompletionStatus.CodeText())
		}
	})
	// Output: task 1 ended with code -290 (ReplaceTaskRequested)
}
