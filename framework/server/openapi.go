package server

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/spec"
)

// describe is the route of the OpenAPI document, which is made when it is first asked for.
var describe = &wire.Route{
	ID: "openapi", Rule: wire.AnyUser,
	Serve: func(context.Context, *wire.Request) (any, error) { return document() },
}

var document = sync.OnceValues(func() (json.RawMessage, error) {
	types := huma.NewMapRegistry("#/components/schemas/", schemaName)
	// These have a JSON of their own making.
	for _, t := range []reflect.Type{reflect.TypeFor[wire.Object](), reflect.TypeFor[wire.Submitted](), reflect.TypeFor[spec.Template]()} {
		types.RegisterTypeAlias(t, reflect.TypeFor[anyKind]())
	}
	types.RegisterTypeAlias(reflect.TypeFor[spec.Command](), reflect.TypeFor[command]())
	types.RegisterTypeAlias(reflect.TypeFor[spec.Cores](), reflect.TypeFor[float64]())
	api := &huma.OpenAPI{
		OpenAPI: "3.1.0", Info: &huma.Info{Title: "Substorm", Version: version(), Description: wire.Overview},
		Servers: []*huma.Server{{URL: "."}}, Security: []map[string][]string{{"token": {}}},
		Components: &huma.Components{Schemas: types, SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}},
	}
	for _, route := range wire.Routes {
		api.AddOperation(operation(types, route))
	}
	// One type serves for requests, in which most fields have defaults, and for replies, to which later versions may add.
	for _, schema := range types.Map() {
		schema.Required, schema.AdditionalProperties = nil, nil
	}
	return json.Marshal(api)
})

// schemaName keeps the types of queues apart from others of the same names.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch path := t.PkgPath(); {
	case strings.HasSuffix(path, "/queueing"):
		return "Queues" + name
	case t == reflect.TypeFor[wire.Plan]():
		return "PlanReply"
	}
	return name
}

type anyKind struct{}

func (anyKind) Schema(types huma.Registry) *huma.Schema {
	schema := &huma.Schema{Description: "An object of the kind that its field kind names."}
	for _, object := range []spec.Object{&spec.Framework{}, &spec.Experiment{}, &spec.Pipeline{}, &spec.Schedule{}} {
		schema.AnyOf = append(schema.AnyOf, types.Schema(reflect.TypeOf(object), true, ""))
	}
	return schema
}

type command struct{}

func (command) Schema(huma.Registry) *huma.Schema {
	text := &huma.Schema{Type: huma.TypeString}
	return &huma.Schema{OneOf: []*huma.Schema{text, {Type: huma.TypeArray, Items: text}}}
}

func operation(types huma.Registry, route *wire.Route) *huma.Operation {
	text, file := &huma.Schema{Type: huma.TypeString}, map[string]*huma.MediaType{"application/octet-stream": {}}
	content := func(mediaType string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mediaType: {Schema: types.Schema(t, true, "")}}
	}
	op := &huma.Operation{OperationID: route.ID, Method: route.Method, Path: wire.Prefix + route.Path, Summary: route.Summary, Description: string(route.Rule)}
	for _, name := range route.Wildcards() {
		op.Parameters = append(op.Parameters, &huma.Param{Name: name, In: "path", Required: true, Schema: text})
	}
	form := &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{}}
	for _, p := range route.Params() {
		if form.Properties[p.Name] = types.Schema(p.Type, true, ""); !route.QueryInBody {
			op.Parameters = append(op.Parameters, &huma.Param{Name: p.Name, In: "query", Description: p.Tag.Get("doc"), Schema: form.Properties[p.Name]})
		}
	}
	if route.Keyed {
		op.Parameters = append(op.Parameters, &huma.Param{Name: wire.KeyHeader, In: "header", Description: "Makes the request safe to repeat.", Schema: text})
	}
	switch {
	case route.QueryInBody:
		op.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{"application/x-www-form-urlencoded": {Schema: form}}}
	case route.TakesBytes():
		op.RequestBody = &huma.RequestBody{Content: file}
	case route.BodyType() != nil:
		op.RequestBody = &huma.RequestBody{Content: content("application/json", route.BodyType())}
	}
	success := &huma.Response{Description: http.StatusText(http.StatusOK), Content: file}
	switch route.Form {
	case wire.JSON:
		success.Content = content("application/json", route.Out)
	case wire.Frames:
		success.Description, success.Content = "A frame on each line, and an empty line when there is nothing to say", content("application/x-ndjson", route.Out)
	}
	op.Responses = map[string]*huma.Response{
		"200":     success,
		"default": {Description: "An error", Content: content("application/json", reflect.TypeFor[wire.Failure]())},
	}
	return op
}
