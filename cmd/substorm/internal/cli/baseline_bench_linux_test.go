package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/substorm-dev/substorm/internal/testkit/firstrelease"
)

// rivals are today's command and the first release's, each with its own state directory. Today's
// is built too, since the test binary takes longer to start.
type rivals struct {
	*machine
	b        *testing.B
	programs map[string]string
}

func rivalsOf(b *testing.B) rivals {
	patience = 30 * time.Minute
	m := machineOf(b)
	m.env = append(m.env, "SUBSTORM_POLL_INTERVAL=")
	today := filepath.Join(b.TempDir(), "substorm")
	m.must(exec.Command("go", "build", "-o", today, "../..").Run())
	return rivals{m, b, map[string]string{"today": today, "first": firstrelease.Command(b)}}
}

func (r rivals) launch(which string, args ...string) *process {
	return r.startCommand(exec.Command(r.programs[which], append(args, "--state-dir", which)...))
}

// compare runs a command with both in turn, and reports the median processor times.
func (r rivals) compare(name string, rounds int, run func(which string) time.Duration) {
	var first, today []time.Duration
	for range rounds {
		first, today = append(first, run("first")), append(today, run("today"))
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[rounds/2].Seconds() * 1000
	}
	r.b.ReportMetric(median(first), name+"-first-cpu-ms")
	r.b.ReportMetric(median(today), name+"-cpu-ms")
	r.b.ReportMetric(median(first)/median(today), name+"-times-less")
}

func (r rivals) timed(args ...string) func(string) time.Duration {
	return func(which string) time.Duration {
		state := r.launch(which, args...).exits(0).cmd.ProcessState
		return state.UserTime() + state.SystemTime()
	}
}

// writeSmall writes a file with the Frameworks of one task that are numbered from first.
func (r rivals) writeSmall(first, n int, execution string) (file string) {
	var text strings.Builder
	for i := first; i < first+n; i++ {
		fmt.Fprintf(&text, `---
apiVersion: substorm/v1
kind: Framework
metadata: {name: job%d, labels: {team: team%d}}
spec:
  executionType: %s
  taskRoles:
  - name: w
    taskNumber: 1
    task:
      command: echo %[1]d
      env: {SEED: "%[1]d"}
      resources: {cpu: 0.1, memory: 64Mi, disk: 64Mi}
`, i, i%7, execution)
	}
	r.write("small.yaml", text.String())
	return "small.yaml"
}

// fill has a controller bring some small Frameworks to a state, and ends it.
func (r rivals) fill(which string, n int, execution, state string) {
	const perFile = 1000
	c := r.cluster("--simulate", "--agents", "2000")
	for first := 0; first < n; first += perFile {
		r.launch(which, "submit", r.writeSmall(first, perFile, execution), "--cluster", c.url).exits(0)
	}
	serve := r.launch(which, "serve", "--cluster", c.url, "--log-level", "warn")
	r.until("the Frameworks to be "+state, func() bool {
		time.Sleep(time.Duration(n) * time.Millisecond) // or these lists would take most of the time
		return strings.Count(r.launch(which, "list", "--state", state).exits(0).output(), "\ndefault ") == n
	})
	serve.signal(syscall.SIGTERM)
	<-serve.done
}

// BenchmarkRead times the start of the command, and its reading of files. Give this and the others here -benchtime 1x.
func BenchmarkRead(b *testing.B) {
	r := rivalsOf(b)
	for b.Loop() {
		r.compare("validate-1", 31, r.timed("validate", r.writeSmall(0, 1, "Start")))
		file := r.writeSmall(0, 1000, "Start")
		r.compare("validate-1000", 3, r.timed("validate", file))
		r.compare("render-1000", 1, r.timed("render", file))
	}
}

// BenchmarkList lists 10,000 running Frameworks. Today's command has an upgraded copy of the first release's state.
func BenchmarkList(b *testing.B) {
	r := rivalsOf(b)
	r.fill("first", 10_000, "Start", "Running")
	r.must(os.CopyFS(filepath.Join(r.dir, "today"), os.DirFS(filepath.Join(r.dir, "first"))))
	r.must(os.Chmod(filepath.Join(r.dir, "today"), 0o700))
	r.launch("today", "list").exits(0)
	for b.Loop() {
		r.compare("list", 7, r.timed("list"))
	}
}

// BenchmarkGC removes finished Frameworks. The first release has no gc, so the baseline is a tenth of them.
func BenchmarkGC(b *testing.B) {
	r := rivalsOf(b)
	for b.Loop() {
		for _, n := range []int{1000, 10_000} {
			r.must(os.RemoveAll(filepath.Join(r.dir, "today")))
			r.fill("today", n, "Stop", "Stopped")
			b.ReportMetric(r.timed("gc", "--all")("today").Seconds()*1000, fmt.Sprintf("gc-%d-cpu-ms", n))
		}
	}
}

// BenchmarkTrueTasks runs 300 tasks of true on the embedded scheduler, and counts every process that they start.
func BenchmarkTrueTasks(b *testing.B) {
	r := rivalsOf(b)
	file := r.spec("true", 300, "true")
	// The guards are orphans, whose time would otherwise go to init.
	r.must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { r.must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()
	for b.Loop() {
		r.compare("run", 3, func(which string) time.Duration {
			r.must(os.RemoveAll(filepath.Join(r.dir, which)))
			return r.timed("run", file)(which) + reapOrphans()
		})
	}
}

// reapOrphans waits until this process has no children, and returns their processor time.
func reapOrphans() (used time.Duration) {
	for {
		var usage syscall.Rusage
		if _, err := syscall.Wait4(-1, nil, 0, &usage); err == syscall.ECHILD {
			return used
		}
		used += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
}
