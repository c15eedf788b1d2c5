package cli_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func (m *machine) wantCode(name string, want int) {
	m.Helper()
	if outcome := m.status(name).AttemptStatus.CompletionStatus; outcome == nil || outcome.Code != want {
		m.Fatalf("%s has the outcome %+v, want code %d", name, outcome, want)
	}
}

// isAlive takes a zombie for dead, since not every container has an init that reaps.
func isAlive(pid string) bool {
	n, err := strconv.Atoi(pid)
	stat, _ := os.ReadFile("/proc/" + pid + "/stat") // only Linux has it
	return err == nil && syscall.Kill(n, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func TestAnInterruptionStopsTheTasksCleanly(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			m := newMachine(t)
			cmd := exec.Command("substorm", "run", m.spec("job", 1, `trap 'sleep 0.2; echo saved; exit' TERM; echo up; sleep 600 & wait`))
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			run := m.startCommand(cmd)
			run.says(`\| up`)
			m.must(syscall.Kill(-cmd.Process.Pid, signal)) // a terminal signals the whole group
			run.exits(130).says(`(?s)\| saved\n.*job was stopped`)
			m.wantCode("job", spec.CodeStopped)
		})
	}
}

func TestTwoSignalsAtOnceAreOneInterruption(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	run := m.start("run", m.spec("job", 1, `trap 'sleep 0.2; echo saved; exit' TERM; echo up; sleep 600 & wait`))
	run.says(`\| up`)
	// The pause makes them arrive together, however busy the machine is.
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGCONT} {
		run.signal(signal)
	}
	run.exits(130).says(`(?s)\| saved\n.*job was stopped`)
}

func TestASecondInterruptionLeavesAtOnce(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	c := m.cluster()
	file := m.spec("job", 1, `trap 'echo deaf' TERM; `+untilReleased)
	run := m.start("run", file, "--cluster", c.url)
	run.says(`\| up`)
	run.signal(syscall.SIGINT)
	run.says(`\| deaf`)
	m.until("a Ctrl-C to come late enough to count", func() bool {
		_ = run.cmd.Process.Signal(syscall.SIGINT) // it may have ended
		return run.ended()
	})
	run.exits(130).says(`1 task may still be running on http.*'substorm stop job'`)
	c.wantTasks(1, 1)

	// The next run must not inherit the stop.
	again := m.start("run", file)
	again.says(`waiting for the tasks of its last run`)
	m.write("release", "")
	again.exits(0)
	c.wantTasks(2, 0)
}

func TestAHangUpLeavesTheWorkOnACluster(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	c := m.cluster()
	file := m.spec("job", 2, untilReleased)
	run := m.start("run", file, "--cluster", c.url)
	run.says(`(?s)\| up.*\| up`)
	run.signal(syscall.SIGHUP)
	run.exits(130).says(`leaving 2 tasks on http`)
	c.wantTasks(2, 2)

	wait := m.start("wait", "job")
	wait.says(`no live controller`)
	wait.signal(syscall.SIGINT)
	wait.exits(130)

	again := m.start("run", file)
	again.says(`taking up 2 tasks on http`)
	m.write("release", "")
	again.exits(0)
	c.wantTasks(2, 0)
}

func TestNohupIsHonoured(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	run := m.startCommand(exec.Command("nohup", "substorm", "run", m.spec("job", 1, untilReleased)))
	run.says(`\| up`)
	run.signal(syscall.SIGHUP)
	m.write("release", "")
	run.exits(0)
}

func TestAClosedPipeLeavesTheWorkAndStopEndsIt(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	c := m.cluster()
	reader, writer, err := os.Pipe()
	m.must(err)
	cmd := exec.Command("substorm", "run", m.spec("job", 1, `while sleep 0.1; do echo tick; done`), "--cluster", c.url)
	cmd.Stdout = writer
	run := m.startCommand(cmd)
	m.must(writer.Close())
	for lines := bufio.NewScanner(reader); lines.Scan(); {
		if strings.HasSuffix(lines.Text(), "tick") {
			break
		}
	}
	m.must(reader.Close())
	run.exits(130)
	c.wantTasks(1, 1)

	m.start("stop", "job").exits(0).says(`(?s)no live controller.*job stopped`)
	c.wantTasks(1, 0)
}

