package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/internal/agentsize"
	"github.com/substorm-dev/substorm/internal/attribute"
	"github.com/substorm-dev/substorm/local/internal/cluster"
	"github.com/substorm-dev/substorm/local/internal/executor"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// ErrInvalid means that [Start] refused its [Config] and started nothing.
var ErrInvalid = errors.New("local: bad configuration")

// Config describes a scheduler. The zero value runs real processes on four
// roomy agents, on a free port, for its owner alone.
type Config struct {
	// Listen is host:port. The host must be a loopback address, localhost or
	// empty, and port 0 picks a free one. The default is 127.0.0.1:0.
	Listen string

	// InMemory opens no socket, so the scheduler can run on the fake time of
	// testing/synctest. Only [Scheduler.ClientConfig] leads to it.
	InMemory bool

	// WorkDir holds a directory for each task, and outlives the scheduler. The
	// default is a temporary directory that Close removes.
	WorkDir string

	// Agents is the number of agents, 4 by default. Their ids, and their host
	// attributes, are agent-0, agent-1 and so on.
	Agents int

	// CPUs, Memory, Disk and GPUs are what each agent offers, whatever the
	// machine has. Sizes are in bytes. The defaults are 32 CPUs, 128 GiB of
	// memory, 1 TiB of disk and no GPUs. Each task also takes 0.25 CPU and 128 MiB for its executor.
	CPUs         float64
	Memory, Disk int64
	GPUs         int

	// Attributes adds to or replaces the attributes of the first agents, for
	// constraints. Every agent has host and a rack of its own: rack-0, rack-1
	// and so on. Commas separate several values. As on Aurora, the number 1 becomes 1.0.
	Attributes []map[string]string

	// Simulate runs no process. A task becomes RUNNING at once and stays so
	// until it is killed or given another status. Each agent's host is its id.
	Simulate bool

	// Exec, with Simulate, takes each task through Thermos's stages, with a sandbox that the observer serves.
	// It is called in place of bash for each process and shell health check, and returns the exit code.
	// Its context ends in place of SIGKILL. Nothing is fetched, no limit is enforced, and there are no HTTP checks.
	Exec func(context.Context, Command) int `json:"-"`

	// OnChange is called when a task changes its state, at each stage of a failover, and when
	// a call is set up to fail. It must return at once, and must not call the scheduler.
	OnChange func() `json:"-"`

	// IgnoreImages runs the processes of a task that names an image directly
	// on this machine: they get SUBSTORM_IGNORE_IMAGES=1, and so a Framework's starts no
	// container. Without it or Simulate, an Aurora job with a Mesos image fails to start, as it
	// does on Mesos, and one with a Docker container is refused.
	IgnoreImages bool

	// Users are accounts, which a change then needs, as on an Aurora with authentication.
	// Whoever has one's password may use the scheduler, as any Unix user. Without Users the
	// scheduler serves only this process's Unix user, whose programs need no credentials.
	Users []User

	// Open, in place of Users, serves anyone who can connect, which lets every
	// user of the machine read all jobs and run commands as this process.
	Open bool

	// ZooKeeper, if it has servers, is where the scheduler announces itself.
	ZooKeeper ZooKeeper

	Flags  Flags
	Timing Timing

	// Logger gets warnings, and each call at level Debug. The default discards them.
	Logger *slog.Logger
}

// Command is what [Config].Exec is to run. It has the TaskID; the Process, which is empty for a health check; the number
// of its Run, from 0; the command Line; its Dir, Stdout and Stderr; and Terminated, a channel that is closed in place of SIGTERM.
type Command = executor.Command

// User is an account for HTTP basic authentication. One from [NewUser] cannot show its password.
type User struct {
	Name string
	// Password is left out when a User or a Config is printed, logged or marshalled. But fmt
	// can read any string, such as this one in a Config that is in an unexported field.
	Password string `json:"-"`
	// Roles confines the user to the jobs of these Aurora roles, and denies it
	// the administrator's calls. A user without any may do everything.
	Roles []string

	// hidden is a function because fmt cannot look into one.
	hidden func() string
}

// NewUser returns a user whose password no way of printing can reach.
func NewUser(name, password string, roles ...string) User {
	return User{Name: name, Roles: roles, hidden: func() string { return password }}
}

func (u User) password() string {
	if u.Password == "" && u.hidden != nil {
		return u.hidden()
	}
	return u.Password
}

// Format prints the user without its password, whatever the verb.
func (u User) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "{Name:%s Roles:%v}", u.Name, u.Roles) }

