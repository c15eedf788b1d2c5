package yamldoc

import "strings"

// checkCount refuses a text that plainly has too many values. The YAML parser builds its whole
// tree before anything can be counted, which for a file of short values takes a hundred times its size.
func checkCount(text string) error {
	c := counter{blockIndent: -1}
	number := 0
	for line := range strings.Lines(text + "\n") {
		number++
		c.scan(line)
		if c.values > MaxValues {
			return tooLarge(number)
		}
	}
	return nil
}

// counter counts the marks that introduce values, such as commas and dashes, and passes over those within text.
type counter struct {
	values int
	// brackets is the number that are open, and quote the one that is, or 0.
	brackets int
	quote    byte
	// blockIndent is that of the line that began a block of text, or -1 outside one.
	blockIndent int
}

// scan takes a line with its ending.
func (c *counter) scan(line string) {
	indent := len(line) - len(strings.TrimLeft(line, " "))
	if c.blockIndent >= 0 && (indent > c.blockIndent || line[indent] == '\n') {
		return
	}
	c.blockIndent = -1
	inText := false // of a value without quotes
	for i := indent; i < len(line)-1; i++ {
		char, next := line[i], line[i+1]
		switch {
		case c.quote == '"' && char == '\\':
			i++
		case c.quote != 0:
			if char == c.quote {
				c.quote = 0
			}
		case char <= ' ':
		case char == '#' && (i == 0 || line[i-1] <= ' '):
			return
		case next <= ' ' && (char == ':' || char == '?' && !inText):
			c.values++
			if c.brackets == 0 { // no comma will count the key
				c.values++
			}
			inText = false
		case c.brackets > 0 && char == ',', next <= ' ' && char == '-' && !inText:
			c.values++
			inText = false
		case c.brackets > 0 && (char == ']' || char == '}'):
			c.brackets--
			inText = false
		case inText:
		case char == '[' || char == '{':
			c.brackets++
			if next != ']' && next != '}' && c.brackets <= MaxDepth {
				c.values++
			}
		case char == '"' || char == '\'':
			c.quote = char
		case char == '|' || char == '>':
			c.blockIndent = indent
			return
		case char == '&' || char == '!': // an anchor or a tag, after which the value is still to start
			i += strings.IndexAny(line[i:], " \t\n,]}") - 1
		default:
			// In JSON, no space need follow a colon.
			inText = char != ':' || c.brackets == 0
		}
	}
}
