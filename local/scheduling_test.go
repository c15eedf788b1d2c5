package local_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/agentsize"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

func (r rig) expectReasons(job realis.Job, want ...string) {
	r.Helper()
	equal(r, fmt.Sprint(slices.Sorted(maps.Values(must(r.client.PendingReasons(r.ctx, job.Key.Query()))))), fmt.Sprint(want))
}

func TestAnAgentHoldsExactlyItsSizeLessTheExecutor(t *testing.T) {
	config := local.Config{Agents: 2, CPUs: 3.3, Memory: 1 << 30, GPUs: 1}
	simulate(t, config, func(r rig) {
		size := agentsize.Size{Agents: config.Agents, CPUs: config.CPUs, Memory: config.Memory, GPUs: config.GPUs}.WithDefaults()
		whole := newJob("whole", size.Agents+1)
		whole.Task.Resources = realis.Resources{
			CPU: size.CPUs - agentsize.ExecutorCPUs, RAMMB: (size.Memory - agentsize.ExecutorMemory) >> 20, DiskMB: size.Disk >> 20, GPU: int64(size.GPUs),
		}
		r.expect(r.create(whole), "0:RUNNING 1:RUNNING 2:PENDING")
		r.expectReasons(whole, "Insufficient: CPU,Insufficient: RAM,Insufficient: disk,Insufficient: GPU")
		check(r, r.SetTaskStatus(r.activeTask(whole, 0), realis.StatusFinished, ""))
		r.expect(whole, "0:FINISHED 1:RUNNING 2:RUNNING")
		must(r.client.KillJob(r.ctx, whole.Key, ""))

		whole.Key.Name, whole.Instances = "more", 1
		whole.Task.Resources.RAMMB++
		r.expectReasons(r.create(whole), "Insufficient: RAM")
	})
}

func TestConstraints(t *testing.T) {
	config := local.Config{Agents: 3, Attributes: []map[string]string{{"disk": "ssd,hdd"}, {}, {"dedicated": "www/db"}}}
	for name, c := range map[string]struct {
		constraint realis.Constraint
		hosts      string
		reasons    []string
	}{
		"value":     {realis.Constraint{Name: "disk", Values: []string{"hdd"}}, "[agent-0 agent-0 agent-0]", nil},
		"negated":   {realis.Constraint{Name: "disk", Values: []string{"ssd"}, Negated: true}, "[agent-1 agent-1 agent-1]", nil},
		"limit":     {realis.Constraint{Name: "host", Limit: 1}, "[agent-0 agent-1 ]", []string{"Limit not satisfied: host"}},
		"limit two": {realis.Constraint{Name: "rack", Limit: 2}, "[agent-0 agent-1 agent-0]", nil},
		"dedicated": {realis.Dedicated("www/db"), "[agent-2 agent-2 agent-2]", nil},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, config, func(r rig) {
				job := newJob("picky", 3)
				job.Task.Constraints = []realis.Constraint{c.constraint}
				var hosts []string
				for _, task := range r.tasks(r.create(job)) {
					hosts = append(hosts, task.Host)
				}
				equal(r, fmt.Sprint(hosts), c.hosts)
				r.expectReasons(job, c.reasons...)
			})
		})
	}
}

func TestMaintenanceKeepsTasksAway(t *testing.T) {
	simulate(t, local.Config{Agents: 2}, func(r rig) {
		must(r.client.StartMaintenance(r.ctx, []string{"agent-0"}))
		job := r.create(newJob("moving", 1))
		equal(r, r.tasks(job)[0].Host, "agent-1")
		must(r.client.DrainHosts(r.ctx, []string{"agent-0", "agent-1"}))
		r.expectReasons(job, "Host drained for maintenance")
		must(r.client.EndMaintenance(r.ctx, []string{"agent-0"}))
		r.expect(job, "0:KILLED 0:RUNNING")
	})
}

func TestPriorityPreemptsOnlyWithinARoleAndAfterTheDelay(t *testing.T) {
	simulate(t, local.Config{Agents: 1, CPUs: 2.5}, func(r rig) {
		low := r.create(newJob("low", 2))
		stranger, high := newJob("stranger", 1), newJob("high", 1)
		stranger.Key.Role, stranger.Task.Priority, high.Task.Priority = "other", 9, 1
		r.create(stranger)
		r.create(high)
		time.Sleep(3*time.Minute - time.Second)
		r.expect(high, "0:PENDING")
		time.Sleep(time.Hour)
		r.expect(high, "0:RUNNING")
		r.expect(stranger, "0:PENDING")
		equal(r, fmt.Sprint(r.count(low, realis.StatusKilled), r.count(low, realis.StatusRunning)), "1 1")
	})
}

func TestTheFlappingPenaltyGrowsToItsLimit(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		job := r.create(service(1, "1"))
		var waits []time.Duration
		for range 40 {
			r.crash(job, 0)
			start := time.Now()
			for r.count(job, realis.StatusRunning) == 0 {
				time.Sleep(30 * time.Second)
			}
			if waits = append(waits, time.Since(start)); time.Since(start) == 5*time.Minute {
				break
			}
		}
		if waits[0] != 0 || waits[1] < 30*time.Second || waits[1] > time.Minute || slices.Max(waits) != 5*time.Minute {
			r.Errorf("waited %v", waits)
		}
	})
}

