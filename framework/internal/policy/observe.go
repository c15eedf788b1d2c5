package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// replacementWait is how long a granted retry waits to see the replacement that
// Aurora is expected to make. A read can come between the loss and the replacement,
// and somebody may have killed the replacement while it was pending, which leaves no trace.
const replacementWait = 10 * time.Second

// lineage is every task that Aurora still has of one instance.
type lineage []*realis.TaskState

func (s *step) observe(read Read) {
	job := s.jobs[read.Job]
	if job == nil {
		return
	}
	s.readBegun = read.Begun
	instances := make([]lineage, len(job.Instances))
	for i := range read.Tasks {
		t := &read.Tasks[i]
		if t.Instance < 0 || t.Instance >= maxInstances {
			continue
		}
		for len(instances) <= t.Instance { // somebody has added instances
			instances = append(instances, nil)
		}
		instances[t.Instance] = append(instances[t.Instance], t)
	}
	if !s.settle(job, instances[:len(job.Instances)], &read) {
		s.readAgain(job)
		return
	}
	job.Instances += strings.Repeat(string(record.Clear), len(instances)-len(job.Instances))
	for i, seen := range instances {
		t, found := s.taskIn(job, i)
		switch {
		case found && job.Instances[i] == record.Owned:
			s.follow(job, t, seen)
		case found && isDying(t.State):
			s.followDying(t, seen)
		}
		s.sweep(job, i, seen)
	}
}

// follow brings a task up to date with the instance that it owns: through the end of
// its Aurora task, and on through each replacement that the retry policy lets it adopt.
func (s *step) follow(job *record.Job, t task, seen lineage) {
	instance := t.AttemptStatus.AuroraInstance
	for {
		if t.State == spec.StateAttemptCompleted && !s.adopt(t, seen) {
			if s.lastedUntil(t.TransitionTime.Add(replacementWait)) {
				break
			}
			s.readAgain(job)
			return
		}
		ended, replaced := s.track(job, t, seen)
		if !ended {
			return
		}
		if t.State == spec.StateCompleted || !replaced || job.Instances[instance] != record.Owned {
			break
		}
	}
	s.setInstance(job, instance, record.Doomed)
}

// lastedUntil reports whether what a read shows was still so at a time. The clock alone
// does not tell: the read may be from before a slow reply, or a pause of the controller.
func (s *step) lastedUntil(at time.Time) bool { return s.due(at) && !s.readBegun.Before(at) }

// adopt takes Aurora's replacement, if it is there, as the retry that a task has been granted.
func (s *step) adopt(t task, seen lineage) bool {
	was := t.AttemptStatus
	next := seen.successor(&was)
	if next == nil || s.exceedsBackoffLimit(s.status.RestartCount) || s.isDrained(t.role) {
		return false
	}
	s.beginRetry(t)
	t.assign(s.jobs[was.AuroraJob], was.AuroraInstance)
	t.AttemptStatus.AuroraTaskID, t.AttemptStatus.StartTime = next.ID, was.StartTime
	s.setTaskState(t, spec.StateAttemptCreationRequested) // A task that stayed pending would be given another instance.
	return true
}

