package pod

import (
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// text is a string in which some variables wait for run time. Each stands as its
// name between two NULs, a character that no process can be given.
type text string

const mark = "\x00"

func reference(name string) text { return text(mark + name + mark) }

func (t text) hasReferences() bool { return strings.Contains(string(t), mark) }

// render writes the literal parts that are not empty, and the references, each in its own way.
func (t text) render(literal, variable func(string) string) string {
	var out strings.Builder
	for i, part := range strings.Split(string(t), mark) {
		if i%2 == 1 {
			out.WriteString(variable(part))
		} else if part != "" {
			out.WriteString(literal(part))
		}
	}
	return out.String()
}

// escaped returns what gives t in a process that has ExpandVariables.
func (t text) escaped() string {
	return t.render(
		func(s string) string { return strings.ReplaceAll(s, "$", "$$") },
		func(name string) string { return "$(" + name + ")" })
}

// shellWord returns one bash word that gives t.
func (t text) shellWord() string {
	if t == "" {
		return "''"
	}
	return t.render(
		func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" },
		func(name string) string { return `"${` + name + `-\$(` + name + `)}"` })
}

// atRunTime matches the variables that Substorm may set.
var atRunTime = lazy.Regexp(`^(?:F[BC]_\w+|PORT_\w+|SUBSTORM_(?:HOST|SANDBOX|SHARED_DIR|COUNTED_RETRIES|FREE_RETRIES))$`)

// maxText is the longest argument or variable that Linux passes to a program.
const maxText = 128<<10 - 1

// expand applies Kubernetes's rule: $$ becomes $, and $(NAME) becomes the value
// of NAME if it has one, and otherwise stays as written, whatever it holds.
// Values are not expanded again. It gives up once the result is longer than maxText.
func expand(s string, lookup func(name string) (text, bool)) text {
	var out strings.Builder
	lastClose := strings.LastIndexByte(s, ')')
	for i := 0; i < len(s) && out.Len() <= maxText; i++ {
		switch rest := s[i:]; {
		case strings.HasPrefix(rest, "$$"):
			out.WriteByte('$')
			i++
		case strings.HasPrefix(rest, "$(") && i < lastClose:
			end := strings.IndexByte(rest, ')')
			value, ok := lookup(rest[2:end])
			if !ok {
				value = text(rest[:end+1])
			}
			out.WriteString(string(value))
			i += end
		default:
			out.WriteByte(s[i])
		}
	}
	return text(out.String())
}
