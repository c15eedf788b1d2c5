package queueing

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

var seedFactor = flag.Uint64("seeds", 1, "multiplies the number of seeds that each property is tried with")

func eachSeed(t *testing.T, seeds uint64, test func(t *testing.T, seed uint64)) {
	for seed := range seeds * *seedFactor {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, seed) }) {
			return
		}
	}
}

func TestTheLedgerIsRightAndNothingIdlesOrOverfills(t *testing.T) {
	slow.Test(t)
	eachSeed(t, 40, func(t *testing.T, seed uint64) {
		m := newModel(t, seed)
		m.churn(150, m.checkLedger)
		for len(m.jobs) > 0 {
			m.remove(m.jobs[0])
		}
		m.decide()
		fresh := begin(t, m.config)
		fresh.Decide(m.now, &m.capacity)
		if diff := cmp.Diff(fresh.Status(), m.s.Status()); diff != "" {
			t.Fatalf("idle queues differ from new ones:\n%s", diff)
		}
	})
}

func TestTheSameCallsGiveTheSameDecisions(t *testing.T) {
	slow.Test(t)
	eachSeed(t, 20, func(t *testing.T, seed uint64) {
		a, b := newModel(t, seed), newModel(t, seed)
		a.churn(150, func() {})
		b.churn(150, func() {})
		if !cmp.Equal(a.log, b.log) {
			t.Fatal(cmp.Diff(a.log, b.log))
		}
	})
}

// With no arrivals and no ends, following Next comes to rest, and then time changes nothing.
func TestPreemptionComesToRestAndNextMissesNothing(t *testing.T) {
	slow.Test(t)
	eachSeed(t, 200, func(t *testing.T, seed uint64) {
		m := newModel(t, seed)
		m.churn(60, func() {})
		m.now = m.now.Add(time.Second)
		for rounds := 0; ; rounds++ {
			if rounds > 100 {
				t.Fatalf("still going: %+v", m.log[len(m.log)-6:])
			}
			m.releaseVictims(100)
			d := m.decide()
			if len(d.Preemptions) > 0 {
				m.now = m.now.Add(time.Second)
				continue
			}
			// Admissions may give others a claim at once, and Next is then only a second away.
			last := d.Next.Add(-1)
			if d.Next.IsZero() {
				last = m.now.Add(time.Hour)
			}
			if len(d.Admissions) == 0 || last.Sub(m.now) > time.Second {
				m.s.quiet = false
				if early := summary(m.s.Decide(last, &m.capacity)); early != "" {
					t.Fatalf("before %v, it decides %s", d.Next, early)
				}
			}
			if m.now = d.Next; d.Next.IsZero() {
				return
			}
		}
	})
}

// The cluster is kept full of small work for ever. Preemption is off, since a guarantee may keep a borrower waiting.
func TestNothingStarves(t *testing.T) {
	slow.Test(t)
	eachSeed(t, 30, func(t *testing.T, seed uint64) {
		m := newModel(t, seed)
		m.config.DisablePreemption = true
		m.restart()
		var gangs []*job
		for step := 0; step < 60 || len(gangs) > 0; step++ {
			if step > 600 {
				w, _ := m.s.Explain(gangs[0].ID)
				t.Fatalf("%+v starves: %s", gangs[0], w.Reason)
			}
			m.now = m.now.Add(3 * time.Second)
			for _, j := range slices.Clone(m.jobs) {
				if j.Held != (Resources{}) && j.ends.IsZero() {
					j.ends = m.now.Add(time.Duration(m.random.IntN(15)) * time.Second)
				}
				if !j.ends.IsZero() && j.ends.Before(m.now) {
					m.remove(j)
				}
			}
			for len(m.jobs) < 30 {
				m.submit(m.amount(2))
			}
			if step%20 == 10 && step < 60 {
				gangs = append(gangs, m.submit(m.amount(16)))
			}
			m.decide()
			gangs = slices.DeleteFunc(gangs, func(j *job) bool { return j == nil || j.Held != Resources{} })
		}
	})
}

// Every subset of the running work is tried, to find the fewest that may be taken and are enough.
func TestPreemptionTakesTheFewestAndLeavesEveryGuarantee(t *testing.T) {
	eachSeed(t, 300, func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 2))
		guarantees := []int64{0, random.Int64N(15), random.Int64N(15)}
		need := Resources{MilliCPU: 1 + random.Int64N(20), Memory: 1 + random.Int64N(20)}
		c := cluster(0, Queue{Name: "claims", Guaranteed: need})
		c.Root.Properties = props("preemption.straddlers", "disabled")
		for i, g := range guarantees {
			c.Root.Queues = append(c.Root.Queues, Queue{Name: fmt.Sprint(i), Guaranteed: Resources{MilliCPU: g}})
		}
		s := begin(t, c)
		s.capacity = &Resources{}
		held, queues := make([]Resources, 10), make([]int, 10)
		for i := range held {
			held[i], queues[i] = Resources{MilliCPU: 1 + random.Int64N(6), Memory: 1 + random.Int64N(6)}, random.IntN(3)
			s.Restore(Work{ID: fmt.Sprint(i), User: "ann"}, State{Queue: fmt.Sprint("root.", queues[i]), Held: held[i]})
			s.capacity.MilliCPU, s.capacity.Memory = s.capacity.MilliCPU+held[i].MilliCPU, s.capacity.Memory+held[i].Memory
		}
		// size is 0 for a set that will not do.
		size := func(taken func(int) bool) (n int) {
			var freed Resources
			left, touched := make([]int64, 3), make([]bool, 3)
			for i, h := range held {
				if taken(i) {
					n, touched[queues[i]], freed.MilliCPU, freed.Memory = n+1, true, freed.MilliCPU+h.MilliCPU, freed.Memory+h.Memory
				} else {
					left[queues[i]] += h.MilliCPU
				}
			}
			for q, g := range guarantees {
				if touched[q] && left[q] < g || freed.MilliCPU < need.MilliCPU || freed.Memory < need.Memory {
					return 0
				}
			}
			return n
		}
		fewest := 0
		for subset := range 1 << len(held) {
			if n := size(func(i int) bool { return subset>>i&1 == 1 }); n > 0 && (fewest == 0 || n < fewest) {
				fewest = n
			}
		}
		s.submit(Work{ID: "claims", Queue: "claims", Want: need})
		victims := s.Decide(s.now.Add(claimDelay), s.capacity).Preemptions
		got := size(func(i int) bool {
			return slices.ContainsFunc(victims, func(p Preemption) bool { return p.ID == fmt.Sprint(i) })
		})
		if got != fewest || len(victims) != fewest {
			t.Fatalf("took %d, of which %d will do; the fewest is %d", len(victims), got, fewest)
		}
	})
}
