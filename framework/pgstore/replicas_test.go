package pgstore

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/tracelog"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/internal/testkit/pgtest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// The counters are in a mirrored section, in an object, and in a section that is never cached.
var counters = []rows.Key{{Section: store.FenceRows}, {Object: 1}, {Section: store.ContentRows}}

func counter(tx rows.Tx, key rows.Key) (n int) {
	tx.Scan(rows.One(key), func(row rows.Row) { n, _ = strconv.Atoi(string(row.Data)) })
	return n
}

func increment(tx rows.Tx) error {
	for _, key := range counters {
		tx.Put(rows.Row{Key: key, Data: []byte(strconv.Itoa(counter(tx, key) + 1))})
	}
	return nil
}

func expectCount(s *storetest.T, want int) {
	s.Helper()
	for _, key := range counters {
		var got int
		s.OK(s.Store.DB().Read(s.Context(), func(tx rows.Tx) error { got = counter(tx, key); return nil }))
		storetest.Equal(s, got, want)
	}
}

func writeTo(s *storetest.T, body func(rows.Tx) error) error {
	return s.Store.DB().Write(s.Context(), rows.SurvivesPowerLoss, body)
}

// eventually repeats a call that may meet connections which have been cut.
func eventually(t *testing.T, call func() error) {
	t.Helper()
	err := call()
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); err = call() {
		time.Sleep(10 * time.Millisecond)
	}
	must(t, err)
}

