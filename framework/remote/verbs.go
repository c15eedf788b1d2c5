package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Info describes the server, and says who it takes the caller for.
func (c *Client) Info(ctx context.Context) (Info, error) {
	return call(ctx, c, wire.GetInfo, "", wire.Nothing{})
}

// Get returns an object. A Framework has the status of every task.
func (c *Client) Get(ctx context.Context, name string) (spec.Object, error) {
	o, err := call(ctx, c, wire.Get, name, wire.Nothing{})
	return o.Value, err
}

// GetNotable is Get with only the tasks that are [spec.TaskStatus.Notable], and any that made the Framework fail.
func (c *Client) GetNotable(ctx context.Context, name string) (spec.Object, error) {
	o, err := call(ctx, c, wire.GetNotable, name, wire.Nothing{})
	return o.Value, err
}

// Summary is Get without a Framework's TaskStatuses.
func (c *Client) Summary(ctx context.Context, name string) (spec.Object, error) {
	o, err := call(ctx, c, wire.Summary, name, wire.Nothing{})
	return o.Value, err
}

// Runs returns the summaries of a name's runs that are kept, oldest first.
func (c *Client) Runs(ctx context.Context, name string) ([]spec.Object, error) {
	return objectsOf(call(ctx, c, wire.Runs, name, wire.Nothing{}))
}

func objectsOf(reply wire.Objects, err error) ([]spec.Object, error) {
	if err != nil {
		return nil, err
	}
	return wire.Values(reply.Objects), wire.Err(reply.Error)
}

// List returns a page of the objects that the caller may read. It asks for as many of the server's pages as that takes.
func (c *Client) List(ctx context.Context, options framework.ListOptions) (page framework.Page, damage error) {
	for limit := options.Limit; ; {
		part, err := call(ctx, c, wire.List, "", options)
		if err != nil {
			return framework.Page{}, err
		}
		if page.Cursor == "" {
			page.Cursor = part.Cursor
		}
		page.Objects, page.Continue = append(page.Objects, wire.Values(part.Objects)...), part.Continue
		damage = errors.Join(damage, wire.Err(part.Error))
		if page.Continue == "" || limit > 0 && len(page.Objects) >= limit {
			return page, damage
		}
		options.Continue, options.Limit = page.Continue, max(0, limit-len(page.Objects))
	}
}

// History returns a Framework's ended attempts and those of its tasks.
func (c *Client) History(ctx context.Context, name string) (spec.History, error) {
	return call(ctx, c, wire.History, name, wire.HistoryInput{})
}

// TaskHistory is History with the attempts of only one task.
func (c *Client) TaskHistory(ctx context.Context, name, taskRole string, index int) (spec.History, error) {
	return call(ctx, c, wire.History, name, wire.HistoryInput{TaskRole: taskRole, Index: &index})
}

// Endpoints returns the healthy tasks of a TaskRole, or for "" those of every TaskRole.
func (c *Client) Endpoints(ctx context.Context, name, taskRole string) ([]framework.Endpoint, error) {
	return call(ctx, c, wire.Endpoints, name, wire.EndpointsInput{TaskRole: taskRole})
}

// Processes returns the processes of the selected attempts.
func (c *Client) Processes(ctx context.Context, name string, tasks framework.TaskSelector) ([]framework.TaskProcesses, error) {
	return call(ctx, c, wire.Processes, name, tasks)
}

// Fetch copies a file from a task's sandbox to w, and returns its length. A download that breaks off is an error, and is not resumed.
func (c *Client) Fetch(ctx context.Context, name string, task framework.TaskSelector, path string, w io.Writer) (int64, error) {
	return download(ctx, c, wire.Fetch, name, wire.FetchInput{TaskSelector: task, Path: path}, w)
}

// Report has the server write a run's report, as package report does. The format is "html", "csv" or "json".
func (c *Client) Report(ctx context.Context, name, format string, w io.Writer) error {
	_, err := download(ctx, c, wire.Report, name, wire.ReportInput{Format: format}, w)
	return err
}

// Metrics returns what has been collected so far of a Framework's metrics.
func (c *Client) Metrics(ctx context.Context, name string) (*spec.MetricsStatus, error) {
	return call(ctx, c, wire.Metrics, name, wire.Nothing{})
}

