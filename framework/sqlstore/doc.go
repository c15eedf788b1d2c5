// Package sqlstore keeps a controller's state in an SQLite file, so that it can die at any moment
// and another carry on. Give what [Open] returns to framework.New as its Config.Store, and close it
// after the Controller.
//
// Every change is on disk before the controller acts on it. Any number of processes
// on one machine may open the same file; other machines are refused. At
// most one of their controllers drives a Framework at a time, and it lets go when it
// is closed or its process dies: there is no lease to wait for.
//
// Readers do not wait for writers. A writer waits up to 30 s for another, and then fails. Batches of metrics
// alone are flushed late, and one that is lost is read again from its task.
//
// Every task, job and history entry is a row of its own, so a change costs in proportion to what changed. The
// content of a spec's file is stored once, under its SHA-256, and is deleted with the last run that has it.
//
// On two cores of an AMD EPYC, storing one task's retry takes 0.3 ms of processor time, among 100 tasks or
// 100,000. The package's benchmarks measure that.
//
// The package needs no cgo. See docs/state.md for upgrades, damage and backups.
package sqlstore
