package auroracmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/realis"
)

const usualTimeout = 10 * time.Minute

var jobCommands = []command{
	{use: "create FILE", short: "Launch a job, and wait until it runs",
		flags: "no-wait timeout watch finish", timeout: usualTimeout, accept: acceptCreate, run: createJob},
	{use: "list [SCOPE]", short: "List active and scheduled jobs, with their counts of tasks", flags: "ended", run: listJobs},
	{use: "status SCOPE", short: "Show each instance, and why it is pending or has ended", flags: "history", run: showStatus},
	{use: "inspect FILE|KEY[/INSTANCES]", short: "Show a job as its file or the scheduler has it", accept: acceptInspect, run: inspectJob},
	{use: "diff FILE [INSTANCES]", short: "Show how a file differs from what runs", flags: "from", run: diffJob},
	{use: "logs KEY[/INSTANCES]", short: "Print the output of each instance's newest task", flags: "logs", run: printLogs},
	{use: "url KEY", short: "Print the address of a job's page", run: func(c *call) error {
		url, err := c.JobURL(c.ctx, c.key)
		return c.done(err, "%s", url)
	}},
	{use: "wait KEY[/INSTANCES]", short: "Wait until a job runs", flags: "timeout watch finish", timeout: usualTimeout, run: waitForJob},
	{use: "restart KEY[/INSTANCES]", short: "Replace tasks with new ones of the same configuration",
		flags: "no-wait timeout watch restart-batch", run: restartJob},
	{use: "add KEY/INSTANCE COUNT", short: "Add copies of an instance",
		flags: "no-wait timeout watch", timeout: usualTimeout, accept: acceptAdd, run: addInstances},
	{use: "remove KEY COUNT", short: "Kill the highest instances", flags: "no-wait timeout message all", timeout: usualTimeout, run: removeInstances},
	{use: "kill KEY[/INSTANCES]", short: "Kill some instances, or with --all the whole job",
		flags: "no-wait timeout message all", timeout: usualTimeout, accept: acceptKill, run: killJob},
}

func acceptCreate(c *call) error {
	switch job := c.file.Job; {
	case job.CronSchedule != "":
		return usagef("%s has a cron schedule; store it with 'substorm aurora cron schedule'", job.Key)
	case job.Task.Service && c.finish:
		return usagef("%s is a service, which never finishes; leave out --finish", job.Key)
	}
	return nil
}

func createJob(c *call) error {
	before, err := c.Tasks(c.ctx, c.key.Query())
	if err != nil {
		return err
	}
	if err := c.CreateJob(c.ctx, c.file.Job); err != nil {
		return err
	}
	return c.awaitStart("Created", span(0, c.file.Job.Instances), before)
}

func span(first, count int) []int {
	return realis.InstancesIn([]realis.Range{{First: first, Last: first + count - 1}})
}

// awaitStart follows a request that launches some instances.
func (c *call) awaitStart(did string, instances []int, before []realis.Task) error {
	c.instances = instances
	return c.follow(did, func(ctx context.Context) error {
		tasks, err := c.WaitStarted(ctx, c.key, realis.Start{Instances: instances, Before: before, Watch: c.watch, Finish: c.finish})
		if err == nil && slices.ContainsFunc(tasks, func(t realis.Task) bool { return t.Status.Active() && !t.Config.Service }) {
			c.Note(fmt.Sprintf("It runs, and has not finished. For its outcome, use 'substorm aurora job wait %s --finish'.", c.key))
		}
		return err
	})
}

// follow says what was done to the job's instances, waits unless told not to, and shows where they then stand.
func (c *call) follow(did string, wait func(context.Context) error) error {
	what := c.key.String()
	if c.instances != nil {
		what += "/" + ranges(c.instances)
	}
	c.Note(did + " " + what + ".")
	var err error
	if !c.noWait {
		err = c.wait(c.whyPending, wait)
	}
	ctx, cancel := context.WithTimeout(c.ctx, lastLook)
	defer cancel()
	jobs, readErr := c.JobStatuses(ctx, c.scopeQuery())
	if readErr != nil {
		c.cannotShow(readErr)
		return err
	}
	job := append(jobs, realis.JobStatus{Key: c.key, Tasks: []realis.TaskStatus{}})[0]
	if errors.Is(err, realis.ErrEnded) {
		err = fmt.Errorf("%w\nSee its output with 'substorm aurora job logs %s'", err, c.key)
	} else {
		job.Earlier = nil
	}
	return cmp.Or(err, c.print(job, c.statusRows(job)...))
}

