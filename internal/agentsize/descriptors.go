//go:build unix

package agentsize

import (
	"math"
	"syscall"
)

// Real tasks cost the scheduler's process open files. One that could not open any would fail
// its health check, so tasks stay PENDING while the limit has no room for them.
const (
	// reservedDescriptors are left to the program: its store, its clients and its listeners.
	reservedDescriptors = 64
	// A task needs some for its health check, and for the connections that bring its files and carry its logs.
	descriptorsPerTask    = 6
	descriptorsPerProcess = 2
)

// Descriptors returns this process's limit on open files, and the part of it that tasks may take.
func Descriptors() (limit, available int) {
	var open syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &open) != nil {
		return math.MaxInt32, math.MaxInt32
	}
	limit = int(min(open.Cur, math.MaxInt32))
	return limit, limit - reservedDescriptors
}

// DescriptorsOf returns the open files that a task with so many processes takes.
func DescriptorsOf(processes int) int { return descriptorsPerTask + descriptorsPerProcess*processes }
