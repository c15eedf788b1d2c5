package yamldoc

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// The parser follows YAML 1.1 in taking these three for line ends, which would
// change users' text and miscount lines. They pass through it as noncharacters.
var (
	hideBreaks    = strings.NewReplacer("\u0085", "\ufdd0", "\u2028", "\ufdd1", "\u2029", "\ufdd2")
	restoreBreaks = strings.NewReplacer("\ufdd0", "\u0085", "\ufdd1", "\u2028", "\ufdd2", "\u2029")
)

// strayIndent matches a line that looks empty, or a comment, and that the parser would refuse for starting
// with a tab or a no-break space. It cannot be a line of a block of text, which starts with a plain space.
var strayIndent = lazy.Regexp(`(?m)^[\t\x{a0}][ \t\x{a0}]*(#|$)`)

// parseYAML reads one document.
func parseYAML(s section, used *size) (*Node, error) {
	// The parser's errors leave out a position that is on its first line.
	s.text, s.offset = "\n"+strayIndent().ReplaceAllString(s.text, "$1"), s.offset-1
	c := converter{offset: s.offset, used: used, anchored: map[*yaml.Node]*anchor{}}
	if hidden := hideBreaks.Replace(s.text); hidden != s.text {
		s.text, c.hidden = hidden, true
	}
	root, err := loadYAML(s.text)
	if err != nil {
		return nil, syntaxError(s, err)
	}
	c.bangs = findBangs(s.text)
	return c.convert(root, "", 1)
}

func loadYAML(text string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var document, more yaml.Node
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	// The parser stops at the end of the first value and would leave the rest unread.
	if err := decoder.Decode(&more); !errors.Is(err, io.EOF) {
		if err == nil {
			err = errors.New("did not find expected <document start>")
		}
		return nil, err
	}
	return document.Content[0], nil
}

type position struct{ line, column int }

// findBangs returns where a lone ! stands. At the start of a value the parser
// drops it without a trace, which would turn `! grep -q error log` into its opposite.
func findBangs(text string) map[position]bool {
	bangs := map[position]bool{}
	at := position{1, 1}
	for i, r := range text {
		if r == '!' && (i+1 == len(text) || text[i+1] <= ' ') {
			bangs[at] = true
		}
		if at.column++; r == '\n' {
			at = position{at.line + 1, 1}
		}
	}
	return bangs
}

// converter turns the parser's tree into Nodes.
type converter struct {
	offset   int
	hidden   bool
	bangs    map[position]bool
	used     *size
	anchored map[*yaml.Node]*anchor
	deepest  int
}

// anchor is what an alias stands for. Its node is nil until it is complete.
type anchor struct {
	node   *Node
	size   size
	height int
}

func (c *converter) line(y *yaml.Node) int { return c.offset + y.Line }

func (c *converter) convert(y *yaml.Node, path string, depth int) (*Node, error) {
	if y.Kind == yaml.AliasNode {
		return c.alias(y, path, depth)
	}
	if y.Anchor == "" {
		return c.value(y, path, depth)
	}
	a, before, deepest := &anchor{}, *c.used, c.deepest
	c.anchored[y], c.deepest = a, depth
	n, err := c.value(y, path, depth)
	*a = anchor{n, size{c.used.values - before.values, c.used.text - before.text}, c.deepest - depth}
	c.deepest = max(c.deepest, deepest)
	return n, err
}

func (c *converter) alias(y *yaml.Node, path string, depth int) (*Node, error) {
	a := c.anchored[y.Alias]
	if a == nil || a.node == nil {
		return nil, errorf(c.line(y), path, "the alias *%s is inside its own anchor", y.Value)
	}
	if c.deepest = max(c.deepest, depth+a.height); c.deepest > MaxDepth {
		return nil, tooDeep(c.line(y))
	}
	n := *a.node
	n.Line, n.block = c.line(y), false
	return &n, c.used.grow(a.size, n.Line)
}

