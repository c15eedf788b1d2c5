package owner

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/strangertest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func listen(t *testing.T, host string) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(host)})
	if err != nil {
		t.Skipf("this machine has no %s: %v", host, err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func accept(t *testing.T, listener *net.TCPListener) *net.TCPConn {
	conn := must(listener.AcceptTCP())
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func connect(t *testing.T, host string) (client, server *net.TCPConn) {
	listener := listen(t, host)
	client = must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))
	t.Cleanup(func() { _ = client.Close() })
	return client, accept(t, listener)
}

// wantOwned tries every way of finding the other end.
func wantOwned(t *testing.T, conn *net.TCPConn, want bool) {
	t.Helper()
	if got := must(holdsOtherEnd(t.Context(), conn)); got != want {
		t.Errorf("owned: %v, want %v", got, want)
	}
	uid, held, err := searchTables(ends(conn))
	if got := held && isOurs(uid); got != want || err != nil {
		t.Errorf("by the tables: %v, %v; want %v", got, err, want)
	}
	if lsof, err := exec.LookPath("lsof"); err == nil {
		if got := must(listedByLsof(t.Context(), lsof, conn)); got != want {
			t.Errorf("by lsof: %v, want %v", got, want)
		}
	}
}

func TestOwnConnectionsAreRecognised(t *testing.T) {
	slow.Test(t)
	for _, host := range []string{"127.0.0.1", "127.0.0.2", "::1"} {
		t.Run(host, func(t *testing.T) {
			client, server := connect(t, host)
			wantOwned(t, server, true)
			must(0, client.CloseWrite())
			wantOwned(t, server, true)
		})
	}
}

// Java connects so.
func TestAnIPv6SocketThatConnectsToIPv4IsRecognised(t *testing.T) {
	listener := listen(t, "127.0.0.1")
	fd, err := syscall.Socket(syscall.AF_INET6, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Skipf("this machine has no IPv6: %v", err)
	}
	defer func() { _ = syscall.Close(fd) }()
	address := listener.Addr().(*net.TCPAddr).AddrPort()
	must(0, syscall.Connect(fd, &syscall.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}))
	wantOwned(t, accept(t, listener), true)
}

// The kernel shows a closed socket as root's.
func TestAPeerThatHasClosedIsNobodys(t *testing.T) {
	client, server := connect(t, "127.0.0.1")
	must(0, client.Close())
	wantOwned(t, server, false)
}

func TestALaterSocketOnThePeersPortIsNotThePeer(t *testing.T) {
	client, server := connect(t, "127.0.0.1")
	from, to := client.LocalAddr().(*net.TCPAddr), client.RemoteAddr().(*net.TCPAddr)
	must(0, client.SetLinger(0))
	must(0, client.Close())
	listener := must(net.ListenTCP("tcp", from))
	wantOwned(t, server, false)
	must(0, listener.Close())

	later := must(net.DialTCP("tcp", from, to))
	defer func() { _ = later.Close() }()
	if must(holdsOtherEnd(t.Context(), server)) {
		t.Error("a connection that was reset is taken for its successor")
	}
}

func TestAnotherUsersConnectionIsNotOwned(t *testing.T) {
	slow.Test(t)
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			listener := listen(t, host)
			stranger := strangertest.Command(t, `exec 3<>"/dev/tcp/$1/$2"; read -r _ <&3`, host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
			must(0, stranger.Start())
			server := accept(t, listener)
			wantOwned(t, server, false)
			must(server.Write([]byte("\n")))
			must(0, stranger.Wait())
			wantOwned(t, server, false)
		})
	}
}

func TestConnectionsAreRecognisedWhileOthersComeAndGo(t *testing.T) {
	slow.Test(t)
	for range 8 {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			listener := listen(t, "127.0.0.1")
			for range 200 {
				client := must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))
				server := must(listener.AcceptTCP())
				if uid, held, err := socketUser(ends(server)); !held || int(uid) != os.Geteuid() {
					t.Errorf("got user %d, %v, %v", uid, held, err)
				}
				_, _, _ = client.SetLinger(0), client.Close(), server.Close()
			}
		})
	}
}

func TestSubordinateIDsBelongToTheirUser(t *testing.T) {
	const table = "anna:50:50\nann:100000:65536\nbob:165536:65536\n1000:300000:10\nann:x:1\nann\n"
	for uid, want := range map[uint32]bool{60: false, 99999: false, 100000: true, 165535: true, 165536: false, 300009: true, 300010: false} {
		if got := isSubordinate(table, uid, "1000", "ann"); got != want {
			t.Errorf("%d: got %v", uid, got)
		}
	}
}
