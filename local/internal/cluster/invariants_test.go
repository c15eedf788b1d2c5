package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// obedientWorld answers after a second, and checks that launches and releases pair up.
type obedientWorld struct {
	*testing.T
	c        *Cluster
	launched map[string]bool
}

func (w *obedientWorld) Ports(_ string, n int) ([]int32, bool) { return make([]int32, n), true }

func (w *obedientWorld) Launch(t *aurora.AssignedTask) {
	if w.launched[t.TaskId] {
		w.Fatalf("%s is launched twice", t.TaskId)
	}
	w.launched[t.TaskId] = true
	w.c.After(time.Second, func() { w.c.Report(t.TaskId, running, "") })
}

func (w *obedientWorld) Kill(id string) {
	w.c.After(time.Second, func() { w.c.Report(id, killed, "") })
}

func (w *obedientWorld) Release(t *aurora.AssignedTask) {
	if !w.launched[t.TaskId] {
		w.Fatalf("%s is released but not launched", t.TaskId)
	}
	delete(w.launched, t.TaskId)
}

func (w *obedientWorld) AskCoordinator(_ CoordinatorQuestion, allowed func()) {
	w.c.After(time.Second, allowed)
}

func newTestCluster(t *testing.T) (*Cluster, *obedientWorld) {
	s := Settings{
		Overhead: Resources{MilliCPUs: 250, RAMMB: 128}, Environments: regexp.MustCompile("test"),
		MaxTasksPerJob: 10, MinSLAInstances: 2, HistoryPerJob: 3,
		FlapThreshold: time.Minute, InitialFlapDelay: time.Second, MaxFlapDelay: time.Minute, TransientTimeout: time.Minute,
		PreemptionDelay: 5 * time.Second, PreemptionInterval: 5 * time.Second, SLAInterval: 5 * time.Second,
		HistoryMinAge: time.Second, HistoryMaxAge: time.Hour,
	}
	for _, name := range []string{"a", "b", "c"} {
		s.Agents = append(s.Agents, AgentSpec{name, name, Resources{4000, 4096, 4096, 10}, map[string]string{"host": name}})
	}
	w := &obedientWorld{T: t, launched: map[string]bool{}}
	w.c = New(s, w, time.Unix(1e9, 0))
	w.c.ensureRole("www").quota = Resources{12_000, 1e6, 1e6}
	return w.c, w
}

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

// randomRequest does one thing that a user, an operator, Mesos or time can do.
func randomRequest(c *Cluster, r *rand.Rand) {
	key := &aurora.JobKey{Role: "www", Environment: "test", Name: pick(r, "x", "y", "z")}
	config := &aurora.TaskConfig{
		Job: key, IsService: r.IntN(2) == 0, Priority: r.Int32N(2), Tier: new(pick(r, "preferred", "preemptible")),
		ExecutorConfig: &aurora.ExecutorConfig{Name: new(executorName)},
		Resources:      []*aurora.Resource{{NumCpus: new(pick(r, 0.1, 1, 3))}, {RamMb: new(int64(64))}, {DiskMb: new(int64(64))}, {NamedPort: new("p")}},
		Constraints: pick(r, nil, nil, []*aurora.Constraint{
			{Name: "host", Constraint: &aurora.TaskConstraint{Limit: &aurora.LimitConstraint{Limit: 1}}}}),
		PartitionPolicy: pick(r, nil, &aurora.PartitionPolicy{}),
		SlaPolicy: pick(r, nil, nil, &aurora.SlaPolicy{CountSlaPolicy: &aurora.CountSlaPolicy{Count: 1}},
			&aurora.SlaPolicy{CoordinatorSlaPolicy: &aurora.CoordinatorSlaPolicy{}}),
	}
	job := &aurora.JobConfiguration{Key: key, TaskConfig: config, InstanceCount: 1 + r.Int32N(4)}
	hosts, instances := &aurora.Hosts{HostNames: []string{pick(r, "a", "b", "c")}}, []int32{r.Int32N(4)}
	command := func() {
		if u := c.role("www").updating[*key]; u != nil {
			c.CommandUpdate(u.header.Key, pick(r, Pause, Resume, Resume, Abort, Rollback), Audit{})
			c.PulseJobUpdate(u.header.Key)
		}
	}
	report := func() {
		if t := c.active(*key)[instances[0]]; t != nil {
			c.Report(t.id(), pick(r, finished, failed, killed, lost, partitioned, running, status(r.IntN(int(statusCount)))), "")
		}
	}
	wait := func() { c.Advance(c.now.Add(pick(r, time.Second, time.Second, 10*time.Second, time.Minute))) }
	pick(r, command, report, report, report, wait, wait, wait, wait,
		func() { c.CreateJob(job) },
		func() { c.KillTasks(key, pick(r, nil, instances), Audit{}) },
		func() { c.RestartShards(key, instances, Audit{}) },
		func() { c.AddInstances(&aurora.InstanceKey{JobKey: key}, 1) },
		func() { c.PruneTasks(&aurora.TaskQuery{JobName: &key.Name}) },
		func() { job.CronSchedule = new("* * * * *"); c.ScheduleCronJob(job, false) },
		func() { c.DescheduleCronJob(key) },
		func() { c.HoldOffers(r.IntN(4) == 0) },
		func() { pick(r, c.StartMaintenance, c.DrainHosts, c.EndMaintenance, c.EndMaintenance)(hosts) },
		func() {
			c.SLADrainHosts(hosts, config.SlaPolicy, 30)
			c.Settle()
			pick(r, c.EndMaintenance, c.MaintenanceStatus)(hosts)
		},
		func() {
			config.IsService = true
			c.StartJobUpdate(&aurora.JobUpdateRequest{TaskConfig: config, InstanceCount: job.InstanceCount, Settings: &aurora.JobUpdateSettings{
				UpdateGroupSize: 2, WaitForBatchCompletion: r.IntN(2) == 0, MinWaitInInstanceRunningMs: 2000, RollbackOnFailure: true,
				SlaAware: new(config.SlaPolicy != nil), BlockIfNoPulsesAfterMs: pick(r, nil, new(int32(5000))),
			}}, Audit{})
		},
	)()
	c.Settle()
}

