package realis_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/substorm-dev/substorm/realis"
)

// forwardProxy passes every request to a handler, and counts them.
type forwardProxy struct {
	url                   *url.URL
	requests, credentials atomic.Int32
}

func newProxy(t *testing.T, handler http.Handler) *forwardProxy {
	p := &forwardProxy{}
	p.url = must(url.Parse(listenOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.requests.Add(1)
		if r.Header.Get("Authorization") != "" || r.Header.Get("X-Token") != "" {
			p.credentials.Add(1)
		}
		handler.ServeHTTP(w, r)
	}))))
	p.url.User = url.UserPassword("me", "hunter2")
	return p
}

func listenOnLoopback(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func (p *forwardProxy) putInEnvironment(t *testing.T) *forwardProxy {
	before := *realis.EnvironmentProxy
	*realis.EnvironmentProxy = http.ProxyURL(p.url)
	t.Cleanup(func() { *realis.EnvironmentProxy = before })
	return p
}

func (p *forwardProxy) wantNamedIn(t *testing.T, err error) {
	t.Helper()
	wantKind(t, err, realis.ErrUnavailable)
	if text := err.Error(); !strings.Contains(text, "the proxy "+p.url.Host) || strings.Contains(text, "hunter2") {
		t.Errorf("got %v", err)
	}
}

func impatient(t *testing.T, config realis.Config) *realis.Client {
	config.RetryFor = -1
	c := must(realis.New(config))
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

func TestCredentialsPassOverTheEnvironmentsProxy(t *testing.T) {
	for name, config := range map[string]realis.Config{
		"basic":  {Username: "alice", Password: realis.NewSecret("secret")},
		"custom": {Authorize: func(r *http.Request) error { r.Header.Set("X-Token", "secret"); return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := newProxy(t, page(http.StatusForbidden, "")).putInEnvironment(t)
			scheduler := &stub{}
			leader := listenOnLoopback(t, scheduler)
			config.Cluster = listenOnLoopback(t, redirectTo(leader+"/api"))
			config.ObserverURL = config.Cluster
			c := impatient(t, config)
			check(t, c.CreateJob(t.Context(), testJob()))
			_, _ = c.Sandbox("agent", "task").Processes(t.Context()) // only its way matters
			if proxy.requests.Load() != 0 || len(scheduler.received("createJob")) != 1 {
				t.Errorf("the proxy got %d requests, and the scheduler %v", proxy.requests.Load(), scheduler.received())
			}

			gone := httptest.NewServer(scheduler)
			gone.Close()
			config.Cluster = gone.URL
			proxy.wantNamedIn(t, impatient(t, config).CreateJob(t.Context(), testJob()))
		})
	}
}

func TestAProxyThatIsAskedForGetsTheCredentials(t *testing.T) {
	proxy := newProxy(t, &stub{})
	c := impatient(t, realis.Config{
		Cluster: listenOnLoopback(t, noLeader), Username: "alice", Password: realis.NewSecret("secret"), Proxy: http.ProxyURL(proxy.url),
	})
	check(t, c.CreateJob(t.Context(), testJob()))
	if proxy.credentials.Load() != 1 {
		t.Errorf("the proxy saw credentials %d times", proxy.credentials.Load())
	}
}

func TestAProxysRefusalIsNotTheSchedulers(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusBadGateway} {
		proxy := newProxy(t, page(status, "")).putInEnvironment(t)
		address := listenOnLoopback(t, &stub{})
		for _, address := range []string{address, strings.Replace(address, "http:", "https:", 1)} {
			c := impatient(t, realis.Config{Cluster: address, ObserverURL: address})
			proxy.wantNamedIn(t, second(c.Leader(t.Context())))
			proxy.wantNamedIn(t, second(c.Sandbox("agent", "task").Processes(t.Context())))
			proxy.wantNamedIn(t, second(c.Sandbox("agent", "task").ReadFile(t.Context(), "file", 0, 0)))
		}
	}
}

// A gateway before Aurora may deny some calls, which a controller must be able to tell from an outage.
func TestA403FromASchedulerThatHasAnsweredStaysARefusal(t *testing.T) {
	var deny atomic.Bool
	proxy := newProxy(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if deny.Load() {
			page(http.StatusForbidden, "")(w, r)
		} else {
			new(stub).ServeHTTP(w, r)
		}
	})).putInEnvironment(t)
	c := impatient(t, realis.Config{Cluster: listenOnLoopback(t, noLeader)})
	must(c.Leader(t.Context()))
	deny.Store(true)
	err := c.DescheduleCron(t.Context(), testKey)
	wantKind(t, err, errRefused, realis.ErrAuth)
	if !strings.Contains(err.Error(), proxy.url.Host) {
		t.Errorf("got %v", err)
	}
}
