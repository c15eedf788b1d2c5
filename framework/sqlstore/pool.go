package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// lockWait is how long to wait for another process to finish writing.
const lockWait = 30 * time.Second

var patient = fmt.Sprintf("busy_timeout(%d)", lockWait.Milliseconds())

// brief is for a writer that asks again and again, since a wait within SQLite cannot be cancelled.
const brief = "busy_timeout(50)"

// uri returns SQLite's name for the file at an absolute path, whatever characters it has.
func uri(path, mode string, pragmas ...string) string {
	path = filepath.ToSlash(path)
	if !strings.HasPrefix(path, "/") {
		path = "/" + path // a drive letter
	}
	// Temporary tables stay in memory so that reading needs no room on any disk.
	// On macOS only fullfsync gets past the drive's cache.
	pragmas = append([]string{"temp_store(MEMORY)", "fullfsync(ON)"}, pragmas...)
	query := url.Values{"mode": {mode}, "_pragma": pragmas}
	return (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String()
}

// pool is some connections to one file.
type pool struct{ *sql.DB }

// newPool makes no connection until one is needed.
func newPool(uri string, size int) (*pool, error) {
	connector, err := sqlite.NewConnector(uri)
	if err != nil {
		return nil, err
	}
	p := &pool{DB: sql.OpenDB(preparingConnector{connector})}
	p.SetMaxOpenConns(size)
	p.SetMaxIdleConns(size)
	return p, nil
}

// withPool calls use with a connection of its own.
func withPool(uri string, use func(*pool) error) error {
	p, err := newPool(uri, 1)
	if err != nil {
		return err
	}
	return errors.Join(use(p), p.Close())
}

// refusal carries an error that is about the request, not the database, out of a transaction.
type refusal struct{ error }

// access says what a transaction may do.
type access struct {
	readOnly   bool
	durability rows.Durability
}

var reading = access{readOnly: true}

// transact commits what body does, unless the transaction fails or body returns an error, which comes
// back as a refusal. Cancelling ctx never interrupts the commit, so it leaves no doubt about the outcome.
func (p *pool) transact(ctx context.Context, a access, body func(*tx) error) error {
	t, err := p.begin(ctx, a, time.Now().Add(lockWait))
	if err != nil {
		return err
	}
	defer t.release()
	if err := t.run(body); err != nil {
		return err
	}
	t.commit()
	return t.err
}

// begin returns a transaction, which must be released. It waits until a deadline for another process that is writing.
func (p *pool) begin(ctx context.Context, a access, deadline time.Time) (*tx, error) {
	for {
		t, err := p.tryBegin(ctx, a)
		if primaryCode(err) != sqlite3.SQLITE_BUSY || time.Now().After(deadline) {
			return t, err
		}
	}
}

func (p *pool) tryBegin(ctx context.Context, a access) (*tx, error) {
	conn, err := p.Conn(ctx)
	if err != nil {
		return nil, err
	}
	t := &tx{ctx: ctx, conn: conn, access: a}
	if a.durability == rows.SurvivesCrash {
		t.exec(`PRAGMA synchronous = NORMAL`)
	}
	if a.readOnly {
		t.exec(`BEGIN`)
	} else {
		// A writer takes the lock as it begins, because one that read first could not wait for it.
		t.exec(`BEGIN IMMEDIATE`)
	}
	if t.err != nil {
		t.release()
		return nil, t.err
	}
	t.isOpen = true
	return t, nil
}

// run returns the transaction's failure if there is one, and otherwise any error from body as a refusal.
func (t *tx) run(body func(*tx) error) error {
	if err := body(t); t.usable() && err != nil {
		return refusal{err}
	}
	return t.err
}

func (t *tx) commit() {
	t.exec(`COMMIT`)
	t.isOpen = t.err != nil
}

// release rolls back what has not been committed. It gives the connection back to its pool as it was taken, or else closes it.
func (t *tx) release() {
	// One that could not share the log holds a lock that would shut out readAlone.
	fit := !noRoomToShare(t.err)
	if t.isOpen {
		// The plain error means that SQLite has rolled back by itself, as it may on a full disk.
		_, err := t.conn.ExecContext(context.Background(), `ROLLBACK`)
		fit = fit && (err == nil || code(err) == sqlite3.SQLITE_ERROR)
	}
	if fit && t.access.durability == rows.SurvivesCrash {
		_, err := t.conn.ExecContext(context.Background(), `PRAGMA synchronous = FULL`)
		fit = err == nil
	}
	if !fit {
		_ = t.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = t.conn.Close()
}
