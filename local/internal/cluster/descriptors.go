package cluster

import (
	"fmt"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// Descriptors says how the tasks of all agents share the open files of one process.
type Descriptors struct {
	// Limit is the process's own, and Available the part of it that tasks may take.
	Limit, Available int
	// Need returns what one task takes. If it is nil, tasks take none.
	Need func(*aurora.TaskConfig) int
}

func (c *Cluster) descriptorsOf(config *aurora.TaskConfig) int {
	if need := c.settings.Descriptors.Need; need != nil {
		return need(config)
	}
	return 0
}

// lacksDescriptors reports whether a task of g must wait for another to end. One task may always run.
func (c *Cluster) lacksDescriptors(g *group) bool {
	return c.descriptorsTaken > 0 && c.descriptorsTaken+g.descriptors > c.settings.Descriptors.Available
}

func (c *Cluster) descriptorsReason() string {
	return fmt.Sprintf("Insufficient: open files (the embedded scheduler's ulimit -n is %d)", c.settings.Descriptors.Limit)
}
