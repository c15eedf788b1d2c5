// Package store holds the rules by which objects are kept, once for every database. The databases
// themselves are behind [rows.DB].
//
// An object of any kind is three records. What was submitted and what has been requested since
// (stop, suspend, scale, delete) are written by anyone, through [Store.Submit]. What has happened
// is written only by the [Session] that has claimed the object's key.
//
// Each method is one transaction, and is durable when it returns unless it says otherwise. A Store has
// no clock, shares no memory with its callers unless a method says so, and gives results in a fixed order.
package store

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// Store is safe for concurrent use. Several processes may each have one on the same durable database.
type Store struct {
	db     rows.DB
	news   news
	doubts doubts
	closed atomic.Bool
	// soundFiles has the SHA-256 of each large file that this process has written or read through, and has not
	// since found damaged. The next object that brings such a file does not have it read again.
	soundFiles sync.Map
	// queueConfigs has what QueueConfigs last found, as a decodedConfig for each cluster.
	queueConfigs atomic.Value
}

// New returns the Store on a database.
func New(db rows.DB) *Store { return &Store{db: db} }

// NewMemory returns an empty Store that lasts as long as its process.
func NewMemory() *Store { return New(rows.NewMemory()) }

// DB returns the database, for what only some databases can do.
func (s *Store) DB() rows.DB { return s.db }

// Compact gives back the space of what has been removed.
func (s *Store) Compact(ctx context.Context) error { return s.db.Compact(ctx) }

// Close releases the database.
func (s *Store) Close() error {
	s.closed.Store(true)
	return s.db.Close()
}

// Handle is the opaque store that users hold.
type Handle struct{ store *Store }

// Wrap returns the Handle of a Store.
func Wrap(s *Store) *Handle { return &Handle{store: s} }

// Unwrap returns the Store of a Handle.
func Unwrap(h *Handle) *Store { return h.store }

// Close releases the store. Close the controllers that use it first.
func (h *Handle) Close() error { return h.store.Close() }