func TestCronRunsOnScheduleInUTC(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		job := newJob("nightly", 1)
		job.CronSchedule = "30 2 * * *"
		check(r, r.client.ScheduleCron(r.ctx, job))
		first := must(r.client.JobSummaries(r.ctx, "www"))[0].NextCronRun
		equal(r, first.UTC().Format(time.DateTime), "2000-01-01 02:30:00")
		time.Sleep(time.Until(first) - time.Second)
		r.expect(job, "")
		time.Sleep(time.Second)
		r.expect(job, "0:RUNNING")

		time.Sleep(24*time.Hour - time.Minute)
		release := r.HoldKills()
		time.Sleep(time.Minute)
		r.expect(job, "0:KILLING")
		release()
		r.expect(job, "0:KILLED 0:RUNNING")

		check(r, r.client.DescheduleCron(r.ctx, job.Key))
		time.Sleep(24 * time.Hour)
		r.expect(job, "0:KILLED 0:RUNNING")
	})
}

func TestCronRefusals(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		for message, change := range map[string]func(*aurora.JobConfiguration){
			"has no cron schedule":        func(j *aurora.JobConfiguration) { j.CronSchedule = nil },
			"empty cron schedule":         func(j *aurora.JobConfiguration) { j.CronSchedule = new("") },
			"Invalid cron schedule":       func(j *aurora.JobConfiguration) { j.CronSchedule = new("@daily") },
			"A service task may not":      func(j *aurora.JobConfiguration) { j.TaskConfig.IsService = true },
			"RUN_OVERLAP":                 func(j *aurora.JobConfiguration) { j.CronCollisionPolicy = aurora.CronCollisionPolicy_RUN_OVERLAP },
			"Insufficient resource quota": func(j *aurora.JobConfiguration) { j.TaskConfig.Tier = new("preferred") },
			"will never fire":             func(j *aurora.JobConfiguration) { j.Key.Name, j.CronSchedule = "never", new("0 0 30 2 *") },
		} {
			job := must(newJob("refused", 1).Thrift())
			job.CronSchedule = new("* * * * *")
			change(job)
			_, err := r.client.Raw().ScheduleCronJob(r.ctx, job)
			failsWith(r, err, "INVALID_REQUEST")
			failsWith(r, err, message)
		}
		r.create(newJob("refused", 1))
		// The date that never comes is refused, yet its template stays.
		equal(r, errors.Is(r.client.CreateJob(r.ctx, newJob("never", 1)), realis.ErrJobExists), true)
	})
}

func TestQuotaChargesTheLargerEndOfAnUpdateAndCronTemplates(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		used := func() float64 { return must(r.client.Quota(r.ctx, "www")).ProductionShared.CPU }
		check(r, r.client.SetQuota(r.ctx, "www", realis.Resources{CPU: 7, RAMMB: 1e4, DiskMB: 1e4}))
		job, cron := service(2, "1"), newJob("cron", 3)
		job.Task.Tier, cron.Task.Tier, cron.CronSchedule = "preferred", "preferred", "0 0 1 6 *"
		r.create(job)
		check(r, r.client.ScheduleCron(r.ctx, cron))
		check(r, r.client.StartCron(r.ctx, cron.Key))
		equal(r, used(), 5)

		job.Task.Resources.CPU = 2.5
		_, _, err := r.client.StartUpdate(r.ctx, realis.Update{Job: job}, "")
		failsWith(r, err, "CPU quota exceeded by 1.00 core(s)")
		job.Task.Resources.CPU = 2
		r.update(job, realis.UpdateSettings{})
		equal(r, used(), 7)
	})
}

func TestPagesOfAQueryFitTogether(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		q := r.create(newJob("paged", 25)).Key.Query()
		seen := map[string]bool{}
		for q.Limit = 10; q.Offset < 40; q.Offset += q.Limit {
			page := must(r.client.Tasks(r.ctx, q))
			equal(r, len(page), max(0, min(10, 25-q.Offset)))
			for _, task := range page {
				seen[task.ID] = true
			}
		}
		equal(r, len(seen), 25)
	})
}

func TestASummaryShowsTheNewestConfiguration(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		shown := func() string { return must(r.client.JobSummaries(r.ctx, "www"))[0].Job.Task.Executor.Data }
		job := r.running(1)
		r.update(service(1, "2"), realis.UpdateSettings{})
		time.Sleep(watch)
		equal(r, shown(), "2")
		must(r.client.KillJob(r.ctx, job.Key, ""))
		equal(r, shown(), "2")
	})
}

func TestPagesFollowTheCluster(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		job, cron := r.create(newJob("busy", 1)), newJob("cron", 1)
		cron.CronSchedule = "0 0 1 6 *"
		check(r, r.client.ScheduleCron(r.ctx, cron))
		defer r.HoldKills()()
		must(r.client.DrainHosts(r.ctx, []string{"agent-0", "agent-1"}))
		must(r.client.StartMaintenance(r.ctx, []string{"agent-2"}))
		for path, want := range map[string]string{
			"/maintenance": `{"DRAINED":["agent-1"],"SCHEDULED":["agent-2"],"DRAINING":{"agent-0":["` + r.activeTask(job, 0) + `"]}}`,
			"/cron":        `{"scheduled":{"www/test/cron":"0 0 1 6 *"}}`,
			"/vars.json":   `"task_store_DRAINING":1,"task_store_FAILED":0`,
		} {
			if _, page := r.request(http.MethodGet, path, ""); !strings.Contains(page, want) {
				r.Errorf("%s is %s, want %s", path, page, want)
			}
		}
	})
}
