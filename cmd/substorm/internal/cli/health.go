package cli

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/substorm-dev/substorm/framework/telemetry"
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
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) { d.current.Load().monitor().Live(w, r) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) { d.current.Load().monitor().Ready(w, r) })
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

// monitor counts credentials that are not known to work as a trouble with the cluster.
func (s *serving) monitor() telemetry.Monitor {
	return telemetry.Monitor{Controller: s.frameworks, ClusterTrouble: func() string { return *cmp.Or(s.credentials.Load(), new("")) }}
}

// Describe leaves the metrics unchecked, as the Monitor's are.
func (d *daemon) Describe(chan<- *prometheus.Desc) {}

// Collect adds the series that only the command has to those of its present Controller.
func (d *daemon) Collect(out chan<- prometheus.Metric) {
	s := d.current.Load()
	s.monitor().Collect(out)
	gauge := func(name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
	}
	if s.hasQueueFile {
		gauge("substorm_queue_file_up", "Whether the queue file, as it now is, is in force.", map[bool]float64{false: 1}[s.queueFileBad.Load()])
	}
	if stats := s.frameworks.Stats(); stats.Serving && stats.StoreError == "" {
		gauge("substorm_frameworks_unplaceable", "Frameworks that the embedded scheduler can never run.", float64(s.misfits.Load()))
	}
}
