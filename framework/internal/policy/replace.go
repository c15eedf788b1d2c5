package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
	"github.com/substorm-dev/substorm/realis"
)

// batchWait is how long a replaced task waits for the others of its batch to end, so that they can share a job.
const batchWait = 5 * time.Second

// replaceTasks kills the next batch of each update.
func (s *step) replaceTasks() {
	if s.spec.IsReplacedWhole() || !s.mayReplace() {
		return
	}
	for _, u := range s.openUpdates() {
		if u.State != spec.UpdateProgressing {
			continue
		}
		// A task that is down already costs nothing to replace.
		batch := s.pick(u.tasks, s.tasksOf(u.tasks).Len(), u.isStaleAnd(phaseDown))
		batch = append(batch, s.pick(u.tasks, s.room(u), u.isStaleAnd(phaseUp))...)
		if len(batch) == 0 || !s.hasLookedAgain() {
			continue
		}
		for _, t := range batch {
			s.beginReplacing(t)
		}
	}
}

func (s *step) mayReplace() bool {
	return !s.attempt.StartTime.IsZero() && s.attempt.Finishing == nil && !s.deliberating && !s.shortOfShare
}

func (u update) isStaleAnd(p phase) func(standing) bool {
	return func(st standing) bool { return st.phase == p && u.isStale(st) }
}

// room returns how many tasks that are up may be killed. A batch waits for the whole of the
// one before it, since otherwise batches would fray into single tasks, each with a job of its own.
func (s *step) room(u update) int {
	if s.countFor(u, u.isProving) > 0 {
		return 0
	}
	if u.policy == nil {
		return 1 - s.countFor(u, func(st standing) bool { return st.restartPending && st.phase != phaseUp })
	}
	return *u.policy.MaxUnavailable - s.unavailable(u)
}

// isProving reports whether a task is a replacement that the update waits for.
func (u update) isProving(st standing) bool { return st.probation && !u.isStale(st) }

// unavailable counts the tasks that should be up and are not. One that has finished for good never will be again.
func (s *step) unavailable(u update) int {
	isAside := s.setsAside(u)
	return u.role.Tasks() - s.count(u.tasks, func(st standing) bool { return st.phase == phaseUp || st.phase == phaseFinished || isAside(st) })
}

// countFor counts the tasks that pass a test and concern an update.
func (s *step) countFor(u update, passes func(standing) bool) int {
	isAside := s.setsAside(u)
	return s.count(u.tasks, func(st standing) bool { return passes(st) && !isAside(st) })
}

// hasLookedAgain reports whether every job has been read since there was first something to replace.
// A poll that shows no change can hide a task that went down, so only then is the floor known.
func (s *step) hasLookedAgain() bool {
	since := &s.r.Ledger.ReplaceSince
	if since.IsZero() || since.After(s.Now) {
		*since = s.Now
	}
	looked := s.readUpTo(*since)
	s.waitsToReplace = s.waitsToReplace || !looked
	return looked
}

// beginReplacing has a task killed. It gets its outcome only once it is gone, since it may yet succeed.
func (s *step) beginReplacing(t task) {
	s.disown(t)
	t.Probation = nil
	s.setTaskState(t, spec.StateAttemptDeletionPending)
}

// finishReplacing lets the tasks that were killed for an update, and of which Aurora has nothing left, run again.
func (s *step) finishReplacing() {
	for t := range s.tasksThatAre(kindLeaving) {
		if s.mayBeActive(t) {
			continue
		}
		why := "an update replaced it"
		if t.RestartPending {
			why = "it was replaced on request"
		}
		s.setOutcome(t, outcomeOf(spec.CodeReplaced, why), s.Now)
		s.runAgain(t)
	}
}

// mayHaveSucceeded keeps a task that is being replaced from being written off unseen, and has its job read.
func (s *step) mayHaveSucceeded(job *record.Job, instance int) bool {
	if !s.isReplacingIn(job, []int{instance}) || slices.ContainsFunc(s.Reads, func(read Read) bool { return read.Job == job.Name }) {
		return false
	}
	s.readAt(job, s.Now)
	return true
}

// runAgain gives a task that has its outcome another attempt, which counts against nothing.
// If that is Aurora's own replacement, it has the old spec, and is replaced in its turn.
func (s *step) runAgain(t task) {
	t.RetryPolicyStatus.RetryTime, t.RetryPolicyStatus.LaunchFailures = s.Now, 0
	s.setTaskState(t, spec.StateAttemptCompleted)
	s.remember(t)
}

// runsAgainForFree tells such a task from one that has been granted a retry, which always has a wait.
func runsAgainForFree(t task) bool { return t.RetryPolicyStatus.RetryDelaySec == 0 }

// isRetryDue reports whether the wait for a task's next attempt is over. An update cuts it short, or holds the task back.
func (s *step) isRetryDue(t task) bool {
	u, open := s.updateOf(t.role)
	switch st := standingOf(t.TaskStatus); {
	case open && u.State == spec.UpdateProgressing && u.isStale(st):
		isLeaving := func(other standing) bool { return other.phase == phaseLeaving }
		return s.count(u.tasks, isLeaving) == 0 || s.due(t.TransitionTime.Add(batchWait))
	case open && st.failed:
		return false
	}
	return s.due(t.RetryPolicyStatus.RetryTime)
}

