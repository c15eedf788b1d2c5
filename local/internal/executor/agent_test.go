package executor_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/internal/executor"
	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
	"github.com/substorm-dev/substorm/thermos"
)

// strays is a document whose processes hide as well as they can. Each adds its id
// to the file pids, and there are count in all.
func strays(t *testing.T) (data string, count int) {
	stray := `bash -c 'trap "" TERM HUP; echo $$ >> "$0"; exec sleep 600' "$pids" >/dev/null 2>&1`
	ways := []string{stray + " &", "set -m; " + stray + " & set +m"}
	if hasSetsid() {
		ways = append(ways, "setsid "+stray+" &", `(cd /; setsid env -i PATH="$PATH" `+stray+` &)`)
	}
	spawn := strings.Join(ways, "\n")
	return document(t, checked(thermos.HealthCheck{Shell: "pids=$PWD/sandbox/pids; echo $$ >> $pids\n" + spawn + "\nexec sleep 600"}),
		shell("pids=$PWD/pids; echo $$ >> $pids\n"+spawn+"\n"+await("done"))), 2 * (len(ways) + 1)
}

func (l *launched) awaitPIDs(count int) (pids []string) {
	eventually(l.t, "all processes are up", func() bool {
		pids = strings.Fields(l.file("pids"))
		return len(pids) == count
	})
	if n := len(living(l.t, pids)); n != count {
		l.t.Fatalf("only %d of %d processes live", n, count)
	}
	return pids
}

