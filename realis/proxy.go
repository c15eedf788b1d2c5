package realis

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// environmentProxy is a variable for the tests, since net/http reads the environment only once.
var environmentProxy = http.ProxyFromEnvironment

// A route is the way that one request takes. At most one of its proxies is set.
type route struct {
	through *url.URL
	// around is the environment's proxy, if it was passed over because it could have read the credentials.
	around *url.URL
}

func (c *Client) routeOf(r *http.Request) (route, error) {
	switch {
	case c.config.Proxy != nil:
		proxy, err := c.config.Proxy(r)
		return route{through: proxy}, err
	case c.config.Dial != nil || c.config.Transport != nil:
		return route{}, nil
	}
	proxy, err := environmentProxy(r)
	if err != nil {
		// The text would quote the variable, which may hold a password.
		return route{}, fmt.Errorf("the environment's proxy for %s cannot be used", r.URL.Scheme)
	}
	if r.URL.Scheme == "http" && r.Context().Value(confidential{}) != nil {
		return route{around: proxy}, nil
	}
	return route{through: proxy}, nil
}

// confidential is the context key of a request to a host that gets the credentials.
type confidential struct{}

// confide marks the context of a request to such a host, if the client has credentials.
func (c *Client) confide(ctx context.Context) context.Context {
	if !c.config.hasCredentials() {
		return ctx
	}
	return context.WithValue(ctx, confidential{}, true)
}

// proxyOf is the transport's Proxy.
func (c *Client) proxyOf(r *http.Request) (*url.URL, error) {
	way, err := c.routeOf(r)
	return way.through, err
}

// explain adds the proxy, if there is one, to a request's failure. A proxy's URL may hold a password, so only its host is shown.
func (w route) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case w.through != nil:
		return fmt.Errorf("through the proxy %s: %w", w.through.Host, err)
	case w.around != nil:
		return fmt.Errorf("%w (not through the proxy %s, which could read the credentials; use https, or ask for that proxy by name)", err, w.around.Host)
	}
	return err
}

// blame makes an outcome name the proxy. Over plain http a 403 may be the proxy's own, and is
// taken for that unless the scheduler has answered this way before.
func (w route) blame(o outcome, target endpoint, hasAnswered bool) outcome {
	forbidden := o.refusal != nil && o.refusal.HTTPStatus == http.StatusForbidden
	switch {
	case forbidden && w.through != nil && target.scheme == "http" && hasAnswered:
		o.refusal.Messages = []string{"access is denied, perhaps by the proxy " + w.through.Host}
	case forbidden && w.through != nil && target.scheme == "http":
		o = outcome{err: w.explain(statusError(http.StatusForbidden))}
	case w.through != nil || !o.reached && o.redirect == (endpoint{}):
		o.err = w.explain(o.err)
	}
	return o
}
