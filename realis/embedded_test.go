package realis_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// simulate runs a test on fake time, against an embedded scheduler on which the
// test job runs. It is for what would disturb a cluster in use, or needs a fault.
func simulate(t *testing.T, test func(t *testing.T, scheduler *local.Scheduler, c *realis.Client)) {
	synctest.Test(t, func(t *testing.T) {
		scheduler := localtest.Start(t, local.Config{Simulate: true, InMemory: true})
		c := newClient(t, scheduler.ClientConfig())
		check(t, c.CreateJob(t.Context(), testJob()))
		must(c.WaitInstances(t.Context(), testKey, 2))
		test(t, scheduler, c)
	})
}

func TestAWriteLandsOnceAcrossAnEmbeddedFailover(t *testing.T) {
	simulate(t, func(t *testing.T, scheduler *local.Scheduler, c *realis.Client) {
		check(t, scheduler.FailOver(15*time.Second))
		check(t, c.AddInstances(t.Context(), testKey, 0, 1))
		if got := must(c.Instances(t.Context(), testKey)); len(got) != 3 {
			t.Errorf("the instances are %v", got)
		}
	})
}

func TestALateCreateIsUnknownAndAFenceSettlesIt(t *testing.T) {
	simulate(t, func(t *testing.T, scheduler *local.Scheduler, c *realis.Client) {
		job := cronJob()
		job.Key.Name = "late"
		fence := job
		job.CronSchedule = ""
		deliver := scheduler.DelayWrite("createJob")
		wantKind(t, c.CreateJob(t.Context(), job), realis.ErrOutcomeUnknown)
		check(t, c.ScheduleCron(t.Context(), fence))
		if !deliver() || len(must(c.Tasks(t.Context(), job.Key.Query()))) != 0 {
			t.Error("the late request was not sent, or got past the fence")
		}
	})
}

func TestAnUpdateWhoseReplyIsLostIsFound(t *testing.T) {
	simulate(t, func(t *testing.T, scheduler *local.Scheduler, c *realis.Client) {
		scheduler.DropReply("startJobUpdate")
		key, _, err := c.StartUpdate(t.Context(), testUpdate(), "")
		check(t, err)
		must(c.WaitUpdate(t.Context(), key))
		if n := scheduler.Calls()["startJobUpdate"]; n != 1 {
			t.Errorf("sent %d updates", n)
		}
	})
}

func TestADrainMovesTasks(t *testing.T) {
	simulate(t, func(t *testing.T, _ *local.Scheduler, c *realis.Client) {
		before := must(c.Tasks(t.Context(), testKey.Query()))[0]
		host := []string{before.Host}
		must(c.SLADrainHosts(t.Context(), host, realis.SLAPolicy{}, 0))
		must(c.WaitHosts(t.Context(), host))
		_ = waitFor(t, nil, 0, func(x ctx) error { return second(c.WaitHosts(x, host, realis.HostScheduled)) })
		if after := must(c.WaitInstances(t.Context(), testKey, 2))[0]; after.Host == before.Host || after.AncestorID != before.ID {
			t.Errorf("instance 0 is now %+v", after)
		}
		if modes := must(c.EndMaintenance(t.Context(), host)); modes[before.Host] != realis.HostNone {
			t.Errorf("the modes are %v", modes)
		}
	})
}

func TestChangingTheModeOfAnUnknownHostIsAnError(t *testing.T) {
	simulate(t, func(t *testing.T, _ *local.Scheduler, c *realis.Client) {
		withSLA := func(x ctx, hosts []string) (map[string]realis.HostMode, error) {
			return c.SLADrainHosts(x, hosts, realis.SLAPolicy{}, 0)
		}
		for _, change := range []func(ctx, []string) (map[string]realis.HostMode, error){c.StartMaintenance, c.DrainHosts, withSLA, c.EndMaintenance} {
			modes, err := change(t.Context(), []string{"agent-3", "agnet-0"})
			wantIs(t, err, realis.ErrNotFound)
			if len(modes) != 1 || modes["agent-3"] == "" || !strings.HasSuffix(err.Error(), "knows no host agnet-0") {
				t.Errorf("got %v and %v", modes, err)
			}
		}
	})
}

func TestAWaitForAnUpdateThatChangedNothingSaysSo(t *testing.T) {
	simulate(t, func(t *testing.T, _ *local.Scheduler, c *realis.Client) {
		var none realis.UpdateKey
		for _, err := range []error{
			second(c.WaitUpdate(t.Context(), none)), second(c.WaitBatch(t.Context(), none)), second(c.PulseUntilDone(t.Context(), none, nil)),
		} {
			wantKind(t, err, realis.ErrInvalid)
			if !strings.Contains(err.Error(), "StartUpdate gives none when there is nothing to change") {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestPruneOnTheEmbeddedScheduler(t *testing.T) {
	simulate(t, func(t *testing.T, _ *local.Scheduler, c *realis.Client) {
		all := realis.Query{Role: realis.AllRoles}
		check(t, c.ForceTaskState(t.Context(), must(c.Tasks(t.Context(), all))[0].ID, realis.StatusFailed))
		pruned := must(c.PruneTasks(t.Context(), all))
		if left := must(c.Tasks(t.Context(), all)); pruned != 1 || len(left) != 1 || left[0].Instance != 1 {
			t.Errorf("pruned %d and left %+v", pruned, left)
		}
	})
}
