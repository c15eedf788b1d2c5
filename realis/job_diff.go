package realis

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// StoredJob is a job as the scheduler has it, with the instances to which that applies.
type StoredJob struct {
	Job       Job     `json:"job"`
	Instances []Range `json:"instances"`
}

// StoredJobs returns a job's cron template, or else one entry for each
// configuration that its active instances have. There is none for a job with neither.
func (c *Client) StoredJobs(ctx context.Context, key JobKey) ([]StoredJob, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	jobs, err := c.Jobs(ctx, key.Role)
	i := slices.IndexFunc(jobs, func(j Job) bool { return j.Key == key })
	if i < 0 {
		return nil, err
	}
	job := jobs[i]
	if job.CronSchedule != "" {
		return []StoredJob{{job, []Range{{0, job.Instances - 1}}}}, nil
	}
	groups, err := c.ConfigGroups(ctx, key)
	return convert(groups, func(g ConfigGroup) StoredJob {
		job.Task = g.Config
		return StoredJob{job, g.Instances}
	}), err
}

// JobDiff is how a job differs from what the scheduler has, instance by instance.
type JobDiff struct {
	Add       []Range          `json:"add,omitempty"`
	Remove    []Range          `json:"remove,omitempty"`
	Update    []InstanceChange `json:"update,omitempty"`
	Unchanged []Range          `json:"unchanged,omitempty"`
}

// InstanceChange is what would change for some instances that are alike now.
type InstanceChange struct {
	Instances []Range       `json:"instances"`
	Fields    []FieldChange `json:"fields"`
}

// FieldChange is a change of one of [Job.Fields]. From or To is empty where the field is not set.
type FieldChange struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// DiffJob compares a job of any kind with [Client.StoredJobs] of the key against,
// which is usually its own. It changes nothing. Instances that only does not
// list count as unchanged, unless only is nil.
func (c *Client) DiffJob(ctx context.Context, job Job, against JobKey, only []int) (JobDiff, error) {
	var err error
	if job.Task, err = c.CheckJob(ctx, job); err != nil { // which fills in the scheduler's defaults
		return JobDiff{}, err
	}
	if job.Instances > maxInstance+1 {
		return JobDiff{}, invalidf("job %s has %d instances, and at most %d can be compared", job.Key, job.Instances, maxInstance+1)
	}
	stored, err := c.StoredJobs(ctx, against)
	if err != nil {
		return JobDiff{}, err
	}
	return diffJob(stored, job, sortedSet(only), only == nil), nil
}

func diffJob(stored []StoredJob, job Job, only []int, all bool) JobDiff {
	inScope := func(n int) bool {
		_, found := slices.BinarySearch(only, n)
		return found || all
	}
	var diff JobDiff
	var add, remove, unchanged []int
	exists := map[int]bool{}
	for _, s := range stored {
		fields := changedFields(s.Job, job)
		var update []int
		for _, n := range InstancesIn(s.Instances) {
			exists[n] = true
			switch {
			case inScope(n) && n >= job.Instances:
				remove = append(remove, n)
			case inScope(n) && len(fields) > 0:
				update = append(update, n)
			default:
				unchanged = append(unchanged, n)
			}
		}
		if len(update) > 0 {
			diff.Update = append(diff.Update, InstanceChange{RangesOf(update), fields})
		}
	}
	for n := range job.Instances {
		if inScope(n) && !exists[n] {
			add = append(add, n)
		}
	}
	diff.Add, diff.Remove, diff.Unchanged = RangesOf(add), RangesOf(remove), RangesOf(unchanged)
	return diff
}

const executorDataField = "executor.data"

func changedFields(from, to Job) []FieldChange {
	before, after := from.Fields(), to.Fields()
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	var changes []FieldChange
	for _, name := range sortedSet(names) {
		if before[name] != after[name] {
			changes = append(changes, FieldChange{name, before[name], after[name]})
		}
	}
	// Aurora compares the data as text, so it replaces a task for another order of keys.
	if len(changes) == 0 && from.Task.Executor.Data != to.Task.Executor.Data {
		changes = append(changes, FieldChange{executorDataField, "as it is written now", "the same, written another way"})
	}
	return changes
}

// Fields returns the job's task and cron settings by path, with text in quotes, such as
// resources.cpu. Executor data that is a JSON object is taken apart too, under executor.data.
func (j Job) Fields() map[string]string {
	fields := map[string]string{}
	var task, document map[string]any
	encoded, _ := json.Marshal(j.Task) // only a CPU that is not finite fails, and then there are no fields
	_ = json.Unmarshal(encoded, &task)
	flatten(fields, "", task)
	if json.Unmarshal([]byte(j.Task.Executor.Data), &document) == nil {
		delete(fields, executorDataField)
		flatten(fields, executorDataField, document)
	}
	for _, name := range []string{"partitionPolicy.delay", "sla.duration"} {
		if nanoseconds, err := strconv.ParseInt(fields[name], 10, 64); err == nil {
			fields[name] = time.Duration(nanoseconds).String()
		}
	}
	if j.CronSchedule != "" {
		flatten(fields, "cronSchedule", j.CronSchedule)
		flatten(fields, "cronCollision", string(cmp.Or(j.CronCollision, CronKillExisting)))
	}
	return fields
}

func flatten(into map[string]string, path string, value any) {
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			flatten(into, strings.TrimPrefix(path+"."+key, "."), member)
		}
	case []any:
		for i, item := range v {
			flatten(into, fmt.Sprintf("%s[%d]", path, i), item)
		}
	case string:
		into[path] = strconv.Quote(v)
	case float64:
		into[path] = strconv.FormatFloat(v, 'f', -1, 64)
	case bool:
		into[path] = strconv.FormatBool(v)
	}
}
