package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

func (u update) minReady() time.Duration {
	if u.policy == nil {
		return 0
	}
	return seconds(*u.policy.MinReadySeconds)
}

func (u update) deadlineSeconds() int {
	if u.policy == nil {
		return spec.DefaultProgressDeadlineSeconds
	}
	return *u.policy.ProgressDeadlineSeconds
}

// beginProbation follows a task's launch, and puts it on probation if that was an update's doing.
func (s *step) beginProbation(t task) {
	wasAsked := t.RestartPending || t.Probation != nil
	t.RestartPending, t.Probation = false, nil
	u, open := s.updateOf(t.role)
	if open && u.tasks.Array != nil && t.AttemptStatus.ID == 0 {
		return // it only takes its turn
	}
	if open && u.State == spec.UpdateProgressing && (u.policy != nil || wasAsked || s.spec.IsReplacedWhole()) {
		t.Probation = &spec.Probation{StartTime: s.Now}
	}
}

func (s *step) setProbation(t task, probation *spec.Probation) {
	t.Probation = probation
	s.touch(t)
}

// reviewProbations passes the tasks that have stayed healthy, and stops the update for one that is not healthy in time.
func (s *step) reviewProbations(u update) {
	isOnTrial := func(st standing) bool { return st.probation && (st.phase == phaseDown || st.isPartitioned()) }
	for _, t := range s.pick(u.tasks, s.tasksOf(u.tasks).Len(), isOnTrial) {
		if healthy := isHealthy(t.TaskStatus); healthy == t.Probation.HealthyTime.IsZero() {
			next := spec.Probation{StartTime: t.Probation.StartTime}
			if healthy {
				next.HealthyTime = s.Now
			}
			s.setProbation(t, &next)
		}
		switch p := t.Probation; {
		case !p.HealthyTime.IsZero():
			if s.hasSeen(p.HealthyTime.Add(u.minReady())) {
				s.setProbation(t, nil)
			}
		case u.State != spec.UpdateProgressing || u.isStale(standingOf(t.TaskStatus)):
		case s.hasSeen(p.StartTime.Add(seconds(u.deadlineSeconds()))):
			a := &t.AttemptStatus
			s.stopUpdate(u, fmt.Sprintf("%v was not healthy %d s after its launch (progressDeadlineSeconds): %s",
				t, u.deadlineSeconds(), cmp.Or(a.PendingReason, a.Activity, "it is "+a.AuroraStatus)))
		}
	}
}

// hasSeen reports whether a time has come, and all that happened until then is known.
func (s *step) hasSeen(at time.Time) bool { return s.due(at) && s.readUpTo(at) }

// absorbEnd deals with the end of an attempt in place of the retry policy, and reports whether it has.
// was is the task's standing just before that end.
func (s *step) absorbEnd(t task, was standing) bool {
	u, open := s.updateOf(t.role)
	if !open || s.attempt.Finishing != nil {
		return false
	}
	outcome := t.AttemptStatus.CompletionStatus
	isLast := s.isLastAttempt(u.role, t)
	if outcome.Succeeded() && s.endsWithSuccess(u.role) {
		return false // its work is done, whichever spec did it
	}
	progressing, whole := u.State == spec.UpdateProgressing, s.spec.IsReplacedWhole()
	isNew := was.digest == destination(u.UpdateStatus).Digest
	switch {
	case was.phase == phaseLeaving, progressing && u.isStale(was), s.isGangStale():
		s.runAgain(t) // it was to be replaced anyway
	case u.policy == nil, isClustersDoing(outcome):
		return false
	case was.probation && isNew, whole && s.isGangOnProbation(), progressing && isNew && isLast && u.From.Digest != "":
		s.holdDown(t)
		s.remember(t)
		s.stopUpdate(u, describeFailure(t))
	case !whole && was.digest != "" && was.digest != s.versionToLaunch(u.role).Digest:
		s.runAgain(t) // the spec that has failed is not the one that it runs next
	default:
		return false
	}
	return true
}

