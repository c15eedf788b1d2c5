package poll

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/realis"
)

// A poll looks at an Aurora role in one of two ways.
//
// A poll by ids asks for the active tasks. It compares their ids, so it can prove a job unchanged.
//
// A poll by counts asks for each job's counts, and for the few active tasks that are neither PENDING
// nor RUNNING. For large jobs that is far less. But it misses a replacement when Aurora prunes
// an older record in exchange, so it is only a hint of what to read, and never a proof:
// no decision that needs to know that nothing has happened rests on one.
//
// The methods that take a snapshot block on the scheduler, so they must not run on the engine's goroutine.

// snapshot is what one poll has shown. It has either ids or counts.
type snapshot struct {
	role     string
	begun    time.Time
	ids      map[jobHash]fingerprint
	counts   map[realis.JobKey]counts
	requests int
	// costs are the role's, with what this poll has learned of them.
	costs costs
	// traces is set if the poll was the Finder's search of the role.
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
	job realis.JobKey
	uid string
}

// jobHash stands for an ownedJob in a snapshot, which would otherwise hold the text of every job of a role.
type jobHash uint64

func (j ownedJob) hash() jobHash { return jobHash(maphash.Comparable(fingerprintSeed, j)) }

func ownerOf(t *realis.TaskState) string { return t.Label(translate.MetadataUID) }

// counts is what a poll by counts shows of a job, whoever its tasks belong to.
type counts struct {
	pending, active, finished, failed int
	transient                         fingerprint
}

// isTransient reports whether a status is an active one that the counts do not tell from PENDING or RUNNING.
func isTransient(s realis.Status) bool {
	return s != realis.StatusRunning && s != realis.StatusPending && !s.Terminal()
}

var transientStatuses = slices.DeleteFunc(realis.ActiveStatuses(), func(s realis.Status) bool { return !isTransient(s) })

// add counts a task as getJobSummary does.
func (c *counts) add(t *realis.TaskState) {
	switch t.Status {
	case realis.StatusInit, realis.StatusPending, realis.StatusThrottled:
		c.pending++
	case realis.StatusFinished, realis.StatusKilled:
		c.finished++
	case realis.StatusFailed, realis.StatusLost:
		c.failed++
	default:
		c.active++
	}
	if isTransient(t.Status) {
		c.transient.add(t)
	}
}

// costs is what decides the size of the replies to each kind of poll, for one role.
type costs struct {
	activeTasks, transientTasks int
	// activeJobs have an active task. keptJobs are all that Aurora has any record of.
	activeJobs, keptJobs int
	taskBytes, jobBytes  int
	// keptJobs is trusted, and not asked for again, until countedUntil. If it is zero, no poll is by counts until then.
	countedUntil time.Time
	// failures counts the polls by counts that have failed in a row.
	failures int
}

// usualJobBytes stands for the size of a job's configuration until one has been seen.
const usualJobBytes = 4000

// favourCountsOf reports whether a poll by the counts of so many jobs would cost at most half of one by ids.
func (c *costs) favourCountsOf(jobs int) bool {
	byCounts := jobs*cmp.Or(c.jobBytes, usualJobBytes) + c.transientTasks*c.taskBytes
	return c.activeTasks > 0 && 2*byCounts <= c.activeTasks*c.taskBytes
}

func (c *costs) favourCounts(now time.Time) bool {
	return c.keptJobs > 0 && now.Before(c.countedUntil) && c.favourCountsOf(max(c.keptJobs, c.activeJobs))
}

// census sums up some active tasks as their reply arrives, so that they are never all held at once.
type census struct {
	ids                     map[jobHash]fingerprint
	tasks, transient, bytes int
}

func (c *census) add(tasks []realis.TaskState, first bool) {
	if first {
		*c = census{ids: map[jobHash]fingerprint{}}
	}
	c.tasks += len(tasks)
	for i := range tasks {
		t := &tasks[i]
		job := ownedJob{t.Job, ownerOf(t)}.hash()
		ids := c.ids[job]
		ids.add(t)
		c.ids[job] = ids
		if isTransient(t.Status) {
			c.transient++
		}
	}
}

