//go:build unix

package translate_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// running is the last instance of a job, on a scheduler of its own.
type running struct {
	t       *testing.T
	client  *realis.Client
	query   realis.Query
	key     realis.JobKey
	sandbox string
}

func startJob(t *testing.T, job realis.Job) *running {
	t.Helper()
	scheduler, client := localtest.New(t, local.Config{IgnoreImages: job.Task.Container.Image != nil, Timing: local.Timing{Second: 100 * time.Millisecond}})
	if err := client.CreateJob(t.Context(), job); err != nil {
		t.Fatal(err)
	}
	r := &running{t: t, client: client, key: job.Key, query: job.Key.Query()}
	r.query.Instances = []int{job.Instances - 1}
	r.until("the task is placed", func() bool { return r.task().Host != "" })
	dir, err := filepath.EvalSymlinks(scheduler.WorkDir())
	if err != nil {
		t.Fatal(err)
	}
	r.sandbox = filepath.Join(dir, "tasks", r.task().ID, "sandbox")
	return r
}

func (r *running) task() realis.Task {
	r.t.Helper()
	tasks, err := r.client.Tasks(r.t.Context(), r.query)
	if err != nil || len(tasks) != 1 {
		r.t.Fatalf("found %d tasks: %v", len(tasks), err)
	}
	return tasks[0]
}

func (r *running) kill() {
	r.t.Helper()
	if _, err := r.client.KillJob(r.t.Context(), r.key, ""); err != nil {
		r.t.Fatal(err)
	}
}
