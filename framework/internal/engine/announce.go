package engine

import (
	"errors"
	"reflect"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// publication is what other processes can read of the queues. Its config is nil if there are none.
type publication struct {
	config *queue.Config
	root   queue.Status
}

// publish stores the queues if they have changed. An Engine that serves with no queues takes them down.
func (e *Engine) publish() {
	var next publication
	if l := e.ledger; l != nil {
		if e.hasPublished && l.publishedRevision == l.scheduler.Revision() {
			return
		}
		// Every Framework that ends brings a sync, and so would have all the lines written out.
		if due := l.published.Add(e.PollInterval / 2); e.hasPublished && e.Now().Before(due) && !e.Now().Before(l.published) {
			e.nextSync = sooner(e.nextSync, due)
			return
		}
		l.published, l.publishedRevision = e.Now(), l.scheduler.Revision()
		next = publication{e.Queues, l.scheduler.Status()}
	}
	if e.hasPublished && next.config == e.published.config && reflect.DeepEqual(next.root, e.published.root) {
		return
	}
	err := e.Session.PublishQueues(e.ctx, e.ClusterName, next.config, next.root)
	if !errors.Is(err, store.ErrClaimLost) { // which the next sync finds too
		e.noteStoreError(err)
	}
	e.published, e.hasPublished = next, err == nil
}

// announce reports how a stored step has changed a Framework's QueueStatus.
func (e *Engine) announce(d *driver, delta *record.Delta, now time.Time) {
	q, was := d.record.Framework.Status.Queue, d.announced
	if q == nil {
		return
	}
	d.announced = q
	emit := func(happened bool, kind spec.QueueEventType, reason string) {
		if !happened {
			return
		}
		d.log.Info("queue event", "event", kind, "queue", q.Name, "reason", reason)
		if e.QueueEvent != nil {
			e.QueueEvent(spec.QueueEvent{Type: kind, Time: now, Framework: WorkID(d.key, d.uid), Queue: q.Name, Reason: reason})
		}
	}
	emit(q.Name != was.Name && q.Rejection == "", spec.QueueAccepted, "it was placed in "+q.Name)
	emit(q.Rejection != was.Rejection && q.Rejection != "", spec.QueueRejected, q.Rejection)
	emit(!share.Fits(q.Holds, was.Holds), spec.QueueAdmitted, d.admission)
	emit(q.Preemptions > was.Preemptions, spec.QueuePreempted, q.PreemptionReason)
	released := "it has no tasks"
	if ended := delta.Ended.Attempts; len(ended) > 0 {
		released = "its attempt ended: " + ended[0].CompletionStatus.Phrase
	}
	emit(share.Empty(q.Holds) && !share.Empty(was.Holds), spec.QueueReleased, released)
}

// lackOfQueues says why this Engine cannot give a Framework what it waits for, if that is so.
func (e *Engine) lackOfQueues(d *driver) string {
	f := &d.record.Framework
	q := f.Status.Queue
	if e.Queues != nil && e.serving || q == nil && f.Spec.Queue == "" || q != nil && q.Name != "" && share.Fits(q.Wants, q.Holds) {
		return ""
	}
	return "it needs admission by a queue, and its controller is not serving any (serve --queues)"
}
