package sqlstore

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

const pageSize = 4096

// refused makes sure that Open says why it refuses the file, and leaves it and its log as they are.
func refused(t *testing.T, path, why string) {
	t.Helper()
	before, dir := map[string][]byte{}, filepath.Dir(path)
	for _, name := range names(t, dir) {
		before[name] = contents(t, filepath.Join(dir, name))
	}
	_, err := Open(path)
	unavailable(t, err, path, why)
	for name, content := range before {
		if !bytes.Equal(contents(t, filepath.Join(dir, name)), content) {
			t.Errorf("%s has changed", name)
		}
	}
	if !hasLog(path) {
		storetest.Equal(t, names(t, dir), []string{filepath.Base(path)})
	}
}

func place(t testing.TB, content []byte) string {
	t.Helper()
	path := newPath(t)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// sound returns the bytes of a closed store.
func sound(t *testing.T) []byte {
	t.Helper()
	path := newPath(t)
	s := openAt(t, path)
	s.Drive(storetest.Framework("a")).Resize("worker", 100).Retry("worker", 0).Save()
	s.OK(s.Store.Close())
	return contents(t, path)
}

func TestDamagedFilesAreRefusedUntouched(t *testing.T) {
	whole := sound(t)
	for _, size := range []int{0, 1, 15, 100, pageSize, len(whole) / 2, len(whole) - pageSize, len(whole) - 1} {
		t.Run(fmt.Sprint("cut to ", size), func(t *testing.T) { refused(t, place(t, whole[:size]), "damaged") })
	}
	for page := range len(whole) / pageSize {
		t.Run(fmt.Sprint("page ", page, " zeroed"), func(t *testing.T) {
			content := bytes.Clone(whole)
			clear(content[page*pageSize:][:pageSize])
			path := place(t, content)
			opened, err := Open(path)
			if err == nil {
				err = Check(t.Context(), opened)
				must(t, opened.Close())
			}
			unavailable(t, err, path, "damaged")
			storetest.Equal(t, bytes.Equal(contents(t, path), content), true)
		})
	}
	t.Run("text", func(t *testing.T) { refused(t, place(t, []byte("kind: Framework\n")), "not an SQLite database") })
}

func TestOtherDatabasesAreRefusedUntouched(t *testing.T) {
	whole := sound(t)
	for _, c := range []struct {
		from            []byte
		statements, why string
	}{
		{nil, `CREATE TABLE notes (text)`, "not Substorm's"},
		{nil, `PRAGMA journal_mode = WAL; CREATE TABLE frameworks (id); PRAGMA user_version = 1`, "not Substorm's"},
		{whole, `PRAGMA user_version = 999`, "format 999, from a newer Substorm"},
		{whole, `PRAGMA user_version = 0`, "no format 0"},
		{whole, `PRAGMA user_version = -1`, "no format -1"},
	} {
		t.Run(c.statements, func(t *testing.T) {
			path := place(t, c.from)
			tamper(t, path, c.statements)
			refused(t, path, c.why)
		})
	}
}

func TestALogLeftByANewerProgramStaysAsItIs(t *testing.T) {
	path := newPath(t)
	s := openAt(t, path)
	s.OK(s.Put(storetest.Framework("a")))
	tamper(t, path, `PRAGMA user_version = 999`)
	crashed := place(t, contents(t, path))
	must(t, os.WriteFile(crashed+logSuffix, contents(t, path+logSuffix), 0o600))
	refused(t, crashed, "format 999")
}

func TestOneDamagedRowSparesTheOtherFrameworks(t *testing.T) {
	slow.Test(t)
	const erase = `data = x''`
	for _, c := range []struct {
		section rows.Section
		change  string
	}{
		{store.SubmittedRow, `data = CAST('{' AS BLOB)`},
		{store.RequestsRow, erase},
		{store.StatusRow, `data = CAST(replace(CAST(data AS TEXT), '"pending":2', '"pending":3') AS BLOB)`},
		{store.StatusRow, `section = 99`},
		{store.TaskRows, erase},
		{store.TaskRows, `name = 'lost' || idx`},
		{store.JobRows, erase},
		{store.EndedTaskRows, erase},
		{store.EndedAttemptRows, erase},
	} {
		t.Run(fmt.Sprint("section ", c.section), func(t *testing.T) {
			path := newPath(t)
			s := openAt(t, path)
			drivers := map[string]*storetest.Driver{}
			for _, name := range []string{"a", "bad", "c"} {
				s.OK(s.Put(storetest.Framework(name)))
				d := s.Drive(storetest.Framework(name)).Restart().Resize("worker", 2).Retry("worker", 0)
				d.AddJob("j")
				d.Save()
				drivers[name] = d
			}
			tamper(t, path, fmt.Sprintf(`UPDATE rows SET %s WHERE object = 2 AND section = %d`, c.change, c.section))

			s = openAt(t, path)
			_, loadErr := s.Store.Load(t.Context(), "uid-bad")
			_, historyErr := s.Store.History(t.Context(), "uid-bad", store.TaskFilter{})
			err := errors.Join(loadErr, historyErr)
			wantFailure(t, err, "default/bad (UID uid-bad) is damaged")
			unreadable, _ := errors.AsType[*store.UnreadableError](err)
			storetest.Equal(t, unreadable.Head.UID, "uid-bad")

			page, err := s.Store.List(t.Context(), store.ListQuery{})
			if c.section <= store.StatusRow {
				wantFailure(t, err, "default/bad")
				storetest.Equal(t, page.Objects, []*store.Object{s.Get("default/a"), s.Get("default/c")})
				wantFailure(t, s.Put(storetest.Framework("bad")), "default/bad")
			} else {
				s.OK(err)
				storetest.Equal(t, len(page.Objects), 3)
			}
			active, err := s.Store.Active(t.Context())
			s.OK(err)
			storetest.Equal(t, len(active.Heads), 3)
			drivers["a"].Retry("worker", 1).Check()
			drivers["c"].Retry("worker", 1).Check()
		})
	}
}

func TestAnUnreadableFrameworkCanBeRemoved(t *testing.T) {
	path := newPath(t)
	s := openAt(t, path)
	s.OK(s.Put(storetest.Framework("a")))
	tamper(t, path, `UPDATE rows SET data = x''`)
	s.OK(s.Store.Remove(t.Context(), "uid-a", storetest.Epoch))
	f := storetest.Framework("a")
	f.Metadata.UID = "again"
	s.Drive(f).Check()
}

func TestADamagedFileIsAnErrorUntilItIsSubmittedAgain(t *testing.T) {
	file := storetest.File("x", strings.Repeat("x", 2*store.ContentPiece))
	for _, change := range []string{
		`UPDATE rows SET data = CAST(upper(data) AS BLOB) WHERE idx = 1`, `DELETE FROM rows WHERE idx = 1`, `DELETE FROM rows WHERE idx >= 0`,
	} {
		path := newPath(t)
		s := openAt(t, path)
		s.OK(s.Put(storetest.Framework("a", file)))
		tamper(t, path, fmt.Sprint(change, " AND section = ", store.ContentRows))
		_, err := s.Store.File(t.Context(), "uid-a", file.SHA256)
		wantFailure(t, err, "default/a (UID uid-a) is damaged")

		s.OK(s.Put(storetest.Framework("b", file)))
		content, err := s.Store.File(t.Context(), "uid-a", file.SHA256)
		s.OK(err)
		storetest.Equal(t, bytes.Equal(content, file.Content), true)
	}
}

func TestADamagedFenceHoldsUpNoOther(t *testing.T) {
	path := newPath(t)
	s := openAt(t, path)
	session, sound := s.Session("driver", "x"), store.Fence{Name: "sound", Due: storetest.Epoch}
	s.OK(session.AddFence(t.Context(), "x", store.Fence{Name: "bad"}))
	s.OK(session.AddFence(t.Context(), "x", sound))
	tamper(t, path, `UPDATE rows SET data = x'' WHERE name LIKE '%bad%'`)
	fences, err := s.Store.DueFences(t.Context(), "", storetest.Epoch)
	wantFailure(t, err, "bad")
	storetest.Equal(t, fences, []store.Fence{sound})
}

func TestNotableTasksAreFoundWithoutTheirList(t *testing.T) {
	for _, harm := range []string{`DELETE FROM rows`, `UPDATE rows SET data = x''`} {
		path := newPath(t)
		d := openAt(t, path).Drive(storetest.Framework("a")).Resize("worker", 300)
		d.Task("worker", 280).State = "AttemptPreparing"
		d.Save()
		tamper(t, path, fmt.Sprint(harm, ` WHERE section = `, store.NotableRows))

		s := openAt(t, path)
		f, err := s.Store.LoadNotable(t.Context(), "uid-a")
		s.OK(err)
		storetest.Equal(t, f.Status.AttemptStatus.TaskRole("worker").TaskStatuses, d.Attempt().TaskRole("worker").TaskStatuses[280:281])
	}
}
