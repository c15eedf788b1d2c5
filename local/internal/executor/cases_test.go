package executor_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/thermostest"
	"github.com/substorm-dev/substorm/local/internal/executor"
)

func TestRecordedCases(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	cases := thermostest.Cases(t)
	if len(cases) != 55 {
		t.Fatalf("found %d cases", len(cases))
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			task := newAgent(t, executor.Timing{}).launch(t, executor.Task{
				ID: c.TaskID, Hostname: c.Hostname, Instance: c.Instance, Ports: c.Ports, Data: c.Data(),
			})
			if c.KillAfter != nil {
				task.until(executor.Running)
				task.awaitTrace(c.KillAfter.Trace)
				task.kill()
			}
			task.end()

			want := c.Observed
			if want.Crashed {
				want.Statuses = append(want.Statuses, thermostest.Status{State: "TASK_FAILED", Message: "Executor terminated"})
			}
			got := want
			got.Statuses, got.Processes, got.Trace = nil, task.runs(), nil
			for _, s := range task.statuses {
				got.Statuses = append(got.Statuses, thermostest.Status{State: s.State.String(), Message: s.Message})
			}
			if trace := task.file("trace"); trace != "absent" {
				got.Trace = &trace
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s (-recorded +here)\n%s", c.Shows, diff)
			}
		})
	}
}
