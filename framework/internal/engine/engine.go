// Package engine carries out the policy. For each Framework it polls, decides, stores and only then acts.
//
// An Engine belongs to one goroutine, which waits neither for the scheduler nor for the store. Every
// call to either goes through Config.Spawn, and its answer comes back as a function to run on that
// goroutine. So no Framework can hold up another, and a simulation can put the same code through
// any order of events. Loop runs an Engine in real time.
//
// Read [Engine.Pass] first, and then step.go. Package poll finds out what has happened at Aurora, and
// package admission runs the queues.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/admission"
	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/classifier"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Cluster is the part of realis.Client that an Engine uses.
type Cluster interface {
	poll.Cluster
	admission.Cluster
	CreateJob(ctx context.Context, job realis.Job) error
	KillJob(ctx context.Context, key realis.JobKey, message string) (bool, error)
	KillInstances(ctx context.Context, key realis.JobKey, instances []int, message string) (bool, error)
	ScheduleCron(ctx context.Context, job realis.Job) error
	DescheduleCron(ctx context.Context, key realis.JobKey) error
}

// Store is the part of a store.Store that an Engine uses.
type Store interface {
	store.FeedReader
	Head(ctx context.Context, ref store.Ref) (*store.Head, error)
	Get(ctx context.Context, ref store.Ref) (*store.Object, error)
	Load(ctx context.Context, uid string) (*store.Snapshot, error)
	History(ctx context.Context, uid string, filter store.TaskFilter) (spec.History, error)
	Earlier(ctx context.Context, uid string) ([]record.Earlier, error)
	Arrivals(ctx context.Context, uid string) ([]string, error)
	Expire(ctx context.Context, now time.Time) (next time.Time, err error)
	DueFences(ctx context.Context, cluster string, now time.Time) ([]store.Fence, error)
	RemoveFence(ctx context.Context, fence store.Fence) error
}

// Session is the part of a store.Session that an Engine uses. Each of its writes needs a claim.
type Session interface {
	// HasLapsed does not block.
	HasLapsed() bool
	Claim(ctx context.Context, name string) error
	Check(ctx context.Context, name string) error
	Release(ctx context.Context, name string) error
	Bind(ctx context.Context, key, cluster string) (*store.Head, error)
	Save(ctx context.Context, r *record.Record, d *record.Delta, otherClaims ...string) error
	AddFence(ctx context.Context, key string, fence store.Fence) error
	PublishQueues(ctx context.Context, cluster string, config *queue.Config, root queue.Status) error
}

// Config is all that an Engine touches. Only Scheduler, Finder, IsStoreShared, ReadActivity, Listen, Classify, Leading, Queues, QueueEvent, Retention and Limits may be zero.
type Config struct {
	Cluster     Cluster
	ClusterName string
	// Scheduler identifies the life of a scheduler that dies with this process.
	Scheduler string
	Store     Store
	Session   Session
	Finder    *poll.Finder
	// IsStoreShared is what store.Store.IsShared says.
	IsStoreShared bool

	Now   func() time.Time
	Spawn async.Spawn

	// These six may block, and are never called on the Engine's goroutine.

	// Translate makes a job.
	Translate func(ctx context.Context, f *spec.Framework, l record.Launch, endpoint string) (realis.Job, error)
	// ReadReport is that of poll.Config.
	ReadReport func(ctx context.Context, host, taskID string) (*report.Report, error)
	// ReadExit returns when a task's commands succeeded, or zero if its sandbox does not say. It fails as ReadReport does.
	ReadExit func(ctx context.Context, host, taskID string) (time.Time, error)
	// ReadActivity returns what a task that is starting says it is doing, or "".
	ReadActivity func(ctx context.Context, host, taskID string) (string, error)
	// Listen makes the controller reachable by tasks, at the previous endpoint if it can, until release is called.
	Listen func(ctx context.Context, previous string) (endpoint string, release func(), err error)
	// Classify is that of poll.Config.
	Classify classifier.Func

	// Leading is told when this Engine becomes the one that serves the cluster, and when it ceases to be.
	Leading func(bool)
	// Queues must be valid. They admit nothing unless this Engine serves the cluster.
	Queues     *queue.Config
	QueueEvent func(spec.QueueEvent)

	PollInterval time.Duration
	// Retention is that of poll.Config.
	Retention time.Duration
	Limits    poll.Limits
	Logger    *slog.Logger
	Stats     *Stats
}

// These bound the calls that are under way at once.
const (
	maxStoreCalls = 16
	maxVisits     = 128
)

// maxStoreBacklog is how many store calls may wait before reads of jobs do. A step that waits to be stored takes
// several times the memory of a Framework at rest, and Aurora can answer much faster than a disk.
const maxStoreBacklog = 256

