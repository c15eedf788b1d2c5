package admission

import (
	"cmp"
	"maps"

	"github.com/substorm-dev/substorm/framework/internal/queueing"
	"github.com/substorm-dev/substorm/framework/internal/queuelabel"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
)

// WorkID names a Framework to the queues.
func WorkID(key, uid string) string { return key + "@" + uid }

func idOf(f *spec.Framework) string { return WorkID(f.Key(), f.Metadata.UID) }

// Work describes a Framework to the queues.
func Work(f *spec.Framework, want spec.Share) queueing.Work {
	tags := map[string]string{}
	maps.Copy(tags, f.Metadata.Labels)
	tags["namespace"] = f.Metadata.Namespace
	return queueing.Work{
		ID: idOf(f), User: f.Metadata.User, Groups: f.Metadata.Groups, Confined: len(f.Metadata.Roles) > 0, Tags: tags,
		Queue:      cmp.Or(f.Spec.Queue, queuelabel.Find(&f.Metadata)),
		AuroraRole: f.Spec.Aurora.Role, Priority: f.Spec.Priority, SubmitTime: f.Metadata.CreationTimestamp,
		Want: want.Amount, Tasks: want.Tasks,
	}
}

// IsNeeded reports whether a Framework cannot go on without a decision of the queues.
func IsNeeded(f *spec.Framework) bool {
	q := f.Status.Queue
	if q == nil {
		return f.Spec.Queue != ""
	}
	return q.Name == "" || !share.Fits(q.Wants, q.Holds)
}

// Events returns what has happened to a Framework since it had the status was. They have no Time yet.
// news is what its last step took in, and ended lists the attempts that this step has ended.
func Events(f *spec.Framework, was *spec.QueueStatus, news News, ended []spec.FrameworkAttemptStatus) (events []spec.QueueEvent) {
	q := f.Status.Queue
	add := func(kind spec.QueueEventType, reason string) {
		events = append(events, spec.QueueEvent{Type: kind, Framework: idOf(f), Queue: q.Name, Reason: reason})
	}
	if q.Name != was.Name && q.Rejection == "" {
		add(spec.QueueAccepted, "it was placed in "+q.Name)
	}
	if q.Rejection != was.Rejection && q.Rejection != "" {
		add(spec.QueueRejected, q.Rejection)
	}
	if !share.Fits(q.Holds, was.Holds) {
		add(spec.QueueAdmitted, news.grantReason)
	}
	if q.Preemptions > was.Preemptions {
		add(spec.QueuePreempted, q.PreemptionReason)
	}
	if share.Empty(q.Holds) && !share.Empty(was.Holds) {
		reason := "it has no tasks"
		if len(ended) > 0 {
			reason = "its attempt ended: " + ended[0].CompletionStatus.Phrase
		}
		add(spec.QueueReleased, reason)
	}
	return events
}
