// Package soak holds two tests that run `substorm serve` under churn and faults. Each needs Linux, and a duration.
// The first fails if anything that the process holds keeps growing:
//
//	go test ./cmd/substorm/internal/soak -v -timeout 20m -soak 10m
//
// The second has three replicas on a PostgreSQL of its own, and fails if they break a guarantee or take over late:
//
//	go test ./cmd/substorm/internal/soak -v -timeout 20m -chaos 10m
package soak
