package realis

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	pkgerrors "github.com/pkg/errors"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// A request is an encoded call, ready to be sent to any scheduler.
type request struct {
	method string
	path   string
	body   []byte // nil for a GET
	rule   rule
	parts  *taskParts // nil for a reply that is read whole

	// accept takes the body of an HTTP 200. It returns nil for success, a
	// *SchedulerError for any other code, and another error for a bad reply.
	// It must keep no part of the body, whose memory is used again.
	accept func(body []byte) error
}

// do makes a call whose reply has no result.
func (c *Client) do(ctx context.Context, method string, args ...argument) error {
	_, err := c.invoke(ctx, method, arguments(args), nil)
	return err
}

// fetch makes a call and extracts its result. A reply without the result is a
// bad reply, never an empty answer.
func fetch[T any](ctx context.Context, c *Client, method string, args arguments, extract func(*aurora.Result_) (T, bool)) (T, error) {
	var result T
	_, err := c.invoke(ctx, method, args, func(r *aurora.Response) bool {
		value, ok := extract(orZero(r.Result_))
		if ok {
			result = value
		}
		return ok
	})
	return result, err
}

// invoke encodes, sends and decodes a call. complete, if not nil, judges an OK response.
func (c *Client) invoke(ctx context.Context, method string, args writable, complete func(*aurora.Response) bool) (*aurora.Response, error) {
	var response *aurora.Response
	req, err := c.thriftRequest(method, args, func(r *aurora.Response) bool {
		response = r
		return complete == nil || complete(r)
	})
	if err != nil {
		return nil, err
	}
	from, err := c.send(ctx, req)
	if err != nil {
		return nil, err
	}
	c.noteScheduler(from, response)
	return response, nil
}

func (c *Client) thriftRequest(method string, args writable, complete func(*aurora.Response) bool) (request, error) {
	body, err := encodeCall(c.config.Protocol, method, args)
	if err != nil {
		return request{}, invalidf("%s: %w", method, err)
	}
	return request{method: method, path: "/api", body: body, rule: rules[method], accept: func(reply []byte) error {
		response, err := decodeReply(method, reply)
		switch {
		case errors.Is(err, errUnknownMethod):
			return &SchedulerError{Method: method, Code: CodeInvalidRequest, Messages: []string{err.Error()}}
		case err != nil:
			return err
		case response.ResponseCode != aurora.ResponseCode_OK:
			return schedulerError(method, response)
		case !complete(response):
			return errors.New("its result is missing or incomplete")
		}
		return nil
	}}, nil
}

func messages(r *aurora.Response) []string {
	return slices.DeleteFunc(convert(r.Details, (*aurora.ResponseDetail).GetMessage), func(m string) bool { return m == "" })
}

func schedulerError(method string, r *aurora.Response) *SchedulerError {
	e := &SchedulerError{Method: method, Code: Code(enumName(r.ResponseCode)), Messages: messages(r)}
	if key := orZero(orZero(r.Result_).StartJobUpdateResult_).Key; key != nil {
		e.ActiveUpdate = new(updateKeyFromThrift(key))
	}
	return e
}

// maxHops bounds the redirects followed from one scheduler.
const maxHops = 5

// A call is the state of one request across its tries.
type call struct {
	client   *Client
	request  request
	attempts int
	inDoubt  bool    // some try of a write may have been applied
	again    bool    // another round is safe, and may fare better
	last     outcome // the failure to report
}

// send delivers a request to the leader by the request's rule, and returns who answered.
func (c *Client) send(ctx context.Context, req request) (endpoint, error) {
	k := &call{client: c, request: req}
	giveUp := time.Now().Add(c.config.RetryFor)
	for round := 0; ; round++ {
		if err := c.stopped(ctx); err != nil {
			return endpoint{}, k.failure(err)
		}
		targets, changed, err := c.leaders.candidates(ctx)
		k.again = true
		if err != nil {
			k.note(outcome{err: err, passing: true})
		} else {
			var o outcome
			if o, k.again = k.round(ctx, targets); o.answered() {
				return o.from, nil
			} else if o.refusal != nil && !k.inDoubt {
				return endpoint{}, pkgerrors.WithStack(o.refusal)
			}
		}
		remaining := time.Until(giveUp)
		if stopped := c.stopped(ctx); stopped != nil || !k.again || remaining <= 0 {
			return endpoint{}, k.failure(stopped)
		}
		delay := min(c.config.Backoff.Delay(round), remaining)
		c.config.Logger.InfoContext(ctx, "retrying a call", "method", req.method, "delay", delay, "cause", k.last.err.Error())
		_ = c.sleep(ctx, delay, changed) // the next round reports why it was cut short
	}
}

// round tries each target once, following redirects. It returns the outcome that
// ended it, and whether another round is both safe and worth making.
func (k *call) round(ctx context.Context, targets []endpoint) (o outcome, again bool) {
	c := k.client
	var tried []endpoint
	for _, target := range targets {
		for hop := 0; !slices.Contains(tried, target); hop++ {
			if err := c.stopped(ctx); err != nil {
				return outcome{err: err}, again // not the zero outcome, which is an answer
			}
			tried = append(tried, target)
			k.attempts++
			o = c.try(ctx, k.request, target)
			if o.answered() || o.refusal != nil {
				c.leaders.confirm(ctx, target)
				k.last = o
				return o, false
			}
			c.leaders.doubt(target)
			if o.reached && k.request.rule != ruleRead {
				k.inDoubt = true
				if k.request.rule == ruleOnce || !o.passing {
					k.last = o
					return o, false
				}
			}
			k.note(o)
			if o.redirect == (endpoint{}) || hop == maxHops || slices.Contains(tried, o.redirect) {
				again = again || o.passing
				break
			}
			target = o.redirect
		}
		if errors.Is(o.err, statusError(http.StatusInternalServerError)) {
			return o, false // the leader has spoken, and the others would only lead back to it
		}
	}
	return o, again
}

// note keeps the most telling failure: a cancelled try or a redirect to a
// scheduler that has just failed says less than what came before.
func (k *call) note(o outcome) {
	vague := o.redirect != endpoint{} || errors.Is(o.err, context.Canceled) || errors.Is(o.err, context.DeadlineExceeded)
	if k.last.err == nil || !vague {
		k.last = o
	}
}

func (k *call) failure(stopped error) error {
	e := &CallError{
		Method: k.request.method, Attempts: k.attempts, Reply: k.last.reply,
		kind: ErrUnavailable, cause: k.last.err, stopped: stopped, passing: k.again,
	}
	if k.inDoubt {
		e.kind = ErrOutcomeUnknown
	}
	if refusal := k.last.refusal; refusal != nil {
		e.Reply, e.cause = refusal, fmt.Errorf("one try got no reply, and the next got %s", refusal.reason())
	}
	return pkgerrors.WithStack(e)
}
