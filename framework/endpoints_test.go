package framework_test

import (
	"fmt"
	"iter"
	"runtime"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

func showEndpoints(sign string, endpoints []framework.Endpoint) (text string) {
	for _, e := range endpoints {
		text += fmt.Sprintf(" %s%s[%d]#%d.%d", sign, e.TaskRole, e.Index, e.FrameworkAttempt, e.Attempt)
	}
	return text
}

// watchEndpoints returns a function that checks the next change.
func (w *world) watchEndpoints(taskRole string) (wantChange func(string)) {
	next, stop := iter.Pull2(w.WatchEndpoints(w.ctx, name, taskRole))
	w.Cleanup(stop)
	return func(want string) {
		w.Helper()
		change, err, more := next()
		w.must(err)
		got := strings.TrimSpace(showEndpoints("-", change.Removed) + showEndpoints("+", change.Added))
		if !more {
			got = "end"
		}
		if got != want {
			w.Fatalf("the change is %q, want %q", got, want)
		}
	}
}

func TestEndpointsAreThoseOfHealthyTasks(t *testing.T) {
	simulate(t, func(w *world) {
		f := retriedAtOnce(3)
		f.Spec.TaskRoles[0].Task.Ports = []string{"http"}
		f.Spec.TaskRoles = append(f.Spec.TaskRoles, role("b", 1))
		w.start(f)
		wantChange := w.watchEndpoints("a")
		wantChange("+a[0]#0.0 +a[1]#0.0 +a[2]#0.0")

		w.must(w.scheduler.SetTaskStatus(w.taskID("a", 1), realis.StatusPartitioned, ""))
		wantChange("-a[1]#0.0")
		all, err := w.Endpoints(w.ctx, name, "")
		w.must(err)
		first := w.task("a", 0).AttemptStatus
		w.wantText(fmt.Sprint(showEndpoints("", all), all[0].Host, all[0].Ports["http"]), fmt.Sprint("a[0]#0.0 a[2]#0.0 b[0]#0.0", first.Host, first.Ports["http"]))
		w.must(w.scheduler.SetTaskStatus(w.taskID("a", 1), realis.StatusRunning, ""))
		wantChange("+a[1]#0.0")

		// A slow reader gets the sum of what it has missed.
		w.exit("b", 0, 0)
		w.exit("a", 0, 1)
		w.exit("a", 0, 1)
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 2}))
		w.backOff()
		wantChange("-a[0]#0.0 -a[2]#0.0 +a[0]#0.2")

		w.must(w.Stop(w.ctx, name))
		wantChange("-a[0]#0.2 -a[1]#0.0")
		if dying := w.auroraTasks(realis.ActiveStatuses()...); w.status().State == framework.StateCompleted {
			t.Errorf("the endpoints went only when the tasks had: %v", dying)
		}
		wantChange("end")
		w.wantError(errorOf(w.Endpoints(w.ctx, name, "c")), framework.ErrNoTask)
	})
}

func TestAChangeOfEndpointsCostsTheSameWithManyTasks(t *testing.T) {
	slow.Test(t)
	allocations := map[int]uint64{}
	for _, tasks := range []int{10, 400} {
		simulate(t, func(w *world) {
			w.start(job(completing(role("a", tasks), framework.Never, framework.Never)))
			w.backOff()
			next, stop := iter.Pull2(w.WatchEndpoints(w.ctx, name, "a"))
			defer stop()
			first, _, _ := next()
			w.exit("a", 7, 0)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			change, err, _ := next()
			runtime.ReadMemStats(&after)
			w.must(err)
			allocations[tasks] = after.Mallocs - before.Mallocs
			w.wantText(fmt.Sprint(len(first.Added), showEndpoints("-", change.Removed)), fmt.Sprint(tasks, " -a[7]#0.0"))
		})
	}
	if allocations[400] > allocations[10]+200 {
		t.Errorf("by the number of tasks, a change allocates %v times", allocations)
	}
}

func TestClusterATaskHasNoEndpointUntilItsCheckPasses(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	r := script("a", 2, "echo up; sleep 600 & wait")
	r.Task.Ports = []string{"http"}
	r.Task.HealthCheck = &framework.HealthCheck{Command: framework.Shell(`[ $FC_TASK_INDEX = 1 ]`), InitialIntervalSeconds: new(600), IntervalSeconds: new(1)}
	w.must(errorOf(w.Submit(w.ctx, job(r))))
	wantChange := w.watchEndpoints("a")
	wantChange("")
	w.must(w.Adopt(w.ctx, name))
	wantChange("+a[1]#0.0")
	w.must(firstError(w.Logs(w.ctx, name, framework.LogQuery{TaskSelector: framework.TaskSelector{Index: new(0)}, Follow: true})))
	w.must(w.Stop(w.ctx, name))
	wantChange("-a[1]#0.0")
	wantChange("end")
}
