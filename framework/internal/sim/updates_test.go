package sim

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// The checks of updates. They go by what the model's Aurora really has, and by what the status tells the user.
const (
	floorHolds    = "never more down than maxUnavailable"
	freeOfCharge  = "a replacement costs nothing"
	badIsHarmless = "a bad version stops the update, and no more"
	doneStaysDone = "an update repeats no finished work"
	gangGoesWhole = "a gang is replaced whole"
	updateEnds    = "an update ends on the right version"
	noSurprise    = "only what was asked for is replaced"
)

// checksOfServices are those of updates, and the others that need no books.
var checksOfServices = []string{
	floorHolds, freeOfCharge, badIsHarmless, doneStaysDone, gangGoesWhole, updateEnds, noSurprise,
	guarantee1, guarantee2, guarantee3, guarantee5, storedFirst, versions, ranTwice, withinShare, withinCap, chargedForCap, progressRight, convergence, "no panic",
}

var (
	upReplaced       = path("update: a task that is up is replaced")
	downReplaced     = path("update: a task that is down is replaced")
	batchShared      = path("update: a batch shares a job")
	floorReached     = path("update: a task that is down leaves less room")
	succeededLeaving = path("update: a task succeeds as it is being replaced")
	lostInUpdate     = path("update: an old task is lost, at no cost")
	gangReplaced     = path("update: a gang is replaced")
	launchedFromOld  = path("update: a task is launched from the earlier spec")
	superseded       = path("update: another begins during it")
	mended           = path("update: a good version follows one that stopped")
	restartDone      = path("update: a restart has reached its task")
	updateStates     = map[spec.UpdateState]string{
		spec.UpdateQueued:      path("update: waits for admission"),
		spec.UpdateProgressing: path("update: progresses"),
		spec.UpdateStopped:     path("update: stops"),
		spec.UpdateRolledBack:  path("update: rolls itself back"),
		spec.UpdateComplete:    path("update: completes"),
	}
)

// auditService stands in for audit.
func (r *run) auditService(p *process, before, saved *record.Record, delta *record.Delta) {
	r.checkWhole(saved)
	r.checkRunsWithinShare()
	r.checkCharges(before, delta.Ended)
	r.checkVerdictOfService(before, delta.Ended.Attempts)
	for i := range r.stored.Framework.Spec.TaskRoles {
		r.checkTakenDown(before, &r.stored.Framework.Spec.TaskRoles[i])
	}
	for _, stored := range delta.Jobs {
		if r.w.jobs[stored.Name] == nil {
			r.newJob(p, stored).checkServiceLaunch()
		}
	}
	for _, u := range r.status().Updates {
		was := before.Framework.Status.Update(u.TaskRole)
		if was == nil || was.State != u.State {
			r.w.note(updateStates[u.State])
		}
		if was != nil && was.IsUnderWay() && was.To.Digest != u.To.Digest {
			r.w.note(superseded)
		}
		if was != nil && was.RollingBack && !u.RollingBack && was.To == u.To {
			r.w.fail(badIsHarmless, "%v turns to its bad version again, unasked", r)
		}
	}
	if r.status().State == spec.StateCompleted {
		r.finish()
	}
}

func isLeaving(t *spec.TaskStatus) bool {
	dying := []spec.State{spec.StateAttemptDeletionPending, spec.StateAttemptDeletionRequested, spec.StateAttemptDeleting}
	return t != nil && t.AttemptStatus.CompletionStatus == nil && slices.Contains(dying, t.State)
}

// runningSince returns since when a task has been RUNNING without a break, or zero.
func (t *task) runningSince(now time.Time) (since time.Time) {
	for _, e := range t.events {
		switch {
		case e.Time.After(now):
		case e.Status == realis.StatusRunning:
			since = e.Time
		default:
			since = time.Time{}
		}
	}
	return since
}

// wasUp reports whether a task has been RUNNING, for long enough if an update launched it, at some moment from a given time on.
func (t *task) wasUp(from, now time.Time, minReady time.Duration) bool {
	if !t.job.byUpdate || t.depth > 0 {
		minReady = 0
	}
	for i, e := range t.events {
		until := now
		if i+1 < len(t.events) && t.events[i+1].Time.Before(now) {
			until = t.events[i+1].Time
		}
		if e.Status == realis.StatusRunning && !until.Before(from) && until.Sub(t.firstRan()) >= minReady {
			return true
		}
	}
	return false
}

func (t *task) firstRan() time.Time {
	return t.events[slices.IndexFunc(t.events, func(e realis.TaskEvent) bool { return e.Status == realis.StatusRunning })].Time
}

