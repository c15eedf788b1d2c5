package sqlstore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConforms(t *testing.T) {
	slow.Test(t)
	storetest.Run(t, func(t *testing.T) *store.Store { return openAt(t, newPath(t)).Store })
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "state.db") }

// openAt opens a store for the rest of the test.
func openAt(t testing.TB, path string) *storetest.T {
	t.Helper()
	h, err := Open(path)
	must(t, err)
	return storetest.Use(t, store.Unwrap(h))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tamper runs SQL on a database as another program would.
func tamper(t testing.TB, path, statements string) {
	t.Helper()
	must(t, withPool(uri(path, "rwc", patient), func(p *pool) error {
		_, err := p.ExecContext(t.Context(), statements)
		return err
	}))
}

func databaseIn(s *storetest.T) *database { return s.Store.DB().(*database) }

// number returns the result of a query.
func number(s *storetest.T, query string) (n int) {
	s.Helper()
	s.OK(databaseIn(s).read(s.Context(), func(t *tx) error { t.get(query, nil, &n); return nil }))
	return n
}

func contents(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func sizeOf(t testing.TB, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info.Size()
}

// unavailable makes sure that an error blames the database at path, and says why.
func unavailable(t testing.TB, err error, path, why string) {
	t.Helper()
	(&storetest.T{TB: t}).Is(err, store.ErrUnavailable)
	if _, rest, named := strings.Cut(err.Error(), path); !named || !strings.Contains(rest, why) {
		t.Fatalf("got the error %q, want one that names %s and says %q", err, path, why)
	}
}
