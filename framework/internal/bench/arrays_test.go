package bench

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func array(tasks, parallelism int) *framework.Framework {
	f := batch(0, tasks)
	f.Spec.TaskRoles[0].Parallelism = &parallelism
	return f
}

// arrayLife is wholeLife for an array. Each task runs for one to two seconds, so the controller sees it running, as it does there.
func arrayLife(b *testing.B, tasks, parallelism int) usage {
	c := cluster{TB: b}
	c.scheduler, c.client = localtest.New(b, roomy)
	controller := c.start(order{State: filepath.Join(b.TempDir(), "state.db"), Frameworks: 1, TasksEach: tasks, Parallelism: &parallelism})
	random, ends, failed := rand.New(rand.NewPCG(1, 1)), map[string]time.Time{}, map[int]bool{}
	for left := tasks; left > 0; time.Sleep(250 * time.Millisecond) {
		active := c.tasks(activeTasks)
		if len(active) > parallelism {
			b.Fatalf("%d tasks are active", len(active))
		}
		for i := range active {
			switch task, index := &active[i], indexOf(&active[i]); {
			case ends[task.ID].IsZero():
				ends[task.ID] = time.Now().Add(time.Second + time.Duration(random.Int64N(int64(time.Second))))
			case time.Now().Before(ends[task.ID]):
			case index%100 == 0 && !failed[index]:
				failed[index] = true
				c.end(task, realis.StatusFailed)
			default:
				left--
				c.end(task, realis.StatusFinished)
			}
		}
	}
	used := controller.last()
	must(b, c.scheduler.Close())
	return used
}

func BenchmarkArray(b *testing.B) {
	var capped, uncapped usage
	for b.Loop() {
		capped = arrayLife(b, 100_000 / *shrink, 1000)
		uncapped = wholeLife(b, 1, 100_000 / *shrink)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(capped.CPU.Seconds(), "cpu-s")
	b.ReportMetric(uncapped.CPU.Seconds(), "uncapped-cpu-s")
	b.ReportMetric(float64(capped.CPU)/float64(uncapped.CPU), "cpu/uncapped")
	b.ReportMetric(float64(capped.PeakBytes)/1e6, "peak-MB")
	b.ReportMetric(float64(uncapped.PeakBytes)/1e6, "uncapped-peak-MB")
}

// startArray runs an array whose first tasks have finished, and whose slots are all taken.
func (r *rig) startArray(tasks, parallelism int) {
	_, err := r.user.Submit(r.Context(), array(tasks, parallelism))
	must(r, err)
	for range 3 {
		r.settle()
		for _, task := range r.tasks(activeTasks) {
			if task.Instance%2 == 1 {
				r.end(&task, realis.StatusFinished)
			}
		}
	}
	if r.settle(); r.total().Running != parallelism {
		r.Fatalf("the tasks are %+v, want %d running", r.total(), parallelism)
	}
}

// BenchmarkArrayPass times the pass that takes in a task's end and refills its slot, with the scheduler's share.
func BenchmarkArrayPass(b *testing.B) {
	for name, tasks := range map[string]int{"10k": 10_000, "100k": 100_000} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b)
			r.startArray(tasks, 1000)
			idle, active := r.idle(), r.tasks(activeTasks)
			for b.Loop() {
				r.end(&active[0], realis.StatusFinished)
				active = active[1:]
				r.pass()
			}
			b.ReportMetric(float64(idle.requests), "idle-requests")
		})
	}
}

func TestAnIdleArrayCostsTwoRequests(t *testing.T) {
	slow.Test(t)
	r := newRig(t)
	r.startArray(2000, 200)
	if idle := r.idle(); idle.requests > 2 {
		t.Errorf("an idle pass costs %+v", idle)
	}
}

// refilling is how well an array has used its slots.
type refilling struct {
	// utilisation is the time that it would take if every slot were refilled at once, as a part of the time that it took.
	utilisation float64
	// estimate is the time that it was said to have left when half was done, as a part of the time that it had.
	estimate float64
	jobs     int
}

// refill runs an array of tasks that take these times. It must be called in a synctest bubble.
func refill(t *testing.T, times []time.Duration, parallelism int) refilling {
	r, begun, known := newRig(t), time.Now(), map[string]bool{}
	_, err := r.user.Submit(t.Context(), array(len(times), parallelism))
	must(t, err)
	var halfway time.Time
	var secondsLeft, jobs int
	for {
		time.Sleep(time.Second)
		synctest.Wait()
		r.pass()
		if launches := int(r.engine.Stats.Read().Launches); launches > jobs {
			jobs = launches
			for _, task := range r.tasks(activeTasks) {
				if !known[task.ID] {
					known[task.ID] = true
					time.AfterFunc(times[indexOf(&task)], func() { r.end(&task, realis.StatusFinished) })
				}
			}
		}
		f, err := r.user.Summary(t.Context(), "batch-0")
		must(t, err)
		if f.Finished() {
			return refilling{idealTime(times, parallelism).Seconds() / time.Since(begun).Seconds(), float64(secondsLeft) / time.Since(halfway).Seconds(), jobs}
		}
		if halfway.IsZero() && countsOf(f).Succeeded >= len(times)/2 {
			halfway, secondsLeft = time.Now(), explain.ArraysOf(f, explain.Input{Now: time.Now()})[0].SecondsLeft
		}
	}
}

func idealTime(times []time.Duration, parallelism int) time.Duration {
	slots := make([]time.Duration, parallelism)
	for _, length := range times {
		slots[slices.Index(slots, slices.Min(slots))] += length
	}
	return slices.Max(slots)
}

// mixedTimes has one long task in ten. Each takes from half to one and a half times its mean.
func mixedTimes(tasks int, short, long time.Duration) []time.Duration {
	random, times := rand.New(rand.NewPCG(1, 1)), make([]time.Duration, tasks)
	for i := range times {
		mean := short
		if random.IntN(10) == 0 {
			mean = long
		}
		times[i] = mean/2 + time.Duration(random.Int64N(int64(mean)))
	}
	return times
}

func TestSlotsAreRefilledPromptlyAndInBatches(t *testing.T) {
	slow.Test(t)
	synctest.Test(t, func(t *testing.T) {
		if got := refill(t, mixedTimes(400, 40*time.Second, 40*time.Second), 80); got.utilisation < 0.9 || got.jobs > 100 || got.estimate < 0.7 || got.estimate > 1.3 {
			t.Errorf("400 tasks in 80 slots give %+v", got)
		}
	})
}

var refillTable = flag.Bool("refills", false, "measure how arrays of short, long and mixed tasks use their slots")

// It is not a benchmark, because only a test can have fake time.
func TestRefillTable(t *testing.T) {
	if !*refillTable {
		t.Skip("it needs -refills")
	}
	for _, c := range [][2]time.Duration{{5 * time.Second, 5 * time.Second}, {time.Minute, time.Minute}, {10 * time.Minute, 10 * time.Minute}, {5 * time.Second, 5 * time.Minute}} {
		synctest.Test(t, func(t *testing.T) { t.Logf("%v: %+v", c, refill(t, mixedTimes(5000, c[0], c[1]), 500)) })
	}
}
