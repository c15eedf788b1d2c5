package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// setting is an entry of Options.Set that has been parsed.
type setting struct {
	text  string
	steps []step
	value *yamldoc.Node
}

// step is one part of a path: the key of a map or, if that is empty, the index of a list.
type step struct {
	key   string
	index int
}

// change says that a setting has written the value at a path.
type change struct {
	path, setting string
	// onTheWay marks a map or a list that was added only to hold the setting's value.
	onTheWay bool
}

// settings returns Set, and then Name as one more of them.
func (o *Options) settings() ([]setting, *Error) {
	var all []setting
	name := []step{{key: "metadata"}, {key: "name"}}
	for _, text := range o.Set {
		s, err := parseSetting(text)
		if err != nil {
			return nil, &Error{Message: err.Error(), Setting: text}
		}
		if slices.Equal(s.steps, []step{{key: "metadata"}, {key: "generateName"}}) && !s.value.Empty() {
			all = append(all, setting{text, name, &yamldoc.Node{}}) // The file's own name would win over it.
		}
		all = append(all, s)
	}
	if o.Name != "" {
		all = append(all, setting{"metadata.name=" + o.Name, name, scalar(0, o.Name)})
	}
	return all, nil
}

func parseSetting(text string) (s setting, err error) {
	path, value, found := strings.Cut(text, "=")
	if !found {
		return s, errors.New("a setting must be PATH=VALUE, such as spec.taskRoles[0].taskNumber=3")
	}
	s.text = text
	if s.steps, err = parsePath(path); err != nil {
		return s, err
	}
	s.value, err = parseValue(value)
	return s, err
}

var (
	// pathStep matches .key, in which \. is a dot, or [0], ["key"] or ['key'].
	pathStep = lazy.Regexp(`^(?:\.((?:\\\.|[^\s.\[\]\\])+)|\[(\d{1,9})\]|\["([^"]+)"\]|\['([^']+)'\])`)
	// dottedMaps hold only text, under keys that mostly have dots. So whatever follows one in a path is a single key.
	dottedMaps = []string{"labels", "annotations", "nodeSelector", "limits", "requests"}
)

func parsePath(path string) (steps []step, _ error) {
	for rest := "." + path; rest != ""; {
		found := pathStep().FindStringSubmatch(rest)
		if found == nil {
			return nil, fmt.Errorf(`the path cannot be read at %s; write one such as spec.taskRoles[0].task.env.LR or metadata.labels["a.b"]`,
				yamldoc.Quote(strings.TrimPrefix(rest, ".")))
		}
		rest = rest[len(found[0]):]
		plain, number, quoted := strings.ReplaceAll(found[1], `\.`, "."), found[2], found[3]+found[4]
		index, _ := strconv.Atoi(number) // It is empty for a key.
		if last := len(steps) - 1; plain != "" && last > 0 && slices.Contains(dottedMaps, steps[last-1].key) {
			steps[last].key += "." + plain
		} else {
			steps = append(steps, step{plain + quoted, index})
		}
	}
	switch {
	case !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec"}, steps[0].key):
		return nil, errors.New("the path must start with spec, metadata, kind or apiVersion")
	case len(steps) > yamldoc.MaxDepth:
		return nil, fmt.Errorf("the path has more than the limit of %d parts", yamldoc.MaxDepth)
	}
	return steps, nil
}

// parseValue takes text as it stands, for its field to give it a type. Only a list, a map and quoted text are read as YAML.
func parseValue(text string) (*yamldoc.Node, error) {
	if text == "null" || text == "~" {
		return &yamldoc.Node{Kind: yamldoc.Null, Text: text}, nil
	}
	if strings.IndexAny(text, `[{"'`) != 0 {
		return scalar(0, text), nil
	}
	roots, err := yamldoc.Parse(strings.NewReader("value: " + text))
	if err != nil || len(roots) != 1 || len(roots[0].Entries) != 1 {
		return nil, errors.New(`the value starts with a bracket or a quote, but is not one YAML list, map or string; put such text in quotes`)
	}
	return roots[0].Entries[0].Value, nil
}

// apply makes the settings in a document, unless it is a ConfigMap or something else that is not run.
func (d *Document) apply(settings []setting) *Error {
	if d.root.Kind != yamldoc.Map || isSkipped(d.root) {
		return nil
	}
	for _, s := range settings {
		root, fault := d.set(d.root, "", s)
		if fault != nil {
			fault.Setting = s.text
			return fault
		}
		d.root = root
	}
	return nil
}

// set returns a copy of n, which is at path, with the setting's value at the end of its steps. n itself may be shared through an anchor.
func (d *Document) set(n *yamldoc.Node, path string, s setting) (*yamldoc.Node, *Error) {
	line := d.root.LineOf(path)
	absent := n == nil || n.Kind == yamldoc.Null
	if absent || len(s.steps) == 0 {
		d.changes = append(d.changes, change{path, s.text, len(s.steps) > 0})
	}
	if len(s.steps) == 0 {
		return s.value.Edit(func(_ string, part *yamldoc.Node) *yamldoc.Node {
			placed := *part
			placed.Line = line
			return &placed
		}), nil
	}
	next := s.steps[0]
	s.steps = s.steps[1:]
	switch {
	case absent && next.key != "":
		n = &yamldoc.Node{Kind: yamldoc.Map, Line: line}
	case absent:
		n = &yamldoc.Node{Kind: yamldoc.List, Line: line}
	case n.Kind == yamldoc.Scalar:
		return nil, d.errorf(path, "is the single value %s, so nothing can be set inside it", yamldoc.Quote(n.Text))
	case n.Kind == yamldoc.List && next.key != "":
		return nil, d.errorf(path, "is a list, so an index such as [0] must follow it")
	case n.Kind == yamldoc.Map && next.key == "":
		return nil, d.errorf(path, "is a map, so a key must follow it, and not an index")
	}
	if next.key == "" {
		return d.setItem(n, path, next.index, s)
	}
	var old *yamldoc.Node
	if i := slices.IndexFunc(n.Entries, func(e yamldoc.Entry) bool { return e.Key == next.key }); i >= 0 {
		old = n.Entries[i].Value
	}
	value, fault := d.set(old, yamldoc.Field(path, next.key), s)
	if fault != nil {
		return nil, fault
	}
	return withKey(n, next.key, value), nil
}

// setItem is set for one item of a list. The index after the last adds one.
func (d *Document) setItem(list *yamldoc.Node, path string, index int, s setting) (*yamldoc.Node, *Error) {
	items := slices.Clone(list.Items)
	if index > len(items) {
		return nil, d.errorf(path, "has no item [%d]; the next that can be added is [%d]", index, len(items))
	}
	if index == len(items) {
		items = append(items, nil)
	}
	var fault *Error
	items[index], fault = d.set(items[index], yamldoc.Index(path, index), s)
	return &yamldoc.Node{Kind: yamldoc.List, Line: list.Line, Items: items}, fault
}

// withSetting names in a fault the last setting that wrote its field.
func (d *Document) withSetting(fault *Error) *Error {
	for _, c := range d.changes {
		if fault.Field == c.path || !c.onTheWay && yamldoc.Within(fault.Field, c.path) {
			fault.Setting = c.setting
		}
	}
	return fault
}
