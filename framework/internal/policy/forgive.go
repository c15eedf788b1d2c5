package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Workers often die when their master leaves, and Aurora may hear of that before it hears of the master's
// success. So a failure is compared with the time at which the deciding commands ended, which their sandboxes tell.

const (
	// clockSlack is how far two agents' accounts of one moment may differ.
	clockSlack = 250 * time.Millisecond
	// peerGrace is how long a peer may take to die of another task's leaving.
	peerGrace = 10 * time.Second
	// mostDated bounds each of the three groups of sandboxes that are read for one rule of success: the last
	// successes that it needs, the successes after those, and the tasks that still run.
	mostDated = 16
)

// ExitQuery asks a task's sandbox when its commands succeeded, if they have.
type ExitQuery struct {
	Host, TaskID string
	// Succeeded is false for a task that is still running, as it is during its final processes.
	Succeeded bool
	// RunTime is when such a task began to run, and Since tells the queries about it apart.
	RunTime, Since time.Time
	// InTime asks instead whether a running task has kept to its time limits. The answer is Since if it has.
	InTime bool
}

// forgive marks the failures that do not count. It returns false while that waits for an ExitQuery.
// A mark is taken back if the deciding task fails after all, as it can in a final process.
func (s *step) forgive() (settled bool) {
	if s.attempt.Finishing == nil && !s.weighsExits() {
		s.markForgiven(slices.Collect(s.tasksThatAre(kindForgiven)), time.Time{})
		return true
	}
	failed := slices.DeleteFunc(slices.Collect(s.tasksThatAre(kindFailed, kindOverLimit, kindForgiven)), func(t task) bool {
		return s.afterSuccess(t) == spec.AfterSuccessAwait && !t.Forgiven
	})
	if len(failed) == 0 {
		return true
	}
	s.markForgiven(failed, s.decidingEnd())
	if !slices.ContainsFunc(failed, s.turnsOnExitTimes) {
		return true
	}
	since := s.fatalSince()
	if f := s.attempt.Finishing; f != nil {
		since = cmp.Or(since, f.StartTime)
	}
	if since.IsZero() {
		return true
	}
	settled = s.dateDeciders(since) || s.stopWanted()
	s.markForgiven(failed, s.decidingEnd())
	return settled
}

// turnsOnExitTimes reports whether the true end of the deciding commands can change the ruling on a failure.
func (s *step) turnsOnExitTimes(t task) bool {
	if s.afterSuccess(t) != spec.AfterSuccessStop {
		return t.AttemptStatus.CompletionStatus.Exit != nil
	}
	f := s.attempt.Finishing
	return f == nil || exitTime(t).Before(f.StartTime)
}

// fatalSince returns when the failure was noticed that is about to end the attempt, or zero.
func (s *step) fatalSince() time.Time {
	if failed := s.gangFailures(); len(failed) > 0 {
		return failed[0].TransitionTime
	}
	if v := s.byThresholds(); v != nil && v.outcome.Failed() && v.outcome.Trigger != nil {
		return s.named(v.outcome.Trigger).TransitionTime
	}
	return time.Time{}
}

// exitTime falls back on when Aurora heard of the end, which is never too early.
func exitTime(t task) time.Time {
	return cmp.Or(t.AttemptStatus.ExitTime, t.AttemptStatus.CompletionTime)
}

func (s *step) markForgiven(failed []task, end time.Time) {
	for _, t := range failed {
		if forgiven := !end.IsZero() && s.forgives(t, end); t.Forgiven != forgiven {
			t.Forgiven = forgiven
			s.touch(t)
		}
	}
}

// forgives rules on a task's failure, given when the deciding commands ended.
func (s *step) forgives(t task, end time.Time) bool {
	outcome, at, f := t.AttemptStatus.CompletionStatus, exitTime(t), s.attempt.Finishing
	treatment, exited := s.afterSuccess(t), outcome.Exit != nil
	if outcome.Succeeded() || treatment == spec.AfterSuccessAwait {
		return false
	}
	cameAfter := !at.Before(end.Add(-clockSlack))
	if !exited { // only Aurora dates it, and late
		cameAfter = !at.Before(end.Add(newsDelay)) || f != nil && !at.Before(f.StartTime)
	}
	// A retry that began so late may never have met its peers.
	isLatecomer := t.AttemptStatus.ID > 0 && t.AttemptStatus.RunTime.After(end.Add(-peerGrace))
	switch {
	case (!cameAfter || !exited || isLatecomer) && s.wouldBeRetried(t):
		return true // its own policy tolerates it, and the work was done without it
	case !cameAfter:
		return false
	case treatment == spec.AfterSuccessStop:
		return true
	}
	follows := func(cause time.Time) bool {
		return !at.Before(cause.Add(-clockSlack)) && !at.After(cause.Add(peerGrace))
	}
	return exited && (follows(end) || f != nil && !f.StopTime.IsZero() && follows(f.StopTime))
}

