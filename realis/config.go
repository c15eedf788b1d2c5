package realis

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Protocol is a Thrift encoding.
type Protocol string

// The encodings that Aurora speaks. Binary costs a tenth of the CPU.
const (
	ProtocolBinary Protocol = "binary"
	ProtocolJSON   Protocol = "json"
)

// Config says where a cluster is and how to talk to it. Only Cluster or Entry
// is needed. A Config prints, logs and marshals as a summary without credentials.
type Config struct {
	// Cluster is a scheduler's URL, several separated by commas, or
	// zk://host1,host2/path.
	//
	// A URL without a scheme is http. One without a port has 8081 if it is
	// http and 443 if it is https. Its path is a proxy's prefix, to which /api
	// is added unless it already ends so. An IPv6 address goes in brackets.
	// ZooKeeper's port defaults to 2181 and its path to /aurora/scheduler.
	Cluster string

	// Entry, in place of Cluster, is an entry of clusters.json. See [LoadClusters].
	Entry *ClusterEntry

	// Username and Password are for HTTP basic authentication.
	Username string
	Password Secret

	// Authorize, in place of Username, adds the headers of another scheme, such
	// as a bearer token, or Kerberos with package realis/kerberos. It is called before each
	// request that may carry credentials, possibly from several goroutines at once. If it fails,
	// the request is not sent, and the call fails with [ErrUnavailable] and [ErrAuth].
	Authorize func(*http.Request) error

	// TrustListedOnly refuses a redirect to any scheduler that neither Cluster
	// nor ZooKeeper names. By default the client follows such a redirect, and
	// sends credentials there once the target has answered as a leading Aurora
	// scheduler to a request without them.
	TrustListedOnly bool

	// TLS holds the certificates for https.
	TLS TLS

	// Protocol defaults to [ProtocolBinary].
	Protocol Protocol

	// DisableCompression stops asking for gzip, which makes a status reply ten
	// times smaller and costs the scheduler about twice the CPU.
	DisableCompression bool

	// UserAgent defaults to "substorm-realis".
	UserAgent string

	// ConnectTimeout bounds a connection attempt, and the wait for ZooKeeper's
	// first answer. The default is 5 s.
	ConnectTimeout time.Duration

	// RequestTimeout bounds one request with its reply. The default is 1 minute,
	// since a write queues behind every other and one that times out is in doubt.
	RequestTimeout time.Duration

	// RetryFor is how long a call goes on trying where that is safe. The default,
	// 1 minute, outlasts a failover. If negative, each scheduler gets one try.
	RetryFor time.Duration

	// Backoff paces the tries.
	Backoff Backoff

	// PollInterval paces the Wait methods and FollowLog. The default is 1 s.
	PollInterval time.Duration

	// ZooKeeperTimeout is the session timeout. The default is 10 s.
	ZooKeeperTimeout time.Duration

	// MaxReplyBytes bounds a reply after decompression. The default is 256 MiB,
	// about 250,000 tasks without their executor data.
	MaxReplyBytes int64

	// ObserverPort is the port of the Thermos observer on each agent. The default is 1338,
	// or the embedded scheduler's own. To tell which, a client that has had no reply yet
	// asks the scheduler before it reads a sandbox on 127.0.0.1.
	ObserverPort int

	// ObserverURL, in place of ObserverPort, is the base URL of the observers,
	// in which {host} stands for the task's host. An observer gets credentials
	// only if it has the scheme, host and port of a URL in Cluster.
	ObserverURL string

	// Proxy, if set, chooses the proxy of each request, as it does in [http.Transport].
	// The default is the environment's HTTP_PROXY or HTTPS_PROXY, or none with Dial. But the default
	// never shows a proxy the credentials: over plain http they go straight to the scheduler.
	Proxy func(*http.Request) (*url.URL, error)

	// Dial, if set, makes every connection: to schedulers, observers and ZooKeeper.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Transport, if set, carries every HTTP request, and TLS must be empty. It
	// must not send a request twice or follow redirects. The client takes a
	// request whose body was never read as not sent.
	Transport http.RoundTripper

	// WrapTransport, if set, is called once, with the transport that the other settings make. Every
	// HTTP request goes through what it returns, with the values of the call's context and with [MethodOf].
	// It must pass that context on, and like Transport must not send a request twice or follow redirects.
	WrapTransport func(http.RoundTripper) http.RoundTripper

	// Logger gets retries and leader changes at level Info, and each request at
	// level Debug, with the call's context. The default discards them.
	Logger *slog.Logger
}

// Backoff is an exponentially growing pause with jitter.
type Backoff struct {
	Initial time.Duration // the first pause; default 100 ms
	Max     time.Duration // the longest pause; default 2 s, or Initial if that is longer
	Factor  float64       // growth from one pause to the next, at least 1; default 2
	Jitter  float64       // the share of a pause that may be cut at random, up to 1; default 0.2, none if negative
}