// tasksOf returns every Aurora task that has been in the instance of a stored task's attempt.
func (w *world) tasksOf(t *spec.TaskStatus) (tasks []*task) {
	if j := w.jobs[t.AttemptStatus.AuroraJob]; j != nil {
		tasks = slices.DeleteFunc(slices.Clone(j.tasks), func(other *task) bool { return other.instance != t.AttemptStatus.AuroraInstance })
	}
	return tasks
}

// checkTakenDown judges the tasks that a step has set out to replace. No controller can know of a task that has
// gone down since it last looked, so the floor is that of the whole time since it said that it would look again.
func (r *run) checkTakenDown(before *record.Record, role *spec.TaskRole) {
	w, f := r.w, &r.stored.Framework
	since, policy, minReady := w.now, f.Spec.UpdatePolicyOf(role), time.Duration(0)
	if at := before.Ledger.ReplaceSince; !at.IsZero() {
		since = at
	}
	if policy != nil {
		minReady = time.Duration(*policy.MinReadySeconds) * second
	}
	killed, down := 0, 0
	for index := range role.Tasks() {
		was, is := storedTask(before, role.Name, index), storedTask(r.stored, role.Name, index)
		if is == nil {
			continue
		}
		tasks := w.tasksOf(is)
		isSteady := func(t *task) bool {
			at := t.runningSince(w.now)
			return !at.IsZero() && at.Before(since) && t.id == is.AttemptStatus.AuroraTaskID
		}
		switch {
		case isLeaving(is) && !isLeaving(was):
			r.checkAskedFor(role, is)
			if is.AttemptStatus.AuroraStatus == string(realis.StatusPartitioned) {
				w.fail(guarantee1, "%s[%d] of %v is killed for an update, and may run on behind its partition", role.Name, index, r)
			}
			if was != nil && was.Probation == nil && slices.ContainsFunc(tasks, isSteady) {
				w.note(upReplaced)
				killed++
			} else {
				w.note(downReplaced)
			}
			down++
		case is.State == spec.StateCompleted && !is.DeletionPending, r.onlyWaitsItsTurn(role, is):
		case isLeaving(is), !slices.ContainsFunc(tasks, func(t *task) bool { return t.wasUp(since, w.now, minReady) }):
			down++
		}
	}
	if killed == 0 {
		return
	}
	if policy != nil && down > *policy.MaxUnavailable || policy == nil && killed > 1 {
		w.fail(floorHolds, "%v kills %d of %s, which leaves %d down: %s", r, killed, role.Name, down, describe(r.stored))
	}
	if down > killed {
		w.note(floorReached)
	}
	r.checkRoomToGrow()
}

// wantedDigest returns the version that the status says that a TaskRole's tasks are to have.
func (r *run) wantedDigest(role *spec.TaskRole) string {
	if u := r.status().Update(role.Name); u != nil && u.RollingBack && u.From.Digest != "" {
		return u.From.Digest
	}
	return r.stored.Framework.Spec.TaskDigest(role)
}

func (r *run) checkAskedFor(role *spec.TaskRole, t *spec.TaskStatus) {
	f, j := &r.stored.Framework, r.w.jobs[t.AttemptStatus.AuroraJob]
	isOutdated := j.TaskVersion.Digest != r.wantedDigest(role)
	wasRolledBack := slices.ContainsFunc(r.rolledBackAt, func(jobs int) bool { return slices.Index(r.jobs, j) < jobs })
	switch u := f.Status.Update(role.Name); {
	case f.Spec.IsReplacedWhole():
		r.w.fail(gangGoesWhole, "%s[%d] of %v is replaced alone", role.Name, t.Index, r)
	case u == nil || u.State != spec.UpdateProgressing:
		r.w.fail(badIsHarmless, "%s[%d] of %v is replaced, and the update is %+v", role.Name, t.Index, r, u)
	case (!isOutdated || role.UpdatePolicy == nil) && !wasRolledBack && !r.wasAskedToRestart(j, t.Index):
		r.w.fail(noSurprise, "%s[%d] of %v is replaced for no reason", role.Name, t.Index, r)
	}
}

func (r *run) wasAskedToRestart(j *job, index int) bool {
	return slices.ContainsFunc(r.restartsAsked, func(asked restartAsked) bool {
		return slices.Index(r.jobs, j) < asked.jobs && (asked.TaskRole == "" || asked.TaskRole == j.TaskRole) && (asked.Index == nil || *asked.Index == index)
	})
}

