package collect

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/spec"
)

// A finding is told of a name, its value, and where in the line that ends.
type finding func(name string, value spec.MetricValue, end int)

// qualifiers join the parts of a name such as val/acc.
const qualifiers = "./@|"

func skipBlanks(text []byte, i int) int {
	for b := at(text, i); b == ' ' || b == '\t'; b = at(text, i) {
		i++
	}
	return i
}

// findPairs finds each name=value.
func (p *parser) findPairs(line []byte, found finding) {
	for from := 0; ; {
		i := bytes.IndexByte(line[from:], '=')
		if i < 0 {
			return
		}
		before, start := line[from:from+i], skipBlanks(line, from+i+1)
		value, n := number(line[start:])
		from = start + n
		if n > 0 && !goesOn(line[from:]) {
			found(nameAtEnd(bytes.TrimRight(before, blanks)), value, from)
		}
	}
}

func nameAtEnd(text []byte) string {
	start := len(text)
	for start > 0 {
		r, size := utf8.DecodeLastRune(text[:start])
		ellipsis := r == '.' && at(text, start-2) == '.'
		if ellipsis || !isWord(r) && r != '-' && !strings.ContainsRune(qualifiers, r) {
			break
		}
		start -= size
	}
	return strings.TrimLeft(string(text[start:]), qualifiers)
}

// wantedAs returns the name for which the default pattern keeps one that it has found. Katib knows val/acc as acc.
func (p *parser) wantedAs(name string) string {
	if len(p.patterns) > 0 || len(p.names) == 0 || p.keeps(name) || len(name) > spec.MaxMetricName {
		return name
	}
	return name[strings.LastIndexAny(name, qualifiers)+1:]
}

// findMatches finds what the user's patterns do. A second group only says where a
// number begins: if it stops short, as at an exponent, the number is still taken whole.
func (p *parser) findMatches(line []byte, found finding) {
	type match struct {
		name  string
		value spec.MetricValue
		end   int
	}
	var matches []match
	for _, pattern := range p.patterns {
		for _, m := range pattern.FindAllSubmatchIndex(line, -1) {
			if m[2] < 0 || m[4] < 0 {
				continue
			}
			start := skipBlanks(line[:m[5]], m[4])
			value, n := number(line[start:])
			end := start + n
			// The pattern itself may say what follows the number, such as a unit.
			foreseen := end == m[5] && m[1] > end
			if n > 0 && (foreseen || !goesOn(line[end:])) && !beganEarlier(line[:start]) {
				matches = append(matches, match{strings.TrimSpace(string(line[m[2]:m[3]])), value, end})
			}
		}
	}
	slices.SortFunc(matches, func(a, b match) int { return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(a.name, b.name)) })
	for _, m := range slices.Compact(matches) {
		found(m.name, m.value, m.end)
	}
}
