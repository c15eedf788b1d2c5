// Package queueing decides which work may run when teams share one cluster. Its
// model is YuniKorn's tree of queues, applied to whole gangs: work gets all that
// it asks for, or waits.
//
// The package has no clock, does no I/O and draws no random numbers, so the same
// calls give the same answers. A caller makes a [System] from a [Config], tells
// it of work with Add, Update and Remove, and carries out what Decide returns.
// After a restart it calls Restore for everything unfinished before the first Decide.
//
// Users name the configuration and the status through package queue.
package queueing
