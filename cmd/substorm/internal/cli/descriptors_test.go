package cli_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestTasksWaitForOpenFiles(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	const tasks = 30
	file := m.spec("job", tasks, untilReleased)
	run := m.startCommand(exec.Command("bash", "-c", "ulimit -n 100 && exec substorm run "+file))
	run.says(`open files \(the embedded scheduler's ulimit -n is 100\)`)
	m.write("release", "")
	run.exits(0)
	if starts := len(m.words("starts")); starts != tasks {
		t.Errorf("%d tasks started %d times", tasks, starts)
	}
}

func TestAGangThatNeedsMoreOpenFilesIsRefused(t *testing.T) {
	m := newMachine(t)
	m.write("gang.json", strings.Replace(m.read(m.spec("gang", 30, "true")), `"spec":{`, `"spec":{"barrier":{},`, 1))
	run := m.startCommand(exec.Command("bash", "-c", "ulimit -n 100 && exec substorm run gang.json"))
	run.exits(2).says(`needs 304 open files; raise ulimit -n, which is 100`)
}