// isLastAttempt reports whether the retry policies would let a task's failure stand.
func (s *step) isLastAttempt(role *spec.TaskRole, t task) bool {
	counted := t.RetryPolicyStatus.AccountableRetriedCount
	if s.isGang() {
		counted = s.status.RetryPolicyStatus.AccountableRetriedCount
	}
	return s.ruleOnTask(role, counted, t.AttemptStatus.CompletionStatus) == noRetry || s.limitRefuses(t.AttemptStatus.CompletionStatus)
}

// isClustersDoing reports whether a failure says nothing of the task's spec.
func isClustersDoing(outcome *spec.CompletionStatus) bool {
	return wasTakenAway(outcome) && !isLimit(cmp.Or(outcome.OriginalCode, outcome.Code)) && outcome.LaunchFailures == 0
}

func (s *step) isGangOnProbation() bool {
	return slices.ContainsFunc(s.openUpdates(), func(u update) bool {
		return u.policy != nil && s.count(u.tasks, func(st standing) bool { return st.probation }) > 0
	})
}

// holdDown keeps a task that has its outcome from running again, and from counting as failed.
func (s *step) holdDown(t task) {
	s.disown(t)
	failed := spec.Probation{StartTime: s.Now, Failed: true}
	if t.Probation != nil {
		failed.StartTime = t.Probation.StartTime
	}
	s.setProbation(t, &failed)
	s.setTaskState(t, spec.StateAttemptCompleted)
}

// byStoppedUpdate fails an attempt that would otherwise wait for ever: a TaskRole that is meant to finish has had
// nothing running for its progress deadline, and nobody has mended the update that holds a task of it down.
func (s *step) byStoppedUpdate() *verdict {
	if s.attempt.Finishing != nil || s.deliberating {
		return nil
	}
	isActive := func(st standing) bool { return st.phase == phaseLeaving || st.isLive() && !st.failed }
	for _, u := range s.openUpdates() {
		if u.State != spec.UpdateStopped || !s.endsWithSuccess(u.role) || s.count(u.tasks, isActive) > 0 {
			continue
		}
		held := slices.DeleteFunc(s.pick(u.tasks, s.tasksOf(u.tasks).Len(), standing.hasFailed), func(t task) bool {
			return !t.AttemptStatus.CompletionStatus.Failed()
		})
		if len(held) == 0 {
			continue
		}
		idleSince := u.TransitionTime
		for t := range s.copiesOf(u.tasks) {
			idleSince = latest(idleSince, t.TransitionTime)
		}
		if at := idleSince.Add(seconds(u.deadlineSeconds())); s.hasSeen(at) {
			const why = "%v stopped an update, which was not mended within %d s of the end of the role's last task (progressDeadlineSeconds)"
			first := nth(held, 1)
			return &verdict{inherit(first, fmt.Sprintf(why, first, u.deadlineSeconds())).outcome, at}
		}
	}
	return nil
}

// endsWithSuccess reports whether a TaskRole's task is done once it has succeeded.
func (s *step) endsWithSuccess(role *spec.TaskRole) bool {
	return s.ruleOnTask(role, 0, outcomeOf(spec.CodeSucceeded, "")) == noRetry
}

func describeFailure(t task) string {
	outcome := t.AttemptStatus.CompletionStatus
	if outcome.Succeeded() {
		return fmt.Sprintf("%v exited with code 0, where it should have stayed up", t)
	}
	text := fmt.Sprintf("%v failed with %s", t, outcome.CodeText())
	if outcome.Diagnostics != "" {
		text += ": " + textfmt.OneLine(outcome.Diagnostics)
	}
	return text
}

// absorbTimeout stops the update of a gang whose barrier has timed out, in place of failing its attempt,
// and reports whether it has. The tasks are killed, as they would have been, since part of a gang is no use.
func (s *step) absorbTimeout(timeout *spec.CompletionStatus) bool {
	if s.isGangStale() {
		return true
	}
	if s.attempt.Finishing != nil || !s.isGangOnProbation() {
		return false
	}
	for _, t := range slices.Collect(s.tasksThatAre(kindStarting, kindRunning)) {
		s.setOutcome(t, timeout, s.Now)
		s.holdDown(t)
		s.remember(t)
	}
	s.stopUpdate(s.openUpdates()[0], timeout.Diagnostics)
	return true
}
