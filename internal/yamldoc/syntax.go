package yamldoc

import (
	"fmt"
	"sort"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

var parserMessage = lazy.Regexp(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// syntaxError gives the parser's complaint its line and, for the usual slips, a remedy.
func syntaxError(s section, cause error) error {
	parts := parserMessage().FindStringSubmatch(cause.Error())
	problem, lines := parts[2], strings.SplitAfter(strings.TrimSuffix(s.text, "\n"), "\n")
	line, _ := strconv.Atoi(parts[1])
	if strings.Contains(problem, "exceeded max depth") {
		return tooDeep(s.offset + line)
	}
	tail := ""
	if strings.Contains(problem, "expected ','") {
		// Here the parser names the bracket's line, counting from 0. The tail keeps
		// a text that is merely cut short between brackets from drawing the same complaint.
		line, tail = line+1, "\n,"
		problem += fmt.Sprintf(" for the bracket on line %d", s.offset+line)
	}
	// The parser names no line, or that of the enclosing block, so look for the
	// shortest start of the text that draws the same complaint.
	const mostSearched = 256 << 10
	if len(s.text) <= mostSearched {
		last := sort.Search(len(lines), func(last int) bool {
			_, err := loadYAML(strings.Join(lines[:last+1], "") + tail)
			return err != nil && err.Error() == cause.Error()
		})
		if last < len(lines) {
			line = last + 1
		}
	}
	line = min(max(line, 2), len(lines))
	return errorf(s.offset+line, "", "not valid YAML: %s%s", problem, remedy(problem, lines[line-1], lines[line-2]))
}

var (
	tabIndent = lazy.Regexp(`^ *-?\t`)
	oddSpace  = lazy.Regexp(`(?:^ *|^ *-|:)[\x{a0}\x{3000}]`)
)

const oddSpaces = "replace the no-break or wide spaces, which pasted text often has, with plain ones"

// remedy is for the slips that cannot be seen in an editor, or that the parser's words do not lead to.
func remedy(problem, line, previous string) string {
	switch {
	case tabIndent().MatchString(line):
		return "; indent with spaces, not tabs"
	case oddSpace().MatchString(line), oddSpace().MatchString(previous):
		return "; " + oddSpaces
	case strings.HasPrefix(line, "```"):
		return "; remove the Markdown fence"
	case strings.Contains(line, "{{"), strings.Contains(line, "${"):
		return "; YAML takes an unquoted { for the start of a map, so put the whole value in quotes"
	case strings.Contains(problem, "unknown anchor"):
		return "; an anchor must come first, in the same document, and a value that starts with * needs quotes"
	case strings.Contains(problem, "escape"), strings.Contains(problem, "hexdecimal"):
		return "; within double quotes a backslash starts an escape, so double it or use single quotes"
	}
	return `; check the indentation and the quotes, and put a value that holds ": " in quotes`
}
