package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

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
func readAlone(path string, use func(*pool) error) error {
	for deadline := time.Now().Add(lockWait); ; time.Sleep(rand.N(20 * time.Millisecond)) {
		err := withPool(uri(path, "rw", "locking_mode(EXCLUSIVE)", "query_only(ON)"), use)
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
	return fmt.Errorf("%w %s: %w", rows.ErrUnavailable, name, err)
}

func damaged(how string) error {
	return fmt.Errorf("it is damaged (%s): restore a backup, or move it away to start afresh", how)
}
