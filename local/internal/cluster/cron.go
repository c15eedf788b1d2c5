package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/substorm-dev/substorm/realis/aurora"
)

type cronJob struct {
	config   *aurora.JobConfiguration
	schedule *cron.SpecSchedule
	next     timer
	// afterKill is the run that starts once the tasks in dying have ended.
	afterKill *aurora.JobConfiguration
	dying     []*task
}

func (c *Cluster) cron(key aurora.JobKey) *cronJob { return c.role(key.Role).crons[key] }

// ScheduleCronJob stores a template. With replaceOnly there must be one already.
func (c *Cluster) ScheduleCronJob(j *aurora.JobConfiguration, replaceOnly bool) *aurora.Response {
	if j == nil || !ValidKey(j.Key) {
		return thrown()
	}
	if err := c.settings.sanitizeJob(j); err != nil {
		return invalid("%v", err)
	}
	if j.CronSchedule == nil {
		return invalid("Job %s has no cron schedule", path(*j.Key))
	}
	template := c.cron(*j.Key)
	r := cmp.Or(c.refuseUpdating(j.Key), c.refuseCount(int(j.InstanceCount)), c.refuseCronQuota(j, template))
	if r == nil && template == nil && !replaceOnly {
		r = c.refuseExisting(*j.Key)
	}
	schedule, valid := parseCrontab(*j.CronSchedule)
	switch {
	case r != nil:
		return r
	case *j.CronSchedule == "":
		return invalid("Job has an empty cron schedule.")
	case !valid:
		return invalid("Invalid cron schedule: %s", *j.CronSchedule)
	case j.CronCollisionPolicy == aurora.CronCollisionPolicy_RUN_OVERLAP:
		return invalid("The RUN_OVERLAP collision policy has been removed (AURORA-38).")
	case template == nil && replaceOnly:
		return invalid("No cron job found for %s.", path(*j.Key))
	case template == nil:
		template = &cronJob{}
		c.ensureRole(j.Key.Role).crons[*j.Key] = template
	}
	template.config, template.schedule = j, schedule
	if !c.armCron(template, c.now) {
		// Aurora finds this out after it has stored the template, and leaves it there.
		return invalid("The cron schedule %s will never fire.", *j.CronSchedule)
	}
	return ok(nil)
}

func (c *Cluster) refuseCronQuota(j *aurora.JobConfiguration, old *cronJob) *aurora.Response {
	if !j.TaskConfig.GetProduction() {
		return nil
	}
	r := c.role(j.Key.Role)
	need := c.consumption(r, nil)[prodShared].Plus(j.InstanceCount, Total(j.TaskConfig.Resources))
	if old != nil {
		need = need.Plus(-old.config.InstanceCount, Total(old.config.TaskConfig.Resources))
	}
	return r.refuseOverQuota(need)
}

func (c *Cluster) armCron(template *cronJob, after time.Time) bool {
	c.disarm(&template.next)
	next := template.schedule.Next(after)
	if next.IsZero() {
		return false
	}
	c.arm(&template.next, next.Sub(c.now), func() {
		// If the wall clock has been set back meanwhile, this run must not come again.
		c.armCron(template, time.UnixMilli(max(c.nowMs(), next.UnixMilli())))
		c.runCron(template)
	})
	return true
}

// DescheduleCronJob removes a template and leaves its tasks running.
func (c *Cluster) DescheduleCronJob(key *aurora.JobKey) *aurora.Response {
	if r := c.refuseUpdating(key); r != nil {
		return r
	}
	template := c.cron(*key)
	if template == nil {
		return Answer(aurora.ResponseCode_OK, "Job %s is not scheduled with cron", path(*key))
	}
	c.disarm(&template.next)
	delete(c.role(key.Role).crons, *key)
	return ok(nil)
}

// StartCronJob runs a template now.
func (c *Cluster) StartCronJob(key *aurora.JobKey) *aurora.Response {
	if !ValidKey(key) {
		return thrown()
	}
	template := c.cron(*key)
	if template == nil {
		return invalid("Failed to start cron job - No cron job found for %s.", path(*key))
	}
	c.runCron(template)
	return ok(nil)
}

func (c *Cluster) runCron(template *cronJob) {
	earlier := inOrder(c.active(*template.config.Key))
	if template.afterKill != nil || len(earlier) > 0 && template.config.CronCollisionPolicy == aurora.CronCollisionPolicy_CANCEL_NEW {
		return
	}
	for _, t := range earlier {
		c.change(t, killing, new("Killed by cronScheduler"))
	}
	template.afterKill, template.dying = template.config, earlier
	c.resumeCronRun(template)
}

func (c *Cluster) resumeCronRun(template *cronJob) {
	if run := template.afterKill; run != nil && !slices.ContainsFunc(template.dying, (*task).isActive) {
		template.afterKill, template.dying = nil, nil
		c.insert(run.TaskConfig, 0, run.InstanceCount)
	}
}

func (t *task) isActive() bool { return !t.deleted && isActive(t.Status) }