// track updates a task from its attempt's own Aurora task. It reports whether the
// attempt has ended, and if so whether Aurora has replaced it or is about to.
func (s *step) track(job *record.Job, t task, seen lineage) (ended, replaced bool) {
	current := s.identify(t, seen)
	if current == nil {
		replaced = seen.successor(&t.AttemptStatus) != nil
		s.completeDisrupted(t, vanished(&t.AttemptStatus, replaced), s.Now)
		return true, replaced
	}
	s.copyDetails(t, current)
	if job.FoundFor != nil {
		s.backdate(current)
	}
	if s.noteLostEnding(current) {
		return false, false
	}
	if wasKilledForUpdate(current) {
		s.beginReplacing(t)
		return false, false
	}
	var writeOff time.Time
	if current.Status == realis.StatusPartitioned && job.WriteOffSeconds != nil {
		writeOff = lastEvent(current).Time.Add(seconds(*job.WriteOffSeconds))
	}
	if !t.AttemptStatus.WriteOffTime.Equal(writeOff) {
		t.AttemptStatus.WriteOffTime = writeOff
		s.touch(t)
	}
	switch {
	case s.awaitsFinding(job, t, current), s.awaitsAnswer(job, t, current):
		if t.State != spec.StateAttemptRunning {
			s.setTaskState(t, spec.StateAttemptPreparing)
		}
		return false, false
	case current.Status.Terminal():
		outcome, at := classify(current, s.Findings[current.ID], subject{t.role, job.Each, s.spec})
		applyAnswer(outcome, s.Findings[current.ID].Answer)
		if outcome.Exit != nil && s.weighsExits() {
			t.AttemptStatus.ExitTime = at
		}
		if !s.isGang() {
			// Only a gang orders its failures by their exits. Others go by the order in which Aurora heard, as a controller that watched would.
			at = lastEvent(current).Time
		}
		s.completeTask(t, outcome, at)
		return true, getsReplaced(current)
	case !writeOff.IsZero():
		if s.lastedUntil(writeOff) {
			s.completeDisrupted(t, outcomeOf(spec.CodeLost, "its agent was unreachable for longer than podGracefulDeletionTimeoutSec"), s.Now)
			return true, false
		}
		s.readAt(job, writeOff)
	}
	if t.AttemptStatus.RunTime.IsZero() {
		s.setTaskState(t, spec.StateAttemptPreparing)
	} else {
		s.setTaskState(t, spec.StateAttemptRunning)
	}
	return false, false
}

// identify returns the Aurora task of a task's attempt, or nil if there is no record of it.
func (s *step) identify(t task, seen lineage) *realis.TaskState {
	a := &t.AttemptStatus
	if a.AuroraTaskID == "" {
		first := seen.earliest(func(other *realis.TaskState) bool { return seen.find(other.AncestorID) == nil })
		if first == nil {
			return nil
		}
		a.AuroraTaskID = first.ID
		if first.AncestorID != "" { // the original has been replaced and pruned, all unseen
			a.AuroraTaskID = first.AncestorID
		}
		s.touch(t)
	}
	return seen.find(a.AuroraTaskID)
}

func vanished(a *spec.TaskAttemptStatus, replaced bool) *spec.CompletionStatus {
	if replaced {
		return outcomeOf(spec.CodeLost, "Aurora replaced it, and has pruned the record that says why")
	}
	last := "it was never seen"
	if a.AuroraStatus != "" {
		last = "it was last seen " + a.AuroraStatus
	}
	return outcomeOf(spec.CodeVanished, fmt.Sprintf(
		"its outcome is unknown: %s, and Aurora has pruned its record or it was killed before it was placed", last))
}

func (s *step) copyDetails(t task, current *realis.TaskState) {
	a := &t.AttemptStatus
	status, started, ran := string(current.Status), createdAt(current), ranAt(current)
	if a.AuroraStatus == status && a.Host == current.Host && a.RunTime.Equal(ran) {
		return
	}
	a.AuroraStatus, a.Host, a.RunTime, a.PendingReason, a.Activity = status, current.Host, ran, "", ""
	if !started.IsZero() {
		a.StartTime = started
	}
	if len(current.Ports) > 0 {
		a.Ports = make(map[string]int, len(current.Ports))
		for _, port := range current.Ports {
			a.Ports[port.Name] = port.Number
		}
	}
	if s.attempt.RunTime.IsZero() {
		s.attempt.RunTime = ran
	}
	s.touch(t)
}

