package sim

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// The checks.
const (
	guarantee1    = "guarantee 1 (no overlap)"
	guarantee2    = "guarantee 2 (completed means gone)"
	guarantee3    = "guarantee 3 (no attempt twice)"
	guarantee4    = "guarantee 4 (outcomes stay)"
	guarantee5    = "guarantee 5 (one driver)"
	storedFirst   = "stored before sent"
	counting      = "each task counted once, rightly"
	retries       = "retries by the rules"
	verdicts      = "verdict by the rules"
	sameVerdict   = "same verdict as without faults"
	obedience     = "does what is wanted"
	timers        = "timers fire when due"
	hiddenFound   = "what hides is found by the next poll by ids"
	cheapQueries  = "no slow query"
	fencesRemoved = "fences are removed"
	quiet         = "no request when nothing is active"
	convergence   = "convergence"
)

// run is one Framework, from its submission on.
type run struct {
	w *world
	*workload
	incarnation int
	key, uid    string

	// stored is what the store has, or had last.
	stored *record.Record
	// backup is what a restore takes it back to, and wasHeld is set if it has been held or suspended since one.
	backup  *record.Record
	wasHeld bool
	// over means complete or removed, and superseded that the name has been used again.
	over, removed, superseded bool
	rescaled                  bool
	jobs                      []*job
	lastDriver                *process
	// idleSince is when the store last had a job of it.
	idleSince time.Time

	// restartsAsked are a service's, and rolledBackAt has how many jobs it had at each rollback.
	restartsAsked []restartAsked
	rolledBackAt  []int

	// began is what a retry began as, and inherited has the Aurora task that did the work of each task that it kept.
	began     *spec.Framework
	inherited map[slotKey]*task

	// saves counts those that are under way.
	saves int

	ailment       ailment
	troubledUntil time.Time
	books

	// waitingSince is when its share last changed, and passedAt when younger work first went ahead of it since.
	waitingSince, passedAt time.Time
	preemptions            int
	refusable              bool
}

func (r *run) String() string { return fmt.Sprintf("%s@%.8s", r.framework.Metadata.Name, r.uid) }

func (w *world) runOf(uid string) *run {
	return w.runs[slices.IndexFunc(w.runs, func(r *run) bool { return r.uid == uid })]
}

func (r *run) reload() {
	switch snapshot, err := r.w.audited.Load(background, r.uid); {
	case errors.Is(err, store.ErrNotFound):
		r.removed = true
	case err != nil:
		panic(err)
	default:
		r.stored, r.removed = snapshot.Record, snapshot.Head.Removed
	}
}

// storedTask returns a task of the current Framework attempt, or nil.
func storedTask(stored *record.Record, role string, index int) *spec.TaskStatus {
	if status := stored.Framework.Status.AttemptStatus.TaskRole(role); status != nil && index < len(status.TaskStatuses) {
		return &status.TaskStatuses[index]
	}
	return nil
}

// owner returns the stored task whose attempt is in an instance and has no outcome, or nil.
func (j *job) owner(instance int) *spec.TaskStatus {
	t := storedTask(j.run.stored, j.TaskRole, j.FirstIndex+instance)
	if t == nil || t.AttemptStatus.AuroraJob != j.Name || t.AttemptStatus.CompletionStatus != nil || isLeaving(t) {
		return nil
	}
	return t
}

// writeOff returns a job's podGracefulDeletionTimeoutSec.
func (j *job) writeOff() (timeout time.Duration, set bool) {
	for _, role := range j.run.roles {
		if seconds := role.Task.PodGracefulDeletionTimeoutSec; role.Name == j.TaskRole && seconds != nil {
			return time.Duration(*seconds) * second, true
		}
	}
	return 0, false
}

// excused reports whether the guarantees' conditions let an active task be left behind.
func (t *task) excused() bool {
	w := t.job.run.w
	if timeout, set := t.job.writeOff(); set && t.status == realis.StatusKilling && w.now.Sub(t.killingSince) >= timeout-w.skewBetween() {
		w.note(dyingWrittenOff)
		return true
	}
	return t.job.unfenced
}

