package collect

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/spec"
)

// sample is one value of a metric, as it was found in a line.
type sample struct {
	// standsFor is the name in the spec that made it worth keeping: its own, or acc for val/acc.
	name, standsFor string
	value           spec.MetricValue
	time            time.Time
}

// parser finds the metrics in a line. It never changes.
type parser struct {
	json     bool
	patterns []*regexp.Regexp
	names    []string
}

func newParser(m *spec.Metrics) (*parser, error) {
	p := &parser{json: m.Format == spec.MetricsJSON, names: m.Names}
	for _, pattern := range m.Patterns {
		compiled, err := regexp.Compile(pattern)
		if err != nil || compiled.NumSubexp() < 2 {
			return nil, fmt.Errorf("%q is not a pattern with two groups", pattern)
		}
		p.patterns = append(p.patterns, compiled)
	}
	return p, nil
}

// parse gives a line's samples in order, and returns false for one that looks like JSON
// and is not. With cut, the line may have lost its end, and so may a number that reaches it.
func (p *parser) parse(line []byte, cut bool, emit func(sample)) bool {
	line = bytes.TrimLeft(withoutEscapes(line), "\ufeff\x00"+blanks)
	if p.json {
		return p.parseJSON(line, emit)
	}
	var stamp *time.Time
	found := func(name string, value spec.MetricValue, end int) {
		standsFor := p.wantedAs(name)
		if !p.keeps(standsFor) || cut && mayBeCut(line[end:]) {
			return
		}
		if stamp == nil {
			first, _, _ := bytes.Cut(line, []byte(" "))
			stamp = new(timestamp(first))
		}
		emit(sample{name, standsFor, value, *stamp})
	}
	if len(p.patterns) == 0 {
		p.findPairs(line, found)
	} else {
		p.findMatches(line, found)
	}
	return true
}

// mayBeCut reports whether a number could have gone on through the rest of its line.
func mayBeCut(rest []byte) bool {
	return len(rest) == 0 || len(rest) == 1 && (rest[0] == '.' || rest[0] == ',')
}

func (p *parser) keeps(name string) bool {
	if len(p.names) > 0 {
		return slices.Contains(p.names, name)
	}
	return name != "" && len(name) <= spec.MaxMetricName && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// timestamp returns the time in RFC 3339 that text is, or zero.
func timestamp(text []byte) time.Time {
	if at(text, 4) != '-' {
		return time.Time{}
	}
	t, _ := time.Parse(time.RFC3339, string(text))
	return storable(t)
}

func storable(t time.Time) time.Time {
	t = t.UTC()
	if t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

var escapes = regexp.MustCompile("\x1b(?:\\[[0-?]*[ -/]*[@-~]|\\][^\a\x1b]*(?:\a|\x1b\\\\)|[ -/]*[0-Z\\\\^-~])")

// withoutEscapes takes out a terminal's colours. Any other command, such as a move of the cursor, becomes a space.
func withoutEscapes(line []byte) []byte {
	if bytes.IndexByte(line, '\x1b') < 0 {
		return line
	}
	return escapes.ReplaceAllFunc(line, func(command []byte) []byte {
		if last := command[len(command)-1]; command[1] == '(' || command[1] == '[' && (last == 'm' || last == 'K') {
			return nil
		}
		return []byte(" ")
	})
}
