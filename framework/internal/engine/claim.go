package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// restPerHundred keeps a stream of submissions or completions from having all the Frameworks listed for each.
const restPerHundred = 5 * time.Millisecond

// sync looks in the store for new Frameworks, for changes to what is wanted, and for what has expired.
func (e *Engine) sync(now time.Time) {
	e.nextSync = now.Add(e.PollInterval)
	e.forgetStoreError(now)
	expiry, err := e.Store.Expire(e.ctx, now)
	if expiry.After(now) {
		e.nextSync = sooner(e.nextSync, expiry)
	}
	entries, listErr := e.unfinished.Update(e.ctx, e.Store)
	e.noteStoreError(errors.Join(err, listErr))
	if listErr != nil {
		return
	}
	e.rested = e.Now().Add(time.Duration(len(entries)/100) * restPerHundred)
	e.checkClaims()
	leading, refused := e.lead(), map[string]error{}
	for _, entry := range entries {
		d := e.byKey[entry.Key]
		switch {
		case d != nil && d.uid == entry.UID:
			if d.record != nil && d.record.Framework.Metadata.Generation != entry.Generation {
				e.refresh(d)
			}
		case d != nil: // step finds the old one gone, and lets go of the key
			e.forget(d, now)
		case leading:
			if err := e.serve(entry); err != nil {
				refused[entry.UID] = err
				if before := e.refused[entry.UID]; before == nil || before.Error() != err.Error() {
					e.Logger.Warn("not serving a Framework", "framework", entry.Key, "reason", err)
				}
			}
		}
	}
	e.refused, e.mustPublish = refused, true
	if leading && e.Queues != nil {
		e.syncLedger(entries)
	}
	e.removeDueFences(now)
}

func (e *Engine) serveClaim() string { return store.ServeClaim(e.ClusterName) }

// checkClaims finds out whether the Session has lost its claims, and takes up again what was asked for by name.
func (e *Engine) checkClaims() {
	isLost := func(name string) bool { return errors.Is(e.Session.Check(e.ctx, name), store.ErrClaimLost) }
	if e.leading && isLost(e.serveClaim()) || len(e.drivers) > 0 && isLost(e.drivers[0].key) {
		if e.leading {
			e.Logger.Warn("no longer serving, since the claim on the cluster was lost", "cluster", e.ClusterName)
			e.stepDown()
		}
		for _, d := range slices.Clone(e.drivers) {
			e.lose(d)
		}
	}
	e.lost = slices.DeleteFunc(e.lost, e.regain)
}

// lose lets go of a Framework whose claim has been lost.
func (e *Engine) lose(d *driver) {
	d.log.Warn("letting go", "reason", store.ErrClaimLost)
	if d.pinned && d.retireBy.IsZero() {
		e.lost = append(e.lost, &driver{key: d.key, uid: d.uid, released: d.released})
		d.released = make(chan struct{})
	}
	e.drop(d)
}

// regain reports whether a lost Framework has been taken up again, or has ended.
func (e *Engine) regain(lost *driver) bool {
	h, err := e.Store.Head(e.ctx, store.Ref{UID: lost.uid})
	if errors.Is(err, store.ErrNotFound) || err == nil && (h.Finished || h.Removed) {
		close(lost.released)
		return true
	}
	d := e.byKey[lost.key]
	if err == nil && d == nil {
		d, err = e.take(lost.key, func() error { return nil })
	}
	if err != nil || d.pinned {
		return false
	}
	d.pinned, d.released = true, lost.released
	return true
}

// lead reports whether this is the one controller that serves the cluster, and tries to become it.
func (e *Engine) lead() bool {
	if e.serving && !e.leading {
		err := e.claim(e.serveClaim())
		if e.leading = err == nil; e.leading {
			e.Logger.Info("serving", "cluster", e.ClusterName)
			e.Leading(true)
		} else if !errors.Is(err, store.ErrClaimed) {
			e.noteStoreError(err)
		} else if !e.Stats.Read().Standby {
			e.Logger.Info("waiting to take over", "reason", err)
		}
	}
	e.Stats.update(func(s *Counts) { s.Serving, s.Standby = e.leading, e.serving && !e.leading })
	return e.leading
}