// Flags are the options of the Aurora scheduler that decide what it accepts.
// The zero value allows more than a stock Aurora, which is [AuroraFlags].
type Flags struct {
	DenyGPUs             bool // the opposite of -allow_gpu_resource
	DenyFetcher          bool // the opposite of -enable_mesos_fetcher
	DenyVolumes          bool // the opposite of -allow_container_volumes
	DenyDocker           bool // -allowed_container_types=MESOS
	DenyDockerParameters bool // the opposite of -allow_docker_parameters

	// AllowDockerWithoutExecutor is the opposite of -require_docker_use_executor.
	// It needs Simulate, since such a task has nothing but its image to run.
	AllowDockerWithoutExecutor bool

	Environments    string // -allowed_job_environments; default ^(prod|devel|test|staging\d*)$
	MaxTasksPerJob  int    // -max_tasks_per_job; default 4,000
	HistoryPerJob   int    // -history_max_per_job_threshold; default 100
	MinSLAInstances int    // -min_required_instances_for_sla_check; default 20
}

// AuroraFlags returns the flags of a stock Aurora, which refuses GPUs, fetched
// files, volumes and Docker containers.
func AuroraFlags() Flags {
	return Flags{DenyGPUs: true, DenyFetcher: true, DenyVolumes: true, DenyDocker: true, DenyDockerParameters: true}
}

// Timing holds the waits that a test may shorten. A zero field has Aurora's or
// Thermos's own value.
type Timing struct {
	// A task flaps if it ends by itself within FlapThreshold (5 min) of its last
	// change. From the second replacement on, that is penalized by between one
	// and two times InitialFlapDelay (30 s), growing to MaxFlapDelay (5 min).
	FlapThreshold, InitialFlapDelay, MaxFlapDelay time.Duration

	// TransientTimeout (5 min) is how long a task may be ASSIGNED, or on its way
	// to being killed, before it is LOST.
	TransientTimeout time.Duration

	// A task that has been pending for PreemptionDelay (3 min) looks for others
	// to preempt, and again at each PreemptionInterval (1 min).
	PreemptionDelay, PreemptionInterval time.Duration

	// SLAInterval (1 min) is how often a drain or an update asks again about a
	// task that its SLA policy has kept.
	SLAInterval time.Duration

	// An ended task is kept for HistoryMaxAge (2 days), or for HistoryMinAge
	// (1 h) if its job has more than Flags.HistoryPerJob.
	HistoryMinAge, HistoryMaxAge time.Duration

	// SimulatedDelay (none) is how long a simulated agent takes to answer a
	// launch or a kill.
	SimulatedDelay time.Duration

	// KillBudget (60 s) is the time that SIGTERM and the final processes share
	// after a kill.
	KillBudget time.Duration

	// DiskInterval (60 s) and MemoryInterval (1 s) are the times between
	// measurements of a task against its limits.
	DiskInterval, MemoryInterval time.Duration

	// QuotaInterval (15 s) is the time between Mesos's own measurements of a task's
	// disk, and FetchTimeout (60 s) how long it lets its fetcher take.
	QuotaInterval, FetchTimeout time.Duration

	// Second is how long one second of an executor document's pauses lasts:
	// min_duration, the time between health checks and the lifecycle's waits.
	Second time.Duration
}

const (
	mebibyte  = 1 << 20
	maxAgents = 100_000
)

// executorOverhead is what a task's executor takes of its agent.
var executorOverhead = cluster.Resources{cluster.MilliCPUs: agentsize.ExecutorCPUs * 1000, cluster.RAMMB: agentsize.ExecutorMemory / mebibyte}

func (c Config) size() agentsize.Size {
	return agentsize.Size{Agents: c.Agents, CPUs: c.CPUs, Memory: c.Memory, Disk: c.Disk, GPUs: c.GPUs}.WithDefaults()
}

func (c Config) descriptors() cluster.Descriptors {
	if c.Simulate {
		return cluster.Descriptors{}
	}
	limit, available := agentsize.Descriptors()
	return cluster.Descriptors{Limit: limit, Available: available, Need: func(task *aurora.TaskConfig) int {
		return agentsize.DescriptorsOf(strings.Count(task.ExecutorConfig.GetData(), `"cmdline"`))
	}}
}

