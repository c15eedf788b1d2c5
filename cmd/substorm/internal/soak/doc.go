// Package soak holds a test that runs `substorm serve` under churn and faults, and
// fails if anything that the process holds keeps growing. It needs Linux, and a duration:
//
//	go test ./cmd/substorm/internal/soak -v -timeout 20m -soak 10m
package soak
