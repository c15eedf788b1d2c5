package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// setIndex counts the successes among the tasks of a SuccessSet, so that a step need not go through them.
type setIndex struct {
	ranges          spec.IndexRanges
	size, succeeded int
}

func (x *setIndex) has(index int) bool {
	i, _ := slices.BinarySearchFunc(x.ranges, index, func(r spec.IndexRange, index int) int { return cmp.Compare(r.Last, index) })
	return i < len(x.ranges) && x.ranges[i].First <= index
}

// move takes in that the task at an index has changed its kind.
func (x *setIndex) move(index int, from, to kind) {
	switch {
	case from == to || !x.has(index):
	case to == kindSucceeded:
		x.succeeded++
	case from == kindSucceeded:
		x.succeeded--
	}
}

// among returns the members of a group that are in the set.
func (x *setIndex) among(g group) []task {
	return slices.DeleteFunc(g.list(), func(t task) bool { return !x.has(t.Index) })
}

// setKey is what the tasks of a SuccessSet depend on.
type setKey struct {
	indices string
	tasks   int
}

// indexOfSet returns the index of one of a TaskRole's sets, and how many successes the set needs.
func (s *step) indexOfSet(role *spec.TaskRole, set spec.SuccessSet) (x *setIndex, needed int) {
	r, key := s.indexOf(s.attempt.TaskRole(role.Name)), setKey{set.Indices, role.Tasks()}
	x = r.sets[key]
	if x == nil {
		x = new(setIndex)
		x.ranges, _ = set.Ranges(role.Tasks()) // the spec is valid
		x.size = x.ranges.Count()
		for index, k := range r.kinds {
			x.move(index, kindUnlaunched, k)
		}
		if r.sets == nil {
			r.sets = map[setKey]*setIndex{}
		}
		r.sets[key] = x
	}
	return x, cmp.Or(set.Count, x.size)
}

// bySuccessSets returns the verdict of the first of a TaskRole's sets to have been met.
func (s *step) bySuccessSets(role *spec.TaskRole) (v *verdict) {
	for i, set := range role.FrameworkAttemptCompletionPolicy.SuccessSets {
		if x, needed := s.indexOfSet(role, set); needed > 0 && x.succeeded >= needed {
			t := nth(x.among(s.tally(role).succeeded), needed)
			v = earlier(v, inherit(t, fmt.Sprintf("%v succeeded, which met successSets[%d]", t, i)))
		}
	}
	return v
}

// byEmptySet returns the verdict of a Framework with no tasks. A set with no field says that it is not waiting to be given some.
func (s *step) byEmptySet() *verdict {
	needsNone := func(r spec.TaskRole) bool {
		return slices.Contains(r.FrameworkAttemptCompletionPolicy.SuccessSets, spec.SuccessSet{})
	}
	if !slices.ContainsFunc(s.spec.TaskRoles, needsNone) {
		return nil
	}
	return &verdict{outcomeOf(spec.CodeSucceeded, "there is no task to run"), s.attempt.StartTime}
}

// setQuorums returns those of a TaskRole's sets that are met, or that a few running tasks could meet.
func (s *step) setQuorums(role *spec.TaskRole) (found []quorum) {
	status := s.attempt.TaskRole(role.Name)
	for _, set := range role.FrameworkAttemptCompletionPolicy.SuccessSets {
		x, needed := s.indexOfSet(role, set)
		if needed == 0 || needed-x.succeeded > mostDated {
			continue
		}
		if running := x.among(s.group(status, kindRunning)); needed-x.succeeded <= len(running) {
			found = append(found, newQuorum(needed, x.among(s.group(status, kindSucceeded)), running))
		}
	}
	return found
}
