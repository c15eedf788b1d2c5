package sim

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// These checks are the user's. They go by the spec as it was written, by what the processes really
// did and when, and by the outcome that the user is shown. They use neither the policy nor the oracle's books.
const (
	honestSuccess = "a success hides no failure"
	workFinished  = "no work is cut short"
	honestFailure = "finished work does not fail"
	resultsKept   = "finished work does not run again"
)

// What the manual promises.
const (
	promisedSlack = 250 * ms
	promisedGrace = 10 * second
	promisedNews  = 3 * second
)

var (
	successWaited    = path("success: waited for a task that outlived the deciders")
	successForgave   = path("success: despite a task that died after the deciders")
	successCutOff    = path("success: cut a task off, and said so")
	failureJustFirst = path("success: denied by a failure just before it")
	failureInWait    = path("success: denied by a failure long after it")
	siblingsFinished = path("dependency: failed once the failed task's siblings had ended")
	resultKept       = path("dependency: met by a kept result")
)

// lastTasks returns the last Aurora task that each task of a Framework attempt has had, in a fixed order.
func (r *run) lastTasks(attempt int) (last []*task) {
	for _, j := range r.jobs {
		if j.FrameworkAttempt != attempt {
			continue
		}
		for _, t := range j.tasks {
			i := slices.IndexFunc(last, func(other *task) bool { return other.slotKey() == t.slotKey() })
			if i < 0 {
				last = append(last, t)
			} else {
				last[i] = t
			}
		}
	}
	return last
}

// workDone returns the task whose exit completed the work that decides the present attempt, or nil.
func (r *run) workDone() (done *task) {
	succeeded := r.stillInherited()
	for _, j := range r.jobs {
		for i := 0; j.FrameworkAttempt == r.attempt && i < len(j.tasks); i++ {
			if t := j.tasks[i]; t.hasExited() && t.exitCode == spec.CodeSucceeded {
				succeeded = append(succeeded, t)
			}
		}
	}
	slices.SortStableFunc(succeeded, func(a, b *task) int { return a.exitsAt.Compare(b.exitsAt) })
	counts, indices := map[string]int{}, map[string][]int{}
	for _, t := range succeeded {
		policy, role := t.policy(), r.stored.Framework.Spec.TaskRole(t.job.TaskRole)
		counts[t.job.TaskRole]++
		n := counts[t.job.TaskRole]
		indices[t.job.TaskRole] = append(indices[t.job.TaskRole], t.index())
		if meetsSet(policy, indices[t.job.TaskRole]) ||
			policy.SucceedsWith == spec.FirstTask && t.index() == 0 ||
			policy.SucceedsWith == spec.AllTasks && role != nil && n >= role.Tasks() ||
			policy.MinSucceededTaskCount != nil && n >= *policy.MinSucceededTaskCount {
			return t
		}
	}
	return nil
}

// isPlain reports whether the user can hold the attempt to all promises: they have not changed or stopped it, and Aurora has kept its records.
func (r *run) isPlain(tasks []*task) bool {
	f := &r.stored.Framework
	if r.rescaled || f.Spec.ExecutionType == spec.ExecutionStop || !f.Metadata.DeletionTimestamp.IsZero() {
		return false
	}
	return !slices.ContainsFunc(tasks, func(t *task) bool {
		return t.job.unfenced || t.job.storedBy.scheduler.dead || !t.job.prunedAt.IsZero() || t.role().Task.RetryPolicy.MaxRetryCount == spec.RetryAlways
	})
}

// checkOutcome judges the outcome that the present attempt has just been given.
func (r *run) checkOutcome(outcome *spec.CompletionStatus) {
	tasks, done := r.lastTasks(r.attempt), r.workDone()
	switch {
	case !r.isPlain(tasks):
	case outcome.Succeeded():
		r.checkNoneCutShort(tasks, done, outcome)
		r.checkNoneFailed(tasks, done)
	case outcome.Code == spec.CodeDependencyFailed:
		r.checkSiblingsFinished(tasks, done, outcome.Trigger)
	case outcome.Exit != nil && outcome.Code == outcome.Exit.Code && done != nil:
		r.checkRightlyBlamed(tasks, done, outcome.Trigger)
	}
}

