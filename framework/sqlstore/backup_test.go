//go:build unix

package sqlstore

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
)

func TestABackupTakenAmidWritesIsOfOneMoment(t *testing.T) {
	s := openAt(t, newPath(t))
	d := s.Drive(storetest.Framework("a"))
	saved := make(chan int)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var writer errgroup.Group
	writer.Go(func() (err error) {
		defer close(saved)
		for err == nil && ctx.Err() == nil {
			err = step(d)
			select {
			case saved <- d.Ledger.JobCount:
			default:
			}
		}
		return err
	})
	for range 3 {
		before, path := <-saved, newPath(t)
		s.OK(Backup(t.Context(), store.Wrap(s.Store), path))
		info, err := os.Stat(path)
		s.OK(err)
		storetest.Equal(t, info.Mode().Perm(), 0o600)
		storetest.Equal(t, names(t, filepath.Dir(path)), []string{"state.db"})

		restored := openAt(t, path)
		s.OK(Check(t.Context(), store.Wrap(restored.Store)))
		storetest.Equal(t, steps(restored) >= before, true)
		storetest.Equal(t, number(restored, `SELECT journal_mode = 'wal' FROM pragma_journal_mode`), 1)
		s.OK(step(restored.Adopt(restored.Session("successor", "default/a"), "uid-a")))
	}
	stop()
	s.OK(writer.Wait())
	d.Check()
}

func TestABackupThatFailsLeavesNothing(t *testing.T) {
	path, dir := newPath(t), t.TempDir()
	s := openAt(t, path)
	handle, target := store.Wrap(s.Store), filepath.Join(dir, "backup.db")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	s.Is(Backup(cancelled, handle, target), context.Canceled)
	s.Is(Backup(t.Context(), handle, filepath.Join(dir, "no", "backup.db")), fs.ErrNotExist)
	s.Is(Backup(t.Context(), handle, path), fs.ErrExist)
	err := Backup(t.Context(), store.Wrap(store.NewMemory()), target)
	storetest.Equal(t, strings.Contains(fmt.Sprint(err), "not opened by package sqlstore"), true)
	storetest.Equal(t, names(t, dir), nil)

	// SQLite would apply another database's log to the copy.
	must(t, os.WriteFile(target+logSuffix, []byte("the last changes"), 0o600))
	s.Is(Backup(t.Context(), handle, target), fs.ErrExist)
}

func TestCompactShrinksAStoreThatOthersHaveOpen(t *testing.T) {
	const size = 2 << 20
	path := newPath(t)
	s, other := openAt(t, path), openAt(t, path)
	s.OK(s.Put(storetest.Framework("big", storetest.File("data", strings.Repeat("x", size)))))
	d := other.Drive(storetest.Framework("a"))
	s.OK(step(d))
	s.OK(s.Store.Compact(t.Context()))
	storetest.Equal(t, sizeOf(t, path)+sizeOf(t, path+logSuffix) > size, true)

	s.OK(s.Store.Remove(t.Context(), "uid-big", storetest.Epoch))
	s.OK(s.Store.Compact(t.Context()))
	storetest.Equal(t, sizeOf(t, path)+sizeOf(t, path+logSuffix) < size/10, true)
	s.OK(step(d))
	storetest.Equal(t, steps(s), 2)
	s.OK(Check(t.Context(), store.Wrap(s.Store)))
}
