package spec

import (
	"fmt"
	"strconv"
	"strings"
)

// SuccessSet is some of a TaskRole's tasks, whose success is that of the Framework attempt.
type SuccessSet struct {
	// Indices names the tasks in rising order, such as "0,3-5". When empty, the set is all of the TaskRole's.
	Indices string `json:"indices,omitempty"`
	// Count is how many of them must succeed. When 0, all must, so a set with no field is met at once in a Framework with no tasks.
	Count int `json:"count,omitempty"`
}

// Ranges returns the set's tasks among so many, or what is wrong with Indices.
func (s SuccessSet) Ranges(tasks int) (ranges IndexRanges, err error) {
	if s.Indices == "" {
		return IndexRanges{{0, tasks - 1}}, nil
	}
	if len(s.Indices) > maxIndicesBytes {
		return nil, fmt.Errorf("has %d bytes; the limit is %d", len(s.Indices), maxIndicesBytes)
	}
	for part := range strings.SplitSeq(s.Indices, ",") {
		r, ok := parseRange(part)
		switch {
		case !ok:
			return nil, fmt.Errorf("has %.20q, which is not an index or a rising range such as 3-5", part)
		case r.Last >= tasks:
			return nil, fmt.Errorf("has the index %d, which must be less than the number of tasks, %d", r.Last, tasks)
		case len(ranges) > 0 && r.First <= ranges[len(ranges)-1].Last:
			return nil, fmt.Errorf("must be in rising order, and has %d after %d", r.First, ranges[len(ranges)-1].Last)
		}
		ranges = append(ranges, r)
	}
	return ranges, nil
}

func parseRange(text string) (IndexRange, bool) {
	from, to, isRange := strings.Cut(text, "-")
	first, err := strconv.Atoi(from)
	if err != nil || !isRange {
		return IndexRange{first, first}, err == nil
	}
	last, err := strconv.Atoi(to)
	return IndexRange{first, last}, err == nil && first < last
}

// These limits are those of a Kubernetes Job.
const (
	maxSuccessSets  = 20
	maxIndicesBytes = 64 << 10
)

// isRetriedWhole reports whether a failure can lead to another Framework attempt by the spec's retry policies.
func (s *FrameworkSpec) isRetriedWhole() bool {
	return s.RestartScope == RestartGang || s.RetryPolicy.FancyRetryPolicy || s.RetryPolicy.MaxRetryCount != 0
}

// batchPolicy checks the fields of a CompletionPolicy that are for many independent tasks.
func (c *checker) batchPolicy(path string, role *TaskRole, s *FrameworkSpec) {
	p := &role.FrameworkAttemptCompletionPolicy
	c.require(len(p.SuccessSets) <= maxSuccessSets, path+".successSets", "has %d sets; the limit is %d", len(p.SuccessSets), maxSuccessSets)
	for i, set := range p.SuccessSets[:min(len(p.SuccessSets), maxSuccessSets)] {
		at := item(path+".successSets", i)
		ranges, err := set.Ranges(role.Tasks())
		size := ranges.Count()
		c.require(err == nil, at+".indices", "%v", err)
		c.require(err != nil || set.Count >= 0 && set.Count <= size, at+".count", "must be from 0 to %d, the number of tasks in the set, not %d", size, set.Count)
	}
	c.require(!p.FailAtEnd || p.AfterSuccess == "" || p.AfterSuccess == AfterSuccessStop, path+".failAtEnd",
		"cannot be combined with afterSuccess: %s, since a deciding success leaves no end at which to fail", p.AfterSuccess)
	c.require(len(p.SuccessSets) == 0 && !p.WorkQueue || !valueOr(role.KeepSucceeded, false) || !s.isRetriedWhole(), path,
		"cannot have successSets or workQueue with keepSucceeded in a Framework that is retried whole: a kept success could end the next attempt before anything had run")
	if p.WorkQueue {
		at := path + ".workQueue"
		c.require(!p.Decides() && !p.FailAtEnd && p.AfterSuccess == "", at, "cannot be combined with another rule of success, afterSuccess or failAtEnd")
		c.require(s.RestartScope != RestartGang && s.Barrier == nil, at, "cannot be combined with a gang or a barrier, which need every task to run")
		c.require(role.Task.RetryPolicy.MaxRetryCount != RetryAlways, at, "cannot be combined with a maxRetryCount of -2, under which no success is final")
	}
}
