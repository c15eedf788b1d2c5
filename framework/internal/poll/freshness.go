package poll

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/realis"
)

// Driver is the part of the engine that takes the steps of one Framework.
type Driver interface {
	// WhenIdle calls do at once, or as soon as no step of the Framework is being stored.
	WhenIdle(do func())
	// Step takes a step with some reads. It may be called only from within WhenIdle.
	Step(reads []policy.Read)
	// Wake asks for a step with no reads.
	Wake()
	// Tick is called once in each poll interval, for as long as the Framework is polled.
	Tick(now time.Time)
}

// Freshness knows how much of what has happened at Aurora one Framework's Record has taken in.
//
// The policy must not conclude from silence. That a task has succeeded decides nothing if a task
// of another job failed earlier and has not been read yet. So every step is told how fresh its
// knowledge is, and answers with what it needs to know next. Freshness is one side of that
// exchange: [Freshness.Describe] fills in the policy's Input, and [Freshness.Stored] takes its Output.
//
// The policy is told:
//
//   - Reads: every task of some jobs. A read is thrown away if a write about its job began or
//     ended while it was being made, so each shows the effect of all earlier writes.
//   - AsOf: the time up to which everything has been seen, in every job that can bear on an outcome.
//     A job's time moves on when it is read, or when a poll by ids shows the same active tasks as its
//     last read. A poll by counts never moves it. A failure that an inquiry is about holds it back.
//   - Partial: some jobs have not been seen since the Record was loaded, or since an outage in which
//     they changed. The policy may note what the Reads show, but decides nothing about the whole.
//   - Blind: nothing can be said of the jobs at all, so the Reads are ignored.
//   - Found and Unsearched: the jobs that a [Finder] has found at Aurora, or that it has yet to search.
//
// The policy answers:
//
//   - Behind: a decision waits for AsOf. The next poll then proves something, because it is by ids
//     or is followed by reads, and leads to a step even if nothing has changed.
//   - Unsettled: these jobs must be read at the next poll, whatever that shows.
//   - ReadAt: these jobs must be read at the first poll after a given time.
//   - Unread: these jobs must be read at once, and the Record is Partial until they have been.
//   - Inquiries: these failed tasks need the reports in their sandboxes, or a program's answer.
//
// Nothing here is stored. After [Freshness.Reset] no job counts as seen, which is all that a
// restart or a failed save needs.
type Freshness struct {
	poller *Poller
	driver Driver
	ctx    context.Context
	log    *slog.Logger

	// record is nil while the driver has none. It is ahead of jobs while a step is being stored.
	record *record.Record
	// folded stands in for record, which is then nil, from Fold to Unfold.
	folded *record.Folded
	// resets counts the calls of Reset.
	resets int
	jobs   map[string]*jobState // by name
	// role is the polling that the Framework takes part in, if any.
	role    *rolePoll
	stopped bool

	// justReset lets the first step after a Reset have its jobs read without waiting for a poll.
	justReset bool
	search    searchState
	// behind is the last step's Output.Behind, and undecided is set if that step was Partial or Blind.
	behind, undecided bool

	reading async.Requests
	// trouble says why the last read or poll failed.
	trouble string
	// latest is a snapshot that waits for the driver to be idle. missed is one by ids that could
	// not be compared, and is compared together with the next.
	latest, missed *snapshot
	// reasons are the pending reasons that the next step is to be given.
	reasons map[string]string

	// toVisit has the inquiries that wait for their turn, and visiting counts those under way.
	toVisit  []*inquiry
	visiting int
	// lastReport is when a visit last succeeded.
	lastReport time.Time
	questions  questions
}

// searchState says whether a Record may lack jobs that Aurora has, as one from a backup can.
type searchState int

const (
	searchUnneeded searchState = iota
	searchNeeded
	// searchDone means that a stored step has taken in what the search found.
	searchDone
)

// jobState is what is known of the reading of one job.
type jobState struct {
	// ids and counts are what each kind of poll would have shown when the job was last read.
	ids    fingerprint
	counts counts
	// asOf is a time up to which the policy has seen all that happened to the job,
	// and previousAsOf is what that was before the last read.
	asOf, previousAsOf time.Time
	// unread is set until the policy has seen a job that was loaded from the store, or that changed during
	// an outage. Unless the job is stale too, a poll by ids that shows it as it was stored is enough.
	unread bool
	// stale asks for a read at the next poll, whatever that shows.
	stale bool
	// readAt, unless it is zero, makes the job stale at the first poll from then on.
	readAt time.Time
	// writing is set while a write about the job is under way. writes goes up as each begins and ends.
	writing bool
	writes  int

	inquiries jobInquiries
}

