package realis_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

// A cluster is the one in SUBSTORM_CLUSTER, or else an embedded scheduler. These
// tests touch only jobs of their own, so the cluster may be in use.
type cluster struct {
	*realis.Client
	t   *testing.T
	ctx context.Context
	key realis.JobKey
}

func connect(t *testing.T) cluster {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	t.Cleanup(cancel)
	on := clustertest.Connect(t, local.Config{Flags: local.AuroraFlags()})
	c := cluster{on.Client, t, ctx, realis.JobKey{Role: on.Role, Environment: on.Environment, Name: "realis-" + strings.ToLower(rand.Text()[:10])}}
	t.Cleanup(c.removeJob)
	return c
}

func (c cluster) removeJob() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	updates, err := c.Updates(ctx, realis.UpdateQuery{Job: c.key, Statuses: realis.ActiveUpdateStatuses()})
	for _, u := range updates {
		err = errors.Join(err, c.AbortUpdate(ctx, u.Key, "the test is over"))
	}
	if err := errors.Join(err, c.DescheduleCron(ctx, c.key), second(c.KillJob(ctx, c.key, "the test is over"))); err != nil {
		c.t.Errorf("removing %s: %v", c.key, err)
	}
}

// job runs the commands in order, as the processes step0, step1 and so on.
func (c cluster) job(instances int, commands ...string) realis.Job {
	task := thermos.Task{Order: [][]string{nil}}
	for i, command := range commands {
		name := "step" + strconv.Itoa(i)
		task.Processes = append(task.Processes, thermos.Process{Name: name, Cmdline: command})
		task.Order[0] = append(task.Order[0], name)
	}
	config := realis.TaskConfig{Resources: realis.Resources{CPU: 0.05, RAMMB: 64, DiskMB: 64}}
	return realis.Job{Key: c.key, Instances: instances, Task: must(config.WithThermos(thermos.Executor{Task: task}))}
}

func (c cluster) await(n int, statuses ...realis.Status) []realis.Task {
	c.t.Helper()
	tasks, err := c.WaitInstances(c.ctx, c.key, n, statuses...)
	check(c.t, err)
	return tasks
}

func (c cluster) wantInstances(want ...int) {
	c.t.Helper()
	if got := must(c.Instances(c.ctx, c.key)); !slices.Equal(got, want) {
		c.t.Fatalf("the active instances are %v, want %v", got, want)
	}
}

func TestClusterRunsABatchJobAndServesItsFiles(t *testing.T) {
	c := connect(t)
	job := c.job(2, `printf 'a<b>\377' > 'my file'`, "cat 'my file'; echo ' {{mesos.instance}}' "+thermos.PortRef("rpc"))
	job.Task.Metadata = map[string]string{"note": "héllo"}
	check(t, c.CreateJob(c.ctx, job))

	for i, task := range c.await(2, realis.StatusFinished) {
		sandbox := c.Sandbox(task.Host, task.ID)
		var log, file bytes.Buffer
		check(t, sandbox.FollowLog(c.ctx, realis.Log{Process: "step1"}, 0, &log))
		must(sandbox.Download(c.ctx, "my file", &file))
		want := "a<b>\xff " + strconv.Itoa(i) + " " + strconv.Itoa(task.Ports["rpc"]) + "\n"
		if log.String() != want || file.String() != "a<b>\xff" || task.Config.Metadata["note"] != "héllo" {
			t.Errorf("instance %d has the log %q, the file %q and %v", i, &log, &file, task.Config.Metadata)
		}
		if processes := must(sandbox.Processes(c.ctx)); len(processes) != 2 || processes[1].Name != "step1" || processes[1].State != realis.ProcessSuccess {
			t.Errorf("the processes are %+v", processes)
		}
		wantIs(t, second(sandbox.ReadFile(c.ctx, "missing", 0, 0)), realis.ErrNotFound)
	}
	summaries := must(c.JobSummaries(c.ctx, c.key.Role))
	if !slices.ContainsFunc(summaries, func(s realis.JobSummary) bool { return s.Key == c.key && s.Finished == 2 && s.Active == 0 }) {
		t.Errorf("the summaries are %+v", summaries)
	}

	// The key is free again, and the earlier success must not hide this failure.
	check(t, c.CreateJob(c.ctx, c.job(1, "exit 3")))
	tasks, err := c.WaitInstances(c.ctx, c.key, 1, realis.StatusFinished)
	if wantIs(t, err, realis.ErrEnded); len(tasks) != 1 || tasks[0].LastEvent().Message != "Task failed." {
		t.Errorf("got %v and %+v", err, tasks)
	}
}

