package bench

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/cputime"
	"github.com/substorm-dev/substorm/internal/testkit/firstrelease"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

var shrink = flag.Int("shrink", 1, "divide the numbers of tasks and Frameworks under a controller process by this")

// launched is a scheduler on which a controller process has seen all its tasks running.
type launched struct {
	cluster
	controller *child
	state      string
}

func launch(b *testing.B, frameworks, tasksEach int) *launched {
	return launchOn(b, filepath.Join(b.TempDir(), "state.db"), frameworks, tasksEach)
}

func launchOn(b *testing.B, state string, frameworks, tasksEach int) *launched {
	return launchWith(cluster{TB: b}, state, frameworks, tasksEach)
}

func launchWith(c cluster, state string, frameworks, tasksEach int) *launched {
	l := &launched{cluster: c, state: state}
	l.scheduler, l.client = localtest.New(c.TB, roomy)
	l.controller = l.start(order{State: l.state, Frameworks: frameworks, TasksEach: tasksEach})
	l.controller.next()
	return l
}

func wholeLife(b *testing.B, frameworks, tasksEach int) usage {
	return launch(b, frameworks, tasksEach).finish()
}

// finish fails one task in a hundred, lets the others and then the retries finish, and returns what the controller used.
func (l *launched) finish() usage {
	tasks := l.tasks(activeTasks)
	for i := range tasks {
		status := realis.StatusFinished
		if i%100 == 0 {
			status = realis.StatusFailed
		}
		l.end(&tasks[i], status)
	}
	for retries := len(tasks) / 100; retries > 0; time.Sleep(100 * time.Millisecond) {
		for _, task := range l.tasks(realis.Query{Role: auroraRole, Statuses: []realis.Status{realis.StatusRunning}}) {
			l.end(&task, realis.StatusFinished)
			retries--
		}
	}
	used := l.controller.last()
	must(l, l.scheduler.Close())
	return used
}

