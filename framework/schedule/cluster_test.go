package schedule_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/realis"
)

func TestClusterEachTimeRunsOnceThroughChangesOfController(t *testing.T) {
	const firings, period = 3, 15 * time.Second
	cluster, w := clustertest.ConnectReal(t), &world{T: t}
	file, err := sqlstore.Open(filepath.Join(t.TempDir(), "state.db"))
	w.must(err)
	t.Cleanup(func() { w.must(file.Close()) })
	connect := func() (*framework.Controller, *framework.Service) {
		controller, err := framework.New(framework.Config{
			Client: cluster.Client, Store: file, Cluster: "test", Aurora: framework.Aurora{Role: cluster.Role, Environment: cluster.Environment},
		})
		w.must(err)
		t.Cleanup(func() { w.must(controller.Close()) })
		return controller, controller.Service().With(schedule.Kind())
	}
	_, w.user = connect()
	s := hourly("")
	s.Spec.Schedule = "@every " + period.String()
	task := &s.Spec.Template.Framework.Spec.TaskRoles[0].Task
	task.Command, task.Resources.Disk = spec.Shell("sleep 3; echo $"+spec.EnvScheduledTime), 64*framework.MiB
	w.submit(s)

	// Each controller makes one firing, and leaves it unfinished to the next.
	serveUntil := func(holds func(*spec.Schedule) bool) {
		controller, server := connect()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		go func() { _ = server.Serve(ctx) }() // It fails only when it is closed.
		for change, err := range w.user.Track(ctx, "job") {
			if w.must(err); holds(change.Object.(*spec.Schedule)) {
				break
			}
		}
		w.must(controller.Close())
	}
	for n := range firings {
		serveUntil(func(s *spec.Schedule) bool { return len(s.Firings()) > n })
	}
	w.must(w.user.Suspend(t.Context(), "job"))
	serveUntil(func(s *spec.Schedule) bool { return len(s.Status.History) == firings })

	s = w.get()
	tasks, err := cluster.Client.Tasks(t.Context(), realis.Query{Role: cluster.Role})
	w.must(err)
	for i, f := range s.Firings() {
		due := s.Metadata.CreationTimestamp.Truncate(time.Second).Add(time.Duration(i+1) * period)
		var output []string
		for line, err := range w.user.Logs(t.Context(), s.RefOf(f), framework.LogQuery{}) {
			w.must(err)
			output = append(output, line.Text)
		}
		launched := slices.DeleteFunc(slices.Clone(tasks), func(task realis.Task) bool { return !strings.HasPrefix(task.Job.Name, f.Name) })
		if f.State != spec.FiringSucceeded || len(launched) != 1 || !slices.Equal(output, []string{due.UTC().Format(time.RFC3339)}) {
			t.Errorf("the firing for %v is %s after %d tasks, and printed %q", due, f.State, len(launched), output)
		}
	}
}
