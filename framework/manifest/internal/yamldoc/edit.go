package yamldoc

import (
	"encoding/json"
	"slices"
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
	var out strings.Builder
	n.write(&out)
	return []byte(out.String())
}

func (n *Node) write(out *strings.Builder) {
	quote := func(text string) {
		quoted, _ := json.Marshal(text) // a string always can be
		out.Write(quoted)
	}
	separate := func(i int) {
		if i > 0 {
			out.WriteByte(',')
		}
	}
	switch n.Kind {
	case Null:
		out.WriteString("null")
	case Scalar:
		quote(n.Text)
	case List:
		out.WriteByte('[')
		for i, item := range n.Items {
			separate(i)
			item.write(out)
		}
		out.WriteByte(']')
	case Map:
		out.WriteByte('{')
		for i, entry := range slices.SortedFunc(slices.Values(n.Entries), func(a, b Entry) int { return strings.Compare(a.Key, b.Key) }) {
			separate(i)
			quote(entry.Key)
			out.WriteByte(':')
			entry.Value.write(out)
		}
		out.WriteByte('}')
	}
}
