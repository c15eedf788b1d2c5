package remote

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/spec"
)

// request is one call, which may be sent many times.
type request struct {
	route *wire.Route
	name  string
	query url.Values
	body  []byte
	key   string
}

func newRequest[In any](route *wire.Route, name string, in In) (*request, error) {
	r := &request{route: route, name: name}
	if key, _, _ := strings.Cut(name, "@"); route.Named() && !strings.Contains(key, "/") {
		r.name = spec.DefaultNamespace + "/" + name
	}
	if route.Keyed {
		r.key = rand.Text()
	}
	var err error
	r.query, r.body, err = route.Encode(in)
	return r, err
}

// passing is an error after which the request is worth sending again.
type passing struct {
	error
	// wait is how long the server has asked to be left alone.
	wait time.Duration
}

func (p *passing) Unwrap() error { return p.error }

// lost is the error of a connection that has failed. The cause is only text, so that its timeout does not pass for the end of the caller's context.
func (c *Client) lost(cause error) error {
	if inner, ok := errors.AsType[*url.Error](cause); ok {
		cause = inner.Err
	}
	return &passing{error: c.unavailable("%v", cause)}
}

func (c *Client) unavailable(format string, args ...any) error {
	return fmt.Errorf("%s: %w: %s", c.url, framework.ErrServerUnavailable, fmt.Sprintf(format, args...))
}

// settled takes from an error the mark that it may pass.
func settled(err error) error {
	if p, ok := errors.AsType[*passing](err); ok {
		return p.error
	}
	return err
}

// maxQuery is the most bytes of a query that every proxy will take.
const maxQuery = 4000

