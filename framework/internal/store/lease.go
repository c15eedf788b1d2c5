package store

import (
	"context"
	"sync/atomic"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// A database that several machines share differs in two ways. A session is a lease, which can run out while
// its process lives. And a commit can still be on its way after its caller has been told that it failed.

// IsShared reports whether the database can serve several machines, so that its sessions are leases.
func (s *Store) IsShared() bool { return s.db.LeaseLeft("") != rows.Forever }

// NextCommit is that of [rows.DB].
func (s *Store) NextCommit() <-chan struct{} { return s.db.NextCommit() }

// HasLapsed reports, with no request, whether the Session's lease has run out. Its claims are then lost, or soon will be.
func (s *Session) HasLapsed() bool { return s.store.db.LeaseLeft(s.ID()) <= 0 }

// doubts counts the commits that have reported a failure, and those of them that are known to be over.
type doubts struct{ raised, settled atomic.Int64 }

// settle waits until every commit in doubt has landed or never will. A caller who read
// without it could decide on a state that its own earlier write is about to replace.
func (s *Store) settle(ctx context.Context) error {
	raised := s.doubts.raised.Load()
	if raised == s.doubts.settled.Load() {
		return nil
	}
	err := s.db.Write(ctx, rows.SurvivesCrash, func(rows.Tx) error { return nil })
	if err == nil {
		s.doubts.settled.Store(raised) // if this undoes a higher count, the next read settles again
	}
	return err
}
