package cluster

import (
	"iter"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// AgentSpec describes a Mesos agent.
type AgentSpec struct {
	// Name is the agent's id. Host is where its tasks run, which agents may share.
	Name, Host string
	Capacity   Resources
	Attributes map[string]string
}

type agent struct {
	AgentSpec
	index int // in Cluster.agents
	free  Resources
	tasks map[*task]bool
	mode  aurora.MaintenanceMode
	drain drainRequest
	// reserved is the group that tasks here are being preempted for.
	reserved    *group
	reservation timer
	isFreed     bool // it is in Cluster.freed
}

// group holds the pending tasks of one configuration: where one does not fit, none does.
type group struct {
	job         *job
	config      *aurora.TaskConfig
	need        Resources
	descriptors int
	tier        Tier
	limited     bool     // it has a limit constraint
	tasks       []*task  // oldest first; none once the group is spent
	isFresh     bool     // it is in Cluster.fresh
	reserved    []*agent // those being cleared for it
	preempt     timer
	retry       timer
}

// queue holds the groups with pending tasks, oldest first, and some spent ones.
type queue struct {
	groups []*group
	spent  int
	least  Resources // no group needs less of any kind
}

func (q *queue) add(g *group) {
	if len(q.groups) == 0 {
		q.least = g.need
	}
	q.groups, q.least = append(q.groups, g), q.least.atMost(g.need)
}

// sweep drops the spent groups at the front, and the others once they are many.
func (q *queue) sweep() {
	for len(q.groups) > 0 && len(q.groups[0].tasks) == 0 {
		q.groups[0], q.groups = nil, q.groups[1:]
		q.spent--
	}
	if q.spent > len(q.groups)/2 {
		all := q.groups
		*q = queue{}
		for _, g := range all {
			if len(g.tasks) > 0 {
				q.add(g)
			}
		}
	}
}

func (t *task) group() *group {
	for _, g := range t.job.groups {
		if g.config == t.config() {
			return g
		}
	}
	return nil
}

func (c *Cluster) enqueue(t *task) {
	g := t.group()
	if g == nil {
		g = &group{job: t.job, config: t.config(), need: c.footprint(t.config()), tier: Tiers[t.config().GetTier()]}
		g.descriptors = c.descriptorsOf(g.config)
		g.limited = slices.ContainsFunc(g.config.Constraints, func(k *aurora.Constraint) bool {
			return k.Constraint != nil && k.Constraint.Limit != nil
		})
		t.job.groups = append(t.job.groups, g)
		c.waiting.add(g)
		c.arm(&g.preempt, c.settings.PreemptionDelay, func() { c.preemptFor(g) })
		c.refresh(g)
	}
	g.tasks = append(g.tasks, t)
}

func (c *Cluster) dequeue(t *task) {
	g := t.group()
	if i := slices.Index(g.tasks, t); i == 0 {
		g.tasks = g.tasks[1:]
	} else {
		g.tasks = slices.Delete(g.tasks, i, i+1)
	}
	if len(g.tasks) > 0 {
		return
	}
	t.job.groups = slices.DeleteFunc(t.job.groups, func(other *group) bool { return other == g })
	c.waiting.spent++
	c.disarm(&g.preempt)
	c.disarm(&g.retry)
	for len(g.reserved) > 0 {
		c.unreserve(g.reserved[0])
	}
}

// refresh has the next placement try g on every agent.
func (c *Cluster) refresh(g *group) {
	if !g.isFresh {
		g.isFresh, c.fresh = true, append(c.fresh, g)
	}
}

// offer has the next placement try every group on a.
func (c *Cluster) offer(a *agent) {
	if !a.isFreed {
		a.isFreed, c.freed = true, append(c.freed, a)
	}
}

// HoldOffers stops or resumes placement, as if Mesos withdrew its offers.
func (c *Cluster) HoldOffers(hold bool) { c.offersHeld = hold }

// place tries only what may have changed: waiting groups on the agents that
// have gained room, and then new groups on all agents.
func (c *Cluster) place() {
	for !c.offersHeld && len(c.freed)+len(c.fresh) > 0 {
		freed, fresh := c.freed, c.fresh
		c.freed, c.fresh = nil, nil
		for _, a := range freed {
			a.isFreed = false
		}
		for _, g := range c.waiting.groups {
			freed = slices.DeleteFunc(freed, func(a *agent) bool { return !a.free.covers(&c.waiting.least) })
			if len(freed) == 0 {
				break
			}
			if !g.isFresh && len(g.tasks) > 0 {
				c.placeGroup(g, slices.Values(freed))
			}
		}
		for _, g := range fresh {
			g.isFresh = false
			c.placeGroup(g, func(yield func(*agent) bool) {
				c.room.each(1, &g.need, func(i int) bool { return yield(c.agents[i]) })
			})
		}
	}
	c.waiting.sweep()
}

// placeGroup fills each agent before it takes the next, which leaves whole
// agents for large tasks. Those scheduled for maintenance come last.
func (c *Cluster) placeGroup(g *group, agents iter.Seq[*agent]) {
	for _, mode := range [...]aurora.MaintenanceMode{aurora.MaintenanceMode_NONE, aurora.MaintenanceMode_SCHEDULED} {
		if len(g.tasks) == 0 {
			return
		}
		if g.limited {
			c.placeInRounds(g, slices.Collect(agents), mode)
			continue
		}
		for a := range agents {
			if len(g.tasks) == 0 {
				return
			}
			for a.mode == mode && len(g.tasks) > 0 && c.fits(g, a) {
				if !c.assign(g, a) {
					return
				}
			}
		}
	}
}

// roundSize is Aurora's -max_tasks_per_schedule_attempt.
const roundSize = 5

// placeInRounds places tasks that have a limit constraint, with Aurora's defect:
// it picks different agents for a round of tasks before it counts any of them.
// So a limit for each host holds, and one for each rack can be exceeded.
func (c *Cluster) placeInRounds(g *group, agents []*agent, mode aurora.MaintenanceMode) {
	for line := agents; len(g.tasks) > 0 && len(line) > 0; {
		var round []*agent
		for ; len(line) > 0 && len(round) < min(roundSize, len(g.tasks)); line = line[1:] {
			if a := line[0]; a.mode == mode && c.fits(g, a) {
				round = append(round, a)
			}
		}
		for _, a := range round {
			if !c.assign(g, a) {
				return
			}
		}
		line = append(line, round...)
	}
}

func (c *Cluster) fits(g *group, a *agent) bool {
	// No agent offers revocable resources, as on a Mesos without oversubscription.
	return a.free.covers(&g.need) && (a.reserved == nil || a.reserved == g) && !g.tier.Revocable && g.veto(a) == nil
}

// assign puts the group's oldest task on a.
func (c *Cluster) assign(g *group, a *agent) bool {
	if c.lacksDescriptors(g) {
		// The task that frees them may be on an agent that g cannot use.
		c.arm(&g.retry, time.Second, func() { c.refresh(g) })
		return false
	}
	ports, enough := c.world.Ports(a.Name, int(g.need[Ports]))
	if !enough {
		// Other programs hold them, and nothing tells us when they let go.
		c.arm(&g.retry, time.Second, func() { c.refresh(g) })
		return false
	}
	t := g.tasks[0]
	placed, state := *t.AssignedTask, *t.ScheduledTask
	placed.SlaveId, placed.SlaveHost = &a.Name, &a.Host
	if len(ports) > 0 {
		placed.AssignedPorts = make(map[string]int32, len(ports))
		for _, r := range g.config.Resources {
			if r.NamedPort != nil {
				placed.AssignedPorts[*r.NamedPort], ports = ports[0], ports[1:]
			}
		}
	}
	state.AssignedTask = &placed
	t.ScheduledTask, t.agent = &state, a
	c.setFree(a, a.free.Plus(-1, g.need))
	a.tasks[t] = true
	c.descriptorsTaken += g.descriptors
	if t.job.placed == nil {
		t.job.placed = map[*agent]int32{}
	}
	t.job.placed[a]++
	if a.reserved == g {
		c.unreserve(a)
	}
	c.change(t, assigned, nil)
	c.world.Launch(&placed)
	return true
}

// unplace gives an ended or deleted task's share back to its agent.
func (c *Cluster) unplace(t *task) {
	a, j := t.agent, t.job
	c.setFree(a, a.free.Plus(1, c.footprint(t.config())))
	delete(a.tasks, t)
	c.descriptorsTaken -= c.descriptorsOf(t.config())
	if j.placed[a]--; j.placed[a] == 0 {
		if delete(j.placed, a); len(j.placed) == 0 {
			j.placed = nil
		}
	}
	c.world.Release(t.AssignedTask)
	c.offer(a)
	for _, g := range j.groups {
		if g.limited {
			c.refresh(g) // a limit may have lifted on other agents too
		}
	}
	if a.mode == aurora.MaintenanceMode_DRAINING && len(a.tasks) == 0 {
		c.setMode(a, aurora.MaintenanceMode_DRAINED)
	}
}