// inconsistency recomputes every index from the tasks, and says what differs.
func inconsistency(c *Cluster, w *obedientWorld) string {
	used, placed, stats := map[*agent]Resources{}, map[string]bool{}, map[*job]*aurora.JobStats{}
	consumed := charges{}
	for id, t := range c.tasks {
		if isActive(t.Status) {
			consumed[chargeOf(t.config())]++
		}
		j := c.role("www").jobs[*t.config().Job]
		switch {
		case j != t.job || j.role.byStatus[t.Status][t.slot] != t:
			return id + " is not indexed"
		case isActive(t.Status) != (j.active[t.instance()] == t) || isTerminal(t.Status) != slices.Contains(j.ended, t):
			return id + " is not the only active task of its instance, or not in its job's history"
		case t.Status == pending && !slices.Contains(t.group().tasks, t):
			return id + " is pending and in no queue"
		case t.Status == pending && !c.offersHeld && slices.ContainsFunc(c.agents, func(a *agent) bool { return c.fits(t.group(), a) }):
			return id + " is pending although it fits"
		case t.agent != nil && isActive(t.Status):
			used[t.agent], placed[id] = used[t.agent].Plus(1, c.footprint(t.config())), true
		}
		if stats[j] == nil {
			stats[j] = &aurora.JobStats{}
		}
		*bucket(stats[j], t.Status)++
	}
	for _, j := range c.role("www").jobs {
		if !j.stats.Equals(stats[j]) {
			return fmt.Sprintf("%v counts %v, and has %v", j.key, j.stats, stats[j])
		}
	}
	for _, a := range c.agents {
		if a.free.Plus(1, used[a]) != a.Capacity || !a.free.covers(&Resources{}) || a.mode == aurora.MaintenanceMode_DRAINED && len(a.tasks) > 0 {
			return fmt.Sprintf("agent %s is %v with %v free and %v used", a.Name, a.mode, a.free, used[a])
		}
	}
	if booked := c.role("www").charged; !maps.Equal(booked, consumed) {
		return fmt.Sprintf("the role is charged %v, and uses %v", booked, consumed)
	}
	if q := c.waiting; len(slices.DeleteFunc(slices.Clone(q.groups), func(g *group) bool { return len(g.tasks) > 0 })) != q.spent {
		return "the spent groups are miscounted"
	}
	if !maps.Equal(placed, w.launched) {
		return fmt.Sprintf("%v are placed, and %v are launched", placed, w.launched)
	}
	return ""
}

func TestTheBooksBalanceWhateverHappens(t *testing.T) {
	slow.Test(t)
	seen := map[status]bool{}
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		c, w := newTestCluster(t)
		for step := range 300 {
			randomRequest(c, r)
			if problem := inconsistency(c, w); problem != "" {
				t.Fatalf("seed %d, step %d: %s", seed, step, problem)
			}
			for _, task := range c.tasks {
				seen[task.Status] = true
			}
		}
		// Once all is stopped, nothing may be left: no task, no update, not even a timer.
		for _, name := range []string{"x", "y", "z"} {
			key := &aurora.JobKey{Role: "www", Environment: "test", Name: name}
			if u := c.role("www").updating[*key]; u != nil {
				c.CommandUpdate(u.header.Key, Abort, Audit{})
			}
			c.DescheduleCronJob(key)
			c.KillTasks(key, nil, Audit{})
		}
		for range 10 {
			c.Settle()
			c.Advance(c.now.Add(time.Hour))
		}
		if left := len(c.tasks) + len(c.updates) + len(c.timers) + len(w.launched); left > 0 {
			t.Fatalf("seed %d leaves %d tasks, %d updates and %d timers", seed, len(c.tasks), len(c.updates), len(c.timers))
		}
	}
	if len(seen) != 14 {
		t.Errorf("only the statuses %v came up, and there are 14 besides INIT", seen)
	}
}