func TestClusterPollsAgreeWithFullReads(t *testing.T) {
	c := connect(t)
	job := c.job(3, "case {{mesos.instance}} in 0) exit 0;; 1) exit 1;; esac; exec sleep 600 # "+thermos.PortRef("rpc"))
	job.Task.Metadata = map[string]string{"note": "héllo"}
	check(t, c.CreateJob(c.ctx, job))
	must(c.WaitEnded(c.ctx, realis.Query{Jobs: []realis.JobKey{c.key}, Instances: []int{0, 1}}))
	running := realis.Query{Jobs: []realis.JobKey{c.key}, Statuses: []realis.Status{realis.StatusRunning}}
	eventually(t, "one task runs", func() bool { return len(must(c.PollTasks(c.ctx, running)).Tasks) == 1 })

	var want []realis.TaskState
	for _, task := range must(c.Tasks(c.ctx, c.key.Query())) {
		want = append(want, realis.TaskState{
			ID: task.ID, Job: c.key, Instance: task.Instance, Status: task.Status, Host: task.Host, Events: task.Events,
			Ports: []realis.Port{{Name: "rpc", Number: task.Ports["rpc"]}}, Metadata: []realis.Label{{Key: "note", Value: "héllo"}},
		})
	}
	byID := cmpopts.SortSlices(func(a, b realis.TaskState) bool { return a.ID < b.ID })
	if diff := gocmp.Diff(want, must(c.PollTasks(c.ctx, c.key.Query())).Tasks, byID); diff != "" || len(want) != 3 {
		t.Errorf("of %d tasks (-read +polled):\n%s", len(want), diff)
	}
	if jobs := must(c.PollJobs(c.ctx, c.key.Role)).Jobs; !slices.Contains(jobs, realis.JobCounts{Key: c.key, Active: 1, Finished: 1, Failed: 1}) {
		t.Errorf("the jobs are %+v", jobs)
	}
}

