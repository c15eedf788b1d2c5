package executor_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/thermostest"
	"github.com/substorm-dev/substorm/local/internal/executor"
	"github.com/substorm-dev/substorm/thermos"
)

func (l *launched) wantRuns(process string, want ...thermostest.Run) {
	l.t.Helper()
	if got := l.runs()[process]; !slices.Equal(got, want) {
		l.t.Errorf("the runs of %s are %v, want %v", process, got, want)
	}
}

func ran(state string, code int) thermostest.Run {
	return thermostest.Run{State: state, ExitCode: code}
}

func TestEveryKindOfRerunStopsAtOneHundred(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for name, p := range map[string]thermos.Process{
		"signal":    {Cmdline: "kill -KILL $$"},
		"unlimited": {Cmdline: "exit 1", MaxFailures: thermos.Unlimited},
		"daemon":    {Cmdline: "true", Daemon: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p.Name, p.MinDuration = "main", thermos.NoWait
			task := launch(t, fast, document(t, nil, p))
			task.wantEnd(taskFailed)
			if n := len(task.runs()["main"]); n != 100 {
				t.Errorf("%d runs", n)
			}
		})
	}
}

func TestAnEphemeralFailureReleasesTheEphemeralAfterIt(t *testing.T) {
	t.Parallel()
	launch(t, fast, document(t, func(e *thermos.Executor) { e.Task.Order = [][]string{{"a", "b"}} },
		shell(await("done")),
		thermos.Process{Name: "a", Cmdline: "exit 1", Ephemeral: true},
		thermos.Process{Name: "b", Cmdline: ": > done", Ephemeral: true})).wantEnd(finished)
}

func TestNoFinalizationWaitSkipsFinalProcesses(t *testing.T) {
	t.Parallel()
	task := launch(t, fast, document(t, func(e *thermos.Executor) { e.Task.FinalizationWait = thermos.NoWait }, shell("true"), final("true")))
	task.wantEnd(finished)
	task.wantRuns("final")
}

func TestAKillHasItsOwnBudget(t *testing.T) {
	t.Parallel()
	task := launch(t, executor.Timing{KillBudget: 50 * time.Millisecond}, document(t,
		func(e *thermos.Executor) { e.Task.FinalizationWait = time.Hour },
		shell("trap '' TERM; echo ready > trace; sleep 600"), final("true")))
	task.awaitTrace("ready")
	task.kill()
	task.kill()
	task.wantEnd(killed)
	task.wantRuns("main", ran("KILLED", -1))
	task.wantRuns("final")
}

func TestAKillRestartsARunningFinalProcess(t *testing.T) {
	t.Parallel()
	task := launch(t, fast, document(t, nil, shell("true"), final("[ -e trace ] && exit; echo ready > trace; sleep 600")))
	task.awaitTrace("ready")
	task.kill()
	task.wantEnd(killed)
	task.wantRuns("final", ran("KILLED", -1), ran("SUCCESS", 0))
}

func TestSIGINTAndSIGPIPEAreIgnored(t *testing.T) {
	t.Parallel()
	task := launch(t, fast, document(t, nil,
		shell(`kill -INT $$; kill -PIPE $$; yes | head -1; echo "${PIPESTATUS[0]}" > trace`)))
	task.wantEnd(finished)
	task.wantFile("trace", "1\n")
}

func TestAProcessInheritsNothingOfItsLauncher(t *testing.T) {
	t.Parallel()
	task := launch(t, fast, document(t, nil, shell(`echo "$# $SHLVL $PATH" > trace; ! read -r && ! (: >&3) && ! (: < /dev/tty)`)))
	task.wantEnd(finished)
	task.wantFile("trace", "0 1 "+os.Getenv("PATH")+"\n")
}

func TestALoneSetsidKeepsItsExitCode(t *testing.T) {
	needSetsid(t)
	t.Parallel()
	// setsid would fork and exit 0 if the shell led its process group.
	task := launch(t, fast, document(t, nil, shell("setsid bash -c 'exit 7'")))
	task.wantEnd(taskFailed)
	task.wantRuns("main", ran("FAILED", 7))
}

func TestTheLongestCommandRuns(t *testing.T) {
	t.Parallel()
	launch(t, fast, document(t, nil, shell(": "+strings.Repeat("x", 131069)))).wantEnd(finished)
}

// raw is a document that validation would refuse, with more fields in the job and the process.
func raw(job, name, cmdline, process string) string {
	return fmt.Sprintf(`{"task":{"processes":[{"name":"%s","cmdline":"%s"%s}],"resources":{"cpu":1,"ram":1,"disk":9999999}}%s}`,
		name, cmdline, process, job)
}

func TestDocumentsThatBreakThermosBreakHere(t *testing.T) {
	t.Parallel()
	lost := executor.Status{State: executor.Lost, Message: "Runner died while task was active."}
	internal := executor.Status{State: executor.Failed, Message: "Internal error"}
	for data, want := range map[string]executor.Status{
		raw("", "100%", "true", ""): lost,
		raw("", "é", "true", ""):    lost,
		raw("", "a", "true", `,"logger":{"mode":"rotate","rotate":{"backups":0}}`):                                          lost,
		`{"task":{"processes":[{"name":"a","cmdline":"true"}]}}`:                                                            internal,
		raw(`,"health_check_config":{"interval_secs":0,"health_checker":{"shell":{"shell_command":":"}}}`, "a", "true", ""): internal,
		raw(`,"health_check_config":{"health_checker":{"shell":{}}}`, "a", "true", ""):                                      internal,
	} {
		if got := launch(t, fast, data).end(); got != want {
			t.Errorf("%s: got %v, want %v", data, got, want)
		}
	}
}

