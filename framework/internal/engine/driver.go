package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// driver is what an Engine knows of one Framework. All of it can be lost without harm.
type driver struct {
	key, uid string
	number   int // orders the drivers by age
	log      *slog.Logger
	ctx      context.Context
	cancel   context.CancelFunc
	released chan struct{}
	pinned   bool // asked for by name, and so not given up when serving stops
	dropped  bool
	retireBy time.Time
	retiring atomic.Bool // tells a batch of writes to end early

	// record equals the stored one between steps. It is nil when it must be loaded.
	record              *record.Record
	index               policy.Index
	watches             map[string]*watch // by job name
	results             []policy.Result   // kept until a step that took them in has been stored
	news                policy.QueueNews  // likewise
	arrivals            map[string]bool   // likewise
	reasons, activities map[string]string
	peeks               peeks
	// wake is set through Engine.wakeAt, which keeps alarm, its place among the alarms.
	wake  time.Time
	alarm int
	poll  *rolePoll
	// missedCensus came while its jobs were being read, and is compared at the next poll.
	missedCensus *survey
	// justLoaded has the jobs read without waiting for a poll.
	justLoaded, inLine bool
	// suspect is set while the Record may lack jobs that Aurora has, and searched once it is known not to.
	suspect, searched bool
	// A poll that shows no change leads to a step only if the last was undecided for want of reads, or said Output.Behind.
	undecided, behind bool

	reading, writing activity
	// readTrouble and writeTrouble say why the last of them failed.
	readTrouble, writeTrouble string
	writeFailures             int
	holdUntil                 time.Time

	// toVisit has the inquiries that wait their turn, and visiting counts those under way.
	toVisit  []*inquiry
	visiting int
	exits    map[policy.ExitQuery]*exitSearch

	// announced is the QueueStatus up to which events have been sent, and admission the reason for the last grant.
	announced *spec.QueueStatus
	admission string

	endpoint      string
	stopListening func()
}

func (d *driver) jobKey(name string) realis.JobKey {
	aurora := d.record.Framework.Spec.Aurora
	return realis.JobKey{Role: aurora.Role, Environment: aurora.Environment, Name: name}
}

// forget discards the Record, to be loaded again at a given time.
func (e *Engine) forget(d *driver, until time.Time) {
	d.record = nil
	e.wakeAt(d, until)
}

// step decides, stores and acts, once.
func (e *Engine) step(d *driver, reads []policy.Read) {
	now := e.Now()
	if d.record == nil && !e.load(d, now) {
		return
	}
	in := e.input(d, reads, now)
	was := d.record.Framework.Status.State
	out := policy.Step(d.record, in)
	if out.Changed && !e.save(d, &out, now) {
		return
	}
	d.results, d.news, d.reasons, d.behind = nil, policy.QueueNews{}, nil, out.Behind
	d.arrivals, d.activities = nil, nil
	e.wakeAt(d, out.Wake)
	d.noteStep(&in, &out)
	e.inquire(d, &in, out.Inquiries)
	e.searchExits(d, &in, out.ExitQueries)
	e.logStep(d, was, &out.Delta)
	e.announce(d, &out.Delta, now)
	e.book(d, now)
	e.enrol(d)
	loaded := d.justLoaded && !in.Unsearched
	if loaded {
		e.spareCensus(d)
	}
	mustRead := loaded && in.Partial || len(out.Unread) > 0
	if mustRead && len(out.Launches) == 0 && !d.reading.busy && d.retireBy.IsZero() && !d.awaitsConfirmation() {
		e.readStale(d)
	}
	d.justLoaded, d.undecided = false, in.Partial || in.Blind

	switch {
	case d.record.Framework.Status.State == spec.StateCompleted:
		if d.record.Framework.Spec.RunPolicy.TTLSecondsAfterFinished != nil {
			_, err := e.Store.Expire(e.ctx, now)
			e.noteStoreError(err)
		}
		e.drop(d)
		e.Nudge() // the name may be waiting to be used again
	case !d.retireBy.IsZero():
		e.continueRetiring(d, now)
	case d.holdUntil.After(now):
		e.wakeBy(d, d.holdUntil)
	case !d.writing.busy:
		e.act(d, &out, now)
	case in.Paused == "":
		e.wakeBy(d, now.Add(slowAfter))
	}
}

