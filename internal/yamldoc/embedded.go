package yamldoc

import (
	"errors"
	"strings"
)

// ParseEmbedded parses a file that is the text of the Scalar n, as in a ConfigMap.
// Lines are those of the outer file. Unless n is a literal block, all is on n's line.
func ParseEmbedded(n *Node) ([]*Node, error) {
	if n.block {
		return Parse(strings.NewReader(strings.Repeat("\n", n.Line) + strings.TrimPrefix(n.Text, "\ufeff")))
	}
	documents, err := Parse(strings.NewReader(n.Text))
	if e, ok := errors.AsType[*Error](err); ok {
		e.Line = n.Line
	}
	for _, document := range documents {
		document.moveTo(n.Line)
	}
	return documents, err
}

func (n *Node) moveTo(line int) {
	n.Line = line
	for _, item := range n.Items {
		item.moveTo(line)
	}
	for i := range n.Entries {
		n.Entries[i].Line = line
		n.Entries[i].Value.moveTo(line)
	}
}
