// Package cputime lets a benchmark report the processor time that it used. On
// a busy machine that is steadier than elapsed time, and it includes the
// garbage collector's share.
package cputime

import (
	"runtime"
	"syscall"
	"testing"
	"time"
)

// Used returns the user and system time of this process so far.
func Used() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Loop runs op as the benchmark's loop. It reports the processor time of one
// run as cpu-ns/op, and returns it.
func Loop(b *testing.B, op func()) time.Duration {
	runtime.GC()
	start := Used()
	for b.Loop() {
		op()
	}
	each := (Used() - start) / time.Duration(b.N)
	b.ReportMetric(float64(each), "cpu-ns/op")
	return each
}