// stepDown ends this Engine's time as the one that serves the cluster.
func (e *Engine) stepDown() {
	e.leading, e.hasPublished = false, false
	e.closeLedger()
	e.Stats.update(func(s *Counts) { s.Serving = false })
	e.Leading(false)
}

func (e *Engine) serve(entry *store.Head) error {
	if err := CheckCluster(entry.Cluster, e.ClusterName); err != nil {
		return err
	}
	if store.IsDamage(e.refused[entry.UID]) {
		// This look takes no claim, which would stand in the way of deleting it.
		if _, err := e.Store.Load(e.ctx, entry.UID); store.IsDamage(err) {
			return err
		}
	}
	_, err := e.take(entry.Key, func() error { return nil })
	if errors.Is(err, store.ErrClaimed) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// CheckCluster returns an ErrWrongCluster if both clusters are known, and differ.
func CheckCluster(its, ours string) error {
	if its == "" || ours == "" || its == ours {
		return nil
	}
	return fmt.Errorf("%w: %s, not %s", ErrWrongCluster, its, ours)
}

func (e *Engine) claim(name string) error { return e.Session.Claim(e.ctx, name) }

func (e *Engine) release(name string) { e.noteStoreError(e.Session.Release(e.ctx, name)) }

// take begins to drive the Framework under a key.
func (e *Engine) take(key string, prepare func() error) (*driver, error) {
	if err := e.claim(key); err != nil {
		return nil, err
	}
	uid, err := "", prepare()
	if err == nil {
		uid, err = e.bind(key)
	}
	var snapshot *store.Snapshot
	if err == nil {
		// The first step tries again after any other failure.
		if snapshot, err = e.Store.Load(e.ctx, uid); !store.IsDamage(err) {
			err = nil
		}
	}
	if err != nil {
		e.release(key)
		return nil, err
	}
	d := &driver{
		key: key, uid: uid, log: e.Logger.With("framework", key),
		released: make(chan struct{}), watches: map[string]*watch{}, number: e.taken,
	}
	e.taken++
	e.wakeAt(d, e.Now())
	d.ctx, d.cancel = context.WithCancel(e.ctx)
	if snapshot != nil && !snapshot.Head.Removed {
		e.remember(d, snapshot.Record)
	}
	e.drivers, e.byKey[key] = append(e.drivers, d), d
	e.Stats.update(func(s *Counts) { s.Frameworks = len(e.drivers) })
	d.log.Info("driving", "uid", uid)
	return d, nil
}

// bind ties a Framework to this cluster, before anything is sent there, and returns its UID.
func (e *Engine) bind(key string) (uid string, err error) {
	h, err := e.Session.Bind(e.ctx, key, e.ClusterName)
	switch {
	case err != nil:
		return "", err
	case h.Kind != spec.KindFramework:
		return "", store.ErrNotFound
	}
	return h.UID, CheckCluster(h.Cluster, e.ClusterName)
}

// refresh takes up a change to what is wanted.
func (e *Engine) refresh(d *driver) {
	summary, err := e.Store.Get(e.ctx, store.Ref{Key: d.key})
	if err != nil || summary.Head.UID != d.uid {
		e.forget(d, e.Now())
		return
	}
	d.record.Framework.Metadata, d.record.Framework.Spec = summary.Framework().Metadata, summary.Framework().Spec
	e.wakeAt(d, e.Now())
}

// drop lets go of a Framework. Answers that are still to come are ignored.
func (e *Engine) drop(d *driver) {
	d.dropped = true
	if id, l := WorkID(d.key, d.uid), e.ledger; l != nil && l.accounts[id] != nil && l.accounts[id].queued {
		// Its last decision may or may not have been stored. The next sync finds out.
		l.close(id)
		l.whole = false
	}
	d.cancel()
	if d.stopListening != nil {
		d.stopListening()
	}
	e.wakeAt(d, time.Time{})
	if i, found := slices.BinarySearchFunc(e.drivers, d, byAge); found {
		e.drivers = slices.Delete(e.drivers, i, i+1)
	}
	delete(e.byKey, d.key)
	e.release(d.key)
	e.Stats.update(func(s *Counts) { s.Frameworks = len(e.drivers) })
	close(d.released)
}
