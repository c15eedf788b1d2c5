package pgstore

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/internal/testkit/pgtest"
)

func TestReplicasMayStartTogether(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	var replicas errgroup.Group
	for i := range 6 {
		replicas.Go(func() error {
			h, err := Open(t.Context(), url)
			if err != nil {
				return err
			}
			return storetest.Use(t, store.Unwrap(h)).Put(storetest.Framework(fmt.Sprint("f", i)))
		})
	}
	must(t, replicas.Wait())
	heads, err := openAt(t, url).Store.KeptHeads(t.Context())
	must(t, err)
	storetest.Equal(t, len(heads), 6)
}

func TestAnUpgradeShutsOutTheOlderProgram(t *testing.T) {
	url := pgtest.URL(t)
	older := openAt(t, url)
	must(t, older.Put(storetest.Framework("a")))
	present := migrations // which no store reads while it is idle
	upgrade := func(statements string) error {
		migrations = slices.Concat(present, []string{statements})
		defer func() { migrations = present }()
		return migrate(t.Context(), databaseIn(older).pool)
	}
	if upgrade(`DELETE FROM substorm_heads; SELECT 1/0`) == nil {
		t.Fatal("an upgrade that cannot work has worked")
	}
	openAt(t, url).Head("uid-a")

	must(t, upgrade(`ALTER TABLE substorm_heads ADD COLUMN newer boolean`))
	_, openErr := Open(t.Context(), url)
	for _, err := range []error{openErr, older.Put(storetest.Framework("b"))} {
		older.Is(err, store.ErrUnavailable)
		if !strings.Contains(err.Error(), "upgrade Substorm") {
			t.Errorf("got the error %q, want one that says to upgrade", err)
		}
	}
}

func TestTheCallersPoolIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	pool, err := pgxpool.New(t.Context(), pgtest.With(t, pgtest.URL(t), "pool_max_conns", "1"))
	must(t, err)
	defer pool.Close()
	settings := func() (all string) {
		must(t, pool.QueryRow(t.Context(), `SELECT string_agg(name || setting, ' ') FROM pg_settings`).Scan(&all))
		return all
	}
	before := settings()
	h, err := New(t.Context(), pool)
	must(t, err)
	storetest.Use(t, store.Unwrap(h)).Drive(storetest.Framework("a")).Resize("worker", 100).Check()
	must(t, h.Close())
	storetest.Equal(t, settings(), before)
}

func TestNoErrorHasThePassword(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	for _, url := range []string{
		"postgres://ann:hunter2@HOST/db", "postgresql://ann@HOST/db?password=hunter2", "postgres://ann:hunter2@HOST/db?sslmode=wrong",
		"postgres://ann:hunter2%zz@HOST/db", "postgres://ann:12/hunter2@HOST/db", "postgres://ann:x@hunter2@HOST/db", "postgres://ann:1?hunter2@HOST/db",
		"postgres://ann:hunter2", "mysql://ann:hunter2@HOST/db", "password=hunter2", "",
	} {
		url = strings.ReplaceAll(url, "HOST", listener.Addr().String())
		name, _ := Describe(url)
		if _, err := Open(t.Context(), url); err == nil || strings.Contains(name+err.Error(), "hunter2") {
			t.Errorf("%s: got the name %q and the error %v, want an error and no password", url, name, err)
		}
	}
}
