package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// versionIndex counts a TaskRole's tasks by the spec that they were launched from.
type versionIndex struct{ grouping[versionGroup] }

type versionGroup struct {
	spec.TaskVersion
	ended bool
}

func (x *versionIndex) set(index int, t *spec.TaskStatus) {
	a := &t.AttemptStatus
	if a.TaskVersion.Digest == "" || t.DeletionPending || t.State == spec.StateAttemptCompleted {
		x.remove(index)
		return
	}
	x.put(index, versionGroup{a.TaskVersion, a.CompletionStatus != nil})
}

// summary has one count for each digest, so scaling a TaskRole many times does not make it longer.
func (x *versionIndex) summary() []spec.TaskVersionCount {
	byDigest := map[string]spec.TaskVersionCount{}
	for handle, n := range x.sizes {
		group := handle.Value()
		count, known := byDigest[group.Digest]
		if !known || group.Generation < count.Generation {
			count.TaskVersion = group.TaskVersion
		}
		if group.ended {
			count.Ended += n
		} else {
			count.Active += n
		}
		byDigest[group.Digest] = count
	}
	return slices.SortedFunc(maps.Values(byDigest), func(a, b spec.TaskVersionCount) int {
		return cmp.Or(cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.Digest, b.Digest))
	})
}
