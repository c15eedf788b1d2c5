package remote

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
)

// silenceOf returns how long a server may say nothing before the connection is taken for dead.
func (c *Client) silenceOf(route *wire.Route) time.Duration {
	const ofStream = 3 * wire.Heartbeat
	switch {
	case route.Form == wire.Frames:
		return ofStream
	case route == wire.GC.Route: // whose work grows with the store
		return max(c.patience, time.Hour)
	}
	return max(c.patience, ofStream)
}

// silenceError is the cause with which a request's context ends when the Client gives it up.
type silenceError time.Duration

func (e silenceError) Error() string {
	return fmt.Sprintf("it has said nothing for %v", time.Duration(e))
}
func (e silenceError) Unwrap() error { return framework.ErrServerUnavailable }

// do sends a request, and hangs up once no byte of it or of its reply has moved for some time.
func (c *Client) do(out *http.Request, limit time.Duration) (*http.Response, error) {
	ctx, hangUp := context.WithCancelCause(out.Context())
	s := &silence{limit: limit, timer: time.AfterFunc(limit, func() { hangUp(silenceError(limit)) })}
	defer s.timer.Stop()
	if out = out.WithContext(ctx); out.ContentLength > 0 {
		out.Body = requestBody{out.Body, s}
	}
	reply, err := c.http.Do(out)
	if err != nil {
		hangUp(nil)
		return nil, err
	}
	reply.Body = replyBody{reply.Body, s, hangUp}
	return reply, nil
}

type silence struct {
	limit time.Duration
	timer *time.Timer
}

// requestBody begins the wait afresh whenever the server has taken some of it.
type requestBody struct {
	io.ReadCloser
	*silence
}

func (b requestBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	return b.ReadCloser.Read(p)
}

// replyBody runs the timer only while it waits for the server, so that a slow reader is not taken for a dead connection.
type replyBody struct {
	io.ReadCloser
	*silence
	hangUp context.CancelCauseFunc
}

func (b replyBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b replyBody) Close() error {
	defer b.hangUp(nil)
	return b.ReadCloser.Close()
}
