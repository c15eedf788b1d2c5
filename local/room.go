package local

import (
	"math"

	"github.com/substorm-dev/substorm/local/internal/cluster"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// Room returns the most tasks of one size that a scheduler of this Config could run at once beside some other jobs.
// The others may leave the agents too split up for so many. scarcest is what runs out: "cpu", "memory", "disk" or "gpu".
func (c Config) Room(task realis.Resources, beside ...realis.Job) (tasks int, scarcest string) {
	agents, offered, need := float64(c.size().Agents), c.capacity(), footprint(task)
	most := math.Inf(1)
	for kind, name := range [...]string{cluster.MilliCPUs: "cpu", cluster.RAMMB: "memory", cluster.DiskMB: "disk", cluster.GPUs: "gpu"} {
		if need[kind] == 0 {
			continue
		}
		free := agents * offered[kind]
		for _, job := range beside {
			free -= float64(job.Instances) * footprint(job.Task.Resources)[kind]
		}
		room := min(agents*math.Floor(offered[kind]/need[kind]), math.Floor(max(0, free)/need[kind]))
		if room < most {
			most, scarcest = room, name
		}
	}
	return int(min(most, math.MaxInt32)), scarcest
}

func footprint(r realis.Resources) cluster.Resources {
	return cluster.Total([]*aurora.Resource{{NumCpus: &r.CPU}, {RamMb: &r.RAMMB}, {DiskMb: &r.DiskMB}, {NumGpus: &r.GPU}}).Plus(1, executorOverhead)
}

// AgentsMeeting returns how many agents of a scheduler of this Config could take a task that has these constraints.
func (c Config) AgentsMeeting(constraints ...realis.Constraint) int {
	var task aurora.TaskConfig
	for _, k := range constraints {
		rule := &aurora.TaskConstraint{Value: &aurora.ValueConstraint{Values: k.Values, Negated: k.Negated}}
		if k.Limit > 0 {
			rule = &aurora.TaskConstraint{Limit: &aurora.LimitConstraint{Limit: 1}}
		}
		task.Constraints = append(task.Constraints, &aurora.Constraint{Name: k.Name, Constraint: rule})
	}
	return cluster.Eligible(c.agents(""), &task)
}
