package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A sync is the Engine's look at the store as a whole. One is made in each poll interval and after each Nudge,
// never two at once. It reads the store's feed, so its cost follows what has changed.

type syncState struct {
	busy bool
	next time.Time
	// nextExpiry is when a time to live next runs out, or zero.
	nextExpiry time.Time
	// revision is how far the feed has been read. mustList has the next sync list all that is unfinished instead.
	revision int64
	mustList bool
}

// syncCall is one sync: what it is to do, and then what it has found.
type syncCall struct {
	now      time.Time
	revision int64
	list     bool
	// witness is the oldest driver with a claim, or nil. Claims are lost all together, so if any is, then its is.
	witness    *driver
	leadership leadershipCall
	// accounts are the Frameworks that the queues need read, by WorkID.
	accounts []accountRead

	witnessErr error
	nextExpiry time.Time
	expireErr  error
	feed       store.Feed
	feedErr    error
}

// Nudge makes the next Pass look for changes in the store.
func (e *Engine) Nudge() { e.sync.next = async.Sooner(e.sync.next, e.Now()) }

// nextSync returns when Pass must next be called for a sync. One that is under way ends with a Pass anyway.
func (e *Engine) nextSync(now time.Time) time.Time {
	if e.sync.busy && !e.sync.next.After(now) {
		return now.Add(e.PollInterval)
	}
	return e.sync.next
}

func (e *Engine) syncIfDue(now time.Time) {
	s := &e.sync
	if s.busy || now.Before(s.next) {
		return
	}
	e.forgetStoreError(now)
	e.releaseAgain()
	call := &syncCall{now: now, revision: s.revision, list: s.mustList, leadership: e.planLeadership(), accounts: e.planAccountReads()}
	if i := slices.IndexFunc(e.drivers, (*driver).hasClaim); i >= 0 {
		call.witness = e.drivers[i]
	}
	s.busy, s.mustList, s.next = true, false, now.Add(e.PollInterval)
	e.Spawn(func() func() {
		e.readStore(call)
		return func() {
			s.busy = false
			e.finishSync(call)
		}
	})
}

// readStore blocks on the store, so it must not run on the Engine's goroutine.
func (e *Engine) readStore(call *syncCall) {
	call.nextExpiry, call.expireErr = e.Store.Expire(e.ctx, call.now)
	if call.witness != nil {
		call.witnessErr = e.Session.Check(e.ctx, call.witness.key)
	}
	// A new leader lists the Frameworks after it has its claim, when its predecessor can admit no more.
	e.tendClusterClaim(&call.leadership)
	call.list = call.list || call.leadership.hasWon()
	if !call.list {
		call.feed, call.feedErr = e.Store.FeedSince(e.ctx, call.revision)
		call.list = errors.Is(call.feedErr, store.ErrExpired)
	}
	if call.list {
		call.feed, call.feedErr = e.Store.Active(e.ctx)
	}
	call.feed.Heads = slices.DeleteFunc(call.feed.Heads, func(h store.Head) bool { return h.Kind != spec.KindFramework })
	slices.SortFunc(call.feed.Heads, func(a, b store.Head) int { return cmp.Compare(a.ID, b.ID) })
	for i := range call.accounts {
		read := &call.accounts[i]
		read.object, read.err = e.Store.Get(e.ctx, store.ParseRef(read.id))
	}
}

func (e *Engine) finishSync(call *syncCall) {
	e.noteStoreError(cmp.Or(call.expireErr, call.feedErr))
	e.sync.nextExpiry = call.nextExpiry
	if call.nextExpiry.After(call.now) {
		e.sync.next = async.Sooner(e.sync.next, call.nextExpiry)
	}
	// A witness that has let go meanwhile proves nothing.
	if call.leadership.hasLost() || errors.Is(call.witnessErr, store.ErrClaimLost) && call.witness.hasClaim() {
		e.loseClaims()
	}
	e.finishLeadership(call)
	allRead := e.finishAccountReads(call.accounts)
	if call.feedErr != nil {
		e.sync.mustList = e.sync.mustList || call.list
		return
	}
	e.sync.revision = call.feed.Revision
	if call.list {
		e.doubtUnlisted(call.feed.Heads)
	}
	for i := range call.feed.Heads {
		h := &call.feed.Heads[i]
		if d := e.byKey[h.Key]; d != nil {
			d.WhenIdle(func() { d.noteChange(h) })
		}
		if e.leader.leading {
			e.leadChange(h, call.list)
		}
	}
	e.retryUnserved()
	if admitter := e.leader.admitter; admitter != nil && admitter.NeedsReads() && allRead {
		e.Nudge()
	}
}

// noteChange takes in a head from the feed. Most are the driver's own steps.
func (d *driver) noteChange(h *store.Head) {
	switch {
	case d.state != loaded || d.uid != h.UID:
	case h.Finished || h.Removed:
		d.unload(d.engine.Now())
	case h.Generation > d.generation():
		d.refresh()
	default:
		d.fetchArrivals()
	}
}

// doubtUnlisted follows a list of all that is unfinished. What is not in it has ended, or is newer than the list.
func (e *Engine) doubtUnlisted(heads []store.Head) {
	listed := make(map[string]bool, len(heads))
	for i := range heads {
		listed[heads[i].UID] = true
	}
	for _, d := range e.drivers {
		d.WhenIdle(func() {
			if d.state == loaded && !listed[d.uid] {
				d.unload(e.Now())
			}
		})
	}
	if admitter := e.leader.admitter; admitter != nil {
		admitter.DoubtAll()
	}
}

// checkLease lets go of everything as soon as the lease has run out, even if the store cannot be asked.
func (e *Engine) checkLease() {
	knew := e.hasLapsed
	if e.hasLapsed = e.Session.HasLapsed(); e.hasLapsed && !knew {
		e.Logger.WarnContext(e.ctx, "the lease has run out, so this controller changes nothing until it has a new one")
		e.loseClaims()
	}
}

// loseClaims is for when the store has given up on the Session.
func (e *Engine) loseClaims() {
	if e.leader.leading {
		e.Logger.WarnContext(e.ctx, "no longer serving, since the claim on the cluster was lost", "cluster", e.ClusterName)
		e.stepDown()
	}
	for _, d := range slices.Clone(e.drivers) {
		d.WhenIdle(func() {
			if d.hasClaim() {
				d.drop(store.ErrClaimLost)
			}
		})
	}
}
