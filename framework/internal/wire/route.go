// Package wire is the HTTP API, for its server and its client alike. Each verb is declared once, in verbs.go, with its
// route, its rule, its types and its call of the Service. The server's handlers, its OpenAPI document and the client's requests all follow from that.
package wire

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"reflect"
	"regexp"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/service"
)

const (
	// Prefix comes before every route's Path.
	Prefix = "/api/v1"
	// VersionHeader is in every reply of the API, which tells it from a proxy's.
	VersionHeader = "Substorm-Api"
	// RefHeader names the run that a stream follows, so that it can be resumed after the name has gone on to another.
	RefHeader = "Substorm-Ref"
	// KeyHeader makes a write safe to repeat.
	KeyHeader = "Idempotency-Key"
)

// Overview has the rules that all routes share, in Markdown, for the OpenAPI document and the manual.
//
//go:embed overview.md
var Overview string

// Rule says who may use a route. The Service enforces it, and a test holds each route to it.
type Rule string

// The rules. Every one needs a user who has signed in.
const (
	AnyUser   Rule = "Any user may call it, and it concerns only what that user may see."
	MayRead   Rule = "The user must be allowed to read the object."
	MayChange Rule = "The user must be allowed to change the object."
	MaySubmit Rule = "Any user may take a free name. For a name that is taken, the user must have the rights to its object."
	AdminOnly Rule = "The user must be an admin."
)

// Form is the sort of a reply's body.
type Form int

// The forms.
const (
	// JSON is one value.
	JSON Form = iota
	// Frames are a Frame on each line.
	Frames
	// Bytes are a file.
	Bytes
)

// Route is one verb, whatever its types.
type Route struct {
	ID, Method, Path, Summary string
	Rule                      Rule
	// In has the parameters of the query as its fields, and the body as its field Body, if it has one. Out is the reply, or one Frame.
	In, Out reflect.Type
	Form    Form
	// Keyed says that the route heeds a KeyHeader, and QueryInBody that its query is sent as a form.
	Keyed, QueryInBody bool
	// Serve returns the reply if that is JSON.
	Serve func(context.Context, *Request) (any, error)
}

// Routes has every verb.
var Routes []*Route

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

// Wildcards returns the names of the parts of the Path that vary. Their values, with slashes between them, are a Request's Name.
func (r *Route) Wildcards() (names []string) {
	for _, match := range wildcard.FindAllStringSubmatch(r.Path, -1) {
		names = append(names, match[1])
	}
	return names
}

// Named reports whether the route concerns one object.
func (r *Route) Named() bool { return strings.HasPrefix(r.Path, object) }

// Request is one call, as the server hands it to a Route.
type Request struct {
	*Backend
	Route *Route
	// Name is what the path says, such as "namespace/name". Key is the value of the KeyHeader.
	Name, Key string
	User      service.User
	// Logger says who asks.
	Logger *slog.Logger

	// Decode fills in a pointer to the Route's In.
	Decode func(into any) error
	// Send writes a Frame, and File is where Bytes go.
	Send func(frame any) error
	File io.Writer
}

// Backend is what the verbs work with. Its functions need packages that the client does not link.
type Backend struct {
	Service *service.Service
	// Info lacks what depends on the caller, or must be asked of the cluster.
	Info Info
	// PageSize is the most objects on a page.
	PageSize int

	Manifest func(context.Context, *Request, ManifestInput) (ManifestResult, error)
	Report   func(ctx context.Context, name, format string, w io.Writer) error

	// watched has the object that a watch has sent last.
	watched lastEncoding
}

// LogChange writes the one line that each change gets, whether it is made or refused.
func (r *Request) LogChange(ctx context.Context, name string, err error, attrs ...any) {
	attrs = append(attrs, "verb", r.Route.ID, "name", fmt.Sprintf("%.300s", service.HideTokens(name))) // A refused name can be any text.
	if err != nil {
		r.Logger.InfoContext(ctx, "change refused", append(attrs, "code", service.CodeOf(err))...)
		return
	}
	r.Logger.InfoContext(ctx, "change made", attrs...)
}

