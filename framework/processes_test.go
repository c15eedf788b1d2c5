package framework_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func (w *world) processes(tasks framework.TaskSelector) (shown []string) {
	w.Helper()
	all, err := w.Processes(w.ctx, name, tasks)
	w.must(err)
	for _, task := range all {
		if task.Error != "" {
			shown = append(shown, string(task.ErrorCode))
		}
		for _, p := range task.Processes {
			text := fmt.Sprintf("%s %s runs=%d", p.Name, p.State, p.Runs)
			if p.ExitCode != nil {
				text += fmt.Sprint(" exit=", *p.ExitCode)
			}
			shown = append(shown, text)
		}
	}
	return shown
}

func (w *world) wantProcesses(tasks framework.TaskSelector, want ...string) {
	w.Helper()
	if diff := cmp.Diff(want, w.processes(tasks)); diff != "" {
		w.Errorf("processes (-want +got):\n%s", diff)
	}
}

func steps(processes ...framework.Process) framework.TaskRole {
	r := script("a", 1, "")
	r.Task.Command, r.Task.Processes = framework.Command{}, processes
	return r
}

func TestClusterProcessesHaveTheirOwnCodes(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	sh := framework.Shell
	r := steps(
		framework.Process{Name: "proxy", Daemon: true, Ephemeral: true, MaxFailures: new(2), MinDuration: new(0), Command: sh("kill -SEGV $$")},
		framework.Process{Name: "tick", Daemon: true, Ephemeral: true, MinDuration: new(0),
			Command: sh(`trap 'exit 9' TERM; echo >>ticks; [ $(wc -l <ticks) -lt 3 ] || { sleep 600 & wait; }`)},
		framework.Process{Name: "seldom", Daemon: true, Ephemeral: true, MinDuration: new(600), Command: sh("true")},
		framework.Process{Name: "clean", Command: sh("rm -r .substorm || true")},
		framework.Process{Name: "test", Command: sh("sleep 600 & wait")},
		framework.Process{Name: "deploy", Command: sh("true")},
		framework.Process{Name: "upload", Final: true, Command: sh("exit 5")},
	)
	_, err := w.Start(w.ctx, job(r))
	w.must(err)
	running := []string{
		"proxy Failed runs=2 exit=139", "tick Running runs=3 exit=0", "seldom Restarting runs=1 exit=0",
		"clean Succeeded runs=1 exit=0", "test Running runs=1", "deploy Waiting runs=0", "upload Waiting runs=0",
	}
	for patience := time.After(time.Minute); !slices.Equal(w.processes(framework.TaskSelector{}), running); {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-patience:
			w.wantProcesses(framework.TaskSelector{}, running...)
			t.FailNow()
		}
	}
	w.must(w.Stop(w.ctx, name))
	w.wantError(errorOf(w.Wait(w.ctx, name)), framework.ErrFailed)
	w.wantProcesses(framework.TaskSelector{}, "proxy Failed runs=2 exit=139", "tick Stopped runs=3 exit=9", "seldom Succeeded runs=1 exit=0",
		"clean Succeeded runs=1 exit=0", "test Stopped runs=1 exit=143", "deploy Skipped runs=0", "upload Failed runs=1 exit=5")
}

func TestClusterProcessesOfALoneCommandAndItsEarlierAttempts(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	began := time.Now().Add(-time.Minute)
	w.runToSuccess(job(retrying(script("a", 1, `[ $FC_TASK_ATTEMPT_ID = 1 ] || exit 42`), false, 1)))
	for attempt, want := range []string{"main Failed runs=1 exit=42", "main Succeeded runs=1 exit=0"} {
		w.wantProcesses(framework.TaskSelector{Attempt: &attempt}, want)
		all, err := w.Processes(w.ctx, name, framework.TaskSelector{Attempt: &attempt})
		w.must(err)
		if p := all[0].Processes[0]; p.StartTime.Before(began) || p.EndTime.Before(p.StartTime) {
			t.Errorf("attempt %d ran from %v to %v", attempt, p.StartTime, p.EndTime)
		}
	}
}

func TestProcessesThatTheWrapperGivesUpOn(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	sh := framework.Shell
	w.must(errorOf(w.Start(w.ctx, job(steps(
		framework.Process{Name: "late", Ephemeral: true, TimeoutSeconds: new(1), Command: sh("sleep 600")},
		framework.Process{Name: "sick", Daemon: true, Ephemeral: true, Command: sh("sleep 600"),
			StartupCheck: &framework.HealthCheck{Command: sh("false"), InitialIntervalSeconds: new(0), MaxConsecutiveFailures: new(0)}},
		// On a busy machine the two may be stopped before they could set a trap, so this goes by their records.
		framework.Process{Name: "wait", Command: sh("for p in late sick; do until grep -qs Failed .substorm/runs.$p; do sleep .1; done; done")},
		framework.Process{Name: "unready", EnvFrom: []framework.EnvSource{{Path: "/no/such/directory"}}, Command: sh("true")},
	)))))
	w.wantError(errorOf(w.Wait(w.ctx, name)), framework.ErrFailed)
	w.wantProcesses(framework.TaskSelector{}, "late Failed runs=1 exit=-370", "sick Failed runs=1", "wait Succeeded runs=1 exit=0", "unready Failed runs=0")
}

func TestProcessesSayWhichTasksCannotBeRead(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(completing(role("a", 20), framework.Never, framework.Never), after(role("b", 1), "a", "Succeeded")))
		for i := 1; i < 20; i++ {
			l.writeAs(i, stdout, "")
		}
		l.trouble[l.taskID("a", 1)] = errRefused
		l.exit("a", 2, 7)
		l.backOff()
		if all := strings.Join(l.processes(framework.TaskSelector{}), ", "); l.most > 8 ||
			all != "NotFound, ClusterUnavailable, main Failed runs=1 exit=7, "+strings.Repeat("main Running runs=1, ", 17)+"main Waiting runs=0" {
			t.Errorf("%d requests at once gave %s", l.most, all)
		}
		l.wantError(errorOf(l.Processes(l.ctx, name, framework.TaskSelector{TaskRole: "c"})), framework.ErrNoTask)
	})
}

func TestProcessesOfAnOlderSpecAreNotMixedWithTheNewOnes(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 1)))
		l.writeAs(0, stdout, "")
		l.must(errorOf(l.Submit(l.ctx, job(steps(framework.Process{Name: "new", Command: framework.Shell("true")})))))
		l.settle()
		l.wantProcesses(framework.TaskSelector{}, "main Running runs=1")
	})
}