// Follow returns the Freshness of a Framework whose Record has yet to be loaded. Its requests end when ctx does.
func (p *Poller) Follow(ctx context.Context, driver Driver, log *slog.Logger) *Freshness {
	return &Freshness{poller: p, driver: driver, ctx: ctx, log: log}
}

// Reset takes up a Record from the store, or with nil says that the driver has none for now.
func (f *Freshness) Reset(r *record.Record) {
	f.record, f.folded = r, nil
	f.resets++
	if r == nil {
		return
	}
	f.justReset = true
	if f.search != searchDone && f.poller.Finder.Suspects(&r.Framework.Metadata) {
		f.search = searchNeeded
	}
	before := f.jobs
	f.jobs = make(map[string]*jobState, len(r.Jobs))
	for _, job := range r.Jobs {
		j := cmp.Or(before[job.Name], new(jobState)) // a request about it may be under way
		expected := policy.Expected(r, job)
		j.ids, j.counts = 0, counts{}
		for i := range expected {
			j.ids.add(&expected[i])
			j.counts.add(&expected[i])
		}
		j.asOf, j.unread = job.RequestTime, true
		j.stale = len(expected) == 0 || len(j.inquiries.byTask) > 0
		j.inquiries.lastRead = nil
		// No sandbox is visited while the store fails, so that time must not use up the patience.
		for _, q := range j.inquiries.byTask {
			q.reads = min(q.reads, 1)
		}
		f.jobs[job.Name] = j
	}
}

// Fold lets go of the Record, and goes on polling for it. Unfold must come before the next step.
func (f *Freshness) Fold(r *record.Folded) { f.record, f.folded = nil, r }

// Unfold takes the Record back. Unlike Reset, it keeps what is known of the jobs.
func (f *Freshness) Unfold(r *record.Record) { f.record, f.folded = r, nil }

// Stop ends the Framework's polling for good. The reads that are under way still lead to a step.
func (f *Freshness) Stop() { f.stopped = true }

// Describe fills in all that a step is to know of Aurora. in must have its Now and its Reads.
func (f *Freshness) Describe(in *policy.Input) {
	in.AsOf = in.Now
	unread := 0
	for _, job := range f.record.Jobs {
		j := f.jobs[job.Name]
		if strings.IndexByte(job.Instances, record.Owned) >= 0 { // no other job can bear on an outcome
			in.AsOf = async.Sooner(in.AsOf, j.asOf)
		}
		if j.unread {
			unread++
		}
	}
	for _, read := range in.Reads {
		if f.jobs[read.Job].unread {
			unread--
		}
	}
	in.Found, in.Unsearched = f.found()
	if len(f.record.Jobs) == 0 && !in.Unsearched {
		f.trouble = ""
	}
	in.Partial = unread > 0
	in.Blind = in.Unsearched || in.Partial && len(in.Reads) == 0 || f.trouble != ""
	in.Classifies = f.poller.Classify != nil
	in.PendingReasons = f.reasons
	f.reasons = nil
	f.describeFindings(in)
}

// Stored takes in a step that has been stored, or had nothing to store, and begins the reads that it needs.
func (f *Freshness) Stored(in *policy.Input, out *policy.Output) {
	f.updateJobs(in, out)
	f.behind, f.undecided = out.Behind, in.Partial || in.Blind
	if f.search == searchNeeded && !in.Unsearched {
		f.search = searchDone
	}
	f.inquire(in, out.Inquiries)
	f.poller.enrol(f)

	isFirstStep := f.justReset && !in.Unsearched
	f.justReset = false
	if isFirstStep && f.poller.mayReadEarly(len(f.jobs), in.Now) {
		for _, j := range f.jobs {
			j.stale = j.stale || j.unread
		}
	}
	cannotWait := isFirstStep && in.Partial || len(out.Unread) > 0
	if cannotWait && len(out.Launches) == 0 && !f.reading.Busy && !f.stopped && !f.awaitsIDs() {
		f.readStale()
	}
}

