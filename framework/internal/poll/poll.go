// Package poll finds out what has happened at Aurora, at a cost that follows what has changed.
//
// A [Poller] polls each Aurora role once in an interval, however many Frameworks run under it, and then
// reads only the jobs that the poll does not show to be unchanged. Each Framework has a [Freshness],
// which tells the policy how far its knowledge reaches. Start there.
//
// All but the [Finder] belongs to the engine's goroutine, and never blocks it.
package poll

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/classifier"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Cluster is the part of realis.Client that polling uses.
type Cluster interface {
	PollTasks(ctx context.Context, q realis.Query) (realis.TaskPoll, error)
	PollTasksInParts(ctx context.Context, q realis.Query, take func(tasks []realis.TaskState, first bool)) (bytes int, err error)
	PollJobs(ctx context.Context, role string) (realis.JobPoll, error)
	Roles(ctx context.Context) ([]realis.RoleSummary, error)
	PendingReasons(ctx context.Context, q realis.Query) (map[string]string, error)
}

// Config is all that a Poller touches. Only Finder, Classify and Retention may be zero.
type Config struct {
	Cluster Cluster
	Finder  *Finder
	Now     func() time.Time
	Spawn   async.Spawn
	// ReadReport returns the report in a task's sandbox, or nil if it has none. It must return within
	// TailPatience. Its error is realis.ErrNotFound while the observer does not know the task.
	ReadReport func(ctx context.Context, host, taskID string) (*report.Report, error)
	// Reads bounds the reads of jobs, and Visits those of sandboxes.
	Reads, Visits *async.Slots
	// Classify has a program classify a failure. It must return in a bounded time, with a valid answer or an error.
	Classify classifier.Func
	// ReadEarlier returns a Failure's Earlier from the store. It blocks. OnStoreError is told if it fails.
	ReadEarlier  func(ctx context.Context, failure spec.Failure) ([]spec.Failure, error)
	OnStoreError func(error)
	// OnPoll is told of each poll. OnTrouble is told why the polls of some role fail, and "" once none do.
	OnPoll    func(took time.Duration, err error)
	OnTrouble func(trouble string)

	Interval time.Duration
	// Retention is how long Aurora is known to keep an ended job. Zero stands for leastRetention.
	Retention time.Duration
	Limits    Limits
}

// Limits are sizes that a simulation makes small, to reach with a few tasks what otherwise takes thousands.
type Limits struct {
	// Requests bounds the reads of jobs that are under way. The engine bounds its writes likewise.
	Requests int
	// ReadBatch is the most jobs whose reads one step takes in.
	ReadBatch int
	// FewJobs is the most jobs that a query names. The scheduler's time grows with the square of it.
	FewJobs int
	// IDsEvery is the most intervals from one poll by ids to the next.
	IDsEvery int
	// ManyFrameworks is how many the engine drives before it folds the Records of the small ones.
	ManyFrameworks int
}

// UsualLimits are those of a real controller.
var UsualLimits = Limits{Requests: 8, ReadBatch: 32, FewJobs: 8, IDsEvery: 60, ManyFrameworks: 2000}

// NotAnswering is the trouble of a request that is taking too long.
const NotAnswering = "the scheduler is not answering"

const (
	// reasonsEvery is how many polls pass between two requests for pending reasons, at least.
	reasonsEvery = 3
	// A poll is followed by restFactor times as long without one, up to longestRest,
	// so that a scheduler which slows down is asked less often.
	restFactor  = 3
	longestRest = 10 * time.Second
)

// Poller polls the Aurora roles under which its Frameworks have jobs.
type Poller struct {
	Config
	ctx   context.Context
	roles []*rolePoll
	// earlyReads counts the Frameworks that have been read as they were loaded, within one interval from earlyReadsSince.
	earlyReads      int
	earlyReadsSince time.Time
}

