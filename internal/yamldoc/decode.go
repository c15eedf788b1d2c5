package yamldoc

import (
	"encoding"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Decoder fills Go values from Nodes. Its zero value is ready to use.
//
// A struct takes a map whose keys are the names in its json tags; an embedded
// struct with no tag lends its fields. A *Node takes anything. An
// encoding.TextUnmarshaler takes a scalar. A struct that is a json.Unmarshaler
// takes a scalar, or a list of them, as JSON strings, and a map by its tags.
//
// A null field is left as it was. As an item of a list or a value of a map, a
// YAML null that is wanted as a string is the text that was written.
type Decoder struct {
	// Skip lists, by struct type, keys that are accepted and left to the caller.
	Skip map[reflect.Type][]string
	// Hints gives advice on keys that users expect and that do not exist, by struct type.
	Hints map[reflect.Type]map[string]string
}

// Decode fills *into from n, whose path, for errors, is path. Its error is an *Error, with the other faults in Others.
func Decode[T any](d Decoder, n *Node, path string, into *T) error {
	if n == nil || n.Kind == Null {
		return nil
	}
	run := decoding{Decoder: d, root: reflect.TypeFor[T](), rootPath: path}
	run.note(run.decode(n, place{path, n.Line}, reflect.ValueOf(into).Elem()))
	return Join(run.faults)
}

// MaxFaults is the number of faults at which a reader stops looking for more.
const MaxFaults = 100

// Join returns the first of the faults, with the rest as its Others, or nil.
func Join(faults []*Error) error {
	if len(faults) == 0 {
		return nil
	}
	faults[0].Others = faults[1:]
	return faults[0]
}

// note keeps a fault, and reports whether there is room for more.
func (d *decoding) note(err error) bool {
	if fault, ok := errors.AsType[*Error](err); ok && len(d.faults) < MaxFaults {
		d.faults = append(d.faults, fault)
	}
	return len(d.faults) < MaxFaults
}

type decoding struct {
	Decoder
	root     reflect.Type
	rootPath string
	faults   []*Error
}

// place is where a value was written.
type place struct {
	path string
	line int
}

func (p place) wants(what string, n *Node) error {
	return errorf(p.line, p.path, "must be %s, not %s", what, n.describe())
}

func (p place) wrap(err error) error {
	if err == nil {
		return nil
	}
	return errorf(p.line, p.path, "%v", err)
}

var nodeType = reflect.TypeFor[*Node]()

func (d *decoding) decode(n *Node, at place, v reflect.Value) error {
	if v.Type() == nodeType {
		v.Set(reflect.ValueOf(n))
		return nil
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		return d.decode(n, at, v.Elem())
	}
	if u, ok := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr()); ok {
		return decodeTextual(n, at, u, v.Kind())
	}
	switch v.Kind() {
	case reflect.Struct:
		u, ok := reflect.TypeAssert[json.Unmarshaler](v.Addr())
		if ok && (n.Kind != Map || len(fieldsOf(v.Type())) == 0) {
			return d.shorthand(n, at, u, v.Type())
		}
		return d.structure(n, at, v)
	case reflect.Slice:
		return d.list(n, at, v)
	case reflect.Map:
		return d.dictionary(n, at, v)
	}
	return decodeScalar(n, at, v)
}

func (d *decoding) shorthand(n *Node, at place, u json.Unmarshaler, t reflect.Type) error {
	var data []byte
	var err error
	switch hasFields := len(fieldsOf(t)) > 0; {
	case n.Kind == Scalar:
		data, err = json.Marshal(n.Text)
	case hasFields:
		return at.wants("a string or a map", n)
	case n.Kind == List:
		var words []string
		before := len(d.faults)
		if err := d.list(n, at, reflect.ValueOf(&words).Elem()); err != nil || len(d.faults) > before {
			return err
		}
		data, err = json.Marshal(words)
	default:
		return notText(n, at, "a string or a list of strings")
	}
	if err != nil {
		return at.wrap(err)
	}
	return at.wrap(u.UnmarshalJSON(data))
}

func (d *decoding) structure(n *Node, at place, v reflect.Value) error {
	if n.Kind == Scalar && oddSpace().MatchString(n.Text) {
		return errorf(at.line, at.path, "must be a map of fields; %s", oddSpaces)
	}
	if n.Kind != Map {
		return at.wants("a map of fields", n)
	}
	fields := fieldsOf(v.Type())
	for _, entry := range n.Entries {
		here := place{Field(at.path, entry.Key), entry.Line}
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == entry.Key })
		var err error
		switch {
		case slices.Contains(d.Skip[v.Type()], entry.Key):
		case i < 0:
			advice := d.advise(v.Type(), at.path, entry.Key)
			err = &Error{Line: here.line, Path: here.path, Message: "unknown field" + advice, Meant: Nearest(entry.Key, d.keysOf(v.Type()))}
		case entry.Value.Kind != Null || entry.Value.eaten != "" && fields[i].typ.Kind() == reflect.String:
			err = d.decode(entry.Value, here, v.FieldByIndex(fields[i].index))
		}
		if !d.note(err) {
			break
		}
	}
	return nil
}

func (d *decoding) list(n *Node, at place, v reflect.Value) error {
	if n.Kind == Scalar {
		return errorf(at.line, at.path, "must be a list, not %s; write a list of one in square brackets", n.describe())
	}
	if n.Kind != List {
		return at.wants("a list", n)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Items), len(n.Items)))
	for i, item := range n.Items {
		here := place{Index(at.path, i), item.Line}
		isEmpty := item.Kind == Null && (item.Text == "" || !takesNull(item, v.Type().Elem()))
		if !d.element(item, isEmpty, here, v.Index(i)) {
			break
		}
	}
	return nil
}

func (d *decoding) dictionary(n *Node, at place, v reflect.Value) error {
	if n.Kind != Map {
		return at.wants("a map such as {name: value}", n)
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(n.Entries)))
	for _, entry := range n.Entries {
		here, value := place{Field(at.path, entry.Key), entry.Line}, reflect.New(v.Type().Elem()).Elem()
		isEmpty := entry.Value.Kind == Null && !takesNull(entry.Value, value.Type())
		if !d.element(entry.Value, isEmpty, here, value) {
			break
		}
		v.SetMapIndex(reflect.ValueOf(entry.Key).Convert(v.Type().Key()), value)
	}
	return nil
}

// element decodes an item of a list or a value of a map, and reports whether to go on.
func (d *decoding) element(n *Node, isEmpty bool, at place, v reflect.Value) bool {
	if isEmpty {
		return d.note(errorf(at.line, at.path, "has no value"))
	}
	return d.note(d.decode(n, at, v))
}

func takesNull(n *Node, t reflect.Type) bool {
	return t == nodeType || t.Kind() == reflect.String && !n.json
}

type field struct {
	name  string
	index []int
	typ   reflect.Type
}

// knownFields has the result of fieldsOf for each struct type.
var knownFields sync.Map

func fieldsOf(t reflect.Type) (fields []field) {
	if known, ok := knownFields.Load(t); ok {
		return known.([]field)
	}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct {
			for _, inner := range fieldsOf(f.Type) {
				fields = append(fields, field{inner.name, slices.Concat(f.Index, inner.index), inner.typ})
			}
		} else if name != "" && name != "-" && f.IsExported() {
			fields = append(fields, field{name, f.Index, f.Type})
		}
	}
	knownFields.Store(t, fields)
	return fields
}
