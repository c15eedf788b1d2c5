package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/queue"
)

// listen serves the health checks and the metrics, if they have an address, until the command ends.
func (d *daemon) listen() error {
	if d.address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", d.address)
	if err != nil {
		return usagef("--metrics-listen: %w", err)
	}
	errorLog := slog.NewLogLogger(d.log.Handler(), slog.LevelWarn)
	registry := prometheus.NewRegistry()
	registry.MustRegister(d, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog: errorLog, ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4,
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		stats := d.current.Load().stats()
		writeHealth(w, stats, stats.StoreError == "")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		stats := d.current.Load().stats()
		writeHealth(w, stats, stats.Serving && stats.StoreError == "" && stats.ClusterError == "")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: errorLog}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			d.log.Error("health and metrics are no longer served", "error", err)
		}
	}()
	d.log.Info("serving health and metrics", "url", "http://"+listener.Addr().String())
	d.atExit(server.Close)
	return nil
}

// stats counts credentials that are not known to work as a trouble with the cluster.
func (s *serving) stats() framework.Stats {
	stats := s.frameworks.Stats()
	if trouble := s.credentials.Load(); trouble != nil && stats.ClusterError == "" {
		stats.ClusterError = *trouble
	}
	return stats
}

func writeHealth(w http.ResponseWriter, stats framework.Stats, well bool) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !well {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	switch {
	case stats.Serving:
		fmt.Fprintln(w, "serving")
	case stats.Standby:
		fmt.Fprintln(w, "standby")
	default:
		fmt.Fprintln(w, "starting")
	}
	if stats.StoreError != "" {
		fmt.Fprintln(w, "store:", cleanLine(stats.StoreError))
	}
	if stats.ClusterError != "" {
		fmt.Fprintln(w, "cluster:", cleanLine(stats.ClusterError))
	}
}

// Describe leaves the metrics unchecked, so that registering them reads no state.
func (d *daemon) Describe(chan<- *prometheus.Desc) {}

