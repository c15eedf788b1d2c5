package sqlstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
)

func names(t testing.TB, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func unixOnly(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix's file names, modes and links")
	}
}

func TestAnyPathNamesOneFile(t *testing.T) {
	unixOnly(t)
	for _, name := range []string{"a b", "a?mode=ro&b", "a#b", "100%", "%2e%41", "a+b", "état 状態", ":memory:", "file:x", `a'b"c\d`, "a\nb"} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			path := filepath.Join(name, name)
			s := openAt(t, path)
			s.OK(s.Put(storetest.Framework("a")))
			s.OK(s.Store.Close())
			storetest.Equal(t, names(t, "."), []string{name})
			storetest.Equal(t, names(t, name), []string{name, name + "-locks"})
			t.Chdir(name)
			s = openAt(t, name)
			t.Chdir(t.TempDir())
			storetest.Equal(t, s.Get("default/a").Framework().Metadata.UID, "uid-a")
		})
	}
}

func TestWhatOpenMakesIsPrivate(t *testing.T) {
	unixOnly(t)
	top := filepath.Join(t.TempDir(), "a")
	path := filepath.Join(top, "b", "state.db")
	openAt(t, path).Drive(storetest.Framework("a"))
	for name, want := range map[string]fs.FileMode{
		top: 0o700, filepath.Dir(path): 0o700, lockDir(path): 0o700, path: 0o600, path + "-wal": 0o600, path + "-shm": 0o600,
	} {
		info, err := os.Stat(name)
		must(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has the mode %v, want %v", name, got, want)
		}
	}
}

func TestClaimsHoldThroughALink(t *testing.T) {
	unixOnly(t)
	path, link := newPath(t), newPath(t)
	openAt(t, path).Session("first", "x")
	must(t, os.Symlink(path, link))
	s := openAt(t, link)
	s.Is(s.Session("second").Claim(t.Context(), "x"), store.ErrClaimed)
}

func TestPathsThatCannotHoldAStore(t *testing.T) {
	unixOnly(t)
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.WriteFile(at("orphan-wal"), []byte("the last changes"), 0o600))
	must(t, os.Symlink(at("unmounted/state.db"), at("dangling")))
	for path, why := range map[string]string{
		"":                        "path is empty",
		dir:                       "not a regular file",
		at("orphan-wal/state.db"): "not a directory",
		at("dangling"):            "no such file",
		at("orphan"):              "its log " + at("orphan-wal"),
	} {
		_, err := Open(path)
		unavailable(t, err, path, why)
	}
	storetest.Equal(t, string(contents(t, at("orphan-wal"))), "the last changes")
}

func TestAnInterruptedCreationIsBegunAgain(t *testing.T) {
	path := newPath(t)
	must(t, os.Mkdir(lockDir(path), 0o700))
	must(t, os.WriteFile(filepath.Join(lockDir(path), "draft"), []byte("SQLite format 3\x00 and no more"), 0o600))
	openAt(t, path).Drive(storetest.Framework("a")).Check()
}

func TestFirstOpenersInOneProcessShareOneStore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "state.db")
	var group errgroup.Group
	for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
		group.Go(func() error {
			h, err := Open(path)
			if err != nil {
				return err
			}
			return storetest.Use(t, store.Unwrap(h)).Put(storetest.Framework(name))
		})
	}
	must(t, group.Wait())
	storetest.Equal(t, number(openAt(t, path), `SELECT count(*) FROM heads`), 6)
}

func TestOnlyWritesThatAskForItSkipTheWaitForTheDisk(t *testing.T) {
	const normal, full = 1, 2
	db := databaseIn(openAt(t, newPath(t)))
	synchronous := func(d rows.Durability, outcome error) (level int) {
		err := db.Write(t.Context(), d, func(inner rows.Tx) error {
			inner.(*tx).get(`PRAGMA synchronous`, nil, &level)
			return outcome
		})
		storetest.Equal(t, errors.Is(err, outcome), true)
		return level
	}
	for _, outcome := range []error{nil, errors.New("refused")} {
		storetest.Equal(t, synchronous(rows.SurvivesPowerLoss, outcome), full)
		storetest.Equal(t, synchronous(rows.SurvivesCrash, outcome), normal)
		storetest.Equal(t, synchronous(rows.SurvivesPowerLoss, outcome), full)
	}
}
