package thermosdoc

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// node is a value of the document with its type. Nodes are never changed once built.
type node struct {
	schema *schema
	path   string
	scalar Scalar
	seen   scope            // of text with escaped tags: the scopes of earlier passes, which it keeps
	fields map[string]*node // of a struct or a map
	items  []*node          // of a list
	// settled is set once a pass has left no tag in it, so that later passes have nothing to do.
	settled bool
}

// get follows keys down from n, and is nil if any is absent.
func (n *node) get(keys ...string) *node {
	for _, key := range keys {
		if n == nil {
			break
		}
		n = n.fields[key]
	}
	return n
}

// keys lists the keys that n has, in an order that never changes.
func (n *node) keys() []string {
	if n.schema.kind == kindMap {
		return slices.Sorted(maps.Keys(n.fields))
	}
	var keys []string
	for _, f := range n.schema.fields {
		if n.fields[f.key] != nil {
			keys = append(keys, f.key)
		}
	}
	return keys
}

// CheckShape reports what Thermos finds wrong with data before it looks at any value.
func CheckShape(data string) *Fault {
	_, fault := parse(data)
	return fault
}

func parse(data string) (*node, *Fault) {
	const notJSON = "Could not deserialize thermos config: No JSON object could be decoded"
	if data == "" {
		return nil, reject("", "Task did not have a thermos config!", "the document is empty")
	}
	if !utf8.ValidString(data) {
		return nil, reject("", notJSON, "the document is not UTF-8")
	}
	var raw json.RawMessage
	if err := json.Unmarshal([]byte(data), &raw); err != nil {
		return nil, reject("", notJSON, "the document is not JSON: %v", err)
	}
	if top, _ := asObject(raw); top["instance"] != nil {
		return nil, reject("instance", "the older form of the document is not supported", "selects an older form of the document, in which references under mesos are unknown")
	}
	return build(jobSchema, raw, "", false)
}

func asObject(raw json.RawMessage) (fields map[string]json.RawMessage, ok bool) {
	ok = raw[0] == '{' && json.Unmarshal(raw, &fields) == nil
	return fields, ok
}

// build types a JSON value. Thermos drops unknown fields before it builds its
// objects, but that filter does not enter lists, and is itself easily crashed.
func build(s *schema, raw json.RawMessage, path string, inList bool) (*node, *Fault) {
	n := &node{schema: s, path: path}
	var fault *Fault
	switch s.kind {
	case kindStruct:
		return n, n.buildStruct(raw, inList)
	case kindList:
		var items []json.RawMessage
		if raw[0] != '[' || json.Unmarshal(raw, &items) != nil {
			got := ParseScalar(raw)
			return nil, reject(path, "ListContainer expects an iterable, got "+got.python(true), "must be a list, not %s", got)
		}
		n.items = make([]*node, len(items))
		for i, item := range items {
			if n.items[i], fault = build(s.elem, item, Index(path, i), true); fault != nil {
				return nil, fault
			}
		}
	case kindMap:
		entries, ok := asObject(raw)
		if !ok {
			got := ParseScalar(raw)
			return nil, reject(path, "Unexpected input to MapContainer: ("+got.python(true)+",)", "must be an object, not %s", got)
		}
		n.fields = map[string]*node{}
		for key, entry := range entries {
			n.fields[key] = &node{schema: s.elem, path: fmt.Sprintf("%s[%q]", path, key), scalar: ParseScalar(entry)}
		}
	default:
		n.scalar = ParseScalar(raw)
		if s.kind == kindEnum && n.scalar.text != "null" && !n.scalar.IsTemplate() {
			fault = n.checkEnum()
		}
	}
	return n, fault
}

func (n *node) buildStruct(raw json.RawMessage, inList bool) *Fault {
	given, ok := asObject(raw)
	if !ok {
		got := ParseScalar(raw)
		if inList {
			return reject(n.path, "Expected dictionary argument, got "+got.python(true), "must be an object, not %s", got)
		}
		return crash(n.path, "is %s instead of an object", got)
	}
	n.fields = map[string]*node{}
	for _, f := range n.schema.fields {
		value := given[f.key]
		delete(given, f.key)
		if value == nil {
			value = f.fallback
		}
		if value == nil {
			continue
		}
		child, fault := build(f.schema, value, Join(n.path, f.key), inList)
		if fault != nil {
			return fault
		}
		n.fields[f.key] = child
	}
	if inList && len(given) > 0 {
		return crash(n.path, "has the unknown field %s", Excerpt(slices.Min(slices.Collect(maps.Keys(given)))))
	}
	return nil
}

func (n *node) checkEnum() *Fault {
	if slices.Contains(n.schema.values, n.scalar.text) {
		return nil
	}
	values := strings.Join(n.schema.values, ", ")
	return reject(n.path, n.schema.name+" only accepts the following values: "+values, "must be one of %s, not %s", values, n.scalar)
}

// typecheck finds a required field that is missing, or a number that is still a
// template. The fault's message is the bare complaint.
func (n *node) typecheck() *Fault {
	for _, f := range n.schema.fields {
		child := n.fields[f.key]
		if child == nil {
			if f.required {
				return &Fault{Join(n.path, f.key), "is required", fmt.Sprintf("%s[%s] is required.", n.schema.name, f.key)}
			}
		} else if fault := child.typecheck(); fault != nil {
			fault.Message = fmt.Sprintf("%s[%s] failed: %s", n.schema.name, f.key, fault.Message)
			return fault
		}
	}
	for _, item := range n.items {
		if fault := item.typecheck(); fault != nil {
			fault.Message = fmt.Sprintf("Element in %s failed check: %s", n.schema.name, fault.Message)
			return fault
		}
	}
	if k := n.schema.kind; (k == kindInteger || k == kindFloat || k == kindBoolean) && n.scalar.kind != k {
		return &Fault{n.path, fmt.Sprintf("must be %s, not %s", nouns[k], n.scalar), n.scalar.python(true) + " not " + nouns[k]}
	}
	return nil
}

var nouns = map[kind]string{
	kindString: "text", kindEnum: "text", kindInteger: "an integer", kindFloat: "a float", kindBoolean: "a boolean",
}

// appendJSON writes an expanded node.
func (n *node) appendJSON(out []byte) []byte {
	quote := func(out []byte, text string) []byte {
		quoted, _ := json.Marshal(text) // a string always encodes
		return append(out, quoted...)
	}
	switch {
	case n.schema.kind == kindList:
		out = append(out, '[')
		for i, item := range n.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.appendJSON(out)
		}
		return append(out, ']')
	case n.fields != nil:
		out = append(out, '{')
		for i, key := range n.keys() {
			if i > 0 {
				out = append(out, ',')
			}
			out = n.fields[key].appendJSON(append(quote(out, key), ':'))
		}
		return append(out, '}')
	case n.scalar.kind == kindString:
		return quote(out, n.scalar.text)
	}
	return append(out, n.scalar.text...)
}
