package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/substorm-dev/substorm/framework"
)

const logSuffix = "-wal"

func hasLog(path string) bool {
	info, err := os.Stat(path + logSuffix)
	return err == nil && info.Size() > 0
}

// findings describe a database that can be used.
type findings struct {
	version int
	// logged is true in write-ahead mode.
	logged bool
}

// inspect makes sure that the file is a store, in this format or an earlier one, without changing it.
// It reads the whole of one that is about to be upgraded, and only the start of any other.
func inspect(ctx context.Context, path string) (findings, error) {
	var found findings
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return found, err
	case !info.Mode().IsRegular():
		return found, errors.New("it is not a regular file")
	case info.Size() <= 1: // which SQLite would take for a new database
		return found, damaged("the file is empty")
	}
	// A connection that may write would fold a leftover log into the file. One that
	// may not would leave an empty log behind, where there was none.
	mode, whole := "rw", !hasLog(path)
	if !missing(path+logSuffix) || !missing(path+"-journal") {
		mode = "ro"
	}
	use := func(p *pool) error {
		return p.transact(ctx, reading, func(t *tx) error {
			found = identify(t)
			if whole {
				checkSize(t, info.Size())
			}
			if found.version < format {
				checkPages(t)
			}
			return nil
		})
	}
	err = withPool(uri(path, mode, patient, "query_only(ON)"), use)
	if noRoomToShare(err) {
		err = readAlone(path, use)
	}
	return found, err
}

func identify(t *tx) findings {
	var id int
	if t.get(`PRAGMA application_id`, nil, &id) && id != applicationID {
		t.fail(errors.New("it is an SQLite database, but not Substorm's"))
	}
	version := t.version()
	if version < 1 {
		t.fail(damaged(fmt.Sprintf("there is no format %d", version)))
	}
	var mode string
	t.get(`PRAGMA journal_mode`, nil, &mode)
	return findings{version: version, logged: mode == "wal"}
}

// checkSize finds a cut within the last page, which SQLite would pad with zeros.
func checkSize(t *tx, size int64) {
	var page int64
	if t.get(`PRAGMA page_size`, nil, &page) && size%page != 0 {
		t.fail(damaged("the file ends in the middle of a page"))
	}
}

func checkPages(t *tx) {
	var verdict string
	if t.get(`PRAGMA quick_check(1)`, nil, &verdict) && verdict != "ok" {
		t.fail(damaged(verdict[strings.LastIndexByte(verdict, '\n')+1:]))
	}
}

// Check reads every page of a store that Open returned, and reports the first damage to its structure. It takes
// time in proportion to the file. Without it, such damage is reported by the first call that meets it.
func Check(ctx context.Context, s *framework.Store) error {
	db, err := databaseOf(s)
	if err != nil {
		return err
	}
	return db.read(ctx, func(t *tx) error {
		checkPages(t)
		return nil
	})
}
