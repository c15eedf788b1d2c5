package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func TestManyFrameworksAreFollowedTogether(t *testing.T) {
	slow.Test(t)
	const many = 33
	m := newMachine(t)
	scheduler, client := localtest.New(t, local.Config{Open: true, Simulate: true})
	var file strings.Builder
	for i := range many {
		fmt.Fprintf(&file, "---\n{apiVersion: substorm/v1, kind: Framework, metadata: {name: job%d}, spec: {taskRoles: [{name: w, task: "+
			"{command: x, resources: {cpu: 0.1, memory: 64Mi, disk: 64Mi}}}]}}\n", i)
	}
	m.write("all.yaml", file.String())
	run := m.start("run", "all.yaml", "--cluster", scheduler.URL(), "--poll-interval", "200ms")
	run.says(`^33 Frameworks: 33 running$`)

	tasks, err := client.Tasks(t.Context(), realis.Query{Role: "tester"})
	m.must(err)
	for _, task := range tasks {
		end := realis.StatusFinished
		if strings.Contains(task.ID, "-job7-") {
			end = realis.StatusFailed
		}
		m.must(scheduler.SetTaskStatus(task.ID, end, ""))
	}
	run.exits(1).says(`(?s)^job7 failed with code .*^33 Frameworks ended after \S+: 32 succeeded, 1 failed$`)
	if strings.Contains(run.output(), "job8") {
		t.Error("a success has a line of its own")
	}
}
