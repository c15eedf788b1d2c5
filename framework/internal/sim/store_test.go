package sim

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/leasetest"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/rowjson"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// quickDB has the SQLite store's decoder, since the checks read each Framework again after every Save.
type quickDB struct{ rows.DB }

func (quickDB) Unmarshal(data []byte, into any) error { return rowjson.Unmarshal(data, into) }

// auditDB is for the checks, which never change what they read. It decodes each submitted spec only once.
type auditDB struct {
	rows.DB
	submissions map[string]reflect.Value
}

func (db auditDB) Unmarshal(data []byte, into any) error {
	if !bytes.HasPrefix(data, []byte(`{"metadata":`)) {
		return db.DB.Unmarshal(data, into)
	}
	parts := func(submission reflect.Value) (metadata, wanted reflect.Value) {
		return submission.FieldByName("Metadata").Elem(), submission.FieldByName("Spec").Elem().Elem()
	}
	known, found := db.submissions[string(data)]
	if !found {
		known = reflect.New(reflect.TypeOf(into).Elem()).Elem()
		known.FieldByName("Spec").Set(reflect.ValueOf(new(spec.FrameworkSpec)))
		if err := db.DB.Unmarshal(data, known.Addr().Interface()); err != nil {
			return err
		}
		db.submissions[string(data)] = known
	}
	metadata, wanted := parts(reflect.ValueOf(into).Elem())
	knownMetadata, knownWanted := parts(known)
	metadata.Set(knownMetadata)
	wanted.Set(knownWanted)
	return nil
}

// useNewStore gives the world an empty store.
func (w *world) useNewStore() {
	w.db = &leasetest.DB{DB: quickDB{rows.NewMemory()}}
	w.store = store.New(w.db)
	w.audited = store.New(auditDB{w.store.DB(), map[string]reflect.Value{}})
}

// faultyStore is a process's view of the store.
type faultyStore struct {
	*store.Store
	p *process
}

// storeTrouble returns the error with which a store call fails before it has done anything, if it does.
func (p *process) storeTrouble(write bool) error {
	switch {
	case p.dead:
		return store.ErrClosed
	case write && p.w.now.Before(p.diskFullUntil):
		return store.ErrUnavailable
	case p.w.hit(storeFails):
		p.w.trouble(0)
		return store.ErrUnavailable
	}
	return nil
}

func guarded[T any](p *process, key string, call func() (T, error)) (result T, err error) {
	p.mayDawdle(key)
	defer p.mayDawdle(key)
	if err = p.storeTrouble(false); err != nil {
		return result, err
	}
	return call()
}

func (p *process) guardedWrite(key string, write func() error) error {
	p.mayDawdle(key)
	defer p.mayDawdle(key)
	if err := p.storeTrouble(true); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return p.storeTrouble(false)
}

func (s faultyStore) RemoveFence(ctx context.Context, fence store.Fence) error {
	return s.p.guardedWrite(wholeStore, func() error { return s.Store.RemoveFence(ctx, fence) })
}

func (s faultyStore) Expire(ctx context.Context, now time.Time) (time.Time, error) {
	s.p.w.current.isSync = true // each begins so
	return guarded(s.p, wholeStore, func() (time.Time, error) { return s.Store.Expire(ctx, now) })
}

func (s faultyStore) Get(ctx context.Context, ref store.Ref) (*store.Object, error) {
	key := wholeStore // a sync reads by key and UID, and a driver by UID alone
	if ref.Key == "" {
		key = s.p.w.runOf(ref.UID).key
	}
	return guarded(s.p, key, func() (*store.Object, error) { return s.Store.Get(ctx, ref) })
}

func (s faultyStore) Head(ctx context.Context, ref store.Ref) (*store.Head, error) {
	return guarded(s.p, s.p.w.runOf(ref.UID).key, func() (*store.Head, error) { return s.Store.Head(ctx, ref) })
}

func (s faultyStore) Active(ctx context.Context) (store.Feed, error) {
	return guarded(s.p, wholeStore, func() (store.Feed, error) { return s.Store.Active(ctx) })
}

func (s faultyStore) FeedSince(ctx context.Context, revision int64) (store.Feed, error) {
	return guarded(s.p, wholeStore, func() (store.Feed, error) { return s.Store.FeedSince(ctx, revision) })
}

func (s faultyStore) DueFences(ctx context.Context, cluster string, now time.Time) ([]store.Fence, error) {
	return guarded(s.p, wholeStore, func() ([]store.Fence, error) { return s.Store.DueFences(ctx, cluster, now) })
}

