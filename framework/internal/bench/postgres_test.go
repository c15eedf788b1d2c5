package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/pgtest"
)

// BenchmarkPostgres runs a tenth of the work of BenchmarkFrameworks on SQLite, and on PostgreSQL with 1 ms added to every round trip.
func BenchmarkPostgres(b *testing.B) {
	frameworks := 10_000 / *shrink
	var onFile, onServer usage
	var network *pgtest.Proxy
	for b.Loop() {
		network = pgtest.NewProxy(b, pgtest.URL(b), time.Millisecond)
		onFile, onServer = wholeLife(b, frameworks, 1), launchOn(b, network.URL, frameworks, 1).finish()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(onFile.Elapsed.Seconds(), "sqlite-s")
	b.ReportMetric(onFile.CPU.Seconds(), "sqlite-cpu-s")
	b.ReportMetric(onServer.Elapsed.Seconds(), "s")
	b.ReportMetric(onServer.CPU.Seconds(), "cpu-s")
	b.ReportMetric(float64(onServer.PeakBytes)/1e6, "peak-MB")
	b.ReportMetric(float64(onServer.Elapsed)/float64(onFile.Elapsed), "time/sqlite")
	b.ReportMetric(float64(network.Requests.Load())/float64(frameworks), "trips/framework")
}

// BenchmarkIdlePostgres counts the round trips of a controller whose Frameworks are all running.
func BenchmarkIdlePostgres(b *testing.B) {
	const settling, span = 3 * time.Second, 10 * time.Second
	for _, frameworks := range []int{10, 10_000 / *shrink} {
		b.Run(fmt.Sprint(frameworks), func(b *testing.B) {
			for b.Loop() {
				network := pgtest.NewProxy(b, pgtest.URL(b), time.Millisecond)
				l := launchOn(b, network.URL, frameworks, 1)
				time.Sleep(settling)
				network.Requests.Store(0)
				time.Sleep(span)
				b.ReportMetric(float64(network.Requests.Load())/span.Seconds(), "trips/s")
				l.controller.kill()
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
