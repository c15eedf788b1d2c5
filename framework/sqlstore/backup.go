package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/substorm-dev/substorm/framework"
)

// Backup copies a store that Open returned to a new file, which only this user can read. The copy is of one
// moment, and controllers may go on using the store meanwhile. The file appears whole or not at all.
// Backup refuses a path that exists, with an error that wraps [fs.ErrExist].
func Backup(ctx context.Context, s *framework.Store, path string) error {
	db, err := databaseOf(s)
	if err == nil {
		err = db.backup(ctx, path)
	}
	if err != nil {
		return fmt.Errorf("backing up to %s: %w", path, err)
	}
	return nil
}

func (db *database) backup(ctx context.Context, path string) error {
	if !missing(path) {
		return os.ErrExist
	}
	if hasLog(path) {
		return fmt.Errorf("another database's log, %s, would spoil the copy: %w", path+logSuffix, os.ErrExist)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }() // which is gone if all went well
	target, err := filepath.Abs(draft.Name())
	if err := errors.Join(err, draft.Close(), db.checkInPlace()); err != nil {
		return err
	}
	err = withPool(uri(db.path, "rw", patient), func(p *pool) error {
		if _, err := p.ExecContext(ctx, `VACUUM INTO ?`, target); err != nil {
			return err
		}
		return flush(target, os.O_RDWR)
	})
	if err != nil {
		return err
	}
	if err := os.Rename(target, path); err != nil {
		return err
	}
	return flushDir(filepath.Dir(path))
}
