package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/doc/comment"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

const specIntroduction = "A spec is a YAML or JSON file that holds one or more documents. The native kinds are\n" +
	"[Framework](#framework), [Experiment](#experiment), [Pipeline](#pipeline) and [Schedule](#schedule), and a file may also hold\n" +
	"[manifests for Kubernetes](kubernetes.md). `substorm validate FILE` checks a spec, and `substorm render FILE` shows what\n" +
	"Aurora would get. The [tutorial](tutorial.md) writes one step by step.\n\n" +
	"A field is optional unless it is marked as required. In Go, package `spec` has types of the same names.\n\n" +
	"[`spec.schema.json`](spec.schema.json) is a JSON Schema of the native kinds. An editor that uses the YAML language server\n" +
	"completes and checks fields once a spec starts with `# yaml-language-server: $schema=PATH/TO/spec.schema.json`."

// specWriter gives each type a section, after that of the first type to use it.
type specWriter struct {
	*page
	source
	written map[reflect.Type]bool
}

func specPage(root string) ([]byte, error) {
	src, err := readSource(root, "framework/spec")
	if err != nil {
		return nil, err
	}
	reader, err := readSource(root, "framework/manifest")
	if err != nil {
		return nil, err
	}
	w := specWriter{newPage("Spec reference", "the comments of packages spec and manifest"), src, map[reflect.Type]bool{}}
	w.paragraph(specIntroduction)
	for _, t := range documents {
		w.section("##", t)
	}
	// The rules for files are the package's comment from its first heading on.
	_, rules, _ := strings.Cut(reader.doc, "\n# ")
	printer := comment.Printer{HeadingLevel: 2, HeadingID: func(*comment.Heading) string { return "" }}
	w.paragraph(string(printer.Markdown(new(comment.Parser).Parse("# " + rules))))
	return w.Bytes(), nil
}

func (w specWriter) section(level string, t reflect.Type) {
	if w.written[t] || !w.hasSection(t) {
		return
	}
	w.written[t] = true
	w.paragraph(level + " " + t.Name())
	if t.Kind() != reflect.Struct {
		w.values(t)
		return
	}
	fields := jsonFields(t)
	w.introduce(t, fields)
	given := fields
	if t == reflect.TypeFor[spec.Metadata]() {
		given = fields[:slices.IndexFunc(fields, func(f field) bool { return f.Name == "UID" })]
	}
	w.table([]string{"Field", "Type", "Meaning"}, w.rows(t, given, fields))
	if rest := fields[len(given):]; len(rest) > 0 {
		w.paragraph("The controller writes " + keys(rest) + ".")
	}
	for _, f := range given {
		w.section("###", element(f.Type))
	}
}

func (w specWriter) introduce(t reflect.Type, fields []field) {
	rest := strings.TrimPrefix(w.meaning(t.Name()), "It")
	w.paragraph(t.Name() + w.inFileWords(rest, fields))
}

func (w specWriter) rows(t reflect.Type, given, all []field) (rows [][]string) {
	for _, f := range given {
		typ := w.typeText(f.Type)
		if slices.Contains(required[t.Name()], f.key) {
			typ += ", required"
		}
		text := cmp.Or(w.comments[t.Name()+"."+f.Name], w.summary(t, f))
		rows = append(rows, []string{code(f.key), typ, w.inFileWords(text, all)})
	}
	if t == reflect.TypeFor[spec.Task]() {
		rows = append(rows, []string{"`pod`", "object", podDescription})
	}
	return rows
}

// summary describes a field that has no comment of its own, by the first sentence about its type.
func (w specWriter) summary(t reflect.Type, f field) string {
	switch {
	case f.Name == "APIVersion":
		return "It is " + code(spec.APIVersion) + "."
	case f.Name == "Kind" && slices.Contains(documents, t):
		return "It is " + code(t.Name()) + "."
	}
	first, _, _ := strings.Cut(strings.TrimSuffix(w.meaning(element(f.Type).Name()), "."), ". ")
	if first == "" {
		return ""
	}
	if rest, found := strings.CutPrefix(first, "It "); found && f.Type.Kind() == reflect.Slice {
		first = "Each " + rest
	}
	return first + "."
}

func (w specWriter) values(t reflect.Type) {
	w.introduce(t, nil)
	var rows [][]string
	for _, c := range w.constants(t.Name()) {
		rows = append(rows, []string{code(c.value), w.inFileWords(w.meaning(c.name), nil)})
	}
	w.table([]string{"Value", "Meaning"}, rows)
}

// hasSection is true for a type that has fields, or values that need explaining.
func (w specWriter) hasSection(t reflect.Type) bool {
	if t.Kind() == reflect.Struct {
		return !isStatus(t) && len(jsonFields(t)) > 0
	}
	return slices.ContainsFunc(w.constants(t.Name()), func(c declaration) bool { return w.comments[c.name] != "" })
}

// plainTypes are those that a file does not write as their Go type suggests.
var plainTypes = map[reflect.Type]string{
	reflect.TypeFor[spec.Command]():    "text, or a list of text",
	reflect.TypeFor[spec.Cores]():      "quantity",
	reflect.TypeFor[spec.Bytes]():      "quantity",
	reflect.TypeFor[spec.Template]():   "document",
	reflect.TypeFor[json.RawMessage](): "document",
}

func (w specWriter) typeText(t reflect.Type) string {
	switch {
	case plainTypes[t] != "":
		return plainTypes[t]
	case t.Kind() == reflect.Pointer:
		return w.typeText(t.Elem())
	case t.Kind() == reflect.Slice:
		return "list of " + w.typeText(t.Elem())
	case t.Kind() == reflect.Map:
		return "map of " + w.typeText(t.Elem())
	case w.hasSection(t):
		return fmt.Sprintf("[%s](#%s)", t.Name(), strings.ToLower(t.Name()))
	}
	var values []string
	for _, c := range w.constants(t.Name()) {
		values = append(values, code(c.value))
	}
	return cmp.Or(strings.Join(values, " or "), kindText(t))
}

func kindText(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return kindText(t.Elem())
	case t.Kind() == reflect.Slice:
		return "list of " + kindText(t.Elem())
	case t.Kind() == reflect.String:
		return "text"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	}
	return "object"
}

// element returns what a pointer, a list or a map holds in the end.
func element(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	return t
}

func keys(fields []field) string {
	var names []string
	for _, f := range fields {
		names = append(names, code(f.key))
	}
	return strings.Join(names, ", ")
}