// fateOf is what the spec says of a task that outlives the deciders.
func fateOf(t *task) spec.AfterSuccess {
	switch policy := t.policy(); {
	case policy.AfterSuccess == "":
		return spec.AfterSuccessStop
	case policy.AfterSuccess == spec.AfterSuccessAwaitPeer && t.index() == 0 && (policy.SucceedsWith != "" || policy.MinSucceededTaskCount != nil):
		return spec.AfterSuccessAwait
	default:
		return policy.AfterSuccess
	}
}

func (r *run) finishTimeout() time.Duration {
	if limit := r.framework.Spec.RunPolicy.FinishTimeoutSeconds; limit != nil {
		return time.Duration(*limit) * second
	}
	return 600 * second
}

func (t *task) ranBefore(at time.Time) bool {
	return slices.ContainsFunc(t.events, func(e realis.TaskEvent) bool { return e.Status == realis.StatusRunning && e.Time.Before(at) })
}

func (r *run) checkNoneCutShort(tasks []*task, done *task, outcome *spec.CompletionStatus) {
	w := r.w
	for _, t := range tasks {
		// A replacement that Aurora made unasked is no work of the user's, and a task that is written off has failed.
		atWork := !t.hasExited() && t.depth == 0 && t.partitionedSince.IsZero() && (t.active() || t.killedByController)
		switch {
		case done == nil && atWork:
			w.fail(workFinished, "%v succeeds, though nothing has decided that and %v has not ended", r, t)
		case done == nil || fateOf(t) == spec.AfterSuccessStop:
		case !atWork && t.exitsAt.After(done.exitsAt.Add(promisedGrace)):
			w.note(successWaited)
		case !atWork, fateOf(t) == spec.AfterSuccessAwaitPeer && !t.ranBefore(done.exitsAt):
		case t.killedByController || w.now.Before(done.exitsAt.Add(r.finishTimeout())):
			w.fail(workFinished, "%v succeeds and ends %v, only %v after %v", r, t, w.now.Sub(done.exitsAt), done)
		case !strings.Contains(outcome.Diagnostics, "cut off"):
			w.fail(workFinished, "%v succeeds and ends %v, and says only %q", r, t, outcome.Diagnostics)
		default:
			w.note(successCutOff)
		}
	}
}

// latestEnd is the latest that a controller can take the end of the deciding work for.
func (r *run) latestEnd(tasks []*task, done *task) time.Time {
	if done.status == realis.StatusFinished && !done.down && done.policy().MinSucceededTaskCount == nil &&
		!slices.ContainsFunc(tasks, func(t *task) bool { return t.down }) {
		return done.exitsAt
	}
	return r.w.now
}

// followsAKill reports whether a task died soon after the controller had set out to kill another, as workers do of their server.
func followsAKill(t *task, tasks []*task) bool {
	return slices.ContainsFunc(tasks, func(other *task) bool {
		return other != t && other.job.owner(other.instance) == nil && other.killedByController && t.exitsAt.Sub(other.killingSince) <= promisedGrace
	})
}

func (r *run) checkNoneFailed(tasks []*task, done *task) {
	w, failures := r.w, map[string]int{}
	weighs := r.isGang() || slices.ContainsFunc(r.framework.Spec.TaskRoles, func(role spec.TaskRole) bool {
		return role.FrameworkAttemptCompletionPolicy.SucceedsWith != "" || role.FrameworkAttemptCompletionPolicy.AfterSuccess != ""
	})
	for _, t := range tasks {
		// Nobody can know of a failure that Aurora is slow to show, and one whose code is out of reach has no time.
		shown := cmp.Or(t.endSeenAt, w.now).Sub(t.exitsAt) <= promisedNews
		shown = (shown || t.exitCode == spec.CodeTimedOut && t.partitionedSince.IsZero()) && !t.codeOnlyKept
		shown = shown && (t.active() || t.code == t.exitCode)
		if !t.hasExited() || !isReported(t.exitCode) || !shown || t.killedByController || t.depth > 0 {
			continue
		}
		retry := t.role().Task.RetryPolicy
		mayBeRetried := !r.isGang() && (retry.FancyRetryPolicy || retry.MaxRetryCount != 0 || isSaid(t.wantedCode()) || t.wantedCode() == actedIgnore)
		matters := false
		switch {
		case done == nil:
			matters = true
		case !weighs: // FrameworkController's threshold goes by what it has heard
			matters = !mayBeRetried && t.ended() && t.endSeenAt.Before(done.exitsAt)
		case t.exitsAt.Before(done.exitsAt.Add(-promisedSlack)):
			matters = !mayBeRetried || fateOf(t) == spec.AfterSuccessAwait
		case t.exitsAt.Add(promisedNews).After(done.exitsAt.Add(r.finishTimeout())): // it may have been cut off before it was heard of
		case fateOf(t) == spec.AfterSuccessAwait:
			matters = true
		case fateOf(t) == spec.AfterSuccessAwaitPeer && t.ranBefore(done.exitsAt) && t.exitsAt.After(r.latestEnd(tasks, done).Add(promisedGrace)):
			matters = !followsAKill(t, tasks) && (!mayBeRetried || t.job.TaskAttempt == 0)
		default:
			w.note(successForgave)
		}
		if matters {
			failures[t.job.TaskRole]++
		}
		if tolerated := *t.policy().MinFailedTaskCount; matters && tolerated >= 1 && failures[t.job.TaskRole] >= tolerated {
			w.fail(honestSuccess, "%v succeeds, though %v exited with %d at %v", r, t, t.exitCode, t.exitsAt.Sub(w.epoch))
		}
	}
}

