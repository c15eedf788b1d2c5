package realis

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// An outcome is what one HTTP exchange proves.
type outcome struct {
	from     endpoint
	refusal  *SchedulerError // the scheduler turned the call down
	err      error           // there was no definite answer, and why
	reached  bool            // with err: the request may have been applied, or may yet be
	passing  bool            // with err: the trouble may pass
	redirect endpoint        // with err: where the leader is said to be
	reply    *SchedulerError // with err: an answer that is no refusal
}

func (o outcome) answered() bool { return o.err == nil && o.refusal == nil }

// try sends a request to one scheduler, if that may have it.
func (c *Client) try(ctx context.Context, req request, target endpoint) outcome {
	start := time.Now()
	o := c.admit(ctx, target)
	if o.answered() {
		o = c.exchange(ctx, req, target, true)
	}
	o.from = target
	result := "OK"
	if o.err != nil {
		o.err = fmt.Errorf("%s: %w", target, o.err)
		result = o.err.Error()
	} else if o.refusal != nil {
		result = string(o.refusal.Code)
	}
	c.config.Logger.DebugContext(ctx, "called the scheduler", "method", req.method, "scheduler", target.String(), "took", time.Since(start), "result", result)
	return o
}

const largeBody = 32 << 10

// exchange makes one HTTP request. It goes straight to the transport, since an
// http.Client would follow redirects by rules of its own.
func (c *Client) exchange(ctx context.Context, req request, target endpoint, withCredentials bool) outcome {
	attempt, cancel := context.WithTimeout(ctx, c.config.RequestTimeout)
	defer cancel()
	// A write gets a connection of its own. On one that the scheduler had already
	// closed it would be in doubt, whereas a failure to connect is certain.
	pool := c.pool
	if req.rule != ruleRead && pool != nil {
		pool = pool.Clone()
		defer pool.CloseIdleConnections()
	}
	r, err := c.newRequest(withErrand(c.confide(attempt), req.method, pool), req, target, withCredentials)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = markedError{timeoutError{err.Error()}, ErrAuth} // Authorize has used up our own timeout
	}
	if err != nil {
		return outcome{err: err}
	}
	way, err := c.routeOf(r)
	if err != nil {
		return outcome{err: err}
	}
	// With no GetBody, net/http cannot send the request again behind our back.
	body := &sealableBody{rest: req.body}
	if req.body != nil {
		r.Body, r.ContentLength = body, int64(len(req.body))
	}
	// A standby answers without reading the body, and a large one would meet a
	// closed connection, which proves nothing.
	if len(req.body) > largeBody {
		r.Header.Set("Expect", "100-continue")
	}
	var o outcome
	if response, err := c.transport.RoundTrip(r); err != nil {
		refused := handshakeRefused(err)
		o = outcome{err: err, reached: body.seal() && !refused, passing: !refused}
	} else {
		o = c.judge(req, target, response)
		_ = response.Body.Close()
	}
	// Our own timeout must not pass for the end of the caller's context.
	if errors.Is(o.err, context.DeadlineExceeded) && ctx.Err() == nil {
		o.err = timeoutError{o.err.Error()}
		if attempt.Err() != nil {
			o.err = timeoutError{fmt.Sprintf("no reply within %v", c.config.RequestTimeout)}
		}
	}
	if c.life.Err() != nil {
		c.dropIdleConnections()
	}
	return way.blame(o, target, c.leaders.isCurrent(target))
}

type timeoutError struct{ text string }

func (e timeoutError) Error() string { return e.text }
func (timeoutError) Timeout() bool   { return true }

func (c *Client) newRequest(ctx context.Context, req request, target endpoint, withCredentials bool) (*http.Request, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String()+req.path, nil)
	if err != nil {
		return nil, err
	}
	r.Header.Set("User-Agent", c.config.UserAgent)
	if req.body != nil {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", c.config.Protocol.contentType())
		r.Header.Set("Accept", c.config.Protocol.contentType())
	}
	if withCredentials {
		err = c.authorize(r)
	}
	return r, err
}

func (c *Client) authorize(r *http.Request) error {
	if c.config.Username != "" {
		r.SetBasicAuth(c.config.Username, c.config.Password.value())
	}
	if c.config.Authorize != nil {
		if err := c.config.Authorize(r); err != nil {
			return fmt.Errorf("%w: %w", ErrAuth, err)
		}
	}
	return nil
}

// sealableBody is a request body that can prove that none of it was sent.
type sealableBody struct {
	mu             sync.Mutex
	rest           []byte
	opened, sealed bool
}

func (b *sealableBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sealed {
		return 0, errors.New("the request was given up")
	}
	if len(b.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, b.rest)
	b.rest, b.opened = b.rest[n:], true
	return n, nil
}

