package translate_test

import (
	"os/exec"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestADetachedProcessIsFoundWhereverItsIDLies(t *testing.T) {
	t.Parallel()
	needs(t, "setsid")
	const detach = `
_mark=test/$$
_run() {
	SUBSTORM_PROCESS_ID=$_mark setsid bash -c 'echo $$ >pid; exec sleep 60' &
	until [ "$(cat "/proc/$(cat pid)/comm")" = sleep ]; do sleep .01; done
}
_spawn _run 1 2; wait
trap 'kill "$(cat pid)"' EXIT
`
	for name, then := range map[string]string{
		"among the newest":            "",
		"after the ids came round":    ": & wait; _pid=$! _forks=$((_forks-1000))",
		"after the ids began again":   "_pid=5000000",
		"where forks are not counted": ": & wait; _pid=$!; _tally() { _forks=0; }; _tally",
	} {
		shell := exec.CommandContext(t.Context(), "/bin/bash", "-c", translate.Fragments()["family.sh"]+detach+then+"\n_alive")
		shell.Dir = t.TempDir()
		if err := shell.Run(); err != nil {
			t.Errorf("a process %s was not found: %v", name, err)
		}
	}
}

// The guard acts when its pipe ends. If a relay held that pipe, the command would outlive a wrapper that alone is killed.
func TestOnlyTheWrapperHoldsTheGuardsPipe(t *testing.T) {
	t.Parallel()
	const holders = `echo; echo >&2; until [ -s .logs/main/0/stdout ] && [ -s .logs/main/0/stderr ]; do sleep .01; done
for child in $(cat /proc/$PPID/task/*/children); do for fd in /proc/$child/fd/*; do
	[ ! "$fd" -ef /proc/$PPID/fd/9 ] || echo "$fd"
done; done >holders`
	start(t, spec.Task{Command: spec.Shell(holders)}).succeeds().expect("holders", "")
}
