package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// database is the store.Store in one file.
type database struct {
	// name is the path as its user gave it, and path has its links resolved.
	name, path      string
	file            fs.FileInfo // what was at path when it was opened
	format          format
	readers, writer *pool
	locks           *sessionLocks
	closing         sync.Once
}

const (
	readers = 4
	// logLimit is the size to which the write-ahead log is cut back after a large change.
	logLimit = 8 << 20
)

func newDatabase(name, path string, f format) *database {
	return &database{
		name: name, path: path, format: f,
		readers: newPool(uri(path, "rw", patient, "query_only(ON)", "synchronous(FULL)"), readers),
		writer: newPool(uri(path, "rw", patient, "foreign_keys(ON)", "synchronous(FULL)",
			fmt.Sprintf("journal_size_limit(%d)", logLimit)), 1),
		locks: newSessionLocks(path),
	}
}

func (db *database) Close() (err error) {
	db.closing.Do(func() {
		err = explain(db.name, errors.Join(db.readers.close(), db.writer.close(), db.locks.close()))
	})
	return err
}

// read runs body on one snapshot. It waits for no writer.
func (db *database) read(ctx context.Context, body func(*tx) error) error {
	if err := db.checkInPlace(); err != nil {
		return explain(db.name, err)
	}
	use := func(c *conn) error { return c.transact(ctx, beginRead, db.ifKnown(body)) }
	err := db.readers.with(ctx, use)
	if noRoomToShare(err) {
		err = readAlone(ctx, db.path, use)
	}
	return explain(db.name, err)
}

// query is read for a body that has a result.
func query[T any](ctx context.Context, db *database, body func(*tx) (T, error)) (T, error) {
	var result, none T
	if err := db.read(ctx, func(t *tx) (err error) { result, err = body(t); return err }); err != nil {
		return none, err
	}
	return result, nil
}

// write runs body while no other connection of any process writes.
func (db *database) write(ctx context.Context, d durability, body func(*tx) error) error {
	if err := db.checkInPlace(); err != nil {
		return explain(db.name, err)
	}
	return explain(db.name, db.writer.with(ctx, func(c *conn) error {
		if err := c.setSynchronous(d); err != nil {
			return err
		}
		return c.transact(ctx, beginWrite, db.ifKnown(body))
	}))
}

// ifKnown keeps body from a database that a newer program has upgraded since it was opened.
func (db *database) ifKnown(body func(*tx) error) func(*tx) error {
	return func(t *tx) error {
		if db.format.version(t); t.err != nil {
			return t.err
		}
		return body(t)
	}
}

// code returns the extended result code of an error from SQLite, or 0.
func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code()
	}
	return 0
}

func primaryCode(err error) int { return code(err) & 0xff }

// noRoomToShare reports whether SQLite could not write the index file through which
// connections share the log. The first to connect must, even only to read.
func noRoomToShare(err error) bool {
	return code(err) == sqlite3.SQLITE_IOERR_SHMOPEN || code(err) == sqlite3.SQLITE_IOERR_SHMSIZE
}

// readAlone calls use with a connection that shuts all others out, and so needs no
// index file. It waits by reconnecting, because two such connections that waited in
// SQLite would each hold a lock that the other needs.
func readAlone(ctx context.Context, path string, use func(*conn) error) error {
	for deadline := time.Now().Add(lockWait); ; time.Sleep(rand.N(20 * time.Millisecond)) {
		err := withConn(ctx, uri(path, "rw", "locking_mode(EXCLUSIVE)", "query_only(ON)"), use)
		if primaryCode(err) != sqlite3.SQLITE_BUSY || time.Now().After(deadline) {
			return err
		}
	}
}

// explain turns an error from the database or its files into one for users.
func explain(name string, err error) error {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.error
	}
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	switch {
	case primaryCode(err) == sqlite3.SQLITE_NOTADB:
		err = errors.New("it is not an SQLite database, or its start is damaged")
	case primaryCode(err) == sqlite3.SQLITE_CORRUPT:
		err = damaged(err.Error())
	case primaryCode(err) == sqlite3.SQLITE_BUSY:
		err = fmt.Errorf("another process, perhaps a stopped one, keeps it locked: %w", err)
	case primaryCode(err) == sqlite3.SQLITE_CANTOPEN, primaryCode(err) == sqlite3.SQLITE_READONLY:
		err = fmt.Errorf("this user must be able to read and write both it and its directory: %w", err)
	case code(err) == sqlite3.SQLITE_IOERR_WRITE, noRoomToShare(err):
		err = fmt.Errorf("a write failed; is the disk full, or a quota used up? %w", err)
	}
	return fmt.Errorf("%w %s: %w", store.ErrUnavailable, name, err)
}

func damaged(how string) error {
	return fmt.Errorf("it is damaged (%s): restore a backup, or move it away to start afresh", how)
}
