package sim

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// audit checks a Save that has taken effect. It goes by what the store then has.
func (r *run) audit(p *process, saved *record.Record, delta *record.Delta) {
	before := r.stored
	r.reload()
	status := &r.stored.Framework.Status
	if r.w.trace != nil {
		r.w.logf("%v saves %v: %s", p, r, describe(r.stored))
	}
	r.checkPendingHaveNoJob()
	defer r.checkVersions()
	defer r.auditArrays()
	if r.w.restored {
		r.auditRestored(p, before, delta)
		return
	}
	defer r.mayBackUp()
	if len(before.Jobs) > 0 {
		r.idleSince = r.w.now
	}
	if r.w.services {
		r.auditService(p, before, saved, delta)
		return
	}
	r.noteWanted()
	r.checkLasting(before)
	r.checkWhole(saved)
	r.auditShare(before)
	r.keepBooks(before, delta.Ended)
	if len(r.stillInherited()) > 0 {
		r.mayBeFinishing() // An inherited success begins the finishing at once, which holds even if it is scaled away.
	}
	r.checkSizes()
	r.expectFinish(before)
	for _, stored := range delta.Jobs {
		if r.w.jobs[stored.Name] == nil {
			r.register(p, stored)
		}
	}
	r.noteJobs(before)
	r.checkTimers(before, len(delta.Ended.Tasks) > 0)
	if status.State == spec.StateCompleted {
		r.finish()
	}
}

// checkPendingHaveNoJob makes sure that a task which is due for a launch has no instance yet, which that launch would orphan.
func (r *run) checkPendingHaveNoJob() {
	for _, role := range r.stored.Framework.Status.AttemptStatus.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			if t := &role.TaskStatuses[i]; t.State == spec.StateAttemptCreationPending && t.AttemptStatus.AuroraJob != "" {
				r.w.fail(guarantee1, "%s[%d] of %v is due for a launch, though it is in %s", role.Name, i, r, t.AttemptStatus.AuroraJob)
			}
		}
	}
}

// checkWhole makes sure that the Delta named all that had changed, so that a restart loses nothing.
func (r *run) checkWhole(saved *record.Record) {
	saved = saved.Unpacked()
	sameJob := func(a, b *record.Job) bool {
		return a.Name == b.Name && a.State == b.State && a.Instances == b.Instances &&
			a.RequestTime.Equal(b.RequestTime) && maps.Equal(a.KilledAt, b.KilledAt)
	}
	sameRole := func(a, b spec.TaskRoleStatus) bool {
		return len(a.TaskStatuses)+len(b.TaskStatuses) == 0 || reflect.DeepEqual(a.TaskStatuses, b.TaskStatuses)
	}
	if !slices.EqualFunc(saved.Jobs, r.stored.Jobs, sameJob) ||
		!slices.EqualFunc(saved.Framework.Status.AttemptStatus.TaskRoleStatuses, r.stored.Framework.Status.AttemptStatus.TaskRoleStatuses, sameRole) {
		r.w.fail(storedFirst, "the controller has %s, and the store %s", describe(saved), describe(r.stored))
	}
}

// checkSizes compares the tasks of an attempt that goes on with the spec that it claims to answer.
func (r *run) checkSizes() {
	f := &r.stored.Framework
	if f.Status.ObservedGeneration != f.Metadata.Generation || f.Status.AttemptStatus.CompletionStatus != nil {
		return
	}
	for _, role := range f.Spec.TaskRoles {
		if n := role.Tasks(); n > 0 && storedTask(r.stored, role.Name, n-1) == nil {
			r.w.fail(obedience, "%v lacks %s[%d]", r, role.Name, n-1)
		}
	}
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			t := &role.TaskStatuses[i]
			if t.DeletionPending != r.scaledAway(slotKey{role.Name, i, t.Generation}) {
				r.w.fail(obedience, "%s[%d] of %v has deletionPending %t", role.Name, i, r, t.DeletionPending)
			}
		}
	}
}

// newJob begins the ground truth about a job.
func (r *run) newJob(p *process, stored *record.Job) *job {
	w, f := r.w, &r.stored.Framework
	attempt, first := &f.Status.AttemptStatus, storedTask(r.stored, stored.TaskRole, stored.FirstIndex)
	j := &job{
		Launch: record.Launch{
			Name: stored.Name, FrameworkAttempt: attempt.ID, TaskRole: stored.TaskRole, FirstIndex: stored.FirstIndex,
			Count: len(stored.Instances), TaskAttempt: first.AttemptStatus.ID, Generation: first.Generation,
			CountedRetries: first.RetryPolicyStatus.AccountableRetriedCount, TaskVersion: versionOf(f, stored.TaskRole),
		},
		leaving: map[int]bool{},
		run:     r, storedAt: w.now, storedBy: p, underWay: attempt.ID > 0 || !attempt.RunTime.IsZero(),
		key: realis.JobKey{Role: f.Spec.Aurora.Role, Environment: f.Spec.Aurora.Environment, Name: stored.Name},
	}
	if u := f.Status.Update(j.TaskRole); u != nil {
		j.TaskVersion, j.byUpdate = stored.TaskVersion, u.State == spec.UpdateProgressing // checkServiceLaunch judges the version
	}
	made := r.stored.SpecFor(j.TaskRole, j.TaskVersion)
	j.task = &made.TaskRole(j.TaskRole).Task
	w.jobs[j.Name], r.jobs = j, append(r.jobs, j)
	j.noteLaunch()
	return j
}

