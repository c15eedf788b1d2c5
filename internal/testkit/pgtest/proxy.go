package pgtest

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy is the network between a client and PostgreSQL.
type Proxy struct {
	// URL is that of the database through the Proxy.
	URL string
	// Requests counts what clients have sent, which is once for each round trip unless that is large.
	Requests atomic.Int64
	// Refuse has it close each new connection. Mute has it drop the replies, though requests still arrive.
	Refuse, Mute atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

// NewProxy listens on loopback for the rest of the test, and adds a delay to each round trip.
func NewProxy(t testing.TB, address string, delay time.Duration) *Proxy {
	t.Helper()
	u, err := url.Parse(address)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	target := u.Host
	u.Host = listener.Addr().String()
	p := &Proxy{URL: u.String()}
	var accepting, relays sync.WaitGroup
	accepting.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := p.dial(client, target)
			if err != nil {
				_ = client.Close()
				continue
			}
			relays.Go(func() { relay(server, client, 0, func() bool { p.Requests.Add(1); return true }) })
			relays.Go(func() { relay(client, server, delay, func() bool { return !p.Mute.Load() }) })
		}
	})
	t.Cleanup(func() {
		must(t, listener.Close())
		accepting.Wait()
		p.Cut()
		relays.Wait()
	})
	return p
}

func (p *Proxy) dial(client net.Conn, target string) (net.Conn, error) {
	if p.Refuse.Load() {
		return nil, net.ErrClosed
	}
	server, err := net.Dial("tcp", target)
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.conns = append(p.conns, client, server)
	}
	return server, err
}

// Cut closes every connection.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}

// relay delays each piece from when it came, so that the delays of a long reply do not add up.
func relay(to, from net.Conn, delay time.Duration, passes func() bool) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 64)
	go func() {
		defer close(pieces)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			if passes() {
				pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
			}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // The other direction ends too.
	}
	_ = to.Close()
}