// These give a Route the types by which the client calls it.
type (
	// Call replies with JSON.
	Call[In, Out any] struct{ *Route }
	// Stream replies with Frames.
	Stream[In, Item any] struct{ *Route }
	// Download replies with Bytes.
	Download[In any] struct{ *Route }
)

// handler does the work of a verb.
type handler[In, Out any] = func(context.Context, *Request, In) (Out, error)

// declare adds a Route. The pattern is a method and a path.
func declare[In, Out any](id, pattern string, rule Rule, summary string, handle handler[In, Out]) *Route {
	method, path, _ := strings.Cut(pattern, " ")
	route := &Route{ID: id, Method: method, Path: path, Summary: summary, Rule: rule, In: reflect.TypeFor[In](), Out: reflect.TypeFor[Out]()}
	route.Serve = func(ctx context.Context, r *Request) (any, error) {
		var in In
		if err := r.Decode(&in); err != nil {
			return nil, err
		}
		return handle(ctx, r, in)
	}
	Routes = append(Routes, route)
	return route
}

func call[In, Out any](id, pattern string, rule Rule, summary string, handle handler[In, Out]) Call[In, Out] {
	return Call[In, Out]{declare(id, pattern, rule, summary, handle)}
}

// keyed is for a call that sees to its own key and its own line in the log.
func keyed[In, Out any](c Call[In, Out]) Call[In, Out] {
	c.Keyed = true
	return c
}

// change declares a call that is logged, and that happens once for its key.
func change[In, Out any](id, pattern string, rule Rule, summary string, handle handler[In, Out]) Call[In, Out] {
	return keyed(call(id, pattern, rule, summary, func(ctx context.Context, r *Request, in In) (Out, error) {
		if rehearsal, ok := any(in).(interface{ isDryRun() bool }); ok && rehearsal.isDryRun() {
			return handle(ctx, r, in)
		}
		arguments, _ := json.Marshal(in) // it has just been read from JSON
		c := service.KeyedChange{Key: r.Key, What: id + string(arguments), Name: r.Name, Removes: id == "delete" || id == "forget"}
		out, repeated, err := service.Once(ctx, r.Service, c, func(ctx context.Context, name string) (Out, error) {
			r.Name = name
			return handle(ctx, r, in)
		})
		if !repeated {
			r.LogChange(ctx, c.Name, err)
		}
		return out, err
	}))
}

func download[In any](id, pattern string, rule Rule, summary string, write func(context.Context, *Request, In) error) Download[In] {
	route := declare(id, pattern, rule, summary, func(ctx context.Context, r *Request, in In) (Nothing, error) {
		return Nothing{}, write(ctx, r, in)
	})
	route.Form = Bytes
	return Download[In]{route}
}

// emitter sends an item with its cursor, if it has one. It reports false once the reader has gone.
type emitter[Item any] = func(item Item, cursor string) bool

func stream[In, Item any](id, pattern string, rule Rule, summary string, produce func(context.Context, *Request, In, emitter[Item]) error) Stream[In, Item] {
	route := declare(id, pattern, rule, summary, func(ctx context.Context, r *Request, in In) (Nothing, error) {
		var unsent error
		var previous string
		err := produce(ctx, r, in, func(item Item, cursor string) bool {
			frame := Frame[Item]{Item: &item}
			if cursor != "" {
				frame.setCursor(cursor, previous)
				previous = cursor
			}
			unsent = r.Send(&frame)
			return unsent == nil
		})
		if unsent != nil {
			return Nothing{}, unsent
		}
		return Nothing{}, err
	})
	route.Form, route.Out = Frames, reflect.TypeFor[Frame[Item]]()
	return Stream[In, Item]{route}
}

// relay emits what a sequence has, up to its first error.
func relay[T, Item any](values iter.Seq2[T, error], emit emitter[Item], convert func(T) (Item, string)) error {
	for value, err := range values {
		if err != nil || !emit(convert(value)) {
			return err
		}
	}
	return nil
}

// conclude emits what a wait has come to. That may be a value and then an error, such as a run and its failure.
func conclude[Item any](emit emitter[Item], item Item, present bool, err error) error {
	if present {
		emit(item, "")
	}
	return err
}
