package server_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/remote"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/server"
	"github.com/substorm-dev/substorm/framework/spec"
)

// address leads nowhere: the test kit's HTTP client takes every request to the handler.
const address = "http://localhost"

var (
	ada  = framework.User{Name: "ada"}
	bob  = framework.User{Name: "bob"}
	root = framework.User{Name: "ops", Admin: true}
)

// world is a cluster on fake time, with a controller that serves it and a Server that can both be restarted.
type world struct {
	*frameworktest.Cluster
	t   *testing.T
	ctx context.Context

	config       framework.Config
	serverConfig server.Config
	controller   *framework.Controller
	service      *framework.Service
	// server is nil while it is down, and a proxy then answers.
	server atomic.Pointer[server.Server]
	http   *http.Client
	log    lockedBuffer
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// simulate runs a test in a new world, which the options set up before it starts.
func simulate(t *testing.T, test func(*world), options ...func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{Cluster: frameworktest.New(t), t: t, ctx: t.Context()}
		w.config = w.Config()
		w.serverConfig = server.Config{Logger: slog.New(slog.NewTextHandler(&w.log, nil)), Limits: server.Limits{PageSize: 2}}
		for _, option := range options {
			option(w)
		}
		w.http = w.HTTPClient(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			if s := w.server.Load(); s != nil {
				s.ServeHTTP(out, r)
			} else {
				http.Error(out, r.Header.Get("Authorization"), http.StatusBadGateway)
			}
		}))
		w.start()
		test(w)
	})
}

func (w *world) start() {
	w.controller = w.NewController(w.config)
	service := allKinds(w.controller)
	go func() { _ = service.Serve(w.ctx) }()
	w.service, w.serverConfig.Service = service, service
	w.server.Store(must(server.New(w.serverConfig)))
}

func allKinds(controller *framework.Controller) *framework.Service {
	runner := must(experiment.New(experiment.Config{Controller: controller, Trial: trialOf}))
	return runner.Service().With(pipeline.Kind(), schedule.Kind())
}

func (w *world) kill() {
	w.server.Store(nil)
	w.Kill(w.controller)
}

func (w *world) token(user framework.User) (secret, id string) {
	secret, token, err := w.service.CreateToken(w.ctx, framework.TokenOptions{User: user})
	w.ok(err)
	return secret, token.ID
}

func (w *world) client(user framework.User) *remote.Client {
	return w.clientOver(user, w.http.Transport)
}

func (w *world) clientOver(user framework.User, transport http.RoundTripper) *remote.Client {
	secret, _ := w.token(user)
	return must(remote.New(remote.Config{URL: address, Token: secret, HTTPClient: &http.Client{Transport: transport}}))
}

// open makes a request as curl would. Headers are names and values in turn.
func (w *world) open(secret, method, path, body string, headers ...string) *http.Response {
	r := must(http.NewRequestWithContext(w.ctx, method, address+path, strings.NewReader(body)))
	if secret != "" {
		r.Header.Set("Authorization", "Bearer "+secret)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return must(w.http.Do(r))
}

func (w *world) request(secret, method, path, body string, headers ...string) (status int, reply string) {
	r := w.open(secret, method, path, body, headers...)
	defer func() { _ = r.Body.Close() }()
	return r.StatusCode, string(must(io.ReadAll(r.Body)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) fails(err, want error, code framework.ErrorCode) {
	w.t.Helper()
	if !errors.Is(err, want) || framework.ErrorCodeOf(err) != code {
		w.t.Errorf("got %v (%s), want %v (%s)", err, framework.ErrorCodeOf(err), want, code)
	}
}

func (w *world) equal(got, want any) {
	w.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		w.t.Errorf("(-want +got)\n%s", diff)
	}
}

func (w *world) contains(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("%q is not in %s", part, text)
		}
	}
}

// collect reads a sequence up to its first error.
func collect[T any](sequence iter.Seq2[T, error]) (values []T, _ error) {
	for value, err := range sequence {
		if err != nil {
			return values, err
		}
		values = append(values, value)
	}
	return values, nil
}

// background begins a call, and returns the function that waits for it.
func background[T any](call func() (T, error)) func() (T, error) {
	result := sync.OnceValues(call)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = result()
	}()
	synctest.Wait()
	return func() (T, error) {
		<-done
		return result()
	}
}

func collecting[T any](sequence iter.Seq2[T, error]) func() ([]T, error) {
	return background(func() ([]T, error) { return collect(sequence) })
}

func workers(name string, number int) *spec.Framework {
	return &spec.Framework{
		Metadata: spec.Metadata{Name: name},
		Spec:     spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "worker", TaskNumber: &number, Task: spec.Task{Command: spec.Shell("./work")}}}},
	}
}

func withCommand(f *spec.Framework, command string) *spec.Framework {
	f.Spec.TaskRoles[0].Task.Command = spec.Shell(command)
	return f
}

func trialOf(*spec.Experiment, *spec.Trial) (*spec.Framework, error) { return workers("", 1), nil }

func search(name string) *spec.Experiment {
	return &spec.Experiment{Metadata: spec.Metadata{Name: name}, Spec: spec.ExperimentSpec{
		Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"}, Algorithm: spec.Algorithm{AlgorithmName: "grid"},
		Parameters: []spec.Parameter{{Name: "x", ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: "1", Max: "3"}}},
	}}
}

func stages(name string, only spec.Object) *spec.Pipeline {
	return &spec.Pipeline{Metadata: spec.Metadata{Name: name}, Spec: spec.PipelineSpec{Stages: []spec.Stage{{Name: "only", Template: spec.TemplateOf(only)}}}}
}

func yearly(name string) *spec.Schedule {
	return &spec.Schedule{Metadata: spec.Metadata{Name: name}, Spec: spec.ScheduleSpec{Schedule: "0 0 1 6 *", Template: spec.TemplateOf(workers("", 1))}}
}

func namesOf(objects []spec.Object) (names []string) {
	for _, o := range objects {
		names = append(names, o.Meta().Name)
	}
	return names
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

var errCut = errors.New("the test has cut the connection")

// lossy loses the first reply to every request, after the server has done its work, and then calls between.
// It cuts the nth connection of a stream after its nth frame.
func lossy(next http.RoundTripper, between func()) http.RoundTripper {
	var mu sync.Mutex
	sent := map[string]int{}
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		reply, err := next.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		call := r.Method + r.URL.Path + r.Header.Get(wire.KeyHeader)
		mu.Lock()
		sent[call]++
		n := sent[call]
		mu.Unlock()
		if reply.Header.Get("Content-Type") == "application/x-ndjson" {
			reply.Body = &cutBody{Closer: reply.Body, lines: bufio.NewReader(reply.Body), frames: n}
		} else if n%2 == 1 {
			_ = reply.Body.Close()
			between()
			return nil, errCut
		}
		return reply, nil
	})
}

// cutBody fails after some frames, in the middle of the next.
type cutBody struct {
	io.Closer
	lines  *bufio.Reader
	frames int
	unread []byte
}

func (b *cutBody) Read(p []byte) (n int, err error) {
	if len(b.unread) == 0 {
		if b.frames < 0 {
			return 0, errCut
		}
		if b.unread, err = b.lines.ReadBytes('\n'); len(b.unread) > 1 {
			b.frames--
		}
		if b.frames < 0 {
			b.unread = b.unread[:len(b.unread)/2]
		}
	}
	n = copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, err
}