// rolePoll is the polling of one Aurora role.
type rolePoll struct {
	name  string
	since time.Time
	// members are the Frameworks that have jobs under the role, and some that had at the last poll.
	members       []*Freshness
	polling       async.Requests
	askingReasons bool
	// next is when the next poll is due, and nextByIDs from when a poll must be by ids.
	next, nextByIDs, nextReasons time.Time
	costs                        costs
	// trouble says why the last poll failed.
	trouble string
}

// New returns an idle Poller. Its requests end when ctx does.
func New(ctx context.Context, config Config) *Poller {
	return &Poller{Config: config, ctx: ctx}
}

// Pass starts the polls that are due, and returns when the next one is, or zero if there is nothing to poll.
// While more Frameworks may be loading, a role's first poll waits for them, for one interval at most, so that it serves them all.
func (p *Poller) Pass(now time.Time, mayBeLoading bool) (next time.Time) {
	isIdle := func(role *rolePoll) bool {
		return !now.Before(role.next) && !role.polling.Busy && len(role.current()) == 0
	}
	for _, role := range p.roles {
		if role.trouble != "" && isIdle(role) {
			p.setTrouble(role, "")
		}
	}
	p.roles = slices.DeleteFunc(p.roles, isIdle)
	for _, role := range p.roles {
		if role.next.IsZero() && mayBeLoading && now.Sub(role.since).Abs() < p.Interval {
			next = async.Sooner(next, role.since.Add(p.Interval))
			continue
		}
		if !now.Before(role.next) {
			role.next = now.Add(p.Interval)
			p.tick(role, now)
		}
		next = async.Sooner(next, role.next)
	}
	return next
}

// Rewind makes every poll due, after the clock has been set back.
func (p *Poller) Rewind(now time.Time) {
	for _, role := range p.roles {
		role.next, role.nextByIDs, role.nextReasons = now, now, now
		role.costs = costs{}
	}
}

// isPolledUnder reports whether a Framework has jobs under a role, or may have.
func (f *Freshness) isPolledUnder(role string) bool {
	if !f.hasRecord() || f.stopped || f.auroraRole() != role {
		return false
	}
	return len(f.recordJobs()) > 0 || f.search == searchNeeded
}

// enrol has a Framework's role polled, if it needs that.
func (p *Poller) enrol(f *Freshness) {
	name := f.auroraRole()
	if f.role != nil && f.role.name == name || !f.isPolledUnder(name) {
		return
	}
	i := slices.IndexFunc(p.roles, func(role *rolePoll) bool { return role.name == name })
	if i < 0 {
		i = len(p.roles)
		p.roles = append(p.roles, &rolePoll{name: name, since: p.Now()})
	}
	f.role = p.roles[i]
	f.role.members = append(f.role.members, f)
}

// current drops the members that need no more polling, and returns a copy of the others.
func (role *rolePoll) current() []*Freshness {
	role.members = slices.DeleteFunc(role.members, func(f *Freshness) bool {
		hasLeft := !f.isPolledUnder(role.name)
		if hasLeft && f.role == role {
			f.role = nil
		}
		return hasLeft
	})
	return slices.Clone(role.members)
}

func (p *Poller) tick(role *rolePoll, now time.Time) {
	members := role.current()
	for _, f := range members {
		f.driver.Tick(now)
	}
	switch {
	case role.polling.IsSlow(now):
		p.pollFailed(role, NotAnswering)
	case !role.polling.Busy && slices.ContainsFunc(members, func(f *Freshness) bool { return !f.reading.Busy }):
		p.startPoll(role, members, now)
	}
}

// query names the members' jobs while they are few, since others may run far more under the same role.
func (p *Poller) query(role string, members []*Freshness) realis.Query {
	var jobs []realis.JobKey
	for _, f := range members {
		if len(jobs)+len(f.recordJobs()) > p.Limits.FewJobs {
			return realis.Query{Role: role}
		}
		for _, job := range f.recordJobs() {
			jobs = append(jobs, f.JobKey(job.Name))
		}
	}
	return realis.Query{Role: role, Jobs: jobs}
}

