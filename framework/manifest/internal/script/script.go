// Package script writes text into a bash script so that it stays text, by the quoting that its place calls for.
package script

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"

	"github.com/substorm-dev/substorm/internal/lazy"
)

var (
	shells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh"}
	// takesScript and takesName match a shell's options: those with -c, and those followed by a name.
	takesScript = lazy.Regexp(`^-[A-Za-z]*c[A-Za-z]*$`)
	takesName   = lazy.Regexp(`^[-+][A-Za-z]*[oO][A-Za-z]*$`)
)

// IsScript reports whether args[i] is the script of a shell, as in "sh", "-c", SCRIPT.
// The shell may come after other programs, such as env or mpirun.
func IsScript(args []string, i int) bool {
	for start, arg := range args[:i] {
		if slices.Contains(shells, path.Base(arg)) && scriptOf(args, start) == i {
			return true
		}
	}
	return false
}

// scriptOf returns the index of the script of the shell at args[start], or -1.
func scriptOf(args []string, start int) int {
	found := false
	for i := start + 1; i < len(args); i++ {
		if isOption := strings.HasPrefix(args[i], "-") || strings.HasPrefix(args[i], "+"); !isOption {
			if found {
				return i
			}
			break
		}
		found = found || takesScript().MatchString(args[i])
		if takesName().MatchString(args[i]) {
			i++
		}
	}
	return -1
}

// context is how the shell reads some text.
type context int

const (
	code context = iota // as more than text, whatever is done to it
	bare
	singleQuoted
	dollarQuoted
	doubleQuoted
	document // a here-document
	literalDocument
	comment
)

type span struct {
	start, end int
	context
}

// Script is a parsed script.
type Script struct {
	text  string
	spans []span
	// delimiters are the lines that end its here-documents.
	delimiters []string
	err        error
}

