package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

// plant is a fault that is built into every controller of a world.
type plant struct {
	config func(*engine.Config)
	queues func(*queue.Config)
}

// hastyReader takes a task that is being killed for gone.
type hastyReader struct{ engine.Cluster }

func (c hastyReader) PollTasks(ctx context.Context, q realis.Query) (realis.TaskPoll, error) {
	reply, err := c.Cluster.PollTasks(ctx, q)
	reply.Tasks = slices.DeleteFunc(reply.Tasks, func(t realis.TaskState) bool { return t.Status == realis.StatusKilling })
	return reply, err
}

func (c hastyReader) PollTasksInParts(ctx context.Context, q realis.Query, take func([]realis.TaskState, bool)) (int, error) {
	reply, err := c.PollTasks(ctx, q)
	return inParts(reply, take), err
}

// fenceless believes that a launch of which it finds no trace will never land.
type fenceless struct{ engine.Cluster }

func (fenceless) ScheduleCron(context.Context, realis.Job) error { return nil }

// optimist believes that a createJob with no reply was not applied.
type optimist struct{ engine.Cluster }

func (c optimist) CreateJob(ctx context.Context, job realis.Job) error {
	err := c.Cluster.CreateJob(ctx, job)
	if errors.Is(err, realis.ErrOutcomeUnknown) {
		return realis.ErrUnavailable
	}
	return err
}

// forgetful loses the count of restarts when it loads a Framework.
type forgetful struct{ engine.Store }

func (s forgetful) Load(ctx context.Context, uid string) (*store.Snapshot, error) {
	snapshot, err := s.Store.Load(ctx, uid)
	if err == nil {
		snapshot.Record.Framework.Status.RestartCount = 0
	}
	return snapshot, err
}

// complacent believes that a claim lasts for as long as its process.
type complacent struct{ engine.Session }

func (complacent) Check(context.Context, string) error { return nil }

// hastyLedger misses the oldest Framework at its first look, and so admits before it has counted all that runs.
type hastyLedger struct {
	engine.Store
	looked bool
}

func (s *hastyLedger) Active(ctx context.Context) (store.Feed, error) {
	feed, err := s.Store.Active(ctx)
	if !s.looked && len(feed.Heads) > 0 {
		feed.Heads, feed.Revision = feed.Heads[1:], -1 // from which the feed cannot go on, so it looks again
	}
	s.looked = true
	return feed, err
}

// keptCharge never shows a queue as idle again.
type keptCharge struct {
	engine.Session
	published bool
}

func (s *keptCharge) PublishQueues(ctx context.Context, cluster string, config *queue.Config, root queue.Status) error {
	if s.published && root.Running == 0 {
		return nil
	}
	s.published = true
	return s.Session.PublishQueues(ctx, cluster, config, root)
}

func withProperty(key, value string) plant {
	return plant{queues: func(c *queue.Config) { c.Root.Properties[key] = value }}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	slow.Test(t)
	// Each fault is tried only in the worlds that can show it.
	all := func(plan) bool { return true }
	queued := func(p plan) bool { return p.queues != nil }
	flapping := func(p plan) bool { return p.rates[taskFlaps] > 0 }
	forgetting := func(p plan) bool { return p.retention == 0 && p.rates[prunedByAge] > 0 && p.rates[longAbsence] > 0 }
	for _, test := range []struct {
		name, check string
		suits       func(plan) bool
		plant       plant
	}{
		{"a dying task is taken for gone", guarantee1, all, plant{config: func(c *engine.Config) { c.Cluster = hastyReader{c.Cluster} }}},
		{"no fence is put up", guarantee2, all, plant{config: func(c *engine.Config) { c.Cluster = fenceless{c.Cluster} }}},
		{"an unanswered launch is taken for unsent", guarantee3, all, plant{config: func(c *engine.Config) { c.Cluster = optimist{c.Cluster} }}},
		{"a day of history is taken for granted", guarantee3, forgetting, plant{config: func(c *engine.Config) { c.Retention = cmp.Or(c.Retention, 24*time.Hour) }}},
		{"a restored store is trusted", ranTwice, all, plant{config: func(c *engine.Config) { c.Finder = nil }}},
		{"a restart loses a count", guarantee4, all, plant{config: func(c *engine.Config) { c.Store = forgetful{c.Store} }}},
		{"a claim is taken to last", guarantee5, all, plant{config: func(c *engine.Config) { c.Session = complacent{c.Session} }}},
		{"the poll by ids comes late", hiddenFound, flapping, plant{config: func(c *engine.Config) { c.Limits.IDsEvery *= 3 }}},
		{"a query names every job", cheapQueries, queued, plant{config: func(c *engine.Config) { c.Limits.FewJobs = 1000 }}},
		{"an idle queue keeps a charge", ledgerRight, queued, plant{config: func(c *engine.Config) { c.Session = &keptCharge{Session: c.Session} }}},
		{"a dying task gives back its share", withinShare, queued, plant{config: func(c *engine.Config) { c.Cluster = hastyReader{c.Cluster} }}},
		{"a restart admits before it has counted", withinMax, queued, plant{config: func(c *engine.Config) { c.Store = &hastyLedger{Store: c.Store} }}},
		{"offers are summed over agents", placeable, queued, plant{config: func(c *engine.Config) { c.Cluster = boundless{c.Cluster.(client)} }}},
		{"executors are left out", withinOffers, queued, withProperty("executor.vcore", "0")},
		{"small work passes for ever", noStarving, queued, withProperty("starvation.delay", "1h")},
		{"what fits is rejected", justCause, queued, plant{queues: func(c *queue.Config) {
			c.Root.Limits = []queue.Limit{{Users: []string{userName}, MaxResources: queue.Quota{queue.MilliCPU: 1000}}}
		}}},
	} {
		t.Run(test.name, func(t *testing.T) {
			const mostSeeds = 20 * usualSeeds
			for seed := uint64(1); seed <= mostSeeds; seed++ {
				if !test.suits(newPlan(seed)) {
					continue
				}
				// The fault may break another check first, and the seed must be sound without it.
				if v := examine(t, seed, options{plant: test.plant}); v != nil && v.check == test.check && examine(t, seed, options{}) == nil {
					t.Logf("seed %d violates %v", seed, v)
					return
				}
			}
			t.Errorf("none of %d seeds violates %s", mostSeeds, test.check)
		})
	}
}
