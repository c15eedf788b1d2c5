package bench

import (
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

// load is what runs under the role.
type load struct {
	frameworks, tasksEach int
	// halfDone has every other task of each job finished.
	halfDone bool
	// endedJobs are all that is left of earlier work.
	endedJobs int
}

func (r *rig) run(l load) {
	r.addEndedJobs(l.endedJobs)
	for i := range l.frameworks {
		_, err := r.user.Submit(r.Context(), batch(i, l.tasksEach))
		must(r, err)
	}
	r.settle()
	want := framework.TaskCounts{Running: l.frameworks * l.tasksEach}
	for _, task := range r.tasks(activeTasks) {
		if l.halfDone && task.Instance%2 == 1 {
			r.end(&task, realis.StatusFinished)
			want.Running, want.Succeeded = want.Running-1, want.Succeeded+1
		}
	}
	if r.settle(); r.total() != want {
		r.Fatalf("the tasks are %+v, want %+v", r.total(), want)
	}
}

// baseline is the traffic of reading all active tasks, and the jobs that have one.
func (r *rig) baseline() (cost traffic, jobs []*realis.TaskState) {
	var tasks []realis.TaskState
	cost = r.measure(func() { tasks = r.tasks(activeTasks) })
	seen := map[realis.JobKey]bool{}
	for i := range tasks {
		if !seen[tasks[i].Job] {
			seen[tasks[i].Job], jobs = true, append(jobs, &tasks[i])
		}
	}
	return cost, jobs
}

// idle returns the most requests in a pass where nothing has changed, and the mean bytes from one poll by ids to the next.
func (r *rig) idle() traffic {
	var sum traffic
	for range poll.UsualLimits.IDsEvery {
		cost := r.measure(r.pass)
		sum = traffic{max(sum.requests, cost.requests), sum.bytes + cost.bytes}
	}
	return traffic{sum.requests, sum.bytes / poll.UsualLimits.IDsEvery}
}

// change ends a task in each of some jobs, and returns the traffic of the pass that takes that in.
func (r *rig) change(jobs []*realis.TaskState) traffic {
	want := r.total().Succeeded + len(jobs)
	for _, task := range jobs {
		r.end(task, realis.StatusFinished)
	}
	cost := r.measure(r.pass)
	if got := r.total().Succeeded; got != want {
		r.Fatalf("%d tasks have succeeded after the pass, want %d", got, want)
	}
	return cost
}

func BenchmarkTraffic(b *testing.B) {
	for _, c := range []struct {
		name string
		load load
	}{
		{"full-size-jobs", load{frameworks: 20, tasksEach: 1000, halfDone: true}},
		{"one-task-frameworks", load{frameworks: 10_000, tasksEach: 1, endedJobs: 50_000}},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b)
			r.run(c.load)
			all, jobs := r.baseline()
			byJob := r.measure(func() {
				for _, task := range jobs {
					r.tasks(task.Job.Query())
				}
			})
			var idle traffic
			for b.Loop() {
				idle = r.idle()
			}
			changed := r.change(jobs[:len(jobs)/100])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(byJob.requests), "baseline-requests")
			b.ReportMetric(float64(all.bytes)/1e6, "baseline-MB")
			b.ReportMetric(float64(idle.requests), "idle-requests")
			b.ReportMetric(float64(idle.bytes)/1e6, "idle-MB")
			b.ReportMetric(float64(idle.bytes)/float64(all.bytes), "idle-bytes/baseline")
			b.ReportMetric(float64(changed.bytes)/float64(all.bytes), "changed-bytes/baseline")
		})
	}
}

