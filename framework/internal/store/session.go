package store

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// Session is one controller's hold on a store. It is safe for concurrent use.
//
// Its claims end when it is closed or its process dies. They can also be lost at any moment, if the
// database gives up on it or its lease runs out. Every write that needs a claim checks it in the same transaction, and fails with
// ErrClaimLost. A Session that has lost its claims can take new ones, but none comes back by itself.
type Session struct {
	store       *Store
	description string

	mu     sync.Mutex
	id     string
	closed bool
}

// claim is one of the ClaimRows. It counts only while its session is alive, and no
// session outlives a loss of power, so claims are written without waiting for the disk.
type claim struct {
	Session     string `json:"session"`
	Description string `json:"description"`
}

func claimKey(name string) rows.Key { return rows.Key{Section: ClaimRows, Name: name} }

// ServeClaim is the name that the controller which serves a cluster has claimed.
func ServeClaim(cluster string) string { return "serve " + cluster }

// Open begins a Session. The description is shown to users as Status.Controller.
func (s *Store) Open(ctx context.Context, description string) (*Session, error) {
	if err := s.sweepClaims(ctx); err != nil {
		return nil, err
	}
	id, err := s.db.BeginSession(ctx)
	if err != nil {
		return nil, err
	}
	return &Session{store: s, description: description, id: id}, nil
}

// sweepClaims deletes the rows that dead sessions have left.
func (s *Store) sweepClaims(ctx context.Context) error {
	void := func(t *tx) (keys []rows.Key, _ error) {
		for _, key := range t.keys(rows.All(0, ClaimRows)) {
			if t.holder(key.Name).Session == "" {
				keys = append(keys, key)
			}
		}
		return keys, nil
	}
	found, err := read(ctx, s, void)
	if len(found) > 0 {
		// The claims are void whether or not this works, as it may not on a full disk.
		_ = s.write(ctx, rows.SurvivesCrash, func(t *tx) error {
			keys, err := void(t)
			for _, key := range keys {
				t.Delete(rows.One(key))
			}
			return err
		})
	}
	return err
}

// holder returns the live claim on a name, or the zero value. A damaged claim is void: its holder finds that it has lost it.
func (t *tx) holder(name string) claim {
	var c claim
	if need(t, claimKey(name), &c) != nil || !t.Alive(c.Session) {
		return claim{}
	}
	return c
}

// AnyHolder describes some live Session that has a claim, within a transaction of a database, or returns "".
func AnyHolder(db rows.DB, inner rows.Tx) string {
	t := &tx{Tx: inner, db: db}
	for _, key := range t.keys(rows.All(0, ClaimRows)) {
		if c := t.holder(key.Name); c.Session != "" {
			return cmp.Or(c.Description, "session "+c.Session)
		}
	}
	return ""
}

// Holder describes the live Session that has claimed a name, or returns "".
func (s *Store) Holder(ctx context.Context, name string) (string, error) {
	return read(ctx, s, func(t *tx) (string, error) { return t.holder(name).Description, nil })
}

// ID returns the database's id for the Session, which changes when it claims something after a loss.
func (s *Session) ID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

// Claim takes a name, which is an object's key (the object need not exist yet) or any other string. Taking
// it again is no error. If another live Session has it, the error wraps ErrClaimed and holds that Session's description.
func (s *Session) Claim(ctx context.Context, name string) error {
	id, alive := s.ID(), true
	take := func(t *tx) error {
		holder := t.holder(name)
		alive = t.Alive(id) && s.store.db.LeaseLeft(id) > 0
		switch {
		case !alive:
			return ErrClaimLost
		case holder.Session == "":
			put(t, claimKey(name), 0, &claim{Session: id, Description: s.description})
			t.subjects = append(t.subjects, name)
		case holder.Session != id:
			return fmt.Errorf("%w: %s", ErrClaimed, holder.Description)
		}
		return nil
	}
	err := s.store.write(ctx, rows.SurvivesCrash, take)
	if alive {
		return err
	}
	if id, err = s.renew(ctx, id); err != nil {
		return err
	}
	return s.store.write(ctx, rows.SurvivesCrash, take)
}

// renew replaces a dead id, unless another caller has, and returns the new one.
func (s *Session) renew(ctx context.Context, dead string) (string, error) {
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if closed {
		return "", ErrClosed
	}
	// The database is not called with mu held, since a transaction may be waiting for mu.
	// The old session ends first, or its claims would pass for another controller's.
	if err := s.store.db.EndSession(dead); err != nil {
		return "", err
	}
	fresh, err := s.store.db.BeginSession(ctx)
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	if s.id == dead && !s.closed {
		s.id = fresh
	}
	id := s.id
	s.mu.Unlock()
	if id != fresh {
		err = s.store.db.EndSession(fresh)
	}
	return id, err
}

// check returns ErrClaimLost unless the Session has the claim, which nobody can then take before t ends.
func (s *Session) check(t *tx, name string) error {
	if t.holder(name).Session != s.ID() {
		return ErrClaimLost
	}
	return nil
}

// Check returns ErrClaimLost unless the Session has a claim. The store's answer may be old when it comes, so the lease has the last word.
func (s *Session) Check(ctx context.Context, name string) error {
	id := s.ID()
	_, err := read(ctx, s.store, func(t *tx) (struct{}, error) { return struct{}{}, s.check(t, name) })
	if s.store.db.LeaseLeft(id) <= 0 && !s.store.closed.Load() {
		return ErrClaimLost
	}
	return err
}

// Release gives up a name, and is no error if this Session does not have it.
func (s *Session) Release(ctx context.Context, name string) error {
	if s.HasLapsed() && !s.store.closed.Load() { // its claims end by themselves, and the database may well be away
		return nil
	}
	return s.store.write(ctx, rows.SurvivesCrash, func(t *tx) error {
		if s.check(t, name) == nil {
			t.Delete(rows.One(claimKey(name)))
			t.subjects = append(t.subjects, name)
		}
		return nil
	})
}

// Close ends every claim. It writes nothing, so it works on a full disk and waits for nobody.
func (s *Session) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	return s.store.db.EndSession(s.ID())
}

// Bind ties the latest run of a claimed key to a cluster, unless it has one, and returns its head.
func (s *Session) Bind(ctx context.Context, key, cluster string) (*Head, error) {
	h, err := s.store.Head(ctx, Ref{Key: key})
	if err != nil || h.Cluster != "" || h.Finished {
		return h, err
	}
	err = s.store.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		h = t.find(Ref{Key: key})
		if h == nil {
			return ErrNotFound
		}
		if h.Cluster == "" {
			h.Cluster = cluster
			t.putHead(h)
		}
		return s.check(t, key)
	})
	return h, err
}

// driven returns the head of an object whose status the Session may write.
func (s *Session) driven(t *tx, key, uid string, generation int64) (*Head, error) {
	if err := s.check(t, key); err != nil {
		return nil, err
	}
	h := t.find(Ref{Key: key, UID: uid})
	switch {
	case h == nil || !h.Latest:
		return nil, ErrNotFound
	case h.Generation != generation || h.Finished:
		return nil, ErrStale
	}
	return h, nil
}
