//go:build linux || darwin

package sqlstore

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
)

// limitFiles makes the kernel refuse this process's writes past a size, until restore is called.
func limitFiles(t *testing.T, size int64) (restore func()) {
	t.Helper()
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(size), Max: before.Max}))
	restore = func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
	t.Cleanup(restore)
	return restore
}

// fillUp saves until there is no room, and then makes room. It returns the steps stored.
func fillUp(s *storetest.T, d *storetest.Driver, path string, makeRoom func()) int {
	s.Helper()
	err := step(d)
	for err == nil && d.Ledger.JobCount < 1000 {
		err = step(d)
	}
	unavailable(s, err, path, "full")
	unavailable(s, d.Try(), path, "full")
	// A change too large for SQLite's cache fails before its commit.
	unavailable(s, s.Put(storetest.Framework("b", storetest.File("big", strings.Repeat("x", 3<<20)))), path, "full")
	storetest.Equal(s, steps(s), d.Ledger.JobCount-1)
	storetest.Equal(s, s.Holder("default/a"), "driver")
	_, err = s.Store.Get(s.Context(), store.Ref{Key: "default/b"})
	s.Is(err, store.ErrNotFound)
	_, err = s.Store.Expire(s.Context(), storetest.Epoch)
	s.OK(err)

	makeRoom()
	d.Check()
	return steps(s)
}

func TestADatabaseThatCannotGrow(t *testing.T) {
	path := newPath(t)
	s := openAt(t, path)
	d := s.Drive(storetest.Framework("a"))
	limit := func(pages int) {
		_, err := databaseIn(s).writer.ExecContext(t.Context(), fmt.Sprint(`PRAGMA max_page_count = `, pages))
		s.OK(err)
	}
	limit(number(s, `PRAGMA page_count`) + 4)
	stored := fillUp(s, d, path, func() { limit(1 << 30) })
	storetest.Equal(t, stored, d.Ledger.JobCount)
}

func TestWritesThatTheKernelRefuses(t *testing.T) {
	if path, ok := inChild(); ok {
		s := openAt(t, path)
		d := s.Drive(storetest.Framework("a"))
		fillUp(s, d, path, limitFiles(t, sizeOf(t, path+logSuffix)+200_000))

		// Die with the disk full again, and a torn write at the end of the log.
		limitFiles(t, sizeOf(t, path+logSuffix)+5000)
		err := step(d)
		for err == nil {
			err = step(d)
		}
		fmt.Println("saved", d.Ledger.JobCount-1)
		awaitParent()
		return
	}
	path := newPath(t)
	c := spawn(t, path)
	saved := c.expect("saved ")
	c.kill()
	storetest.Equal(t, fmt.Sprint(steps(openAt(t, path))), saved)
}

func TestOpeningWithNoRoomAtAll(t *testing.T) {
	path, ok := inChild()
	if !ok {
		spawn(t, newPath(t)).finish()
		return
	}
	makeRoom := limitFiles(t, 0)
	_, err := Open(path)
	unavailable(t, err, path, "full")
	makeRoom()
	s := openAt(t, path)
	s.OK(step(s.Drive(storetest.Framework("a"))))
	s.OK(s.Store.Close())

	for i, room := range []int64{0, pageSize} {
		makeRoom = limitFiles(t, room)
		s = openAt(t, path)
		storetest.Equal(t, steps(s), 1+i)
		session := s.Session("driver")
		unavailable(t, session.Claim(t.Context(), "default/a"), path, "full")
		storetest.Equal(t, steps(s), 1+i)

		makeRoom()
		s.OK(session.Claim(t.Context(), "default/a"))
		s.OK(step(s.Adopt(session, "uid-a")))
		s.OK(s.Store.Close())
	}
}
