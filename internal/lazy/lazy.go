// Package lazy puts off the compiling of a package's patterns until each is used. Most commands
// use few of them, and compiling them all would take a quarter of the time of a short one.
package lazy

import (
	"os"
	"regexp"
	"strings"
	"sync"
)

// Regexp returns a function that gives the compiled pattern, and panics if it is bad.
// In a test binary it compiles at once, so that a bad pattern fails its package's tests.
func Regexp(pattern string) func() *regexp.Regexp {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	if len(os.Args) > 0 && strings.HasSuffix(os.Args[0], ".test") {
		compiled()
	}
	return compiled
}
