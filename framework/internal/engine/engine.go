// Package engine carries out the policy: it polls, decides, stores and acts.
//
// An Engine belongs to one goroutine. It never waits for the scheduler: every
// request goes through Config.Spawn, and its answer comes back as a function to
// run on the Engine's goroutine. So no Framework can hold up another, and a
// simulation can put the same code through any order of events. Loop is the
// real thing.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// ErrWrongCluster means that a Framework belongs to another cluster.
var ErrWrongCluster = errors.New("it belongs to another cluster")

// Cluster is the part of realis.Client that an Engine uses.
type Cluster interface {
	CreateJob(ctx context.Context, job realis.Job) error
	KillJob(ctx context.Context, key realis.JobKey, message string) (bool, error)
	KillInstances(ctx context.Context, key realis.JobKey, instances []int, message string) (bool, error)
	ScheduleCron(ctx context.Context, job realis.Job) error
	DescheduleCron(ctx context.Context, key realis.JobKey) error
	PollTasks(ctx context.Context, q realis.Query) (realis.TaskPoll, error)
	Tasks(ctx context.Context, q realis.Query) ([]realis.Task, error)
	PollJobs(ctx context.Context, role string) (realis.JobPoll, error)
	Roles(ctx context.Context) ([]realis.RoleSummary, error)
	Offers(ctx context.Context) ([]realis.Offer, error)
	PendingReasons(ctx context.Context, q realis.Query) (map[string]string, error)
}

// Store is the part of a store.Store that an Engine uses.
type Store interface {
	store.FeedReader
	Head(ctx context.Context, ref store.Ref) (*store.Head, error)
	Get(ctx context.Context, ref store.Ref) (*store.Object, error)
	Load(ctx context.Context, uid string) (*store.Snapshot, error)
	Expire(ctx context.Context, now time.Time) (next time.Time, err error)
	DueFences(ctx context.Context, cluster string, now time.Time) ([]store.Fence, error)
	RemoveFence(ctx context.Context, fence store.Fence) error
}

// Session is the part of a store.Session that an Engine uses. Each of its writes needs a claim.
type Session interface {
	Claim(ctx context.Context, name string) error
	Check(ctx context.Context, name string) error
	Release(ctx context.Context, name string) error
	Bind(ctx context.Context, key, cluster string) (*store.Head, error)
	Save(ctx context.Context, r *record.Record, d *record.Delta, otherClaims ...string) error
	AddFence(ctx context.Context, key string, fence store.Fence) error
	PublishQueues(ctx context.Context, cluster string, config *queue.Config, root queue.Status) error
}

// Config is all that an Engine touches. Only Scheduler, Finder, ReadActivity, Listen, Leading, Queues, QueueEvent, Retention and Limits may be zero.
type Config struct {
	Cluster     Cluster
	ClusterName string
	// Scheduler identifies the life of a scheduler that dies with this process.
	Scheduler string
	Store     Store
	Session   Session
	Finder    *Finder

	Now func() time.Time
	// Spawn runs work on another goroutine, and then what it returns on the Engine's, followed by Pass.
	Spawn func(work func() (done func()))
	// Translate makes a job. It is called within work.
	Translate func(ctx context.Context, f *spec.Framework, l record.Launch, endpoint string) (realis.Job, error)
	// ReadReport returns the report in a task's sandbox, or nil if it has none. It is called within work, and must
	// return within TailPatience. Its error is realis.ErrNotFound while the observer does not know the task.
	ReadReport func(ctx context.Context, host, taskID string) (*report.Report, error)
	// ReadExit returns when a task's commands succeeded, or zero if its sandbox does not say. It is called as ReadReport is.
	ReadExit func(ctx context.Context, host, taskID string) (time.Time, error)
	// ReadActivity returns what a task that is starting says it is doing, or "". It is called within work.
	ReadActivity func(ctx context.Context, host, taskID string) (string, error)
	// Listen makes the controller reachable by tasks, at the previous endpoint if
	// it can, until release is called. It is called within work.
	Listen func(ctx context.Context, previous string) (endpoint string, release func(), err error)
	// Leading is told when this Engine becomes the one that serves the cluster, and when it ceases to be.
	Leading func(bool)
	// Queues must be valid. They admit nothing unless this Engine serves the cluster.
	Queues     *queue.Config
	QueueEvent func(spec.QueueEvent)

	PollInterval time.Duration
	// Retention is how long Aurora is known to keep an ended job. Zero stands for leastRetention.
	Retention time.Duration
	Limits    Limits
	Logger    *slog.Logger
	Stats     *Stats
}

// Limits are sizes that a simulation makes small, to reach with a few tasks what otherwise takes thousands.
type Limits struct {
	// Requests bounds the reads of jobs that are under way, and likewise the writes.
	Requests int
	// ReadBatch is the most jobs whose reads one step takes in.
	ReadBatch int
	// FewJobs is the most jobs that a query names. The scheduler's time grows with the square of it.
	FewJobs int
	// CensusEvery is the most poll intervals from one census to the next.
	CensusEvery int
}

// UsualLimits stand in for zero Limits.
var UsualLimits = Limits{Requests: 8, ReadBatch: 32, FewJobs: 8, CensusEvery: 60}

