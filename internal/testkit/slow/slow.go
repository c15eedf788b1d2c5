// Package slow marks the tests that "go test -short" leaves out.
package slow

import "testing"

// Test skips a test under -short. It is for one that takes more than about a tenth of a second of CPU, or waits for seconds.
func Test(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it is too slow for -short")
	}
}
