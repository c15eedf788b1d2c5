package engine

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/realis"
)

// A poll surveys an Aurora role, however many Frameworks run under it, in one of two ways.
//
// A census asks for the active tasks. It compares their ids, so it proves a job unchanged.
//
// A glance asks for each job's counts, and for the few tasks that are neither PENDING nor
// RUNNING. For large jobs that is far less. But it misses a replacement when Aurora prunes
// an older record in exchange, so it is only a hint of what to read, and never a proof:
// no decision that needs to know that nothing has happened rests on one.

// survey is what one poll has shown. One of its maps is nil.
type survey struct {
	begun    time.Time
	census   map[ownedJob]fingerprint
	glance   map[realis.JobKey]outline
	requests int
	// traces come with the census that is a role's search.
	traces Traces
}

// fingerprint sums up a set of tasks with their statuses, in any order.
type fingerprint uint64

var fingerprintSeed = maphash.MakeSeed()

func (f *fingerprint) add(t *realis.TaskState) {
	*f += fingerprint(maphash.Comparable(fingerprintSeed, [2]string{t.ID, string(t.Status)}))
}

// ownedJob is a job's key with the Framework that its tasks were launched for. Other
// tasks can have the same key: on 29 February a fence runs, and ends FINISHED.
type ownedJob struct {
	key realis.JobKey
	uid string
}

func ownerOf(t *realis.TaskState) string { return t.Label(translate.MetadataUID) }

// outline is what a glance shows of a job, whoever its tasks belong to.
type outline struct {
	pending, active, finished, failed int
	passing                           fingerprint
}

// passingStatuses are the active ones that the counts do not tell from PENDING and RUNNING.
var passingStatuses = slices.DeleteFunc(realis.ActiveStatuses(), func(s realis.Status) bool { return !isPassing(s) })

func isPassing(s realis.Status) bool {
	return s != realis.StatusRunning && s != realis.StatusPending && !s.Terminal()
}

// add sorts a task as getJobSummary does.
func (o *outline) add(t *realis.TaskState) {
	switch t.Status {
	case realis.StatusInit, realis.StatusPending, realis.StatusThrottled:
		o.pending++
	case realis.StatusFinished, realis.StatusKilled:
		o.finished++
	case realis.StatusFailed, realis.StatusLost:
		o.failed++
	default:
		o.active++
	}
	if isPassing(t.Status) {
		o.passing.add(t)
	}
}

// prices is what the two kinds of survey are thought to cost for one role, in bytes.
type prices struct {
	// The active tasks, of which some are passing, are in activeJobs of the keptJobs that Aurora has any record of.
	tasks, passing, activeJobs, keptJobs int
	perTask, perJob                      int
	// keptJobs is trusted, and not asked for again, until countedUntil. Zero keptJobs rules glances out until then.
	countedUntil time.Time
	failures     int
}

// usualJobBytes stands for the size of a job's configuration until one has been seen.
const usualJobBytes = 4000

// favoursGlanceAt reports whether a glance at so many jobs would cost at most half of a census.
func (p *prices) favoursGlanceAt(jobs int) bool {
	return p.tasks > 0 && 2*(jobs*cmp.Or(p.perJob, usualJobBytes)+p.passing*p.perTask) <= p.tasks*p.perTask
}

func (p *prices) favoursGlance(now time.Time) bool {
	return p.keptJobs > 0 && now.Before(p.countedUntil) && p.favoursGlanceAt(max(p.keptJobs, p.activeJobs))
}

// takeCensus runs within work. It learns prices only from a query for a whole role.
func (e *Engine) takeCensus(q realis.Query, s *survey, p *prices) error {
	q.Statuses = realis.ActiveStatuses()
	reply, err := e.pollTasks(e.ctx, q)
	if err != nil {
		return err
	}
	e.count(q, reply, s, p)
	return nil
}

// takeSearch is takeCensus for a whole role, with a search for all its jobs.
func (e *Engine) takeSearch(role string, s *survey, p *prices) error {
	traces, active, err := search(e.ctx, e.Cluster, role, e.Stats.noteRead)
	if err != nil {
		return err
	}
	s.traces = traces
	e.count(realis.Query{Role: role}, active, s, p)
	return nil
}

// count makes a census of the active tasks that a query has returned.
func (e *Engine) count(q realis.Query, reply realis.TaskPoll, s *survey, p *prices) {
	s.census, s.requests, p.tasks, p.passing = map[ownedJob]fingerprint{}, 1, 0, 0
	for i := range reply.Tasks {
		t := &reply.Tasks[i]
		job := ownedJob{t.Job, ownerOf(t)}
		f := s.census[job]
		f.add(t)
		if s.census[job] = f; isPassing(t.Status) {
			p.passing++
		}
	}
	if q.Jobs != nil || len(reply.Tasks) == 0 {
		return
	}
	p.tasks, p.perTask, p.activeJobs = len(reply.Tasks), reply.Bytes/len(reply.Tasks), len(s.census)
	if p.favoursGlanceAt(p.activeJobs) && !s.begun.Before(p.countedUntil) {
		// A summary has every ended job too, and may be huge. This tells how many there are, in a few bytes.
		roles, _ := e.Cluster.Roles(e.ctx) // without an answer, the census goes on
		s.requests, p.keptJobs, p.countedUntil = 2, 0, s.begun.Add(e.censusInterval())
		if i := slices.IndexFunc(roles, func(r realis.RoleSummary) bool { return r.Role == q.Role }); i >= 0 {
			p.keptJobs = roles[i].Jobs + roles[i].CronJobs
		}
	}
}

// takeGlance runs within work.
func (e *Engine) takeGlance(role string, s *survey, p *prices) error {
	summary, err := e.Cluster.PollJobs(e.ctx, role)
	e.Stats.noteRead(summary.Bytes)
	var passing realis.TaskPoll
	if err == nil {
		passing, err = e.pollTasks(e.ctx, realis.Query{Role: role, Statuses: passingStatuses})
	}
	p.countedUntil = s.begun.Add(e.censusInterval())
	if err != nil {
		// A census comes next. If that works and this again does not, it is the summary that is at fault.
		if p.tasks, p.failures = 0, p.failures+1; p.failures > 1 {
			p.keptJobs = 0
		}
		return err
	}
	s.glance, s.requests = make(map[realis.JobKey]outline, len(summary.Jobs)), 2
	p.tasks, p.passing, p.activeJobs, p.keptJobs, p.failures = 0, len(passing.Tasks), 0, len(summary.Jobs), 0
	p.perJob = summary.Bytes / max(p.keptJobs, 1)
	for _, job := range summary.Jobs {
		s.glance[job.Key] = outline{pending: job.Pending, active: job.Active, finished: job.Finished, failed: job.Failed}
		p.tasks += job.Pending + job.Active
	}
	for i := range passing.Tasks {
		t := &passing.Tasks[i]
		o := s.glance[t.Job]
		o.passing.add(t)
		s.glance[t.Job] = o
	}
	return nil
}

func (e *Engine) pollTasks(ctx context.Context, q realis.Query) (realis.TaskPoll, error) {
	reply, err := e.Cluster.PollTasks(ctx, q)
	e.Stats.noteRead(reply.Bytes)
	return reply, err
}

func (e *Engine) censusInterval() time.Duration {
	return time.Duration(e.Limits.CensusEvery) * e.PollInterval
}
