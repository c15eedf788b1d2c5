package rows

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAnOrderedSetStaysInOrderAsItsPiecesSplitAndEmpty(t *testing.T) {
	const size = 8 * longestPiece
	random := rand.New(rand.NewPCG(1, 2))
	set, want := ordered[int]{compare: cmp.Compare[int]}, map[int]bool{}
	for _, item := range slices.Concat(random.Perm(size), random.Perm(size)) {
		if _, found := set.get(item); found != want[item] {
			t.Fatalf("found %d: %v, want %v", item, found, want[item])
		}
		if want[item] {
			set.remove(item)
			delete(want, item)
		} else {
			set.add(item)
			want[item] = true
		}
		if item%16 != 0 {
			continue
		}
		first, last := random.IntN(size), random.IntN(2*size)
		inRange := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(n int) bool { return n < first || n > last })
		if got := slices.Collect(set.between(first, last, 0)); !slices.Equal(got, inRange) {
			t.Fatalf("from %d to %d there are %v, want %v", first, last, got, inRange)
		}
	}
}