// Engine drives Frameworks.
type Engine struct {
	Config
	// ctx ends with lifetime. It has the values of the context that was last given to Loop.Carry.
	lifetime context.Context
	ctx      *async.Carrier

	drivers []*driver // oldest first
	byKey   map[string]*driver
	// driversMade numbers the drivers.
	driversMade int
	alarms      alarms
	folder      record.Folder
	// unreleased has the keys whose claims the store has failed to release.
	unreleased map[string]bool
	// hasLapsed is set from when the Session's lease is seen to have run out until it has a new one.
	hasLapsed bool

	poller *poll.Poller
	sync   syncState
	leader leaderState
	turns  turns

	storeCalls, writes, visits, peeks *async.Slots

	// deadline is when the last Pass next had something to do, other than to look at the store and the scheduler. It may be zero.
	deadline time.Time

	nextFenceCheck time.Time
	removingFences bool
	lastStoreError time.Time
}

// New returns an idle Engine. Its requests end when lifetime does.
func New(lifetime context.Context, config Config) *Engine {
	config.Limits = cmp.Or(config.Limits, poll.UsualLimits)
	config.Cluster = countedCluster{config.Cluster, config.Stats}
	if config.Leading == nil {
		config.Leading = func(bool) {}
	}
	ctx := async.NewCarrier(lifetime, lifetime)
	e := &Engine{
		Config: config, lifetime: lifetime, ctx: ctx, byKey: map[string]*driver{}, unreleased: map[string]bool{},
		storeCalls: async.NewSlots(config.Spawn, maxStoreCalls),
		writes:     async.NewSlots(config.Spawn, config.Limits.Requests),
		visits:     async.NewSlots(config.Spawn, maxVisits),
		peeks:      async.NewSlots(config.Spawn, 2*peekedTasks),
	}
	e.sync.mustList = true
	e.leader.publisher = admission.Publisher{
		Write: e.writeQueues, OnError: e.notePublishError, Spawn: config.Spawn, Interval: config.PollInterval / 2,
	}
	reads := async.NewSlots(config.Spawn, config.Limits.Requests)
	reads.YieldTo(e.storeCalls, maxStoreBacklog)
	e.poller = poll.New(ctx, poll.Config{
		Cluster: config.Cluster, Finder: config.Finder, Now: config.Now, Spawn: config.Spawn,
		ReadReport: config.ReadReport, Reads: reads, Visits: e.visits,
		OnPoll: config.Stats.notePoll, OnTrouble: config.Stats.noteClusterError,
		Classify: config.Classify, ReadEarlier: e.readEarlier, OnStoreError: e.noteStoreError,
		Interval: config.PollInterval, Retention: config.Retention, Limits: config.Limits,
	})
	return e
}

// Pass starts all that is due, and returns when more will be. Its cost follows what is due, not what is driven.
func (e *Engine) Pass() (next time.Time) {
	now := e.Now()
	if e.sync.next.Sub(now) > e.PollInterval {
		e.rewind(now)
	}

	// 1. Ask the store what has been submitted or changed, and whether this controller leads.
	e.checkLease()
	e.syncIfDue(now)

	// 2. Step the Frameworks whose time has come, and those whose turn it is to write.
	e.stepDue(now)
	nextTurn := e.giveTurns()

	// 3. Ask Aurora what has changed. Each answer leads to a step of its Framework.
	mayBeLoading := e.storeCalls.Free() == 0
	nextPoll := e.poller.Pass(e.Now(), mayBeLoading)

	// 4. As the leader, let the queues decide, and publish them.
	nextAdmission, nextSample := e.runQueues(e.Now())

	// 5. Remove the fences whose time is up.
	e.removeDueFences(now)

	e.deadline = async.Sooner(async.Sooner(e.alarms.next(), nextTurn), nextAdmission)
	if e.sync.nextExpiry.After(now) {
		e.deadline = async.Sooner(e.deadline, e.sync.nextExpiry)
	}
	nextLook := async.Sooner(async.Sooner(e.nextSync(now), nextPoll), nextSample)
	return async.Sooner(e.deadline, nextLook)
}

// rewind forgets the times that lie in the future because the clock has been set back.
// Those of the requests that are under way are cut down to the present when they are answered.
func (e *Engine) rewind(now time.Time) {
	e.sync.next, e.nextFenceCheck, e.leader.nextRetry = now, now, now
	e.turns.pace = pace{}
	e.poller.Rewind(now)
	for _, d := range e.drivers {
		d.freshness.Rewind(now)
		d.holdUntil = time.Time{}
		if d.isRetiring() {
			d.retireBy = async.Sooner(d.retireBy, now.Add(retireGrace))
		}
		d.wakeBy(now)
	}
}

// Retire lets go of every Framework, leaving its tasks as they are. The channels are closed once that is done.
func (e *Engine) Retire() []<-chan struct{} {
	retiring := e.Serve(false)
	for _, d := range e.drivers {
		retiring = append(retiring, d.retire())
	}
	return retiring
}
