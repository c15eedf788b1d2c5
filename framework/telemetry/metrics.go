package telemetry

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// readTimeout bounds a scrape's reads of the store.
const readTimeout = 10 * time.Second

// A scrape is one reading of the metrics.
type scrape struct {
	out     chan<- prometheus.Metric
	service *framework.Service
	cluster string
}

// emit sends one sample. Its labels are pairs of a name and a value.
func (s scrape) emit(kind prometheus.ValueType, name, help string, value float64, label ...string) {
	labels := prometheus.Labels{}
	for pair := range slices.Chunk(label, 2) {
		labels[pair[0]] = pair[1]
	}
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("substorm_"+name, help, nil, labels), kind, value)
}

func (s scrape) gauge(name, help string, value float64, label ...string) {
	s.emit(prometheus.GaugeValue, name, help, value, label...)
}

func (s scrape) counter(name, help string, value float64, label ...string) {
	s.emit(prometheus.CounterValue, name, help, value, label...)
}

var truth = map[bool]float64{true: 1}

// Describe leaves the metrics unchecked, so that registering them reads no state.
func (Monitor) Describe(chan<- *prometheus.Desc) {}

// Collect reads the Controller's counters and its store. It logs and leaves out the series that it cannot read.
func (m Monitor) Collect(out chan<- prometheus.Metric) {
	config := service.ConfigOf(m.Controller.Service())
	s, stats := scrape{out, m.Controller.Service(), config.Cluster}, m.stats()
	s.controller(stats)

	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	err := cmp.Or(s.queues(ctx), s.experiments(ctx), s.frameworks(ctx))
	if err != nil {
		config.Logger.WarnContext(ctx, "the metrics leave out the series that cannot be read", "error", err)
	}
	s.gauge("store_up", "Whether the last reads and writes of the state succeeded.", truth[stats.StoreError == "" && err == nil])
}

func (s scrape) controller(stats framework.Stats) {
	s.gauge("serving", "Whether this process drives the cluster's Frameworks, rather than waiting to take over.", truth[stats.Serving])
	s.gauge("cluster_up", "Whether the scheduler answered when last asked, and takes the credentials.", truth[stats.ClusterError == ""])
	s.gauge("frameworks_driven", "Frameworks that this process drives.", float64(stats.Frameworks))
	s.counter("polls_total", "Polls of Aurora roles.", float64(stats.Polls))
	s.counter("poll_errors_total", "Polls that failed.", float64(stats.PollErrors))
	s.counter("poll_seconds_total", "Time spent in polls.", stats.PollTime.Seconds())
	for kind, n := range map[string]int64{"launch": stats.Launches, "kill": stats.Kills, "fence": stats.Fences} {
		s.counter("writes_total", "Requests that change the cluster.", float64(n), "kind", kind)
	}
	s.counter("write_errors_total", "Times that writing to the cluster had to pause.", float64(stats.WriteErrors))
	s.counter("store_errors_total", "Failures of the store.", float64(stats.StoreErrors))
	s.counter("classify_errors_total", "Failures about which Classify gave no answer.", float64(stats.ClassifyErrors))
	for outcome, n := range map[string]int64{"succeeded": stats.TasksSucceeded, "failed": stats.TasksFailed} {
		s.counter("task_attempts_total", "Task attempts that ended by themselves.", float64(n), "outcome", outcome)
	}
}

// list returns the objects of a kind that belong to the cluster, or to none yet.
func (s scrape) list(ctx context.Context, kind string) ([]spec.Object, error) {
	page, err := s.service.List(ctx, framework.ListOptions{Selector: framework.Selector{Kind: kind}})
	return slices.DeleteFunc(page.Objects, func(o spec.Object) bool { return cmp.Or(o.Meta().Cluster, s.cluster) != s.cluster }), err
}

// phases counts objects by phase. Each of the usual phases has a series even while no object is in it.
func (s scrape) phases(name, help string, objects []spec.Object, usual []explain.Phase) {
	counts := map[explain.Phase]int{}
	for _, phase := range usual {
		counts[phase] = 0
	}
	for _, o := range objects {
		counts[explain.PhaseOf(o)]++
	}
	for phase, n := range counts {
		s.gauge(name, help, float64(n), "state", string(phase))
	}
}

func (s scrape) frameworks(ctx context.Context) error {
	objects, err := s.list(ctx, spec.KindFramework)
	if err != nil {
		return err
	}
	s.phases("frameworks", "The cluster's Frameworks in the store.", objects, explain.Phases())
	paused, tasks := 0, map[string]int{}
	countTasks(tasks, framework.TaskCounts{}) // so that every state has a series
	for _, o := range objects {
		f := o.(*framework.Framework)
		if f.Finished() {
			continue
		}
		if f.Status.Paused != "" {
			paused++
		}
		for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
			countTasks(tasks, role.Counts)
		}
	}
	s.gauge("frameworks_paused", "Frameworks whose controller cannot act.", float64(paused))
	for state, n := range tasks {
		s.gauge("tasks", "Tasks of the unfinished Frameworks.", float64(n), "state", state)
	}
	return nil
}

func countTasks(byState map[string]int, c framework.TaskCounts) {
	byState["pending"] += c.Pending
	byState["running"] += c.Running
	byState["retrying"] += c.Retrying
	byState["stopping"] += c.Stopping
	byState["succeeded"] += c.Succeeded
	byState["failed"] += c.Failed
	byState["stopped"] += c.Stopped
}

func (s scrape) experiments(ctx context.Context) error {
	objects, err := s.list(ctx, spec.KindExperiment)
	if err != nil {
		return err
	}
	s.phases("experiments", "The cluster's Experiments in the store.", objects, []explain.Phase{
		explain.Pending, explain.Held, explain.Running, explain.Finishing, explain.Stopping, explain.Deleting, explain.Succeeded, explain.Failed, explain.Stopped,
	})
	return nil
}

func (s scrape) queues(ctx context.Context) error {
	trees, err := s.service.Queues(ctx)
	i := slices.IndexFunc(trees, func(t framework.QueueTree) bool { return t.Cluster == s.cluster })
	if err == nil && i >= 0 {
		s.queue(&trees[i].Root)
	}
	return err
}

func (s scrape) queue(q *queue.Status) {
	const frameworks = "Frameworks that hold a share of a queue, or wait for one."
	s.gauge("queue_frameworks", frameworks, float64(q.Running), "queue", q.Path, "state", "running")
	s.gauge("queue_frameworks", frameworks, float64(q.Waiting), "queue", q.Path, "state", "waiting")
	for kind, amounts := range map[string]queue.Quota{"used": amountsOf(q.Used), "pending": amountsOf(q.Pending), "guaranteed": amountsOf(q.Guaranteed), "max": q.Max} {
		for resource, n := range amounts {
			name, value := string(resource), float64(n)
			if resource == queue.MilliCPU {
				name, value = "vcore", value/1000
			}
			s.gauge("queue_resources", "A queue's resources, in cores, bytes or GPUs.", value, "queue", q.Path, "resource", name, "kind", kind)
		}
	}
	for i := range q.Queues {
		s.queue(&q.Queues[i])
	}
}

func amountsOf(r queue.Resources) queue.Quota {
	return queue.Quota{queue.MilliCPU: r.MilliCPU, queue.Memory: r.Memory, queue.Disk: r.Disk, queue.GPU: r.GPU}
}
