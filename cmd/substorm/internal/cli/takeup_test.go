package cli_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// quickAndSlow is a file in which "quick" ends at once with the code in CODE, and "slow" once it is released.
const quickAndSlow = `
apiVersion: substorm/v1
kind: Framework
metadata: {name: quick}
spec:
  runPolicy: {}
  taskRoles: [{name: w, task: {command: 'echo quick >>"$DIR/ran"; exit ${CODE:-0}'}}]
---
apiVersion: substorm/v1
kind: Framework
metadata: {name: slow}
spec:
  taskRoles: [{name: w, task: {command: 'echo slow >>"$DIR/ran"; until [ -e "$DIR/release" ]; do sleep 0.1; done'}}]
`

func (m *machine) wantRuns(want ...string) {
	m.Helper()
	if got := slices.Sorted(slices.Values(m.words("ran"))); !slices.Equal(got, want) {
		m.Fatalf("%q ran, want %q", got, want)
	}
}

// leaveHalfDone runs both.yaml until "quick" has ended, and ends the command with a signal.
func (m *machine) leaveHalfDone(s syscall.Signal, flags ...string) *process {
	m.Helper()
	run := m.start(append([]string{"run", "both.yaml"}, flags...)...)
	run.says(`quick: w\[0\] (succeeded|failed)`)
	m.until("quick to complete and slow to start", func() bool {
		return len(m.words("ran")) == 2 && !strings.Contains(m.start("list").exits(0).output(), "Finishing")
	})
	run.signal(s)
	m.until("the run to end", run.ended)
	return run
}

func TestARunThatIsTakenUpRepeatsNothing(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	expiring := strings.Replace(quickAndSlow, "runPolicy: {}", "runPolicy: {ttlSecondsAfterFinished: 0}", 1)
	failing := strings.NewReplacer("${CODE:-0}", "7").Replace
	for what, c := range map[string]struct {
		file   string
		signal syscall.Signal
		status int
	}{
		"a success":              {quickAndSlow, syscall.SIGHUP, 0},
		"a failure":              {failing(quickAndSlow), syscall.SIGKILL, 1},
		"a success that is gone": {expiring, syscall.SIGHUP, 0},
		"a failure that is gone": {failing(expiring), syscall.SIGHUP, 1},
	} {
		t.Run(what, func(t *testing.T) {
			m := newMachine(t)
			url := m.cluster().url
			m.write("both.yaml", c.file)
			m.leaveHalfDone(c.signal, "--cluster", url)
			m.write("release", "")
			m.start("run", "both.yaml").exits(c.status).says(`quick: .*is not run again`)
			m.wantRuns("quick", "slow")

			m.start("run", "both.yaml", "--cluster", url).exits(c.status)
			m.wantRuns("quick", "quick", "slow", "slow")
		})
	}
}

func TestAKilledEmbeddedRunRepeatsNothingThatFinished(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	m.write("both.yaml", quickAndSlow)
	m.leaveHalfDone(syscall.SIGKILL)
	m.start("run", "both.yaml").exits(1).says(`slow failed with code -1001`)
	m.wantRuns("quick", "slow")
}

func TestADocumentThatAnInterruptedRunNeverReachedRunsAgain(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	m.write("both.yaml", quickAndSlow)
	m.write("release", "")
	m.start("run", "both.yaml").exits(0)
	first, _, _ := strings.Cut(quickAndSlow, "---")
	m.write("first.yaml", first)
	m.start("submit", "first.yaml").exits(0)
	m.start("run", "both.yaml").exits(0)
	m.wantRuns("quick", "quick", "slow", "slow")
}

func TestAHungUpRunNamesTheServeThatGoesOn(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	url := m.cluster().url
	serve, _ := m.serve("--cluster", url)
	serve.says(`"msg":"serving"`)
	m.write("both.yaml", quickAndSlow)
	m.leaveHalfDone(syscall.SIGHUP, "--cluster", url).says(`slow: leaving 1 task .* to 'substorm serve'.*'substorm wait slow'`)
	m.write("release", "")
	m.start("wait", "slow").exits(0)
	m.wantRuns("quick", "slow")
}

func TestRunNeverChangesWhatItTakesUp(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	url := m.cluster().url
	m.write("job.yaml", `
apiVersion: substorm/v1
kind: Framework
metadata: {name: job}
spec:
  taskRoles:
  - {name: prep, task: {command: 'echo up; until [ -e "$DIR/release" ]; do sleep 0.1; done'}}
  - name: train
    dependsOn: [{role: prep, state: Succeeded}]
    task: {command: 'echo lr=${LR:-default} >>"$DIR/ran"'}`)
	withRate := []string{"run", "job.yaml", "--cluster", url, "--env", "DIR=" + m.dir, "--env", "LR=0.02"}
	run := m.start(withRate...)
	run.says(`\| up`)
	run.signal(syscall.SIGHUP)
	run.exits(130)

	m.start("run", "job.yaml").exits(2).says(`^  spec.taskRoles\[1\].task.env.LR: "0.02" -> \(not set\)\n.*'substorm submit'`)
	m.start("scale", "job", "train=2").exits(0)
	m.write("release", "")
	m.start(withRate...).exits(0)
	m.wantRuns("lr=0.02", "lr=0.02")
}

func TestAHungUpEmbeddedRunRepeatsOnlyWhatItCutShort(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	m.write("both.yaml", quickAndSlow)
	m.leaveHalfDone(syscall.SIGHUP)
	for runs, s := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT} {
		again := m.start("run", "both.yaml")
		again.says(`quick: .*is not run again`)
		m.until("slow to start again", func() bool { return len(m.words("ran")) == 3+runs })
		again.signal(s)
		again.exits(130)
	}
	m.wantRuns("quick", "slow", "slow", "slow")

	// Ctrl-C has ended that run for good.
	m.write("release", "")
	m.start("run", "both.yaml").exits(0)
	m.wantRuns("quick", "quick", "slow", "slow", "slow", "slow")
}
