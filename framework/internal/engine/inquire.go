package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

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

	// The reads of sandboxes that are under way are bounded, so that no Framework can take all of them.
	visitsInAll, visitsForOne = 128, 16
)

// inquiry is the reading of one failed task's report. It is tried again at each read of the job, while its patience lasts.
type inquiry struct {
	policy.Inquiry
	watch *watch
	// asOf is what the job's was before the failure was seen.
	asOf     time.Time
	since    time.Time
	patience time.Duration
	// rounds counts the reads of the job that have asked for it, so that a pause of the controller does not use it up.
	rounds int
	// busy is set while it is in line or under way, and answered once there is no more to try.
	busy, answered bool
	finding        policy.Finding
}

func (q *inquiry) isOver(now time.Time) bool {
	return q.answered || q.rounds > 1 && now.Sub(q.since).Abs() >= q.patience
}

// findings gives the policy what has been found for the jobs that it is about to see,
// and keeps it from a verdict that a failure which is still to be judged may precede.
func (d *driver) findings(in *policy.Input) {
	for name, w := range d.watches {
		if len(w.inquiries) == 0 {
			continue
		}
		isRead := slices.ContainsFunc(in.Reads, func(r policy.Read) bool { return r.Job == name })
		if isRead && in.Findings == nil {
			in.Findings = map[string]policy.Finding{}
		}
		for id, q := range w.inquiries {
			found := q.finding
			if found.Pending = !q.isOver(in.Now); found.Pending || !isRead {
				in.AsOf = sooner(in.AsOf, q.asOf)
			}
			if isRead {
				in.Findings[id] = found
			}
		}
	}
}

// inquire takes up the Inquiries of a step that has been stored, and drops those that it has settled.
func (e *Engine) inquire(d *driver, in *policy.Input, asked []policy.Inquiry) {
	if in.Blind {
		return
	}
	before := make(map[string]map[string]*inquiry, len(in.Reads))
	for _, read := range in.Reads {
		if w := d.watches[read.Job]; w != nil {
			before[read.Job], w.inquiries = w.inquiries, nil
		}
	}
	for _, ask := range asked {
		w, q := d.watches[ask.Job], before[ask.Job][ask.TaskID]
		if w == nil {
			continue
		}
		if q == nil {
			q = newInquiry(ask, w, in.Now)
		}
		if w.inquiries == nil {
			w.inquiries = map[string]*inquiry{}
		}
		w.inquiries[ask.TaskID] = q
		if q.rounds++; !q.busy {
			q.busy, w.visits, d.toVisit = true, w.visits+1, append(d.toVisit, q)
		}
	}
	for _, read := range in.Reads {
		if w := d.watches[read.Job]; w != nil {
			if w.held, w.heldWrites = nil, w.writes; len(w.inquiries) > 0 {
				w.held = &read
			}
		}
	}
	if len(asked) > 0 {
		// If there is no time for all, the codes and the first failures matter most.
		slices.SortStableFunc(d.toVisit, func(a, b *inquiry) int { return cmp.Or(cmp.Compare(a.rank(), b.rank()), a.Ended.Compare(b.Ended)) })
		e.visit(d)
	}
}

func newInquiry(ask policy.Inquiry, w *watch, now time.Time) *inquiry {
	q := &inquiry{Inquiry: ask, watch: w, asOf: w.wasAsOf, since: now, patience: CodePatience}
	if !ask.ForCode {
		q.patience = TailPatience + min(max(ObserverLag-ask.Ended.Sub(ask.Started), 0), ObserverLag)
	}
	q.finding.Trouble = "the observer on " + ask.Host + " did not answer in time"
	return q
}

func (q *inquiry) rank() int {
	if q.ForCode {
		return 0
	}
	return 1
}

// visit begins as many of a Framework's inquiries as it has room for.
func (e *Engine) visit(d *driver) {
	for len(d.toVisit) > 0 && d.visiting < visitsForOne && !d.dropped {
		q := d.toVisit[0]
		if d.toVisit[0], d.toVisit = nil, d.toVisit[1:]; q.watch.inquiries[q.TaskID] != q {
			q.watch.visits--
			continue
		}
		d.visiting++
		e.spawn(&e.visits, func() func() {
			found, err := e.ReadReport(d.ctx, q.Host, q.TaskID)
			return func() {
				d.visiting--
				q.take(found, err)
				e.visit(d)
				e.judgeHeld(d, q)
			}
		})
	}
}

func (q *inquiry) take(found *report.Report, err error) {
	q.busy, q.watch.visits = false, q.watch.visits-1
	if err == nil {
		q.finding, q.answered = policy.Finding{Report: found}, true
	} else {
		mayLag := errors.Is(err, realis.ErrNotFound) && q.patience > TailPatience
		q.finding.Trouble, q.answered = err.Error(), errors.Is(err, realis.ErrAuth) || !q.ForCode && !mayLag
	}
	q.watch.hasNews = q.watch.hasNews || q.answered
}

// judgeHeld shows the policy a job's last read again once its sandboxes have answered, which saves waiting for the next.
func (e *Engine) judgeHeld(d *driver, q *inquiry) {
	w := q.watch
	if w.visits > 0 || !w.hasNews || w.held == nil || d.dropped || d.record == nil || d.watches[q.Job] != w {
		return
	}
	if w.hasNews = false; w.writes == w.heldWrites && !w.writing && !w.unread && d.readTrouble == "" {
		e.step(d, []policy.Read{*w.held})
	}
}
