package cluster

import (
	"math"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// veto is a reason why an agent cannot take a task however much room it has.
type veto struct {
	reason string
	weight float64 // Aurora reports the agent whose vetoes weigh least
}

func (g *group) veto(a *agent) *veto {
	if _, dedicated := a.Attributes[dedicatedAttribute]; dedicated && dedicatedConstraint(g.config) == nil {
		return &veto{"Host is dedicated", 1e6}
	}
	if a.inMaintenance() {
		return &veto{"Host " + strings.ToLower(a.mode.String()) + " for maintenance", 1e5}
	}
	var overLimit *veto // Aurora tries value constraints first
	for _, constraint := range g.config.Constraints {
		attribute, present := a.Attributes[constraint.Name]
		values := strings.Split(attribute, ",")
		switch rule := constraint.Constraint; {
		case rule != nil && rule.Value != nil:
			listed := present && slices.ContainsFunc(values, func(v string) bool { return slices.Contains(rule.Value.Values, v) })
			if listed == rule.Value.Negated {
				return &veto{"Constraint not satisfied: " + constraint.Name, 1e4}
			}
		case overLimit != nil:
		case rule == nil || !present:
			overLimit = &veto{"Constraint not satisfied: " + constraint.Name, 1e4}
		case slices.ContainsFunc(values, func(v string) bool { return g.job.placedWith(constraint.Name, v) >= rule.Limit.Limit }):
			overLimit = &veto{"Limit not satisfied: " + constraint.Name, 1e4}
		}
	}
	return overLimit
}

// Eligible counts the agents that, while they are idle, have no veto against a task.
func Eligible(agents []AgentSpec, task *aurora.TaskConfig) (n int) {
	g := group{job: &job{}, config: task}
	for _, spec := range agents {
		if g.veto(&agent{AgentSpec: spec}) == nil {
			n++
		}
	}
	return n
}

func (a *agent) inMaintenance() bool {
	return a.mode == aurora.MaintenanceMode_DRAINING || a.mode == aurora.MaintenanceMode_DRAINED
}

// placedWith counts the job's tasks on agents whose attribute has the value.
func (j *job) placedWith(attribute, value string) (n int32) {
	for a, count := range j.placed {
		for v := range strings.SplitSeq(a.Attributes[attribute], ",") {
			if v == value {
				n += count
			}
		}
	}
	return n
}

// demand is equal for groups to which every agent has the same objections.
type demand struct {
	need        Resources
	tier        Tier
	descriptors int
	constrained *group
}

func (g *group) demand() demand {
	if len(g.config.Constraints) > 0 {
		return demand{constrained: g}
	}
	return demand{need: g.need, tier: g.tier, descriptors: g.descriptors}
}

// nearestFit returns the reasons of the agent that comes closest to taking a task of g.
func (c *Cluster) nearestFit(g *group) (nearest []string) {
	if c.offersHeld {
		return nil
	}
	least := math.Inf(1)
	for _, a := range c.agents {
		if reasons, weight := g.objections(a); len(reasons) > 0 && weight < least {
			nearest, least = reasons, weight
		}
	}
	if c.lacksDescriptors(g) && slices.ContainsFunc(c.agents, func(a *agent) bool { return c.fits(g, a) }) {
		return []string{c.descriptorsReason()}
	}
	return nearest
}

func (g *group) objections(a *agent) (reasons []string, weight float64) {
	if v := g.veto(a); v != nil {
		return []string{v.reason}, v.weight
	}
	free := a.free
	if g.tier.Revocable {
		free[MilliCPUs] = 0
	}
	for kind, about := range kinds {
		if short := g.need[kind] - free[kind]; short > 0 {
			reasons = append(reasons, "Insufficient: "+about.name)
			weight += 1000 * min(1, short/about.large)
		}
	}
	return reasons, weight
}