func (e *Engine) continueRetiring(d *driver, now time.Time) {
	switch {
	case !d.writing.busy:
		e.drop(d)
	case d.retireBy.After(now):
		e.wakeAt(d, d.retireBy)
	default:
		d.cancel()
		e.wakeAt(d, time.Time{})
	}
}

func (e *Engine) load(d *driver, now time.Time) bool {
	snapshot, err := e.Store.Load(e.ctx, d.uid)
	if err == nil && snapshot.Head.Removed {
		err = store.ErrNotFound
	}
	if err != nil {
		e.storeFailed(d, err, now)
		return false
	}
	e.remember(d, snapshot.Record)
	return true
}

// remember takes up a Record from the store, none of whose jobs can be taken as read.
// One census confirms most of them.
func (e *Engine) remember(d *driver, r *record.Record) {
	d.record, d.index, d.justLoaded = r, policy.Index{}, true
	d.record.Framework.Status.Controller = ""
	d.suspect = !d.searched && e.Finder.Suspects(&r.Framework.Metadata)
	d.announced = cmp.Or(d.announced, d.record.Framework.Status.Queue, &spec.QueueStatus{})
	watches := map[string]*watch{}
	for _, job := range d.record.Jobs {
		w := cmp.Or(d.watches[job.Name], new(watch)) // a request may be under way
		w.asOf, w.unread, w.held = job.RequestTime, true, nil
		w.expect(policy.Expected(r, job))
		w.stale = w.stale || len(w.inquiries) > 0
		watches[job.Name] = w
	}
	d.watches = watches
}

func (e *Engine) save(d *driver, out *policy.Output, now time.Time) bool {
	var otherClaims []string
	if e.leading {
		otherClaims = []string{e.serveClaim()}
	}
	err := e.Session.Save(e.ctx, d.record, &out.Delta, otherClaims...)
	if err == nil {
		return true
	}
	// The step may have been stored all the same. Either way its launches are never sent.
	for _, launch := range out.Launches {
		if result := (policy.Result{Job: launch.Name, Kind: policy.NotSent}); !slices.ContainsFunc(d.results, sameAs(result)) {
			d.results = append(d.results, result)
		}
	}
	e.storeFailed(d, err, now)
	return false
}

func sameAs(a policy.Result) func(policy.Result) bool {
	return func(b policy.Result) bool { return a.Job == b.Job && a.Kind == b.Kind }
}

func (e *Engine) storeFailed(d *driver, err error, now time.Time) {
	switch {
	case errors.Is(err, store.ErrStale):
		e.forget(d, now)
	case errors.Is(err, store.ErrClaimLost):
		e.lose(d)
		e.Nudge()
	case errors.Is(err, store.ErrNotFound), !d.retireBy.IsZero(), store.IsDamage(err) && !d.pinned:
		d.log.Warn("letting go", "reason", err)
		e.drop(d)
	default:
		e.noteStoreError(err)
		e.forget(d, now.Add(e.PollInterval))
	}
}

