package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Limits bound what one request, and one user, may ask of a Server. A field that is 0 has its default.
// No limit is shared among users, so one who reaches theirs holds up nobody else.
type Limits struct {
	// BodyBytes bounds the body of a request, but for an upload, which may have spec.MaxFileBytes. The default is 16 MiB.
	BodyBytes int64
	// PageSize is the most objects on a page of a list. The default is 1,000.
	PageSize int

	// RequestsPerMinute is each user's rate, and ChangesPerMinute is that of their submissions and other changes.
	// A minute's worth may come at once. The defaults are 20,000 and 3,000.
	RequestsPerMinute, ChangesPerMinute int
	// Streams is how many streams, waits and downloads a user may have open, and Calls how many other requests. The defaults are 4,000 and 256.
	Streams, Calls int
	// HeldBytes bounds their bodies, and their large replies that have yet to be read, together. One alone may pass it. The default is 256 MiB.
	HeldBytes int64
}

func (l *Limits) setDefaults() error {
	if min(l.BodyBytes, l.HeldBytes) < 0 || min(l.PageSize, l.RequestsPerMinute, l.ChangesPerMinute, l.Streams, l.Calls) < 0 {
		return errors.New("the Limits must not be negative")
	}
	l.BodyBytes, l.PageSize = cmp.Or(l.BodyBytes, 16<<20), cmp.Or(l.PageSize, 1000)
	l.RequestsPerMinute, l.ChangesPerMinute = cmp.Or(l.RequestsPerMinute, 20_000), cmp.Or(l.ChangesPerMinute, 3000)
	l.Streams, l.Calls, l.HeldBytes = cmp.Or(l.Streams, 4000), cmp.Or(l.Calls, 256), cmp.Or(l.HeldBytes, 256<<20)
	return nil
}

const (
	// maxKey leaves room in a RequestKey for the number of a manifest's document.
	maxKey   = 200
	maxQuery = 64 << 10
)

// costly are the routes for which a few bytes can mean much work. Each user's take turns.
var costly = []*wire.Route{
	wire.Submit.Route, wire.SubmitAll.Route, wire.Manifest.Route, wire.Check.Route, wire.Diff.Route, wire.MakePlan.Route, wire.Retry.Route,
	wire.Get.Route, wire.GetNotable.Route, wire.List.Route, wire.History.Route, wire.GC.Route, wire.Report.Route,
}

// admit holds a call to the limits, after its user has signed in and before any of its work is done.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, call *wire.Request) (*admission, error) {
	limit := s.config.Limits.BodyBytes
	if call.Route == wire.PutFile.Route {
		limit = int64(spec.MaxFileBytes)
	}
	switch {
	case r.ContentLength > limit:
		return nil, tooLarge(limit)
	case len(r.URL.RawQuery) > maxQuery:
		return nil, fmt.Errorf("%w: its query may have at most %v", framework.ErrTooLarge, spec.Bytes(maxQuery))
	case len(call.Key) > maxKey:
		return nil, fmt.Errorf("%w: an %s may have at most %d bytes", framework.ErrInvalid, wire.KeyHeader, maxKey)
	}
	asked := demand{isChange: call.Route.Keyed, isStream: call.Route.Form != wire.JSON, bytes: r.ContentLength}
	if asked.bytes < 0 { // its length is not known yet
		asked.bytes = limit
	}
	used, err := s.usage.take(call.User.Name, asked)
	if err != nil {
		w.Header().Set("Retry-After", "1")
		return nil, fmt.Errorf("%w: %w", framework.ErrTooMany, err)
	}
	return &admission{body: boundedBody{http.MaxBytesReader(w, r.Body, limit)}, used: used, asked: asked}, nil
}

// admission is a call that is within the limits.
type admission struct {
	body  io.Reader
	used  *used
	asked demand
}

// serve does a verb. A costly one takes its turn once its body has come. Only a report, which is sent as it is made, keeps it while the peer reads.
func (a *admission) serve(ctx context.Context, call *wire.Request) (any, error) {
	if !slices.Contains(costly, call.Route) {
		return call.Route.Serve(ctx, call)
	}
	whole, err := io.ReadAll(a.body)
	if err != nil {
		return nil, err
	}
	a.body = bytes.NewReader(whole)
	if err := a.used.turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer a.used.turns.Release(1)
	return call.Route.Serve(ctx, call)
}

// heldWriter counts a large value against its user for as long as its reader takes. One that has no room is cut off, and can be asked for again.
type heldWriter struct {
	http.ResponseWriter
	usage *usage
	used  *used
}

func (w heldWriter) Write(p []byte) (int, error) {
	if size := int64(len(p)); size > piece {
		if !w.usage.hold(w.used, size) {
			return 0, framework.ErrTooMany
		}
		defer w.usage.hold(w.used, -size)
	}
	return w.ResponseWriter.Write(p)
}

// Unwrap lets an http.ResponseController flush.
func (w heldWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func tooLarge(limit int64) error {
	return fmt.Errorf("%w: its body may have at most %v", framework.ErrTooLarge, spec.Bytes(limit))
}

// boundedBody gives codes to the errors of a body.
type boundedBody struct{ io.Reader }

func (b boundedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if past, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return n, tooLarge(past.Limit)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return n, fmt.Errorf("%w: its body has been cut off: %w", framework.ErrInvalid, err)
	}
	return n, err
}
