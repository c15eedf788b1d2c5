//go:build unix

package translate_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

// These tests hold the model of a process in docs/tasks.md.

func needs(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs " + program)
		}
	}
}

func sidecar(p spec.Process) spec.Process { return daemon(ephemeral(p)) }

func TestOutputIsOnlyEverAppended(t *testing.T) {
	t.Parallel()
	r := start(t, spec.Task{Command: spec.Shell("echo a; echo b >/dev/stdout; echo c | tee /dev/stderr; echo d >/dev/stderr; echo e >/dev/fd/2; exit 1")})
	r.failsWith(1, "a\nb\nc\nc\nd\ne\n")
	r.expect(stdout, "a\nb\nc\n")
	r.expect(".logs/main/0/stderr", "c\nd\ne\n")
}

func TestTheFirstByteOfALogIsKept(t *testing.T) {
	t.Parallel()
	for _, first := range [][2]byte{{0, 0xc3}, {' ', '\\'}, {'\n', 1}} {
		r := start(t, spec.Task{Command: spec.Shell(fmt.Sprintf(`printf '\%03oa'; printf '\%03o' >&2`, first[0], first[1]))}).succeeds()
		r.expect(stdout, string(first[:1])+"a")
		r.expect(".logs/main/0/stderr", string(first[1:]))
	}
}

func TestAllOutputIsInTheLogWhenTheTaskEnds(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	r := start(t, spec.Task{Command: spec.Shell("exec > >(sleep 1; tee copy); seq 9000; seq 50000 > >(sleep 1; gzip >out.gz); echo last")}).succeeds()
	if log := r.read(stdout); !strings.HasSuffix(log, "9000\nlast\n") || log != r.read("copy") {
		t.Errorf("the log has %d bytes, and its copy %d", len(log), len(r.read("copy")))
	}
	packed, err := gzip.NewReader(strings.NewReader(r.read("out.gz")))
	if err != nil {
		t.Fatal(err)
	}
	if text, err := io.ReadAll(packed); err != nil || !bytes.HasSuffix(text, []byte("\n50000\n")) {
		t.Errorf("the archive has %d bytes: %v", len(text), err)
	}
}

func TestWhatIsLeftOfAProcessIsStopped(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	needs(t, "setsid")
	r := start(t, spec.Task{Processes: []spec.Process{
		sh("a", `setsid bash -c "trap 'echo term >>trace' TERM; echo \$\$ >pid; while :; do sleep .1; done" & `+after("pid")),
		sh("b", "echo next >>trace; sleep 600"),
	}})
	r.await("trace", "next")
	r.expect("trace", "term\nnext\n")
	r.await(".logs/a/0/stderr", "stopping what is left of a")
	r.awaitEndOf("pid")
}

func TestWhatIsLeftOfAProcessHasItsGraceAtAStop(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	r := start(t, spec.Task{Command: spec.Shell(`(trap 'sleep 3.5; echo saved >>trace; exit' TERM; ` +
		`while kill -0 $$; do sleep .05; done; echo alone >trace; while :; do sleep .1; done) &`)})
	r.await("trace", "alone")
	r.kill()
	r.reaches(realis.StatusKilled)
	r.expect("trace", "alone\nsaved\n")
}

func TestEveryDescendantGetsSIGTERMAndItsGrace(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	needs(t, "timeout", "setsid")
	for name, script := range map[string]string{
		"under timeout":           `timeout 600 bash -c "$TRAIN"; echo unreached >>trace`,
		"in a session of its own": `setsid bash -c "$TRAIN"; echo unreached >>trace`,
		"without its variables":   `env -i PATH="$PATH" setsid bash -c "$TRAIN"; echo unreached >>trace`,
		"whose parent has gone":   `(setsid bash -c "$TRAIN" &); sleep 600`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			train := `trap 'trap "" TERM; echo term >>trace; ` + after("go") + `echo saved >>trace; exit' TERM; echo up >>trace; sleep 600 & wait`
			r := start(t, spec.Task{
				Processes: []spec.Process{sh("a", script), final(sh("z", "echo final $SUBSTORM_EXIT_CODE >>trace"))},
				Env:       map[string]string{"TRAIN": train},
			})
			r.await("trace", "up")
			r.reaches(realis.StatusRunning)
			r.kill()
			r.await("trace", "term")
			r.touch("go")
			r.reaches(realis.StatusKilled)
			r.expect("trace", "up\nterm\nsaved\nfinal 143\n")
		})
	}
}

