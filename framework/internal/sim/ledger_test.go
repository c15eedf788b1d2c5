package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The checks of the queues.
const (
	ledgerRight  = "usage equals what is held"
	withinShare  = "nothing runs beyond its share"
	withinMax    = "nothing is admitted beyond a max"
	withinOffers = "nothing is admitted beyond the cluster"
	noStarving   = "nothing starves"
	justCause    = "preempted or rejected for cause"
)

// ledger is what the checks remember of the queues.
type ledger struct {
	// files are the versions by which a controller may still have decided. The last is in force.
	files      []queueFile
	reloadedAt time.Time
	// ailingUntil is when the last Framework to be in trouble by itself is over that.
	ailingUntil time.Time
	// entries counts the changes, of which the last was at lastEntry.
	entries   int
	lastEntry time.Time
	// crowdedAt is when something last waited that did not fit, or changed from that.
	crowdedAt time.Time
	crowded   bool
}

func standing(stored *record.Record) spec.QueueStatus {
	if q := stored.Framework.Status.Queue; q != nil {
		return *q
	}
	return spec.QueueStatus{}
}

func (r *run) standing() spec.QueueStatus {
	if r.over {
		return spec.QueueStatus{}
	}
	return standing(r.stored)
}

func (r *run) waits() bool {
	q := r.standing()
	return q.Name != "" && q.Rejection == "" && (q.Wants.Tasks > q.Holds.Tasks || q.Wants.MilliCPU > q.Holds.MilliCPU)
}

// held sums what the store says is held in a queue and under it.
func (w *world) held(path string) (cpu, tasks int64) {
	for _, r := range w.runs {
		if q := r.standing(); strings.HasPrefix(q.Name, path) {
			cpu, tasks = cpu+q.Holds.MilliCPU, tasks+q.Holds.Tasks
		}
	}
	return cpu, tasks
}

func (f queueFile) team(path string) team {
	if i := slices.Index(teamPaths[:], path); i >= 0 {
		return f.teams[i]
	}
	return team{removed: true}
}

// allows reports whether a queue and the root may hold these amounts.
func (f queueFile) allows(path string, inQueue, inAll int64) bool {
	t := f.team(path)
	return (t.removed || t.max == 0 || inQueue <= t.max) && (f.rootMax == 0 || inAll <= f.rootMax)
}

// fits reports whether there is certainly room for all that r wants, if another of its queue did not hold some.
func (r *run) fits(without spec.Share) bool {
	w, q := r.w, r.standing()
	need := q.Wants.MilliCPU - q.Holds.MilliCPU - without.MilliCPU
	inQueue, _ := w.held(q.Name)
	inAll, tasks := w.held("root")
	return !r.isOversize() && !slices.ContainsFunc(w.files, func(f queueFile) bool { return f.team(q.Name).removed || !f.allows(q.Name, inQueue+need, inAll+need) }) &&
		(!w.byOffers() || inAll+need+(tasks+q.Wants.Tasks-q.Holds.Tasks-without.Tasks)*executorCPU <= w.clusterCPU)
}

// auditShare checks what a Save has done to a Framework's standing with the queues.
func (r *run) auditShare(before *record.Record) {
	w, was, is := r.w, standing(before), standing(r.stored)
	if w.queues == nil {
		return
	}
	r.checkRunsWithinShare()
	r.checkHoldsNoMore()
	if was == is {
		return
	}
	r.checkPlaceable(was, is)
	if is.Holds.MilliCPU > was.Holds.MilliCPU {
		r.checkAdmission(was, is)
	}
	if is.Preemptions > was.Preemptions {
		r.checkPreemption(was)
	}
	if is.Rejection != "" && was.Rejection == "" && is.Holds.Tasks > 0 {
		w.note(growthRejected)
	}
	if is.Wants != was.Wants || is.Holds != was.Holds {
		r.waitingSince, r.passedAt = w.now, time.Time{}
	}
	w.ledgerChanged()
}

// checkRunsWithinShare counts all that Aurora has of a Framework, but for what the guarantees excuse.
func (r *run) checkRunsWithinShare() {
	if r.w.queues == nil {
		return
	}
	var cpu, tasks int64
	for _, j := range r.jobs {
		for _, t := range j.tasks {
			if t.active() && !t.excused() {
				cpu, tasks = cpu+j.cpu(), tasks+1
			}
		}
	}
	if holds := standing(r.stored).Holds; cpu > holds.MilliCPU || tasks > holds.Tasks {
		r.w.fail(withinShare, "Aurora has %d tasks of %v with %d CPU, and it holds %+v", tasks, r, cpu, holds)
	}
}

