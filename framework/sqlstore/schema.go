package sqlstore

import (
	"context"
	"fmt"
)

// applicationID marks a database as Substorm's. It spells "SbSt".
const applicationID = 0x53625374

// format is the version of what is stored, which is kept in SQLite's user_version. A new field in
// a row needs a new version too, if an older program must not drop it. Each version has a fixture in testdata.
const format = 2

// migrations take a database from the version that is their key to the next.
var migrations = map[int]func(*tx){1: fromFormat1}

// schema is that of an empty database. The columns are the fields of rows.Head and rows.Row.
const schema = `
CREATE TABLE heads (
	id            INTEGER PRIMARY KEY,
	uid           TEXT NOT NULL UNIQUE,
	kind          TEXT NOT NULL,
	key           TEXT NOT NULL,
	run           INTEGER NOT NULL,
	last_run      INTEGER NOT NULL,
	latest        INTEGER NOT NULL,
	owner         TEXT NOT NULL,
	user          TEXT NOT NULL,
	shared_with   TEXT NOT NULL,
	cluster       TEXT NOT NULL,
	generation    INTEGER NOT NULL,
	revision      INTEGER NOT NULL,
	feed_revision INTEGER NOT NULL,
	finished      INTEGER NOT NULL,
	removed       INTEGER NOT NULL,
	collecting    INTEGER NOT NULL,
	awaited       INTEGER NOT NULL,
	expires       TEXT NOT NULL,
	due           TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX heads_by_key ON heads (key, run) WHERE NOT removed;
CREATE UNIQUE INDEX heads_latest ON heads (key) WHERE latest;
CREATE INDEX heads_by_owner ON heads (owner, feed_revision) WHERE owner != '';
CREATE INDEX heads_by_feed ON heads (feed_revision);
CREATE INDEX heads_active ON heads (id) WHERE NOT removed AND (NOT finished OR collecting);
CREATE INDEX heads_by_due ON heads (due) WHERE due != '';

CREATE TABLE rows (
	object   INTEGER NOT NULL,
	section  INTEGER NOT NULL,
	name     TEXT NOT NULL,
	idx      INTEGER NOT NULL,
	ordinal  INTEGER NOT NULL,
	revision INTEGER NOT NULL,
	data     BLOB NOT NULL,
	UNIQUE (object, section, name, idx, ordinal)
) STRICT;
CREATE INDEX rows_by_revision ON rows (object, section, revision) WHERE revision != 0;

CREATE TABLE counter (revision INTEGER NOT NULL) STRICT;
INSERT INTO counter VALUES (0);
`

// version returns the database's version, and fails if that is later than this program's.
func (t *tx) version() (version int) {
	t.get(`PRAGMA user_version`, nil, &version)
	if version > format {
		t.fail(fmt.Errorf("it is in format %d, from a newer Substorm, and this one reads up to format %d: upgrade Substorm", version, format))
	}
	return version
}

// migrate brings a database, which may be empty, to the present format, wholly or not at all.
func migrate(ctx context.Context, p *pool) error {
	return p.transact(ctx, access{}, func(t *tx) error {
		version := t.version()
		if version == 0 {
			t.exec(schema)
		}
		for ; version > 0 && version < format && t.err == nil; version++ {
			migrations[version](t)
			if t.err != nil {
				t.err = fmt.Errorf("upgrading it to format %d: %w", version+1, t.err)
			}
		}
		t.exec(fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA user_version = %d`, applicationID, format))
		return nil
	})
}
