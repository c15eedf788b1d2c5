package sim

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// One seed in eight has services: Frameworks whose tasks stay up, and whose user keeps changing, restarting and rolling
// them back. The oracle's books know nothing of updates, so these seeds are held to the checks in updates_test.go.

var onlyServices = flag.Bool("services", false, "make every seed one of services that are being updated")

// The variable that says how a version of a task behaves, and its values for those that are bad.
const flawVariable, crashes, hangs = "FLAW", "crashes", "hangs"

const never = 100 * 365 * 24 * time.Hour

func (p *plan) pickServices(d dice) {
	if p.services = *onlyServices || p.seed%8 == 0; !p.services {
		return
	}
	p.comparable, p.slowTasks, p.agentCPU, p.storm = false, false, 0, d.span(60*second, 150*second)
	p.workloads = p.workloads[:min(len(p.workloads), pick(d, 1, 1, 2))]
	p.rates[userStops], p.rates[userDeletes], p.rates[longAbsence] = 0, 0, 0
	p.rates[userUpdates] = faults[userUpdates].chance * pick(d, 0.5, 1, 2)
	for _, f := range []fault{userRestarts, userRollsBack, userScales} {
		p.rates[f] = faults[f].chance * pick(d, 0.0, 1)
	}
	if d.oneIn(3) {
		p.rates[taskLost], p.rates[taskPartitioned] = faults[taskLost].chance, faults[taskPartitioned].chance
	}
	for _, l := range p.workloads {
		l.makeService(d)
	}
}

func (l *workload) makeService(d dice) {
	s := &l.framework.Spec
	l.arrives, l.decider, l.growsTo, l.failRate = d.span(0, 3*second), "", 0, pick(d, 0, 0, 15, 40)
	s.RunPolicy.ActiveDeadlineSeconds = nil
	if d.oneIn(2) {
		s.RestartScope, s.Barrier = "", nil
	}
	for i := range l.roles {
		role := &l.roles[i]
		role.TaskNumber, role.KeepSucceeded = new(pick(d, 1, 2, 3, 4, 6)), nil
		if s.Queue != "" {
			role.TaskNumber, role.Task.Resources.CPU = new(1+d.IntN(3)), pick(d, spec.Cores(0.5), 1)
		}
		role.FrameworkAttemptCompletionPolicy = spec.CompletionPolicy{MinFailedTaskCount: role.FrameworkAttemptCompletionPolicy.MinFailedTaskCount}
		role.DependsOn = slices.DeleteFunc(slices.Clone(role.DependsOn), func(on spec.Dependency) bool { return on.State == spec.DependencySucceeded })
		if d.oneIn(2) {
			role.Task.RetryPolicy.MaxRetryCount = spec.RetryAlways
		}
		if i == 0 || !d.oneIn(3) {
			role.UpdatePolicy = &spec.UpdatePolicy{
				MaxUnavailable: new(pick(d, 1, 1, 2, 3)), MinReadySeconds: new(pick(d, 0, 6, 6, 10)),
				ProgressDeadlineSeconds: new(pick(d, 12, 40)), AutoRollback: d.oneIn(2),
			}
		}
	}
	s.TaskRoles = slices.Clone(l.roles[:min(len(s.TaskRoles), 2)])
}

// asService returns how a service's task behaves. Most stay up, but some end by themselves while there are faults.
func (r *run) asService(t *task, d dice) behaviour {
	switch {
	case t.job.task.Env[flawVariable] == crashes:
		return behaviour{lasts: d.span(10*ms, second), code: pick(d, 1, spec.CodePermanentFailure, spec.CodeUnhealthy)}
	case r.w.now.After(r.w.calm) || d.IntN(100) >= r.failRate:
		return behaviour{lasts: never}
	}
	return behaviour{lasts: d.span(second, 50*second), code: pick(d, spec.CodeSucceeded, spec.CodeSucceeded, 1, spec.CodeTransientFailure)}
}

// finishesFirst lets a task succeed just before the kill that was to replace it lands.
func (s *scheduler) finishesFirst(t *task) bool {
	if t.job.run.failRate == 0 || t.status != realis.StatusRunning || t.exit != nil || !s.w.rng.oneIn(8) {
		return false
	}
	t.exit, t.exitedAt = &behaviour{}, s.w.now
	s.reportExit(t)
	return true
}

// meddleWithService reports whether the user has done something.
func (r *run) meddleWithService() bool {
	w := r.w
	role := pick(w.rng, r.stored.Framework.Spec.TaskRoles...)
	switch {
	case w.hit(userUpdates):
		r.update(pick(w.rng, "", "", "", crashes, crashes, hangs), role.Name)
	case w.hit(userRestarts):
		options := pick(w.rng, framework.RestartOptions{}, framework.RestartOptions{TaskRole: role.Name},
			framework.RestartOptions{TaskRole: role.Name, Index: new(w.rng.IntN(max(role.Tasks(), 1)))})
		r.restart(options)
	case w.hit(userRollsBack):
		r.rolledBackAt = append(r.rolledBackAt, len(r.jobs))
		r.change("rolls back", func() error { return unlessRefused(w.user.Rollback(background, r.key)) })
	default:
		return false
	}
	return true
}

