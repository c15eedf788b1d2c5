package soak

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

var duration = flag.Duration("soak", 0, "how long to soak serve; 0 skips the test")

const (
	// patience bounds every wait.
	patience = 3 * time.Minute
	// wavePeriod is the least time from one wave to the next, which bounds their rate and number.
	wavePeriod = 10 * time.Second
)

// TestSoak runs three serves side by side, each with its own state and scheduler.
func TestSoak(t *testing.T) {
	slow.Test(t)
	if *duration <= 0 {
		t.Skip("it needs -soak DURATION")
	}
	binary := build(t)
	var all sync.WaitGroup // t.Parallel would run no more at once than there are cores
	for _, k := range []kind{withProcesses, simulated, embedded} {
		all.Go(func() { t.Run(string(k), func(t *testing.T) { soak(newWorld(t, binary, k)) }) })
	}
	all.Wait()
}

// soak sends waves of work, and measures serve in the calm after each.
func soak(w *world) {
	resident := user{w, "residents"}
	w.must(resident.run("submit", w.path("resident.yaml")))
	var samples []sample
	pace := time.NewTicker(wavePeriod)
	defer pace.Stop()
	for end := time.Now().Add(*duration); time.Now().Before(end) || len(samples) < fewestSamples; <-pace.C {
		n := len(samples)
		w.must(resident.run("scale", "resident", fmt.Sprintf("stays=%d", 1+n%2)))
		w.must(resident.run("scale", "resident", "stays=1"))
		w.wave(n)
		w.settle(1)
		samples = append(samples, w.measure())
		w.Logf("wave %d: %v", n, samples[n])
	}
	for _, line := range w.totals() {
		w.Log(line)
	}
	for _, trend := range trends(samples) {
		if w.Log(trend); trend.grew() {
			w.Errorf("%s grew by more than %.0f", trend.name, trend.slack)
		}
	}
	w.must(resident.run("delete", "resident"))
	w.settle(0)
	w.wantEmptyState()
	w.shutDown()
}

// wave tells every story at once, under faults. Its names are new, so that whatever is kept by name piles up.
func (w *world) wave(n int) {
	ctx, calm := context.WithCancel(w.Context())
	var faults, stories sync.WaitGroup
	if w.scheduler != nil {
		faults.Go(func() { w.strike(ctx) })
	}
	u := user{w, fmt.Sprintf("wave%d", n)}
	for name, story := range u.stories() {
		stories.Go(func() {
			if err := story(); err != nil {
				w.Errorf("wave %d, %s: %v", n, name, err)
			}
		})
	}
	stories.Wait()
	calm()
	faults.Wait()
	if w.Failed() {
		w.FailNow()
	}
}

// until polls for a condition. Its error is the last that the condition gave.
func until(holds func() error) error {
	tick := time.NewTicker(200 * time.Millisecond)
	defer tick.Stop()
	for end := time.Now().Add(patience); ; <-tick.C {
		if err := holds(); err == nil {
			return nil
		} else if time.Now().After(end) {
			return fmt.Errorf("after %v: %w", patience, err)
		}
	}
}
