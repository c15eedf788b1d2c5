package local_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/zktest"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func (r rig) createInDoubt(job realis.Job) {
	r.Helper()
	if err := r.client.CreateJob(r.ctx, job); !errors.Is(err, realis.ErrOutcomeUnknown) {
		r.Fatalf("got %v, want an unknown outcome", err)
	}
}

func TestDroppedRequestsAndReplies(t *testing.T) {
	for _, inMemory := range []bool{false, true} {
		r := newRig(t, local.Config{Simulate: true, InMemory: inMemory})
		r.DropRequest("createJob")
		r.DropReply("createJob")
		r.createInDoubt(newJob("first", 1))
		r.createInDoubt(newJob("second", 1))
		r.expect(newJob("first", 1), "")
		r.expect(newJob("second", 1), "0:RUNNING")
		r.expect(r.create(newJob("third", 1)), "0:RUNNING")
		equal(t, r.Calls()["createJob"], 3)
	}
}

func TestADelayedWriteLandsAfterAReadThatMissedIt(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		job := newJob("late", 1)
		deliver := r.DelayWrite("createJob")
		r.createInDoubt(job)
		r.expect(job, "")
		equal(r, deliver(), true)
		r.expect(job, "0:RUNNING")

		equal(r, r.DelayWrite("createJob")(), false)
		r.expect(r.create(newJob("prompt", 1)), "0:RUNNING")
	})
}

func TestACronTemplateFencesOffALateCreate(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		job := newJob("fenced", 1)
		deliver := r.DelayWrite("createJob")
		r.createInDoubt(job)
		fence := job
		fence.CronSchedule = "0 0 29 2 *"
		check(r, r.client.ScheduleCron(r.ctx, fence))
		equal(r, deliver(), true)
		r.expect(job, "")

		fence.Key = r.create(newJob("landed", 1)).Key
		equal(r, errors.Is(r.client.ScheduleCron(r.ctx, fence), realis.ErrJobExists), true)
	})
}

func TestAStalledWriteOutlivesItsClient(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		job := newJob("slow", 1)
		release := r.Stall("createJob")
		impatient := r
		var cancel func()
		impatient.ctx, cancel = context.WithTimeout(r.ctx, time.Second)
		defer cancel()
		impatient.createInDoubt(job)
		r.expect(job, "")
		release()
		synctest.Wait()
		r.expect(job, "0:RUNNING")

		r.Stall("createJob") // Close must not wait for it
		go func() { _ = r.client.CreateJob(r.ctx, job) }()
		synctest.Wait()
	})
}

func TestTaskFaults(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		job := newJob("faulty", 4)
		job.Task.PartitionPolicy = &realis.PartitionPolicy{Reschedule: true, Delay: time.Minute}
		r.create(job)
		ended := r.activeTask(job, 2)
		check(r, r.LoseTask(r.activeTask(job, 0)))
		check(r, r.PreemptTask(r.activeTask(job, 1)))
		check(r, r.SetTaskStatus(ended, realis.StatusFailed, "exit 3"))
		check(r, r.SetTaskStatus(r.activeTask(job, 3), realis.StatusPartitioned, ""))
		r.expect(job, "0:LOST 0:RUNNING 1:KILLED 1:RUNNING 2:FAILED 3:PARTITIONED")
		time.Sleep(time.Minute)
		r.expect(job, "0:LOST 0:RUNNING 1:KILLED 1:RUNNING 2:FAILED 3:LOST 3:RUNNING")

		failsWith(r, r.LoseTask(ended), "is FAILED, and cannot become LOST")
		failsWith(r, r.SetTaskStatus(ended, "GONE", ""), "not a task status")
		equal(r, errors.Is(r.LoseTask("nobody"), realis.ErrNotFound), true)
		check(r, r.Close())
		equal(r, r.LoseTask(ended), local.ErrClosed)
	})
}

func TestHoldsNest(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		first, second := r.HoldOffers(), r.HoldOffers()
		job := r.create(newJob("held", 1))
		first()
		first()
		r.expect(job, "0:PENDING")
		equal(r, len(must(r.client.Offers(r.ctx))), 0)
		second()
		r.expect(job, "0:RUNNING")
	})
}

