package sim

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
)

var (
	timeOutFound = path("time limit: a sandbox shows one that Aurora has yet to hear of")
	limitKept    = path("time limit: a sandbox shows that it is kept")
)

// stopGrace is how long a task may take to end once it has passed its limit.
const stopGrace = 12 * second

// pickTimeLimits gives some TaskRoles a limit that their longer tasks pass. A task may also keep to it in a first step, and run on.
func (p *plan) pickTimeLimits(d dice) {
	if p.comparable || p.slowTasks || p.services || p.queues != nil || !d.oneIn(3) {
		return
	}
	for _, l := range p.workloads {
		for i := range l.roles {
			if task := &l.roles[i].Task; l.roles[i].Name != l.decider && task.PodGracefulDeletionTimeoutSec == nil {
				task.TimeoutSeconds, task.KillGraceSeconds = new(pick(d, 1, 1, 2, 5)), new(int(stopGrace/second))
			}
		}
		for i := range l.framework.Spec.TaskRoles {
			l.framework.Spec.TaskRoles[i].Task = l.roles[i].Task
		}
	}
}

// withinLimit cuts a behaviour short. Late attempts are left to succeed.
func (t *task) withinLimit(b behaviour, d dice) behaviour {
	limit := t.role().Task.TimeoutSeconds
	if limit == nil || b.lasts < time.Duration(*limit)*second || t.job.TaskAttempt+t.job.FrameworkAttempt > 1 || d.oneIn(2) {
		return b
	}
	return behaviour{lasts: time.Duration(*limit) * second, code: spec.CodeTimedOut}
}

// isReported reports whether the wrapper tells of a failure with this code, and of its time.
func isReported(code int) bool { return code > 0 || code == spec.CodeTimedOut }

// reportSoFar is what the sandbox of a task with a limit has before Aurora shows the task as failed.
func (t *task) reportSoFar() *report.Report {
	if t.exitCode != spec.CodeTimedOut || !t.hasExited() {
		t.job.run.w.note(limitKept)
		return nil
	}
	t.job.run.w.note(timeOutFound)
	return &report.Report{Process: spec.MainProcess, ExitCode: t.exitCode, Time: t.exitsAt}
}

// timeToStop is how long a verdict may wait for a task that has passed its limit.
func (r *run) timeToStop() time.Duration {
	if slices.ContainsFunc(r.roles, func(role spec.TaskRole) bool { return role.Task.TimeoutSeconds != nil }) {
		return stopGrace
	}
	return 0
}
