package spec

import "regexp/syntax"

// These bound all the regular expressions of a spec together. Parsing one costs in proportion
// to its bytes. Compiling it, and trying it on each byte of a log, cost in proportion to its steps.
const (
	maxPatternBytes = 16 << 10
	maxPatternSteps = 20_000
)

// pattern checks a regular expression without compiling it, and returns the number of its groups.
func (c *checker) pattern(path, text string) int {
	c.patternBytes += len(text)
	c.require(c.patternBytes <= maxPatternBytes, path, "brings the spec's regular expressions past the limit of %d bytes", maxPatternBytes)
	if c.first != nil {
		return 0
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		c.require(false, path, "%v", err)
		return 0
	}
	c.patternSteps += steps(parsed)
	c.require(c.patternSteps <= maxPatternSteps, path,
		"brings the spec's regular expressions past the limit of %d characters and classes, with each {N} written out; use + or *", maxPatternSteps)
	return parsed.MaxCap()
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
