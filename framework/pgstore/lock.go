package pgstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// frozenAfter is how long the holder of the write lock may be silent before the database ends its connection.
	frozenAfter = 5 * time.Second
	// lockWait is how long to wait for other processes to finish writing.
	lockWait = 30 * time.Second
)

// Every setting is for one transaction, so that none is left on a connection that a pooler or the pool's owner uses next.
const (
	// A table that was small when a statement was planned must still be read by its index when it is large.
	planSettings = `set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
		set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`
	// Every commit waits for the disk, even a claim's, since a session can outlive a restart of the database.
	durable = `CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

	beginWrite = `BEGIN ISOLATION LEVEL READ COMMITTED`
)

var (
	writeSettings = fmt.Sprintf(`%s, %s, set_config('idle_in_transaction_session_timeout', '%d', true), set_config('lock_timeout', '2s', true)`,
		planSettings, durable, frozenAfter.Milliseconds())
	tryLock = `SELECT pg_try_advisory_xact_lock(` + writeLock + `), ` + writeSettings
	// The database's own timeout misses a process that has frozen in the middle of sending statements or of reading their results.
	endFrozenHolder = fmt.Sprintf(`SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND granted AND (classid::int, objid::int, objsubid) = (%s, 2) AND datname = current_database()
		AND usename = current_user AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '%d ms'`, writeLock, frozenAfter.Milliseconds())
)

// lock begins a transaction that has the write lock, and reads the state.
func lock(ctx context.Context, pool *pgxpool.Pool, s *state) (*link, error) {
	const lockNotAvailable = "55P03"
	for deadline, again := time.Now().Add(lockWait), false; ; again = true {
		l, err := connect(ctx, pool)
		if err != nil {
			return nil, err
		}
		l.exec(beginWrite)
		l.exec(`SELECT ` + writeSettings)
		if again {
			l.exec(endFrozenHolder)
		}
		l.exec(`SELECT pg_advisory_xact_lock(` + writeLock + `)`)
		l.queryState(writersState, s)
		if err = l.send(ctx); err == nil {
			return l, nil
		}
		l.end()
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != lockNotAvailable {
			return nil, err
		} else if time.Now().After(deadline) {
			return nil, fmt.Errorf("another process has kept it locked for %v", lockWait)
		}
	}
}

// relock follows a commit. It begins the next transaction, which has the lock unless another process was waiting for it.
func (l *link) relock(s *state, locked *bool) {
	l.exec(beginWrite)
	l.get(tryLock, nil, locked, nil, nil, nil, nil, nil, nil, nil)
	l.queryState(writersState, s)
}
