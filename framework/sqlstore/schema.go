package sqlstore

import (
	"context"
	"fmt"
)

// applicationID marks a database as Substorm's. It spells "SbSt".
const applicationID = 0x53625374

// A migration takes a database from one version of the format to the next. It runs
// with foreign keys off, so that it can rebuild a table.
type migration func(*tx)

// A format lists the migrations that lead to it from an empty database. Its length is
// its version, which is kept in SQLite's user_version.
type format []migration

// current only ever grows, and each version has a fixture in testdata. A new field in
// a document needs a new version too if an older program must not drop it; its
// migration may be empty.
var current = format{
	func(t *tx) { t.script(version1 + metricsTables + experimentTables) },
	// Specs gained containers and volumes, and statuses the count of failures to launch and arrival at the barrier.
	func(*tx) {},
}

// A column named doc holds a document (see encode). Times are text (see timeText).
// What changes at different rates is in different rows, since SQLite rewrites rows whole.
const version1 = `
CREATE TABLE frameworks (
	id         INTEGER PRIMARY KEY, -- the order of submission
	uid        TEXT NOT NULL UNIQUE,
	key        TEXT NOT NULL,
	cluster    TEXT NOT NULL,
	generation INTEGER NOT NULL,
	ttl        INTEGER,             -- seconds
	finished   TEXT,
	expires    TEXT,                -- finished plus ttl, until it is removed
	removed    TEXT
) STRICT;
CREATE UNIQUE INDEX frameworks_by_key ON frameworks (key) WHERE removed IS NULL;
CREATE INDEX frameworks_unfinished ON frameworks (id) WHERE finished IS NULL AND removed IS NULL;
CREATE INDEX frameworks_expiring ON frameworks (expires) WHERE expires IS NOT NULL;
CREATE INDEX frameworks_removed ON frameworks (removed) WHERE removed IS NOT NULL;

CREATE TABLE specs (
	framework INTEGER PRIMARY KEY REFERENCES frameworks ON DELETE CASCADE,
	digest    TEXT NOT NULL,
	doc       BLOB NOT NULL
) STRICT;

CREATE TABLE statuses (
	framework INTEGER PRIMARY KEY REFERENCES frameworks ON DELETE CASCADE,
	revision  INTEGER NOT NULL,
	doc       BLOB NOT NULL
) STRICT;

CREATE TABLE files (
	framework INTEGER NOT NULL REFERENCES frameworks ON DELETE CASCADE,
	sha256    TEXT NOT NULL,
	content   BLOB NOT NULL,        -- sealed like a document
	UNIQUE (framework, sha256)
) STRICT;

CREATE TABLE tasks (
	framework INTEGER NOT NULL REFERENCES frameworks ON DELETE CASCADE,
	role      TEXT NOT NULL,
	idx       INTEGER NOT NULL,
	revision  INTEGER NOT NULL,
	doc       BLOB NOT NULL,
	UNIQUE (framework, role, idx)
) STRICT;
CREATE INDEX tasks_by_revision ON tasks (framework, revision);

CREATE TABLE jobs (
	framework INTEGER NOT NULL REFERENCES frameworks ON DELETE CASCADE,
	name      TEXT NOT NULL,
	doc       BLOB NOT NULL,
	UNIQUE (framework, name)
) STRICT;

CREATE TABLE ended_attempts (
	id        INTEGER PRIMARY KEY,
	framework INTEGER NOT NULL REFERENCES frameworks ON DELETE CASCADE,
	attempt   INTEGER NOT NULL,
	revision  INTEGER NOT NULL,
	doc       BLOB NOT NULL
) STRICT;
CREATE INDEX ended_attempts_by_revision ON ended_attempts (framework, revision);

CREATE TABLE ended_tasks (
	id        INTEGER PRIMARY KEY,
	framework INTEGER NOT NULL REFERENCES frameworks ON DELETE CASCADE,
	attempt   INTEGER NOT NULL,     -- the Framework's
	role      TEXT NOT NULL,
	idx       INTEGER NOT NULL,
	ordinal   INTEGER NOT NULL,     -- counts the entries of one attempt, role and idx from 0
	revision  INTEGER NOT NULL,
	doc       BLOB NOT NULL
) STRICT;
CREATE INDEX ended_tasks_by_task ON ended_tasks (framework, role, idx, attempt, ordinal);
CREATE INDEX ended_tasks_by_attempt ON ended_tasks (framework, attempt);
CREATE INDEX ended_tasks_by_revision ON ended_tasks (framework, revision);

CREATE TABLE fences (
	cluster     TEXT NOT NULL,
	role        TEXT NOT NULL,
	environment TEXT NOT NULL,
	name        TEXT NOT NULL,
	due         TEXT NOT NULL,
	PRIMARY KEY (cluster, role, environment, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE boards (
	cluster TEXT PRIMARY KEY,
	content BLOB NOT NULL           -- sealed like a document
) STRICT;

CREATE TABLE claims (
	name        TEXT PRIMARY KEY,
	session     TEXT NOT NULL,      -- names its lock file; the claim is void unless that is locked
	description TEXT NOT NULL
) STRICT, WITHOUT ROWID;
`

// version returns the database's version, and fails if that is later than f.
func (f format) version(t *tx) (version int) {
	t.get(`PRAGMA user_version`, nil, &version)
	if version > len(f) {
		t.fail(fmt.Errorf("it is in format %d, from a newer Substorm, and this one reads up to format %d: upgrade Substorm", version, len(f)))
	}
	return version
}

// migrate brings the database up to f, wholly or not at all.
func (f format) migrate(ctx context.Context, c *conn) error {
	return c.transact(ctx, beginWrite, func(t *tx) error {
		for version := f.version(t); version < len(f) && t.err == nil; version++ {
			f[version](t)
			t.script(fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA user_version = %d`, applicationID, version+1))
			if t.err != nil && version > 0 {
				t.err = fmt.Errorf("upgrading it to format %d: %w", version+1, t.err)
			}
		}
		return nil
	})
}
