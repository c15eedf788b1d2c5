package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/internal/memnet"
	"github.com/substorm-dev/substorm/local/internal/cluster"
	"github.com/substorm-dev/substorm/local/internal/executor"
	"github.com/substorm-dev/substorm/local/internal/observer"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// ErrClosed means that the scheduler has been closed.
var ErrClosed = errors.New("local: the scheduler is closed")

const clusterName = "local"

// Scheduler is a running embedded scheduler. It is safe for concurrent use.
type Scheduler struct {
	config     Config // with its work directory filled in, and without its users
	accounts   []*account
	hasUsers   bool // the accounts are those of Config.Users
	logger     *slog.Logger
	address    *net.TCPAddr
	memory     *memnet.Network // nil unless InMemory
	executor   *executor.Agent // nil with Simulate and no Exec
	observer   http.Handler
	tempDir    string
	serverInfo *aurora.ServerInfo

	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	background sync.WaitGroup
	close      func() error

	mu      sync.Mutex // guards all below
	cluster *cluster.Cluster
	mesos   *mesos
	alarm   *time.Timer // rings at the cluster's next deadline
	ports   machinePorts
	asking  map[string][]openQuestion // by coordinator; the first is being asked
	servers []*http.Server
	conns   map[net.Conn]bool
	faults  callFaults
	leadership
}

// Start starts a scheduler, which is serving when Start returns. The caller must Close it.
func Start(config Config) (*Scheduler, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	if config.OnChange == nil {
		config.OnChange = func() {}
	}
	address, err := listenAddress(config.Listen)
	if err != nil {
		return nil, err
	}
	host := address.IP.String()
	if address.IP.To4() == nil {
		host = "localhost" // tasks join hosts and ports with a colon
	}
	settings, err := config.settings(host)
	if err != nil {
		return nil, err
	}
	accounts, hasUsers := config.accounts(), len(config.Users) > 0
	config.Users = nil
	s := &Scheduler{
		config: config, accounts: accounts, hasUsers: hasUsers, logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		serverInfo: config.serverInfo(),
		asking:     map[string][]openQuestion{}, conns: map[net.Conn]bool{},
		faults:     callFaults{next: map[string][]*callFault{}, counts: map[string]int{}},
		leadership: leadership{changed: make(chan struct{}, 1)},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	s.mesos = &mesos{Scheduler: s, unlaunched: map[string]bool{}, unheard: map[string]aurora.ScheduleStatus{}, shuttingDown: map[string]bool{}}
	s.cluster = cluster.New(settings, s.mesos, time.Now())
	s.alarm = time.AfterFunc(time.Hour, func() { s.do(func() {}) })
	if err := s.open(address); err != nil {
		return nil, errors.Join(fmt.Errorf("local: %w", err), s.Close())
	}
	return s, nil
}

func (s *Scheduler) open(address *net.TCPAddr) error {
	if s.config.InMemory {
		s.memory = new(memnet.Network)
	}
	listener, err := s.listen(address)
	if err != nil {
		return err
	}
	s.address = listener.Addr().(*net.TCPAddr)
	if err := s.openAgents(); err != nil {
		return errors.Join(err, listener.Close())
	}
	s.serve(listener, false)
	return s.announce()
}

func (s *Scheduler) openAgents() (err error) {
	c := &s.config
	hasExecutor := !c.Simulate || c.Exec != nil
	if c.WorkDir == "" && hasExecutor {
		if s.tempDir, err = os.MkdirTemp("", "substorm-local-"); err != nil {
			return err
		}
		c.WorkDir = s.tempDir
	}
	if c.WorkDir != "" {
		if c.WorkDir, err = filepath.Abs(c.WorkDir); err != nil {
			return err
		}
	}
	var ports portPool = &s.ports
	if c.Simulate {
		ports = simulatedPorts{}
	}
	if !hasExecutor {
		s.observer, s.mesos.agents = observer.Simulated(c.WorkDir), simulatedAgents{s, ports}
		return nil
	}
	s.observer, s.mesos.agents = observer.New(c.WorkDir), processAgents{s, ports}
	s.executor, err = executor.New(executor.Config{WorkDir: c.WorkDir, IgnoreImages: c.IgnoreImages || c.Simulate, Exec: c.Exec, Logger: s.logger, Timing: executor.Timing{
		QuotaInterval: c.Timing.QuotaInterval, FetchTimeout: c.Timing.FetchTimeout,
		KillBudget: c.Timing.KillBudget, DiskInterval: c.Timing.DiskInterval, MemoryInterval: c.Timing.MemoryInterval, Second: c.Timing.Second,
	}})
	return err
}

// do runs f under the lock with the cluster's clock at the present, then lets
// the cluster react. It reports false, and does nothing, after Close.
func (s *Scheduler) do(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	now := time.Now()
	s.cluster.Advance(now)
	f()
	s.cluster.Settle()
	s.cluster.Advance(now)
	if deadline, ok := s.cluster.NextDeadline(); ok {
		s.alarm.Reset(time.Until(deadline))
	}
	return true
}

// URL returns the scheduler's address, such as http://127.0.0.1:8081. The API
// is at /api, beside the observer's paths.
func (s *Scheduler) URL() string { return "http://" + s.address.String() }

// ClientConfig returns what a client needs to reach the scheduler and its
// observer, with the credentials of the first user.
func (s *Scheduler) ClientConfig() realis.Config {
	config := realis.Config{
		Cluster:      s.URL(),
		ObserverPort: s.address.Port,
		// Nothing is gained by compressing what never leaves the machine.
		DisableCompression: true,
	}
	if s.config.Simulate {
		config.ObserverPort, config.ObserverURL = 0, s.URL() // simulated hosts have no address
	}
	if s.memory != nil {
		config.Dial = s.memory.Dial
	}
	if len(s.accounts) > 0 {
		config.Username, config.Password = s.accounts[0].name, s.accounts[0].password
	}
	return config
}

// WorkDir returns the absolute path of the directory that holds the tasks'
// directories. It is empty for a simulation that was given none.
func (s *Scheduler) WorkDir() string { return s.config.WorkDir }

// Close stops serving and kills every task without a grace period. It returns
// when their processes are gone. Later calls return the first one's result.
func (s *Scheduler) Close() error { return s.close() }

func (s *Scheduler) shutDown() error {
	s.mu.Lock()
	s.cancel()
	s.alarm.Stop()
	s.mu.Unlock()

	var errs []error
	for _, server := range s.servers {
		errs = append(errs, server.Close())
	}
	if s.executor != nil {
		errs = append(errs, s.executor.Close())
	}
	s.background.Wait()
	s.ports.close()
	if s.tempDir != "" {
		errs = append(errs, removeTree(s.tempDir))
	}
	return errors.Join(errs...)
}

// removeTree is os.RemoveAll for a tree in which tasks may have left read-only directories.
func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what this could not mend
		}
		return nil
	})
	return os.RemoveAll(dir)
}
