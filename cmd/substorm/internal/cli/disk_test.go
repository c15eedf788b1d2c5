package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestAnInterruptionOutlastsAStateThatCannotBeWritten(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	run := m.start("run", m.spec("job", 1, untilReleased))
	run.says(`\| up`)
	state := filepath.Join(m.dir, "state")
	m.must(tamper(state, `CREATE TRIGGER no_room AFTER UPDATE ON counter BEGIN SELECT RAISE(ABORT, 'no room'); END`))
	run.signal(syscall.SIGINT)
	run.says(`the tasks go on until the stop can be recorded.*no room`)
	m.must(tamper(state, `DROP TRIGGER no_room`))
	run.exits(130).says(`job was stopped`)
}

func TestNoRoomForOutputDoesNotEndTheWork(t *testing.T) {
	slow.Test(t)
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	m := newMachine(t)
	cmd := exec.Command("substorm", "run", m.spec("job", 1, untilReleased+"; sleep 0.5"))
	cmd.Stdout = full
	run := m.startCommand(cmd)
	m.must(full.Close())
	run.says(`output is dropped.*no space left`)
	m.write("release", "")
	run.exits(0)
}

func TestNoCommandWaitsForADamagedRecord(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	file := m.spec("job", 1, untilReleased)
	run := m.start("run", file)
	run.says(`\| up`)
	run.kill()
	m.must(tamper(filepath.Join(m.dir, "state"), `UPDATE rows SET data = x'00' WHERE name = 'w'`))
	for _, args := range [][]string{{"run", file}, {"stop", "job"}, {"delete", "job"}} {
		m.start(args...).exits(3).says(`default/job .* is damaged`)
	}
}
