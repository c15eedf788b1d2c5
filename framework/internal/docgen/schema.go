package main

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/substorm-dev/substorm/framework/spec"
)

type schema = jsonschema.Schema

// required lists the fields without which a value means nothing.
var required = map[string][]string{
	"Framework":      {"apiVersion", "kind", "metadata", "spec"},
	"Experiment":     {"apiVersion", "kind", "metadata", "spec"},
	"Pipeline":       {"apiVersion", "kind", "metadata", "spec"},
	"Schedule":       {"apiVersion", "kind", "metadata", "spec"},
	"ScheduleSpec":   {"schedule", "template"},
	"PipelineSpec":   {"stages"},
	"Stage":          {"name", "template"},
	"BestParameter":  {"stage", "parameter"},
	"FrameworkSpec":  {"taskRoles"},
	"TaskRole":       {"name", "task"},
	"Process":        {"name"},
	"Volume":         {"mountPath"},
	"HTTPCheck":      {"port"},
	"EnvSource":      {"path"},
	"Fetch":          {"uri"},
	"Dependency":     {"role", "state"},
	"ExperimentSpec": {"objective", "algorithm", "parameters", "trialTemplate"},
	"Objective":      {"type", "objectiveMetricName"},
	"Parameter":      {"name", "parameterType", "feasibleSpace"},
}

type builder struct {
	source
	definitions map[string]*schema
}

// documents are the types of the native kinds, each of which has its type's name. The first is assumed where no other is written.
var documents = []reflect.Type{
	reflect.TypeFor[spec.Framework](), reflect.TypeFor[spec.Experiment](), reflect.TypeFor[spec.Pipeline](), reflect.TypeFor[spec.Schedule](),
}

const podDescription = "A Kubernetes pod template, as FrameworkController takes it, in place of `command` and `processes`."

func schemaFile(root string) ([]byte, error) {
	src, err := readSource(root, "framework/spec")
	if err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(document(src), "", "  ")
	return append(text, '\n'), err
}

func isStatus(t reflect.Type) bool {
	return slices.ContainsFunc(documents, func(d reflect.Type) bool { return t.Name() == d.Name()+"Status" })
}

// document describes one native document of any kind. Draft 7 is the one that editors know best.
func document(src source) *schema {
	b := builder{src, map[string]*schema{}}
	root, kinds := b.describe(documents[0]), []string{documents[0].Name()}
	for _, t := range documents[1:] {
		isKind := &schema{Required: []string{"kind"}, Properties: map[string]*schema{"kind": oneOf(t.Name())}}
		root, kinds = &schema{If: isKind, Then: b.describe(t), Else: root}, append(kinds, t.Name())
	}
	root.Schema, root.Title, root.Type, root.Definitions = "http://json-schema.org/draft-07/schema#", "Substorm spec", "object", b.definitions
	for _, kind := range kinds {
		top := b.definitions[kind]
		top.Properties["apiVersion"], top.Properties["kind"] = oneOf(spec.APIVersion), oneOf(kinds...)
		top.PatternProperties = map[string]*schema{"^x-": {Description: "A place to define YAML anchors."}}
	}
	b.definitions["Task"].Properties["pod"] = &schema{Type: "object", Description: podDescription}
	return root
}

func oneOf(values ...string) *schema {
	s := &schema{Type: "string"}
	for _, value := range values {
		s.Enum = append(s.Enum, value)
	}
	return s
}

// text takes any single value, since the reader takes 8080 or true as written where it wants a string.
func text() *schema { return &schema{Types: []string{"string", "number", "boolean"}} }

func (b builder) describe(t reflect.Type) *schema {
	switch {
	case t == reflect.TypeFor[spec.Template]():
		return &schema{Type: "object", Required: []string{"apiVersion", "kind", "spec"}}
	case t == reflect.TypeFor[json.RawMessage](), isStatus(t):
		return &schema{Type: "object"}
	case t == reflect.TypeFor[spec.Command]():
		return &schema{AnyOf: []*schema{text(), {Type: "array", Items: text()}}}
	case t.Kind() == reflect.Pointer:
		return b.describe(t.Elem())
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return &schema{Types: []string{"string", "number"}}
	case b.constants(t.Name()) != nil:
		var values []string
		for _, c := range b.constants(t.Name()) {
			values = append(values, c.value)
		}
		return oneOf(values...)
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Struct:
		return b.reference(t)
	case t.Kind() == reflect.Slice:
		return &schema{Type: "array", Items: b.describe(t.Elem())}
	case t.Kind() == reflect.Map:
		return &schema{Type: "object", AdditionalProperties: b.describe(t.Elem())}
	case t.Kind() == reflect.Bool:
		return &schema{Type: "boolean"}
	case zero.CanInt(), zero.CanUint():
		return &schema{Type: "integer"}
	case zero.CanFloat():
		return &schema{Type: "number"}
	}
	return text()
}

// reference is wrapped because draft 7 ignores a description that stands beside $ref.
func (b builder) reference(t reflect.Type) *schema {
	if b.definitions[t.Name()] == nil {
		b.define(t)
	}
	ref := &schema{Ref: "#/definitions/" + t.Name()}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return &schema{AnyOf: []*schema{text(), ref}}
	}
	return &schema{AllOf: []*schema{ref}}
}

func (b builder) define(t reflect.Type) {
	s := &schema{
		Type: "object", Description: b.comments[t.Name()], Required: required[t.Name()],
		Properties: map[string]*schema{}, AdditionalProperties: &schema{Not: &schema{}},
	}
	b.definitions[t.Name()] = s
	fields := jsonFields(t)
	for _, f := range fields {
		s.Properties[f.key] = b.describe(f.Type)
		s.Properties[f.key].Description = b.inFileWords(b.comments[t.Name()+"."+f.Name], fields)
		s.PropertyOrder = append(s.PropertyOrder, f.key)
	}
}
