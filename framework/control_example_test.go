package framework_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
)

func ExampleController_Scale() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Forever()
		ctx, controller := context.Background(), cluster.Controller()
		_, err := controller.Start(ctx, workers("pool", 1))
		exitOn(err)

		exitOn(controller.Scale(ctx, "pool", map[string]int{"worker": 3}))
		cluster.Pass(time.Minute)
		healthy, err := controller.Endpoints(ctx, "pool", "worker")
		exitOn(err)
		fmt.Println(len(healthy), "workers")
	})
	// Output: 3 workers
}

func ExampleController_Suspend() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Forever()
		ctx, controller := context.Background(), cluster.Controller()
		_, err := controller.Start(ctx, workers("pool", 1))
		exitOn(err)
		show := func() {
			cluster.Pass(time.Minute)
			f, err := controller.Summary(ctx, "pool")
			if err != nil {
				fmt.Println(err)
				return
			}
			fmt.Println(f.Status.State)
		}

		exitOn(controller.Suspend(ctx, "pool"))
		show()
		exitOn(controller.Resume(ctx, "pool"))
		show()
		exitOn(controller.Delete(ctx, "pool"))
		show()
	})
	// Output:
	// Suspended
	// AttemptRunning
	// default/pool: no such Framework
}

func ExampleController_Diff() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		ctx, controller := context.Background(), cluster.Controller()
		_, err := controller.Submit(ctx, workers("pool", 1))
		exitOn(err)

		differences, err := controller.Diff(ctx, workers("pool", 3))
		exitOn(err)
		fmt.Println(differences[0])
	})
	// Output: spec.taskRoles[0].taskNumber: 1 -> 3
}

// Files go into each sandbox, and Fetch gets a result out.
func ExampleController_Fetch() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Do(func(p *frameworktest.Process) { p.WriteFile("result", strings.ToUpper(p.ReadFile("input"))) })
		f := workers("shout", 1)
		f.Spec.TaskRoles[0].Task.Files = []framework.File{{Path: "input", Content: []byte("hello")}}

		ctx, controller := context.Background(), cluster.Controller()
		_, err := controller.Run(ctx, f)
		exitOn(err)
		_, err = controller.Fetch(ctx, "shout", framework.TaskSelector{}, "result", os.Stdout)
		exitOn(err)
	})
	// Output: HELLO
}

// The tasks of a gang start together and know each other. When one fails, all start again.
func ExampleBarrier() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").FrameworkAttempt(0).Index(1).Sleep(time.Minute).Exit(1)
		first := cluster.On("worker").Index(0).Sleep(time.Hour)
		cluster.On("worker").Sleep(time.Hour)
		f := workers("ring", 3)
		f.Spec.Barrier, f.Spec.RestartScope = &framework.Barrier{}, framework.RestartGang
		f.Spec.TaskRoles[0].Task.RetryPolicy.MaxRetryCount = 1

		_, err := cluster.Controller().Run(context.Background(), f)
		exitOn(err)
		for _, p := range first.Processes() {
			fmt.Println("attempt", p.FrameworkAttempt, "had", len(strings.Split(p.Env["FB_WORKER_IPS"], ",")), "hosts")
		}
	})
	// Output:
	// attempt 0 had 3 hosts
	// attempt 1 had 3 hosts
}

func ExampleFailureRule() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Attempt(0).PrintErr("NCCL timeout").Exit(1)
		cluster.On("worker")
		f := workers("train", 1)
		f.Spec.FailureRules = []framework.FailureRule{{Message: "NCCL", Phrase: "Network", Code: 1001, Attributes: []framework.Attribute{framework.Transient}}}
		f.Spec.TaskRoles[0].Task.RetryPolicy.FancyRetryPolicy = true

		ctx, controller := context.Background(), cluster.Controller()
		_, err := controller.Run(ctx, f)
		exitOn(err)
		history, err := controller.TaskHistory(ctx, "train", "worker", 0)
		exitOn(err)
		for _, task := range history.Tasks {
			fmt.Println(task.AttemptStatus.CompletionStatus.Phrase)
		}
	})
	// Output:
	// Network
	// Succeeded
}

func ExampleRunPolicy() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Forever()
		f := workers("endless", 1)
		f.Spec.RunPolicy.ActiveDeadlineSeconds = new(3600)

		began := time.Now()
		final, _ := cluster.Controller().Run(context.Background(), f)
		fmt.Println(final.Status.AttemptStatus.CompletionStatus.Phrase, "after", time.Since(began).Round(time.Minute))
	})
	// Output: PodDeadlineExceeded after 1h0m0s
}

// A task in an image gets its volumes, and counts as running once its check has passed there.
func ExampleHealthCheck() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Sleep(time.Hour).Unhealthy("no answer").Forever()
		f := workers("server", 1)
		task := &f.Spec.TaskRoles[0].Task
		task.Image = "python:3.12"
		task.Volumes = []framework.Volume{{HostPath: "/data", MountPath: "/data", ReadOnly: true}}
		task.HealthCheck = &framework.HealthCheck{Command: framework.Shell("./ping")}

		final, _ := cluster.Controller().Run(context.Background(), f)
		fmt.Println(final.Status.AttemptStatus.CompletionStatus.Phrase)
	})
	// Output: HealthCheckFailed
}

// A large task role becomes several jobs.
func ExampleRender() {
	f := workers("shards", 250)
	f.Spec.Aurora.Role = "www-data"
	jobs, err := framework.Render(f)
	exitOn(err)
	for _, job := range jobs {
		fmt.Println(job.Key.Role, job.Instances)
	}
	// Output:
	// www-data 100
	// www-data 100
	// www-data 50
}
