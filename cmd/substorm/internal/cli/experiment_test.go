package cli_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// Trial 1 ends at once, and the others when they are released.
const heldSearch = `
apiVersion: substorm/v1
kind: Experiment
metadata: {name: search}
spec:
  objective: {type: maximize, objectiveMetricName: score}
  algorithm: {algorithmName: grid}
  parallelTrialCount: 1
  parameters: [{name: x, parameterType: int, feasibleSpace: {min: "1", max: "3"}}]
  trialTemplate:
    trialSpec:
      apiVersion: substorm/v1
      kind: Framework
      spec:
        taskRoles:
        - name: w
          task:
            env: {X: "${trialParameters.x}"}
            command: |
              echo "$X" >>"$DIR/starts"
              until [ "$X" = 1 ] || [ -e "$DIR/release" ]; do sleep 0.2; done
              echo "score=$X"
`

func TestASearchGoesOnAfterAnInterruptionAndAKill(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	m.write("search.yaml", heldSearch)
	runUntil := func(starts int) *process {
		run := m.start("run", "search.yaml")
		m.until("the second trial", func() bool { return len(m.words("starts")) == starts })
		return run
	}
	run := runUntil(2)
	run.signal(syscall.SIGINT)
	run.exits(130).says(`(?s)^search was stopped after .*: 1 succeeded, 1 killed; reason: interrupted by Ctrl-C;.*^Best trial: 1 `)
	m.start("status", "search").exits(0).says(`(?s)^State: +Stopped$.*^Trials: +2/3 finished`)
	runUntil(3).kill()

	m.write("release", "")
	run = m.start("run", "search.yaml", "--show-output", "1").exits(0)
	run.says(`going on from 1 finished trial$`)
	for text, want := range map[string]int{
		"trial 1 ": 0, "killed": 0, "trial 2 w[0] | score=2\n": 1, "trial 2 (x=2) succeeded": 1, "trial 3 (x=3) succeeded": 1, "Best trial: 3 ": 1,
	} {
		if got := strings.Count(run.output(), text); got != want {
			t.Errorf("%q is said %d times, want %d", text, got, want)
		}
	}
	if got := strings.Join(m.words("starts"), " "); got != "1 2 2 2 3" {
		t.Errorf("the trials that started are %s", got)
	}
}

func TestASearchThatGoesOnSaysWhichFilesItDoesNotTake(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	search := func(command, trials string) *process {
		text := strings.Replace(heldSearch, "parallelTrialCount: 1", "parallelTrialCount: 1\n  maxTrialCount: "+trials, 1)
		m.write("search.yaml", strings.Replace(text, `echo "score=$X"`, `echo "score=$X$(cat zeros)"`, 1))
		return m.start(command, "search.yaml", "--file", "zeros")
	}
	const warning = `^warning: search goes on with its stored files.*: zeros$`
	m.write("release", "")
	m.write("zeros", "0")
	if out := search("run", "1").exits(0).output(); strings.Contains(out, "stored files") {
		t.Errorf("a first run warns:\n%s", out)
	}
	m.write("zeros", "00")
	search("run", "1").exits(2).says(`cannot change.*these differ: zeros`)
	search("run", "2").exits(0).says(`(?s)` + warning + `.*^Best trial: 2 .* score=20$`)
	search("submit", "3").exits(0).says(warning)
}
