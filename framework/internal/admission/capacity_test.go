package admission

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A task ends just after each sample, so none was counted twice, but each may have been.
func TestEndingTasksLowerTheReadingAndNotThePeak(t *testing.T) {
	cpu := func(milli int64) spec.Share { return spec.Share{Amount: spec.Amount{MilliCPU: milli}} }
	now := time.Unix(1e9, 0)
	a, err := New(t.Context(), Config{PollInterval: 2 * time.Second, Now: func() time.Time { return now }}, &queue.Config{})
	if err != nil {
		t.Fatal(err)
	}
	g, acct := &a.capacity, &account{placed: cpu(7500)}
	g.since = now
	for range 15 {
		now = now.Add(a.PollInterval)
		g.add(measurement{Share: cpu(8000), at: now})
		a.setPlaced(acct, cpu(acct.placed.MilliCPU-500))
	}
	if reading := g.median(measurement.low).MilliCPU; reading != 7000 {
		t.Errorf("admission goes by %d, want 7000", reading)
	}
	if peak := g.peak(now, longestDip).MilliCPU; peak != 8000 {
		t.Errorf("preemption goes by %d, want the cluster's 8000", peak)
	}
}