func waitForJob(c *call) error {
	jobs, err := c.statuses()
	if err != nil {
		return err
	}
	// A service is judged by the tasks that it has now, and not by those that a smaller size or a crash has left behind.
	before, instances := jobs[0].Earlier, []int{}
	for _, t := range jobs[0].Tasks {
		if t.Config.Service && c.finish {
			return usagef("%s is a service, which never finishes; leave out --finish", c.key)
		}
		if !t.Config.Service || t.Status.Active() || c.instances != nil {
			instances = append(instances, t.Instance)
		}
	}
	if missing := without(c.instances, instances); len(missing) > 0 {
		return usagef("%s has no instance %s", c.key, ranges(missing))
	}
	if len(instances) == 0 {
		instances = nil // Every task has ended, and the wait says how.
	}
	return c.awaitStart("Waiting for", instances, before)
}

// without returns the instances that are not among others, which are in order.
func without(instances, others []int) []int {
	return slices.DeleteFunc(slices.Clone(instances), func(n int) bool {
		_, found := slices.BinarySearch(others, n)
		return found
	})
}

// activeInstances fails if the job has none.
func (c *call) activeInstances() ([]int, error) {
	active, err := c.Instances(c.ctx, c.key)
	if err == nil && len(active) == 0 {
		err = usagef("%s has no active task", c.key)
	}
	return active, err
}

func restartJob(c *call) error {
	active, err := c.activeInstances()
	if err != nil {
		return err
	}
	if idle := without(c.instances, active); len(idle) > 0 {
		return usagef("%s/%s has no active task; the active instances are %s", c.key, ranges(idle), ranges(active))
	}
	if c.instances == nil {
		c.instances = active
	}
	if c.noWait {
		if err := c.RestartInstances(c.ctx, c.key, c.instances); err != nil {
			return err
		}
	}
	return c.follow("Restarting", func(ctx context.Context) error {
		return c.RestartInBatches(ctx, c.key, c.instances, cmp.Or(c.batchSize, len(c.instances)), c.watch)
	})
}

func acceptAdd(c *call) error {
	if len(c.instances) != 1 {
		return usagef("name the one instance to copy, as in %s/0", c.key)
	}
	return nil
}

func addInstances(c *call) error {
	active, err := c.activeInstances()
	if err != nil {
		return err
	}
	before, err := c.Tasks(c.ctx, c.key.Query())
	if err == nil {
		err = c.AddInstances(c.ctx, c.key, c.instances[0], c.count)
	}
	if err != nil {
		return err
	}
	return c.awaitStart("Added", span(slices.Max(active)+1, c.count), before)
}

func removeInstances(c *call) error {
	active, err := c.activeInstances()
	if err != nil {
		return err
	}
	dying, err := c.Instances(c.ctx, c.key, realis.StatusKilling)
	if err != nil {
		return err
	}
	if c.count == len(without(active, dying)) && !c.all {
		return usagef("that would kill every instance of %s; add --all if you mean it", c.key)
	}
	c.instances, err = c.RemoveInstances(c.ctx, c.key, c.count, c.message)
	if errors.Is(err, realis.ErrOutcomeUnknown) {
		return fmt.Errorf("%w\nRemoving again might pick other instances, so use 'job kill %s/%s'", err, c.key, ranges(c.instances))
	} else if err != nil {
		return err
	}
	return c.awaitEnd("Killing")
}

func acceptKill(c *call) error {
	if c.all == (c.instances != nil) {
		return usagef("either name the instances to kill, as in %s/0-3,7, or give --all for the whole job", c.key)
	}
	return nil
}

func killJob(c *call) (err error) {
	var hit bool
	if c.all {
		hit, err = c.KillJob(c.ctx, c.key, c.message)
	} else {
		hit, err = c.KillInstances(c.ctx, c.key, c.instances, c.message)
	}
	if err != nil {
		return err
	}
	if hit {
		return c.awaitEnd("Killing")
	}
	if _, err := c.statuses(); err != nil {
		return err // The name may be misspelt, while the job that was meant runs on.
	}
	return c.awaitEnd("There was no active task in")
}

func (c *call) awaitEnd(did string) error {
	return c.follow(did, func(ctx context.Context) error {
		_, err := c.WaitEnded(ctx, c.scopeQuery())
		return err
	})
}
