package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Wait is one thing that an object waits for.
type Wait struct {
	Reason Reason `json:"reason"`
	// Child is the namespace/name of what waits, if that is a descendant of the object. Trial is then its
	// number, and Stage the name of its stage, as outer/inner where Pipelines are nested.
	Child string `json:"child,omitempty"`
	Stage string `json:"stage,omitempty"`
	Trial int    `json:"trial,omitempty"`
	// TaskRole is empty where the whole object waits.
	TaskRole string `json:"taskRole,omitempty"`
	// Tasks is how many tasks wait alike. Index and Host are those of the first of them, or of the next to be retried.
	Tasks int    `json:"tasks,omitempty"`
	Index *int   `json:"index,omitempty"`
	Host  string `json:"host,omitempty"`
	// Detail is what is short or in the way, such as the scheduler's "Insufficient: CPU".
	Detail string `json:"detail,omitempty"`
	// Until is when the wait ends at the latest, if that is known.
	Until time.Time `json:"until,omitzero"`
	// Message says all of it in one line. Its wording may change.
	Message string `json:"message"`
}

// Reason is the kind of a Wait. A Reason never changes its spelling, but more may be added.
type Reason string

// The reasons for which a whole object or a TaskRole waits.
const (
	ReasonNoController Reason = "NoController" // nothing drives it
	ReasonPaused       Reason = "Paused"       // its controller cannot act
	ReasonHeld         Reason = "Held"         // its executionType is Create
	ReasonSuspended    Reason = "Suspended"    // it has yet to be resumed
	ReasonNoTasks      Reason = "NoTasks"      // it has been scaled to nothing
	ReasonRetry        Reason = "Retry"        // the next Framework attempt is not due yet
	ReasonQueued       Reason = "Queued"       // its queue has not admitted it, or its growth
	ReasonQueueRefuses Reason = "QueueRefuses" // its queue will not give what it asks for
	ReasonPreempted    Reason = "Preempted"    // it is giving its share back to its queue
	ReasonBarrier      Reason = "Barrier"      // some of its gang have not been placed
	ReasonDependency   Reason = "Dependency"   // the TaskRole depends on others
	ReasonParallelism  Reason = "Parallelism"  // the TaskRole's parallelism is 0
	ReasonFinishing    Reason = "Finishing"    // the last tasks or trials are being given time to end
	ReasonFiring       Reason = "Firing"       // a Schedule's firing waits for the child of an earlier one
	ReasonMetrics      Reason = "Metrics"      // it is complete, and its metrics are still being read
)

// The reasons for which tasks wait.
const (
	ReasonTaskSent        Reason = "TaskSent"        // the scheduler does not show them yet
	ReasonTaskNotPlaced   Reason = "TaskNotPlaced"   // the scheduler has found them no agent
	ReasonTaskStarting    Reason = "TaskStarting"    // they have an agent, and are not running yet
	ReasonTaskPartitioned Reason = "TaskPartitioned" // their agent is out of reach
	ReasonTaskReport      Reason = "TaskReport"      // they have failed, and the cause is being read or classified
	ReasonTaskKilling     Reason = "TaskKilling"     // they are being killed
	ReasonTaskRetry       Reason = "TaskRetry"       // their next attempts are not due yet
	ReasonTaskHeld        Reason = "TaskHeld"        // they have failed in an update, and stay down until it goes on or is undone
	ReasonTaskOther       Reason = "TaskOther"       // they wait for more reasons than are listed for one TaskRole
)

// WaitsOf returns all that an object waits for. A step of a task that is usually quick is left out for its first few seconds.
func WaitsOf(object spec.Object, in Input) []Wait {
	if object.Finished() {
		return metricsWaits(in.Metrics)
	}
	return slices.Concat(commonWaits(object), tellerOf(object).waits(in))
}

func (t frameworkTeller) waits(in Input) []Wait {
	return slices.Concat(attemptWaits(t.Framework, in.Now), queueWaits(t.Framework), roleWaits(t.Framework, in))
}

// commonWaits are those that an unfinished object of any kind can have.
func commonWaits(object spec.Object) (waits []Wait) {
	overview := object.Overview()
	if overview.Controller == "" {
		waits = append(waits, Wait{Reason: ReasonNoController, Message: "no live controller drives it, so its status may be old and nothing is started, retried or stopped"})
	}
	if paused := overview.Paused; paused != "" {
		waits = append(waits, Wait{Reason: ReasonPaused, Detail: paused, Message: "paused until this passes: " + textfmt.OneLine(paused)})
	}
	if PhaseOf(object) == Held {
		waits = append(waits, Wait{Reason: ReasonHeld, Message: "held by executionType Create"})
	}
	return waits
}

func attemptWaits(f *spec.Framework, now time.Time) []Wait {
	switch PhaseOf(f) {
	case Suspended:
		return []Wait{{Reason: ReasonSuspended, Message: "suspended"}}
	case Pending, Running:
		if !slices.ContainsFunc(f.Spec.TaskRoles, func(r spec.TaskRole) bool { return r.Tasks() > 0 }) {
			return []Wait{{Reason: ReasonNoTasks, Message: "it has no tasks"}}
		}
	case Retrying:
		due := f.Status.RetryPolicyStatus.RetryTime
		message := fmt.Sprintf("Framework attempt %d starts %s", f.Status.AttemptStatus.ID+1, whenDue(due, now))
		return []Wait{{Reason: ReasonRetry, Until: due, Message: message}}
	}
	return nil
}

