package admission

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// agents is what is known of each agent's size, by agent id. Aurora does not tell it, but an agent is at
// least as large as its offer plus the tasks that run on it. So this can prove that a task fits, and the lack of
// proof must only ever delay work.
type agents map[string]agent

type agent struct {
	size spec.Amount
	// attributes is nil for an agent that has not been seen to make an offer.
	attributes map[string][]string
	seen       time.Time
}

// agentMemory is how long an agent counts after it was last seen.
const agentMemory = 10 * time.Minute

// see takes in offers, and what ran on each agent for all the time that they were being read. It reports whether that is news.
func (known agents) see(offers []realis.Offer, used map[string]spec.Share, now time.Time) (news bool) {
	sizes, attributes := map[string]spec.Share{}, map[string]map[string][]string{}
	maps.Copy(sizes, used)
	for _, offer := range offers {
		sizes[offer.AgentID] = share.Sum(sizes[offer.AgentID], shareOf(offer.Resources))
		attributes[offer.AgentID] = offer.Attributes
	}
	for id, size := range sizes {
		was := known[id]
		is := agent{size: share.Max(size, spec.Share{Amount: was.size}).Amount, attributes: was.attributes, seen: now}
		if is.attributes == nil {
			is.attributes = attributes[id]
		}
		known[id] = is
		news = news || is.size != was.size || len(is.attributes) != len(was.attributes)
	}
	return news
}

// forget drops the agents that have not been seen for long, and reports whether there were any.
func (known agents) forget(now time.Time) bool {
	before := len(known)
	maps.DeleteFunc(known, func(_ string, a agent) bool { return now.Sub(a.seen).Abs() > agentMemory })
	return len(known) < before
}

// shape is what one TaskRole asks of the agents.
type shape struct {
	taskRole string
	// each is what one task takes, with its executor.
	each        spec.Amount
	constraints []realis.Constraint
	// together is how many of its tasks must have a place at the same time.
	together int
}

// shapesOf returns the shapes of the TaskRoles that have tasks left to run, and of the gang that they start as.
func (a *Admitter) shapesOf(f *spec.Framework) (shapes []shape) {
	if f.Spec.Aurora.Tier == "revocable" {
		return nil // what is revocable comes and goes with the load, whatever an agent's size
	}
	var gang []shape
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		left := role.Tasks()
		if status := f.Status.AttemptStatus.TaskRole(role.Name); status != nil {
			left -= status.Counts.Succeeded + status.Counts.Failed
		}
		if f.Spec.Barrier == nil {
			left = min(left, role.AtOnce(), 1)
		}
		if left <= 0 {
			continue
		}
		each := a.withExecutors(share.Of(role.Task.Resources)).Amount
		s := shape{role.Name, each, translate.Constraints(&role.Task), left}
		shapes = append(shapes, s)
		if f.Spec.Barrier != nil && len(role.DependsOn) == 0 {
			gang = append(gang, s)
		}
	}
	return append(shapes, jointShapes(gang)...)
}

// obstacle says why the agents cannot hold a shape even when they are empty, or returns "".
func (known agents) obstacle(s shape) string {
	var described, others []realis.Offer
	for _, id := range slices.Sorted(maps.Keys(known)) {
		if a := known[id]; a.attributes != nil {
			described = append(described, realis.Offer{Resources: resourcesOf(a.size), Attributes: a.attributes})
		} else {
			others = append(others, realis.Offer{Resources: resourcesOf(a.size)})
		}
	}
	// s.each includes the executor already. TasksThatFit adds none for an executor that is not Thermos.
	task := realis.TaskConfig{Resources: resourcesOf(s.each), Executor: realis.Executor{Name: "counted"}}
	inOthers, err := realis.TasksThatFit(task, others) // which may meet any constraint
	if err != nil {
		return "" // Aurora will refuse such a task
	}
	task.Constraints = s.constraints
	inDescribed, _ := realis.TasksThatFit(task, described) // the resources have passed
	switch room := inOthers + inDescribed; {
	case room >= s.together:
		return ""
	case room > 0:
		return fmt.Sprintf("waits for more agents: the barrier needs all %d tasks of %s at once, and the agents can hold %d of them", s.together, s.taskRole, room)
	}
	return fmt.Sprintf("waits for an agent that can hold a task of %s: %s", s.taskRole, known.shortfall(s))
}

// shortfall names the resource of which no agent has enough, or else the combination.
func (known agents) shortfall(s shape) string {
	var most spec.Share
	for _, a := range known {
		most = share.Max(most, spec.Share{Amount: a.size})
	}
	const tooLittle = "it needs %v %s, and the most that an agent is known to have is %v"
	switch each := s.each; {
	case each.GPU > most.GPU:
		return fmt.Sprintf(tooLittle, each.GPU, "gpu", most.GPU)
	case each.MilliCPU > most.MilliCPU:
		return fmt.Sprintf(tooLittle, float64(each.MilliCPU)/1000, "vcore with its executor", float64(most.MilliCPU)/1000)
	case each.Memory > most.Memory:
		return fmt.Sprintf(tooLittle, spec.Bytes(each.Memory), "memory with its executor", spec.Bytes(most.Memory))
	case each.Disk > most.Disk:
		return fmt.Sprintf(tooLittle, spec.Bytes(each.Disk), "disk", spec.Bytes(most.Disk))
	case len(s.constraints) == 0:
		return "none that it may use is known to have all its resources together"
	}
	var names []string
	for _, c := range s.constraints {
		names = append(names, c.Name)
	}
	return "none is known that has its resources and meets its constraints on " + strings.Join(names, ", ")
}

func resourcesOf(a spec.Amount) realis.Resources {
	return realis.Resources{CPU: float64(a.MilliCPU) / 1000, RAMMB: a.Memory / int64(spec.MiB), DiskMB: a.Disk / int64(spec.MiB), GPU: a.GPU}
}

func shareOf(r realis.Resources) spec.Share {
	return spec.Share{Amount: spec.Amount{
		MilliCPU: int64(math.Round(r.CPU * 1000)), Memory: r.RAMMB * int64(spec.MiB), Disk: r.DiskMB * int64(spec.MiB), GPU: r.GPU,
	}}
}
