// Package slow marks the tests that "go test -short" leaves out, and tells when the race detector is on.
package slow

import (
	"runtime/debug"
	"slices"
	"testing"
)

// Test skips a test under -short. It is for one that takes more than about a tenth of a second of CPU, or waits for seconds.
func Test(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it is too slow for -short")
	}
}

// UnderRaceDetector reports whether the test was built with -race.
func UnderRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
