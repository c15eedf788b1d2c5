package sqlstore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"modernc.org/sqlite"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// cost is the work that SQLite has done, in pages.
type cost struct{ read, written int }

func costOf(s *storetest.T, work func()) cost {
	db := databaseIn(s)
	take := func() (c cost) {
		// Holding each connection until the end makes the pool give out the next.
		for _, p := range append(slices.Repeat([]*pool{db.readers}, readers), db.writer.pool) {
			connection, err := p.Conn(s.Context())
			s.OK(err)
			defer func() { s.OK(connection.Close()) }()
			s.OK(connection.Raw(func(raw any) error {
				for counter, total := range map[sqlite.DBStatusOp]*int{
					sqlite.DBStatusCacheHit: &c.read, sqlite.DBStatusCacheMiss: &c.read, sqlite.DBStatusCacheWrite: &c.written,
				} {
					n, _, err := raw.(*preparingConn).Conn.(sqlite.DBStatus).Status(counter, true)
					s.OK(err)
					*total += n
				}
				return nil
			}))
		}
		return c
	}
	take()
	work()
	return take()
}

// running returns a Framework whose tasks run in jobs of 100, each with an ended attempt behind it.
func running(s *storetest.T, tasks int) *storetest.Driver {
	f := storetest.Framework("a")
	f.Spec.Description = strings.Repeat("a long spec ", 2*tasks)
	d := s.Drive(f).Resize("worker", tasks)
	for i := range tasks {
		if i%100 == 0 {
			d.AddJob(fmt.Sprint("a.worker.", i))
		}
		task := d.Retry("worker", i).Task("worker", i)
		task.State, task.TransitionTime = spec.StateAttemptRunning, storetest.Epoch
		task.AttemptStatus = spec.TaskAttemptStatus{
			ID: 1, StartTime: storetest.Epoch, RunTime: storetest.Epoch, AuroraJob: d.Jobs[i/100].Name, AuroraInstance: i % 100,
			AuroraTaskID: fmt.Sprintf("www-data-devel-a.worker-%d-%036d", i%100, i), AuroraStatus: "RUNNING", Host: "agent-0",
		}
	}
	d.Save()
	return d
}

// within is a database whose every write is a part of one transaction.
type within struct {
	rows.DB
	tx rows.Tx
}

func (w within) Write(_ context.Context, _ rows.Durability, body func(rows.Tx) error) error {
	return body(w.tx)
}

// finished adds Frameworks that have ended, and have a long time to live.
func finished(s *storetest.T, n int) {
	s.OK(s.Store.DB().Write(s.Context(), rows.SurvivesCrash, func(t rows.Tx) error {
		batch := &storetest.T{TB: s, Store: store.New(within{s.Store.DB(), t})}
		for i := range n {
			f := storetest.Framework(fmt.Sprint("finished-", i))
			f.Spec.RunPolicy.TTLSecondsAfterFinished = new(3600)
			f.Status = spec.FrameworkStatus{State: spec.StateCompleted, CompletionTime: storetest.Epoch}
			s.OK(batch.Put(f))
		}
		return nil
	}))
}

// poller returns what a controller does at each tick.
func poller(s *storetest.T) func() {
	tracker := store.Tracker{Wants: func(*store.Head) bool { return true }}
	return func() {
		_, err := tracker.Update(s.Context(), s.Store)
		s.OK(err)
		_, err = s.Store.Expire(s.Context(), storetest.Epoch)
		s.OK(err)
	}
}

func since(s *storetest.T, revision int64) {
	changes, err := s.Store.Since(s.Context(), "uid-a", revision)
	s.OK(err)
	if len(changes.Tasks) != 1 {
		s.Fatalf("%d tasks have changed, want 1", len(changes.Tasks))
	}
}