func TestADaemonRunsMoreThanAHundredTimes(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	job := jobOf(t, frameworkOf(t, spec.Task{Processes: []spec.Process{
		sidecar(sh("beat", "echo >>beats; (($(wc -l <beats)<105)) || : >enough")), sh("main", after("enough")),
	}}), firstLaunch, translate.Site{})
	job.Task.Executor.Data = strings.Replace(job.Task.Executor.Data, "_pause=.1", "_pause=0", 1)
	startJob(t, job).succeeds()
}

func TestFinalProcesses(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	// With this profile, a later process gets no further once the health check can see a report.
	const stallAfterReport = `echo 'ln() { command ln "$@"; [ "$2" != "$_state/report" ] || sleep 600; }' >.thermos_profile`
	note := func(name, then string) spec.Process {
		return final(sh(name, "sleep .1; echo "+name+" $SUBSTORM_EXIT_CODE >>trace; "+then))
	}
	for name, c := range map[string]struct {
		main           string
		order          [][]string
		trace, failure string
	}{
		"all run after a success, and the first failure is the task's": {main: "true", trace: "x 0\ny 0\nz 0\n", failure: "x 7 cannot upload\n"},
		"never replace an earlier failure":                             {main: "exit 210", trace: "x 210\ny 210\nz 210\n", failure: "a 210 "},
		"run in list order unless a chain names them":                  {main: "true", order: [][]string{{"a"}}, trace: "x 0\ny 0\nz 0\n", failure: "x 7 cannot upload\n"},
		"follow a chain": {main: "true", order: [][]string{{"z", "y", "x"}}, trace: "z 0\ny 0\nx 0\n", failure: "x 7 cannot upload\n"},
		"outlive a command that cleans the sandbox": {main: "rm -rf .logs .substorm", trace: "x 0\ny 0\nz 0\n", failure: "x 7 cannot upload\n"},
		"leave their output before the task fails":  {main: stallAfterReport, trace: "x 0\ny 0\nz 0\n", failure: "x 7 cannot upload\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, spec.Task{Order: c.order, Processes: []spec.Process{
				sh("a", c.main), note("x", "echo cannot upload >&2; exit 7"), note("y", "exit 8"), note("z", "true"),
			}})
			if got := r.fails(); fmt.Sprint(got.Process, " ", got.ExitCode, " ", got.LogTail) != c.failure {
				t.Errorf("got %+v, want %q", got, c.failure)
			}
			r.expect("trace", c.trace)
		})
	}
}

func TestAFinalProcessThatIsCutShortFailsTheTask(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	r := start(t, spec.Task{Processes: []spec.Process{sh("a", "true"), final(sh("upload", "kill $PPID; sleep 600")), final(sh("z", "echo ran >trace"))}})
	r.failsWith(143, "")
	r.expect("trace", "ran\n")
}

func TestSidecarsAreUpFirstAndEndLast(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	side := func(name string) spec.Process {
		p := sidecar(sh(name, "trap 'echo "+name+" ends >>trace; exit' TERM; sleep .5; echo "+name+" is up >>trace; sleep 600 & wait"))
		p.StartupCheck = strict("grep -q '" + name + " is up' trace")
		p.StartupCheck.MaxConsecutiveFailures = new(600)
		return p
	}
	r := start(t, spec.Task{
		Processes: []spec.Process{
			sh("main", "trap 'sleep .5; echo main ends >>trace; exit' TERM; echo main is up >>trace; sleep 600 & wait"),
			sh("init", "echo init >>trace"), side("one"), side("two"),
		},
		Order: [][]string{{"init", "one", "two", "main"}},
	})
	r.await("trace", "main is up")
	r.kill()
	r.reaches(realis.StatusKilled)
	r.expect("trace", "init\none is up\ntwo is up\nmain is up\nmain ends\ntwo ends\none ends\n")
}