func badConfig(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func (c Config) check() error {
	size, t, f := c.size(), c.Timing, c.Flags
	switch {
	case size.Agents < 1 || size.Agents > maxAgents:
		return badConfig("Agents is %d, and must be from 1 to %d", c.Agents, maxAgents)
	case math.IsNaN(size.CPUs) || size.CPUs <= agentsize.ExecutorCPUs || size.CPUs > 1e9:
		return badConfig("CPUs is %g, and must be above the executor's %g and at most 1e9", c.CPUs, agentsize.ExecutorCPUs)
	case size.Memory <= agentsize.ExecutorMemory:
		return badConfig("Memory is %d bytes, and must be above the executor's 128 MiB", c.Memory)
	case size.Disk < mebibyte:
		return badConfig("Disk is %d bytes, and must be at least 1 MiB", c.Disk)
	case c.GPUs < 0:
		return badConfig("GPUs is %d, and must not be negative", c.GPUs)
	case len(c.Attributes) > size.Agents:
		return badConfig("Attributes describes %d agents, and there are %d", len(c.Attributes), size.Agents)
	case c.Open && len(c.Users) > 0:
		return badConfig("Open and Users exclude each other")
	case c.InMemory && (c.Listen != "" || len(c.ZooKeeper.Servers) > 0):
		return badConfig("InMemory excludes Listen and ZooKeeper")
	case c.Exec != nil && !c.Simulate:
		return badConfig("Exec needs Simulate")
	case f.AllowDockerWithoutExecutor && !c.Simulate:
		return badConfig("Flags.AllowDockerWithoutExecutor needs Simulate")
	case min(f.MaxTasksPerJob, f.HistoryPerJob, f.MinSLAInstances) < 0:
		return badConfig("no number in Flags may be negative")
	case min(t.FlapThreshold, t.InitialFlapDelay, t.MaxFlapDelay, t.TransientTimeout, t.PreemptionDelay, t.PreemptionInterval,
		t.SLAInterval, t.HistoryMinAge, t.HistoryMaxAge, t.SimulatedDelay, t.KillBudget, t.DiskInterval, t.MemoryInterval, t.QuotaInterval, t.FetchTimeout, t.Second) < 0:
		return badConfig("no duration in Timing may be negative")
	}
	return checkUsers(c.Users)
}

// settings gives the cluster's view of c. Real tasks run on host.
func (c Config) settings(host string) (cluster.Settings, error) {
	f, t := c.Flags, c.Timing
	environments, err := regexp.Compile(cmp.Or(f.Environments, `^(prod|devel|test|staging\d*)$`))
	if err != nil {
		return cluster.Settings{}, badConfig("Flags.Environments: %v", err)
	}
	environments.Longest()
	s := cluster.Settings{
		Agents:      c.agents(host),
		Descriptors: c.descriptors(),
		Overhead:    executorOverhead,
		OnChange:    c.OnChange,

		Environments:     environments,
		MaxTasksPerJob:   cmp.Or(f.MaxTasksPerJob, 4000),
		MinSLAInstances:  cmp.Or(f.MinSLAInstances, 20),
		HistoryPerJob:    cmp.Or(f.HistoryPerJob, 100),
		GPUs:             !f.DenyGPUs,
		Fetcher:          !f.DenyFetcher,
		Volumes:          !f.DenyVolumes,
		Docker:           !f.DenyDocker,
		DockerParameters: !f.DenyDockerParameters,
		BareImage:        f.AllowDockerWithoutExecutor,

		FlapThreshold:      cmp.Or(t.FlapThreshold, 5*time.Minute),
		InitialFlapDelay:   cmp.Or(t.InitialFlapDelay, 30*time.Second),
		MaxFlapDelay:       cmp.Or(t.MaxFlapDelay, 5*time.Minute),
		TransientTimeout:   cmp.Or(t.TransientTimeout, 5*time.Minute),
		PreemptionDelay:    cmp.Or(t.PreemptionDelay, 3*time.Minute),
		PreemptionInterval: cmp.Or(t.PreemptionInterval, time.Minute),
		SLAInterval:        cmp.Or(t.SLAInterval, time.Minute),
		HistoryMinAge:      cmp.Or(t.HistoryMinAge, time.Hour),
		HistoryMaxAge:      cmp.Or(t.HistoryMaxAge, 48*time.Hour),
	}
	if !c.Simulate && !c.IgnoreImages {
		s.ImageRefusal = "The embedded scheduler has no Docker containerizer. " +
			"To run the task's commands on this machine instead, start it with --ignore-images (IgnoreImages in Go)."
	}
	return s, nil
}

// capacity is what each agent offers.
func (c Config) capacity() cluster.Resources {
	size := c.size()
	return cluster.Resources{
		cluster.MilliCPUs: math.Round(size.CPUs * 1000),
		cluster.RAMMB:     float64(size.Memory / mebibyte),
		cluster.DiskMB:    float64(size.Disk / mebibyte),
		cluster.GPUs:      float64(size.GPUs),
		cluster.Ports:     float64(c.portRange().size()),
	}
}

func (c Config) agents(host string) []cluster.AgentSpec {
	agents, capacity := make([]cluster.AgentSpec, c.size().Agents), c.capacity()
	for i := range agents {
		name := "agent-" + strconv.Itoa(i)
		a := cluster.AgentSpec{
			Name: name, Host: host,
			Attributes: map[string]string{"host": name, "rack": "rack-" + strconv.Itoa(i)},
			Capacity:   capacity,
		}
		if c.Simulate {
			a.Host = name
		}
		if i < len(c.Attributes) {
			for name, list := range c.Attributes[i] {
				values := strings.Split(list, ",")
				for k := range values {
					values[k], _ = attribute.Scalar(values[k])
				}
				a.Attributes[name] = strings.Join(values, ",")
			}
		}
		agents[i] = a
	}
	return agents
}

func (c Config) portRange() portRange {
	if c.Simulate {
		return simulatedPortRange
	}
	return machinePortRange()
}
