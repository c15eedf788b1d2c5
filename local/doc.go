// Package local is an embedded Aurora scheduler, for one machine and for tests.
// It speaks Aurora's wire protocol, refuses what Aurora refuses, follows its
// task state machine, and runs executor documents as real processes with
// Thermos's semantics. The Thermos observer's paths share its address.
//
// [Start] starts one and [Scheduler.ClientConfig] leads a client to it. In a
// test, package localtest does both and cleans up.
//
// With [Config].Simulate tasks run no process, and with [Config].InMemory as
// well the scheduler runs on the fake time of testing/synctest. A test can lose
// a task, drop a request or a reply, delay a write, hold offers or fail over:
// see the methods of [Scheduler].
//
// The scheduler runs commands as the user who started it. It therefore listens
// on loopback only, refuses requests that a web page could forge, and by
// default serves no other Unix user.
// Its state is in memory, and its tasks die with it.
package local