var knownTag = lazy.Regexp(`^!!(?:str|int|float|bool|null|timestamp|seq|map|merge)$`)

func (c *converter) value(y *yaml.Node, path string, depth int) (*Node, error) {
	n := &Node{Line: c.line(y)}
	if c.deepest = max(c.deepest, depth); depth > MaxDepth {
		return nil, tooDeep(n.Line)
	}
	if err := c.used.grow(size{1, len(y.Value)}, n.Line); err != nil {
		return nil, err
	}
	if !knownTag().MatchString(y.Tag) || c.bangs[position{y.Line, y.Column}] {
		return nil, errorf(n.Line, path, "YAML takes a value that starts with ! for a tag, which is not supported; put the value in quotes")
	}
	switch y.Kind {
	case yaml.MappingNode:
		n.Kind = Map
		return n, c.entries(n, y, path, depth)
	case yaml.SequenceNode:
		n.Kind = List
		for i, child := range y.Content {
			item, err := c.convert(child, Index(path, i), depth+1)
			if err != nil {
				return nil, err
			}
			n.Items = append(n.Items, item)
		}
		return n, nil
	}
	if n.Text = y.Value; c.hidden {
		n.Text = restoreBreaks.Replace(n.Text)
	}
	if y.Tag != "!!null" {
		n.Kind, n.block = Scalar, y.Style&yaml.LiteralStyle != 0
	}
	return n, checkScalar(y, n, path)
}

// entries fills a map. Its own keys win over merged ones, and earlier merged ones over later.
func (c *converter) entries(n *Node, y *yaml.Node, path string, depth int) error {
	var merged []Entry
	mergedBy := map[string]int{} // for each merged key, the position of its <<
	for i := 0; i+1 < len(y.Content); i += 2 {
		key, err := c.key(y.Content[i], path, depth)
		if err != nil {
			return err
		}
		if cutByComma(y, i) {
			return errorf(key.Line, Field(path, y.Content[i-2].Value), "within braces a comma ends the value, before %s; put the value in quotes, or write a decimal with a point", Quote(key.Text))
		}
		if err := n.checkKey(path, key.Text, key.Line); err != nil {
			return err
		}
		value, err := c.convert(y.Content[i+1], Field(path, key.Text), depth+1)
		if err != nil {
			return err
		}
		if y.Content[i].Tag != "!!merge" {
			noteComment(y.Content[i], y.Content[i+1], value)
			n.put(Entry{key.Text, key.Line, value})
			continue
		}
		sources := []*Node{value}
		if value.Kind == List {
			sources = value.Items
		}
		for _, source := range sources {
			if source.Kind != Map {
				return errorf(key.Line, Field(path, key.Text), "can merge only maps, not %s", source.describe())
			}
			for _, entry := range source.Entries {
				if by, ok := mergedBy[entry.Key]; ok && by != i {
					return errorf(key.Line, Field(path, key.Text), "duplicate key, and YAML readers disagree on which one's %s wins; write <<: [*first, *second]", Quote(entry.Key))
				}
				merged, mergedBy[entry.Key] = append(merged, entry), i
			}
		}
	}
	for _, entry := range merged {
		n.put(entry)
	}
	return nil
}

func (c *converter) key(y *yaml.Node, path string, depth int) (*Node, error) {
	key, err := c.convert(y, path, depth+1)
	switch {
	case err != nil:
		return nil, err
	case key.Kind == Map && len(key.Entries) == 1 && key.Entries[0].Value.Kind == Null:
		return nil, errorf(key.Line, path, `YAML takes an unquoted {{%[1]s}} for a map; write "{{%[1]s}}"`, key.Entries[0].Key)
	case key.Kind == Map || key.Kind == List:
		return nil, errorf(key.Line, path, "a key must be text, not %s", key.describe())
	}
	return key, nil
}
