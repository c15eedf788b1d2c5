package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// ErrWrongCluster means that a Framework belongs to another cluster.
var ErrWrongCluster = errors.New("it belongs to another cluster")

// CheckCluster returns an ErrWrongCluster if both clusters are known, and differ.
func CheckCluster(its, ours string) error {
	if its == "" || ours == "" || its == ours {
		return nil
	}
	return fmt.Errorf("%w: %s, not %s", ErrWrongCluster, its, ours)
}

// Drive claims a key, calls prepare, which may block and may submit something under the key, and drives what is
// then there. It calls answer, on the Engine's goroutine, once that has begun or failed. released is closed
// when the Engine has let go of the Framework: once it is complete or removed, or after Retire.
// Only the values of ctx count: the Framework's own requests and log records carry them.
func (e *Engine) Drive(ctx context.Context, key string, prepare func() error, answer func(released <-chan struct{}, err error)) {
	d := e.byKey[key]
	if d == nil {
		d = e.newDriver(key, "")
		d.byName = true
		d.ctx.Carry(ctx)
		d.claim(nil, prepare, func(err error) {
			if err != nil {
				d.remove(nil)
			}
			answer(d.released, err)
		})
		return
	}
	d.WhenIdle(func() {
		switch {
		case e.byKey[key] != d:
			e.Drive(ctx, key, prepare, answer)
		case d.byName || d.isRetiring():
			answer(nil, fmt.Errorf("%w: this one", store.ErrClaimed))
		default:
			d.adopt(ctx, prepare, answer)
		}
	})
}

// adopt is Drive for a Framework that is being served already.
func (d *driver) adopt(ctx context.Context, prepare func() error, answer func(released <-chan struct{}, err error)) {
	d.byName = true
	d.callStore(func() func() {
		err := d.checkUnfinished()
		if errors.Is(err, store.ErrNotFound) {
			// The driver has yet to learn that its run is over. What prepare submits is a new run, which needs a driver of its own.
			return func() {
				d.drop(err)
				d.engine.Drive(ctx, d.key, prepare, answer)
			}
		}
		if err == nil {
			err = prepare()
		}
		return func() {
			d.byName = err == nil
			if d.byName {
				d.ctx.Carry(ctx)
			} else if !d.engine.leader.serving {
				d.retire()
			}
			d.engine.Nudge()
			answer(d.released, err)
		}
	})
}

// checkUnfinished returns store.ErrNotFound if the driver's run is over. It blocks on the store.
func (d *driver) checkUnfinished() error {
	h, err := d.engine.Store.Head(d.engine.ctx, store.Ref{UID: d.uid})
	if err == nil && (h.Finished || h.Removed) {
		return store.ErrNotFound
	}
	return err
}

// claim calls before, claims the driver's key, calls prepare and loads the Framework. The two functions may be nil, and may block.
// If it fails, the driver stays unclaimed. Either way it then calls done.
func (d *driver) claim(before, prepare func() error, done func(error)) {
	e, uid := d.engine, d.uid
	d.callStore(func() func() {
		var err, loadErr error
		var r *record.Record
		mayHold := false
		if before != nil {
			err = before()
		}
		if err == nil {
			err = e.Session.Claim(e.ctx, d.key)
			mayHold = err == nil || e.IsStoreShared && !errors.Is(err, store.ErrClaimed) // the answer to its commit may have been lost
		}
		if !mayHold {
			return func() { done(err) }
		}
		if err == nil && prepare != nil {
			err = prepare()
		}
		if err == nil {
			uid, err = e.bind(d.key, uid)
		}
		if err == nil {
			r, loadErr = e.loadRecord(uid)
		}
		if store.IsDamage(loadErr) { // after any other failure the load is tried again
			err = loadErr
		}
		if err != nil {
			noteRelease := e.release(d.key)
			return func() {
				noteRelease()
				done(err)
			}
		}
		return func() {
			d.state, d.uid = unloaded, uid
			e.Stats.update(func(s *Counts) { s.Frameworks++ })
			d.log.InfoContext(d.ctx, "driving", "uid", uid)
			done(nil)
			d.finishLoad(r, loadErr)
		}
	})
}