// register is newJob, and checks that the job's tasks may be launched.
func (r *run) register(p *process, stored *record.Job) {
	w, j := r.w, r.newJob(p, stored)
	if j.FirstIndex >= 100 && j.TaskAttempt == 0 {
		w.note(secondJobOfRole)
	}
	if r.held() || r.stopWanted() || r.verdict != nil || r.pastDeadline() {
		w.fail(obedience, "%s is launched though %v is held, stopped, decided or past its deadline", j.Name, r)
	}
	for i := range j.Count {
		key := slotKey{j.TaskRole, j.FirstIndex + i, j.Generation}
		switch s := r.slot(key); {
		case s.final != nil || s.attempts != j.TaskAttempt || r.scaledAway(key):
			w.fail(retries, "%s launches attempt %d of %v, which is not due", j.Name, j.TaskAttempt, key)
		case w.now.Before(s.retryAt):
			w.fail(timers, "%s is launched %v early", j.Name, s.retryAt.Sub(w.now))
		case s.heir != nil && !s.heir.job.unfenced && s.heir.successor != nil && (!s.heir.successor.gone || s.heir.successor.killedByController):
			w.fail(counting, "%s is launched, though %v was there to be adopted", j.Name, s.heir.successor)
		}
	}
	j.checkKept()
	j.checkNotDrained()
	j.checkNotInherited()
	if !r.rescaled { // a dependency that was met once need not stay so when its TaskRole grows
		r.checkDependencies(j)
	}
}

func (r *run) checkDependencies(j *job) {
	wanted := &r.stored.Framework.Spec
	for _, dependency := range wanted.TaskRole(j.TaskRole).DependsOn {
		r.w.note(dependencyMet)
		for index := range wanted.TaskRole(dependency.Role).Tasks() {
			key := slotKey{dependency.Role, index, storedTask(r.stored, dependency.Role, index).Generation}
			final := r.slot(key).final
			met := final != nil && final.code == spec.CodeSucceeded
			if dependency.State == spec.DependencyRunning {
				met = final != nil || r.hasRun(key) || r.isDrained(wanted.TaskRole(dependency.Role))
			}
			if !met {
				r.w.fail(obedience, "%s is launched before %v is %s", j.Name, key, dependency.State)
			}
		}
	}
}

func (r *run) hasRun(key slotKey) bool {
	for _, j := range r.jobs {
		for _, t := range j.tasks {
			if j.FrameworkAttempt == r.attempt && t.slotKey() == key &&
				slices.ContainsFunc(t.events, func(e realis.TaskEvent) bool { return e.Status == realis.StatusRunning }) {
				return true
			}
		}
	}
	return false
}

// noteJobs counts the ways in which launches are settled.
func (r *run) noteJobs(before *record.Record) {
	for _, was := range before.Jobs {
		var state record.JobState
		if i := slices.IndexFunc(r.stored.Jobs, func(is *record.Job) bool { return is.Name == was.Name }); i >= 0 {
			state = r.stored.Jobs[i].State
		}
		switch j := r.w.jobs[was.Name]; {
		case was.State == record.Requested && state == record.Launched && j.storedBy.dead:
			r.w.note(launchAdopted)
		case was.State == record.Requested && state == "" && j.refusal == 0 && r.w.cluster != nil:
			r.w.note(launchNotSent)
		case was.State == record.Fenced && state == "" && len(j.tasks) == 0:
			r.w.note(launchFencedOff)
			if r.w.mayDoubt(j) {
				r.w.note(launchVouchedFor)
			}
		case was.State == record.Swept && state == record.Abandoned:
			r.w.note(launchAbandoned)
		}
	}
}

func describe(stored *record.Record) string {
	var b strings.Builder
	status := &stored.Framework.Status
	fmt.Fprintf(&b, "attempt %d %s%s, %d restarts;", status.AttemptStatus.ID, status.State, describeOutcome(status.AttemptStatus.CompletionStatus), status.RestartCount)
	for _, role := range status.AttemptStatus.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			fmt.Fprintf(&b, " %s[%d]%s", role.Name, i, describeTask(&role.TaskStatuses[i]))
		}
	}
	for _, j := range stored.Jobs {
		fmt.Fprintf(&b, "; j%d %s %s", j.Number, j.State, j.Instances)
	}
	for _, u := range status.Updates {
		fmt.Fprintf(&b, "; update of %s from %q to %s %s, back %t (%s%s)", u.TaskRole, u.From.Digest, u.To.Digest, u.State, u.RollingBack, u.WaitsFor, u.Reason)
	}
	if q := status.Queue; q != nil {
		fmt.Fprintf(&b, "; %s wants %d holds %d, stalled %t, preempting %t %s", q.Name, q.Wants.MilliCPU, q.Holds.MilliCPU, q.Stalled, q.Preempting, q.Rejection)
	}
	if status.Paused != "" {
		fmt.Fprintf(&b, "; paused: %s", status.Paused)
	}
	return b.String()
}

func describeTask(t *spec.TaskStatus) string {
	return fmt.Sprintf("#%d:%s%s", t.AttemptStatus.ID, t.State, describeOutcome(t.AttemptStatus.CompletionStatus))
}

func describeOutcome(c *spec.CompletionStatus) string {
	if c == nil {
		return ""
	}
	return fmt.Sprintf("(%d)", c.Code)
}
