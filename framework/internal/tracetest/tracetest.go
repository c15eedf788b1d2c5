// Package tracetest notes whose context each HTTP request and log record carries.
package tracetest

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/substorm-dev/substorm/realis"
)

type callerKey struct{}

// From returns a context that names a caller.
func From(ctx context.Context, caller string) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// Trace is a slog.Handler. The zero value is ready for use.
type Trace struct {
	mu sync.Mutex
	// callers has, for each log message and each method, the callers whose context it came with.
	callers map[string]map[string]bool
}

func (t *Trace) note(ctx context.Context, what string) {
	caller, _ := ctx.Value(callerKey{}).(string)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.callers == nil {
		t.callers = map[string]map[string]bool{}
	}
	if t.callers[what] == nil {
		t.callers[what] = map[string]bool{}
	}
	t.callers[what][caller] = true
}

// Want fails the test unless each of some messages or methods has been seen, and only from one caller.
func (t *Trace) Want(test testing.TB, caller string, seen ...string) {
	test.Helper()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, what := range seen {
		if got := slices.Sorted(maps.Keys(t.callers[what])); !slices.Equal(got, []string{caller}) {
			test.Errorf("%q came from %q, want %q", what, got, caller)
		}
	}
}

// Enabled takes every level.
func (*Trace) Enabled(context.Context, slog.Level) bool { return true }

// Handle notes a record under its message.
func (t *Trace) Handle(ctx context.Context, r slog.Record) error {
	t.note(ctx, r.Message)
	return nil
}

// WithAttrs ignores the attributes.
func (t *Trace) WithAttrs([]slog.Attr) slog.Handler { return t }

// WithGroup ignores the group.
func (t *Trace) WithGroup(string) slog.Handler { return t }

// Wrap returns a transport that notes each request under its method.
func (t *Trace) Wrap(next http.RoundTripper) http.RoundTripper { return transport{t, next} }

type transport struct {
	trace *Trace
	next  http.RoundTripper
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	t.trace.note(r.Context(), realis.MethodOf(r.Context()))
	return t.next.RoundTrip(r)
}