// checkRivals is guarantee 1, for some tasks of a job that are about to exist.
func (j *job) checkRivals(first, count int) {
	for _, other := range j.run.jobs {
		if other == j || other.active == 0 || j.unfenced {
			continue
		}
		for _, t := range other.tasks {
			sameTask := other.TaskRole == j.TaskRole && t.index() >= first && t.index() < first+count
			if t.active() && (sameTask || other.FrameworkAttempt != j.FrameworkAttempt) && !t.excused() {
				j.run.w.fail(guarantee1, "%s starts while %v is %s", j.Name, t, t.status)
			}
		}
	}
}

// checkAlone applies guarantees 1 and 2 to a replacement, which the controller must have foreseen.
func (t *task) checkAlone() {
	if t.job.checkRivals(t.index(), 1); t.job.run.over && !t.job.unfenced {
		t.job.run.w.fail(guarantee2, "%v is created after the end of %v", t, t.job.run)
	}
}

// finish is guarantee 2.
func (r *run) finish() {
	r.over = true
	for _, j := range r.jobs {
		if s := j.storedBy.scheduler; j.inFlight && !j.unfenced && !s.dead && !s.templates[j.Name] {
			r.w.fail(guarantee2, "%v has ended, and the createJob of %s can still land", r, j.Name)
		}
		for _, t := range j.tasks {
			if t.active() && !t.excused() {
				r.w.fail(guarantee2, "%v has ended, and %v is %s", r, t, t.status)
			}
		}
	}
}

func (j *job) checkLaunch(p *process) {
	r := j.run
	if j.sent {
		r.w.fail(guarantee3, "createJob is sent again for %s", j.Name)
	}
	j.sent = true
	if !r.checkSender(p) {
		return // it is judged as it lands, like any late request
	}
	if !slices.ContainsFunc(r.stored.Jobs, func(stored *record.Job) bool { return stored.Name == j.Name }) {
		r.w.fail(storedFirst, "%s is sent and is not in the store", j.Name)
	}
	j.checkRivals(j.FirstIndex, j.Count)
}

// traceless reports whether a job was killed before any of it was placed, so that it never ran.
func (j *job) traceless() bool {
	return !slices.ContainsFunc(j.tasks, func(t *task) bool { return !t.gone || t.host != "" })
}

// checkLanding is guarantee 3, as Aurora creates a job.
func (j *job) checkLanding() {
	r := j.run
	if j.unfenced {
		r.w.note(unfencedLands)
		return
	}
	if r.over {
		r.w.fail(guarantee2, "%s is created after the end of %v", j.Name, r)
	}
	for _, other := range r.jobs {
		if other != j && other.FrameworkAttempt == j.FrameworkAttempt && other.TaskRole == j.TaskRole &&
			other.Generation == j.Generation && other.TaskAttempt == j.TaskAttempt &&
			other.FirstIndex < j.FirstIndex+j.Count && j.FirstIndex < other.FirstIndex+other.Count &&
			!other.unfenced && !other.traceless() {
			r.w.fail(guarantee3, "%s and %s are the same attempt", other.Name, j.Name)
		}
	}
	j.checkRivals(j.FirstIndex, j.Count)
}

func (j *job) checkKill(p *process, instances []int) {
	w := j.run.w
	j.run.checkSender(p)
	if len(instances) == 0 && !j.unfenced {
		w.fail(storedFirst, "all of %s is killed blind, though the cluster allows fences", j.Name)
	}
	for _, i := range instances {
		j.leaving[i] = isLeaving(storedTask(j.run.stored, j.TaskRole, j.FirstIndex+i))
		if j.owner(i) != nil {
			w.fail(storedFirst, "instance %d of %s is killed, and no outcome is stored for it", i, j.Name)
		}
	}
}

func (j *job) fenceNote() (note store.Fence, found bool) {
	for _, note := range j.run.w.fenceNotes() {
		if note.Name == j.Name {
			return note, true
		}
	}
	return note, false
}

