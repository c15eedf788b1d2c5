package yamldoc

import (
	"io"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// Limits on one file.
const (
	MaxBytes     = 4 << 20
	MaxDocuments = 1000
	MaxDepth     = 64
	MaxKeyBytes  = 512
	// MaxValues and MaxText count an alias as all that it stands for.
	MaxValues = 500_000
	MaxText   = 16 << 20
)

// Parse reads a file of YAML or JSON documents, and returns those that are not
// empty. It reads at most one byte more than MaxBytes. An error that is not an
// *Error is r's.
func Parse(r io.Reader) ([]*Node, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, errorf(0, "", "the file is larger than the limit of %d MiB", MaxBytes>>20)
	}
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	if err := checkCount(text); err != nil {
		return nil, err
	}
	var documents []*Node
	var used size
	count := 0
	for _, part := range split(text) {
		nodes, err := part.parse(&used)
		if err != nil {
			return nil, err
		}
		for _, n := range nodes {
			if count++; count > MaxDocuments {
				return nil, errorf(n.Line, "", "the file has more than the limit of %d documents", MaxDocuments)
			}
			if n.Kind != Null && (n.Kind != Map || len(n.Entries) > 0) {
				documents = append(documents, n)
			}
		}
	}
	return documents, nil
}

// size is how much a file, or a part of it, stands for.
type size struct{ values, text int }

func (s *size) grow(by size, line int) error {
	s.values, s.text = s.values+by.values, s.text+by.text
	if s.values > MaxValues || s.text > MaxText {
		return tooLarge(line)
	}
	return nil
}

func tooLarge(line int) error {
	return errorf(line, "", "the file passes the limit of %d values and %d MiB of text, counting all that any alias stands for", MaxValues, MaxText>>20)
}

func tooDeep(line int) error {
	return errorf(line, "", "nested more deeply than the limit of %d levels", MaxDepth)
}

// section is the text between two document markers.
type section struct {
	text string
	// offset is the number of lines before it.
	offset int
}

// split cuts text at the lines that start with --- or ..., which in YAML end a
// document wherever they stand. So each document is YAML or JSON on its own.
// Comments and directives before a document's content are left out.
func split(text string) []section {
	var sections []section
	start, startLine, position, number := -1, 0, 0, 0
	finish := func() {
		if start >= 0 {
			sections = append(sections, section{text[start:position], startLine})
		}
		start = -1
	}
	for line := range strings.Lines(text) {
		content := line
		if isMarker(line) {
			finish()
			content = line[3:]
		}
		if start < 0 && hasContent(content) {
			start, startLine = position+len(line)-len(content), number
		}
		position, number = position+len(line), number+1
	}
	finish()
	return sections
}

func isMarker(line string) bool {
	return (strings.HasPrefix(line, "---") || strings.HasPrefix(line, "...")) && (len(line) == 3 || strings.ContainsAny(line[3:4], " \t\n"))
}

func hasContent(line string) bool {
	trimmed := strings.TrimLeft(line, " \t\n\u00a0")
	return trimmed != "" && trimmed[0] != '#' && !strings.HasPrefix(line, "%YAML ") && !strings.HasPrefix(line, "%TAG ")
}

// startsAsJSON matches an object's first quoted key or a comment, perhaps within a list.
var startsAsJSON = lazy.Regexp(`^[\s\[]*(?:\{\s*"|(?:\{\s*)?/[/*])`)

// parse does not leave JSON to the YAML parser, which lacks its comments and some of its escapes.
func (s section) parse(used *size) ([]*Node, error) {
	if startsAsJSON().MatchString(s.text) {
		return parseJSON(s, used)
	}
	n, err := parseYAML(s, used)
	return []*Node{n}, err
}
