package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// largestFirst has an order of shapes for each resource.
var largestFirst = []func(a, b shape) int{
	func(a, b shape) int { return cmp.Compare(b.each.MilliCPU, a.each.MilliCPU) },
	func(a, b shape) int { return cmp.Compare(b.each.Memory, a.each.Memory) },
	func(a, b shape) int { return cmp.Compare(b.each.Disk, a.each.Disk) },
	func(a, b shape) int { return cmp.Compare(b.each.GPU, a.each.GPU) },
}

// jointShapes returns what TaskRoles that must be placed at once ask of the agents together. Agents that cannot hold
// the largest few, even if each task were as small as the smallest of them, cannot hold the gang.
// So this rules out no gang that fits, and passes a few that only a search could rule out.
func jointShapes(gang []shape) (joint []shape) {
	rivals := map[string][]shape{} // by the constraints that choose their agents
	for _, s := range gang {
		// Aurora counts a limit for each job alone.
		s.constraints = slices.DeleteFunc(slices.Clone(s.constraints), func(c realis.Constraint) bool { return c.Limit > 0 })
		key := fmt.Sprint(s.constraints)
		rivals[key] = append(rivals[key], s)
	}
	for _, key := range slices.Sorted(maps.Keys(rivals)) {
		for _, order := range largestFirst {
			sorted := slices.SortedStableFunc(slices.Values(rivals[key]), order)
			all := sorted[0]
			all.taskRole = "several task roles"
			for _, s := range sorted[1:] {
				all.each = share.Min(spec.Share{Amount: all.each}, spec.Share{Amount: s.each}).Amount
				all.together += s.together
				joint = append(joint, all)
			}
		}
	}
	return joint
}
