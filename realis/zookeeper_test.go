package realis_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/zktest"
	"github.com/substorm-dev/substorm/realis"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A registry edits the nodes under one path, as schedulers would.
type registry struct {
	t    *testing.T
	conn *zk.Conn
	path string
}

// set makes the given nodes the only children.
func (r registry) set(nodes map[string]string) {
	r.t.Helper()
	parent := ""
	for part := range strings.SplitSeq(r.path[1:], "/") {
		parent += "/" + part
		if _, err := r.conn.Create(parent, nil, 0, zk.WorldACL(zk.PermAll)); !errors.Is(err, zk.ErrNodeExists) {
			check(r.t, err)
		}
	}
	children, _, err := r.conn.Children(r.path)
	check(r.t, err)
	var ops []any
	for _, name := range children {
		ops = append(ops, &zk.DeleteRequest{Path: path.Join(r.path, name), Version: -1})
	}
	for name, data := range nodes {
		ops = append(ops, &zk.CreateRequest{Path: path.Join(r.path, name), Data: []byte(data), Acl: zk.WorldACL(zk.PermAll)})
	}
	check(r.t, second(r.conn.Multi(ops...)))
}

func member(scheme, host string) string {
	return fmt.Sprintf(`{"serviceEndpoint":{"host":%[2]q,"port":8081},"additionalEndpoints":{%[1]q:{"host":%[2]q,"port":8081},"admin":{"host":"x","port":1}},"status":"ALIVE"}`, scheme, host)
}

// A zkRoute leads to a real ZooKeeper, which it can cut off, and otherwise into a network.
type zkRoute struct {
	server  *zktest.Server
	network *network
	reads   atomic.Int32 // requests other than pings

	mu       sync.Mutex
	silenced bool
	sessions int
}

type routedConn struct {
	net.Conn
	route *zkRoute
}

func (c routedConn) Write(p []byte) (int, error) {
	c.route.mu.Lock()
	defer c.route.mu.Unlock()
	if c.route.silenced {
		return len(p), nil
	}
	if len(p) > 12 {
		c.route.reads.Add(1)
	}
	return c.Conn.Write(p)
}

func (r *zkRoute) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if address != "zk:2181" {
		return r.network.dial(ctx, network, address)
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, r.server.Addr())
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sessions++
	return routedConn{conn, r}, nil
}

func (r *zkRoute) silence(on bool) (sessions int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silenced = on
	return r.sessions
}

