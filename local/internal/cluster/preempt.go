package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// reservationTime is how long an agent is kept for the task that it was cleared for.
const reservationTime = 5 * time.Minute

// preemptFor clears room for each task of g that has waited long enough.
func (c *Cluster) preemptFor(g *group) {
	c.arm(&g.preempt, c.settings.PreemptionInterval, func() { c.preemptFor(g) })
	if g.tier.Revocable || g.tier.Preemptible && g.config.Priority <= g.job.role.lowestPriority {
		return
	}
	served := len(g.reserved)
	cutoff := c.now.Add(-c.settings.PreemptionDelay).UnixMilli()
	for _, a := range c.agents {
		if served >= len(g.tasks) || g.tasks[served].lastEvent().Timestamp > cutoff {
			return
		}
		if a.reserved != nil || g.veto(a) != nil {
			continue
		}
		if victims := c.victims(g, a); len(victims) > 0 {
			a.reserved, g.reserved = g, append(g.reserved, a)
			c.arm(&a.reservation, reservationTime, func() { c.unreserve(a) })
			message := "Preempting in favor of " + g.tasks[served].id()
			served++
			for _, t := range victims {
				c.change(t, preempting, &message)
			}
		}
	}
}

// victims picks tasks on a, largest first, until one of g would fit. It picks
// none if that cannot be done.
func (c *Cluster) victims(g *group, a *agent) []*task {
	var candidates []*task
	for t := range a.tasks {
		if !isStopping(t.Status) && g.outranks(t) {
			candidates = append(candidates, t)
		}
	}
	slices.SortFunc(candidates, func(x, y *task) int {
		sizeX, sizeY := c.footprint(x.config()), c.footprint(y.config())
		return cmp.Or(slices.Compare(sizeY[:], sizeX[:]), strings.Compare(x.id(), y.id()))
	})
	room := a.free
	for i, t := range candidates {
		if room.covers(&g.need) {
			return candidates[:i]
		}
		room = room.Plus(1, c.footprint(t.config()))
	}
	if room.covers(&g.need) {
		return candidates
	}
	return nil
}

// outranks reports whether g may preempt t: by tier, or by priority within one role and tier.
func (g *group) outranks(t *task) bool {
	if theirs := Tiers[t.config().GetTier()].Preemptible; theirs != g.tier.Preemptible {
		return theirs
	}
	return t.job.role == g.job.role && g.config.Priority > t.config().Priority
}

func (c *Cluster) unreserve(a *agent) {
	g := a.reserved
	a.reserved, g.reserved = nil, slices.DeleteFunc(g.reserved, func(other *agent) bool { return other == a })
	c.disarm(&a.reservation)
	c.offer(a)
}
