package realis

import (
	"context"
	"slices"
)

// JobStatus is where a job's instances stand.
type JobStatus struct {
	Key JobKey `json:"key"`

	// Tasks has the newest task of each instance of the job's latest run, and
	// Earlier the other tasks that the scheduler retains, the last to change first.
	Tasks   []TaskStatus `json:"tasks"`
	Earlier []Task       `json:"earlier,omitempty"`

	// Update is the job's active update, if it has one.
	Update *UpdateSummary `json:"update,omitempty"`
}

// TaskStatus is a task, with the reason why it is not placed if it is PENDING.
type TaskStatus struct {
	Task
	PendingReason string `json:"pendingReason,omitempty"`
}

// Summary counts the newest tasks by state, and quotes the first that ended badly.
func (s JobStatus) Summary() string {
	return describeTasks(convert(s.Tasks, func(t TaskStatus) Task { return t.Task }))
}

// JobStatuses returns, in order of key, each job that has a task that matches.
// The query names a Role, which may be [AllRoles], or one job, and no Statuses or Hosts.
func (c *Client) JobStatuses(ctx context.Context, q Query) ([]JobStatus, error) {
	if q.Statuses != nil || q.Hosts != nil || (q.Role == "" && len(q.Jobs) != 1) {
		return nil, invalidf("a query for the status of jobs names a role or one job, and no Statuses or Hosts")
	}
	tasks, err := c.Tasks(ctx, q)
	if len(tasks) == 0 {
		return nil, err
	}
	var reasons map[string]string
	if slices.ContainsFunc(tasks, func(t Task) bool { return t.Status == StatusPending }) {
		if reasons, err = c.PendingReasons(ctx, q); err != nil {
			return nil, err
		}
	}
	active := UpdateQuery{Role: q.Role, Statuses: ActiveUpdateStatuses()}
	if len(q.Jobs) == 1 {
		active.Job = q.Jobs[0]
	}
	updates, err := c.Updates(ctx, active)
	if err != nil {
		return nil, err
	}
	var jobs []JobStatus
	for ofJob := range byJob(tasks) {
		jobs = append(jobs, statusOf(ofJob, reasons, updates))
	}
	return jobs, nil
}

func statusOf(tasks []Task, reasons map[string]string, updates []UpdateSummary) JobStatus {
	s := JobStatus{Key: tasks[0].Job}
	newest := map[string]bool{}
	for _, t := range newestOfJob(tasks) {
		newest[t.ID] = true
		s.Tasks = append(s.Tasks, TaskStatus{t, reasons[t.ID]})
	}
	s.Earlier = slices.DeleteFunc(slices.Clone(tasks), func(t Task) bool { return newest[t.ID] })
	slices.SortStableFunc(s.Earlier, func(a, b Task) int { return b.LastEvent().Time.Compare(a.LastEvent().Time) })
	if i := slices.IndexFunc(updates, func(u UpdateSummary) bool { return u.Key.Job == s.Key }); i >= 0 {
		s.Update = &updates[i]
	}
	return s
}
