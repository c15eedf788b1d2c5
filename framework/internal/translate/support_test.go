//go:build unix

package translate_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// TestMain runs more tests at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "24"); err != nil {
		panic(err)
	}
	m.Run()
}

func start(t *testing.T, task spec.Task) *running {
	t.Helper()
	return startJob(t, jobOf(t, frameworkOf(t, task), firstLaunch, translate.Site{}))
}

func sh(name, script string) spec.Process {
	return spec.Process{Name: name, Command: spec.Shell(script), MinDuration: new(0)}
}

func daemon(p spec.Process) spec.Process    { p.Daemon = true; return p }
func ephemeral(p spec.Process) spec.Process { p.Ephemeral = true; return p }
func final(p spec.Process) spec.Process     { p.Final = true; return p }

func allowing(failures int, p spec.Process) spec.Process { p.MaxFailures = &failures; return p }

// after is bash that waits for a file.
func after(name string) string { return "until [ -e " + name + " ]; do sleep .05; done; " }

func (r *running) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s; the last event is %+v", what, r.task().LastEvent())
		}
	}
}

// read returns a file of the sandbox, or "" if there is none.
func (r *running) read(path string) string {
	content, _ := os.ReadFile(filepath.Join(r.sandbox, path))
	return string(content)
}

func (r *running) touch(path string) {
	r.t.Helper()
	if err := os.WriteFile(filepath.Join(r.sandbox, path), nil, 0o644); err != nil {
		r.t.Fatal(err)
	}
}

func (r *running) await(path, text string) {
	r.t.Helper()
	r.until(path+" has "+text, func() bool { return strings.Contains(r.read(path), text) })
}

func (r *running) expect(path, want string) {
	r.t.Helper()
	if got := r.read(path); got != want {
		r.t.Errorf("%s has %q, want %q", path, got, want)
	}
}

// reaches waits for a status, and fails the test if the task ends in another.
func (r *running) reaches(want realis.Status) realis.TaskEvent {
	r.t.Helper()
	stops := []realis.Status{want, realis.StatusFinished, realis.StatusFailed, realis.StatusKilled, realis.StatusLost}
	r.until("the task is "+string(want), func() bool { return slices.Contains(stops, r.task().Status) })
	event := r.task().LastEvent()
	if event.Status != want {
		got, _ := report.Parse(event.Message)
		r.t.Fatalf("the task is %s, want %s: %.100s: %+v", event.Status, want, event.Message, got)
	}
	return event
}

func (r *running) succeeds() *running {
	r.t.Helper()
	r.reaches(realis.StatusFinished)
	return r
}

// fails returns the report that reached the scheduler, with the tail that the sandbox adds.
func (r *running) fails() report.Report {
	r.t.Helper()
	message := r.reaches(realis.StatusFailed).Message
	got, ok := report.Parse(message)
	if !ok {
		r.t.Fatalf("no report in %q", message)
	}
	whole := report.ParseFile([]byte(r.read(report.File)))
	if whole == nil {
		return got
	}
	if got.LogTail == "" {
		got.LogTail = whole.LogTail
	}
	if got != *whole {
		r.t.Errorf("the scheduler has %+v, and the sandbox %+v", got, whole)
	}
	return got
}

func (r *running) failsWith(code int, tail string) {
	r.t.Helper()
	if got := r.fails(); got.ExitCode != code || !strings.Contains(got.LogTail, tail) {
		r.t.Errorf("got %+v, want code %d and %q in the tail", got, code, tail)
	}
}

// awaitEndOf waits for the end of the process whose id is in a file.
func (r *running) awaitEndOf(pidFile string) {
	r.t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(r.read(pidFile)))
	if err != nil {
		r.t.Fatal(err)
	}
	r.until("the process has gone", func() bool {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	})
}

// environment reads the output of env -0.
func environment(output string) map[string]string {
	variables := map[string]string{}
	for entry := range strings.SplitSeq(output, "\x00") {
		if name, value, ok := strings.Cut(entry, "="); ok {
			variables[name] = value
		}
	}
	return variables
}
