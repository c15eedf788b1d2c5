package strays_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/strays"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// lose launches a Framework with two task roles, and then loses its state, which was only in memory.
func lose(ctx context.Context, client *realis.Client) {
	controller, err := framework.New(framework.Config{Client: client, Aurora: framework.Aurora{Role: "www-data"}, PollInterval: 10 * time.Millisecond})
	exitOn(err)
	task := framework.Task{Command: framework.Shell("./serve")}
	_, err = controller.Start(ctx, &framework.Framework{
		Metadata: framework.Metadata{Name: "lost"},
		Spec:     framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "a", Task: task}, {Name: "b", Task: task}}},
	})
	exitOn(err)
	for jobs := []realis.Job{}; len(jobs) < 2; {
		jobs, err = client.Jobs(ctx, "www-data")
		exitOn(err)
	}
	exitOn(controller.Close())
}

func Example() {
	ctx := context.Background()
	scheduler, err := local.Start(local.Config{Simulate: true})
	exitOn(err)
	config := scheduler.ClientConfig()
	config.PollInterval = 10 * time.Millisecond
	client, err := realis.New(config)
	exitOn(err)
	defer func() { exitOn(errors.Join(client.Close(), scheduler.Close())) }()
	lose(ctx, client)

	found, err := strays.List(ctx, client, "www-data")
	exitOn(err)
	for _, f := range found {
		fmt.Println(f.Key, "has", len(f.Jobs), "jobs")
		_, err = strays.Stop(ctx, client, f, false)
		exitOn(err)
		_, err = client.WaitEnded(ctx, f.Query())
		exitOn(err)
	}
	found, err = strays.List(ctx, client, "www-data")
	fmt.Println(len(found), err)
	// Output:
	// default/lost has 2 jobs
	// 0 <nil>
}
