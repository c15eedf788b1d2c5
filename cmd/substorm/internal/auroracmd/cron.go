package auroracmd

import (
	"slices"

	"github.com/substorm-dev/substorm/realis"
)

var cronCommands = []command{
	{use: "schedule FILE", short: "Store a job to run on its schedule, or replace the stored one", accept: acceptCron, run: func(c *call) error {
		return c.done(c.ScheduleCron(c.ctx, c.file.Job), "Scheduled %s for %q, in the scheduler's time zone.", c.key, c.file.Job.CronSchedule)
	}},
	{use: "deschedule KEY", short: "Remove a schedule, and leave its tasks running", run: onCron(func(c *call, _ realis.JobSummary) error {
		return c.done(c.DescheduleCron(c.ctx, c.key), "Descheduled %s.", c.key)
	})},
	{use: "start KEY", short: "Run a scheduled job now", flags: "no-wait timeout watch finish", timeout: usualTimeout, run: onCron(startCron)},
	{use: "show KEY", short: "Show a scheduled job", run: onCron(func(c *call, cron realis.JobSummary) error { return c.printJob(cron.Job) })},
	{use: "list [SCOPE]", short: "List schedules with their next runs", run: func(c *call) error {
		crons, err := c.crons()
		return printList(c, crons, err, "JOB NEXT-RUN ON-COLLISION ACTIVE SCHEDULE", func(j realis.JobSummary) []string {
			return row(j.Key, stamp(j.NextCronRun), j.Job.CronCollision, j.Pending+j.Active, j.Job.CronSchedule)
		})
	}},
}

func acceptCron(c *call) error {
	if c.file.Job.CronSchedule == "" {
		return usagef("the file gives %s no cron schedule", c.key)
	}
	return nil
}

func (c *call) crons() ([]realis.JobSummary, error) {
	jobs, err := c.summaries()
	return slices.DeleteFunc(jobs, func(j realis.JobSummary) bool { return j.Job.CronSchedule == "" }), err
}

// onCron finds the scheduled job first, since the scheduler would deschedule a misspelt name without complaint.
func onCron(run func(*call, realis.JobSummary) error) func(*call) error {
	return func(c *call) error {
		c.scope = c.key
		crons, err := c.crons()
		if err != nil {
			return err
		}
		if len(crons) == 0 {
			return usagef("the scheduler has no cron job %s", c.key)
		}
		return run(c, crons[0])
	}
}

func startCron(c *call, cron realis.JobSummary) error {
	before, err := c.Tasks(c.ctx, c.key.Query())
	if err != nil {
		return err
	}
	if cron.Job.CronCollision == realis.CronCancelNew && slices.ContainsFunc(before, func(t realis.Task) bool { return t.Status.Active() }) {
		return usagef("the last run of %s is still active, and under CANCEL_NEW the scheduler would skip a new one", c.key)
	}
	if err := c.StartCron(c.ctx, c.key); err != nil {
		return err
	}
	return c.awaitStart("Started", span(0, cron.Job.Instances), before)
}
