package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

const (
	// slowStep is how long a step that is usually quick takes before it is worth a word.
	slowStep = 3 * time.Second
	// maxWaits bounds the waits that are listed for the tasks of one TaskRole.
	maxWaits = 5
)

// Tracker remembers which of a Framework's tasks wait, for a program that follows the Framework's events
// and keeps only its summary. A task that runs or has ended costs it nothing. It is not safe for concurrent use.
type Tracker struct {
	attempt int
	// waiting is keyed by TaskRole and then by index.
	waiting map[string]map[int]waitingTask
}

type waitingTask struct {
	cause unique.Handle[cause]
	host  unique.Handle[string]
	// since is set for a step that is usually quick.
	since time.Time
	retry *pendingRetry
}

// cause is what the tasks that wait alike have in common.
type cause struct {
	reason       Reason
	detail, text string
	writeOff     time.Time
}

type pendingRetry struct {
	at    time.Time
	after unique.Handle[string]
}

// NewTracker starts from a Framework that has at least its notable tasks, such as a watch's snapshot.
func NewTracker(f *spec.Framework) *Tracker {
	t := &Tracker{attempt: f.Status.AttemptStatus.ID, waiting: map[string]map[int]waitingTask{}}
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			t.note(role.Name, &role.TaskStatuses[i])
		}
	}
	return t
}

// Update takes in an event: the Framework's summary, and the task that the event is about, or nil.
func (t *Tracker) Update(summary *spec.Framework, task *spec.TaskAttempt) {
	attempt := &summary.Status.AttemptStatus
	if attempt.ID != t.attempt {
		t.attempt = attempt.ID
		clear(t.waiting)
	}
	if task == nil {
		t.dropRemoved(attempt)
	} else if task.FrameworkAttemptID == attempt.ID {
		t.note(task.TaskRoleName, &task.TaskStatus)
	}
}

// dropRemoved forgets the tasks that a Framework attempt no longer has.
func (t *Tracker) dropRemoved(attempt *spec.FrameworkAttemptStatus) {
	for name, tasks := range t.waiting {
		role := attempt.TaskRole(name)
		if role == nil || len(tasks) == 0 {
			delete(t.waiting, name)
			continue
		}
		n := role.Counts.Total()
		maps.DeleteFunc(tasks, func(index int, _ waitingTask) bool { return index >= n })
	}
}

func (t *Tracker) note(taskRole string, task *spec.TaskStatus) {
	why, usuallyQuick := whyTaskWaits(task)
	if why.reason == "" {
		delete(t.waiting[taskRole], task.Index)
		return
	}
	w := waitingTask{cause: unique.Make(why), host: unique.Make(task.AttemptStatus.Host)}
	if usuallyQuick {
		w.since = task.TransitionTime
	}
	if why.reason == ReasonTaskRetry {
		outcome := task.AttemptStatus.CompletionStatus
		after := textfmt.Shorten(outcome.CodeText())
		if hidden := HiddenCause(outcome); hidden != "" {
			after += ": " + hidden
		}
		w.retry = &pendingRetry{task.RetryPolicyStatus.RetryTime, unique.Make(after)}
	}
	if t.waiting[taskRole] == nil {
		t.waiting[taskRole] = map[int]waitingTask{}
	}
	t.waiting[taskRole][task.Index] = w
}

var dyingStates = []spec.State{spec.StateAttemptDeletionPending, spec.StateAttemptDeletionRequested, spec.StateAttemptDeleting}

