// Package taskapi is the listener through which tasks download their files and pass the barrier.
package taskapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/barrier"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/owner"
	"github.com/substorm-dev/substorm/realis"
)

// address is a host and a port, either of which may be empty.
type address struct{ host, port string }

var hostName = regexp.MustCompile(`^[A-Za-z0-9_][\w.-]*$`)

func parseAdvertise(text string) (address, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), ""
	}
	ip, ipErr := netip.ParseAddr(host)
	_, portErr := strconv.ParseUint(cmp.Or(port, "0"), 10, 16)
	if portErr != nil || ip.IsUnspecified() || ip.Zone() != "" && !hostName.MatchString(ip.Zone()) || ipErr != nil && host != "" && !hostName.MatchString(host) {
		return address{}, fmt.Errorf("the advertised address %q must be a host that agents can reach, or host:port", text)
	}
	return address{host, strings.TrimLeft(port, "0")}, nil
}

// Config is all that a Server touches. Ephemeral, Advertise and Listen are those of framework.Config.
type Config struct {
	Client    *realis.Client
	Store     *store.Store
	Ephemeral bool
	Advertise string
	Listen    func(ctx context.Context, network, address string) (net.Listener, error)
	// Subscribe and Arrive are those of barrier.Server.
	Subscribe    func(uids ...string) (news <-chan struct{}, unsubscribe func())
	Arrive       func(key, uid, taskID string) bool
	PollInterval time.Duration
	Logger       *slog.Logger
}

// Server answers tasks. Frameworks share one listener, except that one adopted from an earlier process gets its old port back.
type Server struct {
	config     Config
	advertised address
	guard      *taskGuard

	mu        sync.Mutex
	listeners []*listener
}

// New returns a Server that does not listen yet.
func New(config Config) (*Server, error) {
	advertised, err := parseAdvertise(config.Advertise)
	if err != nil {
		return nil, err
	}
	return &Server{config: config, advertised: advertised, guard: &taskGuard{client: config.Client, ephemeral: config.Ephemeral}}, nil
}

type listener struct {
	address
	server *http.Server
	users  int
}

// Listen makes this process reachable by tasks, at the previous endpoint if it can, until release is called.
func (s *Server) Listen(ctx context.Context, previous string) (endpoint string, release func(), err error) {
	host := s.advertised.host
	if host == "" {
		if host, err = s.ownHost(ctx); err != nil {
			return "", nil, fmt.Errorf("finding the address at which tasks can reach this controller (give it one to advertise): %w", err)
		}
	}
	if s.hasNoCallers(ctx) {
		return net.JoinHostPort(host, cmp.Or(s.advertised.port, "1")), func() {}, nil
	}
	_, oldPort, _ := net.SplitHostPort(previous)
	l, err := s.open(ctx, address{host, cmp.Or(s.advertised.port, oldPort)})
	if err != nil && s.advertised.port == "" && oldPort != "" {
		l, err = s.open(ctx, address{host, ""})
	}
	if err != nil {
		return "", nil, fmt.Errorf("listening for tasks that download their files or wait at the barrier: %w", err)
	}
	endpoint = net.JoinHostPort(l.host, l.port)
	if previous != "" && previous != endpoint {
		s.config.Logger.WarnContext(ctx, "the controller's address has changed, so tasks that have yet to download their files or pass the barrier will fail", "from", previous, "to", endpoint)
	}
	return endpoint, func() { s.close(l) }, nil
}

// ListenAsReplica answers for the Frameworks of any controller, until release is called. That needs one address that leads to them all.
func (s *Server) ListenAsReplica(ctx context.Context) (release func(), err error) {
	if s.advertised.host == "" || s.advertised.port == "" {
		s.config.Logger.WarnContext(ctx, "no host and port are advertised for all replicas, so a takeover fails the tasks that have yet to download their files or pass the barrier")
		return func() {}, nil
	}
	_, release, err = s.Listen(ctx, "")
	return release, err
}

// hasNoCallers reports whether the scheduler is a simulation in memory. A socket would
// then serve nobody, and would stall the fake time of testing/synctest.
func (s *Server) hasNoCallers(ctx context.Context) bool {
	if s.config.Listen != nil || !IsOnLoopback(s.config.Client) {
		return false
	}
	cluster, _ := ClusterName(ctx, s.config.Client) // Tasks must be served while their scheduler is down.
	return cluster == owner.InMemoryClusterName
}

