package main

import (
	"cmp"
	"crypto/subtle"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/telemetry"
)

type server struct{ controller *framework.Controller }

func newHandler(controller *framework.Controller, registry *prometheus.Registry, password string) http.Handler {
	s := server{controller}
	mux := http.NewServeMux()
	mux.Handle("POST /builds/{name}", handler(s.create))
	mux.Handle("GET /builds/{name}/{run}", handler(s.page))
	mux.Handle("GET /builds/{name}/{run}/log", handler(s.log))
	mux.Handle("POST /builds/{name}/{run}/restart", handler(s.restart))
	mux.Handle("POST /builds/{name}/{run}/stop", handler(s.stop))

	monitor := telemetry.Monitor{Controller: controller}
	registry.MustRegister(monitor)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", monitor.Live)
	mux.HandleFunc("GET /readyz", monitor.Ready)

	// A browser that knows the password would also send it with a form from another site.
	return http.NewCrossOriginProtection().Handler(requirePassword(password, http.MaxBytesHandler(mux, 1<<20)))
}

// requirePassword keeps out what loopback lets in: the machine's other users, and a site whose name resolves to it.
func requirePassword(password string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); subtle.ConstantTimeCompare([]byte(given), []byte(password)) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="ci"`)
			http.Error(w, "the password is missing or wrong", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// A handler leaves it to ServeHTTP to answer with its error.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		http.Error(w, err.Error(), framework.ErrorCodeOf(err).HTTPStatus())
	}
}

// runOf names the run that a request is about, so that a late request cannot reach a later build.
func runOf(r *http.Request) string { return r.PathValue("name") + "#" + r.PathValue("run") }

// create starts a name's next build, unless one is under way, and answers with its path.
// A client that got no answer repeats the request with the same key, and gets the same build.
func (s server) create(w http.ResponseWriter, r *http.Request) error {
	key := r.Header.Get("Idempotency-Key")
	if key == "" {
		return fmt.Errorf("%w: the request needs an Idempotency-Key", framework.ErrInvalid)
	}
	var b build
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&b); err != nil {
		return fmt.Errorf("%w: %w", framework.ErrInvalid, err)
	}
	f, err := s.controller.Create(r.Context(), &framework.Framework{
		Metadata: framework.Metadata{Name: r.PathValue("name"), RequestKey: key},
		Spec:     b.spec(),
	})
	if err != nil {
		return err
	}
	path := fmt.Sprintf("/builds/%s/%d", f.Metadata.Name, f.Metadata.Run)
	w.Header().Set("Location", path)
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintln(w, path)
	return nil
}

//go:embed page.html
var pageText string

var page = template.Must(template.New("").Parse(pageText))

func (s server) page(w http.ResponseWriter, r *http.Request) error {
	f, err := s.controller.Get(r.Context(), runOf(r))
	if err != nil {
		return err
	}
	tasks, err := s.controller.Processes(r.Context(), runOf(r), framework.TaskSelector{})
	if err != nil {
		return err
	}
	endpoints, err := s.controller.Endpoints(r.Context(), runOf(r), "")
	if err != nil {
		return err
	}
	now := time.Now()
	return page.Execute(w, struct {
		framework.Metadata
		explain.Explanation
		Tasks     []framework.TaskProcesses
		Endpoints []framework.Endpoint
		Now       time.Time
	}{f.Metadata, explain.Of(f, explain.Input{Now: now}), tasks, endpoints, now})
}

// log sends a build's output as server-sent events, and then its verdict. Each line's id is its cursor.
// A client that has had no verdict comes back with the last id, so the service has nothing to remember.
func (s server) log(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.controller.Summary(r.Context(), runOf(r)); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	query := framework.LogQuery{Follow: true, AllAttempts: true, After: r.Header.Get("Last-Event-ID")}
	for line, err := range s.controller.Logs(r.Context(), runOf(r), query) {
		if err == nil {
			send(w, "id: "+line.Cursor, output{line.Attempt, line.Process, line.Text, line.Partial})
			continue
		}
		send(w, "event: trouble", err.Error())
		if framework.ErrorCodeOf(err) != framework.ErrorNotFound {
			return nil // Only what is gone for good may be passed over.
		}
	}
	if f, err := s.controller.Summary(r.Context(), runOf(r)); err == nil {
		send(w, "event: verdict", explain.PhaseOf(f))
	}
	return nil
}

// An output is a line of the log, or with Partial the start of one.
type output struct {
	Attempt int    `json:"attempt"`
	Step    string `json:"step"`
	Text    string `json:"text"`
	Partial bool   `json:"partial,omitempty"`
}

// send writes one event. JSON keeps a build's text from passing for a field of the event.
// It ignores a client that has gone, since that ends the request's context.
func send(w http.ResponseWriter, field string, data any) {
	encoded, _ := json.Marshal(data)
	fmt.Fprintf(w, "%s\ndata: %s\n\n", field, encoded)
	_ = http.NewResponseController(w).Flush()
}

// restart runs the steps again from the first, or with role=service replaces the service.
func (s server) restart(_ http.ResponseWriter, r *http.Request) error {
	return s.controller.Restart(r.Context(), runOf(r), framework.RestartOptions{TaskRole: cmp.Or(r.FormValue("role"), "steps")})
}

func (s server) stop(_ http.ResponseWriter, r *http.Request) error {
	return s.controller.StopWithReason(r.Context(), runOf(r), r.FormValue("reason"))
}
