package framework_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

func TestAProcessThatFailsWhilePartitionedKeepsItsCodeAndOutput(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w, end := onLocal(t), filepath.Join(t.TempDir(), "end")
	_, err := w.Start(w.ctx, job(retrying(script("a", 1, "until [ -e "+end+" ]; do sleep .02; done; echo bad input; exit 210"), true, 1)))
	w.must(err)
	w.until(func(s *framework.FrameworkStatus) bool { return s.State == framework.StateAttemptRunning })
	task := w.task("a", 0).AttemptStatus
	heal, err := w.scheduler.PartitionTask(task.AuroraTaskID)
	w.must(err)
	w.must(os.WriteFile(end, nil, 0o600))
	for state := realis.ProcessRunning; state == realis.ProcessRunning; {
		processes, err := w.client.Sandbox(task.Host, task.AuroraTaskID).Processes(w.ctx)
		w.must(err)
		state = processes[0].State
	}
	heal()
	_, err = w.Wait(w.ctx, name)
	w.wantText(fmt.Sprint(err), "code 210")
	w.wantText(w.outcome().Exit.LogTail, "bad input")
	w.wantAurora(1, 0)
}

func TestWhatMesosCannotLaunchEndsWithItsReason(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for want, change := range map[string]func(f *framework.Framework){
		"code -354 (ContainerNotStarted) in a[0]: it failed to start 5 times in a row, and is not tried again: Thermos cannot start a task in an image": func(f *framework.Framework) {
			f.Spec.Aurora.ContainerRuntime, f.Spec.TaskRoles[0].Task.Image = "mesos", "localhost/app:1"
		},
		"Mesos's fetcher failed for hdfs://localhost/data": func(f *framework.Framework) {
			f.Spec.TaskRoles[0].Task.Fetch = []framework.Fetch{{URI: "hdfs://localhost/data"}}
		},
	} {
		w, a := onLocal(t), script("a", 1, "true")
		a.Task.RetryPolicy.MaxRetryCount, a.Task.RetryPolicy.MaxDelaySeconds = -1, new(0.0)
		f := job(a)
		change(f)
		_, err := w.Controller.Run(w.ctx, f)
		w.wantText(fmt.Sprint(err), want)
		w.wantAurora(5, 0)
	}
}

func TestLogsLeaveOutTheWrappersOwnProcess(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w, a := onLocal(t), script("a", 1, "")
	a.Task.Command, a.Task.Processes = framework.Command{}, []framework.Process{
		{Name: "main", Command: framework.Shell("true")}, {Name: "last", Final: true, Command: framework.Shell("echo done")},
	}
	w.runToSuccess(job(a))
	log := filepath.Join(w.scheduler.WorkDir(), "tasks", w.taskID("a", 0), "sandbox/.logs", report.EndProcess, "0/stdout")
	w.must(os.WriteFile(log, []byte("housekeeping\n"), 0o600))
	w.wantLogs(framework.LogQuery{}, "a[0] 0.0 last stdout: done")
}
