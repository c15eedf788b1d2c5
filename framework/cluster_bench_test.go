package framework_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/realis"
)

// BenchmarkClusterLaunch times a task role of 4,000 from Start until the controller has seen every
// task at Aurora, and then one createJob of as many with the same configuration. No agent
// meets their constraint, so none runs. The createJob holds up all other writes to the cluster.
func BenchmarkClusterLaunch(b *testing.B) {
	const tasks = 4000
	c, ctx := clustertest.ConnectReal(b), b.Context()
	must := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	c.Config.RequestTimeout = 20 * time.Minute
	patient, err := realis.New(c.Config)
	must(err)
	defer func() { must(patient.Close()) }()
	r := script("a", tasks, "true")
	r.Task.Constraints = map[string]framework.Constraint{"host": {Values: []string{"no-such-host"}}}

	var split, whole time.Duration
	for b.Loop() {
		controller, err := framework.New(framework.Config{Client: c.Client, Aurora: framework.Aurora{Role: c.Role, Environment: c.Environment}})
		must(err)
		begin := time.Now()
		_, err = controller.Start(ctx, job(r))
		must(err)
		key := realis.JobKey{Role: c.Role, Environment: c.Environment}
		seen := map[int]bool{}
		for event, err := range controller.Watch(ctx, name) {
			must(err)
			for _, t := range tasksIn(event) {
				if t.AttemptStatus.AuroraTaskID != "" {
					seen[t.Index], key.Name = true, t.AttemptStatus.AuroraJob
				}
			}
			if len(seen) == tasks {
				break
			}
		}
		split += time.Since(begin)
		config, err := c.Client.InstanceConfig(ctx, key, 0)
		must(err)
		must(controller.Stop(ctx, name))
		if f, err := controller.Wait(ctx, name); f == nil {
			must(err)
		}
		must(controller.Close())

		key.Name, begin = "whole-"+rand.Text(), time.Now()
		must(patient.CreateJob(ctx, realis.Job{Key: key, Instances: tasks, Task: config}))
		whole += time.Since(begin)
		_, err = patient.KillJob(ctx, key, "")
		must(err)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(split.Seconds()/float64(b.N), "s/launch")
	b.ReportMetric(whole.Seconds()/float64(b.N), "s/createJob")
	b.ReportMetric(whole.Seconds()/split.Seconds(), "times-faster")
}

func tasksIn(event framework.Event) []framework.TaskStatus {
	if event.Task != nil {
		return []framework.TaskStatus{event.Task.TaskStatus}
	}
	if role := event.Framework.Status.AttemptStatus.TaskRole("a"); role != nil {
		return role.TaskStatuses
	}
	return nil
}
