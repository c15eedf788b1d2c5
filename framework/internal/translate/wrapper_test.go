//go:build unix

package translate_test

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func TestExitCodeReachesTheScheduler(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for ending, code := range map[string]int{
		"exit 1": 1, "exit 200": 200, "exit 201": 201, "exit 210": 210, "exit 255": 255,
		"ulimit -c 0; kill -SEGV $$": 139, "kill -KILL $$": 137, "kill -TERM 0": 143,
		"rm -r .substorm; exit 3": 3, "cd /; exit 4": 4,
	} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			t.Parallel()
			before := time.Now().Truncate(time.Second)
			r := start(t, spec.Task{Command: spec.Shell("echo ran >>trace; " + ending)})
			got := r.fails()
			if got.Unhealthy || got.ExitCode != code || got.Process != spec.MainProcess || got.LogTail != "" {
				t.Errorf("%s gave %+v", ending, got)
			}
			if got.Time.Before(before) || got.Time.After(time.Now()) {
				t.Errorf("it ended at %v, but started at %v", got.Time, before)
			}
			r.expect("trace", "ran\n")
		})
	}
}

// A busy machine can hold the wrapper up just after it has started the command. This one waits there for its end.
func TestBashAddsNothingToTheLogOfAQuickCrash(t *testing.T) {
	t.Parallel()
	job := jobOf(t, frameworkOf(t, spec.Task{Command: spec.Shell("ulimit -c 0; kill -SEGV $$")}), firstLaunch, translate.Site{})
	before, after, found := strings.Cut(job.Task.Executor.Data, "_group=$!;")
	if !found {
		t.Fatal("the wrapper starts its command in another way now")
	}
	job.Task.Executor.Data = before + "_group=$!; while kill -0 $_pid 2>/dev/null; do sleep .05; done;" + after
	if got := startJob(t, job).fails(); got.ExitCode != 139 || got.LogTail != "" {
		t.Errorf("got %+v", got)
	}
}

func TestMissingProgram(t *testing.T) {
	t.Parallel()
	start(t, spec.Task{Command: spec.Exec("no-such-program")}).failsWith(127, "no-such-program")
}

func TestAKilledWrapperCountsAsAFailure(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const script = `echo ran >>trace; [ -e once ] || { : >once; kill -KILL $PPID; sleep 600; }`
	r := start(t, spec.Task{Processes: []spec.Process{sh("main", script)}})
	r.failsWith(137, "its wrapper was killed")
	r.expect("trace", "ran\n")
	start(t, spec.Task{Processes: []spec.Process{allowing(2, sh("main", script))}}).succeeds().expect("trace", "ran\nran\n")
}

func TestLogTail(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for name, c := range map[string]struct {
		script, want string
		hide         bool
	}{
		"has both streams":   {script: "echo err >&2; printf out", want: "out\nerr\n"},
		"or else stdout":     {script: "echo out", want: "out\n"},
		"carries any bytes":  {script: `printf 'é\0\377 with output \47{{x}}'`, want: "é\x00\uFFFD with output '{{x}}"},
		"is the last 512":    {script: "printf '%01000d' 1", want: strings.Repeat("0", 511) + "1"},
		"can be turned off ": {script: "echo out; echo err >&2", hide: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := start(t, spec.Task{Command: spec.Shell(c.script + "; exit 7"), HideLogTail: c.hide}).fails()
			if got.ExitCode != 7 || got.LogTail != c.want {
				t.Errorf("got code %d and %q, want 7 and %q", got.ExitCode, got.LogTail, c.want)
			}
		})
	}
}

