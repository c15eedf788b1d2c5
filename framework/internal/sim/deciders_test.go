package sim

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// pickDeciders shapes some Frameworks as training jobs are: one role decides, and the others are servers, peers or evaluators.
func (p *plan) pickDeciders(d dice) {
	for _, l := range p.workloads {
		if p.comparable || p.slowTasks || !d.oneIn(3) {
			continue
		}
		s := &l.framework.Spec
		for i := range l.roles {
			l.roles[i].FrameworkAttemptCompletionPolicy.AfterSuccess = pick(d,
				spec.AfterSuccessStop, spec.AfterSuccessAwait, spec.AfterSuccessAwaitPeer, spec.AfterSuccessAwaitPeer)
		}
		s.TaskRoles = slices.Clone(l.roles[:max(len(s.TaskRoles), 2)])
		last := &l.roles[len(s.TaskRoles)-1]
		isNeeded := slices.ContainsFunc(l.roles, func(role spec.TaskRole) bool {
			return slices.Contains(role.DependsOn, spec.Dependency{Role: last.Name, State: spec.DependencySucceeded})
		})
		switch policy := &last.FrameworkAttemptCompletionPolicy; {
		case isNeeded:
		case d.oneIn(4):
			policy.MinSucceededTaskCount = new(1)
		default:
			policy.SucceedsWith = spec.FirstTask
		}
		if d.oneIn(2) {
			s.RestartScope = spec.RestartGang
		}
		s.RunPolicy.FinishTimeoutSeconds = pick(d, nil, nil, new(0), new(5), new(15))
		l.failRate, l.decider = pick(d, 15, 40), last.Name
		copy(s.TaskRoles, l.roles)
	}
}

// inTraining has the deciding role succeed soon, and some other tasks outlive it or fail at about the time that it ends.
func (r *run) inTraining(t *task, b behaviour, d dice) behaviour {
	switch {
	case r.decider == "":
	case t.job.TaskRole == r.decider && !d.oneIn(4):
		return behaviour{lasts: d.span(2*second, 4*second)}
	case b.code != spec.CodeSucceeded && d.oneIn(2):
		return behaviour{lasts: pick(d, d.span(second, 6*second), d.span(14*second, 25*second)), code: 1}
	}
	return b
}

// life is what a task's process does, which no controller can see.
type life struct {
	// exitsAt is when it exits with exitCode, unless the task is ended first.
	exitsAt  time.Time
	exitCode int
}

// foresee records how a process will end. It returns how late Aurora hears of a deciding success, which a final process can make very late.
func (t *task) foresee(b behaviour, at time.Time) time.Duration {
	w, policy := t.job.run.w, t.policy()
	t.life = life{at, b.code}
	if b.code != spec.CodeSucceeded || w.slowTasks || policy.SucceedsWith == "" && policy.MinSucceededTaskCount == nil {
		return 0
	}
	return w.rng.span(0, pick(w.rng, 2*second, 2*second, 15*second))
}

// role is the task's TaskRole as the user wrote it.
func (t *task) role() *spec.TaskRole {
	roles := t.job.run.roles
	return &roles[slices.IndexFunc(roles, func(role spec.TaskRole) bool { return role.Name == t.job.TaskRole })]
}

func (t *task) policy() *spec.CompletionPolicy { return &t.role().FrameworkAttemptCompletionPolicy }

// hasExited reports whether the process has come to its own end by now, before anybody set out to end it.
func (t *task) hasExited() bool {
	if t.exitsAt.IsZero() || t.exitsAt.After(t.job.run.w.now) {
		return false
	}
	return !slices.ContainsFunc(t.events, func(e realis.TaskEvent) bool {
		return e.Time.Before(t.exitsAt) && e.Status.Terminal()
	})
}

func (p *process) readExit(_ context.Context, _, taskID string) (time.Time, error) {
	w := p.w
	name, _, _ := strings.Cut(taskID, "/")
	tasks := w.jobs[name].tasks
	t := tasks[slices.IndexFunc(tasks, func(t *task) bool { return t.id == taskID })]
	w.logf("%v asks when %v exited", p, t)
	var exit time.Time
	if t.hasExited() && t.exitCode == spec.CodeSucceeded {
		exit = t.exitsAt
	}
	known, k := !w.now.Before(t.observedAt), w.current
	w.after(w.rng.span(ms, 20*ms), func() { p.whenAwake(func() { w.resume(k) }) })
	switch {
	case !k.suspend() || t.down:
		return time.Time{}, realis.ErrUnavailable
	case !known:
		return time.Time{}, realis.ErrNotFound
	}
	return exit, nil
}

// timeToDate is how long a verdict may wait for the deciding tasks' sandboxes, and for news of the others.
func (r *run) timeToDate() time.Duration {
	decides := func(role spec.TaskRole) bool {
		return role.FrameworkAttemptCompletionPolicy.SucceedsWith != "" || role.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount != nil
	}
	switch {
	case !slices.ContainsFunc(r.roles, decides):
		return 0
	case r.w.has(observerDown) || r.w.has(observerLate):
		return poll.CodePatience + poll.ObserverLag + poll.TailPatience + 2*second
	}
	return 4 * second
}
