package realis

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// Client talks to one Aurora cluster. It is safe for concurrent use, and its
// calls do not wait for one another.
type Client struct {
	config  Config
	address address
	leaders *leaders

	transport http.RoundTripper
	pool      *http.Transport // what that ends in, unless the transport is the user's

	// observerUnset says that the Config names no observer. embeddedObserver is nil until
	// a scheduler has replied, and then has its URL if it is the embedded one.
	observerUnset    bool
	embeddedObserver atomic.Pointer[string]

	life  context.Context // ends at Close
	close context.CancelFunc
}

// New checks the configuration and reads the certificates. It makes no connection.
func New(config Config) (*Client, error) {
	observerUnset := config.ObserverPort == 0 && config.ObserverURL == ""
	config = config.withDefaults()
	config.Entry = clonePointer(config.Entry)
	if err := config.validate(); err != nil {
		return nil, err
	}
	addr, err := config.address()
	if err != nil {
		return nil, err
	}
	if config.Entry != nil {
		if err := config.Entry.checkAuth(config); err != nil {
			return nil, err
		}
	}
	c := &Client{config: config, address: addr, transport: config.Transport, observerUnset: observerUnset}
	if _, err := c.observerURL("localhost"); err != nil {
		return nil, err
	}
	if config.Transport == nil {
		tlsConfig, err := config.TLS.load()
		if err != nil {
			return nil, err
		}
		c.pool = newTransport(config, tlsConfig)
		c.pool.Proxy = c.proxyOf
		c.transport = ownTransport{}
	}
	if config.WrapTransport != nil {
		if c.transport = config.WrapTransport(c.transport); c.transport == nil {
			return nil, invalidf("WrapTransport returned no transport")
		}
	}
	if c.leaders, err = newLeaders(config, addr); err != nil {
		return nil, err
	}
	c.life, c.close = context.WithCancel(context.Background())
	return c, nil
}

func newTransport(config Config, tlsConfig *tls.Config) *http.Transport {
	return &http.Transport{
		DialContext:            config.dialHTTP,
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    config.ConnectTimeout,
		ExpectContinueTimeout:  time.Second,
		DisableCompression:     config.DisableCompression,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        25 * time.Second, // Jetty closes them after 30 by default
		MaxResponseHeaderBytes: 1 << 20,
	}
}

// dialHTTP makes a connection that closes with a reset. An orderly close would hold
// our port for a minute, and each write takes one. Nothing is cut off: we close
// only after a reply, or after giving up on it.
func (c Config) dialHTTP(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.dial(ctx, network, address)
	if tcp, ok := conn.(*net.TCPConn); ok && err == nil {
		_ = tcp.SetLinger(0) // it works without
	}
	return conn, err
}

func (c Config) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.ConnectTimeout)
	defer cancel()
	if c.Dial != nil {
		return c.Dial(ctx, network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// Cluster returns the cluster's address in its normal form. It holds no
// credential, does not change with the leader or with how the address was
// spelled, and is valid as Config.Cluster.
func (c *Client) Cluster() string { return c.address.String() }

// Reconnect forgets the leader and drops idle connections. The client does the
// same by itself after a failure, so this is seldom needed.
func (c *Client) Reconnect() {
	c.leaders.forget()
	c.dropIdleConnections()
}

// Close releases the client's connections. A request already sent runs to its
// end; retries, waits and later calls fail with [ErrClosed]. It returns nil.
func (c *Client) Close() error {
	c.close()
	c.leaders.close()
	c.dropIdleConnections()
	return nil
}

func (c *Client) dropIdleConnections() {
	if c.pool != nil {
		c.pool.CloseIdleConnections()
	}
}

// stopped returns why no further request may be sent, or nil.
func (c *Client) stopped(ctx context.Context) error {
	if c.life.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

// sleep waits for d, or until wake is closed. Then it returns what stopped does.
func (c *Client) sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return c.stopped(ctx)
}
