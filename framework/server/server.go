// Package server serves a framework.Service over HTTP: the API under /api/v1, and its description at /openapi.json.
// Package remote is its client.
//
// A Server drives nothing, so call the Service's Serve beside it. It keeps nothing in memory that a restart could lose.
//
// TLS is for your http.Server to provide. Pass [Server.Drain] to its RegisterOnShutdown.
//
// Callers show a token from the Service's CreateToken, unless you set Config.Authenticate. Either way they are
// confined, as by framework.WithConfinedUser. Their Aurora role is checked after framework.Config.OnSubmit, so
// one that the hook chooses must be in User.Roles. Give the Controller its Client, or it cannot tell whose
// account tasks run as.
//
// The manual's docs/team.md says who may do what, and docs/api-reference.md has the routes and their rules.
package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/report"
)

// Config sets up a Server. Only the Service is required.
type Config struct {
	// Service must have every kind that users are to submit.
	Service *framework.Service
	// Authenticate, if set, takes the place of the Service's tokens. It says who has sent a request, and must not read the body.
	// An error refuses the request, and its text is neither sent nor logged. While a stream is open, it is asked again every 15 s.
	Authenticate func(*http.Request) (framework.User, error)
	// Site says how manifests are read, here and by the clients that ask.
	Site   Site
	Limits Limits
	// Dashboard, if set, answers every path outside the API. Package dashboard has one, to which you must give the same Authenticate.
	Dashboard http.Handler
	// Logger gets a line for each change, with who asked. It defaults to the Service's.
	Logger *slog.Logger
}

// Site has the fields of manifest.Options that depend on the cluster: Namespace, Queue, IgnoreImages, VolumeRoot, Volumes and SecretRoot.
type Site = wire.Site

// Server is an http.Handler. To mount it under a path of its own, use http.StripPrefix.
type Server struct {
	config  Config
	backend wire.Backend
	mux     *http.ServeMux
	origins *http.CrossOriginProtection
	usage   *usage
	door    *door
	// open ends when the Server is drained.
	open  context.Context
	drain context.CancelFunc
}

// New returns a Server.
func New(config Config) (*Server, error) {
	if config.Service == nil {
		return nil, errors.New("a server needs a Config.Service")
	}
	if err := config.Limits.setDefaults(); err != nil {
		return nil, err
	}
	own := service.ConfigOf(config.Service)
	config.Logger = cmp.Or(config.Logger, own.Logger)
	s := &Server{config: config, mux: http.NewServeMux(), origins: http.NewCrossOriginProtection()}
	s.usage, s.door = &usage{limits: config.Limits, byUser: map[string]*used{}}, newDoor()
	s.open, s.drain = context.WithCancel(context.Background())
	s.backend = wire.Backend{
		Service: config.Service, PageSize: config.Limits.PageSize, Manifest: submitManifest,
		Report: func(ctx context.Context, name, format string, w io.Writer) error {
			return report.Write(ctx, config.Service, name, report.Format(format), w)
		},
		Info: wire.Info{Version: version(), Cluster: own.Cluster, Aurora: own.Aurora, Site: config.Site},
	}
	for _, route := range wire.Routes {
		s.mux.Handle(route.Method+" "+wire.Prefix+route.Path, s.handler(route))
	}
	s.mux.Handle("GET /openapi.json", s.handler(describe))
	s.mux.HandleFunc("/api/", func(w http.ResponseWriter, _ *http.Request) {
		err := fmt.Errorf("%w: the API has no such method and path; /openapi.json lists those that it has", framework.ErrInvalid)
		writeJSON(w, http.StatusNotFound, wire.Failure{Error: wire.ErrorOf(err)})
	})
	if config.Dashboard != nil {
		s.mux.Handle("/", config.Dashboard)
	}
	return s, nil
}

func version() string {
	const module = "github.com/substorm-dev/substorm"
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&build.Main}, build.Deps...) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(unknown)"
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(wire.VersionHeader, "1")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	s.mux.ServeHTTP(withDeadlines(w, r))
}

// Drain ends every stream and refuses new ones, so that their clients resume elsewhere or later. Other requests go on.
// An http.Server's Shutdown would wait for the streams for ever, so pass Drain to its RegisterOnShutdown.
func (s *Server) Drain() { s.drain() }

// handler is the way of every request: sign in, pass the limits, and do the verb.
func (s *Server) handler(route *wire.Route) http.HandlerFunc {
	wildcards := route.Wildcards()
	return func(w http.ResponseWriter, r *http.Request) {
		var parts []string
		for _, name := range wildcards {
			parts = append(parts, r.PathValue(name))
		}
		call := &wire.Request{Backend: &s.backend, Route: route, Name: strings.Join(parts, "/"), Key: r.Header.Get(wire.KeyHeader)}
		ctx, err := s.signIn(r, call)
		if err != nil {
			refuse(w, r, err)
			return
		}
		admitted, err := s.admit(w, r, call)
		if err != nil {
			refuse(w, r, err)
			return
		}
		defer s.usage.give(admitted.used, admitted.asked)
		held := heldWriter{w, s.usage, admitted.used}
		call.Decode = func(into any) error { return decode(route, r.URL.RawQuery, admitted.body, into) }
		switch route.Form {
		case wire.Frames:
			s.serveStream(ctx, held, r, call)
		case wire.Bytes:
			serveFile(ctx, w, call, admitted)
		default:
			serveJSON(ctx, held, call, admitted)
		}
	}
}

func decode(route *wire.Route, query string, body io.Reader, into any) error {
	if route.QueryInBody {
		form, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		query += "&" + string(form)
	}
	return route.Decode(query, body, into)
}

func serveJSON(ctx context.Context, w http.ResponseWriter, call *wire.Request, admitted *admission) {
	reply, err := admitted.serve(ctx, call)
	if err != nil {
		fail(w, withCause(ctx, err))
		return
	}
	writeJSON(w, http.StatusOK, reply)
}

// withCause gives the reason why a context has ended, such as a revoked token, in place of the error that its end has led to.
func withCause(ctx context.Context, err error) error {
	if ctx.Err() != nil && framework.ErrorCodeOf(err) == framework.ErrorCanceled {
		return context.Cause(ctx)
	}
	return err
}

// refuse is fail for a request whose body has not been read. Over HTTP/1, keeping the connection would mean waiting for that first.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	if r.ProtoMajor == 1 && (r.ContentLength != 0 || errors.Is(err, framework.ErrUnauthenticated)) {
		w.Header().Set("Connection", "close")
	}
	fail(w, err)
}

func fail(w http.ResponseWriter, err error) {
	e := wire.ErrorOf(err)
	if e.Code == framework.ErrorUnauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, e.Code.HTTPStatus(), wire.Failure{Error: e})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if newEncoder(w).Encode(value) != nil {
		panic(http.ErrAbortHandler)
	}
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// serveFile has no way to send an error after the first byte, so it then breaks the connection.
func serveFile(ctx context.Context, w http.ResponseWriter, call *wire.Request, admitted *admission) {
	w.Header().Set("Content-Type", "application/octet-stream")
	file := &startedWriter{Writer: w}
	call.File = file
	switch _, err := admitted.serve(ctx, call); {
	case err != nil && file.started:
		panic(http.ErrAbortHandler)
	case err != nil:
		fail(w, withCause(ctx, err))
	}
}

type startedWriter struct {
	io.Writer
	started bool
}

func (w *startedWriter) Write(p []byte) (int, error) {
	w.started = true
	return w.Writer.Write(p)
}
