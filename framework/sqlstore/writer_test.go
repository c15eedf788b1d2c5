package sqlstore

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
)

const testSection rows.Section = 999

// queueUp has some writes wait, in order, behind one of a given durability, and returns once all are over.
func queueUp(t *testing.T, db *database, first rows.Durability, writes ...func()) {
	var all sync.WaitGroup
	proceed := make(chan struct{})
	ahead := func() {
		must(t, db.Write(t.Context(), first, func(inner rows.Tx) error {
			<-proceed
			putNamed(inner, "first")
			return nil
		}))
	}
	for _, write := range append([]func(){ahead}, writes...) {
		all.Go(write)
		synctest.Wait()
	}
	close(proceed)
	all.Wait()
}

func putNamed(t rows.Tx, name string) {
	t.Put(rows.Row{Key: rows.Key{Section: testSection, Name: name}, Revision: t.NextRevision()})
}

// committed returns the revisions of the rows that putNamed has left, as another connection sees them.
func committed(t *testing.T, db *database) map[string]int64 {
	found := map[string]int64{}
	must(t, db.Read(t.Context(), func(inner rows.Tx) error {
		inner.Scan(rows.All(0, testSection), func(row rows.Row) { found[row.Name] = row.Revision })
		return nil
	}))
	return found
}

func TestAWriteThatFailsSparesThoseThatShareItsCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, refused := databaseIn(openAt(t, newPath(t))), errors.New("refused")
		write := func(ctx context.Context, name string, end func(*tx) error) error {
			return db.Write(ctx, rows.SurvivesPowerLoss, func(inner rows.Tx) error {
				putNamed(inner, name)
				return end(inner.(*tx))
			})
		}
		cancelled, cancel := context.WithCancel(t.Context())
		defer cancel()
		queueUp(t, db, rows.SurvivesPowerLoss,
			func() {
				err := write(t.Context(), "refused", func(*tx) error { return refused })
				storetest.Equal(t, errors.Is(err, refused), true)
			},
			func() {
				err := write(cancelled, "cancelled", func(*tx) error { cancel(); return nil })
				storetest.Equal(t, errors.Is(err, context.Canceled), true)
			},
			func() {
				err := write(t.Context(), "faulty", func(inner *tx) error { inner.exec(`no statement`); return nil })
				storetest.Equal(t, errors.Is(err, rows.ErrUnavailable), true)
			},
			func() {
				defer func() { storetest.Equal(t, recover() != nil, true) }()
				_ = write(t.Context(), "panicked", func(*tx) error { panic("a fault") })
			},
			func() {
				must(t, write(t.Context(), "last", func(*tx) error {
					storetest.Equal(t, len(committed(t, db)), 0)
					return nil
				}))
			})
		storetest.Equal(t, committed(t, db), map[string]int64{"first": 1, "last": 2})
	})
}

func TestNoWriteSucceedsIfItsGroupIsRolledBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := databaseIn(openAt(t, newPath(t)))
		var all sync.WaitGroup
		proceed := make(chan struct{})
		for _, body := range []func(*tx){
			func(inner *tx) { <-proceed; putNamed(inner, "first") },
			func(inner *tx) { inner.exec(`INSERT OR ROLLBACK INTO counter VALUES (NULL)`) }, // as a full disk can
		} {
			all.Go(func() {
				err := db.Write(t.Context(), rows.SurvivesPowerLoss, func(inner rows.Tx) error { body(inner.(*tx)); return nil })
				storetest.Equal(t, errors.Is(err, rows.ErrUnavailable), true)
			})
			synctest.Wait()
		}
		close(proceed)
		all.Wait()
		queueUp(t, db, rows.SurvivesPowerLoss)
		storetest.Equal(t, committed(t, db), map[string]int64{"first": 1})
	})
}

func TestADurableWriteSharesNoCommitThatSkipsTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const full = 2
		db, level := databaseIn(openAt(t, newPath(t))), 0
		queueUp(t, db, rows.SurvivesCrash, func() {
			must(t, db.Write(t.Context(), rows.SurvivesPowerLoss, func(inner rows.Tx) error {
				inner.(*tx).get(`PRAGMA synchronous`, nil, &level)
				return nil
			}))
		})
		storetest.Equal(t, level, full)
	})
}

// fewLooks is a context that ends after it has been looked at some times. Fake time stands still while SQLite waits.
type fewLooks struct {
	context.Context
	left int
}

func (c *fewLooks) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestTheWaitForAnotherProcessIncludesTheWaitInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		db, other := databaseIn(openAt(t, path)), databaseIn(openAt(t, path))
		must(t, other.Write(t.Context(), rows.SurvivesPowerLoss, func(rows.Tx) error {
			db.writer.busy <- struct{}{} // as an earlier write does that waits for the other process
			time.AfterFunc(lockWait+time.Second, func() { <-db.writer.busy })
			err := db.Write(&fewLooks{t.Context(), 10}, rows.SurvivesPowerLoss, func(rows.Tx) error { return nil })
			if !errors.Is(err, rows.ErrUnavailable) {
				t.Errorf("got %v", err)
			}
			return nil
		}))
	})
}
