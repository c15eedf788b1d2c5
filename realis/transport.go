package realis

import (
	"context"
	"errors"
	"net/http"
)

// An errand is what the context of an HTTP request says about it.
type errand struct {
	method string
	// pool has the connections that the request may use. It is nil if the transport is the user's.
	pool *http.Transport
}

type errandKey struct{}

func withErrand(ctx context.Context, method string, pool *http.Transport) context.Context {
	return context.WithValue(ctx, errandKey{}, errand{method, pool})
}

// MethodOf tells a transport, or Config.Authorize, what a request is for, given the request's context.
//
// For a scheduler it returns the Thrift method, such as "createJob", or "/offers" for that page. For
// a Thermos observer it returns "observer/" and a word: "observer/processes" or "observer/download".
// No result names a job or a task, so each suits a span's name or a metric's label. For any other context it returns "".
func MethodOf(ctx context.Context) string {
	e, _ := ctx.Value(errandKey{}).(errand)
	return e.method
}

// ownTransport sends each request on the connections that were chosen for it, whatever has been wrapped around it.
type ownTransport struct{}

func (ownTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	e, _ := r.Context().Value(errandKey{}).(errand)
	if e.pool == nil {
		return nil, errors.New("the transport from WrapTransport has replaced the request's context, and must pass it on")
	}
	if e.pool.DisableCompression || r.Header.Get("Accept-Encoding") != "" {
		return e.pool.RoundTrip(r)
	}
	return roundTripGzip(e.pool, r)
}