// checkHoldsNoMore makes sure that a share is kept only for tasks that may run, now or later.
func (r *run) checkHoldsNoMore() {
	var cpu int64
	attempt := &r.status().AttemptStatus
	for _, role := range attempt.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			t := &role.TaskStatuses[i]
			open := slices.ContainsFunc(r.stored.Jobs, func(j *record.Job) bool { return j.Name == t.AttemptStatus.AuroraJob })
			if open || t.State != spec.StateCompleted || t.DeletionPending {
				cpu += r.cpuOf(role.Name)
			}
		}
	}
	if !attempt.CompletionTime.IsZero() || r.status().State == spec.StateSuspended {
		cpu = 0
	}
	if holds := standing(r.stored).Holds; holds.MilliCPU > cpu && r.status().Paused == "" && r.w.untroubled() {
		r.w.fail(ledgerRight, "%v holds %+v, and has use for %d CPU", r, holds, cpu)
	}
}

func (r *run) checkAdmission(was, is spec.QueueStatus) {
	w := r.w
	inQueue, _ := w.held(is.Name)
	inAll, tasks := w.held("root")
	if !slices.ContainsFunc(w.files, func(f queueFile) bool { return f.allows(is.Name, inQueue, inAll) }) {
		w.fail(withinMax, "with %v, %s holds %d and all hold %d; the queues are %+v", r, is.Name, inQueue, inAll, w.files)
	}
	if w.byOffers() && w.untroubled() {
		if w.note(admittedByOffers); inAll+tasks*executorCPU-w.endedUnseen() > w.clusterCPU {
			w.fail(withinOffers, "with %v, %d tasks hold %d CPU of the cluster's %d", r, tasks, inAll, w.clusterCPU)
		}
	}
	if was.Holds.Tasks > 0 {
		w.note(growthAdmitted)
		return
	}
	if is.Preemptions > 0 {
		w.note(readmitted)
	}
	if inQueue > w.files[len(w.files)-1].team(is.Name).guaranteed { // within it, work may claim its way past
		r.checkPassing(is.Name)
	}
}

// endedUnseen is what is still held for tasks that have just ended, and that the cluster rightly offers again.
func (w *world) endedUnseen() (cpu int64) {
	for _, r := range w.runs {
		for _, stored := range r.stored.Jobs {
			j := w.jobs[stored.Name]
			for i := 0; j != nil && i < len(j.tasks); i++ {
				if t := j.tasks[i]; t.ended() && stored.Instances[t.instance] != record.Clear {
					cpu += r.cpuOf(j.TaskRole) + executorCPU
				}
			}
		}
	}
	return cpu
}

// checkPassing bounds the time for which newcomers such as r go ahead of the oldest that waits in their queue.
func (r *run) checkPassing(path string) {
	w := r.w
	i := slices.IndexFunc(w.runs, func(other *run) bool { return other.waits() && other.standing().Name == path })
	if i < 0 || i > slices.Index(w.runs, r) || !w.untroubled() || len(w.files) > 1 || w.files[0].team(path).removed {
		return
	}
	oldest, q := w.runs[i], w.runs[i].standing()
	if q.Holds.Tasks > 0 || oldest.framework.Spec.Priority < r.framework.Spec.Priority ||
		w.byOffers() && (w.has(offersDip) || 2*(q.Wants.MilliCPU+q.Wants.Tasks*executorCPU) > w.clusterCPU) { // it may seem too large for now
		return
	}
	switch at := oldest.passedAt; {
	case !at.After(later(w.calmSince(), w.reloadedAt)):
		if !oldest.fits(r.standing().Holds) { // what merely lost its turn may be passed for longer
			w.note(gangPassed)
			oldest.passedAt = w.now
		}
	case r.rescaled: // it only seems a newcomer, and may have been overdue for longer
	case r.waitingSince.After(at) && w.now.Sub(at) > starvationDelay:
		w.fail(noStarving, "%v goes ahead of %v, which was first passed %v ago", r, oldest, w.now.Sub(at))
	}
}

