package sim

import (
	"context"
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// In most seeds the cluster is one agent. In some it is several small ones, and one Framework has a task that none can hold.

const placeable = "nobody is preempted for work that cannot be placed"

var oversizeWaits = path("queues: work that no agent can hold stands aside")

// oversize splits the cluster into agents of 2 CPUs. One team borrows all the room, and the
// other comes for its guarantee with a task of 3. No fault excuses a preemption.
func (p *plan) oversize(d dice) {
	p.lend(d)
	p.rates, p.agentCPU, p.comparable = [faultCount]float64{}, 2000, false
	for i, l := range p.workloads {
		s := &l.framework.Spec
		if s.Barrier = nil; i == 2 {
			l.roles[0].TaskNumber, l.roles[0].Task.Resources.CPU = new(1), 3
		} else {
			s.Queue = teamPaths[0]
		}
		copy(s.TaskRoles, l.roles)
	}
}

// isOversize reports whether no agent can hold a task of the Framework.
func (r *run) isOversize() bool {
	return r.w.agentCPU > 0 && slices.ContainsFunc(r.stored.Framework.Spec.TaskRoles, func(role spec.TaskRole) bool {
		return r.cpuOf(role.Name)+executorCPU > r.w.agentCPU
	})
}

// checkPlaceable is for a change of a Framework's standing. Nothing but oversize work has a guarantee to take back.
func (r *run) checkPlaceable(was, is spec.QueueStatus) {
	switch w := r.w; {
	case w.agentCPU == 0:
	case is.Preemptions > was.Preemptions:
		w.fail(placeable, "%v is preempted: %s", r, is.PreemptionReason)
	case r.isOversize() && is.Holds.Tasks > 0:
		w.fail(placeable, "%v is charged %+v, and no agent can hold its task", r, is.Holds)
	case r.isOversize():
		w.note(oversizeWaits)
	}
}

// seeksRoom reports whether a Framework waits in line, or has been admitted and has run nothing.
func (r *run) seeksRoom() bool {
	return r.waits() || r.standing().Holds.Tasks > 0 && r.status().AttemptStatus.RunTime.IsZero()
}

// offers spreads what is free over the agents. A root max stands for a part of a far larger cluster.
func (s *scheduler) offers() (offers []realis.Offer) {
	w, free, size := s.w, s.free(), s.w.agentCPU
	if size == 0 {
		if size = 1 << 20; !w.byOffers() {
			free = size
		}
	}
	for ; free > 0; free -= size {
		resources := realis.Resources{CPU: float64(min(free, size)) / 1000, RAMMB: 1 << 24, DiskMB: 1 << 24}
		offers = append(offers, realis.Offer{AgentID: fmt.Sprint("agent", len(offers), "of", size), Resources: resources})
	}
	return offers
}

// Tasks puts every task on the one agent, or where there are several on one of its own.
func (c client) Tasks(ctx context.Context, q realis.Query) ([]realis.Task, error) {
	return ask(ctx, c, "getTasks", q, func() (tasks []realis.Task) {
		for _, t := range c.scheduler.query(q) {
			j, agent := c.w.jobs[t.Job.Name], fmt.Sprint("agent0of", 1<<20)
			if c.w.agentCPU > 0 {
				agent = t.ID
			}
			config := realis.TaskConfig{Resources: realis.Resources{CPU: float64(j.cpu()) / 1000}}
			tasks = append(tasks, realis.Task{ID: t.ID, AgentID: agent, Config: config})
		}
		return tasks
	})
}

// boundless shows the cluster as one agent, as if tasks could be split among agents.
type boundless struct{ client }

func (c boundless) Offers(ctx context.Context) ([]realis.Offer, error) {
	offers, err := c.client.Offers(ctx)
	for i := range offers {
		offers[i].AgentID = "all"
	}
	return offers, err
}
