// Package firstrelease builds the first release from the history in git. Benchmarks take it for
// their baseline, and tests of upgrades take up the work that it leaves.
package firstrelease

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const commit = "eca031e"

// Checkout returns a temporary directory with the first release's source. It needs git and tar.
func Checkout(tb testing.TB) string {
	tb.Helper()
	archive, source := filepath.Join(tb.TempDir(), "source.tar"), tb.TempDir()
	root := run(tb, "git", "rev-parse", "--show-toplevel")
	run(tb, "git", "-C", root, "archive", "-o", archive, commit)
	run(tb, "tar", "-xf", archive, "-C", source)
	return source
}

// Command returns the path of the first release's substorm, which is alone in its directory.
// Each call links the program anew, so call it once, before anything is measured.
func Command(tb testing.TB) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "substorm")
	run(tb, "go", "build", "-C", Checkout(tb), "-trimpath", "-o", path, "./cmd/substorm")
	return path
}

// Tests returns the path of the program that has the tests of one of the first release's packages.
func Tests(tb testing.TB, pkg string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "tests")
	run(tb, "go", "test", "-C", Checkout(tb), "-trimpath", "-vet=off", "-c", "-o", path, pkg)
	return path
}

func run(tb testing.TB, program string, args ...string) string {
	tb.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(tb.Context(), program, args...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("%s: %v\n%s", cmd, err, &complaints)
	}
	return strings.TrimSpace(string(out))
}
