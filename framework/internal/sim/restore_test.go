package sim

import (
	"slices"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A restore takes the store back, and with it all that the oracle's books go by. From then on
// only what a user would see is checked, against the ground truth of what Aurora has run.

const ranTwice = "no work runs twice after a restore"

// checksAfterRestore are those that need no books.
var checksAfterRestore = []string{ranTwice, withinCap, progressRight, updateEnds, freeOfCharge, versions, guarantee1, guarantee2, sameVerdict, cheapQueries, convergence, "no panic"}

var (
	restoreFindsRunning = path("restore: a running task is adopted")
	restoreFindsEnded   = path("restore: an ended task is adopted")
	restoreFindsRetry   = path("restore: a later Framework attempt is adopted")
)

// pickRestore leaves out the clusters whose tasks die with their controller, and those that promise only a best effort.
func (p *plan) pickRestore(d dice) {
	p.rates[storeRestored] = 0
	if d.oneIn(6) && p.rates[ephemeralScheduler] == 0 && p.rates[cronDenied] == 0 {
		p.rates[storeRestored] = faults[storeRestored].chance
	}
}

// mayBackUp has each Framework copied at a moment of its own, which covers any one backup of them all.
func (r *run) mayBackUp() {
	if w := r.w; w.has(storeRestored) && !r.over && (r.backup == nil || w.rng.oneIn(20)) {
		snapshot, err := w.store.Load(background, r.uid)
		check(err)
		r.backup = snapshot.Record
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// mayRestore ends every controller and puts the backup in the store's place, once no launch is on its way.
func (w *world) mayRestore() {
	for _, j := range w.jobs {
		if j.inFlight {
			return
		}
	}
	if len(w.runs) == 0 || !w.hit(storeRestored) {
		return
	}
	w.desert(w.rng.span(second, pick(w.rng, 2*second, 30*second)))
	notes := w.fenceNotes()
	w.useNewStore()
	w.restored = true
	session, err := w.store.Open(background, "restore")
	check(err)
	check(session.Claim(background, "notes"))
	for _, note := range notes {
		check(session.AddFence(background, "notes", note))
	}
	for _, r := range w.runs {
		if r.removed = r.removed || r.superseded; !r.removed {
			r.restore(session)
		}
	}
	check(session.Close())
	w.setClock()
	user, err := framework.New(framework.Config{Store: store.Wrap(w.store), Cluster: clusterName})
	check(err)
	w.user = user
}

// restore writes a Framework's backup into the new store.
func (r *run) restore(session *store.Session) {
	s, wanted := r.w.store, r.backup.Framework.Clone()
	wanted.Status = spec.FrameworkStatus{State: spec.StateAttemptCreationPending}
	for generation := range wanted.Metadata.Generation {
		then := *wanted
		if i := slices.IndexFunc(r.backup.Earlier, func(e record.Earlier) bool { return e.Generation > generation }); i >= 0 {
			then.Spec = r.backup.Earlier[i].Spec
		}
		_, err := s.Submit(background, r.key, func(*store.Object) (*store.Submission, error) { return &store.Submission{Object: &then}, nil })
		check(err)
	}
	whole := &record.Delta{Jobs: r.backup.Jobs}
	for _, role := range r.backup.Framework.Status.AttemptStatus.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			whole.Tasks = append(whole.Tasks, record.TaskRef{TaskRole: role.Name, Index: i})
		}
	}
	check(session.Claim(background, r.key))
	check(session.Save(background, r.backup, whole))
	r.over = false
	r.reload()
	r.wasHeld = r.wasHeld || r.held()
	r.w.logf("%v is back at %s", r, describe(r.stored))
}

// auditRestored stands in for audit.
func (r *run) auditRestored(p *process, before *record.Record, delta *record.Delta) {
	w := r.w
	r.wasHeld = r.wasHeld || r.held()
	if w.services {
		r.checkCharges(before, delta.Ended)
	}
	for _, stored := range delta.Jobs {
		known := slices.ContainsFunc(before.Jobs, func(j *record.Job) bool { return j.Name == stored.Name })
		switch j := w.jobs[stored.Name]; {
		case known:
		case stored.FoundFor == nil:
			r.checkNotRunYet(r.newJob(p, stored))
		case j.FrameworkAttempt > r.status().AttemptStatus.ID:
			w.note(restoreFindsRetry)
		case j.active > 0:
			w.note(restoreFindsRunning)
		default:
			w.note(restoreFindsEnded)
		}
	}
	if r.status().State == spec.StateCompleted {
		r.finish()
	}
}

// checkNotRunYet makes sure that a launch repeats nothing, unless the user has asked for that by scaling or suspending.
func (r *run) checkNotRunYet(j *job) {
	if r.rescaled || r.wasHeld {
		return
	}
	endless := r.stored.Framework.Spec.TaskRole(j.TaskRole).Task.RetryPolicy.MaxRetryCount == spec.RetryAlways
	for _, other := range r.jobs {
		for _, t := range other.tasks {
			sameTask := other.FrameworkAttempt == j.FrameworkAttempt && other.TaskRole == j.TaskRole &&
				t.index() >= j.FirstIndex && t.index() < j.FirstIndex+j.Count
			succeeded := t.ended() && t.code == spec.CodeSucceeded && t.killingSince.IsZero() && !t.mayBeWrittenOff()
			// A launch that Aurora refused leaves no trace, so the attempts are numbered alike only where none was.
			sameAttempt := r.w.comparable && other.TaskAttempt >= j.TaskAttempt
			if !t.gone && (other.FrameworkAttempt > j.FrameworkAttempt || sameTask && (succeeded && !endless || sameAttempt)) {
				r.w.fail(ranTwice, "%s is launched, though Aurora has run %v", j.Name, t)
			}
		}
	}
}

// maySearchFor reports whether a controller has only just taken up a Framework that is older than itself.
func (p *process) maySearchFor(r *run) bool {
	return r.stored.Framework.Metadata.CreationTimestamp.Before(p.born) && p.w.now.Sub(p.claimedAt) < p.w.poll+second
}

// hidesAJob reports whether a role has had a job that lost the record of its instance 0, which only a read of all ended tasks finds.
func (w *world) hidesAJob(role string) bool {
	return slices.ContainsFunc(w.cluster.jobs, func(j *job) bool {
		return j.key.Role == role && (len(j.tasks) == 0 || slices.ContainsFunc(j.tasks, func(t *task) bool { return t.instance == 0 && t.gone }))
	})
}