// bind ties the Framework under a key to this cluster, before anything is sent there, and returns its UID.
// That must be the wanted one, unless that is "". It blocks on the store.
func (e *Engine) bind(key, wanted string) (uid string, err error) {
	h, err := e.Session.Bind(e.ctx, key, e.ClusterName)
	switch {
	case err != nil:
		return "", err
	case h.Kind != spec.KindFramework || wanted != "" && h.UID != wanted:
		return "", store.ErrNotFound
	}
	return h.UID, CheckCluster(h.Cluster, e.ClusterName)
}

// claimAgain tries to take up a Framework that was asked for by name, and whose claim has been lost.
// It is tried at every poll interval, until it works or somebody else has finished the Framework.
func (d *driver) claimAgain() {
	e := d.engine
	if d.isRetiring() {
		d.remove(nil)
		return
	}
	d.claim(d.checkUnfinished, nil, func(err error) {
		switch {
		case err == nil:
		case errors.Is(err, store.ErrNotFound):
			d.remove(nil)
		default:
			if !errors.Is(err, store.ErrClaimed) {
				e.noteStoreError(err)
			}
			d.wakeBy(e.Now().Add(e.PollInterval))
		}
	})
}

// drop lets go of an idle driver's Framework and releases its claim. The answers that are still to come are ignored.
// reason is nil if the Framework is complete or the driver has retired.
func (d *driver) drop(reason error) {
	e, now := d.engine, d.engine.Now()
	if reason != nil {
		d.log.WarnContext(d.ctx, "letting go", "reason", reason)
	}
	mayExpire := reason == nil && d.record.Framework.Spec.RunPolicy.TTLSecondsAfterFinished != nil
	d.unload(time.Time{})
	d.state = dropped
	d.cancel()
	if d.stopListening != nil {
		d.stopListening()
	}
	if admitter := e.leader.admitter; admitter != nil {
		admitter.LetGo(d.workID())
	}
	e.Stats.update(func(s *Counts) { s.Frameworks-- })
	d.callStore(func() func() {
		var err error
		if mayExpire { // so that a time to live of zero has been honoured when Run returns
			_, err = e.Store.Expire(e.ctx, now)
		}
		noteRelease := e.release(d.key)
		return func() {
			e.noteStoreError(err)
			noteRelease()
			d.remove(reason)
			if mayExpire {
				e.Nudge() // to learn when it expires
			}
		}
	})
}

// release gives up the claim on a key. It blocks on the store, and returns what is then to be done on the Engine's goroutine.
func (e *Engine) release(key string) (done func()) {
	err := e.Session.Release(e.ctx, key)
	return func() {
		e.noteStoreError(err)
		if err == nil {
			delete(e.unreleased, key)
		} else {
			e.unreleased[key] = true
		}
	}
}

// releaseAgain repeats the releases that failed, since no other process can use those names meanwhile.
// Each has a driver, which keeps this Engine from claiming the key while its release is under way.
func (e *Engine) releaseAgain() {
	for _, key := range slices.Sorted(maps.Keys(e.unreleased)) {
		if e.byKey[key] != nil {
			continue
		}
		d := e.newDriver(key, "")
		d.state = dropped
		d.callStore(func() func() {
			noteRelease := e.release(key)
			return func() {
				noteRelease()
				d.remove(nil)
			}
		})
	}
}

// remove takes a driver with no claim out of the Engine. If it had let go for a reason, its Framework is tried again.
func (d *driver) remove(reason error) {
	e := d.engine
	d.state = dropped
	d.cancel()
	d.wakeAt(time.Time{})
	if i, found := slices.BinarySearchFunc(e.drivers, d, byAge); found {
		e.drivers = slices.Delete(e.drivers, i, i+1)
	}
	delete(e.byKey, d.key)

	if d.byName && !d.isRetiring() && errors.Is(reason, store.ErrClaimLost) {
		// It starts afresh, since another controller may take any steps meanwhile. Not even the results still hold:
		// a launch that this driver never stored or sent may be sent by the other, under the same name.
		next := e.newDriver(d.key, d.uid)
		next.byName, next.released, next.onRelease = true, d.released, d.onRelease
		next.ctx.Carry(d.ctx.Caller())
		next.wakeAt(e.Now().Add(e.PollInterval))
		return
	}
	close(d.released)
	d.onRelease()
	e.keyFreed(d, reason)
}
