package engine

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Board is the content of a store.Board. Places in line are published here, once a poll
// interval, because one admission would otherwise rewrite the status of everything behind it.
type Board struct {
	Config queue.Config `json:"config"`
	Root   queue.Status `json:"root"`
}

// A Board's lines can be long, and every change and every look at a waiting Framework reads it. So these two decode only their part.

// ConfigOnBoard returns the Config of an encoded Board.
func ConfigOnBoard(content []byte) (config *queue.Config, err error) {
	err = json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(content, []byte(`{"config":`)))).Decode(&config)
	return config, err
}

// WaitOnBoard finds one piece of waiting work in an encoded Board. No text within it can match, since its quotes are escaped.
func WaitOnBoard(content []byte, id string) (wait queue.Wait, found bool) {
	quoted, _ := json.Marshal(id) // a string always can be
	i := bytes.Index(content, append([]byte(`{"id":`), quoted...))
	found = i >= 0 && json.NewDecoder(bytes.NewReader(content[i:])).Decode(&wait) == nil
	return wait, found
}

// publish stores the Board if it has changed. An Engine that serves with no queues takes it down.
func (e *Engine) publish() {
	board := store.Board{Cluster: e.ClusterName}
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
		board.Content, _ = json.Marshal(Board{*e.Queues, l.scheduler.Status()}) // it holds nothing that JSON cannot
	}
	if e.hasPublished && bytes.Equal(board.Content, e.published) {
		return
	}
	err := e.Store.SetBoard(e.ctx, board)
	e.noteStoreError(err)
	e.published, e.hasPublished = board.Content, err == nil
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
