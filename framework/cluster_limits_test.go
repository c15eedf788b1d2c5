package framework_test

import (
	"fmt"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

func TestClusterATimeLimitHoldsWithNoController(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	r := limitedTo(4, script("a", 1, ""))
	r.Task.Command, r.Task.Processes = framework.Command{}, []framework.Process{
		{Name: "train", Command: framework.Shell("trap 'echo saved; exit 0' TERM; sleep 600 & wait")},
		{Name: "upload", Final: true, Command: framework.Shell("echo $SUBSTORM_EXIT_CODE")},
	}
	f, err := w.Start(w.ctx, job(r))
	w.must(err)
	w.until(func(s *framework.FrameworkStatus) bool { return s.State == framework.StateAttemptRunning })
	key := realis.JobKey{Role: f.Spec.Aurora.Role, Environment: f.Spec.Aurora.Environment, Name: w.task("a", 0).AttemptStatus.AuroraJob}
	w.must(w.Close())
	_, err = w.client.WaitInstances(w.ctx, key, 1, realis.StatusFailed)
	w.must(err)

	w.Controller = w.controller(w.config)
	_, err = w.Controller.Run(w.ctx, job(r))
	w.wantText(fmt.Sprint(err), "code -370 (TimedOut) in a[0]: the task ran longer than its timeoutSeconds, 4, so process train was stopped")
	w.wantLines("a", realis.Stdout, "saved", "-370")
}

func TestClusterARetriedClientGetsTheAddressOfARetriedServer(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	server := retrying(script("db", 1, "sleep 600"), true, 0)
	server.Task.Ports, server.Task.RetryPolicy.MinDelaySeconds = []string{"sql"}, new(1.0)
	client := retrying(after(script("app", 1, `echo "$FB_DB_ADDRESSES_SQL"; [ "$FC_TASK_ATTEMPT_ID" = 1 ] || sleep 600`), "db", "Running"), true, 0)
	client.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount = new(1)
	f, err := w.Start(w.ctx, job(server, client))
	w.must(err)
	w.until(func(s *framework.FrameworkStatus) bool {
		app := s.AttemptStatus.TaskRole("app")
		return app != nil && app.Counts.Running == 1
	})
	for _, role := range []string{"db", "app"} {
		key := realis.JobKey{Role: f.Spec.Aurora.Role, Environment: f.Spec.Aurora.Environment, Name: w.task(role, 0).AttemptStatus.AuroraJob}
		_, err = w.client.KillJob(w.ctx, key, "")
		w.must(err)
	}
	_, err = w.Wait(w.ctx, name)
	w.must(err)
	db := w.task("db", 0).AttemptStatus
	if db.ID != 1 {
		t.Errorf("the server is at attempt %d", db.ID)
	}
	w.wantLines("app", realis.Stdout, fmt.Sprintf("%s:%d", db.Host, db.Ports["sql"]))
}
