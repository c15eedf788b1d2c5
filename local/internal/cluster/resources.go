package cluster

import (
	"math"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// Resources is an amount of each kind. Every amount is a whole number, so sums
// are exact; they are floats so that no request can overflow one.
type Resources [5]float64

// The kinds of resource.
const (
	MilliCPUs = iota
	RAMMB
	DiskMB
	Ports
	GPUs
)

// kinds has Aurora's name and unit for each kind, and the amount that it takes
// for a large shortage when it picks the nearest fit.
var kinds = [len(Resources{})]struct {
	name, unit string
	large      float64
}{
	MilliCPUs: {"CPU", "core(s)", 16_000},
	RAMMB:     {"RAM", "MB", 24 << 10},
	DiskMB:    {"disk", "MB", 450 << 10},
	Ports:     {"ports", "count", 1000},
	GPUs:      {"GPU", "core(s)", 4},
}

// measure returns the kind and amount of one resource. Aurora 0.22, whose
// checks these are, has no kind for an IP address, so one counts as no ports.
func measure(r *aurora.Resource) (kind int, amount float64) {
	switch {
	case r.NumCpus != nil:
		return MilliCPUs, math.Round(*r.NumCpus * 1000)
	case r.RamMb != nil:
		return RAMMB, float64(*r.RamMb)
	case r.DiskMb != nil:
		return DiskMB, float64(*r.DiskMb)
	case r.NumGpus != nil:
		return GPUs, float64(max(0, *r.NumGpus))
	case r.NamedPort != nil:
		return Ports, 1
	}
	return Ports, 0
}

// Total adds up a set of resources.
func Total(resources []*aurora.Resource) Resources {
	var sum Resources
	for _, r := range resources {
		kind, amount := measure(r)
		sum[kind] += amount
	}
	return sum
}

// Plus returns r with n times other added.
func (r Resources) Plus(n int32, other Resources) Resources {
	for i := range r {
		r[i] += float64(n) * other[i]
	}
	return r
}

func (r Resources) atLeast(other Resources) Resources {
	for i := range r {
		r[i] = max(r[i], other[i])
	}
	return r
}

func (r Resources) atMost(other Resources) Resources {
	for i := range r {
		r[i] = min(r[i], other[i])
	}
	return r
}

func (r *Resources) covers(need *Resources) bool {
	for i := range r {
		if need[i] > r[i] {
			return false
		}
	}
	return true
}

// footprint is what a task takes of its agent.
func (c *Cluster) footprint(config *aurora.TaskConfig) Resources {
	if config.ExecutorConfig == nil {
		return Total(config.Resources)
	}
	return Total(config.Resources).Plus(1, c.settings.Overhead)
}
