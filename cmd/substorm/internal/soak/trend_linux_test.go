package soak

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// sample is what serve holds in the calm after a wave, by the names below.
type sample map[string]float64

const (
	goroutines  = "goroutines"
	descriptors = "descriptors"
	children    = "children"
	heap        = "heap KiB"
	residentSet = "RSS KiB"
	database    = "database KiB"
	wal         = "WAL KiB"
	rows        = "rows"
	lockFiles   = "lock files"
	// keptTasks are those of a scheduler inside serve. Like Aurora, it keeps each for two days.
	keptTasks = "kept tasks"
)

// slack is how far each figure may rise, however long the soak. It leaves room for pools of
// connections, and for the resident's history to reach its bound.
var slack = sample{
	goroutines: 8, descriptors: 8, children: 3, heap: 512, residentSet: 12 << 10,
	database: 384, wal: 2 << 10, rows: 150, lockFiles: 1,
}

// perKeptTask is added to the slack for each of those.
var perKeptTask = sample{heap: 10, residentSet: 20}

const fewestSamples = 5

// trend compares the second fifth of a soak with the last. In the first, caches fill.
type trend struct {
	name              string
	start, end, slack float64
}

func trends(samples []sample) (all []trend) {
	fifth := len(samples) / 5
	early, late := samples[fifth:2*fifth], samples[len(samples)-fifth:]
	kept := median(late, keptTasks) - median(early, keptTasks)
	for _, name := range slices.Sorted(maps.Keys(slack)) {
		all = append(all, trend{name, median(early, name), median(late, name), slack[name] + kept*perKeptTask[name]})
	}
	return all
}

func median(samples []sample, name string) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, s[name])
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func (t trend) grew() bool { return t.end-t.start > t.slack }

func (t trend) String() string { return fmt.Sprintf("%s: %.0f, then %.0f", t.name, t.start, t.end) }

func TestOnlySteadyGrowthIsALeak(t *testing.T) {
	slow.Test(t)
	for name, c := range map[string]struct {
		at   func(wave int) int
		want bool
	}{
		"flat":         {func(int) int { return 20 }, false},
		"warming up":   {func(wave int) int { return 10 * min(wave, 6) }, false},
		"one spike":    {func(wave int) int { return 20 + 100*(wave/29) }, false},
		"one in each":  {func(wave int) int { return 20 + wave }, true},
		"only late on": {func(wave int) int { return 20 + 3*max(0, wave-20) }, true},
	} {
		var samples []sample
		for wave := range 30 {
			samples = append(samples, sample{goroutines: float64(c.at(wave))})
		}
		if got := slices.ContainsFunc(trends(samples), trend.grew); got != c.want {
			t.Errorf("%s: a leak is found: %v, want %v", name, got, c.want)
		}
	}
}
