package main

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/wire"
)

func apiPage(root string) ([]byte, error) {
	src, err := readSource(root, "framework/internal/service")
	if err != nil {
		return nil, err
	}
	own, err := readSource(root, "framework/internal/wire")
	if err != nil {
		return nil, err
	}
	maps.Copy(src.comments, own.comments)

	p := newPage("HTTP API reference", "the routes and the overview of package wire")
	p.paragraph(wire.Overview)
	p.paragraph("## Routes")
	p.paragraph("Each path begins with " + code(wire.Prefix) + ". A server describes the bodies and replies in full at `/openapi.json`.")
	for _, route := range wire.Routes {
		p.paragraph("### " + route.Summary)
		p.paragraph(code(route.Method + " " + route.Path))
		p.paragraph(describeRoute(route))
		p.table([]string{"Parameter", "Type", "Meaning"}, parameters(src, route))
	}
	return p.Bytes(), nil
}

func describeRoute(route *wire.Route) string {
	sentences := []string{string(route.Rule)}
	switch {
	case route.QueryInBody:
		sentences = append(sentences, "The parameters are sent as a form.")
	case route.TakesBytes():
		sentences = append(sentences, "The body is the file.")
	case route.BodyType() != nil:
		sentences = append(sentences, "The body is "+shape(route.BodyType())+".")
	}
	switch route.Form {
	case wire.JSON:
		sentences = append(sentences, "The reply is "+shape(route.Out)+".")
	case wire.Frames:
		item, _ := route.Out.FieldByName("Item")
		sentences = append(sentences, "The reply is a [stream](#streams), in which an item is "+shape(item.Type)+".")
	case wire.Bytes:
		sentences = append(sentences, "The reply is the file.")
	}
	if route.Keyed {
		sentences = append(sentences, "It takes an ["+wire.KeyHeader+"](#repeating-a-write).")
	}
	return strings.Join(sentences, "\n")
}

// shape describes the outside of a JSON value.
func shape(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return shape(t.Elem())
	case t == reflect.TypeFor[wire.Object](), t == reflect.TypeFor[wire.Submitted]():
		return "an object of [any kind](spec.md)"
	case slices.Contains(documents, t):
		return fmt.Sprintf("a [%s](spec.md#%s)", t.Name(), strings.ToLower(t.Name()))
	case t.Kind() == reflect.Slice:
		return "a list, in which an item is " + shape(t.Elem())
	case t.Kind() != reflect.Struct:
		return kindText(t)
	case t.NumField() == 0:
		return "`{}`"
	}
	return "an object with " + keys(jsonFields(t))
}

func parameters(src source, route *wire.Route) (rows [][]string) {
	var fields []field
	for _, p := range route.Params() {
		fields = append(fields, field{p.StructField, p.Name})
	}
	for _, f := range fields {
		owner := route.In
		if len(f.Index) > 1 { // It is a field of an embedded struct.
			owner = route.In.FieldByIndex(f.Index[:len(f.Index)-1]).Type
		}
		text := cmp.Or(f.Tag.Get("doc"), src.inFileWords(src.comments[owner.Name()+"."+f.Name], fields))
		rows = append(rows, []string{code(f.key), kindText(f.Type), text})
	}
	return rows
}