func TestSimulatedAgentsCanBeSlow(t *testing.T) {
	simulate(t, local.Config{Timing: local.Timing{SimulatedDelay: time.Second}}, func(r rig) {
		job := r.create(newJob("slow", 1))
		r.expect(job, "0:ASSIGNED")
		time.Sleep(time.Second)
		must(r.client.KillJob(r.ctx, job.Key, ""))
		r.expect(job, "0:KILLING")
		time.Sleep(time.Second)
		r.expect(job, "0:KILLED")
	})
}

func TestAFailoverGoesThroughEveryStageAndForgetsNothing(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		job := r.create(newJob("survivor", 1))
		check(r, r.FailOver(15*time.Second))
		var seen []string
		for range 4 {
			status, reply := r.request(http.MethodPost, "/api", `[1,"getRoleSummary",1,1,{}]`)
			if seen = append(seen, fmt.Sprint(status)); status == http.StatusOK {
				seen = append(seen, decodeResponse(r, []byte(reply)).ResponseCode.String())
			}
			time.Sleep(15 * time.Second)
		}
		equal(r, fmt.Sprint(seen), "[307 503 200 ERROR_TRANSIENT 200 OK]")

		check(r, r.FailOver(15*time.Second))
		start := time.Now()
		r.expect(job, "0:RUNNING")
		equal(r, time.Since(start) >= 45*time.Second, true)

		check(r, r.FailOver(time.Second))
		check(r, r.SetStage(local.NoLeader))
		time.Sleep(time.Minute)
		status, _ := r.request(http.MethodGet, "/leaderhealth", "")
		equal(r, status, http.StatusBadGateway)
	})
}

func TestAClientIsLedFromAStandbyThroughAFailover(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{Simulate: true})
	config := r.ClientConfig()
	config.Cluster = must(r.AddStandby())
	r.client = must(realis.New(config))
	defer func() { check(t, r.client.Close()) }()
	check(t, r.FailOver(30*time.Millisecond))
	equal(t, must(r.client.Leader(r.ctx)), r.URL())
	r.expect(r.create(newJob("a", 1)), "0:RUNNING")
}

func TestAnnouncingInZooKeeper(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	server := zktest.Start(t)
	r := newRig(t, local.Config{Simulate: true, ZooKeeper: local.ZooKeeper{Servers: []string{server.Addr()}, Timeout: 4 * time.Second}})
	conn := server.Connect()
	nodes := func() (locks int, members string) {
		children, _, err := conn.Children("/aurora/scheduler")
		if err != nil {
			return -1, err.Error()
		}
		for _, child := range children {
			data, _, _ := conn.Get("/aurora/scheduler/" + child) // one that has just gone counts as empty
			if lockNode.MatchString(child) && string(data) == "127.0.0.1" {
				locks++
			} else {
				members += child[:len("member_")] + string(data)
			}
		}
		return locks, members
	}
	await := func(what string, wantLocks int, want func(members string) bool) {
		t.Helper()
		r.eventually(what, func() bool { locks, members := nodes(); return locks == wantLocks && want(members) })
	}
	recorded := exchanges.ZooKeeper().Dumps[0].Nodes[2].Data
	self := "member_" + strings.ReplaceAll(recorded, "18081", fmt.Sprint(must(url.Parse(r.URL())).Port()))
	locks, members := nodes()
	equal(t, fmt.Sprint(locks, members), fmt.Sprint(1, self))

	check(t, r.SetStage(local.LeaderDead))
	await("the dead leader is the member", 1, func(m string) bool { return strings.Count(m, "ALIVE") == 1 && m != self })
	check(t, r.SetStage(local.NoLeader))
	await("there is no member", 1, func(m string) bool { return m == "" })
	check(t, r.SetStage(local.Leading))
	await("the scheduler is the member", 1, func(m string) bool { return m == self })

	server.RestartEmpty()
	conn = server.Connect()
	await("the nodes are back", 1, func(m string) bool { return m == self })
	check(t, r.Close())
	await("the nodes are gone", 0, func(m string) bool { return m == "" })

	server.Stop()
	_, err := local.Start(local.Config{Simulate: true, ZooKeeper: local.ZooKeeper{Servers: []string{server.Addr()}, Timeout: 100 * time.Millisecond}})
	failsWith(t, err, "announcing in ZooKeeper at "+server.Addr())
}

var lockNode = regexp.MustCompile(`^_c_[0-9a-f-]+-lock-\d{10}$`)
