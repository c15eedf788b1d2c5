package auroracmd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/internal/textfmt"
	"github.com/substorm-dev/substorm/realis"
)

func (c *call) summaries() ([]realis.JobSummary, error) {
	jobs, err := c.JobSummaries(c.ctx, c.scopeRole())
	return inScope(c, jobs, func(j realis.JobSummary) realis.JobKey { return j.Key }), err
}

func kindOf(job realis.Job) string {
	switch {
	case job.CronSchedule != "":
		return "cron"
	case job.Task.Service:
		return "service"
	}
	return "batch"
}

func listJobs(c *call) error {
	jobs, err := c.summaries()
	if !c.all {
		jobs = slices.DeleteFunc(jobs, func(j realis.JobSummary) bool { return j.Pending+j.Active == 0 && j.Job.CronSchedule == "" })
	}
	return printList(c, jobs, err, "JOB KIND PENDING ACTIVE FINISHED FAILED", func(j realis.JobSummary) []string {
		return row(j.Key, kindOf(j.Job), j.Pending, j.Active, j.Finished, j.Failed)
	})
}

// statuses returns at least one job. A cron job that has not run counts.
func (c *call) statuses() ([]realis.JobStatus, error) {
	c.scope = cmp.Or(c.key, c.scope)
	jobs, err := c.JobStatuses(c.ctx, c.scopeQuery())
	if jobs = inScope(c, jobs, func(j realis.JobStatus) realis.JobKey { return j.Key }); err != nil || len(jobs) > 0 {
		return jobs, err
	}
	if c.instances != nil {
		return nil, usagef("the scheduler has no task of %s/%s", c.scope, ranges(c.instances))
	}
	idle, err := c.summaries()
	for _, job := range idle {
		jobs = append(jobs, realis.JobStatus{Key: job.Key, Tasks: []realis.TaskStatus{}})
	}
	if err == nil && len(jobs) == 0 {
		err = usagef("the scheduler has no job %s", c.scope)
	}
	return jobs, err
}

func showStatus(c *call) error {
	jobs, err := c.statuses()
	if err != nil {
		return err
	}
	var rows [][]string
	for _, job := range jobs {
		rows = append(append(rows, line("")), c.statusRows(job)...)
	}
	return c.print(jobs, rows[1:]...)
}

const shownEarlier = 5

func (c *call) statusRows(job realis.JobStatus) [][]string {
	rows := [][]string{line("%s: %s", job.Key, job.Summary())}
	if u := job.Update; u != nil {
		rows = append(rows, line("Update %s is %s.", u.Key.ID, u.Status))
	}
	if len(job.Tasks) > 0 {
		rows = append(rows, strings.Fields("INSTANCE STATUS FOR HOST PORTS MESSAGE"))
	}
	for _, t := range job.Tasks {
		rows = append(rows, c.taskRows(t.Task, t.PendingReason)...)
	}
	earlier := job.Earlier
	if len(earlier) > shownEarlier && !c.history {
		rows, earlier = append(rows, line("The last %d of %d earlier tasks; --history shows all:", shownEarlier, len(earlier))), earlier[:shownEarlier]
	} else if len(earlier) > 0 {
		rows = append(rows, line("Earlier tasks:"))
	}
	for _, t := range earlier {
		rows = append(rows, c.taskRows(t, "")...)
	}
	return rows
}

func (c *call) taskRows(t realis.Task, reason string) [][]string {
	var ports []string
	for _, name := range slices.Sorted(maps.Keys(t.Ports)) {
		ports = append(ports, fmt.Sprint(name, ":", t.Ports[name]))
	}
	last := t.LastEvent()
	rows := [][]string{row(t.Instance, t.Status, age(last.Time), t.Host, strings.Join(ports, ","), textfmt.OneLine(cmp.Or(reason, last.Message)))}
	if c.history {
		rows = append(rows, line("  task %s", t.ID))
		for _, e := range t.Events {
			rows = append(rows, []string{strings.TrimRight(fmt.Sprint("  ", stamp(e.Time), " ", e.Status, " ", e.Message), " ")})
		}
	}
	return rows
}

// acceptInspect takes the argument for a file if there is one of that name, or it could be nothing else.
func acceptInspect(c *call) error {
	arg := c.words[0]
	_, missing := os.Stat(arg)
	c.offline = missing == nil || strings.Count(arg, "/") < 2 || slices.Contains([]string{".yaml", ".yml", ".json", ".aurora"}, filepath.Ext(arg))
	if c.offline {
		return c.readArgument("FILE", arg)
	}
	return c.readKey(arg)
}

