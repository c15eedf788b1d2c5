package realis

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/substorm-dev/substorm/internal/zkconn"
)

// withZooKeeper calls use on a session with the first host that grants one. The
// context that use gets ends when that session is interrupted.
func withZooKeeper(ctx context.Context, config Config, hosts []string, use func(context.Context, *zk.Conn) error) error {
	var err error
	for _, i := range rand.Perm(len(hosts)) {
		var granted bool
		if granted, err = zkSession(ctx, config, hosts[i], use); err == nil {
			return nil
		}
		err = fmt.Errorf("ZooKeeper at %s: %w", hosts[i], err)
		if granted || ctx.Err() != nil {
			break
		}
	}
	return err
}

func zkSession(ctx context.Context, config Config, host string, use func(context.Context, *zk.Conn) error) (granted bool, err error) {
	socket, err := config.dial(ctx, "tcp", host)
	if err != nil {
		return false, err
	}
	defer func() { _ = socket.Close() }()
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)

	// The library gets this one connection and cannot make another.
	sockets, ready := make(chan net.Conn, 1), make(chan struct{}, 1)
	sockets <- zkconn.Guard(socket, interrupt)
	close(sockets)
	conn, _, err := zk.Connect([]string{host}, config.ZooKeeperTimeout,
		zk.WithHostProvider(&oneHost{host: host}), zk.WithLogger(zkLogger{ctx, config.Logger}), zk.WithMaxBufferSize(zkconn.MaxReply),
		zk.WithDialer(func(string, string, time.Duration) (net.Conn, error) {
			if s, ok := <-sockets; ok {
				return s, nil
			}
			return nil, net.ErrClosed
		}),
		zk.WithEventCallback(func(e zk.Event) {
			switch {
			case e.Type != zk.EventSession:
			case e.State == zk.StateHasSession:
				ready <- struct{}{}
			case e.State == zk.StateDisconnected || e.State == zk.StateExpired:
				interrupt(errors.New("the connection was lost"))
			}
		}))
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)() // which fails any request in progress

	select {
	case <-ready:
		if err = use(ctx, conn); err != nil {
			err = cmp.Or(context.Cause(ctx), err) // The library says only that the connection has closed.
		}
		return true, err
	case <-time.After(config.ConnectTimeout):
		err = fmt.Errorf("no answer within %v, so it is stuck or the port is not ZooKeeper's", config.ConnectTimeout)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	_ = socket.Close()
	return false, err
}

// oneHost replaces the library's provider, which resolves names itself, once.
type oneHost struct {
	host string
	used bool
}

func (*oneHost) Init([]string) error { return nil }
func (*oneHost) Connected()          {}
func (*oneHost) Len() int            { return 1 }

func (h *oneHost) Next() (server string, retryStart bool) {
	retryStart, h.used = h.used, true
	return h.host, retryStart
}

type zkLogger struct {
	ctx context.Context
	log *slog.Logger
}

func (l zkLogger) Printf(format string, args ...any) {
	l.log.DebugContext(l.ctx, "ZooKeeper client", "message", fmt.Sprintf(format, args...))
}

// The kinds of node, each with its sequence number. Only a leader that can serve
// has a member node; every scheduler has a lock node.
var (
	memberNode = regexp.MustCompile(`^member_(\d{10})$`)
	lockNode   = regexp.MustCompile(`-lock-(\d{10})$`)
	masterNode = regexp.MustCompile(`^json\.info_(\d{10})$`)
)

// readNodes returns the data of the children of one kind, oldest first.
func readNodes(conn *zk.Conn, parent string, children []string, kind *regexp.Regexp) ([][]byte, error) {
	names := slices.DeleteFunc(slices.Clone(children), func(name string) bool { return !kind.MatchString(name) })
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Compare(kind.FindStringSubmatch(a)[1], kind.FindStringSubmatch(b)[1])
	})
	var nodes [][]byte
	for _, name := range names {
		data, _, err := conn.Get(path.Join(parent, name))
		if errors.Is(err, zk.ErrNoNode) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("reading %s: %w", path.Join(parent, name), err)
		}
		nodes = append(nodes, data)
	}
	return nodes, nil
}

