package local

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// isLoopback looks at the name alone: what DNS says of a name can change.
func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func listenAddress(listen string) (*net.TCPAddr, error) {
	host, portText, err := net.SplitHostPort(cmp.Or(listen, ":0"))
	if err != nil {
		return nil, badConfig("Listen is %q, and must be host:port, such as 127.0.0.1:8081", listen)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, badConfig("Listen is %q, and its port must be a number up to 65535", listen)
	}
	if host != "" && !isLoopback(host) {
		return nil, badConfig("Listen is %q, and must be a loopback address such as 127.0.0.1, because the scheduler runs commands", listen)
	}
	address := &net.TCPAddr{IP: net.ParseIP(host), Port: int(port)}
	if address.IP == nil {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address, nil
}

func (s *Scheduler) listen(address *net.TCPAddr) (net.Listener, error) {
	if s.memory != nil {
		return s.memory.Listen(s.ctx, "tcp", address.String())
	}
	return net.Listen("tcp", address.String())
}