// checkRoomToGrow makes sure that the share covers the successors of all that is being replaced.
func (r *run) checkRoomToGrow() {
	if r.w.queues == nil {
		return
	}
	var cpu int64
	for i := range r.stored.Framework.Spec.TaskRoles {
		role := &r.stored.Framework.Spec.TaskRoles[i]
		next := r.stored.SpecFor(role.Name, spec.TaskVersion{Digest: r.wantedDigest(role)})
		for index := range role.Tasks() {
			switch t := storedTask(r.stored, role.Name, index); {
			case isLeaving(t):
				cpu += int64(next.TaskRole(role.Name).Task.Resources.CPU * 1000)
			case t != nil && t.State == spec.StateAttemptRunning:
				cpu += r.w.jobs[t.AttemptStatus.AuroraJob].cpu()
			}
		}
	}
	if holds := r.standing().Holds.MilliCPU; cpu > holds {
		r.w.fail(withinShare, "%v kills a task for an update that needs %d CPU, and it holds %d", r, cpu, holds)
	}
}

// checkCharges allows a restart to be counted only for an attempt that has ended by itself.
func (r *run) checkCharges(before *record.Record, ended spec.History) {
	w, chargeable := r.w, 0
	for _, attempt := range ended.Attempts {
		if attempt.CompletionStatus.Code != spec.CodeReplaced {
			chargeable++
		} else {
			w.note(gangReplaced)
		}
	}
	for i := range ended.Tasks {
		entry := &ended.Tasks[i]
		code, was := entry.AttemptStatus.CompletionStatus.Code, storedTask(before, entry.TaskRoleName, entry.Index)
		tasks := w.tasksOf(&entry.TaskStatus)
		switch {
		case code == spec.CodeReplaced && (entry.State != spec.StateAttemptCompleted || entry.RetryPolicyStatus.RetryAccountable):
			w.fail(freeOfCharge, "%s[%d] of %v is replaced, and is %s", entry.TaskRoleName, entry.Index, r, describeTask(&entry.TaskStatus))
		case code == spec.CodeReplaced:
		case code == spec.CodeSucceeded && isLeaving(was):
			w.note(succeededLeaving)
		case code == spec.CodeKilledExternally && slices.ContainsFunc(tasks, func(t *task) bool {
			return t.id == entry.AttemptStatus.AuroraTaskID && t.killedByController && !t.job.unfenced && (!w.restored || t.job.leaving[t.instance])
		}):
			w.fail(freeOfCharge, "%s[%d] of %v fails for the controller's own kill", entry.TaskRoleName, entry.Index, r)
		default:
			chargeable++
		}
		if code == spec.CodeLost && entry.State == spec.StateAttemptCompleted && entry.RetryPolicyStatus.RetryDelaySec == 0 {
			w.note(lostInUpdate)
		}
	}
	if charged := r.status().RestartCount - before.Framework.Status.RestartCount; charged > chargeable {
		w.fail(freeOfCharge, "%v counts %d restarts for %d attempts that ended by themselves", r, charged, chargeable)
	}
}

// checkVerdictOfService refuses a failure of the Framework attempt for a replacement that Aurora showed to have failed early.
func (r *run) checkVerdictOfService(before *record.Record, ended []spec.FrameworkAttemptStatus) {
	was := &before.Framework.Status.AttemptStatus
	attempt := append(slices.Clip(ended), r.status().AttemptStatus)[0]
	outcome := attempt.CompletionStatus
	if was.CompletionStatus != nil || !outcome.Failed() || outcome.Trigger == nil || outcome.Exit == nil {
		return
	}
	role := r.stored.Framework.Spec.TaskRole(outcome.Trigger.TaskRoleName)
	policy := r.stored.Framework.Spec.UpdatePolicyOf(role)
	if r.wasLeftUnmended(before, role) {
		return
	}
	for _, t := range r.lastTasks(attempt.ID) {
		isTrigger := t.job.TaskRole == role.Name && t.index() == outcome.Trigger.TaskIndex && t.job.Name == r.jobOf(before, role.Name, t.index())
		if isTrigger && policy != nil && t.job.byUpdate && t.depth == 0 && t.exit != nil && t.ended() &&
			t.endSeenAt.Sub(t.firstRan()) < time.Duration(*policy.MinReadySeconds)*second && t.job.TaskVersion.Digest == r.wantedDigest(role) {
			r.w.fail(badIsHarmless, "%v fails with %s for %v, which an update had just launched", r, outcome.CodeText(), t)
		}
	}
}

