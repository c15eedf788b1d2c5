package translate

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/thermos"
)

// word is one bash word made from the user's text.
type word struct {
	bash string
	// variables counts the $(NAME) references that the agent fills in.
	variables int
	// secret means that one of them comes from envFromFile.
	secret bool
}

// wordBuilder joins literal text and shell variables into a word.
type wordBuilder struct {
	word
	done    strings.Builder
	literal strings.Builder
}

func (b *wordBuilder) flush() {
	if b.literal.Len() > 0 {
		b.done.WriteString(quote(b.literal.String()))
		b.literal.Reset()
	}
}

func (b *wordBuilder) variable(name string) {
	b.flush()
	b.done.WriteString(`"$` + name + `"`)
}

func (b *wordBuilder) finish() word {
	b.flush()
	if b.bash = b.done.String(); b.bash == "" {
		b.bash = "''"
	}
	return b.word
}

// quote is thermos.Quote, except that it leaves plain words readable.
func quote(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !isWordCharacter(r) && !strings.ContainsRune("./:,+-", r) }) {
		return thermos.Quote(text)
	}
	return text
}

func isWordCharacter(r rune) bool {
	return r == '_' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
}

// holders returns the shell variable that holds the value of $(name), or "" if that stays as it is written.
type holders func(name string) (shellName string, secret bool)

// word encodes text with its placeholders filled in. With holders, its variables
// are filled in too, by Kubernetes's rule.
func (t *translation) word(text string, holder holders) word {
	var b wordBuilder
	lastClose := strings.LastIndexByte(text, ')')
	start := 0 // of the text that is not yet in b
	for i := 0; holder != nil && i+1 < len(text); i++ {
		switch {
		case text[i] != '$':
		case text[i+1] == '$':
			t.fillPlaceholders(&b, text[start:i])
			i++
			start = i
		case text[i+1] == '(' && i < lastClose:
			end := i + strings.IndexByte(text[i:], ')')
			if name, secret := holder(text[i+2 : end]); name != "" {
				t.fillPlaceholders(&b, text[start:i])
				b.variable(name)
				b.variables++
				b.secret = b.secret || secret
				start = end + 1
			}
			i = end
		}
	}
	t.fillPlaceholders(&b, text[start:])
	return b.finish()
}

// fillPlaceholders adds text to b. A placeholder with "!" before its name is text, less one "!".
func (t *translation) fillPlaceholders(b *wordBuilder, text string) {
	for {
		before, after, found := strings.Cut(text, "{{")
		if b.literal.WriteString(before); !found {
			return
		}
		name := strings.TrimLeft(after, "!")
		i := slices.IndexFunc(t.placeholders, func(p placeholder) bool {
			return strings.HasPrefix(name, p.name) && strings.HasPrefix(name[len(p.name):], "}}")
		})
		switch {
		case i < 0:
			b.literal.WriteByte('{')
			text = text[len(before)+1:]
		case len(name) < len(after):
			b.literal.WriteString("{{")
			text = after[1:]
		default:
			p := t.placeholders[i]
			if b.literal.WriteString(p.text); p.withIndex {
				b.variable("_index")
			}
			text = name[len(p.name)+2:]
		}
	}
}