// isGangStale reports whether a gang is about to be replaced, so that nothing more should join it.
func (s *step) isGangStale() bool {
	return s.spec.IsReplacedWhole() && s.attempt.Finishing == nil && slices.ContainsFunc(s.openUpdates(), func(u update) bool {
		return u.State == spec.UpdateProgressing && s.count(u.tasks, u.isStale) > 0
	})
}

// byUpdate ends the attempt of a gang that is to be replaced, once it is known not to have ended by itself.
func (s *step) byUpdate() *spec.CompletionStatus {
	hasPartitioned := func(u update) bool { return s.count(u.tasks, standing.isPartitioned) > 0 }
	if !s.mayReplace() || !s.isGangStale() || slices.ContainsFunc(s.openUpdates(), hasPartitioned) || !s.hasLookedAgain() {
		return nil
	}
	return outcomeOf(spec.CodeReplaced, "an update or a restart replaced the whole gang")
}

// leavesWithGang reports whether a task is being killed only because its gang is replaced, and would be done if it succeeded first.
func (s *step) leavesWithGang(t task) bool {
	ending, role := s.attempt.CompletionStatus, s.spec.TaskRole(t.role)
	return ending != nil && ending.Code == spec.CodeReplaced && role != nil && s.endsWithSuccess(role) &&
		!t.DeletionPending && t.AttemptStatus.CompletionStatus.Code == spec.CodeAttemptCompleted
}

// keepsShare reports whether an ended attempt hands what it holds to the next, as a gang that is being replaced does.
func (s *step) keepsShare() bool {
	outcome := s.attempt.CompletionStatus
	return outcome != nil && outcome.Code == spec.CodeReplaced && !s.status.Queue.Preempting
}

// growth is what an update adds to the share of a TaskRole's tasks.
type growth struct {
	update
	each  spec.Share
	whole bool
}

// growthOf returns the zero value for a TaskRole that has no update under way.
func (s *step) growthOf(taskRole string) growth {
	u, open := s.updateOf(taskRole)
	if !open || !u.IsUnderWay() || s.attempt.CompletionStatus != nil {
		return growth{}
	}
	return growth{u, share.Of(s.taskOf(u.role, destination(u.UpdateStatus)).Resources), s.spec.IsReplacedWhole()}
}

// of returns what a task will reserve once the update has launched it, or nothing if it will not.
func (g growth) of(t task, toLaunch bool) spec.Share {
	if g.UpdateStatus == nil || t.Index >= g.role.Tasks() {
		return spec.Share{}
	}
	if st := standingOf(t.TaskStatus); toLaunch || g.isStale(st) || g.whole && st.isLive() {
		return g.each
	}
	return spec.Share{}
}

func (g growth) isAdmitted() bool { return g.UpdateStatus != nil && g.State == spec.UpdateProgressing }

// replacesTask ends the message of a kill that is for an update, so that a Record from an earlier backup does not take it for a failure.
const replacesTask = ", which replaces the task"

func (s *step) isReplacingIn(job *record.Job, instances []int) bool {
	return slices.ContainsFunc(instances, func(instance int) bool {
		t, found := s.taskIn(job, instance)
		return found && isLeaving(t.TaskStatus)
	})
}

func wasKilledForUpdate(t *realis.TaskState) bool {
	return t.Status != realis.StatusFinished && slices.ContainsFunc(t.Events, func(e realis.TaskEvent) bool {
		return e.Status == realis.StatusKilling && strings.Contains(e.Message, killPrefix) && strings.HasSuffix(e.Message, replacesTask)
	})
}

func (s *step) describeWait(u update) string {
	if u.State != spec.UpdateProgressing {
		return ""
	}
	leaving := s.count(u.tasks, func(st standing) bool { return st.phase == phaseLeaving })
	proving := s.countFor(u, u.isProving)
	partitioned := s.count(u.tasks, standing.isPartitioned)
	switch {
	case s.attempt.CompletionStatus != nil:
		return "the Framework attempt to end"
	case s.attempt.StartTime.IsZero():
		return "the Framework attempt to start"
	case leaving > 0:
		return textfmt.Count(leaving, "old task") + " to end"
	case partitioned > 0:
		return textfmt.Count(partitioned, "partitioned task") + " to come back or be written off"
	case proving > 0 && u.minReady() == 0:
		return textfmt.Count(proving, "replacement") + " to be healthy"
	case proving > 0:
		return fmt.Sprintf("%s to stay healthy for %d s", textfmt.Count(proving, "replacement"), *u.policy.MinReadySeconds)
	case u.policy != nil && !s.spec.IsReplacedWhole() && s.room(u) <= 0:
		return fmt.Sprintf("%s to come up, since maxUnavailable is %d", textfmt.Count(s.unavailable(u), "task"), *u.policy.MaxUnavailable)
	}
	return ""
}
