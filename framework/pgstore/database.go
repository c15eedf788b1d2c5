package pgstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/substorm-dev/substorm/framework/internal/rowjson"
	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// database is the rows.DB in PostgreSQL.
type database struct {
	// name has no password, and id tells this process's commits from those of others.
	name, id string
	pool     *pgxpool.Pool
	// ctx ends when the database is closed.
	ctx   context.Context
	close func() error

	writer writer
	keeper keeper
	// drives is set by the first session. A process that has none would not earn back the reading of a mirror.
	drives atomic.Bool
	mirror mirror
	// catchingUp is set while an empty write brings the mirror up to date, and for a rest afterwards.
	catchingUp atomic.Bool
	// hasFailed is set by each call that the database fails, until the keeper has found that it works again.
	hasFailed atomic.Bool

	// looking is held while the state is read, and guards lastLook.
	looking  chan struct{}
	lastLook look
}

// look is one reading of the state, which serves all the reads that began before it.
type look struct {
	began time.Time
	state *state
	err   error
}

func newDatabase(pool *pgxpool.Pool, closePool func()) *database {
	ctx, cancel := context.WithCancel(context.Background())
	db := &database{name: describe(pool.Config()), id: rand.Text(), pool: pool, ctx: ctx, looking: make(chan struct{}, 1)}
	db.writer.db, db.writer.requests = db, make(chan *request)
	db.keeper.init(db)
	var background sync.WaitGroup
	background.Go(db.writer.run)
	background.Go(db.keeper.run)
	db.close = sync.OnceValue(func() error {
		err := db.endSessions(db.keeper.sessions())
		cancel()
		background.Wait()
		closePool()
		return err
	})
	return db
}

func (db *database) Close() error { return db.close() }

func (db *database) Unmarshal(data []byte, into any) error { return rowjson.Unmarshal(data, into) }

// Compact leaves the work to PostgreSQL's autovacuum.
func (db *database) Compact(context.Context) error { return nil }

func (db *database) Write(ctx context.Context, _ rows.Durability, body func(rows.Tx) error) error {
	return db.writer.write(ctx, func(t *tx) error { return body(t) })
}

func (db *database) Read(ctx context.Context, body func(rows.Tx) error) error {
	if err := cmp.Or(ctx.Err(), db.ctx.Err()); err != nil {
		return db.explain(ctx, err)
	}
	began := time.Now()
	result, err := db.mirror.read(ctx, began, nil, body)
	if result == unsure {
		seen, failure := db.look(ctx, began)
		if failure != nil {
			return db.explain(ctx, failure)
		}
		result, err = db.mirror.read(ctx, began, seen, body)
	}
	if result == answered {
		return err
	}
	err = db.readDirectly(ctx, body)
	if result == unsure && db.catchingUp.CompareAndSwap(false, true) {
		go db.catchUp()
	}
	return err
}

// catchUp is for a process that has nothing to write, and would otherwise never use its mirror again.
func (db *database) catchUp() {
	_ = db.writer.write(db.ctx, func(*tx) error { return nil }) // The next read that needs it tries again.
	time.AfterFunc(aloneAfter, func() { db.catchingUp.Store(false) })
}

// look returns the state as it was at some time after the given one.
func (db *database) look(ctx context.Context, after time.Time) (*state, error) {
	select {
	case db.looking <- struct{}{}:
		defer func() { <-db.looking }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if db.lastLook.began.After(after) {
		return db.lastLook.state, db.lastLook.err
	}
	next := look{began: time.Now(), state: &state{}}
	l, err := connect(ctx, db.pool)
	if err == nil {
		l.queryState(readersState, next.state)
		err = l.send(ctx)
		l.conn.Release()
	}
	if next.err = err; ctx.Err() == nil {
		db.lastLook = next
	}
	return next.state, err
}

// readDirectly runs body on a snapshot of the database's.
func (db *database) readDirectly(ctx context.Context, body func(rows.Tx) error) error {
	l, err := connect(ctx, db.pool)
	if err != nil {
		return db.explain(ctx, err)
	}
	defer func() { go l.end() }()
	t := &tx{ctx: ctx, link: l, state: &state{}}
	l.exec(`BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY`)
	l.exec(`SELECT ` + planSettings + `, set_config('idle_in_transaction_session_timeout', '1min', true)`)
	l.queryState(readersState, t.state)
	err = rows.NewMemory().Write(ctx, rows.SurvivesCrash, func(empty rows.Tx) error {
		t.cache = cache{empty}
		return body(t)
	})
	return cmp.Or(db.explain(ctx, l.send(ctx)), err)
}

// explain turns a failure of the database into an error for users.
func (db *database) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case db.ctx.Err() != nil:
		return rows.ErrClosed
	}
	db.hasFailed.Store(true)
	// A timeout of the driver's must not pass for the end of the caller's context, so err is not wrapped.
	return fmt.Errorf("%w %s: %s", rows.ErrUnavailable, db.name, err.Error())
}