// Engine drives Frameworks.
type Engine struct {
	Config
	ctx context.Context

	// unfinished lists the Frameworks in the store that are not complete.
	unfinished store.Tracker

	drivers []*driver // oldest first
	byKey   map[string]*driver
	taken   int // numbers the drivers
	// lost has the drivers that were asked for by name and have lost their claims.
	lost   []*driver
	alarms alarms
	roles  []*rolePoll

	// serving is set while every Framework of the cluster is to be driven, and
	// leading once no other controller does that.
	serving, leading bool
	refused          map[string]error // by UID, why a Framework could not be served
	nextSync         time.Time
	rested           time.Time // when a Nudge may bring the next sync
	nextFenceCheck   time.Time
	removingFences   bool
	lastStoreError   time.Time

	// ledger is set while leading with Queues. published is what was last stored of them.
	ledger                    *ledger
	published                 publication
	hasPublished, mustPublish bool

	reads, writes, visits, peeking slots
	pace                           pace
	line                           line
	called                         *driver // whose turn in line it is
}

// New returns an idle Engine. Its requests end when ctx does.
func New(ctx context.Context, config Config) *Engine {
	config.Limits = cmp.Or(config.Limits, UsualLimits)
	if config.Leading == nil {
		config.Leading = func(bool) {}
	}
	requests := slots{limit: config.Limits.Requests}
	return &Engine{
		Config: config, ctx: ctx, byKey: map[string]*driver{},
		unfinished: store.Tracker{Wants: func(h *store.Head) bool { return h.Kind == spec.KindFramework && !h.Finished }},
		reads:      requests, writes: requests, visits: slots{limit: visitsInAll}, peeking: slots{limit: 2 * peekedTasks},
	}
}

// Pass does all that is due, and returns when more will be. Its cost follows what is due, not what is driven.
func (e *Engine) Pass() (next time.Time) {
	now := e.Now()
	if e.nextSync.Sub(now) > e.PollInterval { // the clock has been set back
		e.rewind(now)
	}
	if !now.Before(e.nextSync) {
		e.sync(now)
	}
	e.stepDue(now)
	e.serveLine()
	next = e.poll(e.Now())
	e.admit(now)
	if e.leading && e.mustPublish {
		e.mustPublish = false
		e.publish()
	}
	if e.ledger != nil && e.ledger.whole {
		next = sooner(next, e.ledger.wake)
	}
	if !e.line.isEmpty() && e.pace.resume.After(now) {
		next = sooner(next, e.pace.resume)
	}
	if len(e.alarms) > 0 {
		next = sooner(next, e.alarms[0].wake)
	}
	return sooner(next, e.nextSync)
}

// rewind forgets the times that a clock which has been set back has put in the future.
// Those of the requests that are under way are cut down to the present when they are answered.
func (e *Engine) rewind(now time.Time) {
	e.nextSync, e.nextFenceCheck, e.pace = now, now, pace{}
	for _, p := range e.roles {
		p.next, p.nextCensus, p.nextReasons, p.prices = now, now, now, prices{}
	}
	for _, d := range e.drivers {
		d.missedCensus, d.holdUntil = nil, time.Time{}
		if !d.retireBy.IsZero() {
			d.retireBy = sooner(d.retireBy, now.Add(retireGrace))
		}
		e.wakeBy(d, now)
		for _, w := range d.watches {
			w.asOf = sooner(w.asOf, now)
			for _, q := range w.inquiries {
				q.asOf, q.since = sooner(q.asOf, now), now
			}
		}
	}
}

// Nudge makes the next Pass look for changes in the store, or with very many Frameworks one soon.
func (e *Engine) Nudge() {
	now := e.Now()
	if e.rested.Sub(now) > e.PollInterval { // the clock has been set back
		e.rested = now
	}
	e.nextSync = sooner(e.nextSync, later(now, e.rested))
}

// Drive claims a key, calls prepare, which may submit something under it, and drives
// what is then there. The channel is closed when the Engine has let go of the
// Framework: once it is complete or removed, or after Retire.
func (e *Engine) Drive(key string, prepare func() error) (<-chan struct{}, error) {
	if d := e.byKey[key]; d != nil {
		if d.pinned || !d.retireBy.IsZero() {
			return nil, fmt.Errorf("%w: this one", store.ErrClaimed)
		}
		if err := prepare(); err != nil {
			return nil, err
		}
		d.pinned = true
		e.Nudge()
		return d.released, nil
	}
	d, err := e.take(key, prepare)
	if err != nil {
		return nil, err
	}
	d.pinned = true
	return d.released, nil
}

// Serve starts or stops the driving of every Framework that belongs to the cluster,
// or to none yet. On stopping, it returns the channels that Drive would have.
func (e *Engine) Serve(on bool) (retiring []<-chan struct{}) {
	e.serving = on
	e.Nudge()
	if on {
		return nil
	}
	if e.leading {
		e.stepDown()
		e.release(e.serveClaim())
	}
	e.Stats.update(func(s *Counts) { s.Serving = false })
	return e.retire(func(d *driver) bool { return !d.pinned })
}

// Retire lets go of every Framework, leaving its tasks as they are.
func (e *Engine) Retire() []<-chan struct{} {
	e.Serve(false)
	for _, d := range e.lost {
		close(d.released)
	}
	e.lost = nil
	return e.retire(func(*driver) bool { return true })
}

// retireGrace is how long a write under way may take to end, which saves the next controller a fence.
const retireGrace = 2 * time.Second

func (e *Engine) retire(selected func(*driver) bool) (retiring []<-chan struct{}) {
	for _, d := range e.drivers {
		if !selected(d) {
			continue
		}
		retiring = append(retiring, d.released)
		if d.retireBy.IsZero() {
			d.retireBy = e.Now().Add(retireGrace)
			e.wakeAt(d, e.Now())
			d.retiring.Store(true)
		}
	}
	return retiring
}

// sooner returns the earlier of two times, of which zero means never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
