package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// parseJSON reads one or more JSON values.
func parseJSON(s section, used *size) (nodes []*Node, err error) {
	p := jsonParser{data: blankExtensions(s.text), line: s.offset + 1, used: used}
	if err := p.checkSyntax(); err != nil {
		return nil, err
	}
	p.decoder = json.NewDecoder(bytes.NewReader(p.data))
	p.decoder.UseNumber()
	for p.decoder.More() {
		n, err := p.value("", 1)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// blankExtensions puts spaces in place of the comments and trailing commas that editors allow.
func blankExtensions(text string) []byte {
	data := []byte(text)
	comma := -1
	for i := 0; i < len(data); i++ {
		switch c, length := data[i], commentLength(text[i:]); {
		case length > 0:
			for j := i; j < i+length; j++ {
				if data[j] != '\n' {
					data[j] = ' '
				}
			}
			i += length - 1
		case c == '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
			comma = -1
		case c == ',':
			comma = i
		case (c == ']' || c == '}') && comma >= 0:
			data[comma], comma = ' ', -1
		case c == '/':
			return data // not JSON, and going on would search for the end of a comment again and again
		case c > ' ':
			comma = -1
		}
	}
	return data
}

func commentLength(text string) int {
	if strings.HasPrefix(text, "//") {
		comment, _, _ := strings.Cut(text, "\n")
		return len(comment)
	}
	if rest, ok := strings.CutPrefix(text, "/*"); ok {
		if end := strings.Index(rest, "*/"); end >= 0 {
			return end + len("/**/")
		}
	}
	return 0
}

type jsonParser struct {
	data    []byte
	decoder *json.Decoder
	// line is the line at position, the end of the last token.
	line, position int
	used           *size
}

func (p *jsonParser) checkSyntax() error {
	decoder := json.NewDecoder(bytes.NewReader(p.data))
	for {
		start := decoder.InputOffset()
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			continue
		}
		// Unmarshal's offset is exact, and it finds the same fault.
		end := len(bytes.TrimRight(p.data, " \t\n"))
		syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(p.data[start:end], &value))
		if ok {
			end, err = int(start+syntax.Offset)-1, syntax
		}
		line := p.line + bytes.Count(p.data[:max(0, end)], []byte("\n"))
		if strings.Contains(err.Error(), "exceeded max depth") {
			return tooDeep(line)
		}
		return errorf(line, "", "not valid JSON: %v", err)
	}
}

func (p *jsonParser) token(path string) (json.Token, error) {
	token, err := p.decoder.Token()
	if err != nil {
		return nil, errorf(p.line, path, "not valid JSON: %v", err)
	}
	written := p.data[p.position:p.decoder.InputOffset()]
	p.line, p.position = p.line+bytes.Count(written, []byte("\n")), p.position+len(written)
	if text, ok := token.(string); ok && strings.ContainsRune(text, utf8.RuneError) {
		meant := bytes.Count(written, []byte(string(utf8.RuneError))) + bytes.Count(bytes.ToLower(written), []byte(`\ufffd`))
		if strings.Count(text, string(utf8.RuneError)) > meant {
			return nil, errorf(p.line, path, `has a \u escape that is half of a surrogate pair`)
		}
	}
	return token, nil
}

func (p *jsonParser) value(path string, depth int) (*Node, error) {
	token, err := p.token(path)
	if err != nil {
		return nil, err
	}
	n := &Node{Line: p.line, json: true}
	if depth > MaxDepth {
		return nil, tooDeep(n.Line)
	}
	if err := p.used.grow(size{values: 1}, n.Line); err != nil {
		return nil, err
	}
	switch token {
	case nil:
		return n, nil
	case json.Delim('['):
		err = p.items(n, path, depth)
	case json.Delim('{'):
		err = p.entries(n, path, depth)
	default:
		_, quoted := token.(string)
		n.Kind, n.Text, n.bare = Scalar, fmt.Sprint(token), !quoted
		return n, nil
	}
	if err == nil {
		_, err = p.token(path)
	}
	return n, err
}

func (p *jsonParser) items(n *Node, path string, depth int) error {
	n.Kind = List
	for p.decoder.More() {
		item, err := p.value(Index(path, len(n.Items)), depth+1)
		if err != nil {
			return err
		}
		n.Items = append(n.Items, item)
	}
	return nil
}

func (p *jsonParser) entries(n *Node, path string, depth int) error {
	n.Kind = Map
	for p.decoder.More() {
		key, err := p.token(path)
		if err != nil {
			return err
		}
		entry := Entry{Key: fmt.Sprint(key), Line: p.line}
		if err := n.checkKey(path, entry.Key, entry.Line); err != nil {
			return err
		}
		if entry.Value, err = p.value(Field(path, entry.Key), depth+1); err != nil {
			return err
		}
		n.put(entry)
	}
	return nil
}
