package queueing

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestServingInTurnDecidesAsIfItLookedEverywhereEachTime(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, seed uint64) {
		quick := serveBursts(newModel(t, seed), (*round).serveInTurn)
		thorough := serveBursts(newModel(t, seed), func(r *round) {
			for e := r.whoseTurn(r.root); e != nil; e = r.whoseTurn(r.root) {
				r.admit(e, "it is its turn, and it fits")
			}
		})
		if !cmp.Equal(thorough, quick) {
			t.Fatal(cmp.Diff(thorough, quick))
		}
	})
}

// burst is what was admitted at once, and when each piece of work was then due.
type burst struct {
	Admissions []Admission
	Due        map[string]time.Time
}

// serveBursts makes many changes between one serving and the next, so that each admits several pieces of work.
func serveBursts(m *model, serve func(*round)) (bursts []burst) {
	for range 20 {
		m.now = m.now.Add(time.Second)
		for range 5 {
			m.disturb()
			m.submit(m.amount(3))
		}
		m.s.setCapacity(&Resources{MilliCPU: 4 * m.capacity.MilliCPU, Memory: 4 * m.capacity.Memory})
		r := round{System: m.s, now: m.now, fresh: map[*entry]bool{}}
		serve(&r)
		b := burst{r.Admissions, map[string]time.Time{}}
		for _, a := range r.Admissions {
			m.find(a.ID).Held = a.Held
		}
		for id, e := range m.s.entries {
			b.Due[id] = e.due
		}
		bursts = append(bursts, b)
	}
	return bursts
}