// send makes one attempt, and returns the reply if it is a success.
func (c *Client) send(ctx context.Context, r *request) (*http.Response, error) {
	route, query, body := r.route, r.query.Encode(), r.body
	contentType := "application/json"
	switch {
	case route == wire.Logs.Route && len(query) > maxQuery:
		route, query, body, contentType = wire.LogsByForm.Route, "", []byte(query), "application/x-www-form-urlencoded"
	case route.TakesBytes():
		contentType = "application/octet-stream"
	}
	path, ok := route.URLPath(r.name)
	if !ok {
		return nil, fmt.Errorf("%s: it has no name, so it is %w", r.name, framework.ErrNotFound)
	}
	out, err := http.NewRequestWithContext(ctx, route.Method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	out.URL.RawQuery = query
	for name, value := range map[string]string{"Authorization": c.bearer(), wire.KeyHeader: r.key} {
		if value != "" {
			out.Header.Set(name, value)
		}
	}
	if len(body) > 0 {
		out.Header.Set("Content-Type", contentType)
	}
	reply, err := c.do(out, c.silenceOf(route))
	if err != nil && !c.reached.Load() && neverConnected(err) {
		return nil, settled(c.lost(err))
	}
	if c.reached.Store(true); err != nil {
		return nil, c.lost(err)
	}
	if reply.StatusCode == http.StatusOK && reply.Header.Get(wire.VersionHeader) != "" {
		return reply, nil
	}
	defer func() { _ = reply.Body.Close() }()
	return nil, c.refusal(reply)
}

func (c *Client) bearer() string {
	if c.token() == "" {
		return ""
	}
	return "Bearer " + c.token()
}

func neverConnected(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	refused := ok && (failed.Op == "dial" || failed.Op == "proxyconnect" || failed.Op == "remote error")
	return refused || untrusted || notTLS || errors.Is(err, http.ErrSchemeMismatch)
}

// refusal returns the error that a reply stands for.
func (c *Client) refusal(reply *http.Response) error {
	seconds, err := strconv.Atoi(reply.Header.Get("Retry-After"))
	comeBack := err == nil && reply.StatusCode == http.StatusTooManyRequests
	if reply.Header.Get(wire.VersionHeader) == "" || reply.Header.Get("Content-Type") != "application/json" {
		err = c.foreignRefusal(reply.StatusCode)
	} else {
		var failure wire.Failure
		if err = c.decode(c.newDecoder(reply.Body), &failure); err == nil {
			err = c.sent(failure.Error)
		}
	}
	if comeBack {
		return &passing{settled(err), time.Duration(seconds) * time.Second}
	}
	return err
}

// sent returns an error of the server's, which passes if it says only that this process is going away.
func (c *Client) sent(e *Error) error {
	switch {
	case e == nil:
		return c.unavailable("it has refused the request, and given no reason")
	case e.Code == framework.ErrorClosed || e.Code == framework.ErrorCanceled:
		return &passing{error: c.unavailable("%s", e.Message)}
	}
	return e
}

// foreignRefusal is for a reply that is not the API's, such as a proxy's. Its body is not shown, since it may repeat the request's headers.
func (c *Client) foreignRefusal(status int) error {
	answer := fmt.Sprintf("the answer was HTTP %d %s, and not from Substorm's API", status, http.StatusText(status))
	sort, known := map[int]error{
		http.StatusUnauthorized: framework.ErrUnauthenticated, http.StatusForbidden: framework.ErrForbidden,
		http.StatusRequestEntityTooLarge: framework.ErrTooLarge, http.StatusTooManyRequests: framework.ErrTooMany,
	}[status]
	switch {
	case known:
		return fmt.Errorf("%s: %w: %s", c.url, sort, answer)
	case status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return &passing{error: c.unavailable("%s", answer)}
	}
	return c.unavailable("%s; check the URL, its scheme and its path", answer)
}

func (c *Client) newDecoder(body io.Reader) *json.Decoder {
	return json.NewDecoder(replyReader{c, body})
}

// decode tells a reply that was cut off, which may pass, from one that makes no sense.
func (c *Client) decode(decoder *json.Decoder, into any) error {
	switch err := decoder.Decode(into); {
	case err == nil, errors.Is(err, framework.ErrServerUnavailable):
		return err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return c.lost(errors.New("its reply was cut off"))
	default:
		return c.unavailable("its reply cannot be read, so it may be of a later version: %v", err)
	}
}

// persist calls try until its error is not one that passes, or has lasted for the Client's patience.
// That begins afresh whenever try reports that it has got through.
func (c *Client) persist(ctx context.Context, try func() (gotThrough bool, _ error)) error {
	const shortest, longest = 50 * time.Millisecond, 2 * time.Second
	var giveUp time.Time
	for pause := shortest; ; pause = min(2*pause, longest) {
		gotThrough, err := try()
		failure, passes := errors.AsType[*passing](err)
		switch {
		case !passes && !errors.Is(err, framework.ErrServerUnavailable):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case !passes:
			return err
		case gotThrough || giveUp.IsZero():
			giveUp, pause = time.Now().Add(c.patience), shortest
		}
		wait := max(failure.wait, pause) + mathrand.N(pause/2)
		if time.Until(giveUp) < wait {
			return failure.error
		}
		if !sleep(ctx, wait) {
			return ctx.Err()
		}
	}
}

// sleep reports false if the context ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// call makes a call whose reply is JSON.
func call[In, Out any](ctx context.Context, c *Client, verb wire.Call[In, Out], name string, in In) (out Out, _ error) {
	r, err := newRequest(verb.Route, name, in)
	if err != nil {
		return out, err
	}
	mayHaveArrived := false
	err = c.persist(ctx, func() (bool, error) {
		reply, err := c.send(ctx, r)
		if err == nil {
			defer func() { _ = reply.Body.Close() }()
			err = c.decode(c.newDecoder(reply.Body), &out)
			finish(reply.Body)
		}
		_, passes := errors.AsType[*passing](err)
		mayHaveArrived = mayHaveArrived || passes
		return false, err
	})
	if verb.Keyed && mayHaveArrived && errors.Is(err, framework.ErrServerUnavailable) {
		err = fmt.Errorf("%w; the change may have been made", err)
	}
	return out, err
}

// finish reads a body to its end, so that its connection can be used again.
func finish(body io.Reader) { _, _ = io.CopyN(io.Discard, body, 512) }

// errorOf is for a call that returns nothing else.
func errorOf(_ wire.Nothing, err error) error { return err }

// download copies a reply to w. It cannot try again once it has written anything, since the file may have changed.
func download[In any](ctx context.Context, c *Client, verb wire.Download[In], name string, in In, w io.Writer) (n int64, _ error) {
	r, err := newRequest(verb.Route, name, in)
	if err != nil {
		return 0, err
	}
	err = c.persist(ctx, func() (bool, error) {
		reply, err := c.send(ctx, r)
		if err != nil {
			return false, err
		}
		defer func() { _ = reply.Body.Close() }()
		if n, err = io.Copy(w, replyReader{c, reply.Body}); n > 0 {
			return false, settled(err)
		}
		return false, err
	})
	return n, err
}

// replyReader tells the errors of a connection from those of a decoder, or of the writer that a reply is copied to.
type replyReader struct {
	client *Client
	body   io.Reader
}

func (r replyReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, r.client.lost(err)
	}
	return n, err
}