// whyTaskWaits returns the zero cause for a task that runs, has ended, or waits with the rest of its TaskRole.
func whyTaskWaits(t *spec.TaskStatus) (why cause, usuallyQuick bool) {
	a := &t.AttemptStatus
	switch {
	case t.State == spec.StateCompleted, !t.Notable():
		return cause{}, false
	case t.Probation != nil && t.Probation.Failed:
		detail := textfmt.Shorten(a.CompletionStatus.CodeText())
		return cause{reason: ReasonTaskHeld, detail: detail, text: "failed with " + detail + " in an update, and stays down until that goes on or is undone"}, false
	case t.State == spec.StateAttemptCompleted && a.CompletionStatus.Code == spec.CodeReplaced:
		return cause{}, false
	case t.State == spec.StateAttemptCompleted:
		return cause{reason: ReasonTaskRetry}, false
	case a.AuroraStatus == "PARTITIONED" && a.CompletionStatus == nil:
		const text = "PARTITIONED: the agent is out of reach, and the task may still be running"
		return cause{reason: ReasonTaskPartitioned, text: text, writeOff: a.WriteOffTime.Truncate(time.Second).UTC()}, false
	case slices.Contains([]string{"FAILED", "LOST", "KILLED"}, a.AuroraStatus) && a.CompletionStatus == nil:
		return cause{reason: ReasonTaskReport, text: "failed; its report is being read from its sandbox, or the program is classifying it"}, true
	case a.Activity != "":
		return cause{reason: ReasonTaskStarting, detail: a.Activity, text: textfmt.Shorten(a.Activity)}, false
	case a.PendingReason != "":
		detail := textfmt.OneLine(a.PendingReason)
		return cause{reason: ReasonTaskNotPlaced, detail: detail, text: "not placed: " + detail}, false
	case a.CompletionStatus != nil, slices.Contains(dyingStates, t.State):
		return cause{reason: ReasonTaskKilling, text: "being killed, with a grace period"}, true
	case t.State == spec.StateAttemptCreationRequested:
		return cause{reason: ReasonTaskSent, text: "sent to the scheduler, which does not show it yet"}, true
	case t.State != spec.StateAttemptPreparing:
		return cause{}, false
	case a.Host == "":
		return cause{reason: ReasonTaskNotPlaced, text: "not placed (" + a.AuroraStatus + "); the scheduler has given no reason"}, true
	case !a.ArrivalTime.IsZero():
		const detail = "at the barrier, or waiting for its first health check"
		return cause{reason: ReasonTaskStarting, detail: detail, text: "starting: " + detail}, true
	}
	const detail = "getting its images and files, or waiting for its first health check"
	return cause{reason: ReasonTaskStarting, detail: detail, text: "starting: " + detail}, true
}

// waitGroup is the tasks of a TaskRole that wait alike.
type waitGroup struct {
	// first is the one with the lowest index, or the next to be retried.
	first       waitingTask
	index, size int
}

func (g *waitGroup) add(index int, w waitingTask) {
	order := cmp.Compare(index, g.index)
	if w.retry != nil && g.size > 0 {
		order = cmp.Or(w.retry.at.Compare(g.first.retry.at), order)
	}
	if g.size == 0 || order < 0 {
		g.first, g.index = w, index
	}
	g.size++
}

func (g *waitGroup) wait(taskRole string, now time.Time) Wait {
	why := g.first.cause.Value()
	w := Wait{Reason: why.reason, TaskRole: taskRole, Tasks: g.size, Index: new(g.index), Host: g.first.host.Value(), Detail: why.detail, Until: why.writeOff}
	switch {
	case why.reason == ReasonTaskRetry:
		w.Host, w.Detail, w.Until = "", g.first.retry.after.Value(), g.first.retry.at
		why.text = fmt.Sprintf("next retry %s, after %s", whenDue(w.Until, now), w.Detail)
	case why.reason == ReasonTaskPartitioned && w.Until.IsZero():
		why.text += "; it is awaited without limit, since podGracefulDeletionTimeoutSec is not set"
	case why.reason == ReasonTaskPartitioned:
		why.text += "; it is awaited until " + clock(w.Until, now) + ", and then counts as lost"
	}
	who := textfmt.TaskName(taskRole, g.index) + textfmt.OnHost(w.Host)
	if g.size > 1 {
		who += fmt.Sprintf(" and %d more", g.size-1)
	}
	w.Message = who + ": " + why.text
	return w
}

// waitsOf gathers a TaskRole's waiting tasks by cause, the most common first.
func (t *Tracker) waitsOf(taskRole string, now time.Time) (waits []Wait) {
	byCause, slowSince := map[unique.Handle[cause]]*waitGroup{}, now.Add(-slowStep)
	for index, w := range t.waiting[taskRole] {
		if !w.since.IsZero() && !w.since.Before(slowSince) {
			continue
		}
		if byCause[w.cause] == nil {
			byCause[w.cause] = &waitGroup{}
		}
		byCause[w.cause].add(index, w)
	}
	groups := slices.SortedFunc(maps.Values(byCause), func(a, b *waitGroup) int { return cmp.Or(b.size-a.size, a.index-b.index) })
	others := Wait{Reason: ReasonTaskOther, TaskRole: taskRole}
	for i, g := range groups {
		if i < maxWaits {
			waits = append(waits, g.wait(taskRole, now))
		} else {
			others.Tasks += g.size
		}
	}
	if others.Tasks > 0 {
		others.Message = taskRole + ": " + textfmt.Count(len(groups)-maxWaits, "more reason")
		waits = append(waits, others)
	}
	return waits
}
