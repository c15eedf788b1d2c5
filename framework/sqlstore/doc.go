// Package sqlstore keeps Frameworks and Experiments in an SQLite file, so that a controller can die
// at any moment and another carry on.
//
// Every change is on disk before the controller acts on it. Any number of processes
// on one machine may open the same file; other machines are refused. At
// most one of their controllers drives a Framework at a time, and it lets go when it
// is closed or its process dies: there is no lease to wait for.
//
// The package needs no cgo. See docs/state.md for upgrades, damage and backups.
package sqlstore