// tenfold reports on some work, and on how it compares with a tenth of it.
func tenfold(b *testing.B, work func(divisor int) usage) (whole usage) {
	var tenth usage
	for b.Loop() {
		tenth, whole = work(10**shrink), work(*shrink)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(whole.Elapsed.Seconds(), "s")
	b.ReportMetric(whole.CPU.Seconds(), "cpu-s")
	b.ReportMetric(float64(whole.PeakBytes)/1e6, "peak-MB")
	b.ReportMetric(float64(whole.Elapsed)/float64(tenth.Elapsed), "time/tenth")
	b.ReportMetric(float64(whole.CPU)/float64(tenth.CPU), "cpu/tenth")
	b.ReportMetric(float64(whole.PeakBytes)/float64(tenth.PeakBytes), "memory/tenth")
	return whole
}

// BenchmarkTasks also gives the work to the controller process that this package had in the first release.
// Long tasks run until the controller has compared their ids, for which it reads them all in one reply.
func BenchmarkTasks(b *testing.B) {
	earlier := firstrelease.Tests(b, "./framework/internal/bench")
	b.Run("short", func(b *testing.B) { compareTasks(b, earlier, 0) })
	b.Run("long", func(b *testing.B) { compareTasks(b, earlier, 65*time.Second) })
}

func compareTasks(b *testing.B, earlierProgram string, runTime time.Duration) {
	life := func(program string, divisor int) usage {
		l := launchWith(cluster{TB: b, program: program}, filepath.Join(b.TempDir(), "state.db"), 1, 100_000/divisor)
		time.Sleep(runTime)
		return l.finish()
	}
	first := life(earlierProgram, *shrink)
	whole := tenfold(b, func(divisor int) usage { return life("", divisor) })
	b.ReportMetric(first.CPU.Seconds(), "first-cpu-s")
	b.ReportMetric(float64(first.PeakBytes)/1e6, "first-peak-MB")
	b.ReportMetric(float64(whole.CPU)/float64(first.CPU), "cpu/first")
	b.ReportMetric(float64(whole.PeakBytes)/float64(first.PeakBytes), "memory/first")
}

func BenchmarkFrameworks(b *testing.B) {
	tenfold(b, func(divisor int) usage { return wholeLife(b, 100_000/divisor, 1) })
}

// BenchmarkRestart times a new process up to when it has stored the end of the task that it reads last.
func BenchmarkRestart(b *testing.B) {
	b.Run("one-framework", func(b *testing.B) { restart(b, 1, 100_000 / *shrink, 0) })
	b.Run("many-frameworks", func(b *testing.B) { restart(b, 10_000 / *shrink, 1, 50_000 / *shrink) })
}

func restart(b *testing.B, frameworks, tasks, endedJobs int) {
	var read, restart usage
	for b.Loop() {
		l := launch(b, frameworks, tasks)
		l.controller.kill()
		all, last := l.tasks(activeTasks), "default/"+batch(frameworks-1, 0).Metadata.Name
		l.addEndedJobs(endedJobs)
		isLast := func(t realis.TaskState) bool { return t.Label("substorm.framework") == last && indexOf(&t) == tasks-1 }
		l.end(&all[slices.IndexFunc(all, isLast)], realis.StatusFinished)
		read, restart = l.withScheduler(order{Read: true}), l.withScheduler(order{State: l.state, Restart: true, Frameworks: frameworks})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(read.Elapsed.Seconds(), "read-s")
	b.ReportMetric(restart.Elapsed.Seconds(), "restart-s")
	b.ReportMetric(float64(restart.Elapsed)/float64(read.Elapsed), "time/read")
	b.ReportMetric(restart.CPU.Seconds(), "restart-cpu-s")
	b.ReportMetric(float64(restart.CPU)/float64(read.CPU), "cpu/read")
}

// withScheduler runs a controller process, and adds the scheduler's processor time to its own.
func (l *launched) withScheduler(o order) usage {
	runtime.GC()
	before := cputime.Used()
	used := l.start(o).last()
	used.CPU += cputime.Used() - before
	return used
}

func indexOf(t *realis.TaskState) int {
	first, _, _ := strings.Cut(t.Label("substorm.indices"), "-")
	n, _ := strconv.Atoi(first) // every job of a Framework has it
	return n + t.Instance
}

// BenchmarkRetryLatency fails tasks at random moments over more than a minute, so that a poll by ids comes among the polls.
func BenchmarkRetryLatency(b *testing.B) {
	const tasks, failures, span, pollInterval = 10_000, 400, 62 * time.Second, time.Second
	var waits []time.Duration
	for b.Loop() {
		l := launch(b, 1, tasks)
		random, all, failedAt := rand.New(rand.NewPCG(1, 1)), l.tasks(activeTasks), map[int]time.Time{}
		for _, i := range random.Perm(tasks)[:failures] {
			time.Sleep(time.Duration(random.Int64N(int64(2 * span / failures))))
			failedAt[indexOf(&all[i])] = time.Now()
			l.end(&all[i], realis.StatusFailed)
		}
		for len(l.tasks(activeTasks)) < tasks {
			time.Sleep(2 * pollInterval)
		}
		l.controller.kill()
		backoff := l.backoffs()
		for _, task := range l.tasks(activeTasks) {
			if at, failed := failedAt[indexOf(&task)]; failed {
				waits = append(waits, task.Events[0].Time.Sub(at)-backoff[indexOf(&task)])
			}
		}
	}
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(pollInterval.Milliseconds()), "interval-ms")
	b.ReportMetric(float64(waits[len(waits)/2].Milliseconds()), "p50-ms")
	b.ReportMetric(float64(waits[len(waits)*99/100].Milliseconds()), "p99-ms")
}

// backoffs returns, by task index, the wait that each retry was given.
func (l *launched) backoffs() map[int]time.Duration {
	state, err := sqlstore.Open(l.state)
	must(l, err)
	defer func() { must(l, state.Close()) }()
	reader, err := framework.New(framework.Config{Store: state})
	must(l, err)
	history, err := reader.History(l.Context(), "batch-0")
	must(l, err)
	waits := map[int]time.Duration{}
	for _, ended := range history.Tasks {
		waits[ended.Index] = time.Duration(ended.RetryPolicyStatus.RetryDelaySec * float64(time.Second))
	}
	return waits
}
