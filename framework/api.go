package framework

import (
	"context"
	"io"
	"iter"

	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// API has the verbs of a [Service] that do not drive anything, and so work the same through a server.
// A program that takes an API can be given either a Service or a remote.Client.
//
// The Service documents each method. Later versions may add methods, so embed an API in any type of your own that is to be one.
type API interface {
	Submit(ctx context.Context, object Object) (Object, error)
	Create(ctx context.Context, object Object) (Object, error)
	SubmitAll(ctx context.Context, objects []Object, options SubmitOptions) ([]Object, error)
	Retry(ctx context.Context, name string, mended Object, options RetryOptions) (*RetryPlan, error)
	Check(ctx context.Context, object Object) error
	Diff(ctx context.Context, object Object) ([]Difference, error)
	Plan(ctx context.Context, object Object, options PlanOptions) (*Plan, error)

	Get(ctx context.Context, name string) (Object, error)
	GetNotable(ctx context.Context, name string) (Object, error)
	Summary(ctx context.Context, name string) (Object, error)
	Runs(ctx context.Context, name string) ([]Object, error)
	List(ctx context.Context, options ListOptions) (Page, error)
	Wait(ctx context.Context, name string) (Object, error)
	Track(ctx context.Context, name string) iter.Seq2[Change, error]
	Watch(ctx context.Context, options WatchOptions) iter.Seq2[Change, error]

	Events(ctx context.Context, name string) iter.Seq2[Event, error]
	History(ctx context.Context, name string) (History, error)
	TaskHistory(ctx context.Context, name, taskRole string, index int) (History, error)
	Endpoints(ctx context.Context, name, taskRole string) ([]Endpoint, error)
	WatchEndpoints(ctx context.Context, name, taskRole string) iter.Seq2[EndpointChange, error]
	Processes(ctx context.Context, name string, tasks TaskSelector) ([]TaskProcesses, error)
	Logs(ctx context.Context, name string, q LogQuery) iter.Seq2[LogLine, error]
	Fetch(ctx context.Context, name string, task TaskSelector, path string, w io.Writer) (int64, error)
	Metrics(ctx context.Context, name string) (*MetricsStatus, error)
	WaitMetrics(ctx context.Context, name string) (*MetricsStatus, error)
	MetricPoints(ctx context.Context, name, auroraTaskID, metric string) iter.Seq2[MetricPoint, error]
	Trials(ctx context.Context, name string) ([]spec.Trial, error)
	WatchTrials(ctx context.Context, name string) iter.Seq2[TrialEvent, error]

	Stop(ctx context.Context, name string) error
	StopWithReason(ctx context.Context, name, reason string) error
	Delete(ctx context.Context, name string) error
	Forget(ctx context.Context, name string) error
	Suspend(ctx context.Context, name string) error
	Resume(ctx context.Context, name string) error
	Scale(ctx context.Context, name string, taskNumbers map[string]int) error
	ScaleWith(ctx context.Context, name string, options ScaleOptions) error
	Restart(ctx context.Context, name string, options RestartOptions) error
	Rollback(ctx context.Context, name string) error
	WaitForUpdate(ctx context.Context, name string) (*Framework, error)
	Trigger(ctx context.Context, name string) (Firing, error)

	Queues(ctx context.Context) ([]QueueTree, error)
	SetQueues(ctx context.Context, config queue.Config) error
	GC(ctx context.Context, options GCOptions) (GCResult, error)
}

var _ API = (*Service)(nil)
