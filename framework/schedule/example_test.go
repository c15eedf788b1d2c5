package schedule_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
)

func Example() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("report").Sleep(time.Minute)
		controller := cluster.Controller()
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()

		report := &spec.Framework{Spec: spec.FrameworkSpec{
			TaskRoles: []spec.TaskRole{{Name: "report", Task: spec.Task{Command: spec.Exec("./report")}}},
		}}
		service := controller.Service().With(schedule.Kind())
		_, err := service.Submit(ctx, &spec.Schedule{
			Metadata: spec.Metadata{Name: "nightly"},
			Spec:     spec.ScheduleSpec{Schedule: "0 3 * * *", TimeZone: "Europe/Paris", Template: spec.TemplateOf(report)},
		})
		if err != nil {
			log.Fatal(err)
		}
		if _, err := service.Trigger(ctx, "nightly"); err != nil {
			log.Fatal(err)
		}
		go func() { _ = service.Serve(ctx) }()

		cluster.Pass(48 * time.Hour)
		for _, process := range cluster.Processes() {
			fmt.Println(process.Framework, process.Env[spec.EnvScheduledTime])
		}
	})
	// Output:
	// nightly-tc2wfoqo0 2000-01-01T01:00:00+01:00
	// nightly-946692000 2000-01-01T03:00:00+01:00
	// nightly-946778400 2000-01-02T03:00:00+01:00
}

func ExampleNextTimes() {
	s := &spec.Schedule{Spec: spec.ScheduleSpec{Schedule: "30 2 * * *", TimeZone: "Europe/Paris"}}
	times, err := schedule.NextTimes(s, time.Date(2027, time.March, 27, 0, 0, 0, 0, time.UTC), 2)
	fmt.Println(times, err)
	// Output: [2027-03-27 02:30:00 +0100 CET 2027-03-29 02:30:00 +0200 CEST] <nil>
}
