package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rowjson"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// database is the rows.DB in one file.
type database struct {
	// name is the path as its user gave it, and path has its links resolved.
	name, path string
	// file is what was at path when the database was opened.
	file    fs.FileInfo
	readers *pool
	writer  *writer
	locks   *sessionLocks
	closed  atomic.Bool
	closing sync.Once
}

const (
	readers = 4
	// logLimit is the size to which the write-ahead log is cut back after a large change.
	logLimit = 8 << 20
)

func newDatabase(name, path string) (*database, error) {
	db := &database{name: name, path: path, locks: newSessionLocks(path)}
	var err error
	if db.file, err = os.Stat(path); err != nil {
		return nil, err
	}
	if db.readers, err = newPool(uri(path, "rw", patient, "query_only(ON)"), readers); err != nil {
		return nil, err
	}
	writing, err := newPool(uri(path, "rw", brief, "synchronous(FULL)", fmt.Sprintf("journal_size_limit(%d)", logLimit)), 1)
	if err != nil {
		return nil, errors.Join(err, db.readers.Close())
	}
	db.writer = newWriter(writing)
	return db, nil
}

func databaseOf(s *framework.Store) (*database, error) {
	db, ok := store.Unwrap(s).DB().(*database)
	if !ok {
		return nil, errors.New("the store was not opened by package sqlstore")
	}
	return db, nil
}

func (db *database) Close() (err error) {
	db.closing.Do(func() {
		db.closed.Store(true)
		err = explain(db.name, errors.Join(db.readers.Close(), db.writer.Close(), db.locks.close()))
	})
	return err
}

func (db *database) Unmarshal(data []byte, into any) error { return rowjson.Unmarshal(data, into) }

func (db *database) Read(ctx context.Context, body func(rows.Tx) error) error {
	return db.read(ctx, func(t *tx) error { return body(t) })
}

// read waits for no writer.
func (db *database) read(ctx context.Context, body func(*tx) error) error {
	use := func(p *pool) error {
		return p.transact(ctx, reading, func(t *tx) error {
			if db.check(t); t.err != nil {
				return t.err
			}
			t.locks = db.locks
			return body(t)
		})
	}
	err := use(db.readers)
	if noRoomToShare(err) {
		err = readAlone(db.path, use)
	}
	return db.explain(err)
}

func (db *database) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	return db.explain(db.writer.write(ctx, d, db.check, func(t *tx) error {
		t.locks = db.locks
		return body(t)
	}))
}

// check fails a transaction on a database that has been removed, or that a newer program has upgraded, since it was opened.
func (db *database) check(t *tx) {
	t.fail(db.checkInPlace())
	t.version()
}

func (db *database) BeginSession(context.Context) (string, error) {
	id, err := db.locks.begin()
	return id, db.explain(err)
}

func (db *database) EndSession(id string) error { return explain(db.name, db.locks.end(id)) }

func (db *database) LeaseLeft(string) time.Duration { return rows.Forever }

func (db *database) NextCommit() <-chan struct{} { return nil }

// Compact rewrites the file if a quarter of it or more is unused. Other writers wait meanwhile.
func (db *database) Compact(ctx context.Context) error {
	var pages, free int64
	err := db.read(ctx, func(t *tx) error {
		t.get(`PRAGMA page_count`, nil, &pages)
		t.get(`PRAGMA freelist_count`, nil, &free)
		return nil
	})
	if err != nil || free < pages/4 {
		return err
	}
	// The copy that VACUUM works on is as large as the store, so it must not be in memory.
	return db.explain(withPool(uri(db.path, "rw", patient, "synchronous(FULL)"), func(p *pool) error {
		_, err := p.ExecContext(ctx, `PRAGMA temp_store = FILE; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)`)
		return err
	}))
}

func (db *database) explain(err error) error {
	if _, refused := errors.AsType[refusal](err); err != nil && !refused && db.closed.Load() {
		return rows.ErrClosed
	}
	return explain(db.name, err)
}
