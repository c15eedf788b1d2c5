// Package share does the arithmetic of what tasks reserve.
package share

import (
	"math"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Of returns what one task reserves. Aurora counts memory and disk in whole megabytes.
func Of(r spec.Resources) spec.Share {
	whole := func(b spec.Bytes) int64 { return int64((b + spec.MiB - 1) / spec.MiB * spec.MiB) }
	return spec.Share{Tasks: 1, Amount: spec.Amount{
		MilliCPU: int64(math.Round(float64(r.CPU) * 1000)), Memory: whole(r.Memory), Disk: whole(r.Disk), GPU: int64(r.GPU),
	}}
}

// Total returns what a Framework's tasks reserve when as many are active as may be.
func Total(s *spec.FrameworkSpec) (total spec.Share) {
	for i := range s.TaskRoles {
		total = Sum(total, Times(Of(s.TaskRoles[i].Task.Resources), int64(s.TaskRoles[i].AtOnce())))
	}
	return total
}

func combine(a, b spec.Share, f func(x, y int64) int64) spec.Share {
	return spec.Share{Tasks: f(a.Tasks, b.Tasks), Amount: spec.Amount{
		MilliCPU: f(a.MilliCPU, b.MilliCPU), Memory: f(a.Memory, b.Memory), Disk: f(a.Disk, b.Disk), GPU: f(a.GPU, b.GPU),
	}}
}

// Sum stops at the largest number, so that an absurd request cannot pass for a small one.
func Sum(a, b spec.Share) spec.Share {
	return combine(a, b, func(x, y int64) int64 { return x + min(y, math.MaxInt64-x) })
}

// Times multiplies. Like Sum, it stops at the largest number and does not overflow.
func Times(a spec.Share, n int64) spec.Share {
	return combine(a, a, func(x, _ int64) int64 {
		if n != 0 && x > math.MaxInt64/n {
			return math.MaxInt64
		}
		return x * n
	})
}

// Less subtracts, and gives zero where the result would be negative.
func Less(a, b spec.Share) spec.Share {
	return combine(a, b, func(x, y int64) int64 { return max(x-y, 0) })
}

// Min takes the lesser of each resource.
func Min(a, b spec.Share) spec.Share {
	return combine(a, b, func(x, y int64) int64 { return min(x, y) })
}

// Max takes the greater of each resource.
func Max(a, b spec.Share) spec.Share {
	return combine(a, b, func(x, y int64) int64 { return max(x, y) })
}

// Fits reports whether a is nowhere more than room.
func Fits(a, room spec.Share) bool { return Min(a, room) == a }

// Empty reports whether a is nothing.
func Empty(a spec.Share) bool { return a == spec.Share{} }