func queueWaits(f *spec.Framework) []Wait {
	q := f.Status.Queue
	var w Wait
	switch {
	case q == nil:
		return nil
	case q.Preempting:
		w = Wait{Reason: ReasonPreempted, Detail: q.PreemptionReason, Message: "preempted, and will wait its turn again: "}
	case q.Rejection != "":
		w = Wait{Reason: ReasonQueueRefuses, Detail: q.Rejection, Message: "its queue refuses what it asks for: "}
	case q.Position > 0:
		w = Wait{Reason: ReasonQueued, Detail: q.WaitsFor, Message: fmt.Sprintf("number %d in queue %s: ", q.Position, q.Name)}
	case f.Status.State == spec.StateQueued && f.Status.Paused == "":
		w = Wait{Reason: ReasonQueued, Message: "waits for admission by queue " + cmp.Or(q.Name, f.Spec.Queue, "placement")}
	default:
		return nil
	}
	w.Message += textfmt.Shorten(w.Detail)
	return []Wait{w}
}

// roleWaits are the waits of TaskRoles for each other, and those of their tasks.
func roleWaits(f *spec.Framework, in Input) (waits []Wait) {
	attempt, tasks := &f.Status.AttemptStatus, in.Tasks
	if tasks == nil {
		tasks = NewTracker(f)
	}
	undecided := attempt.CompletionStatus == nil
	if undecided {
		waits = slices.Concat(finishingWaits(f, in.Now), barrierWaits(attempt.Barrier, in.Now))
	}
	for i := range attempt.TaskRoleStatuses {
		role := &attempt.TaskRoleStatuses[i]
		if undecided && len(role.WaitingFor) > 0 {
			needs := dependenciesText(role.WaitingFor)
			waits = append(waits, Wait{Reason: ReasonDependency, TaskRole: role.Name, Detail: needs, Message: role.Name + " waits for " + needs})
		}
		waits = append(waits, parallelismWaits(f.Spec.TaskRole(role.Name), role)...)
		waits = append(waits, tasks.waitsOf(role.Name, in.Now)...)
	}
	return waits
}

// finishingWaits tells of the wait for the tasks that outlive a deciding success.
func finishingWaits(f *spec.Framework, now time.Time) []Wait {
	attempt := &f.Status.AttemptStatus
	if attempt.Finishing == nil {
		return nil
	}
	var awaited []string
	for _, role := range f.Spec.TaskRoles {
		status := attempt.TaskRole(role.Name)
		after := cmp.Or(role.FrameworkAttemptCompletionPolicy.AfterSuccess, spec.AfterSuccessStop)
		if status != nil && after != spec.AfterSuccessStop && status.Counts.Pending+status.Counts.Running+status.Counts.Retrying > 0 {
			awaited = append(awaited, role.Name)
		}
	}
	if len(awaited) == 0 {
		return nil
	}
	by, deadline, roles := attempt.Finishing.Trigger, attempt.Finishing.Deadline, strings.Join(awaited, " and ")
	message := fmt.Sprintf("%s has succeeded; the tasks of %s have until %s to finish (runPolicy.finishTimeoutSeconds, %d)",
		textfmt.TaskName(by.TaskRoleName, by.TaskIndex), roles, clock(deadline, now), f.Spec.RunPolicy.FinishTimeout())
	return []Wait{{Reason: ReasonFinishing, Detail: roles, Until: deadline, Message: message}}
}

func barrierWaits(b *spec.BarrierStatus, now time.Time) []Wait {
	if b == nil || b.Missing == 0 {
		return nil
	}
	missing := textfmt.Count(b.Missing, "more task")
	message := "the barrier waits for " + missing + " to be placed"
	if !b.Deadline.IsZero() {
		message += ", and gives up at " + clock(b.Deadline, now)
	}
	return []Wait{{Reason: ReasonBarrier, Detail: missing, Until: b.Deadline, Message: message}}
}

func metricsWaits(m *spec.MetricsStatus) []Wait {
	switch {
	case m == nil || m.State != spec.MetricsCollecting:
		return nil
	case m.Message == "":
		return []Wait{{Reason: ReasonMetrics, Message: "reading the last of its metrics"}}
	}
	return []Wait{{Reason: ReasonMetrics, Detail: m.Message, Message: "its metrics are not in yet: " + textfmt.OneLine(m.Message)}}
}

func dependenciesText(dependencies []spec.Dependency) string {
	var parts []string
	for _, d := range dependencies {
		if d.State == spec.DependencyRunning {
			parts = append(parts, d.Role+" to run")
		} else {
			parts = append(parts, d.Role+" to succeed")
		}
	}
	return strings.Join(parts, " and ")
}

func whenDue(at, now time.Time) string {
	if !at.After(now) {
		return "as soon as the last attempt is gone"
	}
	return fmt.Sprintf("in %s, at %s", textfmt.Span(at.Sub(now)), clock(at, now))
}

func clock(at, now time.Time) string { return at.In(now.Location()).Format(time.TimeOnly) }
