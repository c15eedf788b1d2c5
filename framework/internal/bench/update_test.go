package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/cputime"
)

// BenchmarkUpdate replaces a role's tasks in ten batches. Its floor is launching them, and both include the scheduler's time.
func BenchmarkUpdate(b *testing.B) {
	for _, tasks := range []int{2000 / *shrink, 20_000 / *shrink} {
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			var launch, update time.Duration
			for b.Loop() {
				launch, update = launchAndUpdate(b, tasks)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(update.Seconds(), "cpu-s")
			b.ReportMetric(float64(update)/float64(launch), "cpu/launch")
		})
	}
}

func launchAndUpdate(b *testing.B, tasks int) (launch, update time.Duration) {
	r, f := newRig(b), batch(0, tasks)
	f.Spec.TaskRoles[0].UpdatePolicy = &framework.UpdatePolicy{MaxUnavailable: new(tasks / 10)}
	cost := func(isDone func(*framework.Framework) bool) time.Duration {
		began := cputime.Used()
		now, err := r.user.Submit(b.Context(), f)
		for ; err == nil && !isDone(now); now, err = r.user.Summary(b.Context(), f.Key()) {
			r.pass()
		}
		must(b, err)
		return cputime.Used() - began
	}
	launch = cost(func(now *framework.Framework) bool { return countsOf(now).Running == tasks })
	f.Spec.TaskRoles[0].Task.Env = map[string]string{"VERSION": "2"}
	update = cost(func(now *framework.Framework) bool {
		u := now.Status.Update("worker")
		return u != nil && u.State == framework.UpdateComplete
	})
	return launch, update
}