func TestCostFollowsTheChangeAndNotTheSize(t *testing.T) {
	slow.Test(t)
	measure := func(tasks int) map[string]cost {
		s := openAt(t, newPath(t))
		finished(s, tasks/4)
		d := running(s, tasks)
		costs := map[string]cost{"Save": costOf(s, func() {
			d.AddJob("retry")
			d.Retry("worker", tasks/2).Save()
		})}
		// An Object holds the spec, so from here on both stores have the same one.
		revision := s.Get("default/a").Head.Revision
		s.OK(s.Put(storetest.Framework("a")))
		costs["Get"] = costOf(s, func() { s.Get("default/a") })
		costs["Since"] = costOf(s, func() { since(s, revision-1) })
		costs["a poll"] = costOf(s, poller(s))
		costs["History"] = costOf(s, func() {
			_, err := s.Store.History(t.Context(), "uid-a", store.TaskFilter{TaskRole: "worker", Index: new(3)})
			s.OK(err)
		})
		costs["the feed"] = costOf(s, func() {
			_, err := s.Store.FeedSince(t.Context(), revision)
			s.OK(err)
		})
		costs["a page"] = costOf(s, func() {
			_, err := s.Store.List(t.Context(), store.ListQuery{Limit: 2})
			s.OK(err)
		})
		return costs
	}
	small, large := measure(20), measure(4000)
	for name, baseline := range small {
		got := large[name]
		t.Logf("%s: %+v with 20 tasks, %+v with 4000", name, baseline, got)
		if name == "Save" { // only a large TaskRole has a row that lists its notable tasks
			baseline.read += 6
		}
		// Each tree is a level or two deeper, and a page may split.
		if got.read == 0 || got.read > 2*baseline.read || got.written > 2*baseline.written || (got.written > 0) != (name == "Save") {
			t.Errorf("%s costs too much in a store 200 times the size", name)
		}
	}
}

func TestTheFileStaysFlatUnderChurn(t *testing.T) {
	slow.Test(t)
	path := newPath(t)
	now := storetest.Epoch
	churn := func(rounds int) int64 {
		s := openAt(t, path)
		for range rounds {
			now = now.Add(store.RemovedFor)
			f := storetest.Framework(fmt.Sprint("f", now.Unix()), storetest.File("data", strings.Repeat("x", 50_000)))
			f.Spec.RunPolicy.TTLSecondsAfterFinished = new(0)
			d := s.Drive(f).Resize("worker", 50).Retry("worker", 0).Restart().Resize("worker", 50).Complete(now)
			d.Save()
			s.OK(d.Session.Close())
			_, err := s.Store.Expire(t.Context(), now)
			s.OK(err)
		}
		s.OK(s.Store.Close())
		return sizeOf(t, path)
	}
	if early, late := churn(5), churn(40); late > early+2*pageSize {
		t.Errorf("the file has grown from %d to %d bytes", early, late)
	}

	s := openAt(t, path)
	s.Session("one that clears away dead claims")
	_, err := s.Store.Expire(t.Context(), now.Add(time.Hour))
	s.OK(err)
	for _, table := range []string{"heads", fmt.Sprintf("rows WHERE section NOT IN (%d, %d)", store.HorizonRow, store.GoneRows)} {
		storetest.Equal(t, number(s, `SELECT count(*) FROM `+table), 0)
	}
}

// BenchmarkSize does the same work in a small store, which is the baseline, and in a large one.
func BenchmarkSize(b *testing.B) {
	for _, tasks := range []int{100, 100_000} {
		path := newPath(b)
		s := openAt(b, path)
		finished(s, tasks/10)
		d := running(s, tasks)
		s.OK(s.Put(storetest.Framework("a")))
		s.OK(s.Store.Close())
		b.Logf("%d tasks, %d ended attempts and %d finished Frameworks take %d bytes", tasks, tasks, tasks/10, sizeOf(b, path))
		run := func(name string, work func()) {
			b.Run(fmt.Sprintf("%s/tasks=%d", name, tasks), func(b *testing.B) {
				for b.Loop() {
					work()
				}
			})
		}
		run("Open", func() { must(b, openAt(b, path).Store.Close()) })

		s = openAt(b, path)
		d = s.Adopt(s.Session("driver", d.Framework.Key()), d.UID())
		index := 0
		save := func() {
			index = (index + 7919) % tasks
			d.Retry("worker", index).Save()
		}
		run("SaveOneRetry", save)
		save()
		revision := s.Get("default/a").Head.Revision
		run("SinceOneRetry", func() { since(s, revision-1) })
		run("IdlePoll", poller(s))
		run("Load", func() { s.Load("uid-a") })
	}
}

// BenchmarkFirstUse is what a store adds to the first run on a machine.
func BenchmarkFirstUse(b *testing.B) {
	for b.Loop() {
		s := openAt(b, newPath(b))
		s.Drive(storetest.Framework("a")).Resize("worker", 1).Save()
		s.OK(s.Store.Close())
	}
}