func TestASidecarThatNeverComesUpFailsTheTask(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	proxy := allowing(2, sidecar(sh("proxy", "echo ran >>trace; sleep 600")))
	proxy.StartupCheck = strict(after("trace") + "echo not yet; false")
	r := start(t, spec.Task{Processes: []spec.Process{proxy, sh("main", "echo main >>trace")}, Order: [][]string{{"proxy", "main"}}})
	r.failsWith(spec.CodeSetupFailed, "the sidecar proxy")
	r.expect("trace", "ran\nran\n")
	r.await(".logs/proxy/1/stderr", "its startup check failed. not yet")
}

func TestACommandThatRemovesTheWrappersStateFailsTheTask(t *testing.T) {
	t.Parallel()
	r := start(t, spec.Task{Processes: []spec.Process{sh("a", "rm -r ../.substorm"), sh("b", ": >trace")}})
	r.failsWith(spec.CodeSetupFailed, "process a removed ")
	if _, err := os.Stat(filepath.Join(r.sandbox, "trace")); err == nil {
		t.Error("the next process ran")
	}
}

func TestOutputReachesTheSchedulerOnlyForARuleThatReadsIt(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for name, c := range map[string]struct {
		rule spec.FailureRule
		hide bool
		want string
	}{
		"a rule for a code":          {rule: spec.FailureRule{ExitCodes: []int{1}}},
		"a rule for a message":       {rule: spec.FailureRule{Message: "CUDA"}, want: "CUDA error\nnoise\n"},
		"a rule, but a hidden tail":  {rule: spec.FailureRule{Message: "CUDA"}, hide: true},
		"a rule for some other role": {rule: spec.FailureRule{Message: "CUDA", TaskRoles: []string{"other"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := frameworkOf(t, spec.Task{Command: spec.Shell("echo noise >&2; echo CUDA error; exit 1"), HideLogTail: c.hide})
			f.Spec.FailureRules = []spec.FailureRule{c.rule}
			message := startJob(t, jobOf(t, f, firstLaunch, translate.Site{})).reaches(realis.StatusFailed).Message
			if got, _ := report.Parse(message); got.ExitCode != 1 || got.LogTail != c.want {
				t.Errorf("the scheduler has %+v, want the tail %q", got, c.want)
			}
		})
	}
}

func TestEnvFrom(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	dir := t.TempDir()
	for name, value := range map[string]string{"USER": "ann\n", "MODE": "fast", "KEPT": "no", "tls.key": "x"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(value), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p := spec.Process{
		Name: "main", Command: spec.Exec("env", "-0"), ExpandVariables: true,
		Env: map[string]string{"DB_KEPT": "yes", "URL": "$(DB_USER):$(TOKEN)@$(UNKNOWN)"},
		EnvFrom: []spec.EnvSource{
			{Path: dir, Prefix: "DB_"}, {Name: "TOKEN", Path: writeTemp(t, "hunter2")}, {Name: "NONE", Path: "/nowhere", Optional: true},
		},
	}
	r := start(t, spec.Task{Processes: []spec.Process{p}, Env: map[string]string{"DB_MODE": "slow"}}).succeeds()
	got := environment(r.read(stdout))
	for name, want := range map[string]string{"DB_MODE": "fast", "DB_KEPT": "yes", "URL": "ann:hunter2@$(UNKNOWN)", "NONE": ""} {
		if got[name] != want {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
	r.await(".logs/main/0/stderr", "tls.key is left out")

	p.EnvFrom[0].Prefix = "BASH_"
	start(t, spec.Task{Processes: []spec.Process{p}}).succeeds().await(".logs/main/0/stderr", "MODE is left out")

	p.EnvFrom[2].Optional = false
	start(t, spec.Task{Processes: []spec.Process{allowing(100, p)}}).failsWith(spec.CodeVolumeMissing, "/nowhere")
}
