package policy

import (
	"slices"
	"unique"
)

// grouping counts a TaskRole's tasks by something that many have in common, so that a step need not go through them all.
type grouping[K comparable] struct {
	// groups has each task's, by index. A task that is not counted has the zero Handle.
	groups []unique.Handle[K]
	sizes  map[unique.Handle[K]]int
}

func (x *grouping[K]) resize(tasks int) {
	for i := tasks; i < len(x.groups); i++ {
		x.remove(i)
	}
	x.groups = slices.Grow(x.groups, max(0, tasks-len(x.groups)))[:tasks]
}

func (x *grouping[K]) remove(index int) {
	group := x.groups[index]
	if x.sizes[group] > 1 {
		x.sizes[group]--
	} else {
		delete(x.sizes, group)
	}
	x.groups[index] = unique.Handle[K]{}
}

func (x *grouping[K]) put(index int, key K) {
	x.remove(index)
	if x.sizes == nil {
		x.sizes = map[unique.Handle[K]]int{}
	}
	x.groups[index] = unique.Make(key)
	x.sizes[x.groups[index]]++
}

// where returns the groups that pass a test, and how many tasks are in them.
func (x *grouping[K]) where(passes func(K) bool) (groups []unique.Handle[K], tasks int) {
	for group, size := range x.sizes {
		if passes(group.Value()) {
			groups, tasks = append(groups, group), tasks+size
		}
	}
	return groups, tasks
}
