// Package cluster decides what an Aurora scheduler decides: which requests to
// refuse, where tasks go, how they change state and when they are replaced.
//
// It has no lock, clock, socket or process. Its owner serializes the calls,
// moves time with Advance, calls Settle after each call, and carries out what
// the cluster asks of its World. Whatever a method returns is never modified
// afterwards, so it can be encoded outside the owner's lock.
//
// A job is a key, an instance is a numbered slot of a job, and a task is one
// attempt to run an instance. An instance has at most one active task.
package cluster

import (
	"container/heap"
	"regexp"
	"time"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// World is what the cluster acts on. No method may call back into the cluster
// before it returns.
type World interface {
	// Ports takes n free ports on an agent, or reports that it has too few.
	Ports(agent string, n int) ([]int32, bool)
	// Launch starts a task. Its progress comes back through Report.
	Launch(*aurora.AssignedTask)
	// Kill asks a launched task to stop.
	Kill(taskID string)
	// Release says that a launched task has ended or been deleted. Its ports are
	// free again, and anything that is left of it must go.
	Release(*aurora.AssignedTask)
	// AskCoordinator asks whether a task may be taken down, and calls allowed
	// later, as it would call a method of the cluster, if the answer is yes.
	AskCoordinator(q CoordinatorQuestion, allowed func())
}

// Settings are the scheduler's flags. Every field must be set.
type Settings struct {
	Agents []AgentSpec
	// Overhead is what the executor adds to each task on its agent.
	Overhead    Resources
	Descriptors Descriptors
	// OnChange, which alone may be nil, is called whenever a task changes its state.
	OnChange func()

	Environments                        *regexp.Regexp
	MaxTasksPerJob, MinSLAInstances     int
	GPUs, Fetcher, Volumes              bool
	Docker, DockerParameters, BareImage bool
	// ImageRefusal, if not empty, is the answer to a task that names a Docker container.
	ImageRefusal string

	FlapThreshold, InitialFlapDelay, MaxFlapDelay time.Duration
	TransientTimeout                              time.Duration
	PreemptionDelay, PreemptionInterval           time.Duration
	SLAInterval                                   time.Duration
	HistoryMinAge, HistoryMaxAge                  time.Duration
	HistoryPerJob                                 int
}

// Cluster is the whole state of a scheduler.
type Cluster struct {
	settings Settings
	world    World

	now       time.Time
	timers    timerHeap
	timerSeq  uint64
	followUps []func()

	tasks map[string]*task
	roles map[string]*role

	agents     []*agent
	room       roomTree
	waiting    queue
	fresh      []*group // those to try on every agent
	freed      []*agent // agents to try every group on
	offersHeld bool

	descriptorsTaken int

	updates     map[string]*update // by id
	updateSeq   uint64
	updatePrune timer
}

// New returns an empty cluster whose clock reads now.
func New(settings Settings, world World, now time.Time) *Cluster {
	c := &Cluster{
		settings: settings, world: world, now: now,
		tasks: map[string]*task{}, roles: map[string]*role{}, updates: map[string]*update{},
	}
	c.room = newRoomTree(len(settings.Agents))
	for i, spec := range settings.Agents {
		c.agents = append(c.agents, &agent{AgentSpec: spec, index: i, tasks: map[*task]bool{}, mode: aurora.MaintenanceMode_NONE})
		c.setFree(c.agents[i], spec.Capacity)
	}
	return c
}

// Advance moves the clock to now and does whatever has become due.
func (c *Cluster) Advance(now time.Time) {
	c.now = now
	for len(c.timers) > 0 && !c.timers[0].at.After(now) {
		heap.Pop(&c.timers).(*timer).fire()
		c.Settle()
	}
}

// NextDeadline returns when Advance will next have something to do.
func (c *Cluster) NextDeadline() (time.Time, bool) {
	if len(c.timers) == 0 {
		return time.Time{}, false
	}
	return c.timers[0].at, true
}

// After calls f from Advance once d has passed.
func (c *Cluster) After(d time.Duration, f func()) {
	c.arm(new(timer), d, f)
}

// Settle does what Aurora does in the background after a write: it lets
// updates, drains and cron runs react, and places the tasks that fit.
func (c *Cluster) Settle() {
	for {
		for i := 0; i < len(c.followUps); i++ {
			c.followUps[i]()
		}
		c.followUps = nil
		c.place()
		if len(c.followUps) == 0 {
			return
		}
	}
}

func (c *Cluster) followUp(f func()) {
	c.followUps = append(c.followUps, f)
}

func (c *Cluster) nowMs() int64 { return c.now.UnixMilli() }