func TestACommandThatCannotStartLeavesTheTaskRunning(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"echo é", `echo \u0000`, strings.Repeat(":", 131072)} {
		task := launch(t, executor.Timing{Second: 3 * time.Millisecond}, raw("", "a", command, ""))
		eventually(t, "the run is tried again", func() bool { return len(task.runs()["a"]) > 1 })
		task.kill()
		task.end()
		if want := []executor.Status{starting, assumedHealthy, killed}; !slices.Equal(task.statuses, want) || task.runs()["a"][0].State != "LOST" {
			t.Errorf("got %v and %v", task.statuses, task.runs())
		}
	}
}

func TestALongNameStallsTheTaskInStarting(t *testing.T) {
	t.Parallel()
	task := launch(t, fast, raw("", strings.Repeat("n", 244), "true", ""))
	eventually(t, "the runner is up", func() bool { return len(task.runs()) > 0 })
	task.kill()
	task.end()
	if want := []executor.Status{starting, killed}; !slices.Equal(task.statuses, want) {
		t.Errorf("got %v", task.statuses)
	}
}

func TestLogDestinations(t *testing.T) {
	t.Parallel()
	for destination, want := range map[thermos.LogDestination][2]bool{
		thermos.LogToFile: {true, false}, thermos.LogToConsole: {false, true}, thermos.LogToBoth: {true, true}, thermos.LogToNone: {},
	} {
		p := shell("echo out; echo err >&2")
		p.Logger = &thermos.Logger{Destination: destination}
		task := launch(t, fast, document(t, nil, p))
		task.wantEnd(finished)
		for stream, text := range map[string]string{"stdout": "out\n", "stderr": "err\n"} {
			if got := [2]bool{task.file(".logs/main/0/"+stream) == text, task.file("../"+stream) == text}; got != want {
				t.Errorf("%s %s: in the file and on the console: %v, want %v", destination, stream, got, want)
			}
		}
	}
}

func TestLogRotation(t *testing.T) {
	t.Parallel()
	p := shell(`for n in 1 2 3; do echo line$n; until grep -qs line$n .logs/main/0/stdout.1; do sleep 0.02; done; done; echo end`)
	p.Logger = &thermos.Logger{Mode: thermos.LogRotate, Rotate: &thermos.Rotation{Size: 6, Backups: 2}}
	task := launch(t, fast, document(t, nil, p))
	task.wantEnd(finished)
	for suffix, want := range map[string]string{"": "end\n", ".1": "line3\n", ".2": "line2\n", ".3": "absent"} {
		task.wantFile(".logs/main/0/stdout"+suffix, want)
	}
}

func TestAPipedRunLastsUntilItsWritersHaveGone(t *testing.T) {
	t.Parallel()
	p := shell(`(while kill -0 $$ 2>/dev/null; do sleep 0.02; done; sleep 0.1; echo late) &`)
	p.Logger = &thermos.Logger{Mode: thermos.LogRotate}
	task := launch(t, fast, document(t, nil, p))
	task.wantEnd(finished)
	task.wantFile(".logs/main/0/stdout", "late\n")
}

func TestAKillDoesNotWaitForAStrayWriter(t *testing.T) {
	t.Parallel()
	p := shell(`set -m; (trap '' TERM; echo ready > trace; sleep 600) & wait`)
	p.Logger = &thermos.Logger{Mode: thermos.LogRotate}
	task := launch(t, executor.Timing{KillBudget: 50 * time.Millisecond}, document(t, nil, p))
	task.awaitTrace("ready")
	task.kill()
	task.wantEnd(killed)
}

func TestDiskLimit(t *testing.T) {
	t.Parallel()
	task := launch(t, executor.Timing{DiskInterval: 10 * time.Millisecond}, document(t,
		func(e *thermos.Executor) { e.Task.Resources.Disk = 102600 },
		shell("head -c 200000 /dev/urandom; exec sleep 600"), final("true")))
	if got := task.end(); got.State != executor.Failed || !strings.HasPrefix(got.Message, "Disk limit exceeded.  Reserved 102600 bytes vs used ") {
		t.Errorf("got %v", got)
	}
	task.wantRuns("final", ran("SUCCESS", 0))
}

func TestMemoryLimit(t *testing.T) {
	slow.Test(t)
	needSetsid(t)
	t.Parallel()
	a := newAgent(t, executor.Timing{MemoryInterval: 10 * time.Millisecond})
	// Twenty copies of 4 MB share their pages, so they fit where their sum would not.
	sharing := a.launch(t, executor.Task{ID: "sharing", RAM: 48 << 20, Data: document(t, nil,
		shell(`printf -v x %4000000s; mkfifo never; for n in {1..20}; do read -r < never & done; echo ready > trace; `+await("done")))})
	sharing.awaitTrace("ready")

	greedy := a.launch(t, executor.Task{ID: "greedy", RAM: 8 << 20, Data: document(t, nil,
		shell(`(setsid bash -c 'printf -v x %16000000s; sleep 600; :' &); sleep 600`), final("true"))})
	if got := greedy.end(); got.State != executor.Failed || !strings.HasPrefix(got.Message, "Memory limit exceeded: Requested: 8MB Maximum Used: 8MB\n\nMEMORY STATISTICS: \ncache 0\nrss ") {
		t.Errorf("got %v", got)
	}
	greedy.wantRuns("final")
	sharing.touch("done")
	sharing.wantEnd(finished)
}
