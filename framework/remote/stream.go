package remote

import (
	"cmp"
	"context"
	"io"
	"iter"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
)

// arrival is one item of a stream.
type arrival[Item any] struct {
	item   *Item
	cursor string
	// first is set for the first item of each connection.
	first bool
}

// follow hands a stream's items to take, until the stream ends or take reports false.
// After a break it asks again for the same run, with the last cursor if there has been one.
func follow[In, Item any](ctx context.Context, c *Client, verb wire.Stream[In, Item], name string, in In, take func(arrival[Item]) bool) error {
	r, err := newRequest(verb.Route, name, in)
	if err != nil {
		return err
	}
	resuming := false
	return c.persist(ctx, func() (gotThrough bool, _ error) {
		reply, err := c.send(ctx, r)
		if resuming && framework.ErrorCodeOf(err) == framework.ErrorStoreUnavailable {
			return false, &passing{error: err}
		} else if err != nil {
			return false, err
		}
		defer func() { _ = reply.Body.Close() }()
		r.name, resuming = cmp.Or(reply.Header.Get(wire.RefHeader), r.name), true
		return true, readFrames(c, reply.Body, func(a arrival[Item]) bool {
			if a.cursor != "" {
				r.query.Set("after", a.cursor)
			}
			return ctx.Err() == nil && take(a)
		}, ctx.Err)
	})
}

// readFrames returns what whyLeft does if take reports false.
func readFrames[Item any](c *Client, body io.Reader, take func(arrival[Item]) bool, whyLeft func() error) error {
	var cursors wire.Cursors
	for decoder, first := c.newDecoder(body), true; ; first = false {
		var frame wire.Frame[Item]
		if err := c.decode(decoder, &frame); err != nil {
			return err
		}
		cursor, err := cursors.Next(frame.Shared, frame.Cursor)
		switch {
		case err != nil:
			return c.unavailable("its reply cannot be read: %v", err)
		case frame.Error != nil && frame.Error.Code == framework.ErrorUnauthenticated:
			// The HTTPClient may have fresher credentials by now. If not, the next request is refused.
			return &passing{error: frame.Error}
		case frame.Error != nil:
			return c.sent(frame.Error)
		case frame.End:
			finish(body)
			return nil
		case frame.Item != nil && !take(arrival[Item]{frame.Item, cursor, first}):
			return whyLeft()
		}
	}
}

// sequence makes an iterator of a function that yields values and returns the error that ends them, if any.
func sequence[T any](run func(yield func(T, error) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		reading := true
		err := run(func(value T, err error) bool {
			reading = yield(value, err)
			return reading
		})
		if err != nil && reading {
			var none T
			yield(none, err)
		}
	}
}

// outcome follows a stream that has at most one item, which may come with an error.
func outcome[Item any](ctx context.Context, c *Client, verb wire.Stream[wire.Nothing, Item], name string) (item Item, _ error) {
	err := follow(ctx, c, verb, name, wire.Nothing{}, func(a arrival[Item]) bool {
		item = *a.item
		return true
	})
	switch framework.ErrorCodeOf(err) {
	case "", framework.ErrorFailed, framework.ErrorUpdateStopped, framework.ErrorFinished:
		return item, err
	}
	// An item whose verdict has not come with it must not pass for a result.
	var none Item
	return none, err
}
