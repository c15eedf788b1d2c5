package cli_test

import (
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func TestRestoredWorkThatHadNoClusterYetIsFoundWhereItRan(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	scheduler, client := localtest.New(t, local.Config{Open: true, Simulate: true})
	running := func() int {
		found, err := client.Tasks(t.Context(), realis.Query{Role: "tester", Statuses: realis.ActiveStatuses()})
		m.must(err)
		return len(found)
	}
	m.start("submit", m.spec("job", 3, "true")).exits(0)
	backup := m.read("state/state.db")
	serve := m.start("serve", "--cluster", scheduler.URL())
	m.until("the tasks", func() bool { return running() == 3 })
	serve.signal(syscall.SIGTERM)
	serve.exits(0)

	m.write("state/state.db", backup)
	m.start("delete", "job").exits(0)
	if n := running(); n != 0 {
		t.Errorf("delete has left %d tasks running", n)
	}

	// Work that is newer than that serve has not run, and needs no cluster.
	m.must(scheduler.SetStage(local.NoLeader))
	m.start("submit", "job.json").exits(0)
	m.start("delete", "job").exits(0)
}
