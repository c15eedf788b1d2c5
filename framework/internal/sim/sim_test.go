package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

const usualSeeds = 1000

var (
	seeds     = flag.Uint64("seeds", defaultSeeds(), "how many seeds to simulate")
	firstSeed = flag.Uint64("from", 1, "the first of them")
	replay    = flag.Uint64("seed", 0, "simulate only this seed, and print its trace")
	hunted    = flag.String("hunt", "", "stop at the first violation of this check, and pass over all others")
)

// defaultSeeds is less under the race detector, which is ten times slower and has one thread to watch.
func defaultSeeds() uint64 {
	if slow.UnderRaceDetector() {
		return usualSeeds / 10
	}
	return usualSeeds
}

// examine simulates a seed and, where that means something, the same seed without faults.
func examine(t *testing.T, seed uint64, o options) *violation {
	w := simulate(t, seed, o)
	if w.violation != nil || !w.comparable {
		return w.violation
	}
	calm := simulate(t, seed, options{faultFree: true, trace: o.trace})
	if calm.violation != nil {
		return calm.violation
	}
	w.note(compared)
	if got, want := w.results(), calm.results(); got != want {
		w.fail(sameVerdict, "with faults: %s\nwithout: %s", got, want)
	}
	return w.violation
}

func TestSimulation(t *testing.T) {
	if testing.Short() {
		*seeds = min(*seeds, usualSeeds/10)
	}
	if *replay != 0 {
		if v := examine(t, *replay, options{trace: os.Stdout}); v != nil {
			t.Fatalf("seed %d violates %v", *replay, v)
		}
		return
	}
	// The heap stays tiny, so by default the collector would run all the time.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	const mostReports = 10
	counts, failed := newCounts(), 0
	// The rarest paths occur about once in the usual number of seeds, and any change to the code deals them anew.
	// So only a longer run must take every path, and it goes on until it has, or until the lack can no longer be chance.
	takesEveryPath := *seeds > usualSeeds && !*onlyServices
	lacksAPath := func() bool {
		return failed == 0 && takesEveryPath && slices.Contains(slices.Collect(maps.Values(counts)), 0)
	}
	var ran uint64
	for ; (ran < *seeds || ran < 25*usualSeeds && lacksAPath()) && failed < mostReports; ran++ {
		seed := *firstSeed + ran
		if v := examine(t, seed, options{counts: counts}); v != nil && strings.HasPrefix(v.check, *hunted) {
			if failed++; *hunted != "" {
				failed = mostReports
			}
			t.Errorf("seed %d violates %v\nreplay: go test ./framework/internal/sim -run TestSimulation -seed %d", seed, v, seed)
		}
	}
	var table strings.Builder
	for _, name := range sortedNames(counts) {
		fmt.Fprintf(&table, "\n%9d  %s", counts[name], name)
		if counts[name] == 0 && failed == 0 && takesEveryPath {
			t.Errorf("in %d seeds, this never happened: %s", ran, name)
		}
	}
	if failed == 0 {
		t.Logf("in %d seeds:%s", ran, &table)
	}
}

func TestSameSeedGivesSameTrace(t *testing.T) {
	slow.Test(t)
	seen := map[string]bool{}
	for seed := uint64(1); seed <= 40; seed++ {
		var first, again strings.Builder
		traced := simulate(t, seed, options{trace: &first})
		simulate(t, seed, options{trace: &again})
		if first.String() != again.String() {
			t.Errorf("seed %d gives two traces; compare the output of -seed %d", seed, seed)
		}
		if plain := simulate(t, seed, options{}); plain.events != traced.events || plain.results() != traced.results() {
			t.Errorf("seed %d takes another course when it is traced", seed)
		}
		_, course, _ := strings.Cut(first.String(), "\n")
		if seen[course] {
			t.Errorf("seed %d has the trace of an earlier one", seed)
		}
		seen[course] = true
	}
}
