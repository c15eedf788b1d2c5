package realis

import (
	"context"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// TaskState is the part of a [Task] that a monitor needs.
//
// The states of one poll share the memory behind their slices: do not change
// those, and clone one that you keep for long. A string is safe to keep.
type TaskState struct {
	ID       string `json:"id"`
	Job      JobKey `json:"job"`
	Instance int    `json:"instance"`
	Status   Status `json:"status"`

	// Host and Ports are empty until the task is assigned. Ports are in order of name.
	Host  string `json:"host,omitempty"`
	Ports []Port `json:"ports,omitempty"`

	// AncestorID is the task that Aurora replaced with this one.
	AncestorID string `json:"ancestorId,omitempty"`

	// Events are oldest first. A task in INIT has none.
	Events []TaskEvent `json:"events,omitempty"`

	// Metadata are the task's labels, in no particular order. Another client may have repeated a key.
	Metadata []Label `json:"metadata,omitempty"`
}

// Port is a port that the scheduler has assigned to a task.
type Port struct {
	Name   string `json:"name"`
	Number int    `json:"number"`
}

// Label is one entry of a task's metadata.
type Label struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Label returns the value that the task's metadata has for a key, or "" if it has
// none. Of several, it is the one that sorts last, as in [TaskConfig.Metadata].
func (t TaskState) Label(key string) (value string) {
	for _, label := range t.Metadata {
		if label.Key == key {
			value = max(value, label.Value)
		}
	}
	return value
}

// TaskPoll is the answer to [Client.PollTasks].
type TaskPoll struct {
	Tasks []TaskState `json:"tasks"` // in no particular order
	Bytes int         `json:"bytes"` // the size of the reply, uncompressed
}

// PollTasks is like [Client.Tasks] for a caller that asks often, or about
// thousands of tasks. It reads less of each, at a small fraction of the cost.
func (c *Client) PollTasks(ctx context.Context, q Query) (TaskPoll, error) {
	return c.pollTasks(ctx, q, nil)
}

// pollTasks returns the tasks that parts has left, which are all if it is nil.
func (c *Client) pollTasks(ctx context.Context, q Query, parts *taskParts) (TaskPoll, error) {
	query, err := q.thrift()
	if query == nil {
		return TaskPoll{}, err
	}
	args := arguments{structArg(1, query)}
	tasks, size, err := skim(ctx, c, "getTasksWithoutConfigs", args, parts, scanTasks, taskStatesFromThrift)
	if needsConfigs(err) {
		tasks, size, err = skim(ctx, c, "getTasksStatus", args, parts, scanTasks, taskStatesFromThrift)
	}
	return TaskPoll{tasks, size}, err
}

func taskStatesFromThrift(r *aurora.Result_) ([]TaskState, bool) {
	scheduled := orZero(r.ScheduleStatusResult_).Tasks
	if !tasksComplete(scheduled) {
		return nil, false
	}
	return convert(scheduled, func(s *aurora.ScheduledTask) TaskState {
		t := taskFromThrift(s)
		return TaskState{
			ID: t.ID, Job: t.Job, Instance: t.Instance, Status: t.Status, Host: t.Host, AncestorID: t.AncestorID, Events: t.Events,
			Ports:    convert(slices.Sorted(maps.Keys(t.Ports)), func(name string) Port { return Port{name, t.Ports[name]} }),
			Metadata: convert(s.AssignedTask.Task.Metadata, func(m *aurora.Metadata) Label { return Label{m.Key, m.Value} }),
		}
	}), true
}

// JobPoll is the answer to [Client.PollJobs].
type JobPoll struct {
	Jobs  []JobCounts `json:"jobs"`  // in no particular order
	Bytes int         `json:"bytes"` // the size of the reply, uncompressed
}

// PollJobs is like [Client.JobSummaries] without the configurations, at a small
// fraction of the cost. The scheduler still sends one for each job, ended or
// not: compare Bytes with that of [Client.PollTasks] to learn which is cheaper.
func (c *Client) PollJobs(ctx context.Context, role string) (JobPoll, error) {
	args, err := roleArgs(role)
	if err != nil {
		return JobPoll{}, err
	}
	jobs, size, err := skim(ctx, c, "getJobSummary", args, nil, scanJobs, jobCountsFromThrift)
	return JobPoll{jobs, size}, err
}

func jobCountsFromThrift(r *aurora.Result_) ([]JobCounts, bool) {
	list := orZero(r.JobSummaryResult_).Summaries
	if !summariesComplete(list) {
		return nil, false
	}
	return convert(list, countsFromThrift), true
}

// skim is like fetch, and also returns the size of the reply. Only a reply that
// scan gives up on goes to the generated code, and then to extract.
func skim[T any](ctx context.Context, c *Client, method string, args arguments, parts *taskParts,
	scan func(method string, reply []byte) ([]T, bool), extract func(*aurora.Result_) ([]T, bool),
) (list []T, size int, err error) {
	req, err := c.thriftRequest(method, args, func(r *aurora.Response) (ok bool) {
		list, ok = extract(orZero(r.Result_))
		return ok
	})
	if err != nil {
		return nil, 0, err
	}
	generated := req.accept
	req.parts = parts
	req.accept = func(reply []byte) error {
		size = len(reply)
		if scanned, ok := scan(method, reply); ok {
			list = scanned
			return nil
		}
		return generated(reply)
	}
	if _, err := c.send(ctx, req); err != nil {
		return nil, 0, err
	}
	return list, size, nil
}