// Aurora's reads are not isolated from its writes, and meet tasks that are half made.
func TestClusterIsReadWhileAJobIsCreated(t *testing.T) {
	c := connect(t)
	job := c.job(200, "true")
	job.Task.Constraints = []realis.Constraint{{Name: "host", Values: []string{"no-such-host"}}}
	var readers sync.WaitGroup
	var created atomic.Bool
	for _, read := range []func() error{
		func() error { return second(c.PollJobs(c.ctx, c.key.Role)) },
		func() error { return second(c.PollTasks(c.ctx, c.key.Query())) },
		func() error { return second(c.TasksWithConfigs(c.ctx, c.key.Query())) },
		func() error { return second(c.PendingReasons(c.ctx, c.key.Query())) },
		func() error { return second(c.Jobs(c.ctx, c.key.Role)) },
		func() error { return second(c.ConfigGroups(c.ctx, c.key)) },
		func() error { return second(c.Quota(c.ctx, c.key.Role)) },
		func() error { return second(c.Roles(c.ctx)) },
	} {
		readers.Go(func() {
			for again := true; again; again = !created.Load() {
				if err := read(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	err := c.CreateJob(c.ctx, job)
	created.Store(true)
	readers.Wait()
	check(t, err)
}

func TestClusterResizesRestartsAndKillsAJob(t *testing.T) {
	c := connect(t)
	job := c.job(1, "exec sleep 600")
	check(t, c.CreateJob(c.ctx, job))
	wantKind(t, c.CreateJob(c.ctx, job), errRefused, realis.ErrJobExists)
	check(t, c.AddInstances(c.ctx, c.key, 0, 2))
	first := c.await(3)[0]
	if got := must(c.InstanceConfig(c.ctx, c.key, 2)); got.Executor != job.Task.Executor {
		t.Errorf("the copy runs %+v", got.Executor)
	}

	wantKind(t, second(c.RemoveInstances(c.ctx, c.key, 4, "")), realis.ErrInvalid)
	for _, want := range []int{2, 1} { // the second comes while the first is still being killed
		if got := must(c.RemoveInstances(c.ctx, c.key, 1, "")); !slices.Equal(got, []int{want}) {
			t.Fatalf("removed %v, want %d", got, want)
		}
	}
	must(c.WaitEnded(c.ctx, realis.Query{Jobs: []realis.JobKey{c.key}, Instances: []int{1, 2}}))
	c.wantInstances(0)
	wantIs(t, second(c.InstanceConfig(c.ctx, c.key, 2)), realis.ErrNotFound)

	must(c.RestartJob(c.ctx, c.key))
	if again := c.await(1)[0]; again.AncestorID != first.ID {
		t.Errorf("after the restart, instance 0 is %+v", again)
	}

	hit := must(c.KillJob(c.ctx, c.key, "enough"))
	last := must(c.WaitEnded(c.ctx, c.key.Query()))[0]
	said := slices.ContainsFunc(last.Events, func(e realis.TaskEvent) bool { return strings.HasSuffix(e.Message, "enough") })
	if !hit || !said || last.Status != realis.StatusKilled || must(c.KillJob(c.ctx, c.key, "")) {
		t.Errorf("the kill hit %v and left %+v", hit, last)
	}
}

func TestClusterUpdatesAService(t *testing.T) {
	slow.Test(t)
	c := connect(t)
	version := func(command string, settings realis.UpdateSettings) realis.Update {
		job := c.job(2, command)
		job.Task.Service, settings.WatchTime = true, cmp.Or(settings.WatchTime, 100*time.Millisecond)
		return realis.Update{Job: job, Settings: settings}
	}
	start := func(u realis.Update) realis.UpdateKey {
		t.Helper()
		key, started, err := c.StartUpdate(c.ctx, u, "")
		if err != nil || !started {
			t.Fatalf("StartUpdate = %v, %v", started, err)
		}
		return key
	}

	v1 := version("exec sleep 601", realis.UpdateSettings{GroupSize: 2, PulseTimeout: 30 * time.Second})
	key := start(v1)
	must(c.WaitUpdate(c.ctx, key, realis.UpdateRollForwardAwaitingPulse))
	must(c.PulseUntilDone(c.ctx, key, nil))
	c.wantInstances(0, 1)
	if _, started, err := c.StartUpdate(c.ctx, v1, ""); started || err != nil {
		t.Errorf("an update that changes nothing gives %v, %v", started, err)
	}

	v2 := version("exec sleep 602", realis.UpdateSettings{Strategy: realis.StrategyBatch, AutoPause: true})
	if diff := must(c.DiffUpdate(c.ctx, v2)); len(diff.Update) != 1 || !slices.Equal(diff.Update[0].Instances, []realis.Range{{First: 0, Last: 1}}) {
		t.Errorf("the diff is %+v", diff)
	}
	key = start(v2)
	if paused := must(c.WaitBatch(c.ctx, key)); paused.BatchesDone() != 1 || len(must(c.ConfigGroups(c.ctx, c.key))) != 2 {
		t.Errorf("it paused as %+v", paused)
	}
	wantKind(t, second(c.KillJob(c.ctx, c.key, "")), errRefused, realis.ErrJobUpdating)
	_, _, err := c.StartUpdate(c.ctx, v1, "")
	if refusal, ok := errors.AsType[*realis.SchedulerError](err); !ok || refusal.ActiveUpdate == nil || *refusal.ActiveUpdate != key {
		t.Errorf("a second update gives %v", err)
	}
	check(t, c.ResumeUpdate(c.ctx, key, ""))
	if done := must(c.WaitBatch(c.ctx, key)); done.Status != realis.UpdateRolledForward || done.BatchesDone() != 2 {
		t.Errorf("it ended as %+v", done)
	}

	v3 := version("exec sleep 603", realis.UpdateSettings{Strategy: realis.StrategyVariableBatch, GroupSizes: []int{1}, AutoPause: true})
	key = start(v3)
	must(c.WaitBatch(c.ctx, key))
	check(t, c.RollBackUpdate(c.ctx, key, ""))
	summary, err := c.WaitUpdate(c.ctx, key)
	groups := must(c.ConfigGroups(c.ctx, c.key))
	if wantIs(t, err, realis.ErrEnded); summary.Status != realis.UpdateRolledBack || len(groups) != 1 || groups[0].Config.Executor != v2.Job.Task.Executor {
		t.Errorf("it is %s, with %+v", summary.Status, groups)
	}
}

func TestClusterRunsACronJob(t *testing.T) {
	c := connect(t)
	job := c.job(1, "true")
	job.CronSchedule = "0 0 29 2 *"
	wantKind(t, c.ReplaceCron(c.ctx, job), errRefused)
	check(t, c.ScheduleCron(c.ctx, job))
	wantKind(t, c.CreateJob(c.ctx, c.job(1, "true")), errRefused, realis.ErrJobExists)
	job.CronCollision = realis.CronCancelNew
	check(t, c.ReplaceCron(c.ctx, job))
	scheduled := func() bool {
		return slices.ContainsFunc(must(c.Jobs(c.ctx, c.key.Role)), func(j realis.Job) bool {
			return j.Key == c.key && j.CronCollision == realis.CronCancelNew
		})
	}
	before := scheduled()
	check(t, c.StartCron(c.ctx, c.key))
	c.await(1, realis.StatusFinished)
	if check(t, c.DescheduleCron(c.ctx, c.key)); !before || scheduled() {
		t.Errorf("it was scheduled: %v; it still is: %v", before, scheduled())
	}
}

func TestClusterExplainsRefusalsAndWaits(t *testing.T) {
	c := connect(t)
	job := c.job(1, "true")
	tiers := must(c.Tiers(c.ctx))
	if tier := must(c.CheckJob(c.ctx, job)).Tier; !slices.ContainsFunc(tiers, func(t realis.Tier) bool { return t.Default && t.Name == tier }) {
		t.Errorf("the job gets tier %q of %+v", tier, tiers)
	}
	job.Task.Tier = "no-such-tier"
	wantKind(t, c.CreateJob(c.ctx, job), errRefused)

	job.Task.Tier, job.Task.Constraints = "", []realis.Constraint{{Name: "host", Values: []string{"no-such-host"}}}
	check(t, c.CreateJob(c.ctx, job))
	id := c.await(1, realis.StatusPending)[0].ID
	eventually(t, "the scheduler gives a reason", func() bool {
		return strings.Contains(must(c.PendingReasons(c.ctx, c.key.Query()))[id], "Constraint not satisfied: host")
	})
	var offers []realis.Offer
	eventually(t, "a task without the constraint fits", func() bool {
		offers = must(c.Offers(c.ctx))
		return must(realis.TasksThatFit(c.job(1, "true").Task, offers)) > 0
	})
	if n := must(realis.TasksThatFit(job.Task, offers)); n != 0 {
		t.Errorf("%d tasks fit on no host", n)
	}
	must(c.KillJob(c.ctx, c.key, ""))
	if tasks := must(c.WaitEnded(c.ctx, c.key.Query())); len(tasks) != 0 {
		t.Errorf("a pending task that was killed left %+v", tasks)
	}
}
