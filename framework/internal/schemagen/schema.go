package main

import (
	"encoding"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/substorm-dev/substorm/framework/spec"
)

type schema = jsonschema.Schema

// required lists the fields without which a value means nothing.
var required = map[string][]string{
	"Framework":      {"apiVersion", "kind", "metadata", "spec"},
	"Experiment":     {"apiVersion", "kind", "metadata", "spec"},
	"Metadata":       {"name"},
	"FrameworkSpec":  {"taskRoles"},
	"TaskRole":       {"name", "task"},
	"Process":        {"name", "command"},
	"Dependency":     {"role", "state"},
	"ExperimentSpec": {"objective", "algorithm", "parameters", "trialTemplate"},
	"Objective":      {"type", "objectiveMetricName"},
	"Parameter":      {"name", "parameterType", "feasibleSpace"},
}

type builder struct {
	source
	definitions map[string]*schema
}

// document describes one native document of either kind. Draft 7 is the one that editors know best.
func document(src source) *schema {
	b := builder{src, map[string]*schema{}}
	root := &schema{
		Schema: "http://json-schema.org/draft-07/schema#", Title: "Substorm spec", Type: "object", Definitions: b.definitions,
		If:   &schema{Required: []string{"kind"}, Properties: map[string]*schema{"kind": oneOf(spec.KindExperiment)}},
		Then: b.describe(reflect.TypeFor[spec.Experiment]()),
		Else: b.describe(reflect.TypeFor[spec.Framework]()),
	}
	for _, kind := range []string{spec.KindFramework, spec.KindExperiment} {
		top := b.definitions[kind]
		top.Properties["apiVersion"], top.Properties["kind"] = oneOf(spec.APIVersion), oneOf(spec.KindFramework, spec.KindExperiment)
		top.PatternProperties = map[string]*schema{"^x-": {Description: "A place to define YAML anchors."}}
	}
	b.definitions["Task"].Properties["pod"] = &schema{Type: "object", Description: "FrameworkController's pod template, in place of command."}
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
	case t == reflect.TypeFor[json.RawMessage](), t == reflect.TypeFor[spec.FrameworkStatus](), t == reflect.TypeFor[spec.ExperimentStatus]():
		return &schema{Type: "object"}
	case t == reflect.TypeFor[spec.Command]():
		return &schema{AnyOf: []*schema{text(), {Type: "array", Items: text()}}}
	case t.Kind() == reflect.Pointer:
		return b.describe(t.Elem())
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return &schema{Types: []string{"string", "number"}}
	case b.values[t.Name()] != nil:
		return oneOf(b.values[t.Name()]...)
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
	names := map[string]string{}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names[field.Name] = name
		}
	}
	for field := range t.Fields() {
		if name := names[field.Name]; name != "" {
			s.Properties[name] = b.describe(field.Type)
			s.Properties[name].Description = b.inFileWords(b.comments[t.Name()+"."+field.Name], names)
			s.PropertyOrder = append(s.PropertyOrder, name)
		}
	}
}

var word = regexp.MustCompile(`when (nil|empty)|\b[A-Z]\w*`)

// inFileWords turns the Go names of a struct's fields into those that a file uses.
func (b builder) inFileWords(comment string, names map[string]string) string {
	return word.ReplaceAllStringFunc(comment, func(w string) string {
		switch {
		case slices.Contains([]string{"when nil", "when empty"}, w):
			return "when unset"
		case names[w] != "":
			return names[w]
		case b.constants[w] != "":
			return b.constants[w]
		}
		return w
	})
}
