package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/substorm-dev/substorm/internal/zkconn"
)

// ZooKeeper is where a scheduler announces itself as Aurora's leader does.
// There is no election, so each scheduler needs a path of its own.
type ZooKeeper struct {
	Servers []string      // host:port
	Path    string        // default /aurora/scheduler
	Timeout time.Duration // of the session, and of the first announcement; default 15 s
}

// announcer keeps a lock node, and a member node that names the leader.
type announcer struct {
	conn *zk.Conn
	path string
	host string
}

type zkLogger struct{ *slog.Logger }

func (l zkLogger) Printf(format string, args ...any) {
	l.Debug("ZooKeeper", "message", fmt.Sprintf(format, args...))
}

// announce returns once clients can find the scheduler, and keeps it so until Close.
func (s *Scheduler) announce() error {
	config := s.config.ZooKeeper
	if len(config.Servers) == 0 {
		return nil
	}
	config.Timeout = cmp.Or(config.Timeout, 15*time.Second)
	config.Path = path.Clean("/" + cmp.Or(config.Path, "/aurora/scheduler"))
	outcomes, refusals := make(chan error, 1), make(chan error, 1)
	s.background.Go(func() {
		for s.ctx.Err() == nil {
			s.announceInSession(config, offerTo(outcomes), offerTo(refusals))
			select {
			case <-time.After(announceRetry):
			case <-s.ctx.Done():
			}
		}
	})
	deadline := time.After(config.Timeout)
	for err := errors.New("no answer"); err != nil; {
		select {
		case err = <-outcomes:
		case <-deadline:
			select {
			case err = <-refusals: // It says more than the library does.
			default:
			}
			return fmt.Errorf("announcing in ZooKeeper at %s: %w", strings.Join(config.Servers, ","), err)
		}
	}
	return nil
}

// offerTo returns a function that sends an error if the channel has room.
func offerTo(errs chan<- error) func(error) {
	return func(err error) {
		select {
		case errs <- err:
		default:
		}
	}
}

const announceRetry = 200 * time.Millisecond

// announceInSession returns at Close, or when the session must have expired.
// The library would go on trying to resume it, which a ZooKeeper that has lost
// its data refuses for ever.
func (s *Scheduler) announceInSession(config ZooKeeper, outcome, refused func(error)) {
	dial := func(network, address string, timeout time.Duration) (net.Conn, error) {
		socket, err := net.DialTimeout(network, address, timeout)
		if err != nil {
			return nil, err
		}
		return zkconn.Guard(socket, refused), nil
	}
	conn, events, err := zk.Connect(config.Servers, config.Timeout, zk.WithLogger(zkLogger{s.logger}), zk.WithDialer(dial))
	if err != nil {
		outcome(err)
		return
	}
	defer conn.Close() // removes the nodes at once
	ctx, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	defer context.AfterFunc(ctx, conn.Close)() // interrupts a request
	expiry := time.AfterFunc(config.Timeout, giveUp)
	defer expiry.Stop()

	a := announcer{conn: conn, path: config.Path, host: s.address.IP.String()}
	for ctx.Err() == nil {
		err := a.publish(s.leaderView(false).leader)
		outcome(err)
		var retry <-chan time.Time
		if err == nil {
			expiry.Stop()
		} else {
			retry = time.After(announceRetry)
		}
		select {
		case <-events:
		case <-s.changed:
		case <-retry:
		case <-ctx.Done():
		}
		if err == nil {
			expiry.Reset(config.Timeout)
		}
	}
}

// publish makes this session's nodes what they should be. It finds them by
// their owner, because a create whose reply was lost may have made one.
func (a *announcer) publish(leader *net.TCPAddr) error {
	if err := a.ensurePath(a.path); err != nil {
		return err
	}
	children, _, err := a.conn.Children(a.path)
	if err != nil {
		return err
	}
	want, locked := memberData(leader), false
	for _, child := range children {
		node := path.Join(a.path, child)
		data, stat, err := a.conn.Get(node)
		switch {
		case err != nil:
			return err
		case stat.EphemeralOwner != a.conn.SessionID():
		case !strings.HasPrefix(child, "member_"):
			locked = true
		case string(data) == string(want):
			want = nil
		default:
			if err := a.conn.Delete(node, stat.Version); err != nil {
				return err
			}
		}
	}
	if !locked {
		if _, err := a.conn.CreateProtectedEphemeralSequential(path.Join(a.path, "lock-"), []byte(a.host), zk.WorldACL(zk.PermAll)); err != nil {
			return err
		}
	}
	if want != nil {
		_, err = a.conn.Create(path.Join(a.path, "member_"), want, zk.FlagEphemeralSequential, zk.WorldACL(zk.PermAll))
	}
	return err
}

func (a *announcer) ensurePath(node string) error {
	if exists, _, err := a.conn.Exists(node); exists || err != nil {
		return err
	}
	if err := a.ensurePath(path.Dir(node)); err != nil {
		return err
	}
	_, err := a.conn.Create(node, nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll))
	return err
}

func memberData(leader *net.TCPAddr) []byte {
	if leader == nil {
		return nil
	}
	return fmt.Appendf(nil, `{"serviceEndpoint":{"host":%[1]q,"port":%[2]d},"additionalEndpoints":{"http":{"host":%[1]q,"port":%[2]d}},"status":"ALIVE"}`,
		leader.IP, leader.Port)
}