// needsIDs reports whether a Framework waits for proof about more jobs than are worth reading one by one.
func (f *Freshness) needsIDs() bool {
	return f.behind && len(f.recordJobs()) > f.poller.Limits.FewJobs || f.awaitsIDs()
}

func (p *Poller) startPoll(role *rolePoll, members []*Freshness, now time.Time) {
	q := p.query(role.name, members)
	s := &snapshot{role: role.name, begun: now, costs: role.costs}
	take := func() error { return p.takeIDs(q, s) }
	mayCount := q.Jobs == nil && role.costs.favourCounts(now) && now.Before(role.nextByIDs)
	switch {
	case slices.ContainsFunc(members, (*Freshness).isUnsearched):
		take = func() error { return p.takeSearch(s) }
	case mayCount && !slices.ContainsFunc(members, (*Freshness).needsIDs):
		take = func() error { return p.takeCounts(s) }
	}
	role.polling.Busy = true
	p.Spawn(func() func() {
		took, err := role.polling.Time(p.Now, take)
		return func() { p.finishPoll(role, s, took, err) }
	})
}

func (p *Poller) finishPoll(role *rolePoll, s *snapshot, took time.Duration, err error) {
	if now := p.Now(); s.begun.After(now) { // the clock has been set back
		s.begun, s.costs.countedUntil = now, now
	}
	role.polling.Busy = false
	role.costs = s.costs
	role.next = async.Later(role.next, s.begun.Add(took+restAfter(took)))
	p.OnPoll(took, err)
	if err != nil {
		p.pollFailed(role, err.Error())
		return
	}
	p.setTrouble(role, "")
	if s.traces != nil {
		p.Finder.keep(role.name, s.traces)
	}
	if s.ids != nil {
		role.nextByIDs = s.begun.Add(p.idsInterval())
	}
	someChanged := false
	for _, f := range role.current() {
		f.takeIn(s)
		someChanged = someChanged || f.reading.Busy
	}
	if someChanged || s.requests < 2 { // a poll that finds nothing makes at most two requests
		p.askForReasons(role)
	}
}

func restAfter(took time.Duration) time.Duration { return min(restFactor*took, longestRest) }

func (p *Poller) idsInterval() time.Duration { return time.Duration(p.Limits.IDsEvery) * p.Interval }

// askForReasons finds out now and then why tasks are pending. The reasons only explain, so a failure is passed over.
func (p *Poller) askForReasons(role *rolePoll) {
	if role.askingReasons || p.Now().Before(role.nextReasons) {
		return
	}
	waiting := slices.DeleteFunc(role.current(), func(f *Freshness) bool { return !f.hasPending() })
	if len(waiting) == 0 {
		return
	}
	q, begun := p.query(role.name, waiting), p.Now()
	role.askingReasons = true
	p.Spawn(func() func() {
		reasons, err := p.Cluster.PendingReasons(p.ctx, q)
		took := p.Now().Sub(begun)
		return func() {
			role.askingReasons = false
			role.nextReasons = async.Sooner(begun, p.Now()).Add(reasonsEvery * max(p.Interval, restAfter(took)))
			for _, f := range waiting {
				if err == nil && f.isPolledUnder(role.name) {
					f.reasons = reasons
					f.driver.Wake()
				}
			}
		}
	})
}

func (f *Freshness) hasPending() bool {
	for _, j := range f.jobs {
		if j.counts.pending > 0 {
			return true
		}
	}
	return false
}

func (p *Poller) pollFailed(role *rolePoll, trouble string) {
	p.setTrouble(role, trouble)
	for _, f := range role.current() {
		f.readFailed(trouble)
	}
}

// setTrouble notes why a role's last poll failed, or with "" that it has no failure to report.
// One role's success does not hide another's failure.
func (p *Poller) setTrouble(role *rolePoll, trouble string) {
	if role.trouble == trouble {
		return
	}
	role.trouble = trouble
	for _, other := range p.roles {
		trouble = cmp.Or(trouble, other.trouble)
	}
	p.OnTrouble(trouble)
}