func TestProcesses(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const count = `echo >>runs; n=$(($(wc -l <runs))); `
	for name, c := range map[string]struct {
		processes []spec.Process
		order     [][]string
		trace     string
		// failure is the process, code and tail that fail the task, if any do.
		failure string
	}{
		"run in list order, and so do final ones": {
			processes: []spec.Process{
				final(sh("y", "sleep .1; printf y >>trace")), sh("a", "sleep .1; printf a >>trace"), sh("b", "printf b >>trace"), final(sh("z", "printf z >>trace")),
			},
			trace: "abyz",
		},
		"run together with an empty order": {
			processes: []spec.Process{sh("a", after("trace")+"printf a >>trace"), sh("b", "printf b >b; mv b trace")},
			order:     [][]string{}, trace: "ba",
		},
		"follow the given order": {
			processes: []spec.Process{sh("a", "printf a >>trace"), sh("b", "sleep .1; printf b >>trace")},
			order:     [][]string{{"b", "a"}, {"a"}}, trace: "ba",
		},
		"stop at a failure, but for final ones": {
			processes: []spec.Process{sh("a", "exit 9"), sh("b", "printf b >>trace"), final(sh("z", "printf z >>trace; exit 2"))},
			trace:     "z", failure: "a 9 ",
		},
		"report the last allowed failure": {
			processes: []spec.Process{allowing(11, sh("a", count+"printf x >>trace; printf $n; exit $n"))},
			trace:     "xxxxxxxxxxx", failure: "a 11 11",
		},
		"may succeed after failing": {
			processes: []spec.Process{allowing(3, sh("a", count+"printf $n >>trace; [ $n = 3 ] || kill -KILL $$"))},
			trace:     "123",
		},
		"that are daemons start at once and run again": {
			processes: []spec.Process{sh("a", "sleep 600"), daemon(sh("d", count+"printf $n >>trace; [ $n != 3 ] || exit 5"))},
			trace:     "123", failure: "d 5 ",
		},
		"that are ephemeral neither fail nor hold the task": {
			processes: []spec.Process{
				sh("a", after("one")+after("two")+"sleep .3; printf a >>trace"),
				ephemeral(sh("bad", ": >one; exit 1")),
				ephemeral(sh("long", "trap 'printf t >>trace; exit' TERM; : >two; sleep 600 & wait")),
			},
			trace: "at",
		},
		"that are final fail a task that had succeeded": {
			processes: []spec.Process{sh("a", "true"), allowing(2, final(sh("z", "printf z >>trace; exit 3")))},
			trace:     "zz", failure: "z 3 ",
		},
		"report the first failure, not those that it causes": {
			processes: []spec.Process{sh("a", "trap 'exit 2' TERM; : >up; sleep 600 & wait"), sh("b", after("up")+"exit 210")},
			order:     [][]string{}, failure: "b 210 ",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, spec.Task{Processes: c.processes, Order: c.order})
			if c.failure == "" {
				r.succeeds()
			} else if got := r.fails(); fmt.Sprint(got.Process, " ", got.ExitCode, " ", got.LogTail) != c.failure {
				t.Errorf("got %+v, want %q", got, c.failure)
			}
			r.expect("trace", c.trace)
		})
	}
}

func TestKillReachesTheWholeGroupAndWaitsForIt(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	child := `trap 'echo term >>trace; ` + after("go") + `echo saved >>trace; exit' TERM; echo up >>trace; sleep 600 & wait`
	r := start(t, spec.Task{
		Processes: []spec.Process{sh("a", `bash -c "$CHILD"; echo unreached >>trace`), final(sh("z", "echo final >>trace"))},
		Env:       map[string]string{"CHILD": child},
	})
	r.await("trace", "up")
	r.reaches(realis.StatusRunning)
	r.kill()
	r.await("trace", "term")
	r.touch("go")
	r.reaches(realis.StatusKilled)
	r.expect("trace", "up\nterm\nsaved\nfinal\n")
}

func TestGraceEndsInSIGKILL(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for _, grace := range []int{0, 1} {
		t.Run(fmt.Sprint(grace), func(t *testing.T) {
			t.Parallel()
			r := start(t, spec.Task{KillGraceSeconds: &grace, Processes: []spec.Process{
				sh("a", "trap '' TERM; sleep 600 & echo $! >pid; wait"), final(sh("z", "echo final >trace")),
			}})
			r.await("pid", "\n")
			r.reaches(realis.StatusRunning)
			killed := time.Now()
			r.kill()
			r.reaches(realis.StatusKilled)
			if waited := time.Since(killed); waited < time.Duration(grace)*time.Second {
				t.Errorf("killed after %v", waited)
			}
			// Thermos skips it when it has to end the wrapper by force.
			r.expect("trace", "final\n")
			r.awaitEndOf("pid")
		})
	}
}

func TestNothingOutlivesItsProcess(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for name, ending := range map[string]string{"that ends": "exit", "whose wrapper is killed": "kill -KILL $PPID; wait"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, spec.Task{Processes: []spec.Process{
				allowing(2, sh("a", "[ -e pid ] && exit; trap '' TERM; sleep 600 & echo $! >pid; "+after("go")+ending)), sh("b", "sleep 600"),
			}})
			r.await("pid", "\n")
			r.reaches(realis.StatusRunning)
			r.touch("go")
			r.awaitEndOf("pid")
			r.reaches(realis.StatusRunning)
		})
	}
}

func TestSignalsHaveTheirDefaults(t *testing.T) {
	t.Parallel()
	if exec.Command("/usr/bin/env", "--default-signal", "true").Run() != nil {
		t.Skip("needs the env of GNU coreutils 8.31 or later")
	}
	start(t, spec.Task{Command: spec.Shell("yes | head -n 1; echo ${PIPESTATUS[0]}; kill -INT $$")}).failsWith(130, "y\n141\n")
}

func TestFenceKeepsAJobFromLanding(t *testing.T) {
	t.Parallel()
	_, client := localtest.New(t, local.Config{Simulate: true, Flags: local.AuroraFlags()})
	job := jobOf(t, frameworkOf(t, spec.Task{Command: spec.Shell("true")}), firstLaunch, translate.Site{})
	if err := client.ScheduleCron(t.Context(), translate.Fence(job.Key)); err != nil {
		t.Fatal(err)
	}
	if err := client.CreateJob(t.Context(), job); !errors.Is(err, realis.ErrJobExists) {
		t.Errorf("behind the fence: %v", err)
	}
	if err := client.DescheduleCron(t.Context(), job.Key); err != nil {
		t.Fatal(err)
	}
	if err := client.CreateJob(t.Context(), job); err != nil {
		t.Errorf("without the fence: %v", err)
	}
}