// wasLeftUnmended reports whether a TaskRole that can finish has had a stopped update for its whole deadline, and runs nothing.
func (r *run) wasLeftUnmended(before *record.Record, role *spec.TaskRole) bool {
	u, policy := before.Framework.Status.Update(role.Name), r.stored.Framework.Spec.UpdatePolicyOf(role)
	if u == nil || policy == nil || u.State != spec.UpdateStopped || role.Task.RetryPolicy.MaxRetryCount == spec.RetryAlways {
		return false
	}
	for index := range role.Tasks() {
		if t := storedTask(before, role.Name, index); t != nil && t.State == spec.StateAttemptRunning {
			return false
		}
	}
	return r.w.now.Sub(u.TransitionTime) >= time.Duration(*policy.ProgressDeadlineSeconds)*second
}

func (r *run) jobOf(stored *record.Record, role string, index int) string {
	if t := storedTask(stored, role, index); t != nil {
		return t.AttemptStatus.AuroraJob
	}
	return ""
}

func (j *job) checkServiceLaunch() {
	r, w, f := j.run, j.run.w, &j.run.stored.Framework
	role, u := f.Spec.TaskRole(j.TaskRole), f.Status.Update(j.TaskRole)
	want := r.wantedDigest(role)
	if u != nil && u.From.Digest != "" && (u.State == spec.UpdateStopped || u.State == spec.UpdateQueued) {
		w.note(launchedFromOld)
		want = u.From.Digest
	}
	if j.TaskVersion.Digest != want {
		w.fail(badIsHarmless, "%s is launched from %+v, and the update is %+v", j.Name, j.TaskVersion, u)
	}
	if j.byUpdate && j.Count > 1 && j.TaskAttempt > 0 {
		w.note(batchShared)
	}
	for _, other := range r.jobs {
		for _, t := range other.tasks {
			if other == j || other.FrameworkAttempt != j.FrameworkAttempt || other.TaskRole != j.TaskRole {
				continue
			}
			sameTask := other.Generation == j.Generation && t.index() >= j.FirstIndex && t.index() < j.FirstIndex+j.Count
			isEndless := role.Task.RetryPolicy.MaxRetryCount == spec.RetryAlways
			if sameTask && !isEndless && t.isKnownSuccess() {
				w.fail(doneStaysDone, "%s is launched, though %v has succeeded", j.Name, t)
			}
			if f.Spec.IsReplacedWhole() && j.byUpdate && role.UpdatePolicy != nil && t.active() && other.owner(t.instance) != nil && other.TaskVersion.Digest != want {
				w.fail(gangGoesWhole, "%s joins %v, which has another version", j.Name, t)
			}
		}
	}
}

// isKnownSuccess leaves out a task that was written off or pruned, and a replacement of Aurora's that the retry policy may have had no use for.
func (t *task) isKnownSuccess() bool {
	wanted := t.depth == 0 || t.killingSince.IsZero() && t.ancestor.exit == nil
	return t.status == realis.StatusFinished && !t.gone && !t.job.unfenced && !t.mayBeWrittenOff() && wanted
}

// mayBeWrittenOff reports whether the spec may have let a controller give up on an ended task before its end was known.
func (t *task) mayBeWrittenOff() bool {
	timeout, set := t.job.writeOff()
	return set && (!t.partitionedSince.IsZero() || !t.killingSince.IsZero() && t.endSeenAt.Sub(t.killingSince) >= timeout)
}

// checkAtRest holds the tasks that Aurora runs to what the status says of each update, and reports whether one has stopped.
func (r *run) checkAtRest() (stopped bool) {
	f := &r.stored.Framework
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		u := f.Status.Update(role.Name)
		stopped = stopped || u != nil && u.State != spec.UpdateComplete
		for index := 0; index < role.Tasks() && (u == nil || u.State != spec.UpdateStopped); index++ {
			t := storedTask(r.stored, role.Name, index)
			if t == nil || t.State != spec.StateAttemptRunning {
				continue
			}
			j := r.w.jobs[t.AttemptStatus.AuroraJob]
			if f.Spec.UpdatePolicyOf(role) != nil && j.TaskVersion.Digest != r.wantedDigest(role) {
				r.w.fail(updateEnds, "%s[%d] of %v is left on %+v, and the update is %+v", role.Name, index, r, j.TaskVersion, u)
			}
			if !r.w.restored && r.wasAskedToRestart(j, index) {
				r.w.fail(updateEnds, "%s[%d] of %v was to be restarted, and still runs in %s", role.Name, index, r, j.Name)
			}
			if len(r.restartsAsked) > 0 {
				r.w.note(restartDone)
			}
		}
	}
	return stopped
}
