package policy

import (
	"cmp"
	"maps"
	"slices"
	"unique"

	"github.com/substorm-dev/substorm/framework/spec"
)

// versionIndex counts a TaskRole's tasks by the spec that they were launched from, so that a step need not go through them all.
type versionIndex struct {
	// groups has each task's, by index. A task that is not counted has the zero Handle.
	groups []unique.Handle[versionGroup]
	sizes  map[unique.Handle[versionGroup]]int
}

type versionGroup struct {
	spec.TaskVersion
	ended bool
}

func (x *versionIndex) resize(tasks int) {
	for i := tasks; i < len(x.groups); i++ {
		x.remove(i)
	}
	x.groups = slices.Grow(x.groups, max(0, tasks-len(x.groups)))[:tasks]
}

func (x *versionIndex) remove(index int) {
	group := x.groups[index]
	if x.sizes[group] > 1 {
		x.sizes[group]--
	} else {
		delete(x.sizes, group)
	}
	x.groups[index] = unique.Handle[versionGroup]{}
}

func (x *versionIndex) set(index int, t *spec.TaskStatus) {
	x.remove(index)
	a := &t.AttemptStatus
	if a.TaskVersion.Digest == "" || t.DeletionPending || t.State == spec.StateAttemptCompleted {
		return
	}
	if x.sizes == nil {
		x.sizes = map[unique.Handle[versionGroup]]int{}
	}
	x.groups[index] = unique.Make(versionGroup{a.TaskVersion, a.CompletionStatus != nil})
	x.sizes[x.groups[index]]++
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
