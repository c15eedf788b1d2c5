package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// showProcesses prints the status of a Framework, or of an Experiment's trial, with its tasks' processes.
func (a *app) showProcesses(ctx context.Context, st *state, o spec.Object, trial string, tasks framework.TaskSelector, allTasks bool) (err error) {
	f, isFramework := o.(*framework.Framework)
	if !isFramework || trial != "" || f.Metadata.Cluster != "" { // one with no cluster has only processes that wait
		if _, f, err = a.sandboxesOf(ctx, st, o, trial); err != nil {
			return err
		}
	}
	if array := largestArray(f, tasks); array != nil && array.Tasks() > fewSandboxes && !allTasks {
		return usagef("%s has %d tasks, each with a sandbox to open; pick one with --index, or give --tasks for all", array.Name, array.Tasks())
	}
	c := st.service
	processes, err := c.Processes(ctx, framework.Ref(f), tasks)
	if err == nil {
		f, err = wholeOf(ctx, c, framework.Ref(f))
	}
	if err != nil {
		return err
	}
	metrics, err := metricsOf(ctx, c, f)
	if slices.ContainsFunc(processes, func(t framework.TaskProcesses) bool { return t.Error != "" }) {
		err = cmp.Or(err, error(silentExit(exitUnreachable)))
	}
	if a.shared.json() {
		a.warnIfStale(f)
		return cmp.Or(printFramework(a.stdout, f, metrics, processes...), err)
	}
	lines := page(a.describe(ctx, c, f, metrics, allTasks))
	lines.add(filledTables(processesTable(processes, time.Now())))
	lines.section("Processes that cannot be read:", unreadProcesses(processes))
	return cmp.Or(printLines(a.stdout, lines), err)
}

func processesTable(tasks []framework.TaskProcesses, now time.Time) table {
	rows := table{{"TASK", "ATTEMPT", "PROCESS", "STATE", "RUNS", "STARTED", "TOOK", "EXIT"}}
	for _, task := range tasks {
		for _, p := range task.Processes {
			var started, took, exit string
			if !p.StartTime.IsZero() {
				started = p.StartTime.Local().Format("2006-01-02T15:04:05")
			}
			if !p.StartTime.IsZero() && (p.State == framework.ProcessRunning || !p.EndTime.IsZero()) {
				took = span(p.Duration(now))
			}
			if p.ExitCode != nil {
				exit = strconv.Itoa(*p.ExitCode)
			}
			if p.ExitCode != nil && p.State == framework.ProcessRunning {
				exit += " (the run before)"
			}
			rows.add(taskName(task.TaskRole, task.Index), strconv.Itoa(task.Attempt), p.Name, string(p.State), strconv.Itoa(p.Runs), started, took, exit)
		}
	}
	return rows
}

func unreadProcesses(tasks []framework.TaskProcesses) (lines []string) {
	for _, task := range tasks {
		if task.Error != "" {
			lines = append(lines, cleanLine(taskName(task.TaskRole, task.Index)+": "+task.Error))
		}
	}
	if more := len(lines) - maxLogWarnings; more > 0 {
		lines = append(lines[:maxLogWarnings], "and those of "+count(more, "more task")+"; -o json has every reason")
	}
	return lines
}
