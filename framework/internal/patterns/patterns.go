// Package patterns bounds what the regular expressions of one spec, or one configuration of queues, can cost.
package patterns

import (
	"fmt"
	"regexp/syntax"
)

// Parsing an expression costs in proportion to its bytes. Compiling
// it, and trying it on each byte of a text, cost in proportion to its steps.
const (
	maxBytes = 16 << 10
	maxSteps = 20_000
)

// Budget adds up expressions. Its zero value is ready to use.
type Budget struct{ bytes, steps int }

// Add checks an expression without compiling it, and returns the number of its groups.
func (b *Budget) Add(text string) (groups int, err error) {
	b.bytes += len(text)
	if b.bytes > maxBytes {
		return 0, fmt.Errorf("brings the regular expressions past the limit of %d bytes in all", maxBytes)
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return 0, err
	}
	b.steps += steps(parsed)
	if b.steps > maxSteps {
		return 0, fmt.Errorf("brings the regular expressions past the limit of %d characters and classes in all, with each {N} written out; use + or *", maxSteps)
	}
	return parsed.MaxCap(), nil
}

// steps is about the length of an expression once its counted repeats are written out.
func steps(e *syntax.Regexp) int {
	if e.Op == syntax.OpLiteral {
		return len(e.Rune)
	}
	total := 0
	for _, part := range e.Sub {
		total += steps(part)
	}
	return max(total, 1) * max(e.Min, e.Max, 1)
}
