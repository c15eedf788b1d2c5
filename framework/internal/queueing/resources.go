package queueing

import (
	"math"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Resources is an amount of everything that queues share out.
type Resources = spec.Amount

// Resource names one field of Resources.
type Resource string

// The resources. Memory and Disk are in bytes.
const (
	MilliCPU Resource = "milliCPU"
	Memory   Resource = "memory"
	Disk     Resource = "disk"
	GPU      Resource = "gpu"
)

// Quota is an upper bound. A resource that is absent is unbounded, and a zero forbids it.
type Quota map[Resource]int64

// vector is Resources with a count of applications, which is bounded in the same way. It also counts
// tasks, and has CPU and memory again with their executors', which only the cluster's capacity bounds.
type vector [dimensions]int64

const (
	dimCPU = iota
	dimMemory
	dimDisk
	dimGPU
	dimApplications
	dimTasks
	dimGrossCPU
	dimGrossMemory
	dimensions
)

const unbounded = math.MaxInt64

var (
	resourceOf = [dimApplications]Resource{MilliCPU, Memory, Disk, GPU}
	nameOf     = [dimensions]string{"vcore", "memory", "disk", "gpu", "applications", "tasks", "vcore", "memory"}
	grossOf    = [...]int{dimCPU: dimGrossCPU, dimMemory: dimGrossMemory}
	noBound    = vector{unbounded, unbounded, unbounded, unbounded, unbounded, unbounded, unbounded, unbounded}
)

// vectorOf converts resources, and treats a negative figure as zero.
func vectorOf(r Resources) vector {
	return vector{max(r.MilliCPU, 0), max(r.Memory, 0), max(r.Disk, 0), max(r.GPU, 0)}
}

// charge counts one application, and the executors of some tasks, for any amount at all.
func (s *System) charge(r Resources, tasks int64) vector {
	v := vectorOf(r)
	if v == (vector{}) {
		return v
	}
	v[dimApplications], v[dimTasks] = 1, max(tasks, 0)
	executor := vectorOf(s.root.executor)
	for d, gross := range grossOf {
		v[gross] = unbounded
		if executor[d] == 0 || v[dimTasks] <= (unbounded-v[d])/executor[d] {
			v[gross] = v[d] + v[dimTasks]*executor[d]
		}
	}
	return v
}

// WithExecutors returns what some tasks, which together ask for r, take of the cluster.
func (s *System) WithExecutors(r Resources, tasks int64) Resources {
	v := s.charge(r, tasks)
	r.MilliCPU, r.Memory = v[dimGrossCPU], v[dimGrossMemory]
	return r
}

func boundOf(q Quota, applications int) vector {
	v := noBound
	for d, r := range resourceOf {
		if amount, ok := q[r]; ok {
			v[d] = amount
		}
	}
	if applications != 0 {
		v[dimApplications] = int64(applications)
	}
	return v
}

func (v vector) resources() Resources {
	return Resources{MilliCPU: v[dimCPU], Memory: v[dimMemory], Disk: v[dimDisk], GPU: v[dimGPU]}
}

func (v vector) quota() Quota {
	var q Quota
	for d, r := range resourceOf {
		if v[d] == unbounded {
			continue
		}
		if q == nil {
			q = Quota{}
		}
		q[r] = v[d]
	}
	return q
}

// book adds or, with a sign of -1, takes away. It is exact, so the one undoes the other.
func (v *vector) book(sign int64, w vector) {
	for d := range v {
		v[d] += sign * w[d]
	}
}

// plus adds without overflow: a sum that is too large becomes unbounded.
func (v vector) plus(w vector) vector {
	for d := range v {
		v[d] += min(w[d], unbounded-v[d])
	}
	return v
}

// less subtracts, and gives zero where the result would be negative.
func (v vector) less(w vector) vector {
	for d := range v {
		v[d] = max(v[d]-w[d], 0)
	}
	return v
}

func (v vector) least(w vector) vector {
	for d := range v {
		v[d] = min(v[d], w[d])
	}
	return v
}

func (v vector) most(w vector) vector {
	for d := range v {
		v[d] = max(v[d], w[d])
	}
	return v
}

func (v vector) within(room vector) bool {
	for d := range v {
		if v[d] > room[d] {
			return false
		}
	}
	return true
}

// dimensionSet has a bit for each dimension.
type dimensionSet uint8

func (s dimensionSet) has(d int) bool { return s&(1<<d) != 0 }

// resources adds the resource that each gross dimension is of.
func (s dimensionSet) resources() dimensionSet { return s | s>>dimGrossCPU }

// over returns the dimensions in which v exceeds room.
func (v vector) over(room vector) dimensionSet {
	var s dimensionSet
	for d := range v {
		if v[d] > room[d] {
			s |= 1 << d
		}
	}
	return s
}

func (v vector) uses() dimensionSet { return v.over(vector{}) }

// words gives the chosen dimensions as in "2 vcore and 1Gi memory".
func (v vector) words(chosen dimensionSet) string {
	var parts []string
	for d, amount := range v {
		if chosen.has(d) && (d < dimGrossCPU || !chosen.has(d-dimGrossCPU)) {
			parts = append(parts, amountWords(d, amount))
		}
	}
	if last := len(parts) - 1; last > 0 {
		return strings.Join(parts[:last], ", ") + " and " + parts[last]
	}
	return strings.Join(parts, "")
}

func amountWords(d int, amount int64) string {
	switch {
	case d >= dimGrossCPU:
		return amountWords(d-dimGrossCPU, amount) + " (with executors)"
	case d == dimCPU:
		return strconv.FormatFloat(float64(amount)/1000, 'f', -1, 64) + " vcore"
	case d == dimMemory || d == dimDisk:
		return spec.Bytes(amount).String() + " " + nameOf[d]
	case d == dimApplications && amount == 1:
		return "1 application"
	}
	return strconv.FormatInt(amount, 10) + " " + nameOf[d]
}
