// Package soak holds two tests that run `substorm serve` under churn and faults. Each needs Linux, and a duration.
// The first fails if anything that the process holds keeps growing:
//
//	go test ./cmd/substorm/internal/soak -v -timeout 20m -soak 10m
//
// Three servers with queues each get a wave of work every 10 s or so. It compares the medians of their calm
// moments in the run's second fifth and in its last, and also fails on a wrong verdict or on anything left
// behind.
//
// The second has three replicas on a PostgreSQL of its own, and fails if they break a guarantee or take over late:
//
//	go test ./cmd/substorm/internal/soak -v -timeout 20m -chaos 10m
//
// Users keep submitting retried tasks, gangs, Pipelines and queued work, and a Schedule fires every 2 s. Every
// task notes its start and its end in a trace, which must show each attempt once. -artifacts keeps the trace
// and the logs.
package soak
