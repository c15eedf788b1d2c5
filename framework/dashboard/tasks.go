package dashboard

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/export"
	"github.com/substorm-dev/substorm/framework/internal/htmlreport"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

const (
	// sampledTasks is about how many of a Framework's tasks are read to explain it.
	sampledTasks = 1000
	// A page lists so many tasks, and besides them so many that have failed. They share listedAttempts.
	listedTasks, listedFailures, listedAttempts = 32, 8, 80
	// A Framework with more tasks than this shows the processes of only one.
	fewTasks = 8
)

// glancing is a Service whose Get costs the same for a Framework of any size.
type glancing struct{ *framework.Service }

func (g glancing) Get(ctx context.Context, name string) (spec.Object, error) {
	return service.GetSome(ctx, g.Service, name, sample)
}

func countTasks(f *spec.Framework) (n int) {
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		n += sum(role.Counts)
	}
	return n
}

func sum(c spec.TaskCounts) int {
	return c.Pending + c.Running + c.Retrying + c.Stopping + c.Stopped + c.Succeeded + c.Failed
}

func oneTask(taskRole string, index int) service.TaskRange {
	return service.TaskRange{TaskRole: taskRole, First: index, Last: index}
}

// firstTasks returns all of a Framework's tasks if it has no more than most, and otherwise an equal share of each TaskRole.
func firstTasks(f *spec.Framework, most int) (ranges []service.TaskRange) {
	roles := f.Status.AttemptStatus.TaskRoleStatuses
	each := most
	if countTasks(f) > most {
		each = max(1, most/len(roles))
	}
	for _, role := range roles[:min(len(roles), most)] {
		ranges = append(ranges, service.TaskRange{TaskRole: role.Name, Last: each - 1})
	}
	return ranges
}

// sample takes the first tasks, those that the summary blames, and the last to be launched, which are the likeliest to wait.
func sample(f *spec.Framework) []service.TaskRange {
	ranges, attempt := firstTasks(f, sampledTasks), &f.Status.AttemptStatus
	if end := attempt.CompletionStatus; end != nil && end.Trigger != nil {
		ranges = append(ranges, oneTask(end.Trigger.TaskRoleName, end.Trigger.TaskIndex))
	}
	for _, role := range attempt.TaskRoleStatuses {
		launched := sum(role.Counts)
		if role.Array != nil {
			launched -= role.Array.Waiting
			for _, failed := range role.Array.FailedIndices[:min(len(role.Array.FailedIndices), listedFailures)] {
				ranges = append(ranges, oneTask(role.Name, failed.First))
			}
		}
		ranges = append(ranges, service.TaskRange{TaskRole: role.Name, First: launched - listedTasks, Last: launched - 1})
	}
	return ranges
}

// tasksPart is what the page of a Framework has besides its report.
type tasksPart struct {
	Roles     []spec.TaskRoleStatus
	Endpoints []framework.Endpoint
	// Note says which tasks are listed, if not all are. Previous and Next are the addresses of the neighbouring ones.
	Note, Previous, Next string
	// Processes is the address from which the script loads them, or "".
	Processes string
}

// frameworkReport takes a Framework that has its sample of tasks.
func (v *visit) frameworkReport(f *spec.Framework, in explain.Input, live *htmlreport.Live) (*htmlreport.Page, *tasksPart, error) {
	ref, total := f.Metadata.Ref(), countTasks(f)
	part := &tasksPart{Roles: f.Status.AttemptStatus.TaskRoleStatuses}
	ranges := v.listed(f, live.Why.Failure, part)
	object, err := service.GetSome(v.ctx, v.service, ref, func(*spec.Framework) []service.TaskRange { return ranges })
	if err != nil {
		return nil, nil, err
	}
	history, err := service.HistoryOfSome(v.ctx, v.service, ref, ranges)
	if err != nil {
		return nil, nil, err
	}
	listed := object.(*spec.Framework)
	all := export.Attempts(listed, history)
	attempts := latest(all)
	live.Partial = part.Note != "" || len(attempts) < len(all)
	live.Task = func(t *spec.TaskAttempt) string { return v.Task(ref, t) }
	if total > sampledTasks {
		for i := range live.Why.Waits {
			if wait := &live.Why.Waits[i]; wait.Index != nil {
				wait.Message += fmt.Sprintf(" (in a sample of the %d tasks)", total)
			}
		}
	}
	part.Endpoints = slices.DeleteFunc(service.EndpointsIn(listed), func(e framework.Endpoint) bool { return len(e.Ports) == 0 })
	if len(attempts) > 0 {
		part.Processes = v.Run(ref) + "/processes"
		if total > fewTasks {
			part.Processes += "?" + taskQuery(ranges[0].TaskRole, ranges[0].First).Encode()
		}
	}
	report, err := htmlreport.Framework{
		Framework: f, Ended: history.Attempts, Attempts: attempts, Metrics: in.Metrics, Now: in.Now, Live: live,
		Points: func(auroraTaskID, metric string) htmlreport.Points {
			return v.service.MetricPoints(v.ctx, ref, auroraTaskID, metric)
		},
	}.Page()
	return report, part, err
}

