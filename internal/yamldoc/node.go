package yamldoc

import (
	"fmt"
	"strconv"
	"strings"
)

// Kind is the shape of a Node.
type Kind int

// The kinds.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// Node is one value. Aliases share Nodes, so a tree must not be changed.
type Node struct {
	Kind Kind
	Line int
	// Text is a Scalar's text, or how a Null was spelt: "~", "null" or "".
	Text    string
	Items   []*Node
	Entries []Entry

	index map[string]int // of Entries, by key
	json  bool           // came from JSON, where null is never a word
	bare  bool           // is a JSON number or boolean
	block bool           // is a literal block, whose lines are those of the file
	// eaten is text that YAML took for syntax, which left the value empty.
	eaten string
}

// Entry is a key of a Map with its value. The keys of a Map differ.
type Entry struct {
	Key   string
	Line  int
	Value *Node
}

// Error is a fault in a file.
type Error struct {
	// Line counts from 1. It is 0 for a fault of the whole file.
	Line int
	// Path is such as spec.taskRoles[0].name, or empty.
	Path    string
	Message string
	// Meant is the key that an unknown one is likely a slip for.
	Meant string
	// Others are the faults that were found after this one.
	Others []*Error
}

func (e *Error) Error() string {
	if e.Path == "" {
		return fmt.Sprintf("line %d: %s", e.Line, e.Message)
	}
	return fmt.Sprintf("line %d: %s: %s", e.Line, e.Path, e.Message)
}

func errorf(line int, path, format string, args ...any) error {
	return &Error{Line: line, Path: path, Message: fmt.Sprintf(format, args...)}
}

// Field returns the path of a key of the map at path.
func Field(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// Index returns the path of an item of the list at path.
func Index(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

// Within reports whether path is parent or lies under it.
func Within(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Get returns the value at path, or nil if it is absent or null. n may be nil.
func (n *Node) Get(path string) *Node {
	if found, _, rest := n.descend(path); rest == "" && found != nil && found.Kind != Null {
		return found
	}
	return nil
}

// LineOf returns the line on which path is written. For a path that is not
// there, it is the line of the nearest thing that would hold it.
func (n *Node) LineOf(path string) int {
	_, line, _ := n.descend(path)
	return line
}

// Without returns a map like n that lacks the keys for which drop is true.
func (n *Node) Without(drop func(key string) bool) *Node {
	rest := &Node{Kind: Map, Line: n.Line}
	for _, entry := range n.Entries {
		if !drop(entry.Key) {
			rest.put(entry)
		}
	}
	return rest
}

// Empty reports whether n is nil, null, or an empty string, list or map.
func (n *Node) Empty() bool {
	return n == nil || n.Kind == Null || n.Text == "" && len(n.Items) == 0 && len(n.Entries) == 0
}

// descend follows path as far as it leads, and returns what is left of it.
func (n *Node) descend(path string) (found *Node, line int, rest string) {
	if n == nil {
		return nil, 0, path
	}
	line = n.Line
	for path != "" {
		next, ok := n.step(path)
		if !ok {
			break
		}
		n, line, path = next.Value, next.Line, strings.TrimPrefix(path[len(next.Key):], ".")
	}
	return n, line, path
}

// step takes the first part of path. Keys may hold dots, so the longest that fits wins.
func (n *Node) step(path string) (Entry, bool) {
	if n.Kind == List && path[0] == '[' {
		number, _, closed := strings.Cut(path[1:], "]")
		i, err := strconv.Atoi(number)
		if !closed || err != nil || i < 0 || i >= len(n.Items) {
			return Entry{}, false
		}
		return Entry{Key: "[" + number + "]", Line: n.Items[i].Line, Value: n.Items[i]}, true
	}
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		if i, ok := n.index[path[:end]]; ok {
			return n.Entries[i], true
		}
	}
	return Entry{}, false
}

// describe names a value in a message.
func (n *Node) describe() string {
	switch n.Kind {
	case List:
		return "a list"
	case Map:
		return "a map"
	case Null:
		return "empty"
	}
	return Quote(n.Text)
}

// Quote quotes a user's text for a message, and shortens it if it is long.
func Quote(text string) string {
	const most = 60
	if short := fmt.Sprintf("%.*s", most, text); len(short) < len(text) {
		return strconv.Quote(short) + "..."
	}
	return strconv.Quote(text)
}

// checkKey says why the map at path cannot take another key.
func (n *Node) checkKey(path, key string, line int) error {
	if len(key) > MaxKeyBytes {
		return errorf(line, path, "the key %s is longer than the limit of %d bytes", Quote(key), MaxKeyBytes)
	}
	if i, ok := n.index[key]; ok {
		return errorf(line, Field(path, key), "duplicate key; the first is on line %d", n.Entries[i].Line)
	}
	return nil
}

// put adds an entry, unless the map has its key.
func (n *Node) put(entry Entry) {
	if _, ok := n.index[entry.Key]; ok {
		return
	}
	if n.index == nil {
		n.index = map[string]int{}
	}
	n.index[entry.Key], n.Entries = len(n.Entries), append(n.Entries, entry)
}
