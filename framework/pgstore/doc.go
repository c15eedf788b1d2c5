// Package pgstore keeps the state in PostgreSQL, so that controllers on several machines can share
// it, and one can carry on when another's machine is lost.
//
// The store makes its own tables, whose names begin with substorm_, in the first schema of the
// connection's search_path. A controller's claims are a lease of ten seconds by the database's clock, which
// the store renews in the background. Changes arrive by LISTEN and NOTIFY, and by polling where a pooler drops those.
//
// See docs/postgres.md.
package pgstore
