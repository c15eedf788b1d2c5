package cli_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// fenceLongAgo has a launch fenced on fake time, which is in the year 2000, and returns the fence.
func fenceLongAgo(t *testing.T, m *machine, cluster string) (fence realis.Job) {
	synctest.Test(t, func(t *testing.T) {
		scheduler, client := localtest.New(t, local.Config{Simulate: true, InMemory: true})
		state, err := sqlstore.Open(filepath.Join(m.dir, "state", "state.db"))
		m.must(err)
		controller, err := framework.New(framework.Config{Client: client, Store: state, Cluster: cluster, Aurora: framework.Aurora{Role: "tester"}})
		m.must(err)
		scheduler.DropRequest("createJob")
		_, err = controller.Start(t.Context(), &framework.Framework{
			Metadata: framework.Metadata{Name: "job"},
			Spec:     framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "w", Task: framework.Task{Command: framework.Shell("true")}}}},
		})
		m.must(err)
		time.Sleep(10 * time.Second)
		jobs, err := client.Jobs(t.Context(), "tester")
		m.must(err)
		for _, job := range jobs {
			if job.CronSchedule != "" {
				fence = job
			}
		}
		m.must(controller.Close())
		m.must(state.Close())
	})
	return fence
}

func TestALaterCommandRemovesTheFencesThatAreDue(t *testing.T) {
	m := newMachine(t)
	c := m.cluster()
	m.must(c.client.ScheduleCron(t.Context(), fenceLongAgo(t, m, c.client.Cluster())))
	m.start("list").exits(0)
	if jobs, err := c.client.Jobs(t.Context(), "tester"); err != nil || len(jobs) != 0 {
		t.Errorf("the cluster still has %+v (error %v)", jobs, err)
	}
}

func TestAfterAFailureOnlyACommandThatNamesTheClusterRemovesItsFences(t *testing.T) {
	m := newMachine(t)
	c := m.cluster()
	m.must(c.client.ScheduleCron(t.Context(), fenceLongAgo(t, m, c.client.Cluster())))
	m.write("state/fences-failed", "")
	leaves := func(fences int, args ...string) {
		t.Helper()
		m.start(args...).exits(0)
		if jobs, err := c.client.Jobs(t.Context(), "tester"); err != nil || len(jobs) != fences {
			t.Errorf("after %v the cluster has %+v (error %v), want %d jobs", args, jobs, err, fences)
		}
	}
	leaves(1, "list")
	leaves(0, "list", "--cluster", c.url)
}