// readLeader returns the newest usable member: an older one has not expired yet.
func readLeader(conn *zk.Conn, parent string, children []string) (endpoint, error) {
	members, err := readNodes(conn, parent, children, memberNode)
	if err != nil {
		return endpoint{}, err
	}
	err = fmt.Errorf("ZooKeeper has no member under %s", parent)
	for _, data := range slices.Backward(members) {
		leader, parseErr := parseMember(data)
		if parseErr == nil {
			return leader, nil
		}
		err = fmt.Errorf("the member under %s is unusable: %w", parent, parseErr)
	}
	return endpoint{}, fmt.Errorf("%w: %w", ErrNoLeader, err)
}

func parseMember(data []byte) (endpoint, error) {
	type hostPort struct {
		Host string
		Port int
	}
	var member struct {
		ServiceEndpoint     hostPort
		AdditionalEndpoints map[string]hostPort
		Status              string
	}
	if err := json.Unmarshal(data, &member); err != nil {
		return endpoint{}, err
	}
	if member.Status != "" && member.Status != "ALIVE" {
		return endpoint{}, fmt.Errorf("its status is %.20q", member.Status)
	}
	scheme, at := "http", member.ServiceEndpoint
	for _, name := range []string{"http", "https"} {
		if named, ok := member.AdditionalEndpoints[name]; ok {
			scheme, at = name, named
		}
	}
	joined, err := joinHostPort(at.Host, at.Port)
	return endpoint{scheme: scheme, hostPort: joined}, err
}

// lookUp reads the children of one kind in a session of its own.
func (c *Client) lookUp(ctx context.Context, parent string, kind *regexp.Regexp) ([][]byte, error) {
	if c.address.zkHosts == nil {
		return nil, invalidf("cluster %s is not found through ZooKeeper", c.address)
	}
	var nodes [][]byte
	err := c.stopped(ctx)
	if err == nil {
		err = withZooKeeper(ctx, c.config, c.address.zkHosts, func(_ context.Context, conn *zk.Conn) error {
			children, _, err := conn.Children(parent)
			if err == nil {
				nodes, err = readNodes(conn, parent, children, kind)
			}
			return err
		})
	}
	if errors.Is(err, zk.ErrNoNode) {
		return nil, notFoundf("ZooKeeper has no node %s", parent)
	} else if err != nil {
		return nil, mark(ErrUnavailable, errors.Join(err, ctx.Err()))
	}
	return nodes, nil
}

// Schedulers returns the host of each scheduler that ZooKeeper knows, standbys
// included, in the order in which they lead. It needs a ZooKeeper address.
func (c *Client) Schedulers(ctx context.Context) ([]string, error) {
	nodes, err := c.lookUp(ctx, c.address.zkPath, lockNode)
	return convert(nodes, func(data []byte) string { return string(data) }), err
}

// MesosMasters returns host:port of each Mesos master, the leader first, or
// [ErrNotFound] if there is none. It looks in the cluster's ZooKeeper under
// zkPath, which is /mesos if empty.
func (c *Client) MesosMasters(ctx context.Context, zkPath string) ([]string, error) {
	zkPath = path.Clean("/" + cmp.Or(strings.Trim(zkPath, "/"), "mesos"))
	nodes, err := c.lookUp(ctx, zkPath, masterNode)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, notFoundf("ZooKeeper has no Mesos master under %s", zkPath)
	}
	masters := make([]string, len(nodes))
	for i, data := range nodes {
		var info struct {
			Hostname string
			Port     int
			Address  struct {
				Hostname, IP string
				Port         int
			}
		}
		if err = json.Unmarshal(data, &info); err == nil {
			masters[i], err = joinHostPort(cmp.Or(info.Address.Hostname, info.Hostname, info.Address.IP), cmp.Or(info.Address.Port, info.Port))
		}
		if err != nil {
			return nil, mark(ErrUnavailable, badReplyf("a Mesos master under %s: %w", zkPath, err))
		}
	}
	return masters, nil
}