// followDying keeps the details of a cancelled task current, so that its logs can be found.
// One that succeeds as it is being replaced keeps its success.
func (s *step) followDying(t task, seen lineage) {
	if current := s.identify(t, seen); current != nil {
		s.copyDetails(t, current)
		if current.Status == realis.StatusKilling {
			s.setTaskState(t, spec.StateAttemptDeleting)
		}
	}
	finished, alone := seen.success(), isLeaving(t.TaskStatus)
	if finished == nil || !alone && !s.leavesWithGang(t) {
		return
	}
	t.AttemptStatus.AuroraTaskID = finished.ID
	s.copyDetails(t, finished)
	if success, at := outcomeOf(spec.CodeSucceeded, ""), lastEvent(finished).Time; alone {
		s.completeTask(t, success, at)
	} else {
		s.setOutcome(t, success, at)
	}
}

func (s *step) notePendingReasons() {
	if s.PendingReasons == nil {
		return
	}
	for t := range s.copiesThatAre(kindStarting) {
		a := &t.AttemptStatus
		if t.State != spec.StateAttemptPreparing || a.AuroraStatus != string(realis.StatusPending) {
			continue
		}
		reason, found := s.PendingReasons[a.AuroraTaskID]
		if reason == "" {
			reason = "no agent has offered resources"
		}
		if found && a.PendingReason != reason {
			s.open(t.role, t.Index).AttemptStatus.PendingReason = reason
			s.touch(t)
		}
	}
}

func createdAt(t *realis.TaskState) time.Time {
	if len(t.Events) == 0 {
		return time.Time{}
	}
	return t.Events[0].Time
}

// ranAt returns when a task began to run. A short one can end without having been RUNNING.
func ranAt(t *realis.TaskState) (at time.Time) {
	for _, event := range t.Events {
		if event.Status == realis.StatusRunning {
			return event.Time
		}
		if event.Status == realis.StatusStarting && (t.Status == realis.StatusFinished || t.Status == realis.StatusFailed) {
			at = event.Time
		}
	}
	return at
}

func (l lineage) find(id string) *realis.TaskState {
	return l.earliest(func(t *realis.TaskState) bool { return t.ID == id })
}

// earliest returns the oldest task that passes a test, or nil. One with no events yet is the newest.
func (l lineage) earliest(passes func(*realis.TaskState) bool) (first *realis.TaskState) {
	for _, t := range l {
		if passes(t) && (first == nil || len(first.Events) == 0 || len(t.Events) > 0 && createdAt(t).Before(createdAt(first))) {
			first = t
		}
	}
	return first
}

func (l lineage) child(id string) *realis.TaskState {
	if id == "" {
		return nil
	}
	return l.earliest(func(t *realis.TaskState) bool { return t.AncestorID == id })
}

// successor returns the replacement of an attempt's Aurora task, or, if that has
// been pruned in its turn, the first that is left of those that came after.
func (l lineage) successor(a *spec.TaskAttemptStatus) *realis.TaskState {
	if next := l.child(a.AuroraTaskID); next != nil {
		return next
	}
	return l.earliest(func(t *realis.TaskState) bool {
		return t.AncestorID != "" && t.ID != a.AuroraTaskID && l.find(t.AncestorID) == nil &&
			(!t.Status.Terminal() || createdAt(t).After(a.StartTime))
	})
}

func (l lineage) active() *realis.TaskState {
	return l.earliest(func(t *realis.TaskState) bool { return !t.Status.Terminal() })
}

// success returns the task that has ended the lineage by succeeding, or nil.
func (l lineage) success() *realis.TaskState {
	return l.earliest(func(t *realis.TaskState) bool { return t.Status == realis.StatusFinished })
}

// finished reports whether the lineage has come to an end that Aurora will not continue.
func (l lineage) finished() bool {
	return len(l) > 0 && !slices.ContainsFunc(l, func(t *realis.TaskState) bool {
		return !t.Status.Terminal() || getsReplaced(t) && l.child(t.ID) == nil
	})
}
