package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/classifier"
	"github.com/substorm-dev/substorm/framework/internal/idle"
	"github.com/substorm-dev/substorm/framework/internal/loops"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/secreturl"
	"github.com/substorm-dev/substorm/realis"
)

// Store keeps Frameworks and their history. [NewMemoryStore] and package sqlstore make one.
// Its only method is Close, which comes after that of the Controllers that use it.
type Store = store.Handle

// NewMemoryStore returns a Store that ends with the process.
func NewMemoryStore() *Store { return store.Wrap(store.NewMemory()) }

// paced is where package frameworktest keeps what lets its Controllers skip the polls that would find nothing.
type paced = idle.Holder //nolint:unused // package idle reaches it by a promoted method

// Config sets up a Controller. Every field is optional.
type Config struct {
	// Client reaches the cluster. Without one, the Controller can submit, read and
	// change Frameworks in its Store for another to drive, but drives none itself.
	Client *realis.Client
	// Store defaults to a new one in memory.
	Store *Store

	// Cluster is the name by which Frameworks remember their cluster. It defaults to Client.Cluster(),
	// or with Ephemeral to "embedded", since such a scheduler has a new address each time.
	Cluster string
	// Ephemeral says that the scheduler and its tasks die with this Controller, as an
	// in-process one does. Tasks that an earlier such Controller left count as lost.
	Ephemeral bool
	// Aurora holds defaults for specs. The role defaults to the current user's name.
	Aurora Aurora
	// SharedRoot is a directory that every agent has. A Framework with no sharedDir gets one of its own in it.
	SharedRoot string
	// RuntimeEnv has variables for the container runtime on the agents, such as DOCKER_HOST. HOME
	// replaces the user's home as the place of images and logins. Anyone can read these in a job,
	// so an address with a password is refused.
	RuntimeEnv map[string]string
	// Advertise is the host, or host:port, at which tasks reach this process to download
	// their files and pass the barrier. It defaults to this machine's address on the way to the scheduler.
	// The Controller listens only while it drives a Framework that needs it. Replicas on a shared Store
	// all give one host:port that leads to any of them, and each then listens for as long as it serves.
	Advertise string
	// Listen, if set, opens the listener for those tasks in place of [net.ListenConfig.Listen].
	// Without it none is opened for an embedded scheduler with InMemory and Simulate, whose tasks never call.
	Listen func(ctx context.Context, network, address string) (net.Listener, error)

	// PollInterval paces the looks at the scheduler and at the Store. The default is 1 s.
	// A scheduler that is slow to answer is asked less often. A replacement that Aurora makes
	// in a job whose history is full can take 60 intervals to be noticed.
	PollInterval time.Duration
	// IdleCheckInterval, if set, is how often Serve asks the scheduler while it has no jobs to poll.
	// Set it if Stats feeds a health check. Otherwise Serve asks only until the first answer.
	IdleCheckInterval time.Duration
	// StopTimeout is how long a cancelled Run waits for its tasks to end. The default is 3 minutes.
	StopTimeout time.Duration
	// SchedulerRetention is how long the scheduler is known to keep an ended job. A launch that
	// got no answer and has left no trace is repeated only within this time, or if the scheduler still
	// has a task that ended before it. The default is 30 s; it must be set if the scheduler keeps less.
	SchedulerRetention time.Duration
	// KeptRuns bounds how many runs are kept of each name that this Controller submits, the latest included.
	// The name remembers it. If it is 0, the name's bound stays as it was, which at first is 10.
	KeptRuns int

	// OnSubmit checks or amends each Framework that is submitted or scaled, before it
	// is validated and stored. An error refuses it. It sees the spec as it was given, and
	// again with the defaults filled in, so amending twice must be the same as amending once.
	// For a Scale, the user is the Framework's owner, whoever asks.
	OnSubmit func(ctx context.Context, user User, f *Framework) error
	// Classify, if set, is asked about each task that fails in a Framework which this Controller drives, before the
	// retry policy rules. It is called concurrently, and again if the controller dies before it has stored the answer.
	// If it returns an error or an answer that is not valid, panics, or outlasts its context, the failure is judged
	// as if it had no opinion, and CompletionStatus.Classified says why.
	Classify func(ctx context.Context, failure Failure) (Classification, error)
	// ClassifyTimeout bounds each call of Classify. The default is 10 s.
	ClassifyTimeout time.Duration
	// Queues, if set, must admit every Framework before it starts. They work only while
	// this Controller serves, since only then does it know all that the cluster runs.
	Queues *queue.Config
	// OnQueueEvent is called in order, on a goroutine of its own, after each change is stored. It must not
	// call Close, which waits for it. If it falls 100,000 events behind, further ones are dropped, and that is logged.
	OnQueueEvent func(QueueEvent)
	// Logger defaults to one that discards.
	Logger *slog.Logger

	paced //nolint:unused // see the type
}

// Controller drives Frameworks. It is safe for concurrent use. It has goroutines
// only while it is driving or serving.
type Controller struct {
	config Config
	store  *store.Store
	loops  *loops.Loops
	// frameworks is the view of service that has only Frameworks.
	service, frameworks *service.Service
}

