package pgstore

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// migrations take the tables from the format that is their index to the next. A new field in
// a row needs a new format too, if an older program must not drop it.
var migrations = []string{schema}

// The columns of the first two tables are the fields of rows.Head and rows.Row. Users' text is kept as bytes, because
// those sort as the store expects whatever the database's locale, and because PostgreSQL's text cannot hold them all.
const schema = `
CREATE TABLE substorm_heads (
	id            bigint PRIMARY KEY,
	uid           bytea NOT NULL UNIQUE,
	kind          bytea NOT NULL,
	key           bytea NOT NULL,
	run           bigint NOT NULL,
	last_run      bigint NOT NULL,
	latest        boolean NOT NULL,
	owner         bytea NOT NULL,
	username      bytea NOT NULL,
	shared_with   bytea NOT NULL,
	cluster       bytea NOT NULL,
	generation    bigint NOT NULL,
	revision      bigint NOT NULL,
	feed_revision bigint NOT NULL,
	finished      boolean NOT NULL,
	removed       boolean NOT NULL,
	collecting    boolean NOT NULL,
	awaited       boolean NOT NULL,
	expires       text COLLATE "C" NOT NULL,
	due           text COLLATE "C" NOT NULL
);
CREATE UNIQUE INDEX ON substorm_heads (key, run) WHERE NOT removed;
CREATE UNIQUE INDEX ON substorm_heads (key) WHERE latest;
CREATE INDEX ON substorm_heads (owner, feed_revision, id) WHERE owner != '';
CREATE INDEX ON substorm_heads (feed_revision, id);
CREATE INDEX ON substorm_heads (id) WHERE NOT removed AND (NOT finished OR collecting);
CREATE INDEX ON substorm_heads (due, id) WHERE due != '';

CREATE TABLE substorm_rows (
	object   bigint,
	section  bigint,
	name     bytea,
	idx      bigint,
	ordinal  bigint,
	revision bigint NOT NULL,
	data     bytea NOT NULL,
	PRIMARY KEY (object, section, name, idx, ordinal)
);
CREATE INDEX ON substorm_rows (object, section, revision) WHERE revision != 0;

CREATE TABLE substorm_sessions (id text PRIMARY KEY, expires timestamptz NOT NULL);

CREATE TABLE substorm_commits (
	number     bigint PRIMARY KEY,
	stamp      bigint NOT NULL,
	revision   bigint NOT NULL,
	last_id    bigint NOT NULL,
	writer     text NOT NULL,
	reserved   timestamptz NOT NULL,
	everything boolean NOT NULL,
	objects    bigint[],
	sections   bigint[],
	names      bytea[]
);
INSERT INTO substorm_commits VALUES (0, 0, 0, 0, '', now(), true);

CREATE TABLE substorm_format (format integer NOT NULL);
INSERT INTO substorm_format VALUES (0);
`

// The advisory locks. Their first number spells "SbSt".
const (
	setUpLock = `1398952820, 0`
	writeLock = `1398952820, 'substorm_format'::regclass::oid::int`
)

func checkFormat(format int) error {
	if format > len(migrations) {
		return fmt.Errorf("it is in format %d, from a newer Substorm, and this one reads up to format %d: upgrade Substorm", format, len(migrations))
	}
	return nil
}

// migrate brings the tables, which may be missing, to the present format, wholly or not at all.
func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	l, err := connect(ctx, pool)
	if err != nil {
		return err
	}
	defer l.conn.Release()
	if format, err := readFormat(ctx, l); err != nil || format == len(migrations) {
		return err
	}
	return pgx.BeginTxFunc(ctx, l.conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		lock := fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = %d; SELECT pg_advisory_xact_lock(%s)`, frozenAfter.Milliseconds(), setUpLock)
		if _, err := tx.Exec(ctx, lock); err != nil {
			return err
		}
		format, err := readFormat(ctx, l)
		if err == nil && format > 0 {
			_, err = tx.Exec(ctx, `SELECT pg_advisory_xact_lock(`+writeLock+`)`)
		}
		for ; format < len(migrations) && err == nil; format++ {
			_, err = tx.Exec(ctx, migrations[format]+`; UPDATE substorm_format SET format = format + 1`)
		}
		if err != nil {
			return fmt.Errorf("setting up its tables: %w", err)
		}
		return nil
	})
}

// readFormat returns 0 if there are no tables.
func readFormat(ctx context.Context, l *link) (format int, _ error) {
	var exists bool
	// This sees what was committed during the wait for a lock, which to_regclass may not.
	l.get(`SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'substorm_format' AND schemaname = current_schema())`, nil, &exists)
	if l.send(ctx) == nil && exists {
		l.get(`SELECT format FROM substorm_format`, nil, &format)
	}
	if err := l.send(ctx); err != nil {
		return 0, err
	}
	return format, checkFormat(format)
}