// Parse never fails: a script that it cannot read has no place for text.
func Parse(text string) *Script {
	s := &Script{text: text}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(text), "")
	if err != nil {
		s.err = fmt.Errorf("it does not parse as bash (%w)", err)
		return s
	}
	var trail []syntax.Node
	syntax.Walk(file, func(n syntax.Node) bool {
		if n == nil {
			trail = trail[:len(trail)-1]
			return true
		}
		trail = append(trail, n)
		if r, ok := n.(*syntax.Redirect); ok && r.Hdoc != nil {
			s.delimiters = append(s.delimiters, strings.ReplaceAll(literal(r.Word.Parts), `\`, ""))
		}
		if c := contextOf(trail); c != code {
			s.spans = append(s.spans, span{int(n.Pos().Offset()), int(n.End().Offset()), c})
		}
		return true
	})
	return s
}

// contextOf returns the context of the last of some nodes, each of which holds the next.
func contextOf(trail []syntax.Node) context {
	last := len(trail) - 1
	c := bare
	switch n := trail[last].(type) {
	case *syntax.Comment:
		c = comment
	case *syntax.SglQuoted:
		if c = singleQuoted; n.Dollar {
			c = dollarQuoted
		}
	case *syntax.Lit:
		if _, quoted := trail[last-1].(*syntax.DblQuoted); quoted {
			c, last = doubleQuoted, last-1
		}
	default:
		return code
	}
	if slices.ContainsFunc(trail, rereads) {
		return code
	}
	if c == comment {
		return c
	}
	word, ok := trail[last-1].(*syntax.Word)
	if !ok {
		return code
	}
	return inWord(trail[last-2], word, c)
}

// rereads reports whether the quoting of all that is inside n follows rules of its own.
func rereads(n syntax.Node) bool {
	switch n := n.(type) {
	case *syntax.CmdSubst:
		return n.Backquotes
	case *syntax.ParamExp, *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return true
	}
	return false
}

// inWord returns the context of a part of a word, which by its own quotes would be c.
func inWord(holder syntax.Node, word *syntax.Word, c context) context {
	switch n := holder.(type) {
	case *syntax.CallExpr:
		if i := slices.Index(n.Args, word); !runsWord(n.Args, i) {
			return c
		}
	case *syntax.WordIter, *syntax.CaseClause, *syntax.CaseItem, *syntax.TestClause:
		return c
	case *syntax.UnaryTest:
		if n.Op != syntax.TsVarSet {
			return c
		}
	case *syntax.BinaryTest:
		if !slices.Contains([]syntax.BinTestOperator{syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr}, n.Op) {
			return c
		}
	case *syntax.Assign:
		if n.Value == word {
			return c
		}
	case *syntax.ArrayElem:
		if n.Value == word {
			return c
		}
	case *syntax.Redirect:
		return inRedirect(n, word, c)
	}
	return code
}

// runsWord reports whether a command takes its word number i for code of its own.
func runsWord(words []*syntax.Word, i int) bool {
	args := make([]string, len(words))
	for j, w := range words {
		args[j] = literal(w.Parts)
	}
	return args[0] == "eval" || args[0] == "trap" || IsScript(args, i)
}

// literal returns the parts of a word that need no expansion, without their quotes.
func literal(parts []syntax.WordPart) (text string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			text += literal(part.Parts)
		}
	}
	return text
}

func inRedirect(r *syntax.Redirect, word *syntax.Word, c context) context {
	switch delimiter := r.Word.Lit(); {
	case r.Op != syntax.Hdoc && r.Op != syntax.DashHdoc:
		return c
	case word != r.Hdoc:
		return code
	case delimiter == "" || strings.Contains(delimiter, `\`):
		return literalDocument
	}
	return document
}

func (s *Script) context(start, end int) context {
	for _, span := range s.spans {
		if span.start <= start && end <= span.end {
			return span.context
		}
	}
	return code
}

// Unquoted reports whether the bytes from start to end stand outside any quotes.
func (s *Script) Unquoted(start, end int) bool { return s.context(start, end) == bare }

var (
	inSingleQuotes = strings.NewReplacer(`'`, `'\''`)
	inDollarQuotes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	inDoubleQuotes = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`", `"`, `\"`)
	inDocument     = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`")
)

// Quote returns what gives text in place of the bytes from start to end, which must be an ordinary word or part of one.
func (s *Script) Quote(start, end int, text string) (string, error) {
	quoted, err := s.quote(start, end, text)
	if err != nil {
		return "", err
	}
	// Quotes can turn a word into something else, as in the a[b] that begins a command.
	if err := Parse(s.text[:start] + quoted + s.text[end:]).err; err != nil {
		return "", fmt.Errorf("with it in place, %w", err)
	}
	return quoted, nil
}

func (s *Script) quote(start, end int, text string) (string, error) {
	c := s.context(start, end)
	switch joins := strings.HasSuffix(s.text[:start], `\`) || strings.HasSuffix(s.text[:start], "$"); {
	case s.err != nil:
		return "", s.err
	case joins && c != singleQuoted && c != literalDocument && c != comment:
		return "", errors.New(`it would join the \ or $ before it`)
	case (c == document || c == literalDocument) && strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("a line break or tab could end the here-document")
	case (c == document || c == literalDocument) && s.delimits(start, end, text):
		return "", errors.New("its line would end the here-document")
	}
	switch c {
	case bare:
		return "'" + inSingleQuotes.Replace(text) + "'", nil
	case singleQuoted:
		return inSingleQuotes.Replace(text), nil
	case dollarQuoted:
		return inDollarQuotes.Replace(text), nil
	case doubleQuoted:
		return inDoubleQuotes.Replace(text), nil
	case document:
		return inDocument.Replace(text), nil
	case literalDocument:
		return text, nil
	case comment:
		return fmt.Sprintf("%q", text), nil
	}
	return "", errors.New("it stands where the shell reads code, such as in arithmetic, ${...}, backquotes, eval or another shell's script")
}

// delimits reports whether a line, with text in place of the bytes from start to end, could end a here-document.
func (s *Script) delimits(start, end int, text string) bool {
	// Whether a \ continues a line, and whether a CR is part of it, depends on the delimiter.
	return slices.ContainsFunc([]*strings.Replacer{withoutCR, withLinesJoined}, func(r *strings.Replacer) bool {
		before := r.Replace(s.text[:start])
		after, _, _ := strings.Cut(r.Replace(s.text[end:]), "\n")
		line := before[strings.LastIndexByte(before, '\n')+1:] + text + after
		return slices.Contains(s.delimiters, strings.ReplaceAll(strings.TrimLeft(line, "\t"), `\`, ""))
	})
}

var (
	withoutCR       = strings.NewReplacer("\r\n", "\n")
	withLinesJoined = strings.NewReplacer("\r\n", "\n", "\\\n", "", "\\\r\n", "")
)
