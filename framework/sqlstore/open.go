package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Open opens the store in the file at path. If there is none it creates one, with
// any missing directories, for this user alone. Beside the file it keeps others whose
// names begin with the file's.
//
// A store in an earlier format is upgraded. A file that is newer, cut short, empty or
// not a store is refused and left as it is. So is one on a network file system
// that another machine was the first to open.
func Open(path string) (*framework.Store, error) {
	db, err := open(context.Background(), path)
	if err != nil {
		return nil, err
	}
	return store.Wrap(store.New(db)), nil
}

func open(ctx context.Context, name string) (*database, error) {
	if name == "" {
		return nil, fmt.Errorf("%w: its path is empty", store.ErrUnavailable)
	}
	if err := thisMachine().own(name); err != nil {
		return nil, explain(name, err)
	}
	path, err := locate(ctx, name)
	if err != nil {
		return nil, explain(name, err)
	}
	found, err := inspect(ctx, path)
	if err == nil && (found.version < format || !found.logged) {
		err = setUp(path, func() error { return upgrade(ctx, path) })
	}
	if err != nil {
		return nil, explain(name, err)
	}
	db, err := newDatabase(name, path)
	return db, explain(name, err)
}

// locate creates the database if need be, and returns the one path by which every
// process knows it, however each has named it.
func locate(ctx context.Context, name string) (string, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	if missing(path) {
		if err := setUp(path, func() error { return create(ctx, path) }); err != nil {
			return "", err
		}
	}
	return filepath.EvalSymlinks(path)
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// setUp calls change while no other process is creating or upgrading the database.
func setUp(path string, change func() error) error {
	if err := makeDir(lockDir(path)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	guard := flock.New(filepath.Join(lockDir(path), "setup"), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	if _, err := guard.TryLockContext(ctx, 5*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return errors.New("another process is still creating or upgrading it")
	} else if err != nil {
		return err
	}
	return errors.Join(change(), guard.Close())
}

// create builds the database elsewhere and moves it into place, so that nobody ever
// finds half of one, and an empty file can only be one that has been truncated.
func create(ctx context.Context, path string) error {
	if !missing(path) {
		return nil
	}
	if hasLog(path) {
		return fmt.Errorf("it is missing, but its log %s is there: put the file back, or move the log away too", path+logSuffix)
	}
	draft := filepath.Join(lockDir(path), "draft")
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	err := withPool(uri(draft, "rw", "journal_mode(MEMORY)", "synchronous(OFF)"), func(p *pool) error {
		if err := migrate(ctx, p); err != nil {
			return err
		}
		return useLog(ctx, p)
	})
	if err != nil {
		return err
	}
	if err := flush(draft, os.O_RDWR); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return flushDir(filepath.Dir(path))
}

func upgrade(ctx context.Context, path string) error {
	return withPool(uri(path, "rw", patient, "synchronous(FULL)"), func(p *pool) error {
		if err := useLog(ctx, p); err != nil {
			return err
		}
		return migrate(ctx, p)
	})
}

// useLog puts a database in write-ahead mode for good. A copy made by VACUUM INTO is not.
func useLog(ctx context.Context, p *pool) error {
	var mode string
	if err := p.QueryRowContext(ctx, `PRAGMA journal_mode = WAL`).Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return errors.New("its file system cannot keep a write-ahead log: use a local one")
	}
	return nil
}

// makeDir is os.MkdirAll, except that the parents that it makes survive a loss of power.
func makeDir(dir string) error {
	var made []string
	for parent := filepath.Dir(dir); missing(parent) && parent != filepath.Dir(parent); parent = filepath.Dir(parent) {
		made = append(made, parent)
	}
	err := os.MkdirAll(dir, 0o700)
	for i := 0; i < len(made) && err == nil; i++ {
		err = flushDir(filepath.Dir(made[i]))
	}
	return err
}

// flush must never be given a database that is in use: closing any descriptor of a
// file drops all the locks that SQLite holds on it in this process.
func flush(path string, flag int) error {
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func flushDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // which has no such call
	}
	return flush(dir, os.O_RDONLY)
}
