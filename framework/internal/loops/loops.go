// Package loops starts and stops all that a controller does in the background: the engine, the
// collector of metrics, the drivers of parents and the listener for tasks. It holds their
// sessions with the store, and has goroutines only while something is driven, served or followed.
package loops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/classifier"
	"github.com/substorm-dev/substorm/framework/internal/collect"
	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/idle"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/taskapi"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

var (
	// ErrClosed means that the controller is closed.
	ErrClosed = engine.ErrClosed
	// ErrNoClient means that the controller has no way to a cluster.
	ErrNoClient = errors.New("this needs a Controller with a Config.Client")
)

// Config has those fields of framework.Config that the loops need, with their defaults filled in.
type Config struct {
	Client    *realis.Client
	Store     *store.Store
	Cluster   string
	Ephemeral bool

	ContainerRuntime spec.ContainerRuntime
	RuntimeEnv       map[string]string
	SharedRoot       string
	Advertise        string
	Listen           func(ctx context.Context, network, address string) (net.Listener, error)
	// Classify is that of engine.Config.
	Classify classifier.Func

	PollInterval, IdleCheckInterval, SchedulerRetention time.Duration
	Pace                                                *idle.Pace
	// Queues must be valid, and never change.
	Queues       *queue.Config
	OnQueueEvent func(spec.QueueEvent)
	Logger       *slog.Logger
}

// Loops is safe for concurrent use.
type Loops struct {
	config Config
	// scheduler identifies an ephemeral scheduler.
	scheduler string
	// finder is nil with an ephemeral scheduler, and finding is full while FindJobs runs.
	finder  *poll.Finder
	finding chan struct{}

	stats   engine.Stats
	queues  atomic.Pointer[queue.Config]
	events  relay
	tasks   *taskapi.Server
	serving atomic.Bool
	probe   probe
	feed    feed

	// Close ends lifetime, and then waits for users.
	lifetime context.Context
	end      context.CancelFunc
	users    sync.WaitGroup

	mu      sync.Mutex
	running *running
}

// running is what lives while something is driven or served.
type running struct {
	users     int
	engine    *engine.Loop
	collector *collect.Collector
	session   *store.Session
	parents   *parents
	// leadership has the latest word from the engine on whether this is the controller that serves the cluster.
	leadership chan bool
	// stopFollowing ends followCommits.
	stopFollowing context.CancelFunc
}

// New makes no request.
func New(config Config) (*Loops, error) {
	l := &Loops{config: config, finding: make(chan struct{}, 1)}
	var err error
	l.tasks, err = taskapi.New(taskapi.Config{
		Client: config.Client, Store: config.Store, Ephemeral: config.Ephemeral, Advertise: config.Advertise, Listen: config.Listen,
		Subscribe: l.Subscribe, Arrive: l.arrive, PollInterval: config.PollInterval, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	l.lifetime, l.end = context.WithCancel(context.Background())
	l.queues.Store(config.Queues)
	l.events.deliver, l.events.logger = config.OnQueueEvent, config.Logger
	l.events.ctx = async.NewCarrier(l.lifetime, l.lifetime)
	switch now := time.Now().Round(0).UTC(); {
	case config.Ephemeral:
		l.scheduler = uuid.NewString()
	case config.Store.IsShared():
		l.finder = poll.NewFinder(now.Add(poll.MostSkew)) // work is dated by the clock of whoever submitted it
	default:
		l.finder = poll.NewFinder(now)
	}
	return l, nil
}

// Lifetime returns a context that Close ends.
func (l *Loops) Lifetime() context.Context { return l.lifetime }

// Stats returns the engine's counters and its present troubles.
func (l *Loops) Stats() engine.Counts {
	stats := l.stats.Read()
	stats.SharedStore = l.config.Store.IsShared()
	if trouble := l.probe.trouble.Load(); trouble != nil {
		stats.ClusterError = cmp.Or(stats.ClusterError, *trouble)
	}
	return stats
}

// Close stops all driving, and returns once every queue event has been delivered. Tasks go on running.
// It fails if a store call that does not heed its context keeps something else than the engine from ending.
func (l *Loops) Close() error {
	l.end()
	defer l.events.delivering.Wait()
	return Await(func() {
		l.mu.Lock()
		run := l.running
		l.mu.Unlock()
		if run != nil {
			run.engine.Close()
		}
		l.users.Wait()
	})
}

// Await calls a function that waits for loops to end, and gives up on it if the store keeps them from that.
func Await(ended func()) error {
	const limit = 3 * engine.StoreGrace
	if !async.Within(limit, ended) {
		return fmt.Errorf("%w: a call to it has not returned after %v, and has been left behind", store.ErrUnavailable, limit)
	}
	return nil
}

// Kill is Close for a test of recovery. The claims end at once, and the writes under way are neither finished nor recorded.
func (l *Loops) Kill() error {
	l.mu.Lock()
	if run := l.running; run != nil {
		// Whether a dying process has let go cleanly is of no interest to it.
		_, _ = run.session.Close(), run.parents.close()
		run.engine.Abort()
	}
	l.end()
	l.mu.Unlock()
	return l.Close()
}

// Queues returns the queues' configuration, or nil. It must not be changed.
func (l *Loops) Queues() *queue.Config { return l.queues.Load() }

// SetQueues replaces Config.Queues.
func (l *Loops) SetQueues(config *queue.Config) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queues.Store(config)
	if l.running != nil {
		l.running.engine.Do(func(e *engine.Engine) { e.SetQueues(config) })
	}
}

// Nudge has the loops, if they are running, take up a change at once.
func (l *Loops) Nudge() {
	l.config.Pace.Stir()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running != nil {
		l.running.engine.Nudge()
		l.running.collector.Nudge()
		l.running.parents.nudge()
	}
}

// acquire starts the loops if they are not running. They run until every acquire has had its release.
func (l *Loops) acquire(ctx context.Context) (*running, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.lifetime.Err() != nil:
		return nil, ErrClosed
	case l.config.Client == nil:
		return nil, ErrNoClient
	case l.running == nil:
		run, err := l.start(ctx)
		if err != nil {
			return nil, err
		}
		l.running = run
	}
	l.running.users++
	l.users.Add(1)
	return l.running, nil
}

