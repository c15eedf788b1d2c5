package examples_test

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/zktest"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

// A shared cluster has a password, and someone else's job on its first agent.
type shared struct {
	t         *testing.T
	scheduler *local.Scheduler
	client    *realis.Client
	env       []string
	other     realis.Task
}

func newShared(t *testing.T, config local.Config) shared {
	t.Parallel()
	config.Users = []local.User{{Name: "tester", Password: "open sesame"}}
	c := shared{t: t}
	c.scheduler, c.client = localtest.New(t, config)
	c.env = []string{
		"SUBSTORM_CLUSTER=" + c.scheduler.URL(), "SUBSTORM_OBSERVER_URL=" + c.scheduler.URL(),
		"SUBSTORM_USERNAME=tester", "SUBSTORM_PASSWORD=open sesame", "SUBSTORM_ROLE=guest",
	}
	key := realis.JobKey{Role: "guest", Environment: "test", Name: "other"}
	task := must(realis.TaskConfig{Service: true, Resources: realis.Resources{CPU: 1, RAMMB: 64, DiskMB: 64}}.WithThermos(
		thermos.Executor{Task: thermos.Task{Processes: []thermos.Process{{Name: "main", Cmdline: "exec sleep 600"}}}}))
	if err := c.client.CreateJob(t.Context(), realis.Job{Key: key, Instances: 1, Task: task}); err != nil {
		t.Fatal(err)
	}
	c.other = must(c.client.WaitInstances(t.Context(), key, 1))[0]
	return c
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (c shared) activeTasks() []realis.Task {
	return must(c.client.Tasks(c.t.Context(), realis.Query{Role: realis.AllRoles, Statuses: realis.ActiveStatuses()}))
}

func (c shared) wantAsItWas() {
	c.t.Helper()
	tasks, jobs := c.activeTasks(), must(c.client.Jobs(c.t.Context(), realis.AllRoles))
	updates := must(c.client.Updates(c.t.Context(), realis.UpdateQuery{Role: realis.AllRoles, Statuses: realis.ActiveUpdateStatuses()}))
	if len(tasks) != 1 || tasks[0].ID != c.other.ID || len(jobs) != 1 || len(updates) != 0 {
		c.t.Errorf("there are the tasks %+v, the jobs %+v and the updates %+v", tasks, jobs, updates)
	}
}

func (c shared) wantMode(host string, want realis.HostMode) {
	c.t.Helper()
	if got := must(c.client.HostModes(c.t.Context(), []string{host}))[host]; got != want {
		c.t.Errorf("%s is %s, want %s", host, got, want)
	}
}

func (c shared) await(what string, happened func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestExamplesLeaveNothingBehind(t *testing.T) {
	slow.Test(t)
	c := newShared(t, local.Config{Flags: local.AuroraFlags()})
	runAll(t, c.env)
	c.wantAsItWas()
	if roles := must(c.client.JobSummaries(t.Context(), "guest")); len(roles) <= len(outputs) {
		t.Errorf("the role in SUBSTORM_ROLE has had only %d jobs", len(roles))
	}
}

func TestInterruptedExamplesLeaveNothingBehind(t *testing.T) {
	slow.Test(t)
	c := newShared(t, local.Config{Simulate: true})
	defer c.scheduler.HoldOffers()()
	for name := range outputs {
		p := start(t, c.env, name)
		c.await(name+" has a task", func() bool { return len(c.activeTasks()) > 1 })
		if err := p.interrupt(); err != nil {
			t.Fatal(err)
		}
		p.fails(1, interrupted)
		c.wantAsItWas()
	}
}

func TestDrainRehearsesOnASimulatedHost(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	start(t, nil, "drain").succeeds(
		"tasks on agent-0: 1", "agent-0 is DRAINED", "agent-0 is back in service, in mode NONE",
		"the service moved from agent-0 to agent-1")
}

func TestDrainTouchesOnlyTheHostThatItIsGiven(t *testing.T) {
	slow.Test(t)
	c := newShared(t, local.Config{Simulate: true})
	must(c.client.StartMaintenance(t.Context(), []string{"agent-3"}))
	start(t, c.env, "drain").fails(2, "name the host")
	start(t, c.env, "drain", "--help").fails(2, "name the host")
	start(t, c.env, "drain", "agent-9").fails(1, `no host "agent-9"`)
	start(t, c.env, "drain", "agent-3").fails(1, "already SCHEDULED")
	c.wantAsItWas()

	start(t, c.env, "drain", "agent-0").succeeds("tasks on agent-0: 1", "agent-0 is DRAINED", "agent-0 is back in service, in mode NONE")
	if tasks := c.activeTasks(); len(tasks) != 1 || tasks[0].AncestorID != c.other.ID {
		t.Errorf("the tasks are %+v", tasks)
	}
	c.wantMode("agent-0", realis.HostNone)
	c.wantMode("agent-3", realis.HostScheduled)
}

func TestAnInterruptedDrainReturnsItsHost(t *testing.T) {
	slow.Test(t)
	c := newShared(t, local.Config{Simulate: true})
	defer c.scheduler.HoldKills()()
	p := start(t, c.env, "drain", "agent-0")
	c.await("the task is being moved", func() bool { return c.activeTasks()[0].Status == realis.StatusDraining })
	if err := p.interrupt(); err != nil {
		t.Fatal(err)
	}
	p.fails(1, interrupted)
	c.wantMode("agent-0", realis.HostNone)
}

func TestZooKeeperLeadsToTheScheduler(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	server := zktest.Start(t)
	scheduler := localtest.Start(t, local.Config{Simulate: true, Agents: 3, ZooKeeper: local.ZooKeeper{Servers: []string{server.Addr()}}})
	start(t, []string{"SUBSTORM_CLUSTER=zk://" + server.Addr()}, "zookeeper").succeeds(
		"schedulers: 127.0.0.1", "leader: "+scheduler.URL(), "agents with room: 3")
}

func TestZooKeeperSaysWhatItNeeds(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	start(t, nil, "zookeeper").fails(2, "SUBSTORM_CLUSTER=zk://")
}