// checkPreemption makes sure that the victim was a borrower whose room was needed, or could not go on.
func (r *run) checkPreemption(was spec.QueueStatus) {
	w := r.w
	if was.Stalled {
		w.note(stalledPreempted)
		return
	}
	if !w.untroubled() || len(w.files) > 1 || w.files[0].team(was.Name).removed {
		return
	}
	guaranteed := w.files[0].team(was.Name).guaranteed
	borrows := func() bool {
		held, _ := w.held(was.Name)
		return held+was.Holds.MilliCPU-r.standing().Holds.MilliCPU > guaranteed
	}
	at, borrowed := w.now, borrows() || w.lastEntry.Equal(w.now)
	w.after(ms, func() { // by then the rest of the same decision is stored
		if !borrowed && !borrows() && w.untroubled() {
			w.fail(justCause, "%v is preempted, and its queue is within its guarantee", r)
		}
		waiting := 0
		for _, other := range w.runs {
			if other != r && other.waits() {
				waiting++
			}
		}
		if waiting < 2 && !w.crowded && w.crowdedAt.Before(at) && w.untroubled() {
			w.fail(justCause, "%v is preempted, and there was room", r)
		}
	})
}

// judgeByQueues checks an outcome that the queues have given, and reports whether it is one.
func (r *run) judgeByQueues(outcome *spec.CompletionStatus) bool {
	w, q := r.w, standing(r.stored)
	switch outcome.Code {
	case spec.CodeQueuePreempted:
		if r.preemptions++; q.Preemptions < r.preemptions {
			w.fail(justCause, "%v ends as preempted %d times, and was told to %d times", r, r.preemptions, q.Preemptions)
		}
	case spec.CodeQueueRejected:
		if !r.refusable {
			w.fail(justCause, "%v is rejected: %s", r, outcome.Diagnostics)
		}
	default:
		return false
	}
	return true
}

// noteRefusable remembers that a Framework has at some time asked for what the queues would never give.
func (r *run) noteRefusable() {
	path, want := r.framework.Spec.Queue, r.standing().Wants.MilliCPU
	r.refusable = r.refusable || slices.ContainsFunc(r.w.files, func(f queueFile) bool { return f.team(path).removed || !f.allows(path, want, want) })
}

// ledgerChanged has the queues checked once they have had time to follow, unless they change again.
func (w *world) ledgerChanged() {
	if w.queues == nil {
		return
	}
	w.entries++
	crowded := slices.ContainsFunc(w.runs, func(r *run) bool { return r.waits() && !r.fits(spec.Share{}) })
	if crowded || w.crowded {
		w.crowdedAt = w.now
	}
	for _, r := range w.runs {
		r.noteRefusable()
	}
	w.crowded, w.lastEntry = crowded, w.now
	w.whenSettled(w.poll+ms, w.checkBoard)
	w.whenSettled(6*second+6*w.poll, w.checkNothingIdles)
}

func (w *world) whenSettled(wait time.Duration, check func()) {
	entries := w.entries
	w.after(wait, func() {
		switch {
		case w.entries != entries:
		case w.untroubled():
			check()
		case w.calmSince().Sub(w.now) < fenceLife:
			w.at(w.calmSince(), func() {
				if w.entries == entries {
					w.whenSettled(wait, check)
				}
			})
		}
	})
}

// checkBoard compares what users are shown with what the Frameworks hold.
func (w *world) checkBoard() {
	w.files = w.files[len(w.files)-1:]
	trees, err := w.user.Queues(background)
	if err != nil || len(trees) != 1 {
		w.fail(ledgerRight, "there are %d trees of queues (error %v)", len(trees), err)
		return
	}
	root := trees[0].Root
	for _, s := range append(root.Queues, root) {
		if cpu, _ := w.held(s.Path); s.Used.MilliCPU != cpu || cpu == 0 && (s.Used != queue.Resources{} || s.Running != 0) {
			w.suspectBoard(s, cpu)
		} else if s.Draining {
			w.note(queueDrains)
		} else if cpu == 0 {
			w.note(idleQueueRead)
		}
	}
}

// suspectBoard allows for an admission that has been decided this moment and is about to be stored.
func (w *world) suspectBoard(s queue.Status, cpu int64) {
	w.whenSettled(ms, func() {
		w.fail(ledgerRight, "%s reads %+v with %d running, and its Frameworks hold %d CPU", s.Path, s.Used, s.Running, cpu)
	})
}

// checkNothingIdles allows room to be kept only for other work that waits and does not fit.
func (w *world) checkNothingIdles() {
	if i := slices.IndexFunc(w.runs, (*run).waits); i >= 0 && !w.crowded {
		w.fail(noStarving, "%v waits, and there is room for it", w.runs[i])
	}
}