// Delay returns the pause before retry n, counting from 0.
func (b Backoff) Delay(n int) time.Duration {
	initial := cmp.Or(b.Initial, 100*time.Millisecond)
	longest := cmp.Or(b.Max, max(initial, 2*time.Second))
	delay := longest
	if grown := float64(initial) * math.Pow(cmp.Or(b.Factor, 2), float64(n)); grown < float64(longest) {
		delay = time.Duration(grown)
	}
	return delay - time.Duration(float64(delay)*max(cmp.Or(b.Jitter, 0.2), 0)*rand.Float64())
}

func (c Config) withDefaults() Config {
	c.Protocol = cmp.Or(c.Protocol, ProtocolBinary)
	c.UserAgent = cmp.Or(c.UserAgent, "substorm-realis")
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, 5*time.Second)
	c.RequestTimeout = cmp.Or(c.RequestTimeout, time.Minute)
	c.RetryFor = cmp.Or(c.RetryFor, time.Minute)
	c.PollInterval = cmp.Or(c.PollInterval, time.Second)
	c.ZooKeeperTimeout = cmp.Or(c.ZooKeeperTimeout, 10*time.Second)
	c.MaxReplyBytes = cmp.Or(c.MaxReplyBytes, 256<<20)
	c.ObserverPort = cmp.Or(c.ObserverPort, 1338)
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return c
}

func (c Config) validate() error {
	for _, d := range []struct {
		name  string
		value time.Duration
	}{
		{"ConnectTimeout", c.ConnectTimeout}, {"RequestTimeout", c.RequestTimeout},
		{"PollInterval", c.PollInterval}, {"ZooKeeperTimeout", c.ZooKeeperTimeout},
		{"Backoff.Initial", c.Backoff.Initial}, {"Backoff.Max", c.Backoff.Max},
	} {
		if d.value < 0 {
			return invalidf("%s is %v; it must not be negative", d.name, d.value)
		}
	}
	switch {
	case c.Cluster != "" && c.Entry != nil:
		return invalidf("set Cluster or Entry, not both")
	case c.Protocol != ProtocolBinary && c.Protocol != ProtocolJSON:
		return invalidf("the protocol is %q; it must be %q or %q", c.Protocol, ProtocolBinary, ProtocolJSON)
	case c.Username == "" && c.Password.value() != "":
		return invalidf("there is a password but no user name")
	case strings.Contains(c.Username, ":"):
		return invalidf("the user name has a colon, which basic authentication cannot carry")
	case c.Username != "" && c.Authorize != nil:
		return invalidf("set Username or Authorize, not both")
	case c.Transport != nil && c.TLS != TLS{}:
		return invalidf("TLS has no effect on a Transport of your own; configure that instead")
	case c.Transport != nil && c.Proxy != nil:
		return invalidf("Proxy has no effect on a Transport of your own; configure that instead")
	case c.Backoff.Factor != 0 && !(c.Backoff.Factor >= 1):
		return invalidf("Backoff.Factor is %v; it must be at least 1", c.Backoff.Factor)
	case !(c.Backoff.Jitter <= 1):
		return invalidf("Backoff.Jitter is %v; it must be at most 1", c.Backoff.Jitter)
	case c.MaxReplyBytes < 0 || c.MaxReplyBytes > math.MaxInt32:
		return invalidf("MaxReplyBytes is %d; it must be from 1 to %d", c.MaxReplyBytes, math.MaxInt32)
	case c.ObserverPort < 0 || c.ObserverPort > math.MaxUint16:
		return invalidf("the observer port is %d; it must be from 1 to 65535", c.ObserverPort)
	}
	return nil
}

func (c Config) hasCredentials() bool { return c.Username != "" || c.Authorize != nil }

// configSummary is all that is ever shown of a Config.
type configSummary struct {
	Cluster  string   `json:"cluster"`
	Auth     string   `json:"auth"`
	TLS      bool     `json:"tls"`
	Protocol Protocol `json:"protocol"`
}

func (c Config) summary() configSummary {
	s := configSummary{Cluster: "(invalid)", Auth: "none", TLS: c.TLS != TLS{}, Protocol: cmp.Or(c.Protocol, ProtocolBinary)}
	// An address that does not parse may have a password in it.
	if addr, err := c.address(); err == nil {
		s.Cluster = addr.String()
	}
	if c.Username != "" {
		s.Auth = "basic"
	} else if c.Authorize != nil {
		s.Auth = "custom"
	}
	return s
}

// Format prints the summary, whatever the verb.
func (c Config) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "realis.Config%+v", c.summary()) }

// LogValue logs the summary.
func (c Config) LogValue() slog.Value {
	s := c.summary()
	return slog.GroupValue(slog.String("cluster", s.Cluster), slog.String("auth", s.Auth),
		slog.Bool("tls", s.TLS), slog.String("protocol", string(s.Protocol)))
}

// MarshalJSON writes the summary.
func (c Config) MarshalJSON() ([]byte, error) { return json.Marshal(c.summary()) }
