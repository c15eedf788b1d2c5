package engine

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/admission"
	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// step is one decision of the policy, on its way to the store.
type step struct {
	in  policy.Input
	out policy.Output
	// news is what it was told of the queues, and before is the Framework's state before it.
	news   admission.News
	before spec.State
	// updates are the Framework's before it.
	updates []spec.UpdateStatus
}

// Step decides, stores and acts, once. Its last two parts are in finishStep. The driver must be idle and loaded.
func (d *driver) Step(reads []policy.Read) {
	if !d.unfold() {
		return
	}

	// 1. Decide. The policy changes the Record in place.
	s := d.beginStep(reads)
	s.out = policy.Step(d.record, s.in)
	if !d.hasWrites(&s.out) {
		d.endTurn()
	}
	if !s.out.Changed {
		d.finishStep(s)
		return
	}

	// 2. Store. Nothing comes of the step unless this is known to have worked.
	e := d.engine
	otherClaims, saved := e.beginLeadersSave()
	d.callStore(func() func() {
		err := e.Session.Save(e.ctx, d.record, &s.out.Delta, otherClaims...)
		return func() {
			saved()
			if err != nil {
				d.abandonStep(s, err)
				return
			}
			d.finishStep(s)
		}
	})
}

// beginStep gathers all that has been learned since the last step.
func (d *driver) beginStep(reads []policy.Read) *step {
	e, now := d.engine, d.engine.Now()
	d.wakeAt(time.Time{})
	d.overdue = false
	s := &step{before: d.record.Framework.Status.State, updates: d.record.Framework.Status.Updates}
	if admitter := e.leader.admitter; admitter != nil {
		s.news = admitter.News(d.workID())
	}
	s.in = policy.Input{
		Now: now, Reads: reads, Results: d.results, Arrivals: d.arrivals, Activities: d.activities, Exits: d.foundExits(),
		HasQueues: e.Queues != nil, Queue: s.news.QueueNews, Scheduler: e.Scheduler, Endpoint: d.endpoint, Index: &d.index,
	}
	d.arrivals, d.activities = nil, nil
	d.freshness.Describe(&s.in)
	s.in.Paused = d.whyPaused(now)
	mayWrite := !d.writing.Busy && !d.holdUntil.After(now) && !d.isRetiring() && d.takeTurn(now)
	s.in.Hold = !mayWrite || d.mustListen()
	return s
}

// finishStep follows a step that has been stored, or had nothing to store.
func (d *driver) finishStep(s *step) {
	// 3. Tell everybody who follows the Framework, and ask for what the policy wants to know.
	d.results = nil
	d.wakeBy(s.out.Wake)
	d.freshness.Stored(&s.in, &s.out)
	d.searchExits(&s.in, s.out.ExitQueries)
	d.logStep(s)
	d.logUpdates(s)
	d.announce(s)
	if admitter := d.engine.leader.admitter; admitter != nil {
		admitter.Stored(d.record, s.news, d.freshness.IsUpToDate())
	}

	// 4. Act.
	switch {
	case d.record.Framework.Status.State == spec.StateCompleted:
		d.drop(nil)
	case d.isRetiring() && len(s.out.Launches) == 0:
		d.continueRetiring()
	case d.holdUntil.After(s.in.Now):
		d.wakeBy(d.holdUntil)
	case !d.writing.Busy:
		d.act(&s.out)
	case s.in.Paused == "":
		d.wakeBy(s.in.Now.Add(async.SlowAfter)) // to say so if the writes are slow
	}
	if !d.overdue { // otherwise the turn may have come during the save, and is for the next step
		d.endTurn()
	}
	d.foldIfQuiet()
}

// abandonStep follows a save that failed. The step may have been stored all the same. Either way its launches are never sent.
func (d *driver) abandonStep(s *step, err error) {
	for _, launch := range s.out.Launches {
		isNoted := func(r policy.Result) bool { return r.Job == launch.Name && r.Kind == policy.NotSent }
		if !slices.ContainsFunc(d.results, isNoted) {
			d.results = append(d.results, policy.Result{Job: launch.Name, Kind: policy.NotSent})
		}
	}
	if s.in.Arrivals != nil {
		maps.Copy(s.in.Arrivals, d.arrivals)
		d.arrivals = s.in.Arrivals
	}
	d.storeFailed(err)
}

// storeFailed follows a store call of an idle driver that holds, or held, a claim.
func (d *driver) storeFailed(err error) {
	e := d.engine
	switch {
	case errors.Is(err, store.ErrStale):
		d.unload(e.Now())
	case errors.Is(err, store.ErrClaimLost):
		d.drop(err)
		e.Nudge() // the other claims are probably lost too
	case errors.Is(err, store.ErrNotFound), d.isRetiring(), store.IsDamage(err) && !d.byName:
		d.drop(err)
	default:
		e.noteStoreError(err)
		d.unload(e.Now().Add(e.PollInterval))
	}
}

// unload discards the Record, which is loaded again at a given time.
func (d *driver) unload(until time.Time) {
	d.state, d.record, d.folded = unloaded, nil, nil
	d.freshness.Reset(nil)
	d.endTurn()
	d.overdue = false
	d.wakeAt(until)
}

func (d *driver) load() {
	e := d.engine
	d.callStore(func() func() {
		r, err := e.loadRecord(d.uid)
		return func() { d.finishLoad(r, err) }
	})
}

