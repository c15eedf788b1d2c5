package roster

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// Template is a parsed template.
type Template struct{ nodes []node }

// node is plain text, a form, or a block with its body.
type node struct {
	// verb is a form's first word, and empty for plain text.
	verb string
	// source is the form as it was written.
	source string
	// text is plain text, or the separator of each.
	text string
	// name is a TaskRole or a port.
	name string
	// number is the constant of index, count and needs, or the index of with.
	number int
	// sole marks a with that has no index.
	sole bool
	body []node
}

const (
	namePattern   = `(?P<name>[\w-]+)`
	numberPattern = `(?P<number>\d{1,6})`
	textPattern   = `(?P<text>"(?:[^"\\]|\\.)*")`
)

var forms = compileForms(
	`(?P<verb>host|first|sandbox|end|FC_(?:FRAMEWORK_NAMESPACE|FRAMEWORK_NAME|TASKROLE_NAME|TASK_INDEX|CONFIGMAP_NAME|POD_NAME))`,
	`(?P<verb>port|address)(?: +`+namePattern+`)?`,
	`(?P<verb>index)(?: *\+ *`+numberPattern+`)?`,
	`(?P<verb>count)(?: *\* *`+numberPattern+`)?(?: +`+namePattern+`)?`,
	`(?P<verb>with) +`+namePattern+`(?: +`+numberPattern+`)?`,
	`(?P<verb>hostof) +`+namePattern,
	`(?P<verb>needs) +`+numberPattern,
	`(?P<verb>each) +`+namePattern+`(?: +`+textPattern+`)?`,
	textPattern)

func compileForms(patterns ...string) []func() *regexp.Regexp {
	var list []func() *regexp.Regexp
	for _, pattern := range patterns {
		list = append(list, lazy.Regexp(`^\{\{ *`+pattern+` *\}\}`))
	}
	return list
}

// Escape returns a template that gives text, whatever comes after it.
func Escape(text string) string {
	return strings.ReplaceAll(text, "{{", `{{"{{"}}`)
}

// Parse checks a template's syntax.
func Parse(text string) (*Template, error) {
	var nodes []node
	open := -1 // the index in nodes of the block that has not ended
	for text != "" {
		n, err := nextNode(text)
		if err != nil {
			return nil, err
		}
		text = text[len(n.source):]
		switch {
		case n.verb == "end" && open < 0:
			return nil, errors.New("{{end}} has no {{each}} or {{with}} before it")
		case n.verb == "end":
			nodes[open].body = slices.Clone(nodes[open+1:])
			nodes, open = nodes[:open+1], -1
			continue
		case n.isBlock() && open >= 0:
			return nil, fmt.Errorf("%s is inside %s, and blocks do not nest", n.source, nodes[open].source)
		case n.verb == "needs" && len(nodes) > 0:
			return nil, fmt.Errorf("%s must come first", n.source)
		case n.isBlock():
			open = len(nodes)
		}
		nodes = append(nodes, n)
	}
	if open >= 0 {
		return nil, fmt.Errorf("%s has no {{end}}", nodes[open].source)
	}
	return &Template{nodes}, nil
}

func (n *node) isBlock() bool { return n.verb == "each" || n.verb == "with" }

// nextNode reads the plain text or the form with which text starts.
func nextNode(text string) (node, error) {
	start := strings.Index(text, "{{")
	if start < 0 {
		return node{source: text, text: text}, nil
	}
	// Of three or more braces, the last two open the form.
	for strings.HasPrefix(text[start:], "{{{") {
		start++
	}
	if start > 0 {
		return node{source: text[:start], text: text[:start]}, nil
	}
	for _, form := range forms {
		if match := form().FindStringSubmatch(text); match != nil {
			return readForm(form(), match)
		}
	}
	if end := strings.Index(text, "}}"); end >= 0 {
		text = text[:end+2]
	}
	return node{}, fmt.Errorf(`%.60q is not a form such as {{host}}, {{port NAME}}, {{address}}, {{index+1}}, {{count ROLE}}, `+
		`{{with ROLE INDEX}} or {{each ROLE ","}}; for two plain braces, write {{"{{"}}`, text)
}

func readForm(form *regexp.Regexp, match []string) (n node, err error) {
	part := func(name string) string {
		if i := form.SubexpIndex(name); i >= 0 {
			return match[i]
		}
		return ""
	}
	n = node{source: match[0], verb: part("verb"), name: part("name")}
	if digits := part("number"); digits != "" {
		n.number, _ = strconv.Atoi(digits) // There are at most six.
	} else if n.verb == "count" {
		n.number = 1
	} else {
		n.sole = n.verb == "with"
	}
	if literal := part("text"); literal != "" {
		if n.text, err = strconv.Unquote(literal); err != nil || strings.Contains(n.text, "\x00") {
			return node{}, fmt.Errorf("%.60q must hold a Go string literal with no NUL", n.source)
		}
	}
	return n, nil
}