func TestZooKeeper(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	server := zktest.Start(t)
	// Every scheduler answers, so that only ZooKeeper's word can move the client.
	setUp := func(t *testing.T, config realis.Config) (*realis.Client, registry, *zkRoute) {
		route := &zkRoute{server: server, network: newNetwork(t)}
		for _, address := range []string{"a:8081", "b:8081", "127.0.0.1:18081", "127.0.0.1:18084"} {
			route.network.serve(address, &stub{})
		}
		r := registry{t, server.Connect(), "/" + t.Name()}
		config.ConnectTimeout = cmp.Or(config.ConnectTimeout, time.Minute)
		config.Cluster, config.Dial, config.Backoff = "zk://dead,zk"+r.path, route.dial, realis.Backoff{Initial: 10 * time.Millisecond, Max: 100 * time.Millisecond}
		return newClient(t, config), r, route
	}
	leads := func(t *testing.T, c *realis.Client, want string) {
		t.Helper()
		eventually(t, want+" leads", func() bool {
			leader, err := c.Leader(t.Context())
			return leader == want || (want == "" && errors.Is(err, realis.ErrNoLeader))
		})
	}

	t.Run("the recorded failovers", func(t *testing.T) {
		c, r, _ := setUp(t, realis.Config{RetryFor: -1})
		leads(t, c, "") // the path does not exist yet
		first, other := "http://127.0.0.1:18081", "http://127.0.0.1:18084"
		for i, want := range []string{first, first, first, "", other, first} {
			nodes := map[string]string{}
			for _, node := range exchanges.ZooKeeper().Dumps[i].Nodes[1:] {
				nodes[path.Base(node.Path)] = node.Data
			}
			r.set(nodes)
			leads(t, c, want)
			if got := must(c.Schedulers(t.Context())); len(got) != []int{1, 2, 2, 1, 1, 1}[i] || got[0] != "127.0.0.1" {
				t.Errorf("at dump %d the schedulers are %q", i, got)
			}
		}
	})

	t.Run("the newest usable member leads", func(t *testing.T) {
		c, r, _ := setUp(t, realis.Config{})
		r.set(map[string]string{
			"member_0000000009": member("http", "a"), "member_0000000010": member("http", "b"),
			"member_0000000011": "garbage", "member_0000000012": strings.Replace(member("http", "a"), "ALIVE", "DEAD", 1),
			"member_0000000013": member("http", "a/b?"), "_c_1-lock-0000000014": member("http", "a"),
		})
		if got := must(c.Leader(t.Context())); got != "http://b:8081" {
			t.Errorf("%s leads", got)
		}
	})

	t.Run("calls do not ask ZooKeeper", func(t *testing.T) {
		c, r, route := setUp(t, realis.Config{ZooKeeperTimeout: time.Minute})
		r.set(map[string]string{"member_0000000001": member("http", "a")})
		must(c.Leader(t.Context()))
		before := route.reads.Load()
		for range 20 {
			check(t, c.CreateJob(t.Context(), testJob()))
		}
		if after := route.reads.Load(); before == 0 || after != before {
			t.Errorf("%d requests became %d", before, after)
		}
	})

	t.Run("a write waits for the next leader", func(t *testing.T) {
		c, r, route := setUp(t, withPassword(realis.Config{}))
		next := &stub{}
		route.network.serve("next:8081", next)
		r.set(map[string]string{"member_0000000001": member("http", "crashed")})
		done := make(chan error, 1)
		go func() { done <- c.CreateJob(t.Context(), testJob()) }()
		eventually(t, "the client has read the old member", func() bool { return route.reads.Load() >= 3 })
		r.set(nil)
		r.set(map[string]string{"member_0000000002": member("http", "next")})
		check(t, <-done)
		if got := describeCalls(next); !slices.Equal(got, []string{"createJob " + aliceHeader}) {
			t.Errorf("the new leader got %q", got)
		}
	})

	t.Run("credentials do not follow it down to http", func(t *testing.T) {
		c, r, _ := setUp(t, withPassword(realis.Config{TLS: realis.TLS{InsecureSkipVerify: true}}))
		r.set(map[string]string{"member_0000000001": member("http", "a")})
		err := c.CreateJob(t.Context(), testJob())
		if wantKind(t, err, realis.ErrUnavailable); !strings.Contains(err.Error(), "plain http") {
			t.Error(err)
		}
	})

	t.Run("an https member", func(t *testing.T) {
		scheduler := httptest.NewTLSServer(&stub{})
		defer scheduler.Close()
		r := registry{t, server.Connect(), "/secure"}
		_, port, _ := net.SplitHostPort(scheduler.Listener.Addr().String())
		r.set(map[string]string{"member_0000000001": strings.ReplaceAll(member("https", "127.0.0.1"), "8081", port)})
		c := newClient(t, realis.Config{Cluster: "zk://" + server.Addr() + r.path, TLS: realis.TLS{InsecureSkipVerify: true}})
		if got := must(c.Leader(t.Context())); got != scheduler.URL {
			t.Errorf("%s leads", got)
		}
	})

	t.Run("Mesos masters", func(t *testing.T) {
		c, r, _ := setUp(t, realis.Config{})
		wantIs(t, second(c.MesosMasters(t.Context(), "")), realis.ErrNotFound)
		r.path = "/mesos"
		r.set(map[string]string{
			"json.info_0000000010": `{"hostname":"m2","port":5050}`, "log_replicas": "",
			"json.info_0000000009": `{"address":{"hostname":"m1","ip":"10.0.0.1","port":5051},"hostname":"m1","ip":16777226,"port":5051}`,
		})
		if got := must(c.MesosMasters(t.Context(), "")); !slices.Equal(got, []string{"m1:5051", "m2:5050"}) {
			t.Errorf("the masters are %q", got)
		}
	})

	t.Run("the session expires", func(t *testing.T) {
		c, r, route := setUp(t, realis.Config{ZooKeeperTimeout: zktest.MinSessionTimeout, ConnectTimeout: time.Second})
		r.set(map[string]string{"member_0000000001": member("http", "a")})
		leads(t, c, "http://a:8081")
		// The server hears nothing on this connection or the next, for well over the session's timeout.
		sessions := route.silence(true)
		eventually(t, "two more connections are tried", func() bool { return route.silence(true) >= sessions+2 })
		r.set(map[string]string{"member_0000000002": member("http", "b")})
		if got := must(c.Leader(t.Context())); got != "http://a:8081" {
			t.Errorf("without ZooKeeper, %s leads", got)
		}
		route.silence(false)
		leads(t, c, "http://b:8081")
		r.set(map[string]string{"member_0000000003": member("http", "a")})
		leads(t, c, "http://a:8081")
	})

	t.Run("ZooKeeper restarts", func(t *testing.T) {
		// A ZooKeeper that is starting may accept a connection and never answer it.
		c, r, _ := setUp(t, realis.Config{ConnectTimeout: 2 * time.Second})
		r.set(map[string]string{"member_0000000001": member("http", "a")})
		leads(t, c, "http://a:8081")
		for _, step := range []struct {
			restart func()
			leader  string
		}{{server.Restart, "b"}, {server.RestartEmpty, "a"}} {
			r.conn.Close()
			server.Stop()
			check(t, c.CreateJob(t.Context(), testJob()))
			step.restart()
			r.conn = server.Connect()
			r.set(map[string]string{"member_0000000002": member("http", step.leader)})
			leads(t, c, "http://"+step.leader+":8081")
		}
	})
}

func TestWithoutZooKeeperTheErrorSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		c := n.client(realis.Config{Cluster: "zk://z"})
		for _, err := range []error{c.CreateJob(t.Context(), testJob()), second(c.Schedulers(t.Context()))} {
			if wantKind(t, err, realis.ErrUnavailable); !strings.Contains(err.Error(), "ZooKeeper at z:2181: dial tcp: connection refused") {
				t.Error(err)
			}
		}
		wantKind(t, second(n.client(realis.Config{}).Schedulers(t.Context())), realis.ErrInvalid)
	})
}
