package poll

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// TailPatience is how long a failure waits for its log tail, once its observer can know of the task.
	TailPatience = 2 * time.Second
	// CodePatience is how long it waits for an exit code. An agent that has just come back may be slow to answer.
	CodePatience = 20 * time.Second
	// ObserverLag is how long after a task's start its observer may not know of it.
	ObserverLag = 6 * time.Second

	// visitsForOne bounds one Framework's reads of sandboxes, so that it cannot take all the slots.
	visitsForOne = 16
)

// Patience returns how long to wait for the sandbox of a task that started some time ago.
func Patience(age time.Duration) time.Duration {
	return TailPatience + min(max(ObserverLag-age, 0), ObserverLag)
}

// inquiry is the reading of one failed task's report from its sandbox. One try at that is a visit.
// A visit is made at each read of the job, for as long as the patience lasts. A question may follow.
type inquiry struct {
	policy.Inquiry
	job *jobState
	// asOf is a time before the failure, by the controller's clock and by the scheduler's.
	asOf     time.Time
	since    time.Time
	patience time.Duration
	// reads counts the reads of the job that have asked for it, so that a pause of the controller does not use up the patience.
	reads int
	// busy is set while a visit waits or is under way, and answered once there is nothing more to try.
	busy, answered bool
	visited        bool
	finding        policy.Finding
}

// jobInquiries are the inquiries about one job.
type jobInquiries struct {
	byTask map[string]*inquiry // by Aurora task id
	// busy counts the visits and questions that wait or are under way, and hasNews is set when one has been answered.
	busy    int
	hasNews bool
	// lastRead is kept while there are inquiries, and lastWrites is what the job's writes was at that read.
	lastRead   *policy.Read
	lastWrites int
}

// isOver lets a vital inquiry wait for its first visit for as long as the visits ahead of it succeed.
func (q *inquiry) isOver(now, lastReport time.Time) bool {
	since := q.since
	if q.Vital && !q.visited {
		since = async.Later(since, lastReport)
	}
	return q.answered || q.reads > 1 && now.Sub(since).Abs() >= q.patience
}

// isSettled reports whether the policy has stopped making an inquiry.
func (f *Freshness) isSettled(q *inquiry) bool {
	return f.jobs[q.Job] != q.job || q.job.inquiries.byTask[q.TaskID] != q
}

// describeFindings gives the policy what has been found for the jobs that it is about to see.
// It holds AsOf back to before any failure that has yet to be judged, so that no later verdict can pass it.
func (f *Freshness) describeFindings(in *policy.Input) {
	for name, j := range f.jobs {
		if len(j.inquiries.byTask) == 0 {
			continue
		}
		isRead := slices.ContainsFunc(in.Reads, func(r policy.Read) bool { return r.Job == name })
		if isRead && in.Findings == nil {
			in.Findings = map[string]policy.Finding{}
		}
		for id, q := range j.inquiries.byTask {
			finding := q.finding
			finding.Pending = !q.isOver(in.Now, f.lastReport)
			if finding.Pending || finding.Asked && finding.Answer == nil || !isRead {
				in.AsOf = async.Sooner(in.AsOf, q.asOf)
			}
			if isRead {
				in.Findings[id] = finding
			}
		}
	}
}