func (l *Loops) start(ctx context.Context) (*running, error) {
	config := &l.config
	host, _ := os.Hostname()
	description := fmt.Sprintf("process %d on %s", os.Getpid(), host)
	session, err := config.Store.Open(ctx, description)
	if err != nil {
		return nil, err
	}
	run := &running{session: session, parents: newParents(description), leadership: make(chan bool, 1)}
	run.engine = engine.StartLoop(engine.Config{
		Cluster: config.Client, ClusterName: config.Cluster, Scheduler: l.scheduler, Store: config.Store, Session: session,
		IsStoreShared: config.Store.IsShared(),
		Finder:        l.finder, Translate: l.translate, ReadReport: l.readReport, ReadExit: l.readExit, ReadActivity: l.readActivity, Listen: l.tasks.Listen,
		Leading: run.noteLeadership, Queues: l.queues.Load(), QueueEvent: l.events.send, Classify: config.Classify,
		PollInterval: config.PollInterval, Retention: config.SchedulerRetention, Logger: config.Logger, Stats: &l.stats,
	}, config.Pace)
	run.collector = collect.New(collect.Config{
		Client: config.Client, Store: config.Store, Session: session, Subscribe: l.Subscribe,
		PollInterval: config.PollInterval, Pace: config.Pace, Logger: config.Logger,
	})
	following, stop := context.WithCancel(l.lifetime)
	run.stopFollowing = stop
	l.users.Go(func() { l.followCommits(following) })
	return run, nil
}

func (l *Loops) release(ctx context.Context, run *running) {
	defer l.users.Done()
	l.mu.Lock()
	run.users--
	last := run.users == 0
	if last {
		l.running = nil
	}
	l.mu.Unlock()
	if !last {
		return
	}
	run.stopFollowing()
	run.engine.Close()
	if err := errors.Join(run.session.Close(), run.parents.close()); err != nil {
		l.config.Logger.WarnContext(ctx, "closing the store's session", "error", err)
	}
}

// arrive tells the engine that a task has asked the barrier, and reports whether it drives that Framework.
func (l *Loops) arrive(key, uid, taskID string) (driven bool) {
	l.mu.Lock()
	run := l.running
	l.mu.Unlock()
	if run != nil {
		run.engine.Do(func(e *engine.Engine) { driven = e.Arrive(key, uid, taskID) })
	}
	return driven
}

func (l *Loops) translate(ctx context.Context, f *spec.Framework, launch record.Launch, endpoint string) (realis.Job, error) {
	site := translate.Site{
		Endpoint: endpoint,
		Runtime:  l.config.ContainerRuntime, RuntimeEnv: l.config.RuntimeEnv, Embedded: l.config.Ephemeral,
		Content: func(sha256 string) ([]byte, error) { return l.config.Store.File(ctx, f.Metadata.UID, sha256) },
	}
	if root := l.config.SharedRoot; root != "" {
		site.SharedDir = f.DefaultSharedDir(root)
		site.SharedDirReader = new(os.Geteuid())
	}
	return translate.Job(f, launch, site)
}
