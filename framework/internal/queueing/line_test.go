package queueing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// The needs trade one resource against another, so that there are more least ones than a floor has points.
func TestALineFindsWhatAScanWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	l, n := line{order: byRank}, &node{}
	var all []*entry
	for i := range 3000 {
		if len(all) > 0 && random.IntN(5) < 2 {
			at := random.IntN(len(all))
			l.remove(all[at])
			all = slices.Delete(all, at, at+1)
		} else {
			cpu := random.Int64N(100)
			e := &entry{Work: Work{ID: fmt.Sprint(i), Priority: random.Int32N(9)}, node: n, want: vector{cpu, 100 - cpu + random.Int64N(9)}}
			at, _ := slices.BinarySearchFunc(all, e, byRank)
			if l.insert(e); l.ahead(e) != at {
				t.Fatalf("%d are ahead, want %d", l.ahead(e), at)
			}
			all = slices.Insert(all, at, e)
		}
		room := vector{random.Int64N(100), random.Int64N(100)}
		var want *entry
		if at := slices.IndexFunc(all, func(e *entry) bool { return e.want.within(room) }); at >= 0 {
			want = all[at]
		}
		if got := l.first(room); got != want {
			t.Fatalf("in %v found %v, want %v", room, got, want)
		}
	}
}