func (j *job) checkFence(p *process) {
	j.run.checkSender(p)
	if _, found := j.fenceNote(); !found {
		j.run.w.fail(storedFirst, "%s is fenced with no note in the store", j.Name)
	}
}

func (j *job) checkUnfence() {
	if w := j.run.w; w.now.Sub(j.storedAt) < fenceLife-w.skewBetween() {
		w.fail(guarantee3, "the fence of %s is removed after only %v", j.Name, w.now.Sub(j.storedAt))
	}
}

func (p *process) checkQuery(q realis.Query) {
	w := p.w
	wholeHistory := q.Jobs == nil && q.Limit == 0 && q.Instances == nil && slices.ContainsFunc(q.Statuses, realis.Status.Terminal) && !w.hidesAJob(q.Role)
	if len(q.Jobs) > max(w.limits.FewJobs, 1) || q.TaskIDs != nil || wholeHistory {
		w.fail(cheapQueries, "a query is sent: %+v", q)
	}
	if w.now.After(w.troubledUntil) && !slices.ContainsFunc(w.runs, func(r *run) bool {
		return (q.Role == "" || q.Role == realis.AllRoles || q.Role == r.framework.Spec.Aurora.Role) &&
			(len(r.stored.Jobs) > 0 || w.now.Before(w.slowUntil[r.key]) || w.now.Sub(r.idleSince) < second || p.maySearchFor(r) || q.Role == realis.AllRoles && w.queues != nil || w.now.Before(r.troubledUntil) && r.ailment != healthy)
	}) {
		w.fail(quiet, "a query is sent: %+v", q)
	}
}

// checkLasting is guarantee 4, between two states of the store.
func (r *run) checkLasting(before *record.Record) {
	was, is := &before.Framework.Status, &r.stored.Framework.Status
	changed := func(a, b *spec.CompletionStatus) bool { return a != nil && a != b && !reflect.DeepEqual(a, b) }
	fell := func(a, b spec.RetryPolicyStatus) bool {
		return b.TotalRetriedCount < a.TotalRetriedCount || b.AccountableRetriedCount < a.AccountableRetriedCount
	}
	sameAttempt := was.AttemptStatus.ID == is.AttemptStatus.ID
	if was.State == spec.StateCompleted || is.RestartCount < was.RestartCount || fell(was.RetryPolicyStatus, is.RetryPolicyStatus) ||
		sameAttempt && changed(was.AttemptStatus.CompletionStatus, is.AttemptStatus.CompletionStatus) {
		r.w.fail(guarantee4, "the status of %v goes from %s to %s", r, describe(before), describe(r.stored))
	}
	if !sameAttempt {
		return
	}
	for _, role := range was.AttemptStatus.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			a, b := &role.TaskStatuses[i], storedTask(r.stored, role.Name, i)
			if a.Kept != nil && was.AttemptStatus.StartTime.IsZero() {
				continue // until its attempt starts, a change to the spec can have it run again
			}
			if b == nil || b.Generation != a.Generation {
				// A task that its work queue has called off is wanted again if the queue's success is scaled away.
				outcome := a.AttemptStatus.CompletionStatus
				calledOff := b != nil && outcome != nil && outcome.Code == spec.CodeAttemptCompleted && was.AttemptStatus.CompletionStatus == nil
				if !calledOff && !r.scaledAway(slotKey{role.Name, i, a.Generation}) {
					r.w.fail(guarantee4, "%s[%d] of %v is gone, and was not scaled away", role.Name, i, r)
				}
			} else if fell(a.RetryPolicyStatus, b.RetryPolicyStatus) || a.State == spec.StateCompleted && b.State != a.State ||
				a.AttemptStatus.ID == b.AttemptStatus.ID && changed(a.AttemptStatus.CompletionStatus, b.AttemptStatus.CompletionStatus) {
				r.w.fail(guarantee4, "%s[%d] of %v goes from %s to %s", role.Name, i, r, describeTask(a), describeTask(b))
			}
		}
	}
}