func TestWritersLoseNothingAndReadersSeeEveryAnsweredCommit(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	url := pgtest.URL(t)
	replicas := []*storetest.T{driverAt(t, url), driverAt(t, url), openAt(t, url)}
	var commits atomic.Int64
	var writers sync.WaitGroup
	for i := range 12 {
		writers.Go(func() {
			for round := range 16 {
				var refusal error
				if round%4 == i%4 {
					refusal = errors.New("abandoned")
				}
				if err := writeTo(replicas[i%3], func(tx rows.Tx) error { return errors.Join(increment(tx), refusal) }); !errors.Is(err, refusal) {
					t.Errorf("got the error %v, want %v", err, refusal)
				} else if err == nil {
					commits.Add(1)
				}
				least := int(commits.Load())
				err := replicas[(i+round)%3].Store.DB().Read(t.Context(), func(tx rows.Tx) error {
					if a, b := counter(tx, counters[0]), counter(tx, counters[round%3]); a != b || a < least {
						return fmt.Errorf("the counters are %d and %d after %d commits", a, b, least)
					}
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	for _, s := range replicas {
		expectCount(s, 12*12)
	}
}

func TestAWriterWaitsOutAnothersReservation(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	other := openAt(t, url)
	must(t, writeTo(other, increment))
	alone := driverAt(t, url)
	for count := 3; count < 9; count += 2 {
		must(t, writeTo(alone, func(tx rows.Tx) error {
			databaseIn(alone).writer.company = time.Time{}
			return increment(tx)
		}))
		must(t, writeTo(other, increment))
		expectCount(alone, count)
	}
}

func TestABodyThatPanicsChangesNothing(t *testing.T) {
	t.Parallel()
	s := driverAt(t, pgtest.URL(t))
	func() {
		defer func() { storetest.Equal(t, recover(), any("oops")) }()
		must(t, writeTo(s, func(tx rows.Tx) error {
			must(t, increment(tx))
			panic("oops")
		}))
	}()
	must(t, writeTo(s, increment))
	expectCount(s, 1)
}

func TestACommitWhoseAnswerIsLostIsFoundAfterwards(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	network := pgtest.NewProxy(t, pgtest.With(t, url, "default_query_exec_mode", "exec"), 0)
	s, witness := driverAt(t, network.URL), openAt(t, url)
	var cut sync.WaitGroup
	err := writeTo(s, func(tx rows.Tx) error {
		defer network.Mute.Store(true)
		cut.Go(func() {
			eventually(t, func() error { return errorUnless(witness, 1) })
			network.Cut()
			network.Mute.Store(false)
		})
		return increment(tx)
	})
	cut.Wait()
	s.Is(err, store.ErrUnavailable)
	eventually(t, func() error { return errorUnless(s, 1) })
	eventually(t, func() error { return writeTo(s, func(rows.Tx) error { return nil }) })
	expectCount(s, 1)
}

func errorUnless(s *storetest.T, want int) error {
	return s.Store.DB().Read(s.Context(), func(tx rows.Tx) error {
		if got := counter(tx, counters[0]); got != want {
			return fmt.Errorf("the counter is %d, want %d", got, want)
		}
		return nil
	})
}

func TestAMirrorOfAnotherHistoryIsReadAnew(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	s := driverAt(t, url)
	must(t, writeTo(s, increment))
	must(t, writeTo(s, increment))
	// This is a failover to a standby that lacks the last commit, and then has one of its own.
	pgtest.Exec(t, url, `SELECT pg_advisory_xact_lock(`+writeLock+`); UPDATE substorm_rows SET data = '7';
		UPDATE substorm_commits SET stamp = 1, writer = '' WHERE number = (SELECT max(number) FROM substorm_commits)`)
	must(t, writeTo(s, increment))
	expectCount(s, 8)
}

func TestALeaseThatHasRunOutIsNeverRenewed(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	url := pgtest.URL(t)
	s, other := openAt(t, url), openAt(t, url)
	lapsed, kept, db := s.Session("lapsed", "a"), s.Session("kept", "b"), s.Store.DB()
	pgtest.Exec(t, url, `UPDATE substorm_sessions SET expires = clock_timestamp() WHERE id = '`+lapsed.ID()+`'`)
	ends := time.Now().Add(db.LeaseLeft(kept.ID()))
	eventually(t, func() error {
		if db.LeaseLeft(lapsed.ID()) > 0 || time.Now().Add(db.LeaseLeft(kept.ID())).Sub(ends) < time.Second {
			return errors.New("there has been no renewal")
		}
		return nil
	})
	storetest.Equal(t, []string{other.Holder("a"), other.Holder("b")}, []string{"", "kept"})
	other.Session("successor", "a")
	s.Is(lapsed.Check(t.Context(), "a"), store.ErrClaimLost)
	must(t, s.Store.Close())
	storetest.Equal(t, other.Holder("b"), "")
}

func TestAProcessThatCannotUseTheStoreStopsRenewing(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	url := pgtest.URL(t)
	s := openAt(t, url)
	id, keeper := s.Session("leader", "a").ID(), &databaseIn(s).keeper
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer func() { must(t, conn.Close(t.Context())) }()
	renews := func() bool {
		before := time.Now()
		must(t, keeper.renew(t.Context(), conn))
		keeper.mu.Lock()
		defer keeper.mu.Unlock()
		return keeper.renewed[id].After(before)
	}

	pgtest.Exec(t, url, `UPDATE substorm_format SET format = format + 1`)
	s.Is(writeTo(s, increment), store.ErrUnavailable)
	storetest.Equal(t, []bool{renews(), renews()}, []bool{false, false})
	pgtest.Exec(t, url, `UPDATE substorm_format SET format = format - 1`)
	eventually(t, func() error {
		if !renews() {
			return errors.New("there has been no renewal")
		}
		return nil
	})
}

func TestAFrozenWriterIsEnded(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	url := pgtest.URL(t)
	s := openAt(t, url)
	// With no timeout of its own, this stands for one that has frozen where the timeout does not apply.
	frozen, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer func() { _ = frozen.Close(context.Background()) }()
	_, err = frozen.Exec(t.Context(), `BEGIN; SELECT pg_advisory_xact_lock(`+writeLock+`)`)
	must(t, err)
	must(t, writeTo(s, increment))
	if frozen.Ping(t.Context()) == nil {
		t.Error("the frozen writer still has its connection")
	}
}

func TestOthersHearOfACommitAndOfASessionsEnd(t *testing.T) {
	t.Parallel()
	// Notifications are for a whole database, so those of other tests may stand in for these. The payloads tell them apart.
	url := pgtest.URL(t)
	s, other := openAt(t, url), openAt(t, url)
	listener, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer func() { must(t, listener.Close(context.Background())) }()
	_, err = listener.Exec(t.Context(), `LISTEN `+channel)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	session := s.Session("driver")
	for _, change := range []func() error{func() error { return s.Put(storetest.Framework("a")) }, session.Close} {
		next := other.Store.DB().NextCommit()
		must(t, change())
		for heard := false; !heard; {
			notice, err := listener.WaitForNotification(ctx)
			must(t, err)
			heard = notice.Payload == databaseIn(s).id
		}
		select {
		case <-next:
		case <-ctx.Done():
			t.Fatal("the other store has heard nothing")
		}
	}
}

func TestADriversWritesAskNothingAndAListAsksLittle(t *testing.T) {
	t.Parallel()
	url := pgtest.With(t, pgtest.URL(t), "default_query_exec_mode", "exec")
	config, err := pgxpool.ParseConfig(url)
	must(t, err)
	var asked questions
	config.ConnConfig.Tracer = &tracelog.TraceLog{Logger: &asked, LogLevel: tracelog.LogLevelInfo}
	open := func() *storetest.T {
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		t.Cleanup(pool.Close)
		h, err := New(t.Context(), pool)
		must(t, err)
		return storetest.Use(t, store.Unwrap(h))
	}
	s := open()
	session := s.Session("driver")
	asked.Store(0)
	for i := range 40 {
		f := storetest.Framework(fmt.Sprint("f", i))
		must(t, session.Claim(t.Context(), f.Key()))
		must(t, s.Put(f))
		s.Adopt(session, f.Metadata.UID).Resize("worker", 2).Retry("worker", 0).Check()
	}
	storetest.Equal(t, asked.Load(), 0)
	page, err := open().Store.List(t.Context(), store.ListQuery{})
	must(t, err)
	if len(page.Objects) != 40 || asked.Load() > 8 {
		t.Errorf("a list of %d took %d queries, want 40 in at most 8", len(page.Objects), asked.Load())
	}
}

// questions counts the queries for heads and rows.
type questions struct{ atomic.Int64 }

var question = regexp.MustCompile(`(?s)^SELECT.*FROM substorm_(heads|rows)`)

func (q *questions) Log(_ context.Context, _ tracelog.LogLevel, _ string, data map[string]any) {
	if sql, _ := data["sql"].(string); question.MatchString(sql) {
		q.Add(1)
	}
}
