// Package telemetry has the Prometheus metrics and the health checks of a [framework.Controller]. They are
// those that 'substorm serve' offers. It is a package of its own so that framework does not link Prometheus.
//
// Register a [Monitor] as a collector, and serve its Live and Ready. For several Controllers in one registry,
// give each a label with prometheus.WrapRegistererWith. The manual's docs/team.md lists the series, of which
// only the command has queue_file_up and frameworks_unplaceable.
package telemetry

import (
	"fmt"
	"net/http"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Monitor reports on a Controller. It is a prometheus.Collector, and its Live and Ready are HTTP handlers.
// It keeps nothing and has no goroutine. No page or series names a Framework.
type Monitor struct {
	// Controller is required. Give it a Config.IdleCheckInterval, so that it notices an outage while it has no work.
	Controller *framework.Controller
	// ClusterTrouble, if set, is a check of your own. While it returns a reason, the cluster counts as down.
	ClusterTrouble func() string
}

func (m Monitor) stats() framework.Stats {
	stats := m.Controller.Stats()
	if stats.ClusterError == "" && m.ClusterTrouble != nil {
		stats.ClusterError = m.ClusterTrouble()
	}
	return stats
}

// Live answers 200 unless a store on this machine is failing. It does so for a standby, and during an outage
// of the cluster or of a shared store, since a restart would help none of those.
func (m Monitor) Live(w http.ResponseWriter, _ *http.Request) {
	stats := m.stats()
	writeHealth(w, stats, stats.StoreError == "" || stats.SharedStore)
}

// Ready answers 200 while the Controller's Serve drives the cluster, the store works and the scheduler answers.
func (m Monitor) Ready(w http.ResponseWriter, _ *http.Request) {
	stats := m.stats()
	writeHealth(w, stats, stats.Serving && stats.StoreError == "" && stats.ClusterError == "")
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
		fmt.Fprintln(w, "store:", textfmt.Clean(stats.StoreError, ""))
	}
	if stats.ClusterError != "" {
		fmt.Fprintln(w, "cluster:", textfmt.Clean(stats.ClusterError, ""))
	}
}