// listed chooses the tasks that a page lists, the one to blame first.
func (v *visit) listed(f *spec.Framework, failure *explain.Failure, part *tasksPart) (ranges []service.TaskRange) {
	total := countTasks(f)
	if failure != nil && failure.Task != nil {
		ranges = append(ranges, oneTask(failure.Task.TaskRole, failure.Task.Index))
	}
	if role := f.Status.AttemptStatus.TaskRole(v.Query.Get("role")); role != nil && sum(role.Counts) > 0 {
		from, _ := strconv.Atoi(v.Query.Get("from"))
		size := sum(role.Counts)
		from = max(0, min(from, size-1))
		to := min(from+listedTasks, size)
		part.Note = fmt.Sprintf("Listed are %s to %s, of %d tasks.", textfmt.TaskName(role.Name, from), textfmt.TaskName(role.Name, to-1), total)
		if from > 0 {
			part.Previous = v.Tasks(f.Metadata.Ref(), role.Name, max(0, from-listedTasks))
		}
		if to < size {
			part.Next = v.Tasks(f.Metadata.Ref(), role.Name, to)
		}
		return append(ranges, service.TaskRange{TaskRole: role.Name, First: from, Last: to - 1})
	}
	if total <= listedTasks {
		return append(ranges, firstTasks(f, listedTasks)...)
	}
	part.Note = fmt.Sprintf("Of %d tasks, some that have failed or are under way are listed, and the first of each role. Choose a role to see the others.", total)
	failed := tasksWhere(f, listedFailures, func(a *spec.TaskAttemptStatus) bool { return explain.EndingOf(a.CompletionStatus).IsFailure() })
	active := tasksWhere(f, listedTasks/2, func(a *spec.TaskAttemptStatus) bool { return a.CompletionStatus == nil && !a.StartTime.IsZero() })
	return slices.Concat(ranges, failed, active, firstTasks(f, listedTasks/2))
}

func tasksWhere(f *spec.Framework, most int, want func(*spec.TaskAttemptStatus) bool) (ranges []service.TaskRange) {
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		for i := 0; i < len(role.TaskStatuses) && len(ranges) < most; i++ {
			if t := &role.TaskStatuses[i]; want(&t.AttemptStatus) {
				ranges = append(ranges, oneTask(role.Name, t.Index))
			}
		}
	}
	return ranges
}

// latest keeps as many of each task's last attempts as make up listedAttempts. They are ordered by task.
func latest(attempts []spec.TaskAttempt) []spec.TaskAttempt {
	for each := listedAttempts; len(attempts) > listedAttempts && each > 0; each-- {
		var kept []spec.TaskAttempt
		for i, t := range attempts {
			if j := i + each; j >= len(attempts) || attempts[j].Index != t.Index || attempts[j].TaskRoleName != t.TaskRoleName {
				kept = append(kept, t)
			}
		}
		attempts = kept
	}
	return attempts
}

func taskQuery(taskRole string, index int) url.Values {
	return url.Values{"role": {taskRole}, "index": {strconv.Itoa(index)}}
}

// Tasks returns the address of a Framework's page with a TaskRole's tasks from an index on.
func (v *visit) Tasks(ref, taskRole string, from int) string {
	return fmt.Sprintf("%s?role=%s&from=%d#roles", v.Run(ref), url.QueryEscape(taskRole), from)
}

// Task returns the address of an attempt's output. One that has not ended is followed through the retries to come.
func (v *visit) Task(ref string, t *spec.TaskAttempt) string {
	query := taskQuery(t.TaskRoleName, t.Index)
	if t.AttemptStatus.CompletionStatus != nil {
		query.Set("attempt", attemptName(t.FrameworkAttemptID, t.AttemptStatus.ID))
	}
	return v.Run(ref) + "/task?" + query.Encode()
}

// attemptName has the Framework's attempt before the task's, unless it is the first.
func attemptName(frameworkAttempt, attempt int) string {
	if frameworkAttempt > 0 {
		return fmt.Sprintf("%d.%d", frameworkAttempt, attempt)
	}
	return strconv.Itoa(attempt)
}