func (p *Poller) takeIDs(q realis.Query, s *snapshot) (err error) {
	q.Statuses = realis.ActiveStatuses()
	var active census
	active.bytes, err = p.Cluster.PollTasksInParts(p.ctx, q, active.add)
	if err == nil {
		p.noteActive(q, active, s)
	}
	return err
}

// takeSearch searches a role for all its jobs, which includes a poll by ids.
func (p *Poller) takeSearch(s *snapshot) error {
	traces, active, err := search(p.ctx, p.Cluster, s.role)
	if err == nil {
		s.traces = traces
		p.noteActive(realis.Query{Role: s.role}, active, s)
	}
	return err
}

// noteActive makes a snapshot by ids from the answer to a query. Only a query for the whole role says anything of its costs.
func (p *Poller) noteActive(q realis.Query, active census, s *snapshot) {
	c := &s.costs
	s.ids, s.requests = active.ids, 1
	c.activeTasks, c.transientTasks = 0, active.transient
	if q.Jobs != nil || active.tasks == 0 {
		return
	}
	c.activeTasks, c.activeJobs = active.tasks, len(s.ids)
	c.taskBytes = active.bytes / active.tasks
	if !c.favourCountsOf(c.activeJobs) || s.begun.Before(c.countedUntil) {
		return
	}
	// The counts come with every ended job too, and so may be huge. This tells how many jobs there are, in a few bytes.
	roles, _ := p.Cluster.Roles(p.ctx) // without an answer, the polls stay by ids
	s.requests++
	summary := summaryOf(roles, s.role)
	c.keptJobs = summary.Jobs + summary.CronJobs
	c.countedUntil = s.begun.Add(p.idsInterval())
}

// summaryOf returns the zero value for a role that is not listed.
func summaryOf(roles []realis.RoleSummary, role string) realis.RoleSummary {
	if i := slices.IndexFunc(roles, func(r realis.RoleSummary) bool { return r.Role == role }); i >= 0 {
		return roles[i]
	}
	return realis.RoleSummary{}
}

// transients sums up the tasks that a poll by counts asks for, by job.
type transients struct {
	ids   map[realis.JobKey]fingerprint
	tasks int
}

func (x *transients) add(tasks []realis.TaskState, first bool) {
	if first {
		*x = transients{ids: map[realis.JobKey]fingerprint{}}
	}
	x.tasks += len(tasks)
	for i := range tasks {
		ids := x.ids[tasks[i].Job]
		ids.add(&tasks[i])
		x.ids[tasks[i].Job] = ids
	}
}

func (p *Poller) takeCounts(s *snapshot) error {
	summary, err := p.Cluster.PollJobs(p.ctx, s.role)
	var transient transients
	if err == nil {
		_, err = p.Cluster.PollTasksInParts(p.ctx, realis.Query{Role: s.role, Statuses: transientStatuses}, transient.add)
	}
	c := &s.costs
	if err != nil {
		// The next poll is by ids. If that works and this fails again, it is the summary that is at fault.
		c.activeTasks, c.countedUntil = 0, s.begun.Add(p.idsInterval())
		c.failures++
		if c.failures > 1 {
			c.keptJobs = 0
		}
		return err
	}
	*c = costs{
		transientTasks: transient.tasks, keptJobs: len(summary.Jobs), countedUntil: s.begun.Add(p.idsInterval()),
		taskBytes: c.taskBytes, jobBytes: summary.Bytes / max(len(summary.Jobs), 1),
	}
	s.counts, s.requests = make(map[realis.JobKey]counts, len(summary.Jobs)), 2
	for _, job := range summary.Jobs {
		s.counts[job.Key] = counts{pending: job.Pending, active: job.Active, finished: job.Finished, failed: job.Failed}
		c.activeTasks += job.Pending + job.Active
	}
	for key, ids := range transient.ids {
		job := s.counts[key]
		job.transient = ids
		s.counts[key] = job
	}
	return nil
}
