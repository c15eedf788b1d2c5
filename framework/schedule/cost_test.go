package schedule_test

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/idle"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/cputime"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// counted is a database that counts its transactions.
type counted struct {
	rows.DB
	transactions atomic.Int64
}

func (c *counted) Read(ctx context.Context, body func(rows.Tx) error) error {
	c.transactions.Add(1)
	return c.DB.Read(ctx, body)
}

func (c *counted) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	c.transactions.Add(1)
	return c.DB.Write(ctx, d, body)
}

// yearly returns a Schedule that is not due for months.
func yearly(number int) *spec.Schedule {
	s := hourly("")
	s.Metadata.Name, s.Spec.TimeZone = fmt.Sprint("job-", number), "Europe/Paris"
	s.Spec.Schedule = fmt.Sprintf("%d 3 1 %d *", number%60, time.Now().AddDate(0, 6, 0).Month())
	return s
}

func TestIdleSchedulesCostNoQueryAndNoGoroutine(t *testing.T) {
	simulate(t, "served", func(w *world) {
		const schedules = 50
		db := &counted{DB: rows.NewMemory()}
		w.config.Store = store.Wrap(store.New(db))
		idle.SetPace(&w.config, nil)
		w.connect()
		w.serve()
		minute := func() (transactions int64, goroutines int) {
			w.cluster.Pass(10 * time.Second)
			before := db.transactions.Load()
			w.cluster.Pass(time.Minute)
			return db.transactions.Load() - before, runtime.NumGoroutine()
		}
		usualTransactions, usualGoroutines := minute()
		for i := range schedules {
			w.submit(yearly(i))
		}
		if transactions, goroutines := minute(); transactions > usualTransactions || goroutines > usualGoroutines+schedules/10 {
			w.Errorf("%d transactions and %d goroutines, against %d and %d with no Schedule", transactions, goroutines, usualTransactions, usualGoroutines)
		}

		before, err := store.New(db).Revision(w.Context())
		w.must(err)
		w.kill()
		w.serve()
		w.cluster.Pass(time.Minute)
		after, err := store.New(db).Revision(w.Context())
		w.must(err)
		last, err := w.user.Get(w.Context(), yearly(schedules-1).Key())
		w.must(err)
		if after != before || last.Overview().Controller == "" {
			w.Errorf("taking them up again made %d changes, and the last one's controller is %q", after-before, last.Overview().Controller)
		}
	})
}

// BenchmarkIdle serves Schedules that are not due from an SQLite store. The baseline is the same controller with none.
func BenchmarkIdle(b *testing.B) {
	for _, schedules := range []int{0, 1000, 10_000} {
		b.Run(fmt.Sprint(schedules), func(b *testing.B) { benchmarkIdle(b, schedules) })
	}
}

func benchmarkIdle(b *testing.B, schedules int) {
	must := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	scheduler, err := local.Start(local.Config{InMemory: true, Simulate: true})
	must(err)
	b.Cleanup(func() { must(scheduler.Close()) })
	client, err := realis.New(scheduler.ClientConfig())
	must(err)
	b.Cleanup(func() { must(client.Close()) })
	file, err := sqlstore.Open(filepath.Join(b.TempDir(), "state.db"))
	must(err)
	b.Cleanup(func() { must(file.Close()) })
	db := &counted{DB: store.Unwrap(file).DB()}
	config := framework.Config{Client: client, Store: store.Wrap(store.New(db)), Cluster: "test", Logger: slog.New(slog.DiscardHandler)}

	// serve returns once the controller has taken up every Schedule, and has gone quiet.
	serve := func(submit int) *framework.Controller {
		controller, err := framework.New(config)
		must(err)
		s := controller.Service().With(schedule.Kind())
		for i := range submit {
			_, err := s.Submit(b.Context(), yearly(i))
			must(err)
		}
		takenUp := db.transactions.Load() + int64(schedules)
		go func() { _ = s.Serve(b.Context()) }() // It fails only when it is closed.
		for before := int64(-100); before < takenUp || db.transactions.Load()-before > 30; time.Sleep(3 * time.Second) {
			before = db.transactions.Load()
		}
		return controller
	}
	must(serve(schedules).Close())

	empty, begun := memoryInUse(), cputime.Used()
	controller := serve(0)
	restart, held := cputime.Used()-begun, memoryInUse()-empty

	const seconds = 10
	before := db.transactions.Load()
	idle := cputime.Loop(b, func() { time.Sleep(seconds * time.Second) })
	b.ReportMetric(idle.Seconds()*1000/seconds, "cpu-ms/s")
	b.ReportMetric(float64(db.transactions.Load()-before)/seconds/float64(b.N), "transactions/s")
	b.ReportMetric(held/1e6, "held-MB")
	b.ReportMetric(restart.Seconds(), "restart-cpu-s")
	closing := time.Now()
	must(controller.Close())
	b.ReportMetric(time.Since(closing).Seconds(), "close-s")
}

func memoryInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}
