package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// An attempt is finishing from the success of its deciding tasks until it has its outcome. It first waits for
// news of failures that came before that success, then stops the servers, and waits for the tasks that end by themselves.

const (
	// newsDelay is how long after a process has failed Aurora may hear of it.
	newsDelay = 3 * time.Second
	// namedTasks is how many tasks the diagnostics of a success name in a list.
	namedTasks = 5
)

// weighsExits reports whether a deciding success is compared with the other tasks by the true times of their
// ends. With only FrameworkController's own fields it wins at once over all that Aurora has yet to hear of.
func (s *step) weighsExits() bool {
	decided, weighed := false, s.isGang()
	for i := range s.spec.TaskRoles {
		policy := &s.spec.TaskRoles[i].FrameworkAttemptCompletionPolicy
		decided = decided || policy.Decides()
		weighed = weighed || policy.SucceedsWith != "" || policy.AfterSuccess != ""
	}
	return decided && weighed
}

// afterSuccess returns what becomes of a task that outlives the deciding success. Where any tasks
// of a TaskRole may decide, task 0 is the one that the others follow, and so does not die of their leaving.
func (s *step) afterSuccess(t task) spec.AfterSuccess {
	role := s.spec.TaskRole(t.role)
	if role == nil {
		return spec.AfterSuccessStop
	}
	policy := &role.FrameworkAttemptCompletionPolicy
	if policy.AfterSuccess == spec.AfterSuccessAwaitPeer && t.Index == 0 && policy.Decides() {
		return spec.AfterSuccessAwait
	}
	return cmp.Or(policy.AfterSuccess, spec.AfterSuccessStop)
}

// isAwaited reports whether a finishing attempt waits for an unfinished task. A peer that is not there yet has nobody left to join.
func (s *step) isAwaited(t task) bool {
	switch outcome := t.AttemptStatus.CompletionStatus; s.afterSuccess(t) {
	case spec.AfterSuccessAwait:
		return !outcome.Succeeded()
	case spec.AfterSuccessAwaitPeer:
		return outcome == nil && t.AttemptStatus.Host != ""
	}
	return false
}

func (s *step) unfinished() []task {
	return slices.Collect(s.tasksThatAre(kindUnlaunched, kindStarting, kindRunning, kindLeaving, kindRetrying))
}

// noteDecidingSuccess begins the finishing, and keeps what is no longer wanted from being launched.
func (s *step) noteDecidingSuccess() {
	f := s.attempt.Finishing
	if f == nil {
		f = s.decidingSuccess()
		if f == nil {
			return
		}
	}
	finishing := *f // others may share the old one
	finishing.Deadline = finishing.StartTime.Add(s.finishTimeout())
	s.attempt.Finishing = &finishing
	for _, t := range slices.Collect(s.tasksThatAre(kindUnlaunched, kindRetrying)) {
		if !s.isAwaited(t) {
			s.release(t)
		}
	}
}

func (s *step) decidingSuccess() *spec.FinishingStatus {
	if !s.weighsExits() {
		return nil
	}
	var v *verdict
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		v = earlier(v, s.bySuccesses(role))
	}
	if v == nil {
		return nil
	}
	if v.at.After(s.Now) { // the scheduler's clock is ahead
		v.at = s.Now
	}
	if s.isDecidedByInheritance(v.outcome.Trigger) {
		v.at = s.attempt.StartTime
	}
	return &spec.FinishingStatus{Trigger: *v.outcome.Trigger, StartTime: v.at}
}

func (s *step) release(t task) {
	s.cancelTask(t, outcomeOf(spec.CodeAttemptCompleted, "it was no longer needed once "+s.decider()+" had succeeded"))
}

// decider names the task whose success began the finishing.
func (s *step) decider() string {
	t := s.attempt.Finishing.Trigger
	return fmt.Sprintf("%s[%d]", t.TaskRoleName, t.TaskIndex)
}