func inspectJob(c *call) error {
	if c.offline {
		return c.printJob(c.file.Job)
	}
	stored, err := c.StoredJobs(c.ctx, c.key)
	if err != nil {
		return err
	}
	var choices []string
	var chosen realis.Job
	for _, s := range stored {
		if c.instances == nil || len(without(c.instances, realis.InstancesIn(s.Instances))) < len(c.instances) {
			choices, chosen = append(choices, c.key.String()+"/"+realis.FormatRanges(s.Instances)), s.Job
		}
	}
	switch len(choices) {
	case 0:
		return usagef("%s has no active task and no cron schedule", c.words[0])
	case 1:
		return c.printJob(chosen)
	}
	return usagef("the instances have different configurations; inspect one of %s", strings.Join(choices, " and "))
}

func (c *call) printJob(job realis.Job) error {
	title := line("%s: %s, %s", job.Key, kindOf(job), textfmt.Count(job.Instances, "instance"))
	return c.print(job, append([][]string{title}, fieldRows(job)...)...)
}

func fieldRows(job realis.Job) (rows [][]string) {
	fields := job.Fields()
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		rows = append(rows, line("  %s: %s", name, fields[name]))
	}
	return rows
}

func diffJob(c *call) error {
	against, err := realis.ParseJobKey(cmp.Or(c.from, c.key.String()))
	if err != nil {
		return err
	}
	diff, err := c.DiffJob(c.ctx, c.file.Job, against, c.instances)
	if err != nil {
		return err
	}
	var rows [][]string
	list := func(verb string, instances []realis.Range) {
		if len(instances) > 0 {
			rows = append(rows, line("%s instances %s", verb, realis.FormatRanges(instances)))
		}
	}
	list("add", diff.Add)
	list("remove", diff.Remove)
	for _, change := range diff.Update {
		list("update", change.Instances)
		for _, f := range change.Fields {
			rows = append(rows, line("  %s: %s -> %s", f.Field, cmp.Or(f.From, "(not set)"), cmp.Or(f.To, "(not set)")))
		}
	}
	list("keep", diff.Unchanged)
	return c.print(diff, rows...)
}

// maxFollowed bounds the tasks whose observers are asked every second.
const maxFollowed = 64

func printLogs(c *call) error {
	jobs, err := c.statuses()
	if err != nil {
		return err
	}
	tasks := lastPlaced(jobs[0])
	switch {
	case len(tasks) == 0:
		return usagef("no task of %s has been placed, so there is no output: %s", c.key, jobs[0].Summary())
	case c.logs.Follow && len(tasks) > maxFollowed:
		return usagef("--follow takes at most %d instances, and there are %d; name some, as in %s/0-9", maxFollowed, len(tasks), c.key)
	}
	var printing sync.Mutex
	var readers errgroup.Group
	if !c.logs.Follow {
		readers.SetLimit(1) // so that each task's lines stay together
	}
	for _, t := range tasks {
		readers.Go(func() error {
			err := c.TaskLogs(c.ctx, t, c.logs, func(l realis.LogLine) error {
				printing.Lock()
				defer printing.Unlock()
				return c.PrintLog(textfmt.TaskName(l.Process, l.Instance), l)
			})
			if err != nil && len(tasks) > 1 && c.ctx.Err() == nil && !errors.Is(err, realis.ErrInvalid) {
				c.Note(fmt.Sprintf("warning: instance %d: %v", t.Instance, err))
			}
			return err
		})
	}
	if err = readers.Wait(); errors.Is(err, realis.ErrUnavailable) {
		err = fmt.Errorf("%w; if the observer has another port, give --observer-port", err)
	}
	return err
}

// lastPlaced returns each instance's newest task or, while that waits for an agent, the one that it replaces.
func lastPlaced(job realis.JobStatus) (tasks []realis.Task) {
	earlier := map[string]realis.Task{}
	for _, t := range job.Earlier {
		earlier[t.ID] = t
	}
	for _, t := range job.Tasks {
		if t.Host == "" {
			t.Task = earlier[t.AncestorID]
		}
		if t.Host != "" {
			tasks = append(tasks, t.Task)
		}
	}
	return tasks
}
