package pgstore

import (
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/internal/testkit/pgtest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openAt opens a store for the rest of the test.
func openAt(t testing.TB, url string) *storetest.T {
	t.Helper()
	h, err := Open(t.Context(), url)
	must(t, err)
	return storetest.Use(t, store.Unwrap(h))
}

// driverAt opens a store that has a session, and so a mirror.
func driverAt(t testing.TB, url string) *storetest.T {
	t.Helper()
	s := openAt(t, url)
	s.Session("driver")
	return s
}

func TestConforms(t *testing.T) {
	slow.Test(t)
	storetest.Run(t, func(t *testing.T) *store.Store {
		t.Parallel()
		return openAt(t, pgtest.URL(t)).Store
	})
}

func TestSeveralProcessesGiveTheSameRowsAsMemory(t *testing.T) {
	slow.Test(t)
	// Behind a pooler that has no prepared statements, one of the other modes is needed.
	for seed, mode := range []string{"cache_statement", "cache_statement", "exec", "simple_protocol"} {
		t.Run(fmt.Sprint(seed, " ", mode), func(t *testing.T) {
			t.Parallel()
			url := pgtest.With(t, pgtest.URL(t), "default_query_exec_mode", mode)
			handles := []rows.DB{driverAt(t, url).Store.DB(), driverAt(t, url).Store.DB(), openAt(t, url).Store.DB()}
			storetest.SameRows(t, uint64(seed), handles[:min(seed+1, len(handles))]...)
		})
	}
}

func databaseIn(s *storetest.T) *database { return s.Store.DB().(*database) }