func (r *run) checkRightlyBlamed(tasks []*task, done *task, trigger *spec.Trigger) {
	i := slices.IndexFunc(tasks, func(t *task) bool { return t.job.TaskRole == trigger.TaskRoleName && t.index() == trigger.TaskIndex })
	troubled := done.down || done.code != 0 || slices.ContainsFunc(done.events, func(e realis.TaskEvent) bool { return e.Status == realis.StatusPartitioned })
	if i < 0 || troubled || done.depth > 0 || !tasks[i].hasExited() || tasks[i].depth > 0 || done.policy().AfterSuccess == "" {
		return
	}
	t := tasks[i]
	switch lag := t.exitsAt.Sub(done.exitsAt); {
	case lag < 0 && lag > -4*second:
		r.w.note(failureJustFirst)
	case lag > promisedGrace:
		r.w.note(failureInWait)
	case lag >= 0 && fateOf(t) != spec.AfterSuccessAwait && t.policy().SucceedsWith == "" && done.policy().SucceedsWith == spec.FirstTask:
		r.w.fail(honestFailure, "%v fails for %v, which exited %v after %v had done the work", r, t, lag, done)
	}
}

func (r *run) checkSiblingsFinished(tasks []*task, done *task, trigger *spec.Trigger) {
	isNeeded := slices.ContainsFunc(r.framework.Spec.TaskRoles, func(role spec.TaskRole) bool {
		return slices.Contains(role.DependsOn, spec.Dependency{Role: trigger.TaskRoleName, State: spec.DependencySucceeded})
	})
	for _, t := range tasks {
		switch {
		case !isNeeded || done != nil || t.job.TaskRole != trigger.TaskRoleName || t.index() == trigger.TaskIndex || t.depth > 0:
		case t.status == realis.StatusRunning && t.partitionedSince.IsZero() && !t.hasExited():
			r.w.fail(workFinished, "%v ends %v for a failure of %s[%d] that the user tolerates", r, t, trigger.TaskRoleName, trigger.TaskIndex)
		default:
			r.w.note(siblingsFinished)
		}
	}
}

// checkKept refuses the launch of a role whose result another has already been started on.
func (j *job) checkKept() {
	r := j.run
	if r.rescaled || r.w.comparable || r.framework.Spec.RetryPolicy.MaxRetryCount == spec.RetryAlways {
		return
	}
	for _, earlier := range r.jobs {
		for _, need := range r.framework.Spec.TaskRole(earlier.TaskRole).DependsOn {
			switch {
			case earlier.FrameworkAttempt >= j.FrameworkAttempt || need.State != spec.DependencySucceeded:
			case need.Role == j.TaskRole:
				r.w.fail(resultsKept, "%s is launched, though %s had been started on that role's result", j.Name, earlier.Name)
			case earlier.TaskRole == j.TaskRole:
				r.w.note(resultKept)
			}
		}
	}
}

// expectFinish expects an attempt that says that it is finishing to have its outcome once the stated time is over.
func (r *run) expectFinish(before *record.Record) {
	was, is := &before.Framework.Status.AttemptStatus, &r.status().AttemptStatus
	if is.Finishing == nil || was.Finishing != nil && was.ID == is.ID {
		return
	}
	attempt, over := is.ID, r.w.now.Add(max(r.finishTimeout(), promisedNews))
	r.expect("the end of the finishing", r.decidedBy(over), func() bool { return r.decided() || r.status().AttemptStatus.ID > attempt })
}