// Stats is what a Controller is doing and has done.
type Stats struct {
	// Serving is set while Serve drives the cluster's Frameworks, and Standby while it waits to take over.
	Serving, Standby bool
	// SharedStore says that the Store is one that several machines can share, so that claims are leases.
	SharedStore bool
	// Frameworks is how many are being driven.
	Frameworks int

	// Polls counts the polls of Aurora roles, PollErrors those that failed, and PollTime the time that all took.
	Polls, PollErrors int64
	PollTime          time.Duration
	// Reads counts the requests for tasks and for job summaries, in polls and after
	// them, and ReadBytes the size of their replies before compression.
	Reads, ReadBytes int64
	// Launches, Kills and Fences count requests, and WriteErrors the times that writing had to pause.
	Launches, Kills, Fences, WriteErrors int64
	// TasksSucceeded and TasksFailed count the task attempts that came to an end by themselves.
	TasksSucceeded, TasksFailed int64
	// ClassifyErrors counts the failures about which Config.Classify gave no answer.
	ClassifyErrors int64
	StoreErrors    int64

	// ClusterError says why an Aurora role's last poll failed, and StoreError why the
	// store does. Each is empty when all is well. Their wording may change.
	// Under Serve, ClusterError is also set until the scheduler has answered. See Config.IdleCheckInterval.
	ClusterError, StoreError string
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// New returns a Controller. It makes no request.
func New(config Config) (*Controller, error) {
	if min(config.PollInterval, config.IdleCheckInterval, config.StopTimeout, config.ClassifyTimeout, config.SchedulerRetention) < 0 || config.KeptRuns < 0 {
		return nil, errors.New("PollInterval, IdleCheckInterval, StopTimeout, ClassifyTimeout, SchedulerRetention and KeptRuns must not be negative")
	}
	if config.SharedRoot != "" && !filepath.IsAbs(config.SharedRoot) {
		return nil, fmt.Errorf("SharedRoot must be an absolute path, not %q", config.SharedRoot)
	}
	for name, value := range config.RuntimeEnv {
		if !variableName.MatchString(name) || strings.ContainsAny(value, "\x00\n") {
			return nil, fmt.Errorf("RuntimeEnv: %q must be a variable's name, with a value of one line", name)
		}
		if secreturl.HasPassword(value) {
			return nil, fmt.Errorf("RuntimeEnv: %s holds credentials, and anyone can read a job; put them in the runtime's own settings on the agents", name)
		}
	}
	config.RuntimeEnv = maps.Clone(config.RuntimeEnv)
	queues, err := service.OwnQueues(config.Queues)
	if err != nil {
		return nil, err
	}
	config.PollInterval = cmp.Or(config.PollInterval, time.Second)
	config.StopTimeout = cmp.Or(config.StopTimeout, 3*time.Minute)
	if config.Store == nil {
		config.Store = NewMemoryStore()
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.Cluster == "" && config.Ephemeral {
		config.Cluster = loops.EmbeddedCluster
	}
	if config.Cluster == "" && config.Client != nil {
		config.Cluster = config.Client.Cluster()
	}
	if config.Classify != nil {
		config.Classify = classifier.Bounded(classifier.Checked(config.Classify, config.Logger), cmp.Or(config.ClassifyTimeout, 10*time.Second))
	}
	c := &Controller{config: config, store: store.Unwrap(config.Store)}
	c.loops, err = loops.New(loops.Config{
		Client: config.Client, Store: c.store, Cluster: config.Cluster, Ephemeral: config.Ephemeral,
		ContainerRuntime: config.Aurora.ContainerRuntime, RuntimeEnv: config.RuntimeEnv, SharedRoot: config.SharedRoot,
		Advertise: config.Advertise, Listen: config.Listen, Classify: config.Classify,
		PollInterval: config.PollInterval, Pace: idle.PaceOf(&config), IdleCheckInterval: config.IdleCheckInterval, SchedulerRetention: config.SchedulerRetention,
		Queues: queues, OnQueueEvent: config.OnQueueEvent, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	c.service = service.New(service.Config{
		Store: c.store, Loops: c.loops, Client: config.Client,
		Cluster: config.Cluster, Ephemeral: config.Ephemeral, Aurora: config.Aurora, KeptRuns: config.KeptRuns,
		PollInterval: config.PollInterval, Pace: idle.PaceOf(&config), StopTimeout: config.StopTimeout, OnSubmit: config.OnSubmit, Logger: config.Logger,
	})
	c.frameworks = service.Only(c.service, spec.KindFramework)
	return c, nil
}

// Stats returns the Controller's counters and its present troubles.
func (c *Controller) Stats() Stats { return Stats(c.loops.Stats()) }

// Close stops all driving and ends every Serve, Run, Wait and Watch. Tasks go on
// running, for another Controller to adopt. It closes neither the Client nor the Store.
// It returns once OnQueueEvent has had every event. It cancels the calls to the Store that take more than 5 s,
// which is as safe as a crash. If one still keeps it from finishing after 15 s, it returns an ErrStoreUnavailable.
func (c *Controller) Close() error { return c.loops.Close() }
