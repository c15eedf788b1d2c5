package yamldoc

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Edit returns a copy of the tree in which each Node, from the leaves up, is replaced
// by what edit makes of it. edit is told its path under n, and must not change it.
func (n *Node) Edit(edit func(path string, n *Node) *Node) *Node { return n.edit("", edit) }

func (n *Node) edit(path string, edit func(string, *Node) *Node) *Node {
	c := *n
	c.Items, c.Entries = slices.Clone(n.Items), slices.Clone(n.Entries)
	for i, item := range c.Items {
		c.Items[i] = item.edit(Index(path, i), edit)
	}
	for i, entry := range c.Entries {
		c.Entries[i].Value = entry.Value.edit(Field(path, entry.Key), edit)
	}
	return edit(path, &c)
}

// JSON writes the tree on one line, with every scalar as a string, which a Decoder reads as it would the original.
// Keys are sorted, so a file gives the same bytes after a tool has put them in another order.
func (n *Node) JSON() []byte {
	data, _ := json.Marshal(n.plain(false)) // strings, lists and maps always can be
	return data
}

// TypedJSON is like JSON, but the numbers and booleans of a JSON file stay what they were.
func (n *Node) TypedJSON() []byte {
	data, _ := json.Marshal(n.plain(true)) // the parser has checked each of them
	return data
}

// plain returns the tree as the values that package json writes.
func (n *Node) plain(typed bool) any {
	switch n.Kind {
	case Scalar:
		if typed && n.bare {
			return json.RawMessage(n.Text)
		}
		return n.Text
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.plain(typed)
		}
		return items
	case Map:
		entries := make(map[string]any, len(n.Entries))
		for _, entry := range n.Entries {
			entries[entry.Key] = entry.Value.plain(typed)
		}
		return entries
	}
	return nil
}

// Rename returns a copy of the tree in which the entry at path has another key, and the path of the map that holds it.
// The entry is left out if key is empty or taken. The copy is nil if path does not end in a key of the tree.
func (n *Node) Rename(path, key string) (renamed *Node, holder string) {
	if path == "" {
		return nil, ""
	}
	next, ok := n.step(path)
	rest := strings.TrimPrefix(path[len(next.Key):], ".")
	switch {
	case !ok, rest == "" && n.Kind == List:
		return nil, ""
	case rest == "":
		renamed = n.Without(func(k string) bool { return k == next.Key })
		if key != "" {
			renamed.put(Entry{key, next.Line, next.Value})
		}
		return renamed, ""
	}
	inner, holder := next.Value.Rename(rest, key)
	if inner == nil {
		return nil, ""
	}
	c := *n
	c.Items, c.Entries = slices.Clone(n.Items), slices.Clone(n.Entries)
	if n.Kind == List {
		i, _ := strconv.Atoi(strings.Trim(next.Key, "[]")) // step has read it
		c.Items[i] = inner
	} else {
		c.Entries[n.index[next.Key]].Value = inner
	}
	return &c, strings.TrimSuffix(path[:len(path)-len(rest)]+holder, ".")
}