// ownHost returns this machine's address on the route to the scheduler. It sends nothing to find it.
func (s *Server) ownHost(ctx context.Context) (string, error) {
	leader, err := s.config.Client.Leader(ctx)
	if err != nil {
		return "", err
	}
	u, err := url.Parse(leader)
	if err != nil {
		return "", err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")))
	if err != nil {
		return "", err
	}
	host, _, err := net.SplitHostPort(conn.LocalAddr().String())
	return host, cmp.Or(err, conn.Close())
}

// open returns a listener at an address, where an empty port is any.
func (s *Server) open(ctx context.Context, want address) (*listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.listeners {
		if l.host == want.host && (want.port == "" || want.port == l.port) {
			l.users++
			return l, nil
		}
	}
	bind := s.config.Listen
	if bind == nil {
		bind = new(net.ListenConfig).Listen
	}
	socket, err := bind(ctx, "tcp", net.JoinHostPort(bindHost(want.host), want.port))
	if err != nil {
		return nil, err
	}
	if s.advertised.port == "" { // an advertised one may be forwarded to another
		_, want.port, _ = net.SplitHostPort(socket.Addr().String())
	}
	l := &listener{address: want, users: 1, server: s.newServer()}
	go func() { _ = l.server.Serve(socket) }() // it ends when close closes the server
	s.listeners = append(s.listeners, l)
	return l, nil
}

func (s *Server) newServer() *http.Server {
	connections, mux := barrier.MaxConnections(), http.NewServeMux()
	mux.Handle(FilesPath, FileHandler(s.config.Store.OpenFile, s.framework))
	gate := &barrier.Server{
		Store: s.config.Store, Subscribe: s.config.Subscribe, PollInterval: s.config.PollInterval, Arrive: s.config.Arrive,
		SandboxURL: func(host, taskID string) string { return s.config.Client.Sandbox(host, taskID).URL() },
		// Those who wait leave room for those who may pass.
		MaxHeld: connections * 3 / 4,
	}
	if s.config.Store.IsShared() {
		gate.Post = s.config.Store.PostArrival
	}
	mux.Handle(barrier.Path, gate)
	server := barrier.NewHTTPServer(s.guard.protect(mux), connections)
	server.ConnContext = owner.ConnContext
	server.ErrorLog = slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug)
	return server
}

// bindHost returns the host itself if it is loopback or one of this machine's
// addresses. Anything else may be forwarded to any interface.
func bindHost(host string) string {
	if host == "localhost" {
		return "127.0.0.1"
	}
	ip := net.ParseIP(host)
	if ip.IsLoopback() {
		return host
	}
	own, _ := net.InterfaceAddrs()
	for _, a := range own {
		if network, ok := a.(*net.IPNet); ok && network.IP.Equal(ip) {
			return host
		}
	}
	return ""
}

func (s *Server) close(l *listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.users--; l.users == 0 {
		s.listeners = slices.DeleteFunc(s.listeners, func(other *listener) bool { return other == l })
		_ = l.server.Close() // a request that this cuts short is tried again by its task
	}
}

// framework returns a Framework for the FileHandler. The earlier TaskRoles that tasks still run follow its own.
func (s *Server) framework(ctx context.Context, uid string) (*spec.Framework, error) {
	o, err := s.config.Store.Get(ctx, store.Ref{UID: uid})
	if err != nil {
		return nil, err
	}
	f := o.Framework()
	if f == nil {
		return nil, store.ErrNotFound
	}
	if f.Metadata.Generation == 1 {
		return f, nil
	}
	earlier, err := s.config.Store.Earlier(ctx, uid)
	for _, e := range earlier {
		for _, role := range e.Spec.TaskRoles {
			isThis := func(v spec.TaskVersionCount) bool { return v.Digest == e.Digests[role.Name] }
			if status := f.Status.AttemptStatus.TaskRole(role.Name); status != nil && slices.ContainsFunc(status.TaskVersions, isThis) {
				f.Spec.TaskRoles = append(f.Spec.TaskRoles, role)
			}
		}
	}
	return f, err
}
