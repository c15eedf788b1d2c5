// The simulation runs the real Driver, with a kind's real Rules, on the real store and service. One seed
// decides all else: what the user does, how the children fare, and when the store fails or a controller dies.
//
// Two controllers compete for an Experiment, a Schedule or a Pipeline, and a stand-in for the engine moves the
// children on. Any call to the store may fail or be followed by a crash. Sessions are lost, leases run out,
// commits land late, and a clock is set back. The user stops, continues, edits, triggers, retries and deletes.
//
// Besides the promises of docs/guarantees.md, it checks these, after every write where that is possible:
//
//   - Every child has its entry, and every unfinished entry its child. A finished run never changes, and a
//     deleted parent leaves no child behind.
//   - An algorithm's answer is used only if the results that it saw were stored.
//   - A Schedule that rests owes no firing, and keeps no more children than its policy and its history limits
//     allow.
//   - A stage's state is what became of its object. A retry keeps no result that a change has outdated, and
//     repeats none that still holds.
//   - A driver lets go only of a parent that is over or another controller's, and once the faults end,
//     everything finishes.
//
// Each check has a mutant that breaks it. A new kind of parent joins by implementing subject.
package parent_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

const usualSeeds = 200

var (
	seeds     = flag.Uint64("seeds", usualSeeds, "how many seeds to simulate")
	firstSeed = flag.Uint64("from", 1, "the first of them")
	replay    = flag.Uint64("seed", 0, "simulate only this seed, and print its trace")
	hunted    = flag.String("hunt", "", "stop at the first violation of this check, and pass over all others")
)

// kinds has a function for each kind of parent, which draws one of them.
var kinds = []func(*world) subject{newExperiment, newSchedule, newPipeline}

// simulate runs one world on fake time.
func simulate(t *testing.T, seed uint64, o options) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed, o)
		w.run()
	})
	return w
}

// examine simulates a seed and, where that means something, the same seed without faults.
func examine(t *testing.T, seed uint64, o options) *violation {
	w := simulate(t, seed, o)
	if w.violation != nil || w.disturbed || !w.subject.isRepeatable() {
		return w.violation
	}
	calm := simulate(t, seed, options{calm: true, trace: o.trace})
	if calm.violation != nil {
		return calm.violation
	}
	w.note(compared)
	if len(w.results) > len(calm.results) || !slices.Equal(w.results, calm.results[:len(w.results)]) {
		w.fail(sameResults, "with faults: %q\nwithout: %q", w.results, calm.results)
	}
	return w.violation
}

func TestSimulation(t *testing.T) {
	if *replay != 0 {
		if v := examine(t, *replay, options{trace: os.Stdout}); v != nil {
			t.Fatalf("seed %d violates %v", *replay, v)
		}
		return
	}
	count := *seeds
	if testing.Short() {
		count = min(count, usualSeeds/10)
	}
	counts := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		if v := examine(t, seed, options{counts: counts}); v != nil && strings.HasPrefix(v.check, *hunted) {
			t.Fatalf("seed %d violates %v\nreplay: go test ./framework/internal/parent -run TestSimulation -seed %d", seed, v, seed)
		}
	}
	for _, path := range slices.Concat(paths, leasePaths, schedulePaths, pipelinePaths) {
		if counts[path] == 0 && count >= usualSeeds {
			t.Errorf("in %d seeds, this never happened: %s", count, path)
		}
	}
	var table strings.Builder
	for _, path := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&table, "\n%9d  %s", counts[path], path)
	}
	t.Logf("in %d seeds:%s", count, &table)
}

func TestSameSeedGivesSameTrace(t *testing.T) {
	for seed := range uint64(5) {
		var first, again strings.Builder
		simulate(t, seed, options{trace: &first})
		simulate(t, seed, options{trace: &again})
		if first.Len() == 0 || first.String() != again.String() {
			t.Errorf("seed %d gives two traces, or none", seed)
		}
	}
}