func TestDeleteWithoutWaitingStillSendsTheKills(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	c := m.cluster()
	run := m.start("run", m.spec("job", 1, `trap 'echo term >>"$DIR/signals"' TERM; `+untilReleased), "--cluster", c.url)
	run.says(`\| up`)
	run.kill()
	m.start("delete", "job", "--no-wait").exits(0).says(`job is to be deleted`)
	m.until("the task to get SIGTERM", func() bool { return len(m.words("signals")) > 0 })
	m.write("release", "")
	m.start("delete", "job").exits(0).says(`job deleted`)
	m.start("status", "job").exits(2)
	c.wantTasks(1, 0)
}

func TestTwoRunsShareAStateDirectory(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	one, two := m.start("run", m.spec("one", 1, untilReleased)), m.start("run", m.spec("two", 1, untilReleased))
	one.says(`\| up`)
	two.says(`\| up`)
	m.start("run", "one.json").exits(2).says(`another controller is driving it: process \d+`)
	m.start("logs", "one").exits(0).says(`^w\[0\] \| up$`)
	m.start("stop", "two").exits(0)
	two.exits(1).says(`two was stopped`)
	m.write("release", "")
	one.exits(0)
}

func TestNoProcessOutlivesAKilledRun(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	file := m.spec("job", 2, `sleep 600 & echo $! >>"$DIR/starts"; `+untilReleased)
	run := m.start("run", file)
	run.says(`(?s)\| up.*\| up`)
	pids := m.words("starts")
	if len(pids) != 4 || !isAlive(pids[0]) {
		t.Fatalf("the tasks' processes are %v, want four that are alive", pids)
	}
	run.kill()
	for _, pid := range pids {
		m.until("process "+pid+" to end", func() bool { return !isAlive(pid) })
	}

	m.write("release", "")
	m.start("run", file).exits(0).says(`(?s)taking up 2 tasks.*code -1001.*2 succeeded, after 2 retries`)
}

// A deadline goes by the time of a task's end, and by whether a task is still running once it has passed.
func TestATaskThatEndsWhileItsSchedulerIsStoppedKeepsItsTime(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	c := m.cluster()
	run := m.start("run", m.spec("job", 1, untilReleased), "--cluster", c.url)
	run.says(`\| up`)
	c.signal(syscall.SIGSTOP)
	m.write("release", "")
	m.until("the task to end", func() bool {
		ended, _ := filepath.Glob(filepath.Join(m.dir, "state/sandboxes/tasks/*/.substorm/ok.main"))
		return len(ended) > 0
	})
	ended := time.Now()
	time.Sleep(1100 * time.Millisecond) // a shorter stop is not told from a busy machine
	c.signal(syscall.SIGCONT)
	run.exits(0)
	if got := m.status("job").AttemptStatus.TaskRole("w").TaskStatuses[0].AttemptStatus.CompletionTime; got.After(ended) {
		t.Errorf("the task's end is dated %v after it", got.Sub(ended))
	}
}

func TestStatusSaysThatItsControllerIsStopped(t *testing.T) {
	slow.Test(t)
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells")
	}
	m := newMachine(t)
	run := m.start("run", m.spec("job", 1, untilReleased), "--poll-interval", "500ms")
	run.says(`w: 1 running`)
	run.signal(syscall.SIGSTOP)
	m.until("list to say so", func() bool { return strings.Contains(m.start("list").exits(0).output(), " stopped ") })
	m.start("status", "job").exits(0).says(`its controller, process \d+ on \S+, is stopped`)
}
