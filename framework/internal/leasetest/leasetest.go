// Package leasetest has a database in memory behave as one does that is reached over a network.
// It has no clock: the test says when a link is cut, a lease runs out or a late commit lands.
package leasetest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// Lease is how long a session outlives its last renewal.
const Lease = 10 * time.Second

// DB can hold back one commit, which lands before the next write at the latest.
type DB struct {
	rows.DB
	late atomic.Pointer[func()]
}

// Write is that of [rows.DB].
func (db *DB) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	db.Land()
	return db.DB.Write(ctx, d, body)
}

var errHeldBack = errors.New("held back")

// WriteLate is a Write whose caller gives up while its commit is on the way. landed is called when that has arrived.
// It is for a test with one goroutine.
func (db *DB) WriteLate(ctx context.Context, d rows.Durability, body func(rows.Tx) error, landed func()) error {
	var r recorder
	err := db.Write(ctx, d, func(tx rows.Tx) error {
		r.Tx = tx
		if err := body(&r); err != nil {
			return err
		}
		return errHeldBack
	})
	if !errors.Is(err, errHeldBack) {
		return err
	}
	db.late.Store(new(func() {
		if db.DB.Write(context.WithoutCancel(ctx), d, r.replay) == nil {
			landed()
		}
	}))
	return rows.ErrUnavailable
}

// Land lets the commit that is held back arrive, if there is one.
func (db *DB) Land() {
	if land := db.late.Swap(nil); land != nil {
		(*land)()
	}
}

// recorder notes a transaction's changes.
type recorder struct {
	rows.Tx
	changes []func(rows.Tx)
}

func (r *recorder) do(change func(rows.Tx)) {
	change(r.Tx)
	r.changes = append(r.changes, change)
}

func (r *recorder) replay(tx rows.Tx) error {
	for _, change := range r.changes {
		change(tx)
	}
	return nil
}

func (r *recorder) NextRevision() (revision int64) {
	r.do(func(tx rows.Tx) { revision = tx.NextRevision() })
	return revision
}

func (r *recorder) PutHead(h *rows.Head) {
	r.Tx.PutHead(h)
	given := *h
	r.changes = append(r.changes, func(tx rows.Tx) { tx.PutHead(&given) })
}

func (r *recorder) PutRevisions(h *rows.Head) {
	given := *h
	r.do(func(tx rows.Tx) { tx.PutRevisions(&given) })
}

func (r *recorder) DeleteHead(id int64)   { r.do(func(tx rows.Tx) { tx.DeleteHead(id) }) }
func (r *recorder) Put(row rows.Row)      { r.do(func(tx rows.Tx) { tx.Put(row) }) }
func (r *recorder) Delete(span rows.Span) { r.do(func(tx rows.Tx) { tx.Delete(span) }) }

// Link is one machine's way to a DB. Its sessions are leases.
type Link struct {
	*DB
	// Cut makes every request fail.
	Cut atomic.Bool

	mu      sync.Mutex
	renewed map[string]bool
}

// NewLink returns a Link that is not cut.
func (db *DB) NewLink() *Link { return &Link{DB: db, renewed: map[string]bool{}} }

// Read is that of [rows.DB].
func (l *Link) Read(ctx context.Context, body func(rows.Tx) error) error {
	if l.Cut.Load() {
		return rows.ErrUnavailable
	}
	return l.DB.Read(ctx, body)
}

// Write is that of [rows.DB].
func (l *Link) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	if l.Cut.Load() {
		return rows.ErrUnavailable
	}
	return l.DB.Write(ctx, d, body)
}

// BeginSession is that of [rows.DB].
func (l *Link) BeginSession(ctx context.Context) (string, error) {
	if l.Cut.Load() {
		return "", rows.ErrUnavailable
	}
	id, err := l.DB.BeginSession(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.renewed[id] = true
	}
	return id, err
}

// EndSession is that of [rows.DB].
func (l *Link) EndSession(id string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.renewed, id)
	if l.Cut.Load() {
		return rows.ErrUnavailable
	}
	return l.DB.EndSession(id)
}

// LeaseLeft is that of [rows.DB].
func (l *Link) LeaseLeft(id string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewed[id] {
		return Lease
	}
	return 0
}

// Lapse has the leases run out by this machine's clock. The database has the sessions for alive until expire is called.
func (l *Link) Lapse() (expire func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lapsed := slices.Collect(maps.Keys(l.renewed))
	clear(l.renewed)
	return func() {
		for _, id := range lapsed {
			_ = l.DB.EndSession(id) // in memory it cannot fail
		}
	}
}