// byFinishing returns the outcome of a finishing attempt in which no failure counts, or nil while it waits.
func (s *step) byFinishing() *verdict {
	f := s.attempt.Finishing
	var awaited, others []task
	for _, t := range s.unfinished() {
		if s.isAwaited(t) {
			awaited = append(awaited, t)
		} else {
			others = append(others, t)
		}
	}
	stopping := s.waitForLate(others, f.StartTime)
	heard := f.StartTime.Add(newsDelay + stopping)
	if len(awaited)+len(others) > 0 && !s.stopWanted() && (!s.due(heard) || !s.readUpTo(heard)) {
		s.deliberating = len(awaited) == 0 // then only bad news can keep it from its success
		return nil
	}
	if len(awaited) == 0 {
		return &verdict{s.finishedOutcome(nil), s.lastAwaitedEnd()}
	}
	for _, t := range others {
		f.StopTime = cmp.Or(f.StopTime, s.Now)
		s.release(t)
	}
	if !s.due(f.Deadline) || !s.readUpTo(f.Deadline) || s.awaitsLate(awaited, f.Deadline) {
		return nil
	}
	if i := slices.IndexFunc(awaited, s.isMakingUpForAFailure); i >= 0 {
		message := fmt.Sprintf("%v had failed, and its retry had not succeeded %s", awaited[i], s.describeTimeout())
		outcome := outcomeOf(spec.CodeCutOff, message)
		outcome.Trigger = &spec.Trigger{Message: message, TaskRoleName: awaited[i].role, TaskIndex: awaited[i].Index}
		return &verdict{outcome, f.Deadline}
	}
	return &verdict{s.finishedOutcome(awaited), f.Deadline}
}

// isMakingUpForAFailure reports whether a task that must succeed waits for a retry, or is one that began after the deciding success.
func (s *step) isMakingUpForAFailure(t task) bool {
	a := &t.AttemptStatus
	isLate := a.StartTime.IsZero() || a.StartTime.After(s.attempt.Finishing.StartTime)
	isRetry := a.ID > 0 && isLate || s.isDecidedByInheritance(&s.attempt.Finishing.Trigger)
	return s.afterSuccess(t) == spec.AfterSuccessAwait && (t.State == spec.StateAttemptCompleted || isRetry)
}

func (s *step) lastAwaitedEnd() time.Time {
	end := s.attempt.Finishing.StartTime
	for t := range s.copiesThatAre(kindSucceeded, kindFailed) {
		if s.afterSuccess(t) != spec.AfterSuccessStop {
			end = latest(end, t.AttemptStatus.CompletionTime)
		}
	}
	return end
}

// finishedOutcome is a success whose diagnostics tell all that did not go well.
func (s *step) finishedOutcome(cutOff []task) *spec.CompletionStatus {
	var notes []string
	if len(cutOff) > 0 {
		notes = append(notes, fmt.Sprintf("%s had not finished %s, and had to be cut off", listTasks(cutOff), s.describeTimeout()))
	}
	if forgiven := slices.Collect(s.tasksThatAre(kindForgiven)); len(forgiven) > 0 {
		notes = append(notes, fmt.Sprintf("%s failed as the work of %s ended, which does not count", listTasks(forgiven), s.decider()))
	}
	outcome := outcomeOf(spec.CodeSucceeded, strings.Join(notes, "; "))
	outcome.Trigger = new(s.attempt.Finishing.Trigger)
	return outcome
}

func (s *step) describeTimeout() string {
	return fmt.Sprintf("%d s after the success of %s (runPolicy.finishTimeoutSeconds)", s.spec.RunPolicy.FinishTimeout(), s.decider())
}

func listTasks(tasks []task) string {
	var names []string
	for _, t := range tasks[:min(len(tasks), namedTasks)] {
		names = append(names, t.String())
	}
	if more := len(tasks) - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}

// cutOff ends the tasks that a finishing attempt has waited for in vain.
func (s *step) cutOff() {
	if s.attempt.Finishing == nil {
		return
	}
	outcome := outcomeOf(spec.CodeCutOff, "it had not finished "+s.describeTimeout())
	for _, t := range s.unfinished() {
		if s.isAwaited(t) {
			s.cancelTask(t, outcome)
		}
	}
}
