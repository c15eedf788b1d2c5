package cli_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

const endlessSearch = `
apiVersion: substorm/v1
kind: Experiment
metadata: {name: search}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  algorithm: {algorithmName: random}
  parallelTrialCount: 2
  parameters: [{name: x, parameterType: double, feasibleSpace: {min: "0", max: "1"}}]
  trialTemplate:
    trialSpec:
      apiVersion: substorm/v1
      kind: Framework
      spec:
        taskRoles: [{name: w, task: {command: "echo ${trialParameters.x}"}}]
`

func TestDeleteByForceLeavesTasksOnlyWhereItMust(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	scheduler, client := localtest.New(t, local.Config{Open: true, Simulate: true})
	tasks := func(statuses ...realis.Status) int {
		found, err := client.Tasks(t.Context(), realis.Query{Role: "tester", Statuses: statuses})
		m.must(err)
		return len(found)
	}
	m.write("search.yaml", endlessSearch)
	m.write("all.yaml", strings.Join([]string{endlessSearch, m.read(m.spec("reached", 1, "true")), m.read(m.spec("job", 1, "true"))}, "\n---\n"))
	run := m.start("run", "all.yaml", "--cluster", scheduler.URL(), "--show-output", "0")
	m.until("the tasks", func() bool { return tasks(realis.StatusRunning) == 4 })
	m.start("delete", "search", "--force").exits(2).says(`another controller is driving it`)
	run.signal(syscall.SIGHUP)
	run.exits(130)

	// On a slow machine it may give up waiting, but the kill is sent first.
	m.start("delete", "reached", "--force").exits(0).says(`^reached deleted$`)
	m.until("the kill", func() bool { return tasks(realis.ActiveStatuses()...) == 3 })

	m.must(scheduler.SetStage(local.NoLeader))
	job, search := m.start("delete", "job", "--force", "-o", "json"), m.start("delete", "search", "--force")
	job.exits(0).says(`(?s)warning: job: its tasks may still be running on http.*"code": -210`)
	search.exits(0).says(`warning: search: its tasks may still be running on http`)
	if list := m.start("list", "--trials").exits(0).output(); !strings.HasPrefix(list, "no Frameworks") {
		t.Errorf("left are:\n%s", list)
	}
	m.must(scheduler.SetStage(local.Leading))
	if n := tasks(realis.ActiveStatuses()...); n != 3 {
		t.Errorf("%d tasks are active, want the 3 that could not be reached", n)
	}
}
