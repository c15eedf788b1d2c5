package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Difference is one field in which two specs differ.
type Difference struct {
	// Field is its path, in the form that a [FieldError] has.
	Field string `json:"field"`
	// Within has the names that the indices in Field stand for, such as a task role's and then a file's.
	Within []string `json:"within,omitempty"`
	// Old and New are its values as JSON. One is nil where that spec does not have the field.
	Old json.RawMessage `json:"old,omitempty"`
	New json.RawMessage `json:"new,omitempty"`
}

func (d Difference) String() string {
	return fmt.Sprintf("%s: %s -> %s", d.Field, cmp.Or(string(d.Old), "(not set)"), cmp.Or(string(d.New), "(not set)"))
}

// Diff returns the fields of the spec, the labels, the annotations and sharedWith in which f differs from old.
// Both must be valid, and have their defaults. Task roles, processes and files are matched by name.
func (f *Framework) Diff(old *Framework) []Difference {
	return diffDocuments(old.Metadata, f.Metadata, old.Spec, f.Spec)
}

// Diff is like [Framework.Diff].
func (e *Experiment) Diff(old *Experiment) []Difference {
	return diffDocuments(old.Metadata, e.Metadata, old.Spec, e.Spec)
}

// Diff is like [Framework.Diff]. Stages are matched by name.
func (p *Pipeline) Diff(old *Pipeline) []Difference {
	return diffDocuments(old.Metadata, p.Metadata, old.Spec, p.Spec)
}

func diffDocuments[Spec FrameworkSpec | ExperimentSpec | PipelineSpec | ScheduleSpec](oldMeta, newMeta Metadata, oldSpec, newSpec Spec) []Difference {
	said := func(m Metadata) json.RawMessage {
		return asJSON(Metadata{Labels: m.Labels, Annotations: m.Annotations, SharedWith: m.SharedWith})
	}
	return slices.Concat(diffValues("metadata", said(oldMeta), said(newMeta)), diffValues("spec", asJSON(oldSpec), asJSON(newSpec)))
}

// asJSON leaves the characters that HTML reserves as they are, since commands are full of them.
func asJSON[T any](value T) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a valid spec has nothing that JSON cannot carry
	return bytes.TrimSpace(text.Bytes())
}

func diffValues(path string, old, next json.RawMessage) []Difference {
	old, next = respell(old), respell(next)
	if bytes.Equal(old, next) {
		return nil
	}
	oldFields, oldIsObject := decodeAs[map[string]json.RawMessage](old)
	newFields, newIsObject := decodeAs[map[string]json.RawMessage](next)
	if oldIsObject && newIsObject {
		return diffObjects(path, oldFields, newFields)
	}
	oldItems, oldIsNamed := decodeNamed(old)
	newItems, newIsNamed := decodeNamed(next)
	if oldIsNamed && newIsNamed {
		return diffNamed(path, oldItems, newItems)
	}
	return []Difference{{Field: path, Old: old, New: next}}
}

// respell gives a string, or a list of strings, one spelling, whichever encoder wrote it.
func respell(value json.RawMessage) json.RawMessage {
	if value == nil {
		return nil
	}
	if text, isText := decodeAs[string](value); isText {
		return asJSON(text)
	}
	if words, isList := decodeAs[[]string](value); isList {
		return asJSON(words)
	}
	return value
}

// decodeAs takes a field that is not there for an empty T.
func decodeAs[T any](value json.RawMessage) (decoded T, ok bool) {
	ok = value == nil || json.Unmarshal(value, &decoded) == nil
	return decoded, ok
}

func diffObjects(path string, old, next map[string]json.RawMessage) (differences []Difference) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(next))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		differences = append(differences, diffValues(path+"."+name, old[name], next[name])...)
	}
	if len(differences) == 0 && (old == nil) != (next == nil) {
		// An object with no fields can mean something by being there.
		empty := Difference{Field: path, Old: json.RawMessage("{}")}
		if old == nil {
			empty.Old, empty.New = nil, empty.Old
		}
		return []Difference{empty}
	}
	return differences
}

// namedItems is a list of objects that each have a name or a path of their own.
type namedItems struct {
	names  []string
	byName map[string]json.RawMessage
}

func decodeNamed(list json.RawMessage) (namedItems, bool) {
	values, isList := decodeAs[[]json.RawMessage](list)
	items := namedItems{byName: map[string]json.RawMessage{}}
	for _, value := range values {
		identity, _ := decodeAs[struct{ Name, Path string }](value)
		name := cmp.Or(identity.Name, identity.Path)
		if name == "" || items.byName[name] != nil {
			return namedItems{}, false
		}
		items.names, items.byName[name] = append(items.names, name), value
	}
	return items, isList
}

// sharedWith returns, in order, the names that the other list has too.
func (n namedItems) sharedWith(other namedItems) []string {
	return slices.DeleteFunc(slices.Clone(n.names), func(name string) bool { return other.byName[name] == nil })
}

func diffNamed(path string, old, next namedItems) (differences []Difference) {
	if !slices.Equal(old.sharedWith(next), next.sharedWith(old)) {
		differences = append(differences, Difference{Field: path, Old: asJSON(old.names), New: asJSON(next.names)})
	}
	for i, name := range old.names {
		if next.byName[name] == nil {
			differences = append(differences, Difference{Field: item(path, i), Within: []string{name}, Old: old.byName[name]})
		}
	}
	for i, name := range next.names {
		if old.byName[name] == nil {
			differences = append(differences, Difference{Field: item(path, i), Within: []string{name}, New: next.byName[name]})
			continue
		}
		for _, d := range diffValues(item(path, i), old.byName[name], next.byName[name]) {
			d.Within = slices.Insert(d.Within, 0, name)
			differences = append(differences, d)
		}
	}
	return differences
}
