// Package pgstore keeps the state in PostgreSQL, so that controllers on several machines can share
// it, and one can carry on when another's machine is lost.
//
// The store makes its own tables, whose names begin with substorm_, in the first schema of the
// connection's search_path. A controller's claims are a lease of ten seconds by the database's clock, which
// the store renews in the background. Changes arrive by LISTEN and NOTIFY, and by polling where a pooler drops those.
//
// Give what [Open] returns to framework.New as its Config.Store, and close it after the Controller. In a URL's
// password, write @, /, ?, # and % as %40, %2F, %3F, %23 and %25. No error quotes the URL. The manual's
// docs/replicas.md has the guarantees and their conditions.
//
// # Connections
//
// A store has a pool, whose size is pool_max_conns in the URL, and one more connection on which it listens and
// renews its leases. Nothing else outlasts a transaction, so a pooler's transaction mode works.
//
// A call fails with framework.ErrStoreUnavailable after 8 s without an answer, and the next one connects again.
// A write that has failed so may have taken effect, so give submissions a Metadata.RequestKey. Every commit
// waits for the database's disk, even where synchronous_commit is off.
//
// One process writes at a time, and one that freezes in its turn loses its connection after 5 s. A controller
// keeps the list of all runs in memory, with up to 128 MB of those that it drives, so that a write costs one
// round trip.
package pgstore
