package yamldoc

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// This file refuses what is valid YAML, but nearly always means something else than its author saw.

var (
	// A curly quote opens the text, and either closes it too or is not closed at all.
	curlyQuoted = lazy.Regexp(`^[“”„‘](?s:.*[“”‘’]|[^“”‘’]*)$`)
	// An odd space stands where a plain one would have been no part of the text.
	oddlySpaced = lazy.Regexp(`^[\x{a0}\x{202f}\x{3000}]|[\x{a0}\x{202f}\x{3000}](?:$|#)`)
)

const (
	curlyQuotes = `replace the curly quotes, which pasted text often has, with straight ones (" or ')`
	ifMeant     = "if they are meant, put the whole text in straight quotes"
)

// checkScalar looks at a key or a value n, which was made from y.
func checkScalar(y *yaml.Node, n *Node, path string) error {
	switch {
	case y.Value == "" && y.Style&yaml.LiteralStyle != 0:
		n.eaten = "|"
	case y.Value == "" && y.Style&yaml.FoldedStyle != 0:
		n.eaten = ">"
	case !isPlain(y):
	case y.Value == "" && y.Anchor != "":
		return errorf(n.Line, path, "YAML takes %s for an anchor, which leaves no value; put it in quotes", Quote("&"+y.Anchor))
	case strings.ContainsAny(y.LineComment, `"'`) && cutByComment(y):
		return errorf(n.Line, path, "YAML takes %s for a comment, even within the value's own quotes; put the whole value in quotes", Quote(y.LineComment))
	case curlyQuoted().MatchString(n.Text):
		return errorf(n.Line, path, "in %s, %s; %s", Quote(n.Text), curlyQuotes, ifMeant)
	case strings.ContainsAny(n.Text, "\u00a0\u202f\u3000") && oddlySpaced().MatchString(n.Text):
		return errorf(n.Line, path, "in %s, %s; %s", Quote(n.Text), oddSpaces, ifMeant)
	}
	return nil
}

// cutByComment reports whether a quote opens a word of the value and closes in its comment, as in echo "run #1".
func cutByComment(y *yaml.Node) bool {
	return slices.ContainsFunc([]string{`"`, "'"}, func(quote string) bool {
		last := strings.LastIndex(y.Value, quote)
		return last > 0 && strings.ContainsAny(y.Value[last-1:last], " =(") &&
			strings.Count(y.Value, quote)%2 == 1 && strings.Count(y.LineComment, quote)%2 == 1
	})
}

// noteComment marks an empty value whose comment looks like the value itself, as in COLOUR: #ff0000.
func noteComment(key, value *yaml.Node, n *Node) {
	comment := cmp.Or(key.LineComment, value.LineComment)
	if isPlain(value) && value.Value == "" && len(comment) > 1 && comment[1] > ' ' {
		n.eaten = comment
	}
}

// checkEaten refuses, where text is wanted, a value that was written and came out empty.
func checkEaten(n *Node, at place) error {
	if n.eaten == "" {
		return nil
	}
	return errorf(at.line, at.path, `YAML takes %s for its own syntax, which leaves no value; put it in quotes, or write "" for none`, Quote(n.eaten))
}

func isPlain(y *yaml.Node) bool { return y.Kind == yaml.ScalarNode && y.Style == 0 }

// cutByComma reports whether the key at i of a map in braces is really the rest of the value
// before it, as b is in {rack: a,b}. It has no colon, so its empty value starts where it ends.
func cutByComma(y *yaml.Node, i int) bool {
	if y.Style&yaml.FlowStyle == 0 || i == 0 {
		return false
	}
	before, key, value := y.Content[i-1], y.Content[i], y.Content[i+1]
	return isPlain(before) && before.Value != "" && isPlain(key) && isPlain(value) && value.Value == "" &&
		value.Line == key.Line && value.Column == key.Column+utf8.RuneCountInString(key.Value)
}
