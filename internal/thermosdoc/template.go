package thermosdoc

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	tagPattern     = regexp.MustCompile(`\{\{[^{}]+\}\}`)
	stepPattern    = regexp.MustCompile(`\.[A-Za-z_]\w*|\[[\w\-./]+\]`)
	addressPattern = regexp.MustCompile(`^(?:` + stepPattern.String() + `)+$`)
)

// ref is a reference, as steps such as ".thermos", ".ports" and "[http]".
type ref []string

func parseRef(address string) (ref, bool) {
	if address[0] != '.' && address[0] != '[' {
		address = "." + address
	}
	return stepPattern.FindAllString(address, -1), addressPattern.MatchString(address)
}

func (r ref) String() string { return "{{" + strings.TrimPrefix(strings.Join(r, ""), ".") + "}}" }

// scope lists the objects whose fields a reference can name, nearest first.
type scope []*node

func (s scope) within(n *node) scope { return append(scope{n}, s...) }

// lookup finds what r names, and the objects it passed through on the way down.
func (s scope) lookup(r ref) (*node, scope) {
	if len(s) == 0 || len(r) == 0 {
		return nil, nil
	}
	own := r
	if r[0] == ".self" && len(r) > 1 {
		own = r[1:]
	}
	if n, inner := descend(s[0], own); n != nil {
		return n, inner
	}
	if n, inner := s[1:].lookup(r); n != nil || r[0] != ".super" {
		return n, inner
	}
	return s[1:].lookup(r[1:])
}

func descend(n *node, r ref) (*node, scope) {
	var inner scope
	for depth, step := range r {
		key, indexed := strings.Trim(step, "[]"), step[0] == '['
		switch {
		case n.schema.kind == kindStruct && !indexed:
			if depth > 0 {
				inner = inner.within(n)
			}
			n = n.fields[key[1:]]
		case n.schema.kind == kindMap && indexed:
			n = n.fields[key]
		case n.schema.kind == kindList && indexed:
			i, err := strconv.Atoi(key)
			if i < 0 {
				i += len(n.items)
			}
			if err != nil || i < 0 || i >= len(n.items) {
				return nil, nil
			}
			n = n.items[i]
		default:
			n = nil
		}
		if n == nil {
			return nil, nil
		}
	}
	return n, inner
}

// unbound is a reference that a pass left in place.
type unbound struct {
	ref   ref
	field string
}

// Fields that refer to each other can grow or recurse without end. Thermos gives
// up after maxRounds or runs out of stack or memory; these bounds stand for that.
const (
	maxRounds = 100
	maxDepth  = 50
	maxWork   = 1 << 20 // bytes of text made, beyond a few copies of the text given
	refWork   = 128
)

// pass is one expansion of a tree. Thermos makes many, with different scopes.
type pass struct {
	unbound     []unbound
	work, depth int
}

func expand(n *node, s scope) (*node, []unbound, *Fault) {
	var p pass
	n, fault := p.node(n, s)
	return n, p.unbound, fault
}

func (p *pass) node(n *node, s scope) (*node, *Fault) {
	if n.settled {
		return n, nil
	}
	out := *n
	out.settled = true
	var fault *Fault
	switch n.schema.kind {
	case kindOpaque:
	case kindStruct, kindMap:
		if n.schema.kind == kindStruct {
			s = s.within(n)
		}
		out.fields = maps.Clone(n.fields)
		for _, key := range n.keys() {
			if out.fields[key], fault = p.node(n.fields[key], s); fault != nil {
				return nil, fault
			}
			out.settled = out.settled && out.fields[key].settled
		}
	case kindList:
		out.items = slices.Clone(n.items)
		for i, item := range n.items {
			if out.items[i], fault = p.node(item, s); fault != nil {
				return nil, fault
			}
			out.settled = out.settled && out.items[i].settled
		}
	default:
		fault = p.scalar(&out, s)
		out.settled = !strings.Contains(out.scalar.text, "{{")
	}
	return &out, fault
}