func unlessRefused(err error) error {
	if _, rejected := errors.AsType[*queue.Rejection](err); rejected || errors.Is(err, framework.ErrInvalid) || errors.Is(err, framework.ErrNoTask) {
		return nil
	}
	return err
}

// update submits a new version of some TaskRoles. Only one with an updatePolicy gets a flaw.
func (r *run) update(flaw string, roles ...string) {
	w, f := r.w, r.stored.Framework.Clone()
	for _, name := range roles {
		role := f.Spec.TaskRole(name)
		role.Task.Env = map[string]string{"VERSION": fmt.Sprint(w.events)}
		if f.Spec.UpdatePolicyOf(role) != nil {
			role.Task.Env[flawVariable] = flaw
		}
		if w.queues != nil && w.now.Before(w.calm) && w.rng.oneIn(2) {
			role.Task.Resources.CPU = pick(w.rng, spec.Cores(0.5), 1, 1.5)
		}
	}
	r.change(fmt.Sprintf("updates %v with the flaw %q in", roles, flaw), func() error {
		_, err := w.put(f)
		return unlessRefused(err)
	})
}

func (r *run) restart(options framework.RestartOptions) {
	w, generation := r.w, r.stored.Framework.Metadata.Generation
	r.change(fmt.Sprintf("restarts %q %v in", options.TaskRole, options.Index != nil), func() error {
		return unlessRefused(w.user.Restart(background, r.key, options))
	})
	if r.stored.Framework.Metadata.Generation > generation {
		r.restartsAsked = append(r.restartsAsked, restartAsked{options, len(r.jobs)})
	}
}

// restartAsked is a restart that was accepted when the run had so many jobs.
type restartAsked struct {
	framework.RestartOptions
	jobs int
}

// settleServices lets every update come to rest, mends those that have stopped, and then stops the services.
func (w *world) settleServices() {
	if !w.services {
		return
	}
	w.runUntil(later(w.calm.Add(time.Minute), w.calmSince()))
	for _, r := range w.runs {
		if !r.over && r.held() {
			r.resume()
		}
		if r.awaitRest() && r.checkAtRest() {
			var roles []string
			for _, role := range r.stored.Framework.Spec.TaskRoles {
				roles = append(roles, role.Name)
			}
			r.update("", roles...)
			if w.note(mended); r.awaitRest() && r.checkAtRest() && !r.hasStoppedWithoutPolicy() {
				w.fail(updateEnds, "a good version does not get %v out of its stopped update: %s", r, describe(r.stored))
			}
		}
		if !r.over {
			r.stop()
		}
	}
}

// awaitRest reports whether a service has come to have no update under way. It need not while it waits for something else.
func (r *run) awaitRest() bool {
	w := r.w
	for limit := w.now.Add(20 * time.Minute); !r.over && w.violation == nil; w.runUntil(w.now.Add(5 * second)) {
		f, q := &r.stored.Framework, r.standing()
		switch {
		case f.Status.ObservedGeneration < f.Metadata.Generation:
		case q.Wants != q.Holds, r.isHeldUpByAFlaw(), r.awaitsAStoppedRole():
			return false
		case !slices.ContainsFunc(f.Status.Updates, func(u spec.UpdateStatus) bool { return u.IsUnderWay() }):
			return true
		}
		if w.now.After(limit) {
			w.fail(updateEnds, "%v is still being updated: %s", r, describe(r.stored))
		}
	}
	return false
}

// hasStoppedWithoutPolicy reports whether an update has stopped in a role whose tasks a new version does not replace.
func (r *run) hasStoppedWithoutPolicy() bool {
	f := &r.stored.Framework
	return slices.ContainsFunc(f.Status.Updates, func(u spec.UpdateStatus) bool {
		return u.State == spec.UpdateStopped && f.Spec.UpdatePolicyOf(f.Spec.TaskRole(u.TaskRole)) == nil
	})
}

// awaitsAStoppedRole reports whether a role with an update under way depends on one whose update has stopped, and so may never launch.
func (r *run) awaitsAStoppedRole() bool {
	f := &r.stored.Framework
	hasStopped := func(d spec.Dependency) bool {
		return slices.ContainsFunc(f.Status.Updates, func(u spec.UpdateStatus) bool { return u.TaskRole == d.Role && u.State == spec.UpdateStopped })
	}
	return slices.ContainsFunc(f.Status.Updates, func(u spec.UpdateStatus) bool {
		return u.IsUnderWay() && slices.ContainsFunc(f.Spec.TaskRole(u.TaskRole).DependsOn, hasStopped)
	})
}

// isHeldUpByAFlaw reports whether tasks may never come up, because they were launched from a bad version with no update to judge them.
func (r *run) isHeldUpByAFlaw() bool {
	f := &r.stored.Framework
	return slices.ContainsFunc(f.Status.Updates, func(u spec.UpdateStatus) bool { return u.IsUnderWay() }) &&
		slices.ContainsFunc(f.Status.AttemptStatus.TaskRoleStatuses, func(role spec.TaskRoleStatus) bool {
			return slices.ContainsFunc(role.TaskStatuses, func(t spec.TaskStatus) bool {
				j := r.w.jobs[t.AttemptStatus.AuroraJob]
				return j != nil && j.task.Env[flawVariable] != "" && !j.byUpdate
			})
		})
}
