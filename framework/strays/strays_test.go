package strays_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/strays"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func TestAFenceStaysUntilItIsDueOrForced(t *testing.T) {
	for _, force := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			scheduler := localtest.Start(t, local.Config{Simulate: true, InMemory: true})
			client, err := realis.New(scheduler.ClientConfig())
			exitOn(err)
			defer func() { exitOn(client.Close()) }()
			plain := realis.Job{Key: realis.JobKey{Role: "r", Environment: "test", Name: "plain.j1.x"}, Instances: 1, CronSchedule: "0 0 29 2 *",
				Task: realis.TaskConfig{Resources: realis.Resources{CPU: 1, RAMMB: 1, DiskMB: 1}, Executor: realis.Executor{Data: "{}"}}}
			exitOn(client.ScheduleCron(ctx, plain))

			scheduler.DropRequest("createJob")
			controller, err := framework.New(framework.Config{Client: client, Aurora: framework.Aurora{Role: "r"}})
			exitOn(err)
			_, err = controller.Start(ctx, &framework.Framework{
				Metadata: framework.Metadata{Name: "lost"},
				Spec:     framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "a", Task: framework.Task{Command: framework.Shell("true")}}}},
			})
			exitOn(err)
			time.Sleep(time.Minute)
			exitOn(controller.Close())

			stop := func(jobs, kept int) {
				t.Helper()
				found, err := strays.List(ctx, client, realis.AllRoles)
				if err != nil || len(found) != 1 || len(found[0].Jobs) != jobs || len(found[0].Fences) != 1 {
					t.Fatalf("found %+v (error %v), want %d jobs and a fence", found, err, jobs)
				}
				if fences, err := strays.Stop(ctx, client, found[0], force); err != nil || len(fences) != kept {
					t.Fatalf("kept %v (error %v), want %d", fences, err, kept)
				}
				time.Sleep(time.Hour)
			}
			if force {
				stop(1, 0)
			} else {
				stop(1, 1)
				stop(0, 0)
			}
			if jobs, err := client.Jobs(ctx, "r"); err != nil || len(jobs) != 1 || jobs[0].Key != plain.Key {
				t.Errorf("what is left is %v (error %v)", jobs, err)
			}
		})
	}
}