// scalar expands n in place and, if no reference remains, converts it to its type.
func (p *pass) scalar(n *node, s scope) *Fault {
	if n.scalar.kind == kindString && strings.Contains(n.scalar.text, "{{") {
		if p.depth == 0 {
			p.work -= 8 * len(n.scalar.text)
		}
		n.seen = slices.Concat(n.seen, s)
		text, left, fault := p.text(n.scalar.text, n.path, n.seen)
		if fault != nil {
			return fault
		}
		n.scalar = textScalar(text)
		for _, r := range left {
			p.unbound = append(p.unbound, unbound{r, n.path})
		}
		if len(left) > 0 {
			n.seen = nil
			return nil
		}
	}
	converted, ok := n.scalar.as(n.schema.kind)
	if !ok {
		return reject(n.path, "Cannot coerce '"+n.scalar.python(false)+"' to "+n.schema.name,
			"must be %s, not %s", nouns[n.schema.kind], n.scalar)
	}
	n.scalar = converted
	if n.schema.kind == kindEnum {
		return n.checkEnum()
	}
	return nil
}

// text substitutes until nothing more can be, then takes one & from each escaped tag.
func (p *pass) text(text, field string, s scope) (string, []ref, *Fault) {
	for range maxRounds {
		if !strings.Contains(text, "{{") {
			return text, nil, nil
		}
		next, r := p.round(text, field, s, "&")
		if r.fault != nil {
			return "", nil, r.fault
		}
		if text = next; !r.substituted {
			text, r = p.round(text, field, s, "")
			return text, r.left, r.fault
		}
	}
	return "", nil, endless(field)
}

func endless(field string) *Fault { return crash(field, "has references that never finish expanding") }

type roundResult struct {
	left        []ref
	substituted bool
	fault       *Fault
}

func (p *pass) round(text, field string, s scope, escape string) (string, roundResult) {
	var result roundResult
	text = replaceTags(text, func(tag string) string {
		if result.fault != nil {
			return ""
		}
		address := tag[2 : len(tag)-2]
		if rest, escaped := strings.CutPrefix(address, "&"); escaped && rest != "" {
			return "{{" + escape + rest[:1] + strings.TrimSuffix(rest[1:], "&") + "}}"
		}
		r, ok := parseRef(address)
		if !ok {
			result.fault = crash(field, "has %s, double braces around text that is not a reference", Excerpt(tag))
			return ""
		}
		n, inner := s.lookup(r)
		if n == nil {
			result.left = append(result.left, r)
			return r.String()
		}
		var value string
		value, result.fault = p.render(n, inner, field)
		result.substituted = true
		return value
	})
	if result.substituted {
		p.work += len(text)
	}
	return text, result
}

// replaceTags replaces the matches of tagPattern. A document is searched dozens
// of times, and the regular expression itself would take most of the time to load it.
func replaceTags(text string, replace func(tag string) string) string {
	var out strings.Builder
	out.Grow(len(text))
	for {
		start := strings.Index(text, "{{")
		if start < 0 {
			out.WriteString(text)
			return out.String()
		}
		inside := text[start+2:]
		length := strings.IndexAny(inside, "{}")
		if length < 1 || !strings.HasPrefix(inside[length:], "}}") {
			out.WriteString(text[:start+1])
			text = text[start+1:]
			continue
		}
		end := start + length + len("{{}}")
		out.WriteString(text[:start])
		out.WriteString(replace(text[start:end]))
		text = text[end:]
	}
}

// render is the text that a reference to n stands for.
func (p *pass) render(n *node, s scope, field string) (string, *Fault) {
	if p.depth >= maxDepth || p.work > maxWork {
		return "", endless(field)
	}
	inner := pass{work: p.work, depth: p.depth + 1}
	n, fault := inner.node(n, s)
	if fault != nil {
		return "", fault
	}
	text := n.describe()
	p.work = inner.work + refWork + len(text)
	return text, nil
}

// describe prints a value as Thermos does, up to the order of an object's fields.
func (n *node) describe() string {
	if n.schema.kind < kindStruct {
		return n.scalar.python(false)
	}
	separator := "="
	if n.schema.kind == kindMap {
		separator = " => "
	}
	var parts []string
	for _, key := range n.keys() {
		parts = append(parts, key+separator+n.fields[key].describe())
	}
	for _, item := range n.items {
		parts = append(parts, item.describe())
	}
	return n.schema.name + "(" + strings.Join(parts, ", ") + ")"
}
