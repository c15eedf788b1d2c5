package spec

import (
	"strconv"
	"strings"
	"time"
)

// AtOnce returns the most tasks of the TaskRole that are active at the same time.
func (r *TaskRole) AtOnce() int { return min(valueOr(r.Parallelism, r.Tasks()), r.Tasks()) }

// parallelism refuses a cap under which some tasks would wait for ever.
func (c *checker) parallelism(path string, role *TaskRole, s *FrameworkSpec) {
	if role.Parallelism == nil {
		return
	}
	c.between(path, role.Parallelism, 0, maxTasks)
	c.require(s.Barrier == nil, path, "cannot be combined with a barrier, which needs all tasks at once")
	c.require(s.RestartScope != RestartGang, path, "cannot be combined with restartScope: Gang, whose tasks run and start again together")
	c.require(!role.Task.hasLimit(), path,
		"cannot be combined with a limit constraint: each batch of tasks is a job of its own, and Aurora counts the limit per job")
	c.require(role.AtOnce() == role.Tasks() || role.Task.RetryPolicy.MaxRetryCount != RetryAlways, path,
		"cannot be less than taskNumber when maxRetryCount is -2: no task ever finishes, so the others might never get their turn")
}

// MaxFailedRanges is the most ranges in ArrayStatus.FailedIndices.
const MaxFailedRanges = 100

// ArrayStatus is the progress of a TaskRole that has a Parallelism. Summaries have it too.
type ArrayStatus struct {
	// Waiting counts those of Counts.Pending that have not been launched.
	Waiting int `json:"waiting"`
	// AdmittedSlots is for how many tasks at once the Framework's queue has admitted the TaskRole, if it has a queue.
	AdmittedSlots int `json:"admittedSlots,omitempty"`
	// FailedIndices has the first MaxFailedRanges ranges of the tasks that have failed for good. Counts.Failed counts them all.
	FailedIndices IndexRanges `json:"failedIndices,omitempty"`
	// MeanSeconds is how long the finished tasks took from their launch to their end. It is 0 until one has finished.
	MeanSeconds float64 `json:"meanSeconds,omitempty"`
	// OldestStartTime is when the task was launched that has been running for longest.
	OldestStartTime time.Time `json:"oldestStartTime,omitzero"`
}

// IndexRange is the indices from First to Last, both included.
type IndexRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// IndexRanges are in ascending order, and do not touch.
type IndexRanges []IndexRange

// Count returns the number of indices.
func (ranges IndexRanges) Count() (n int) {
	for _, r := range ranges {
		n += r.Last - r.First + 1
	}
	return n
}

// String writes the ranges as "1,3-5".
func (ranges IndexRanges) String() string {
	parts := make([]string, len(ranges))
	for i, r := range ranges {
		parts[i] = strconv.Itoa(r.First)
		if r.Last > r.First {
			parts[i] += "-" + strconv.Itoa(r.Last)
		}
	}
	return strings.Join(parts, ",")
}
