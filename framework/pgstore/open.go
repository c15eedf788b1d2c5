package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// errBadURL never quotes the URL, which may hold a password.
var errBadURL = errors.New("the store's URL must have the form postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE")

// Open opens the store in the database at a URL, such as postgres://substorm@db.example.com/substorm. What the URL
// leaves out comes from PGPASSWORD, ~/.pgpass and the like, as for psql. The context limits only the opening.
//
// It makes or upgrades the tables if need be, which any number of processes may ask for at once.
// It refuses tables that a newer Substorm has made.
func Open(ctx context.Context, url string) (*framework.Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, 5*time.Second)
	config.PingTimeout = cmp.Or(config.PingTimeout, renewEvery)
	params := config.ConnConfig.RuntimeParams
	params["application_name"] = cmp.Or(params["application_name"], "substorm")
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	return open(ctx, pool, pool.Close)
}

// New is Open on the caller's own pool, which must stay open until the store is closed. The store changes no setting
// of the pool's connections. It takes one of them out of the pool for good, to listen and to renew its leases.
func New(ctx context.Context, pool *pgxpool.Pool) (*framework.Store, error) {
	return open(ctx, pool, func() {})
}

func open(ctx context.Context, pool *pgxpool.Pool, closePool func()) (*framework.Store, error) {
	db := newDatabase(pool, closePool)
	if err := db.explain(ctx, migrate(ctx, pool)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return store.Wrap(store.New(db)), nil
}

// Describe names the database at a URL without its user, password or options, for a message or a log.
func Describe(url string) (string, error) {
	config, err := parseURL(url)
	if err != nil {
		return "", err
	}
	return describe(config), nil
}

func describe(config *pgxpool.Config) string {
	c := config.ConnConfig
	return "postgres://" + net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + c.Database
}

func parseURL(url string) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errBadURL
	}
	// A password with one of these in it would be taken in part for the host or the database, which errors name.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && strings.ContainsAny(rest[:at], "/?#@") {
		return nil, fmt.Errorf("%w, with any other @ written as %%40, and any /, ? or # in the password as %%2F, %%3F or %%23", errBadURL)
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // which quotes the URL, and cannot always find the password in it
		return nil, fmt.Errorf("%w; check its port, its %% signs, its options and the files that those name", errBadURL)
	}
	return config, nil
}