func (e *Engine) input(d *driver, reads []policy.Read, now time.Time) policy.Input {
	in := policy.Input{
		Now: now, Results: d.results, Reads: reads, PendingReasons: d.reasons, AsOf: now,
		Scheduler: e.Scheduler, Endpoint: d.endpoint,
		HasQueues: e.Queues != nil, Queue: d.news, Index: &d.index, Arrivals: d.arrivals, Activities: d.activities,
	}
	unread := 0
	for _, job := range d.record.Jobs {
		w := d.watches[job.Name]
		if strings.IndexByte(job.Instances, record.Owned) >= 0 { // no other can bear on an outcome
			in.AsOf = sooner(in.AsOf, w.asOf)
		}
		if w.unread {
			unread++
		}
	}
	for _, read := range reads {
		if d.watches[read.Job].unread {
			unread--
		}
	}
	in.Found, in.Unsearched = e.found(d)
	if len(d.record.Jobs) == 0 && !in.Unsearched {
		d.readTrouble = ""
	}
	in.Partial = unread > 0
	in.Blind = in.Unsearched || in.Partial && len(reads) == 0 || d.readTrouble != ""
	in.Hold = d.writing.busy || d.holdUntil.After(now) || !d.retireBy.IsZero() || e.mustListen(d) || !e.mayWrite(d, now)
	in.Paused = e.pausedFor(d, now)
	d.findings(&in)
	in.Exits = d.foundExits()
	return in
}

// pausedFor says why a Framework cannot go on, if it cannot.
func (e *Engine) pausedFor(d *driver, now time.Time) string {
	switch {
	case !d.retireBy.IsZero():
		return ""
	case d.readTrouble != "" || d.writeTrouble != "":
		return cmp.Or(d.readTrouble, d.writeTrouble)
	case d.reading.isSlow(now) || d.writing.isSlow(now):
		return notAnswering
	}
	return e.lackOfQueues(d)
}

const notAnswering = "the scheduler is not answering"

// noteStep brings the watches up to date with a step that has been stored.
func (d *driver) noteStep(in *policy.Input, out *policy.Output) {
	for _, read := range in.Reads {
		w := d.watches[read.Job]
		w.stale = in.Blind || out.Unsettled[read.Job]
		w.unread, w.readAt = w.unread && in.Blind, time.Time{}
	}
	if d.suspect && !in.Unsearched {
		d.suspect, d.searched = false, true
	}
	for _, name := range out.Unread {
		w := cmp.Or(d.watches[name], new(watch))
		w.unread, w.stale, d.watches[name] = true, true, w
		w.asOf = d.record.Framework.Metadata.CreationTimestamp // earlier reads were not taken in for the tasks that have it now
	}
	for name, at := range out.ReadAt {
		d.watches[name].readAt = at
	}
	for _, name := range out.Delta.RemovedJobs {
		delete(d.watches, name)
	}
	for _, launch := range out.Launches {
		d.watches[launch.Name] = &watch{asOf: in.Now, stale: true}
	}
}

func (e *Engine) logStep(d *driver, was spec.State, delta *record.Delta) {
	for i := range delta.Ended.Tasks {
		t, level := &delta.Ended.Tasks[i], slog.LevelInfo
		outcome := t.AttemptStatus.CompletionStatus
		if outcome.Succeeded() || outcome.Code == spec.CodeAttemptCompleted {
			level = slog.LevelDebug
		}
		if d.log.Enabled(e.ctx, level) {
			d.log.Log(e.ctx, level, "task attempt ended", "taskRole", t.TaskRoleName, "index", t.Index, "attempt", t.AttemptStatus.ID,
				"code", outcome.Code, "phrase", outcome.Phrase, "diagnostics", outcome.Diagnostics,
				"host", t.AttemptStatus.Host, "retry", t.State == spec.StateAttemptCompleted)
		}
	}
	for _, attempt := range delta.Ended.Attempts {
		d.log.Info("attempt ended", "attempt", attempt.ID, "code", attempt.CompletionStatus.Code, "phrase", attempt.CompletionStatus.Phrase)
	}
	if state := d.record.Framework.Status.State; state != was {
		d.log.Debug("state changed", "from", was, "to", state)
	}
	e.Stats.update(func(s *Counts) {
		for i := range delta.Ended.Tasks {
			switch outcome := delta.Ended.Tasks[i].AttemptStatus.CompletionStatus; {
			case outcome.Succeeded():
				s.TasksSucceeded++
			case outcome.Code != spec.CodeAttemptCompleted && outcome.Code != spec.CodeCutOff && outcome.Code != spec.CodeScaledDown:
				s.TasksFailed++
			}
		}
	})
}