func (s faultyStore) Load(ctx context.Context, uid string) (*store.Snapshot, error) {
	if r := s.p.w.runOf(uid); r.ailment == recordDamaged {
		return nil, &store.UnreadableError{Head: store.Head{Key: r.key, UID: uid}, Err: store.ErrUnavailable}
	}
	return guarded(s.p, s.p.w.runOf(uid).key, func() (*store.Snapshot, error) { return s.Store.Load(ctx, uid) })
}

// faultySession also has every Save that takes effect audited.
type faultySession struct {
	engine.Session
	p *process
}

func (s faultySession) Claim(ctx context.Context, name string) error {
	s.p.mayDawdle(name)
	defer s.p.mayDawdle(name)
	id, err := s.p.session.ID(), s.p.storeTrouble(false)
	if err == nil {
		err = s.Session.Claim(ctx, name)
	}
	if s.p.session.ID() != id { // it has ended the session whose lease had run out
		s.p.voidClaims()
	}
	if err == nil {
		s.p.claims[name], s.p.claimedAt = true, s.p.w.now
		if name == serveClaim {
			s.p.w.terms++
		}
		s.p.mayLoseClaims()
	}
	if err == nil && s.p.w.leases {
		err = s.p.storeTrouble(false)
	}
	return err
}

func (s faultySession) Check(ctx context.Context, name string) error {
	about := name
	if s.p.w.current.isSync {
		about = wholeStore
	}
	s.p.mayDawdle(about)
	defer s.p.mayDawdle(about)
	if err := s.p.storeTrouble(false); err != nil {
		return err
	}
	err := s.Session.Check(ctx, name)
	s.p.noteLook(name, err)
	return err
}

func (s faultySession) Bind(ctx context.Context, key, cluster string) (h *store.Head, err error) {
	err = s.p.guardedWrite(key, func() (err error) {
		h, err = s.Session.Bind(ctx, key, cluster)
		return err
	})
	return h, err
}

func (s faultySession) AddFence(ctx context.Context, key string, fence store.Fence) error {
	return s.p.guardedWrite(key, func() error { return s.Session.AddFence(ctx, key, fence) })
}

func (s faultySession) PublishQueues(ctx context.Context, cluster string, config *queue.Config, root queue.Status) error {
	return s.p.guardedWrite(wholeStore, func() error {
		err := s.Session.PublishQueues(ctx, cluster, config, root)
		if err == nil && !s.p.claims[serveClaim] {
			s.p.w.fail(guarantee5, "%v publishes the queues, and is not the leader", s.p)
		}
		return err
	})
}

func (s faultySession) Release(ctx context.Context, name string) error {
	err := s.p.guardedWrite(name, func() error {
		err := s.Session.Release(ctx, name)
		if err == nil {
			delete(s.p.claims, name)
		}
		return err
	})
	if s.p.claims[name] && !s.p.dead {
		s.p.w.note(releaseFails)
	}
	return err
}

func (s faultySession) Save(ctx context.Context, saved *record.Record, delta *record.Delta, otherClaims ...string) error {
	p, w := s.p, s.p.w
	r := w.runOf(saved.Framework.Metadata.UID)
	decided := w.current.spawned
	r.saves++
	defer func() { r.saves-- }()
	p.mayDawdle(r.key)
	defer p.mayDawdle(r.key)
	stumbles := func(f fault) bool {
		switch {
		case p.dead:
		case w.hit(crashAtSave):
			p.crash()
		case w.hit(f):
			w.trouble(0)
		default:
			return false
		}
		return true
	}
	if r.ailment == recordDamaged || w.now.Before(p.diskFullUntil) || stumbles(saveFails) {
		return store.ErrUnavailable
	}
	p.mayLoseClaims()
	if _, claimed := p.claims[r.key]; !claimed {
		w.fail(guarantee5, "%v tries to save %v, which it has not claimed", p, r)
	}
	save := func() error { return s.Session.Save(ctx, saved, delta, otherClaims...) }
	audit := func() { w.asOf(decided, func() { r.audit(p, saved, delta) }) }
	if w.hit(commitLate) {
		isOnItsWay, err := p.saveLate(save, func() {
			audit()
			r.saves--
		})
		if isOnItsWay {
			r.saves++
			r.checkDriver(p)
		}
		return err
	}
	if err := save(); err != nil {
		if errors.Is(err, store.ErrClaimLost) {
			w.note(saveFenced)
		}
		w.logf("%v cannot save: %v", p, err)
		w.note(saveRefused)
		return err
	}
	r.checkDriver(p)
	audit()
	if stumbles(saveFailsLate) {
		return store.ErrUnavailable
	}
	return nil
}

func (w *world) fenceNotes() []store.Fence {
	notes, err := w.store.DueFences(background, clusterName, w.now.Add(100*fenceLife))
	if err != nil {
		panic(err)
	}
	return notes
}