func TestTraffic(t *testing.T) {
	slow.Test(t)
	for _, c := range []struct {
		name string
		load load
		// share is the most bytes in an idle pass, as a part of those of all active tasks.
		share float64
	}{
		{"full-size jobs", load{frameworks: 3, tasksEach: 300, halfDone: true}, 0.2},
		{"one-task Frameworks", load{frameworks: 20, tasksEach: 1, endedJobs: 20}, 1},
		{"large jobs among many that have ended", load{frameworks: 9, tasksEach: 20, endedJobs: 60}, 1.001},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			r.run(c.load)
			all, jobs := r.baseline()
			if idle := r.idle(); idle.requests > 2 || float64(idle.bytes) > c.share*float64(all.bytes) {
				t.Errorf("an idle pass costs %+v, and all active tasks %+v", idle, all)
			}
			before := r.engine.Stats.Read()
			changed := r.change(jobs[:1])
			if changed.requests > 3 {
				t.Errorf("one job's change costs %+v", changed)
			}
			if after := r.engine.Stats.Read(); changed != (traffic{int(after.Reads - before.Reads), int(after.ReadBytes - before.ReadBytes)}) {
				t.Errorf("a pass that costs %+v takes the Stats from %+v to %+v", changed, before, after)
			}
			for _, task := range r.tasks(activeTasks) {
				r.end(&task, realis.StatusFinished)
			}
			if r.settle(); r.idle() != (traffic{}) {
				t.Errorf("with nothing active, a pass costs %+v", r.idle())
			}
		})
	}
}

func TestARestartReadsOnlyTheJobsThatChanged(t *testing.T) {
	r := newRig(t)
	r.run(load{frameworks: 1, tasksEach: 801})
	_, jobs := r.baseline()
	r.startEngine()
	// They are the search's three, the count of the role's jobs that shows what a poll by counts would cost, and the job.
	if cost := r.change(jobs[:1]); cost.requests != 5 {
		t.Errorf("the first pass over %d jobs, of which one has changed, costs %+v", len(jobs), cost)
	}
}

func TestARestartDoesNotReadEachSmallFramework(t *testing.T) {
	slow.Test(t)
	r := newRig(t)
	r.run(load{frameworks: 50, tasksEach: 1})
	_, jobs := r.baseline()
	r.startEngine()
	// They are the search's three, and the job.
	if cost := r.change(jobs[:1]); cost.requests != 4 {
		t.Errorf("the first pass over %d Frameworks, of which one has changed, costs %+v", len(jobs), cost)
	}
}

func TestARestartReadsOneTaskOfEachEndedJob(t *testing.T) {
	r := newRig(t)
	theirs, err := framework.Render(batch(1, 300))
	must(t, err)
	for _, job := range theirs {
		must(t, r.client.CreateJob(t.Context(), job))
	}
	for _, task := range r.tasks(activeTasks) {
		r.end(&task, realis.StatusFinished)
	}
	r.run(load{frameworks: 1, tasksEach: 100})
	all, _ := r.baseline()
	r.startEngine()
	if cost := r.measure(r.pass); cost.bytes > all.bytes*11/10 {
		t.Errorf("the first pass beside 300 ended tasks costs %+v, and all active tasks %+v", cost, all)
	}
}

func TestOthersTasksAreNotRead(t *testing.T) {
	r := newRig(t)
	r.run(load{frameworks: 1, tasksEach: 2})
	alone := r.measure(r.pass)
	theirs, err := framework.Render(batch(1, 100))
	must(t, err)
	must(t, r.client.CreateJob(t.Context(), theirs[0]))
	if beside := r.measure(r.pass); beside != alone {
		t.Errorf("a pass costs %+v beside another's job, and %+v alone", beside, alone)
	}
}

func TestPendingTasksAreNotPolled(t *testing.T) {
	slow.Test(t)
	r := newRig(t)
	defer r.scheduler.HoldOffers()()
	_, err := r.user.Submit(t.Context(), batch(0, 900))
	must(t, err)
	r.settle()
	all, _ := r.baseline()
	if idle := r.idle(); idle.requests > 2 || idle.bytes > all.bytes/5 {
		t.Errorf("an idle pass costs %+v, and all active tasks %+v", idle, all)
	}
	f, err := r.user.Get(t.Context(), "batch-0")
	must(t, err)
	if last := f.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses[899]; last.AttemptStatus.PendingReason == "" {
		t.Errorf("no reason is given for %+v", last)
	}
}