func (*sealableBody) Close() error { return nil }

// seal fails all later reads, and reports whether there was an earlier one.
func (b *sealableBody) seal() (opened bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sealed = true
	return b.opened
}

// judge says what an HTTP response proves. Pages are never quoted in errors: a
// proxy's may repeat the request's headers.
func (c *Client) judge(req request, target endpoint, response *http.Response) outcome {
	status := response.StatusCode
	if status == http.StatusOK {
		return c.judgeReply(req, response)
	}
	page, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // what arrived is enough
	refuse := func(code Code, message string) outcome {
		return outcome{refusal: &SchedulerError{Method: req.method, Code: code, HTTPStatus: status, Messages: []string{message}}}
	}
	switch status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		leader, err := redirectTarget(target, req.path, response.Header.Get("Location"))
		if err != nil {
			return outcome{err: err}
		}
		return outcome{err: fmt.Errorf("%w: it redirects to %s", ErrNoLeader, leader), redirect: leader, passing: true}
	case http.StatusUnauthorized:
		wantsKerberos, wanted := response.Header.Get("WWW-Authenticate") == "Negotiate", "credentials"
		if wantsKerberos {
			wanted = "Kerberos credentials"
		}
		o := refuse(CodeAuthFailed, "the "+wanted+" were not accepted")
		if !c.config.hasCredentials() {
			o = refuse(CodeAuthFailed, "it needs "+wanted+", and none are configured")
		}
		o.refusal.WantsKerberos = wantsKerberos
		return o
	case http.StatusForbidden:
		if bytes.Contains(page, []byte(ownerOnly)) {
			return refuse(CodeAuthFailed, "it is an embedded scheduler that "+ownerOnly)
		}
		return refuse(CodeAuthFailed, "access is denied")
	case http.StatusRequestEntityTooLarge:
		return refuse(CodeInvalidRequest, fmt.Sprintf("the request has %d bytes", len(req.body)))
	case http.StatusServiceUnavailable:
		// A proxy also says 503 when it loses a request that it has passed on.
		if bytes.Contains(page, []byte(noLeaderHeading)) {
			return outcome{err: fmt.Errorf("%w (%w)", ErrNoLeader, statusError(status)), passing: true}
		}
		return outcome{err: statusError(status), reached: true, passing: true}
	case http.StatusBadGateway, http.StatusGatewayTimeout, http.StatusRequestTimeout:
		return outcome{err: statusError(status), reached: true, passing: true}
	case http.StatusTooManyRequests:
		return outcome{err: statusError(status), passing: true}
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUnsupportedMediaType,
		http.StatusProxyAuthRequired, http.StatusMisdirectedRequest, http.StatusMovedPermanently:
		return outcome{err: badReplyf("%w; is this the address of an Aurora scheduler?", statusError(status))}
	}
	return outcome{err: badReplyf("%w", statusError(status)), reached: true}
}

// ownerOnly is on the page with which the embedded scheduler turns away another user.
const ownerOnly = "serves only the Unix user who started it"

// noLeaderHeading is on the page that Aurora's leader filter sends before anything looks at the call.
const noLeaderHeading = "No Leader Found"

func (c *Client) judgeReply(req request, response *http.Response) outcome {
	body := spareBuffers.Get().(*bytes.Buffer)
	defer releaseBuffer(body)
	err := readReply(body, req, response, c.config.MaxReplyBytes)
	if err != nil {
		if errors.Is(err, ErrBadReply) {
			return outcome{err: err, reached: true}
		}
		return outcome{err: badReplyf("it was cut short: %w", err), reached: true, passing: true}
	}
	err = req.accept(body.Bytes())
	if err == nil {
		return outcome{}
	}
	answer, ok := errors.AsType[*SchedulerError](err)
	if !ok {
		// Only the text: a decoder's error can quote a great deal, and matches io.EOF.
		return outcome{err: badReplyf("%.300s", strings.ToValidUTF8(err.Error(), "?")), reached: true}
	}
	switch answer.Code {
	case CodeInvalidRequest, CodeAuthFailed, CodeJobUpdating:
		return outcome{refusal: answer}
	case CodeErrorTransient:
		// Thrown only on entering storage that is not ready or has stopped, so nothing was logged.
		return outcome{err: errors.New(answer.reason()), reply: answer, passing: true}
	}
	if metTaskInTheMaking(answer) {
		return outcome{err: fmt.Errorf("a job is being created (%s)", answer.reason()), reply: answer, passing: true}
	}
	if isRefusal(answer) {
		return outcome{refusal: answer}
	}
	return outcome{err: errors.New(answer.reason()), reply: answer, reached: true}
}
