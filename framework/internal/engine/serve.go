package engine

import (
	"errors"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/admission"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// unserved is an unfinished Framework that the leader does not drive, most often because another controller does.
type unserved struct {
	uid string
	// refusal is the last reason that was logged, if any.
	refusal error
}

// leadChange has the leader take in a head from the feed, or from a list of all that is unfinished.
func (e *Engine) leadChange(h *store.Head, listed bool) {
	l := &e.leader
	hasEnded, wrongCluster := h.Finished || h.Removed, CheckCluster(h.Cluster, e.ClusterName)
	switch {
	case l.admitter == nil:
	case hasEnded || wrongCluster != nil:
		l.admitter.Remove(admission.WorkID(h.Key, h.UID))
	default:
		l.admitter.Notice(h.Key, h.UID, listed)
	}

	d, u := e.byKey[h.Key], l.unserved[h.Key]
	isKnown := u != nil && u.uid == h.UID
	switch {
	case hasEnded && isKnown:
		delete(l.unserved, h.Key)
	case hasEnded || d != nil && d.uid == h.UID:
	case isKnown && !listed:
	default:
		if !isKnown {
			u = &unserved{uid: h.UID}
			l.unserved[h.Key] = u
		}
		if wrongCluster != nil {
			e.refuse(h.Key, u, wrongCluster)
		}
		e.serve(h.Key)
	}
}

// retryUnserved tries them all once in a poll interval, since the feed does not tell when a claim ends.
func (e *Engine) retryUnserved() {
	l, now := &e.leader, e.Now()
	if now.Before(l.nextRetry) {
		return
	}
	l.nextRetry = now.Add(e.PollInterval / 2) // so that no regular sync is passed over
	for _, key := range slices.Sorted(maps.Keys(l.unserved)) {
		e.serve(key)
	}
}

// serve tries to take up the unserved Framework under a key, unless the key has a driver.
func (e *Engine) serve(key string) {
	l := &e.leader
	u := l.unserved[key]
	if d := e.byKey[key]; d != nil {
		if d.uid == u.uid && d.hasClaim() {
			delete(l.unserved, key)
		}
		return
	}
	if errors.Is(u.refusal, ErrWrongCluster) {
		return
	}
	var checkSound func() error
	if store.IsDamage(u.refusal) { // this look takes no claim, which would stand in the way of deleting it
		checkSound = func() error {
			_, err := e.Store.Load(e.ctx, u.uid)
			return err
		}
	}
	d := e.newDriver(key, u.uid)
	d.claim(checkSound, nil, func(err error) {
		isOver := err == nil || errors.Is(err, store.ErrNotFound)
		if isOver && l.unserved[key] == u {
			delete(l.unserved, key)
		}
		if err == nil {
			return
		}
		if !isOver && !errors.Is(err, store.ErrClaimed) {
			e.refuse(key, u, err)
		}
		if l.admitter != nil {
			l.admitter.LetGo(d.workID())
		}
		d.remove(err)
	})
}

func (e *Engine) refuse(key string, u *unserved, reason error) {
	if u.refusal == nil || u.refusal.Error() != reason.Error() {
		e.Logger.WarnContext(e.ctx, "not serving a Framework", "framework", key, "reason", reason)
	}
	u.refusal = reason
}

// keyFreed follows the removal of a driver. The leader takes up a newer run of the name at once,
// and the driver's own Framework later if that was let go of before its end.
func (e *Engine) keyFreed(d *driver, reason error) {
	l := &e.leader
	isUnfinished := reason != nil && !errors.Is(reason, store.ErrNotFound) || d.isRetiring()
	switch u := l.unserved[d.key]; {
	case !l.leading:
	case u == nil && isUnfinished && d.uid != "":
		l.unserved[d.key] = &unserved{uid: d.uid}
	case u != nil && u.uid != d.uid:
		e.serve(d.key)
	}
}