func (f *Freshness) updateJobs(in *policy.Input, out *policy.Output) {
	for _, read := range in.Reads {
		j := f.jobs[read.Job]
		j.stale = in.Blind || out.Unsettled[read.Job]
		j.unread = j.unread && in.Blind
		j.readAt = time.Time{}
	}
	for _, name := range out.Unread {
		j := cmp.Or(f.jobs[name], new(jobState))
		j.unread, j.stale = true, true
		// Its earlier reads were not taken in for the tasks that own it now.
		j.asOf = f.record.Framework.Metadata.EarliestStart()
		f.jobs[name] = j
	}
	for name, at := range out.ReadAt {
		f.jobs[name].readAt = at
	}
	for _, name := range out.Delta.RemovedJobs {
		delete(f.jobs, name)
	}
	for _, launch := range out.Launches {
		f.jobs[launch.Name] = &jobState{asOf: in.Now, stale: true}
	}
}

// mayReadEarly reports whether the jobs of a Record that has just been loaded may be read one by one, and counts that.
// When they are many, or many Frameworks are loaded together, one poll by ids confirms them all for less.
func (p *Poller) mayReadEarly(jobs int, now time.Time) bool {
	if now.Sub(p.earlyReadsSince).Abs() >= p.Interval {
		p.earlyReads, p.earlyReadsSince = 0, now
	}
	if jobs == 0 || jobs > p.Limits.FewJobs || p.earlyReads == p.Limits.Requests {
		return false
	}
	p.earlyReads++
	return true
}

// awaitsIDs reports whether an unread job is left for a poll by ids to confirm.
func (f *Freshness) awaitsIDs() bool {
	for _, j := range f.jobs {
		if j.unread && !j.stale {
			return true
		}
	}
	return false
}

// BeginWrite notes that a write about a job is about to be sent. Call end once it is over.
func (f *Freshness) BeginWrite(job string) (end func()) {
	j := f.jobs[job]
	j.writing, j.stale = true, true
	j.writes++
	return func() {
		j.writing = false
		j.writes++
	}
}

// Trouble says why the jobs cannot be read, or returns "".
func (f *Freshness) Trouble() string { return f.trouble }

// IsSlow reports whether a read has been waiting for the scheduler for long.
func (f *Freshness) IsSlow(now time.Time) bool { return f.reading.IsSlow(now) }

// IsUpToDate reports whether the Record shows what Aurora has. One that was just loaded may be long behind.
func (f *Freshness) IsUpToDate() bool {
	for _, j := range f.jobs {
		if j.unread {
			return false
		}
	}
	return f.search != searchNeeded && f.trouble == ""
}

// Rewind forgets the times that lie in the future because the clock has been set back.
func (f *Freshness) Rewind(now time.Time) {
	f.latest, f.missed, f.lastReport = nil, nil, time.Time{}
	for _, j := range f.jobs {
		j.asOf = async.Sooner(j.asOf, now)
		for _, q := range j.inquiries.byTask {
			q.asOf, q.since = async.Sooner(q.asOf, now), now
		}
	}
}

// found returns the Framework's jobs at Aurora until its Record has taken them in, and whether they have yet to be searched for.
func (f *Freshness) found() (jobs []record.Found, unsearched bool) {
	if f.search != searchNeeded {
		return nil, false
	}
	traces := f.poller.Finder.known(f.auroraRole())
	if trace := traces[f.uid()]; trace != nil {
		jobs = trace.Jobs
	}
	return jobs, traces == nil
}

func (f *Freshness) isUnsearched() bool {
	_, unsearched := f.found()
	return unsearched
}

// JobKey returns the key at Aurora of one of the Framework's jobs.
func (f *Freshness) JobKey(name string) realis.JobKey {
	if f.folded != nil {
		return realis.JobKey{Role: f.folded.AuroraRole, Environment: f.folded.Environment, Name: name}
	}
	aurora := &f.record.Framework.Spec.Aurora
	return realis.JobKey{Role: aurora.Role, Environment: aurora.Environment, Name: name}
}

func (f *Freshness) auroraRole() string { return f.JobKey("").Role }
func (f *Freshness) hasRecord() bool    { return f.record != nil || f.folded != nil }

func (f *Freshness) uid() string {
	if f.folded != nil {
		return f.folded.UID
	}
	return f.record.Framework.Metadata.UID
}

func (f *Freshness) recordJobs() []*record.Job {
	if f.folded != nil {
		return f.folded.Jobs
	}
	return f.record.Jobs
}