// Collect reads the controller's counters and the store. No label has a Framework's name, so the series are few.
func (d *daemon) Collect(out chan<- prometheus.Metric) {
	s := d.current.Load()
	emit := func(kind prometheus.ValueType, name, help string, value float64, label ...string) {
		labels := prometheus.Labels{}
		for pair := range slices.Chunk(label, 2) {
			labels[pair[0]] = pair[1]
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("substorm_"+name, help, nil, labels), kind, value)
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	truth := map[bool]float64{true: 1}
	stats := s.stats()
	emit(gauge, "serving", "Whether this process drives the cluster's Frameworks, rather than waiting to take over.", truth[stats.Serving])
	emit(gauge, "cluster_up", "Whether the scheduler answered when last asked, and takes the credentials.", truth[stats.ClusterError == ""])
	emit(gauge, "frameworks_driven", "Frameworks that this process drives.", float64(stats.Frameworks))
	emit(counter, "polls_total", "Polls of Aurora roles.", float64(stats.Polls))
	emit(counter, "poll_errors_total", "Polls that failed.", float64(stats.PollErrors))
	emit(counter, "poll_seconds_total", "Time spent in polls.", stats.PollTime.Seconds())
	for kind, n := range map[string]int64{"launch": stats.Launches, "kill": stats.Kills, "fence": stats.Fences} {
		emit(counter, "writes_total", "Requests that change the cluster.", float64(n), "kind", kind)
	}
	emit(counter, "write_errors_total", "Times that writing to the cluster had to pause.", float64(stats.WriteErrors))
	emit(counter, "store_errors_total", "Failures of the store.", float64(stats.StoreErrors))
	for outcome, n := range map[string]int64{"succeeded": stats.TasksSucceeded, "failed": stats.TasksFailed} {
		emit(counter, "task_attempts_total", "Task attempts that ended by themselves.", float64(n), "outcome", outcome)
	}

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	emitGauge := func(name, help string, value float64, label ...string) { emit(gauge, name, help, value, label...) }
	if s.hasQueueFile {
		emitGauge("queue_file_up", "Whether the queue file, as it now is, is in force.", truth[!s.queueFileBad.Load()])
	}
	err := cmp.Or(s.collectQueues(ctx, emitGauge), s.collectExperiments(ctx, emitGauge), s.collectFrameworks(ctx, emitGauge))
	if err != nil {
		s.log.Warn("the metrics leave out the series that cannot be read", "error", err)
	}
	emitGauge("store_up", "Whether the last reads and writes of the state succeeded.", truth[stats.StoreError == "" && err == nil])
	if stats.Serving && err == nil {
		emitGauge("frameworks_unplaceable", "Frameworks that the embedded scheduler can never run.", float64(s.misfits.Load()))
	}
}

// gaugeEmitter takes one sample. Its labels are pairs of a name and a value.
type gaugeEmitter func(name, help string, value float64, label ...string)

func (s *serving) collectFrameworks(ctx context.Context, gauge gaugeEmitter) error {
	frameworks, err := s.frameworks.List(ctx, "")
	if err != nil {
		return err
	}
	byPhase, byState, paused := map[explain.Phase]int{}, map[string]int{}, 0
	for _, f := range frameworks {
		if f.Metadata.Cluster != s.cluster && f.Metadata.Cluster != "" {
			continue
		}
		if byPhase[explain.PhaseOf(f)]++; f.Finished() {
			continue
		}
		if f.Status.Paused != "" {
			paused++
		}
		for _, named := range namedCounts(totalCounts(f)) {
			byState[named.name] += named.n
		}
	}
	for _, phase := range explain.Phases() {
		gauge("frameworks", "The cluster's Frameworks in the state directory.", float64(byPhase[phase]), "state", string(phase))
	}
	gauge("frameworks_paused", "Frameworks whose controller cannot act.", float64(paused))
	for _, named := range namedCounts(framework.TaskCounts{}) {
		gauge("tasks", "Tasks of the unfinished Frameworks.", float64(byState[named.name]), "state", named.name)
	}
	return nil
}

func (s *serving) collectExperiments(ctx context.Context, gauge gaugeEmitter) error {
	experiments, err := s.experiments.List(ctx, "")
	if err != nil {
		return err
	}
	byPhase := map[explain.Phase]int{}
	for _, phase := range []explain.Phase{explain.Pending, explain.Held, explain.Running, explain.Finishing, explain.Stopping, explain.Deleting, explain.Succeeded, explain.Failed, explain.Stopped} {
		byPhase[phase] = 0
	}
	for _, e := range experiments {
		if e.Metadata.Cluster == s.cluster || e.Metadata.Cluster == "" {
			byPhase[explain.PhaseOf(e)]++
		}
	}
	for phase, n := range byPhase {
		gauge("experiments", "The cluster's Experiments in the state directory.", float64(n), "state", string(phase))
	}
	return nil
}

func (s *serving) collectQueues(ctx context.Context, gauge gaugeEmitter) error {
	trees, err := s.service.Queues(ctx)
	i := slices.IndexFunc(trees, func(t framework.QueueTree) bool { return t.Cluster == s.cluster })
	if err != nil || i < 0 {
		return err
	}
	walkQueues(&trees[i].Root, func(q *queue.Status) {
		const frameworks = "Frameworks that hold a share of a queue, or wait for one."
		gauge("queue_frameworks", frameworks, float64(q.Running), "queue", q.Path, "state", "running")
		gauge("queue_frameworks", frameworks, float64(q.Waiting), "queue", q.Path, "state", "waiting")
		for _, r := range queueResources {
			figures := map[string]int64{"used": r.of(q.Used), "pending": r.of(q.Pending), "guaranteed": r.of(q.Guaranteed)}
			if limit, bounded := q.Max[r.key]; bounded {
				figures["max"] = limit
			}
			for kind, n := range figures {
				gauge("queue_resources", "A queue's resources, in cores, bytes or GPUs.", float64(n)/r.unit, "queue", q.Path, "resource", r.label, "kind", kind)
			}
		}
	})
	return nil
}
