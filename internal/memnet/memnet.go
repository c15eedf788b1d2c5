// Package memnet stands in for TCP sockets, on which a bubble of testing/synctest cannot wait.
package memnet

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
)

// FirstPort is the port of the first listener that asks for any.
const FirstPort = 8081

// Network connects those who dial with those who listen. The zero value is ready, and safe for concurrent use.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener
}

// Listen takes an IP address with a port. An empty port, or 0, picks one that has never been used.
func (n *Network) Listen(_ context.Context, network, address string) (net.Listener, error) {
	if strings.HasSuffix(address, ":") {
		address += "0"
	}
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if at.Port() == 0 {
		at = netip.AddrPortFrom(at.Addr(), FirstPort)
		for n.listeners[at.String()] != nil {
			at = netip.AddrPortFrom(at.Addr(), at.Port()+1)
		}
	}
	if other := n.listeners[at.String()]; other != nil && other.ctx.Err() == nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: other.address, Err: syscall.EADDRINUSE}
	}
	l := &listener{address: net.TCPAddrFromAddrPort(at), conns: make(chan net.Conn)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	if n.listeners == nil {
		n.listeners = map[string]*listener{}
	}
	n.listeners[at.String()] = l
	return l, nil
}

// Dial connects to the listener that has exactly this address.
func (n *Network) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[address]
	n.mu.Unlock()
	if l != nil {
		client, server := net.Pipe()
		select {
		case l.conns <- server:
			return client, nil
		case <-ctx.Done():
			return nil, &net.OpError{Op: "dial", Net: network, Err: ctx.Err()}
		case <-l.ctx.Done():
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
}

type listener struct {
	address *net.TCPAddr
	conns   chan net.Conn
	ctx     context.Context
	cancel  context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.cancel()
	return nil
}

func (l *listener) Addr() net.Addr { return l.address }