// loadRecord blocks on the store.
func (e *Engine) loadRecord(uid string) (*record.Record, error) {
	snapshot, err := e.Store.Load(e.ctx, uid)
	switch {
	case err != nil:
		return nil, err
	case snapshot.Head.Removed:
		return nil, store.ErrNotFound
	}
	snapshot.Record.Pack()
	return snapshot.Record, nil
}

// unqueued is the QueueStatus before any event. It never changes.
var unqueued spec.QueueStatus

func (d *driver) finishLoad(r *record.Record, err error) {
	admitter := d.engine.leader.admitter
	if err != nil {
		if admitter != nil {
			admitter.LetGo(d.workID()) // so that its share is counted some other way
		}
		d.storeFailed(err)
		return
	}
	d.state, d.record, d.index = loaded, r, policy.Index{}
	r.Framework.Status.Controller = ""
	d.announced = cmp.Or(d.announced, r.Framework.Status.Queue, &unqueued)
	d.freshness.Reset(r)
	if admitter != nil {
		admitter.Drive(&r.Framework)
	}
	d.Wake()
}

// refresh takes up a change to what is wanted. Unlike a load, it keeps what is known of the jobs.
func (d *driver) refresh() {
	e := d.engine
	d.callStore(func() func() {
		stored, err := e.Store.Get(e.ctx, store.Ref{UID: d.uid})
		var earlier []record.Earlier
		if err == nil {
			earlier, err = e.Store.Earlier(e.ctx, d.uid) // after a change in between, the next Save fails as stale
		}
		return func() {
			if err != nil || stored.Head.Removed {
				d.unload(e.Now())
				return
			}
			if !d.unfold() {
				return
			}
			f, wanted := &d.record.Framework, stored.Framework()
			f.Metadata, f.Spec, d.record.Earlier = wanted.Metadata, wanted.Spec, earlier
			f.Status.StopReason, f.Status.StoppedBy = wanted.Status.StopReason, wanted.Status.StoppedBy
			d.Wake()
		}
	})
}

// whyPaused says why the Framework cannot go on, or returns "".
func (d *driver) whyPaused(now time.Time) string {
	e, trouble := d.engine, cmp.Or(d.freshness.Trouble(), d.writeTrouble)
	switch {
	case d.isRetiring():
		return ""
	case trouble != "":
		return trouble
	case d.freshness.IsSlow(now) || d.writing.IsSlow(now):
		return poll.NotAnswering
	case (e.Queues == nil || !e.leader.serving) && d.needsQueue():
		return "it needs admission by a queue, and its controller is not serving any queues"
	}
	return ""
}

// announce reports how a stored step has changed the Framework's QueueStatus.
func (d *driver) announce(s *step) {
	f := &d.record.Framework
	if f.Status.Queue == nil {
		return
	}
	for _, event := range admission.Events(f, d.announced, s.news, s.out.Delta.Ended.Attempts) {
		event.Time = s.in.Now
		d.log.InfoContext(d.ctx, "queue event", "event", event.Type, "queue", event.Queue, "reason", event.Reason)
		if d.engine.QueueEvent != nil {
			d.engine.QueueEvent(event)
		}
	}
	d.announced = f.Status.Queue
}

func (d *driver) logStep(s *step) {
	ctx, ended := d.ctx, &s.out.Delta.Ended
	for i := range ended.Tasks {
		t, level := &ended.Tasks[i], slog.LevelInfo
		d.noteUnclassified(t)
		outcome := t.AttemptStatus.CompletionStatus
		if outcome.Succeeded() || outcome.Code == spec.CodeAttemptCompleted {
			level = slog.LevelDebug
		}
		if d.log.Enabled(ctx, level) {
			d.log.Log(ctx, level, "task attempt ended", "taskRole", t.TaskRoleName, "index", t.Index, "attempt", t.AttemptStatus.ID,
				"code", outcome.Code, "phrase", outcome.Phrase, "diagnostics", outcome.Diagnostics,
				"host", t.AttemptStatus.Host, "retry", t.State == spec.StateAttemptCompleted)
		}
	}
	for _, attempt := range ended.Attempts {
		d.log.InfoContext(d.ctx, "attempt ended", "attempt", attempt.ID, "code", attempt.CompletionStatus.Code, "phrase", attempt.CompletionStatus.Phrase)
	}
	if state := d.record.Framework.Status.State; state != s.before {
		d.log.DebugContext(d.ctx, "state changed", "from", s.before, "to", state)
	}
	d.engine.Stats.noteEnded(ended.Tasks)
}

func (d *driver) logUpdates(s *step) {
	before := spec.FrameworkStatus{Updates: s.updates}
	for _, u := range d.record.Framework.Status.Updates {
		was := before.Update(u.TaskRole)
		switch {
		case u.Reason != "" && (was == nil || was.Reason != u.Reason):
			d.log.WarnContext(d.ctx, "an update has stopped", "taskRole", u.TaskRole, "reason", u.Reason, "rollingBack", u.RollingBack)
		case was == nil || was.State != u.State || was.To != u.To:
			d.log.InfoContext(d.ctx, "update changed", "taskRole", u.TaskRole, "state", u.State, "generation", u.To.Generation)
		}
	}
}
