package takeup_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/takeup"
)

func ExampleDecide() {
	notes, err := os.MkdirTemp("", "notes")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(notes) }()
	named := func(name string) *spec.Framework {
		return &spec.Framework{
			Metadata: spec.Metadata{Name: name},
			Spec:     spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "worker", Task: spec.Task{Command: spec.Shell("./work")}}}},
		}
	}

	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Framework("quick").Sleep(time.Minute)
		cluster.On("worker").Framework("slow").Forever()
		ctx, batch := context.Background(), []spec.Object{named("quick"), named("slow")}
		for _, object := range batch {
			if _, err := cluster.Controller().Service().Start(ctx, object); err != nil {
				log.Fatal(err)
			}
		}
		cluster.Pass(time.Hour)
		cluster.Kill(cluster.Controller())

		next := cluster.Controller()
		plan, err := takeup.Decide(ctx, takeup.Config{Service: next.Service(), Notes: takeup.Notes(notes)}, batch)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("quick has finished:", plan.Steps["default/quick"].Action == takeup.Finished)
		fmt.Println("slow is to be adopted:", plan.Steps["default/slow"].Action == takeup.Adopt)
	})
	// Output:
	// quick has finished: true
	// slow is to be adopted: true
}
