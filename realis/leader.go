package realis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// leaders knows where the leader may be, and which schedulers are the cluster's own.
type leaders struct {
	listed []endpoint
	watch  *zkWatch // nil without ZooKeeper
	log    *slog.Logger

	mu        sync.Mutex
	current   endpoint // the last to answer, unless it has failed since
	announced endpoint // the last that ZooKeeper named
	own       map[string]bool
	secure    bool // the cluster is known to speak https
}

func newLeaders(config Config, addr address) (*leaders, error) {
	l := &leaders{listed: addr.schedulers, log: config.Logger, own: map[string]bool{}}
	for _, e := range addr.schedulers {
		if e.scheme != addr.schedulers[0].scheme && config.hasCredentials() {
			return nil, invalidf("the cluster has both http and https URLs, so a failover would send the credentials in the clear")
		}
		l.own[e.origin()] = true
		l.secure = e.scheme == "https"
	}
	if config.Cluster != "" && !strings.Contains(config.Cluster, "://") && config.TLS != (TLS{}) && config.hasCredentials() {
		return nil, invalidf("TLS is set, but an address with no scheme means plain http, which would send the credentials in the clear; begin it with https://")
	}
	if addr.zkHosts != nil {
		l.watch, l.secure = newZKWatch(config, addr), config.TLS != TLS{}
	}
	return l, nil
}

// candidates returns the schedulers to try, likeliest first, and a channel that
// is closed when ZooKeeper has news.
func (l *leaders) candidates(ctx context.Context) ([]endpoint, <-chan struct{}, error) {
	targets := l.listed
	var changed <-chan struct{}
	if l.watch != nil {
		view, err := l.watch.leader(ctx)
		if changed = view.changed; err != nil {
			return nil, changed, err
		}
		targets = []endpoint{view.leader}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watch != nil && targets[0] != l.announced {
		l.announced, l.current = targets[0], endpoint{}
		l.own[l.announced.origin()] = true
		l.secure = l.secure || l.announced.scheme == "https"
	}
	if l.current != (endpoint{}) {
		targets = append([]endpoint{l.current}, targets...)
	}
	return targets, changed, nil
}

func (l *leaders) confirm(ctx context.Context, e endpoint) {
	l.mu.Lock()
	changed := l.current != e
	l.current = e
	l.mu.Unlock()
	if changed {
		l.log.InfoContext(ctx, "found the leading scheduler", "scheduler", e.String())
	}
}

// doubt forgets a scheduler that did not answer. If only a redirect vouched for
// it, it must prove itself again: its address may have passed to someone else.
func (l *leaders) doubt(e endpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == e {
		l.current = endpoint{}
	}
	if e != l.announced && !l.isListed(e.origin()) {
		delete(l.own, e.origin())
	}
}

func (l *leaders) isCurrent(e endpoint) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current == e
}

func (l *leaders) isListed(origin string) bool {
	return slices.ContainsFunc(l.listed, func(e endpoint) bool { return e.origin() == origin })
}

func (l *leaders) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = endpoint{}
}

func (l *leaders) standing(e endpoint) (own, downgrade bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.own[e.origin()], l.secure && e.scheme == "http"
}

func (l *leaders) adopt(e endpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.own[e.origin()] = true
}

func (l *leaders) close() {
	if l.watch != nil {
		l.watch.close()
	}
}

// admit decides whether a scheduler may get our requests, with their credentials.
func (c *Client) admit(ctx context.Context, target endpoint) outcome {
	own, downgrade := c.leaders.standing(target)
	switch {
	case downgrade && c.config.hasCredentials():
		return outcome{err: errors.New("it speaks plain http where https is expected, so it gets no credentials")}
	case own:
		return outcome{}
	case c.config.TrustListedOnly:
		return outcome{err: errors.New("a redirect names it, but the cluster's address does not")}
	case !c.config.hasCredentials():
		return outcome{}
	}
	probe, err := c.probe()
	if err != nil {
		return outcome{err: err}
	}
	o := c.exchange(ctx, probe, target, false)
	if o.answered() {
		c.leaders.adopt(target)
		return o
	}
	if o.passing {
		return outcome{err: o.err, passing: true} // and its own redirect is not followed
	}
	if o.refusal != nil {
		o.err = errors.New(httpStatus(o.refusal.HTTPStatus))
	}
	return outcome{err: fmt.Errorf("a redirect names it, but it gets no credentials unless the cluster's address lists it or it answers as Aurora without them: %w", o.err)}
}

// probe returns the cheapest call that only a leader answers, and that needs no credentials.
func (c *Client) probe() (request, error) {
	return c.thriftRequest("getTierConfigs", arguments(nil), func(r *aurora.Response) bool {
		return orZero(r.Result_).GetTierConfigResult_ != nil
	})
}

// redirectTarget reads a standby's redirect, which is the same path on the leader.
func redirectTarget(from endpoint, path, location string) (endpoint, error) {
	u, err := url.Parse(location)
	if err != nil || location == "" {
		return endpoint{}, badReplyf("a redirect without a usable Location")
	}
	scheme := cmp.Or(u.Scheme, from.scheme)
	port, known := map[string]int{"http": 80, "https": 443}[scheme]
	hostPort, err := parseHostPort(cmp.Or(u.Host, from.hostPort), port)
	prefix, samePath := strings.CutSuffix(u.EscapedPath(), path)
	switch {
	case !known || err != nil || u.User != nil || u.RawQuery != "" || !samePath || (prefix != "" && prefix[0] != '/'):
		return endpoint{}, badReplyf("a redirect to %.80q, which is not a scheduler's API", u.Hostname()+u.EscapedPath())
	case from.scheme == "https" && scheme == "http":
		return endpoint{}, fmt.Errorf("it redirects from https down to http://%s, which the client never follows", hostPort)
	}
	return endpoint{scheme, hostPort, prefix}, nil
}

// Leader returns the base URL of the scheduler that leads now, which it proves
// by answering. Like any read, it waits out a failover.
func (c *Client) Leader(ctx context.Context) (string, error) {
	probe, err := c.probe()
	if err != nil {
		return "", err
	}
	leader, err := c.send(ctx, probe)
	if err != nil {
		return "", err
	}
	return leader.String(), nil
}

// JobURL returns the address of a job's page: under the entry's proxy_url if
// there is one, and otherwise on the leader.
func (c *Client) JobURL(ctx context.Context, key JobKey) (string, error) {
	if err := key.Validate(); err != nil {
		return "", err
	}
	base := strings.TrimRight(orZero(c.config.Entry).ProxyURL, "/")
	if base == "" {
		var err error
		if base, err = c.Leader(ctx); err != nil {
			return "", err
		}
	}
	return base + "/scheduler/" + key.String(), nil
}
