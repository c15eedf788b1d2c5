package realis_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/realis"
)

// noting wraps a transport as tracers do: it sends a copy of each request, with a context and a body of its own.
func noting(methods *[]string) func(http.RoundTripper) http.RoundTripper {
	type span struct{}
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			*methods = append(*methods, realis.MethodOf(r.Context()))
			r = r.Clone(context.WithValue(r.Context(), span{}, true))
			if r.Body != nil {
				r.Body = io.NopCloser(r.Body)
			}
			return next.RoundTrip(r)
		})
	}
}

func TestAWrappedTransportLearnsWhatEachRequestIsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var methods []string
		n, ctx := newNetwork(t), t.Context()
		n.serve("a:8081", redirectTo("http://leader:8081/api"))
		n.serve("leader:8081", &stub{})
		n.serve("agent:1338", http.NotFoundHandler())
		c := n.client(withPassword(realis.Config{WrapTransport: noting(&methods)}))
		check(t, c.CreateJob(ctx, testJob()))
		wantIs(t, second(c.Sandbox("agent", "task").Processes(ctx)), realis.ErrUnavailable)
		wantIs(t, second(c.Sandbox("agent", "task").ReadFile(ctx, "out", 0, 0)), realis.ErrNotFound)
		if diff := cmp.Diff([]string{"createJob", "getTierConfigs", "createJob", "observer/processes", "observer/download"}, methods); diff != "" {
			t.Error(diff)
		}
		if method := realis.MethodOf(ctx); method != "" {
			t.Errorf("the caller's own context has the method %q", method)
		}
	})
}

func TestAWrappedTransportKeepsTLSAndTheConnectionOfEachWrite(t *testing.T) {
	server, user := newIdentity(t, t.TempDir()), newIdentity(t, t.TempDir())
	connections := 0
	c := newClient(t, realis.Config{
		Cluster: serveTLS(t, &stub{}, server, user), TLS: realis.TLS{CA: server.certFile, CertFile: user.certFile, KeyFile: user.keyFile},
		WrapTransport: noting(new([]string)),
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			connections++
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	})
	must(c.Tiers(t.Context()))
	check(t, c.CreateJob(t.Context(), testJob()))
	check(t, c.CreateJob(t.Context(), testJob()))
	if connections != 3 {
		t.Errorf("a read and two writes made %d connections", connections)
	}
}

func TestAWrappedTransportStillProvesThatAWriteWasNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newNetwork(t).client(realis.Config{WrapTransport: noting(new([]string)), RetryFor: -1})
		wantKind(t, c.CreateJob(t.Context(), testJob()), realis.ErrUnavailable)
	})
}

func TestAWrapperThatIsOfNoUseIsNamed(t *testing.T) {
	_, err := realis.New(realis.Config{Cluster: "a", WrapTransport: func(http.RoundTripper) http.RoundTripper { return nil }})
	wantIs(t, err, realis.ErrInvalid)
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(t, &stub{}, realis.Config{RetryFor: -1, WrapTransport: func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) { return next.RoundTrip(r.WithContext(t.Context())) })
		}})
		err := c.CreateJob(t.Context(), testJob())
		if wantKind(t, err, realis.ErrUnavailable); !strings.Contains(err.Error(), "WrapTransport") {
			t.Error(err)
		}
	})
}

func TestAnAuthorizeHookThatTimesOutHasSentNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(t, &stub{}, realis.Config{Authorize: func(r *http.Request) error {
			<-r.Context().Done()
			return r.Context().Err()
		}})
		err := c.CreateJob(t.Context(), testJob())
		if wantKind(t, err, realis.ErrUnavailable, realis.ErrAuth); errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the client's own timeout passes for the caller's: %v", err)
		}
	})
}
