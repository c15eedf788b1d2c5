package local

import (
	"math"
	"strings"
	"syscall"

	"github.com/substorm-dev/substorm/local/internal/cluster"
	"github.com/substorm-dev/substorm/realis/aurora"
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

func (c Config) descriptors() cluster.Descriptors {
	var limit syscall.Rlimit
	if c.Simulate || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return cluster.Descriptors{}
	}
	most := int(min(limit.Cur, math.MaxInt32))
	return cluster.Descriptors{Limit: most, Available: most - reservedDescriptors, Need: func(task *aurora.TaskConfig) int {
		processes := strings.Count(task.ExecutorConfig.GetData(), `"cmdline"`)
		return descriptorsPerTask + descriptorsPerProcess*processes
	}}
}