// wouldBeRetried reports whether only the deciding success has kept a task from being retried alone.
func (s *step) wouldBeRetried(t task) bool {
	role, status := s.spec.TaskRole(t.role), &t.RetryPolicyStatus
	return s.attempt.Finishing != nil && !s.isGang() && role != nil && !status.OverBackoffLimit &&
		s.ruleOnTask(role, status.AccountableRetriedCount, t.AttemptStatus.CompletionStatus) != noRetry
}

// quorum is the tasks that may meet one rule of success: those that have succeeded, in order, and those that run.
type quorum struct {
	needed             int
	succeeded, running []task
}

func newQuorum(needed int, succeeded, running []task) quorum {
	sortByEnd(succeeded)
	return quorum{needed, succeeded, running[:min(len(running), mostDated)]}
}

// quorums returns the rules of success that are met, or that a few running tasks could meet.
func (s *step) quorums() (found []quorum) {
	add := func(role *spec.TaskRole, needed, among int) {
		status := s.attempt.TaskRole(role.Name)
		succeeded, running := s.group(status, kindSucceeded).below(among), s.group(status, kindRunning).below(among)
		if needed < 1 || needed-succeeded.size > min(running.size, mostDated) {
			return
		}
		found = append(found, newQuorum(needed, succeeded.list(), running.list()))
	}
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		add(role, deciders(role), deciders(role))
		add(role, *role.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount, role.Tasks())
		found = append(found, s.setQuorums(role)...)
	}
	return found
}

// decidingEnd returns the earliest time by which the deciding commands are known to have succeeded, or zero.
func (s *step) decidingEnd() (end time.Time) {
	for _, q := range s.quorums() {
		var ends []time.Time
		for _, t := range slices.Concat(q.succeeded, q.running) {
			if at := exitTime(t); !at.IsZero() {
				ends = append(ends, at)
			}
		}
		slices.SortFunc(ends, time.Time.Compare)
		if len(ends) >= q.needed && (end.IsZero() || ends[q.needed-1].Before(end)) {
			end = ends[q.needed-1]
		}
	}
	if f := s.attempt.Finishing; end.IsZero() && f != nil { // the deciding tasks have been scaled away
		return f.StartTime
	}
	return end
}

// dateDeciders gets the deciding tasks their ExitTime, for a failure that was noticed at a time. It reports whether all sandboxes have answered.
func (s *step) dateDeciders(since time.Time) (answered bool) {
	answered = true
	for _, q := range s.quorums() {
		// Aurora hears of successes out of order, so one that it heard of after the last that is needed may have come before it.
		needed := min(len(q.succeeded), q.needed)
		nearby := q.succeeded[max(0, needed-mostDated):min(len(q.succeeded), needed+mostDated)]
		for _, t := range slices.Concat(nearby, q.running) {
			a := &t.AttemptStatus
			if !a.ExitTime.IsZero() || isPartitioned(t) {
				continue
			}
			query := ExitQuery{Host: a.Host, TaskID: a.AuroraTaskID, Succeeded: a.CompletionStatus != nil}
			if !query.Succeeded {
				query.RunTime, query.Since = a.RunTime, since
			}
			if !query.Succeeded && !s.due(since.Add(clockSlack)) {
				answered = false
				continue
			}
			s.out.ExitQueries = append(s.out.ExitQueries, query)
			exit, found := s.Exits[query]
			answered = answered && found
			if !exit.IsZero() {
				a.ExitTime = exit
				s.touch(t)
			}
		}
	}
	return answered
}

// explainUnforgiven adds to a failure's trigger why it counts, though the deciding tasks have succeeded.
func (s *step) explainUnforgiven(trigger *spec.Trigger) {
	if trigger == nil {
		return
	}
	t, decider := s.named(trigger), &s.attempt.Finishing.Trigger
	if t.AttemptStatus.ExitTime.IsZero() || s.afterSuccess(t) == spec.AfterSuccessAwait {
		return
	}
	lag := exitTime(t).Sub(s.decidingEnd()).Seconds()
	isDated := s.wanted(decider.TaskRoleName) > decider.TaskIndex && !s.named(decider).AttemptStatus.ExitTime.IsZero()
	switch {
	case lag > 0:
		trigger.Message += fmt.Sprintf("; it exited %.1f s after %s, too late to have died of that", lag, s.decider())
	case isDated:
		trigger.Message += fmt.Sprintf("; it exited %.1f s before %s", -lag, s.decider())
	default:
		trigger.Message += fmt.Sprintf("; %s succeeded, but its sandbox could not show that it had ended first", s.decider())
	}
}