// MetricPoints gives the values of one metric in one attempt. An auroraTaskID of "" means the last attempt.
func (c *Client) MetricPoints(ctx context.Context, name, auroraTaskID, metric string) iter.Seq2[spec.MetricPoint, error] {
	return sequence(func(yield func(spec.MetricPoint, error) bool) error {
		points, err := call(ctx, c, wire.MetricPoints, name, wire.PointsInput{Metric: metric, AuroraTaskID: auroraTaskID})
		for _, point := range points {
			if !yield(point, nil) {
				break
			}
		}
		return err
	})
}

// Trials returns an Experiment's trials, by number.
func (c *Client) Trials(ctx context.Context, name string) ([]spec.Trial, error) {
	return call(ctx, c, wire.Trials, name, wire.Nothing{})
}

// Stop ends an object's tasks. It returns once that is recorded.
func (c *Client) Stop(ctx context.Context, name string) error { return c.StopWithReason(ctx, name, "") }

// StopWithReason is Stop with a reason, which the status keeps.
func (c *Client) StopWithReason(ctx context.Context, name, reason string) error {
	return errorOf(call(ctx, c, wire.Stop, name, wire.Body[wire.StopInput]{Body: wire.StopInput{Reason: reason}}))
}

// Delete stops an object, and removes it once its tasks have ended.
func (c *Client) Delete(ctx context.Context, name string) error {
	return errorOf(call(ctx, c, wire.Delete, name, wire.Nothing{}))
}

// Forget removes an object without a word to its cluster.
func (c *Client) Forget(ctx context.Context, name string) error {
	return errorOf(call(ctx, c, wire.Forget, name, wire.Nothing{}))
}

// Suspend ends a Framework's tasks and keeps the Framework, or stops a Schedule from firing.
func (c *Client) Suspend(ctx context.Context, name string) error {
	return errorOf(call(ctx, c, wire.Suspend, name, wire.Nothing{}))
}

// Resume lets a suspended Framework or Schedule run again.
func (c *Client) Resume(ctx context.Context, name string) error {
	return errorOf(call(ctx, c, wire.Resume, name, wire.Nothing{}))
}

// Scale sets the taskNumber of some of a Framework's TaskRoles.
func (c *Client) Scale(ctx context.Context, name string, taskNumbers map[string]int) error {
	return c.ScaleWith(ctx, name, framework.ScaleOptions{TaskNumbers: taskNumbers})
}

// ScaleWith is Scale that can set the parallelism too.
func (c *Client) ScaleWith(ctx context.Context, name string, options framework.ScaleOptions) error {
	return errorOf(call(ctx, c, wire.Scale, name, wire.Body[framework.ScaleOptions]{Body: options}))
}

// Restart replaces tasks with new ones of the present spec.
func (c *Client) Restart(ctx context.Context, name string, options framework.RestartOptions) error {
	return errorOf(call(ctx, c, wire.Restart, name, wire.Body[framework.RestartOptions]{Body: options}))
}

// Rollback gives every TaskRole the task that it had before the last change.
func (c *Client) Rollback(ctx context.Context, name string) error {
	return errorOf(call(ctx, c, wire.Rollback, name, wire.Nothing{}))
}

// Trigger has a Schedule fire once more, now.
func (c *Client) Trigger(ctx context.Context, name string) (spec.Firing, error) {
	return call(ctx, c, wire.Trigger, name, wire.Nothing{})
}

// Queues returns the queues of every cluster that has some.
func (c *Client) Queues(ctx context.Context) ([]framework.QueueTree, error) {
	return call(ctx, c, wire.Queues, "", wire.Nothing{})
}

// SetQueues replaces the queues' configuration in the server that answers, until that is restarted. It is for admins.
// A server that is not the controller which serves the cluster refuses with framework.ErrConflict.
func (c *Client) SetQueues(ctx context.Context, config queue.Config) error {
	return errorOf(call(ctx, c, wire.SetQueues, "", wire.Body[*queue.Config]{Body: &config}))
}

// GC removes the runs that the options choose and the caller may change. It refuses options that name directories.
func (c *Client) GC(ctx context.Context, options framework.GCOptions) (framework.GCResult, error) {
	if len(options.TaskDirs)+len(options.SharedRoots)+len(options.UnknownUnder) > 0 {
		return framework.GCResult{}, fmt.Errorf("%w: a server removes no directories at a client's word", framework.ErrInvalid)
	}
	in := wire.GCInput{Selector: options.Selector, KeptRuns: options.KeptRuns, OlderThan: options.OlderThan.String(), Latest: options.Latest, DryRun: options.DryRun}
	runs, err := objectsOf(call(ctx, c, wire.GC, "", in))
	return framework.GCResult{Runs: runs}, err
}