// inquire takes up the Inquiries of a step that has been stored, and drops those that it has settled.
func (f *Freshness) inquire(in *policy.Input, asked []policy.Inquiry) {
	if in.Blind {
		return
	}
	before := make(map[string]map[string]*inquiry, len(in.Reads))
	for _, read := range in.Reads {
		if j := f.jobs[read.Job]; j != nil {
			before[read.Job] = j.inquiries.byTask
			j.inquiries.byTask, j.inquiries.lastRead = nil, nil
		}
	}
	for _, ask := range asked {
		j, q := f.jobs[ask.Job], before[ask.Job][ask.TaskID]
		if j == nil {
			continue
		}
		if q == nil {
			q = newInquiry(ask, j, in.Now)
		}
		if j.inquiries.byTask == nil {
			j.inquiries.byTask = map[string]*inquiry{}
		}
		j.inquiries.byTask[ask.TaskID] = q
		q.reads++
		switch {
		case ask.Failure != nil:
			f.addQuestion(q, ask)
		case !q.busy && !q.answered:
			q.busy = true
			j.inquiries.busy++
			f.toVisit = append(f.toVisit, q)
		}
	}
	for _, read := range in.Reads {
		if j := f.jobs[read.Job]; j != nil && len(j.inquiries.byTask) > 0 {
			j.inquiries.lastRead, j.inquiries.lastWrites = &read, j.writes
		}
	}
	if len(asked) > 0 {
		slices.SortStableFunc(f.toVisit, byUrgency)
		f.visit()
		f.askInOrder()
	}
}

func newInquiry(ask policy.Inquiry, j *jobState, now time.Time) *inquiry {
	q := &inquiry{Inquiry: ask, job: j, since: now, patience: CodePatience}
	// A replacement may have failed some reads ago, while the task that it replaced was being asked about.
	q.asOf = async.Sooner(j.previousAsOf, ask.Ended.Add(-time.Nanosecond))
	if !ask.Vital {
		q.patience = Patience(ask.Ended.Sub(ask.Started))
	}
	if ask.Failure == nil {
		q.finding.Trouble = "the observer on " + ask.Host + " did not answer in time"
	}
	return q
}

// byUrgency puts the vital inquiries and the earliest failures first, in case there is no time for all.
func byUrgency(a, b *inquiry) int {
	rank := func(q *inquiry) int {
		if q.Vital {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Ended.Compare(b.Ended))
}

// visit begins as many visits as the Framework has room for.
func (f *Freshness) visit() {
	for len(f.toVisit) > 0 && f.visiting < visitsForOne && f.ctx.Err() == nil {
		q := f.toVisit[0]
		f.toVisit[0] = nil
		f.toVisit = f.toVisit[1:]
		if f.isSettled(q) || q.answered { // its patience has run out while it waited
			q.job.inquiries.busy--
			continue
		}
		f.visiting++
		f.poller.Visits.Spawn(func() func() {
			found, err := f.poller.ReadReport(f.ctx, q.Host, q.TaskID)
			return func() {
				f.visiting--
				if err == nil {
					f.lastReport = f.poller.Now()
				}
				f.driver.WhenIdle(func() {
					q.note(found, err)
					f.repeatLastRead(q)
				})
				f.visit()
			}
		})
	}
}

// note takes in the result of a visit.
func (q *inquiry) note(found *report.Report, err error) {
	q.busy, q.visited = false, true
	q.job.inquiries.busy--
	switch {
	case q.answered: // it is too late, since the question has been put
		return
	case err == nil:
		q.finding, q.answered = policy.Finding{Report: found}, true
	default:
		mayLag := errors.Is(err, realis.ErrNotFound) && q.patience > TailPatience
		q.finding.Trouble = err.Error()
		q.answered = errors.Is(err, realis.ErrAuth) || !q.Vital && !mayLag
	}
	q.job.inquiries.hasNews = q.job.inquiries.hasNews || q.answered
}

// repeatLastRead shows the policy a job's last read again once its inquiries have been answered, which saves waiting for a poll.
func (f *Freshness) repeatLastRead(q *inquiry) {
	j, inquiries := q.job, &q.job.inquiries
	if inquiries.busy > 0 || !inquiries.hasNews || inquiries.lastRead == nil || !f.hasRecord() || f.jobs[q.Job] != j {
		return
	}
	inquiries.hasNews = false
	if j.writes == inquiries.lastWrites && !j.writing && !j.unread && f.trouble == "" {
		f.driver.Step([]policy.Read{*inquiries.lastRead})
	}
}
