// Package owner tells whether a file or a TCP connection was made by the Unix user who runs this process.
// It asks the system who holds a connection's other end, so a client needs no credentials.
package owner

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"sync/atomic"

	"github.com/substorm-dev/substorm/internal/embedded"
)

// ClusterName is what an embedded scheduler of this user's calls its cluster in each
// reply. It tells a controller that the tasks run as this user too.
func ClusterName() string { return embedded.ClusterPrefix + strconv.Itoa(os.Geteuid()) }

// InMemoryClusterName is the name of one that has neither sockets nor processes, so that no task of its will ever connect.
const InMemoryClusterName = "local-in-memory"

// ErrNoSocket means that a connection is no plain TCP socket, and so has no user.
var ErrNoSocket = errors.New("the connection is not a TCP socket")

// connection is one that a server has accepted.
type connection struct {
	conn  net.Conn
	owned atomic.Bool
}

type connectionKey struct{}

// ConnContext must be the ConnContext of a server whose requests are given to [Sent].
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{conn: conn})
}

// Sent reports whether a request came from a program of this process's user. On Linux root counts too,
// and so do the user's subordinate ids, under which rootless containers run. A peer that
// is on another machine, or has already closed its socket, is nobody's.
func Sent(r *http.Request) (bool, error) {
	c := r.Context().Value(connectionKey{}).(*connection)
	if c.owned.Load() {
		return true, nil
	}
	tcp, isTCP := c.conn.(*net.TCPConn)
	if !isTCP {
		return false, ErrNoSocket
	}
	owned, err := holdsOtherEnd(r.Context(), tcp)
	c.owned.Store(owned)
	return owned, err
}

// ends returns a connection's two addresses, with IPv4 ones in their own form.
func ends(conn *net.TCPConn) (peer, own netip.AddrPort) {
	plain := func(address net.Addr) netip.AddrPort {
		a := address.(*net.TCPAddr).AddrPort()
		return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
	}
	return plain(conn.RemoteAddr()), plain(conn.LocalAddr())
}
