package framework_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// database is a second way into the SQLite store of a world.
type database struct {
	w    *world
	db   *sql.DB
	path string
}

func (w *world) useSQLite() database {
	w.Helper()
	path := filepath.Join(w.TempDir(), "state.db")
	store, err := sqlstore.Open(path)
	w.must(err)
	db, err := sql.Open("sqlite", path)
	w.must(err)
	w.Cleanup(func() { w.must(errors.Join(db.Close(), store.Close())) })
	w.config.Store = store
	w.Controller = w.controller(w.config)
	return database{w, db, path}
}

// reopen opens the store as another process would.
func (d database) reopen() *framework.Store {
	store, err := sqlstore.Open(d.path)
	d.w.must(err)
	d.w.Cleanup(func() { d.w.must(store.Close()) })
	return store
}

func (d database) exec(statement string) {
	d.w.Helper()
	_, err := d.db.Exec(statement)
	d.w.must(err)
}

// damage spoils a section of the first Framework.
func (d database) damage(section rows.Section) {
	d.w.Helper()
	d.exec(fmt.Sprint(`UPDATE rows SET data = x'00' WHERE object = 1 AND section = `, section))
}

// fill fails every change to a Framework, part of the way through its transaction.
// Package sqlstore tests that a disk with no room fails them in the same way.
func (d database) fill() (makeRoom func()) {
	d.w.Helper()
	d.exec(`CREATE TRIGGER no_room AFTER UPDATE ON counter BEGIN SELECT RAISE(ABORT, 'no room'); END`)
	return func() { d.exec(`DROP TRIGGER no_room`) }
}

func TestAFullStoreStopsNewActionsAndLosesNothing(t *testing.T) {
	slow.Test(t)
	simulate(t, func(w *world) {
		db := w.useSQLite()
		w.start(job(retrying(role("a", 3), false, 1)))
		makeRoom := db.fill()
		w.exit("a", 0, 0)
		w.exit("a", 1, 1)
		w.backOff()
		w.wantTasks("a", "Running", "Running", "Running")
		w.wantAurora(3, 1)
		w.wantText(w.Stats().StoreError, "no room")
		w.wantError(w.Scale(w.ctx, name, map[string]int{"a": 4}), framework.ErrStoreUnavailable)

		makeRoom()
		w.backOff()
		w.wantTasks("a", "Completed 0", "Running retried 1 counted 1", "Running")
		w.wantAurora(4, 2)
		if trouble := w.Stats().StoreError; trouble != "" {
			w.Errorf("the store still fails: %s", trouble)
		}

		// Nothing is killed for a verdict that could not be stored.
		makeRoom = db.fill()
		w.exit("a", 1, 2)
		w.wantAurora(4, 1)
		makeRoom()
		w.backOff()
		w.want("Completed 2 by a[1]")
	})
}

func TestACancelledRunWaitsForRoomToRecordTheStop(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSQLite()
		ctx, cancel := context.WithCancel(w.ctx)
		var returned atomic.Bool
		go func() {
			defer returned.Store(true)
			if _, err := w.Controller.Run(ctx, job(role("a", 1))); !errors.Is(err, context.Canceled) {
				w.Errorf("Run gave %v", err)
			}
		}()
		w.settle()
		makeRoom := db.fill()
		cancel()
		w.pass(10 * time.Second)
		w.wantAurora(1, 1)
		makeRoom()
		w.pass(10 * time.Second)
		w.want("Completed -210")
		if !returned.Load() {
			w.Error("Run has not returned")
		}
	})
}

func TestADamagedRecordSparesTheOthersAndCanBeDeleted(t *testing.T) {
	slow.Test(t)
	for part, section := range map[string]rows.Section{"spec": store.SubmittedRow, "status": store.StatusRow, "tasks": store.TaskRows} {
		t.Run(part, func(t *testing.T) {
			simulate(t, func(w *world) {
				db := w.useSQLite()
				bad := job(role("a", 1))
				bad.Metadata.Name, bad.Spec.ExecutionType = "bad", framework.ExecutionCreate
				w.start(bad)
				w.must(w.Close())
				db.damage(section)

				w.Controller = w.controller(w.config)
				w.wantText(fmt.Sprint(w.Adopt(w.ctx, "bad")), "is damaged")
				w.serve(w.Controller)
				_, err := w.Submit(w.ctx, job(role("a", 1)))
				w.must(err)
				w.settle()
				w.exit("a", 0, 0)
				w.want("Completed 0 by a[0]")
				if stats := w.Stats(); stats.StoreError != "" || stats.Frameworks != 0 {
					w.Errorf("one damaged record holds on to the controller: %+v", stats)
				}

				w.must(w.Delete(w.ctx, "bad"))
				_, err = w.Summary(w.ctx, "bad")
				w.wantError(err, framework.ErrNotFound)
				if strings.Count(err.Error(), "default/bad") != 1 {
					w.Errorf("%q does not name the Framework once", err)
				}
				w.start(bad)
			})
		})
	}
}

func TestADamagedRecordWithTasksIsKept(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSQLite()
		w.start(job(role("a", 1)))
		w.must(w.Close())
		db.damage(store.SubmittedRow)
		w.Controller = w.controller(w.config)
		err := w.Delete(w.ctx, name)
		w.wantError(err, framework.ErrStoreUnavailable)
		w.wantText(err.Error(), "may have tasks at Aurora")
		_, err = w.Start(w.ctx, job(role("a", 1)))
		w.wantError(err, framework.ErrStoreUnavailable)
		w.wantAurora(1, 1)
	})
}
