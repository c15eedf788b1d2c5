// Package pgtest gives tests a real PostgreSQL: the one whose URL is in SUBSTORM_TEST_POSTGRES. Without that the test is skipped.
package pgtest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// URL returns that of an empty schema, which is dropped with the test.
func URL(t testing.TB) string {
	t.Helper()
	server := os.Getenv("SUBSTORM_TEST_POSTGRES")
	if server == "" {
		t.Skip("this test needs PostgreSQL: set SUBSTORM_TEST_POSTGRES to the URL of a database that tests may use")
	}
	schema := "test_" + strings.ToLower(rand.Text())
	Exec(t, server, "CREATE SCHEMA "+schema)
	t.Cleanup(func() { Exec(t, server, "DROP SCHEMA "+schema+" CASCADE") })
	return With(t, server, "search_path", schema)
}

// With returns a URL with an option set.
func With(t testing.TB, address, option, value string) string {
	t.Helper()
	u, err := url.Parse(address)
	must(t, err)
	query := u.Query()
	query.Set(option, value)
	u.RawQuery = query.Encode()
	return u.String()
}

// Exec runs statements on a connection of their own.
func Exec(t testing.TB, address, statements string) {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, address)
	must(t, err)
	defer func() { must(t, conn.Close(ctx)) }()
	_, err = conn.Exec(ctx, statements)
	must(t, err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
