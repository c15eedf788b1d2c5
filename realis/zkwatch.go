package realis

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
)

// zkWatch follows the leader's announcement in ZooKeeper, from the first call until Close.
type zkWatch struct {
	config  Config
	address address

	begin sync.Once
	stop  context.CancelFunc
	life  context.Context
	done  chan struct{}
	first chan struct{} // closed once there is a view

	mu   sync.Mutex
	view zkView
}

// A zkView is what ZooKeeper last said: a leader, or why there is none.
type zkView struct {
	leader  endpoint
	err     error
	changed chan struct{} // closed when the view is replaced
}

func newZKWatch(config Config, addr address) *zkWatch {
	w := &zkWatch{config: config, address: addr, done: make(chan struct{}), first: make(chan struct{})}
	w.life, w.stop = context.WithCancel(context.Background())
	w.view = zkView{err: fmt.Errorf("ZooKeeper at %s has not answered", addr), changed: w.first}
	return w
}

func (w *zkWatch) leader(ctx context.Context) (zkView, error) {
	w.begin.Do(func() { go w.run() })
	select {
	case <-w.first:
	case <-ctx.Done():
	case <-w.life.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.view, w.view.err
}

func (w *zkWatch) close() {
	w.stop()
	w.begin.Do(func() { close(w.done) })
	<-w.done
}

func (w *zkWatch) publish(leader endpoint, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// While ZooKeeper is out of reach, the last leader is the best guess.
	if err != nil && !errors.Is(err, ErrNoLeader) && w.view.err == nil {
		return
	}
	old := w.view.changed
	w.view = zkView{leader, err, make(chan struct{})}
	close(old)
}

// run opens a new session after any trouble. We own no nodes, so that loses
// nothing, and an ensemble restored from older data would refuse the old session for ever.
func (w *zkWatch) run() {
	defer close(w.done)
	for failures := 0; ; failures++ {
		start := time.Now()
		err := withZooKeeper(w.life, w.config, w.address.zkHosts, w.follow)
		if w.life.Err() != nil {
			return
		}
		w.config.Logger.InfoContext(w.life, "lost touch with ZooKeeper", "cause", err.Error())
		w.publish(endpoint{}, err)
		if time.Since(start) > w.config.ConnectTimeout+w.config.ZooKeeperTimeout {
			failures = 0
		}
		select {
		case <-time.After(w.config.Backoff.Delay(failures)):
		case <-w.life.Done():
			return
		}
	}
}

// follow publishes the leader at each change, until the session fails.
func (w *zkWatch) follow(ctx context.Context, conn *zk.Conn) error {
	path := w.address.zkPath
	for {
		children, _, event, err := conn.ChildrenW(path)
		if errors.Is(err, zk.ErrNoNode) {
			var exists bool
			if exists, _, event, err = conn.ExistsW(path); exists {
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", path, err)
		}
		leader, err := readLeader(conn, path, children)
		if err != nil && !errors.Is(err, ErrNoLeader) {
			return err
		}
		w.publish(leader, err)
		select {
		case <-event:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
