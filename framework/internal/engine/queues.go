package engine

import (
	"errors"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/admission"
	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
)

// SetQueues replaces the queues with a valid configuration.
func (e *Engine) SetQueues(config *queue.Config) {
	e.Queues = config
	if admitter := e.leader.admitter; admitter != nil {
		admitter.Reconfigure(config)
	} else {
		e.sync.mustList = true
		e.Nudge()
	}
	e.wakeAll()
}

// openQueues starts admission, if there are queues. A list of all that is unfinished must be taken in next.
func (e *Engine) openQueues() {
	if e.Queues == nil {
		return
	}
	wake := func(key string) { e.byKey[key].Wake() }
	admitter, err := admission.New(e.ctx, admission.Config{
		Cluster: e.Cluster, Now: e.Now, Spawn: e.Spawn, Wake: wake, PollInterval: e.PollInterval, Logger: e.Logger,
	}, e.Queues)
	if err != nil {
		e.Logger.ErrorContext(e.ctx, "the queues are not valid, so nothing is admitted", "error", err)
		return
	}
	e.leader.admitter = admitter
	e.wakeAll() // the next step of each reports what it holds
}

// runQueues returns when to call it again, as Admit does.
func (e *Engine) runQueues(now time.Time) (next, nextSample time.Time) {
	l := &e.leader
	if !l.leading {
		return time.Time{}, time.Time{}
	}
	if l.admitter != nil {
		next, nextSample = l.admitter.Admit(now)
	}
	return async.Sooner(next, l.publisher.Publish(l.admitter, now)), nextSample
}

// accountRead is a sync's read of a Framework that the queues must count, and that is not driven here.
type accountRead struct {
	admitter *admission.Admitter
	id       string
	object   *store.Object
	err      error
}

func (e *Engine) planAccountReads() (reads []accountRead) {
	if admitter := e.leader.admitter; admitter != nil {
		for _, id := range admitter.TakeOutdated() {
			reads = append(reads, accountRead{admitter: admitter, id: id})
		}
	}
	return reads
}

// finishAccountReads reports whether none of them has to be repeated.
func (e *Engine) finishAccountReads(reads []accountRead) (allRead bool) {
	allRead = true
	for _, read := range reads {
		switch admitter := read.admitter; {
		case store.IsDamage(read.err):
			admitter.Read(read.id, nil)
		case errors.Is(read.err, store.ErrNotFound):
			admitter.Remove(read.id)
		case read.err != nil:
			admitter.NotRead(read.id)
			allRead = false
		case read.object.Head.Finished || read.object.Head.Removed || CheckCluster(read.object.Head.Cluster, e.ClusterName) != nil:
			admitter.Remove(read.id)
		default:
			admitter.Read(read.id, read.object.Framework())
		}
	}
	return allRead
}

// writeQueues blocks on the store.
func (e *Engine) writeQueues(config *queue.Config, root queue.Status) error {
	return e.Session.PublishQueues(e.ctx, e.ClusterName, config, root)
}

// notePublishError leaves a lost claim to the next sync, which finds it too.
func (e *Engine) notePublishError(err error) {
	if !errors.Is(err, store.ErrClaimLost) {
		e.noteStoreError(err)
	}
}
