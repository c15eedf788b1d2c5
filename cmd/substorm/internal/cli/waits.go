package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// slowStep is how long a step that is usually quick takes before it is worth a word.
	slowStep = 3 * time.Second
	// maxReasons bounds the reasons given for one task role.
	maxReasons = 5

	retrying = "waiting to retry"
)

// taskWaits has, by task role and index, the tasks that wait for something. It is all that
// is kept of a Framework's tasks while it is followed, so a running or ended one costs nothing.
type taskWaits map[string]map[int]taskWait

type taskWait struct {
	// why is in words that many tasks can share.
	why, host unique.Handle[string]
	// since is set for a step that is usually quick.
	since time.Time
	retry *pendingRetry
}

type pendingRetry struct {
	at    time.Time
	after unique.Handle[string]
}

// waitsOf goes through a whole Framework.
func waitsOf(f *framework.Framework) taskWaits {
	waits := taskWaits{}
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			waits.note(role.Name, &role.TaskStatuses[i])
		}
	}
	return waits
}

// note takes a task's latest status.
func (ws taskWaits) note(taskRole string, t *framework.TaskStatus) {
	why, usuallyQuick := whyTaskWaits(t)
	if why == "" {
		delete(ws[taskRole], t.Index)
		return
	}
	a := &t.AttemptStatus
	w := taskWait{why: unique.Make(why), host: unique.Make(a.Host)}
	if usuallyQuick {
		w.since = t.TransitionTime
	}
	if why == retrying {
		w.retry = &pendingRetry{t.RetryPolicyStatus.RetryTime, unique.Make(codeText(a.CompletionStatus) + causeText(a.CompletionStatus))}
	}
	if ws[taskRole] == nil {
		ws[taskRole] = map[int]taskWait{}
	}
	ws[taskRole][t.Index] = w
}

// keepWithin drops the tasks that a Framework attempt no longer has.
func (ws taskWaits) keepWithin(attempt *framework.FrameworkAttemptStatus) {
	for name, tasks := range ws {
		if role := attempt.TaskRole(name); role == nil || len(tasks) == 0 {
			delete(ws, name)
		} else {
			n := role.Counts.Total()
			maps.DeleteFunc(tasks, func(index int, _ taskWait) bool { return index >= n })
		}
	}
}

func whyTaskWaits(t *framework.TaskStatus) (why string, usuallyQuick bool) {
	a := &t.AttemptStatus
	switch state, aurora := t.State, realis.Status(a.AuroraStatus); {
	case state == framework.StateCompleted:
		return "", false
	case state == framework.StateAttemptCompleted:
		return retrying, false
	case aurora == realis.StatusPartitioned && a.CompletionStatus == nil:
		return "PARTITIONED: the agent is out of reach, and the task may still be running; " + partitionLimit(a.WriteOffTime), false
	case aurora == realis.StatusFailed && a.CompletionStatus == nil:
		return "failed; its report is being read from its sandbox", true
	case a.Activity != "":
		return shorten(a.Activity), false
	case a.PendingReason != "":
		return "not placed: " + oneLine(a.PendingReason), false
	case a.CompletionStatus != nil:
		return "being killed, with a grace period", true
	case state == framework.StateAttemptCreationRequested:
		return "sent to the scheduler, which does not show it yet", true
	case state == framework.StateAttemptPreparing && a.Host == "":
		return "not placed (" + a.AuroraStatus + "); the scheduler has given no reason", true
	case state == framework.StateAttemptPreparing && !a.ArrivalTime.IsZero():
		return "starting: at the barrier, or waiting for its first health check", true
	case state == framework.StateAttemptPreparing:
		return "starting: getting its images and files, or waiting for its first health check", true
	}
	return "", false
}

func partitionLimit(writeOff time.Time) string {
	if writeOff.IsZero() {
		return "it is awaited without limit, since podGracefulDeletionTimeoutSec is not set"
	}
	return "it is awaited until " + writeOff.Local().Format(time.TimeOnly) + ", and then counts as lost"
}

// waitGroup is the tasks of a task role that wait for the same reason.
type waitGroup struct {
	// taskWait and index are those of the first, or of the next to be retried.
	taskWait
	index, n int
}

func (g *waitGroup) add(index int, w taskWait) {
	order := cmp.Compare(index, g.index)
	if w.retry != nil && g.n > 0 {
		order = cmp.Or(w.retry.at.Compare(g.retry.at), order)
	}
	if g.n++; g.n == 1 || order < 0 {
		g.taskWait, g.index = w, index
	}
}

func (g *waitGroup) reason(taskRole string, now time.Time) reason {
	who := taskName(taskRole, g.index)
	if g.retry == nil {
		who += onHost(g.host.Value())
	}
	if g.n > 1 {
		who += fmt.Sprintf(" and %d more", g.n-1)
	}
	if g.retry != nil {
		return reason{text: fmt.Sprintf("%s: next retry %s, after %s", who, whenDue(g.retry.at, now), g.retry.after.Value())}
	}
	return reason{taskRole + " " + g.why.Value(), who + ": " + g.why.Value()}
}

// reasons gathers a task role's waiting tasks by reason, the most common first.
func (ws taskWaits) reasons(taskRole string, now time.Time) (reasons []reason) {
	byWhy, slowSince := map[unique.Handle[string]]*waitGroup{}, now.Add(-slowStep)
	for index, w := range ws[taskRole] {
		if !w.since.Before(slowSince) {
			continue
		}
		if byWhy[w.why] == nil {
			byWhy[w.why] = &waitGroup{}
		}
		byWhy[w.why].add(index, w)
	}
	groups := slices.SortedFunc(maps.Values(byWhy), func(a, b *waitGroup) int { return cmp.Or(b.n-a.n, a.index-b.index) })
	for _, g := range groups[:min(len(groups), maxReasons)] {
		reasons = append(reasons, g.reason(taskRole, now))
	}
	if len(groups) > maxReasons {
		reasons = append(reasons, reason{text: taskRole + ": " + count(len(groups)-maxReasons, "more reason")})
	}
	return reasons
}