// living leaves out zombies, which only wait for init to collect them.
func living(t testing.TB, pids []string) (alive []string) {
	for _, pid := range pids {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if runtime.GOOS != "linux" {
			stat, err = exec.Command("ps", "-o", "state=", "-p", pid).Output()
		}
		state := strings.TrimSpace(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if _, bad := strconv.Atoi(pid); bad != nil {
			t.Fatal(bad)
		}
		if err == nil && state != "" && state[0] != 'Z' && state[0] != 'X' {
			alive = append(alive, pid)
		}
	}
	return alive
}

func TestEverythingOfATaskEndsWithIt(t *testing.T) {
	t.Parallel()
	data, count := strays(t)
	a := newAgent(t, fast)
	bystander := a.launch(t, executor.Task{ID: "bystander", Data: data})
	bystanders := bystander.awaitPIDs(count)

	for name, end := range map[string]func(*launched){
		"finished": func(task *launched) { task.touch("done"); task.wantEnd(finished) },
		"killed":   func(task *launched) { task.kill(); task.wantEnd(killed) },
	} {
		task := a.launch(t, executor.Task{ID: name, Data: data})
		pids := task.awaitPIDs(count)
		end(task)
		if alive := living(t, pids); alive != nil {
			t.Errorf("%s: %v are alive at the last status", name, alive)
		}
	}

	destroyed := a.launch(t, executor.Task{ID: "destroyed", Data: data})
	pids := destroyed.awaitPIDs(count)
	destroyed.until(executor.Starting)
	a.Destroy("destroyed")
	eventually(t, "the destroyed task is gone", func() bool { return living(t, pids) == nil })

	if alive := living(t, bystanders); len(alive) != count {
		t.Errorf("of another task's %v, only %v are left", bystanders, alive)
	}
	bystander.until(executor.Starting)
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	if alive := living(t, bystanders); alive != nil {
		t.Errorf("%v are alive after Close", alive)
	}
	if n := len(destroyed.reports) + len(bystander.reports); n > 0 {
		t.Errorf("%d statuses after Destroy and Close", n)
	}
}

const hostVariable = "SUBSTORM_TEST_HOST_DIR"

func TestNoProcessOutlivesAHostKilledWithSIGKILL(t *testing.T) {
	data, count := strays(t)
	if dir := os.Getenv(hostVariable); dir != "" {
		a, err := executor.New(executor.Config{WorkDir: dir})
		if err != nil {
			t.Fatal(err)
		}
		agent{a, dir}.launch(t, executor.Task{Data: data})
		_, err = io.Copy(io.Discard, os.Stdin) // ends if the test that started this host is aborted
		t.Fatal("the host was not killed", errors.Join(err, a.Close()))
	}
	t.Parallel()
	bystanders := launch(t, fast, data).awaitPIDs(count)

	workDir := t.TempDir()
	host := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	host.Env, host.SysProcAttr = append(os.Environ(), hostVariable+"="+workDir), &syscall.SysProcAttr{Setpgid: true}
	_, err := host.StdinPipe()
	if err := errors.Join(err, host.Start()); err != nil {
		t.Fatal(err)
	}
	dir, _ := checkpoint.For(workDir, "task")
	pids := (&launched{t: t, dir: dir}).awaitPIDs(count)

	if err := syscall.Kill(-host.Process.Pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if err := host.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("the host ended with %v", err)
	}
	eventually(t, "the dead host's processes are gone", func() bool { return living(t, pids) == nil })
	if alive := living(t, bystanders); len(alive) != count {
		t.Errorf("of another agent's %v, only %v are left", bystanders, alive)
	}
}

func TestAnOrphanGetsSIGTERMWhenTheTaskEnds(t *testing.T) {
	needSetsid(t)
	t.Parallel()
	launch(t, fast, document(t, func(e *thermos.Executor) { e.Task.FinalizationWait = time.Hour },
		shell(`setsid bash -c "trap ': > term; exit' TERM; : > ready; sleep 600 & wait" & `+await("ready")),
		final(await("term")))).wantEnd(finished)
}

func TestCallsNeverWaitForAReport(t *testing.T) {
	t.Parallel()
	a := newAgent(t, fast)
	var mu sync.Mutex
	reports := make(chan executor.Status, 3)
	dir, _ := checkpoint.For(a.workDir, "task")
	task := &launched{t: t, dir: dir, reports: reports}

	mu.Lock()
	a.Launch(executor.Task{ID: "task", Data: document(t, nil, shell("echo ready > trace; exec sleep 600"), final("echo final >> trace"))},
		func(s executor.Status) { mu.Lock(); defer mu.Unlock(); reports <- s })
	task.awaitTrace("ready")
	a.Kill("task")
	a.Kill("unknown")
	a.Destroy("unknown")
	task.awaitTrace("final")
	mu.Unlock()
	task.wantEnd(killed)
}

func TestAnIDMustNameANewDirectory(t *testing.T) {
	t.Parallel()
	a, data := newAgent(t, fast), document(t, nil, shell("echo run >> trace; "+await("done")))
	first := a.launch(t, executor.Task{ID: "task", Data: data})
	first.awaitTrace("run")
	for _, id := range []string{"task", "..", "a/b", strings.Repeat("x", 300)} {
		if task := a.launch(t, executor.Task{ID: id, Data: data}); task.end().State == executor.Finished || len(task.statuses) != 1 {
			t.Errorf("%s: got %v", id, task.statuses)
		}
	}
	first.touch("done")
	first.wantEnd(finished)
	a.launch(t, executor.Task{ID: "task", Data: data}).end()
	first.wantFile("trace", "run\n")
}

func TestConfigIsChecked(t *testing.T) {
	for _, config := range []executor.Config{{}, {WorkDir: os.DevNull}, {WorkDir: t.TempDir(), Timing: executor.Timing{Second: -1}}} {
		if a, err := executor.New(config); err == nil {
			t.Errorf("%+v: %v", config, errors.Join(errors.New("accepted"), a.Close()))
		}
	}
}

func TestHundredsOfTasksAtOnce(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	a := newAgent(t, executor.Timing{})
	data := document(t, nil, shell("exec sleep 600"))
	var tasks []*launched
	for i := range 300 {
		tasks = append(tasks, a.launch(t, executor.Task{ID: fmt.Sprint(i), Data: data, RAM: thermos.GiB}))
	}
	for _, task := range tasks {
		task.until(executor.Running)
	}
	for _, task := range tasks {
		task.kill()
	}
	for _, task := range tasks {
		task.wantEnd(killed)
	}
}

func BenchmarkTrue(b *testing.B) {
	b.Run("bash alone", func(b *testing.B) {
		for b.Loop() {
			if err := exec.Command("/bin/bash", "-c", "true").Run(); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("task", func(b *testing.B) {
		a, data := newAgent(b, executor.Timing{}), document(b, nil, shell("true"))
		for i := 0; b.Loop(); i++ {
			a.launch(b, executor.Task{ID: fmt.Sprint(i), Data: data}).wantEnd(finished)
		}
	})
}
