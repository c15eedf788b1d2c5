package policy

import (
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/realis"
)

// Expected returns the ids and statuses of a job's active tasks as they were last seen, if a read
// that showed the same would change nothing. It returns none for a job that must be read regardless.
// The Record must be packed.
func Expected(r *record.Record, job *record.Job) []realis.TaskState {
	if job.State != record.Launched {
		return nil
	}
	tasks := make([]realis.TaskState, 0, len(job.Instances))
	for i, state := range []byte(job.Instances) {
		if state == record.Clear {
			continue
		}
		a, found := attemptIn(r, job, i)
		if !found || state != record.Owned {
			return nil
		}
		status := realis.Status(a.AuroraStatus)
		if a.CompletionStatus != nil || status != realis.StatusRunning && status != realis.StatusPending {
			return nil
		}
		tasks = append(tasks, realis.TaskState{ID: a.AuroraTaskID, Status: status})
	}
	return tasks
}
