package auroracmd

import (
	"context"
	"strings"

	"github.com/substorm-dev/substorm/internal/textfmt"
	"github.com/substorm-dev/substorm/realis"
)

var taskCommands = []command{
	{use: "list [SCOPE]", short: "List tasks, ended ones too", flags: "status host", run: func(c *call) error {
		return c.printTasks(c.tasks(c.Tasks))
	}},
	{use: "config [SCOPE]", short: "Show tasks with their whole configurations", flags: "status host", run: showTaskConfigs},
	{use: "force-state TASK-ID STATE", short: "Move a task as if Mesos had reported that state", run: forceTaskState},
	{use: "prune SCOPE", short: "Delete the records of ended tasks", flags: "status yes", accept: needsYes, run: pruneTasks},
}

func needsYes(c *call) error {
	if !c.yes {
		return usagef("%s %s cannot be undone; add --yes if you mean it", c.cmd.Parent().Name(), c.cmd.Name())
	}
	return nil
}

// tasks reads those of the scope that meet --status and --host.
func (c *call) tasks(read func(context.Context, realis.Query) ([]realis.Task, error)) ([]realis.Task, error) {
	q := c.scopeQuery()
	q.Statuses, q.Hosts = statesOf(c.states, realis.ActiveStatuses()), c.onHosts
	tasks, err := read(c.ctx, q)
	return inScope(c, tasks, func(t realis.Task) realis.JobKey { return t.Job }), err
}

func (c *call) printTasks(tasks []realis.Task, err error) error {
	return printList(c, tasks, err, "JOB INSTANCE STATUS FOR HOST TASK-ID", func(t realis.Task) []string {
		return row(t.Job, t.Instance, t.Status, age(t.LastEvent().Time), t.Host, t.ID)
	})
}

func showTaskConfigs(c *call) error {
	tasks, err := c.tasks(c.TasksWithConfigs)
	if err != nil || c.JSON() {
		return c.printTasks(tasks, err)
	}
	var rows [][]string
	for _, t := range tasks {
		rows = append(rows, line("%s/%d: %s, task %s", t.Job, t.Instance, t.Status, t.ID))
		rows = append(rows, fieldRows(realis.Job{Task: t.Config})...)
	}
	return c.PrintTable(rows)
}

// forceTaskState reads the task afterwards, since the scheduler passes over an unknown task or a move that it does not allow.
func forceTaskState(c *call) error {
	q, state := realis.Query{TaskIDs: c.words[:1]}, realis.Status(strings.ToUpper(c.words[1]))
	tasks, err := c.Tasks(c.ctx, q)
	if err != nil {
		return err
	}
	if len(tasks) == 0 {
		return usagef("the scheduler has no task %s", c.words[0])
	}
	if err := c.ForceTaskState(c.ctx, c.words[0], state); err != nil {
		return err
	}
	if tasks, err = c.Tasks(c.ctx, q); len(tasks) > 0 && tasks[0].Status != state {
		return usagef("the task is %s, and the scheduler has not made it %s", tasks[0].Status, state)
	}
	return c.printTasks(tasks, err)
}

func pruneTasks(c *call) error {
	tasks, err := c.tasks(c.Tasks)
	if err != nil {
		return err
	}
	ids := []string{} // which, unlike nil, matches nothing
	for _, t := range tasks {
		ids = append(ids, t.ID)
	}
	n, err := c.PruneTasks(c.ctx, realis.Query{TaskIDs: ids}) // It passes over those that have not ended.
	return c.done(err, "Pruned %s.", textfmt.Count(n, "task"))
}
