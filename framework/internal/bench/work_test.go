package bench

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

const auroraRole = "www-data"

// account is known to the controller processes too.
var account = local.User{Name: "bench", Password: rand.Text()}

// roomy has space for any of the work.
var roomy = local.Config{Simulate: true, Agents: 500, CPUs: 128, Memory: 512 << 30, Users: []local.User{account}}

// batch is a Framework whose tasks may each be retried once, with the shortest wait.
func batch(number, tasks int) *framework.Framework {
	return &framework.Framework{
		Metadata: framework.Metadata{Name: fmt.Sprint("batch-", number)},
		Spec: framework.FrameworkSpec{Aurora: framework.Aurora{Role: auroraRole}, TaskRoles: []framework.TaskRole{{
			Name: "worker", TaskNumber: &tasks, Task: framework.Task{
				Command:     framework.Shell(`python3 count.py --shard "$FC_TASK_INDEX"`),
				Resources:   framework.Resources{CPU: 0.1, Memory: 64 * framework.MiB, Disk: 64 * framework.MiB},
				RetryPolicy: framework.RetryPolicy{MaxRetryCount: 1, MinDelaySeconds: new(0.0)},
			},
		}}},
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

var activeTasks = realis.Query{Role: auroraRole, Statuses: realis.ActiveStatuses()}

// cluster is the scheduler as a benchmark handles it.
type cluster struct {
	testing.TB
	scheduler *local.Scheduler
	client    *realis.Client
	// program is that of the controller processes, if it is not this one.
	program string
}

func (c *cluster) tasks(q realis.Query) []realis.TaskState {
	c.Helper()
	reply, err := c.client.PollTasks(c.Context(), q)
	must(c, err)
	return reply.Tasks
}

func (c *cluster) end(task *realis.TaskState, status realis.Status) {
	c.Helper()
	must(c, c.scheduler.SetTaskStatus(task.ID, status, ""))
}

// addEndedJobs leaves the role what is left of some earlier Frameworks of one task.
func (c *cluster) addEndedJobs(n int) {
	rendered, err := framework.Render(batch(0, 1))
	must(c, err)
	for i := range n {
		job := rendered[0]
		job.Key.Name, job.Task.Metadata["substorm.uid"] = fmt.Sprint(job.Key.Name, "-", i), fmt.Sprint("ended-", i)
		must(c, c.client.CreateJob(c.Context(), job))
	}
	for _, task := range c.tasks(activeTasks) {
		if strings.HasPrefix(task.Label("substorm.uid"), "ended-") {
			c.end(&task, realis.StatusFinished)
		}
	}
}

func countsOf(f *framework.Framework) (counts framework.TaskCounts) {
	if roles := f.Status.AttemptStatus.TaskRoleStatuses; len(roles) > 0 {
		counts = roles[0].Counts
	}
	return counts
}
