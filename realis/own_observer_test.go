package realis_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// requestsOfTwoReads lists the calls to a scheduler, and where the requests to an observer would have gone.
func requestsOfTwoReads(t *testing.T, config realis.Config, host string) (requests []string, err error) {
	config.WrapTransport = func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.HasPrefix(realis.MethodOf(r.Context()), "observer/") {
				requests = append(requests, r.URL.Host)
				return nil, errors.New("held back")
			}
			requests = append(requests, "call")
			return next.RoundTrip(r)
		})
	}
	client := must(realis.New(config))
	defer func() { _ = client.Close() }()
	for range 2 {
		_, err = client.Sandbox(host, "task").Processes(t.Context())
	}
	return requests, err
}

func TestTheEmbeddedSchedulerIsItsOwnObserver(t *testing.T) {
	url := localtest.Start(t, local.Config{}).URL()
	own := strings.TrimPrefix(url, "http://")
	other := localtest.Start(t, local.Config{Simulate: true, InMemory: true}).ClientConfig() // It gives its cluster another name.
	other.ObserverURL = ""

	for _, tc := range []struct {
		config realis.Config
		host   string
		want   []string
	}{
		{realis.Config{Cluster: url}, "127.0.0.1", []string{"call", own, own}},
		{realis.Config{Cluster: url}, "agent", []string{"agent:1338", "agent:1338"}},
		{realis.Config{Cluster: url, ObserverPort: 99}, "127.0.0.1", []string{"127.0.0.1:99", "127.0.0.1:99"}},
		{realis.Config{Cluster: url, ObserverURL: "http://proxy"}, "127.0.0.1", []string{"proxy", "proxy"}},
		{other, "127.0.0.1", []string{"call", "127.0.0.1:1338", "127.0.0.1:1338"}},
	} {
		if got, _ := requestsOfTwoReads(t, tc.config, tc.host); !slices.Equal(got, tc.want) {
			t.Errorf("with %v and the host %s, got %q, want %q", tc.config, tc.host, got, tc.want)
		}
	}

	client := must(realis.New(realis.Config{Cluster: url}))
	defer func() { _ = client.Close() }()
	if got := client.Sandbox("127.0.0.1", "task").URL(); got != url+"/download/task" {
		t.Errorf("a new client gives the sandbox's URL as %s", got)
	}
}

func TestAnObserverIsUnavailableWhileItsSchedulerCannotSayWhereItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refuse := func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") }
		_, err := requestsOfTwoReads(t, realis.Config{Cluster: "scheduler", Dial: refuse}, "127.0.0.1")
		if !errors.Is(err, realis.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want only ErrUnavailable", err)
		}
	})
}
