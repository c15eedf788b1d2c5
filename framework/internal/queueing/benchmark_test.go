package queueing

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// backlog is a full cluster of 100 queues, with a steady number waiting in each.
type backlog struct {
	b       *testing.B
	s       *System
	random  *rand.Rand
	now     time.Time
	count   int
	running []Admission

	spent                            time.Duration
	decisions, admissions, preempted int
}

// newBacklog guarantees each leaf some of the cluster's 2,000 cores.
func newBacklog(b *testing.B, waiting int, guarantee int64) *backlog {
	c := Config{Root: Queue{SubmitACL: "*", Max: Quota{MilliCPU: 2000_000, Memory: 8000 << 30, GPU: 200}}}
	for i := range 10 {
		team := Queue{Name: fmt.Sprint(i), Guaranteed: cores(10 * guarantee), Max: coreQuota(400)}
		for j := range 10 {
			leaf := Queue{Name: fmt.Sprint(j), Guaranteed: cores(guarantee)}
			if j%5 == 0 {
				leaf.Properties, leaf.Limits = props("application.sort.policy", "fair"), []Limit{{Users: []string{"*"}, MaxResources: coreQuota(32)}}
			}
			team.Queues = append(team.Queues, leaf)
		}
		c.Root.Queues = append(c.Root.Queues, team)
	}
	s, err := New(c)
	if err != nil {
		b.Fatal(err)
	}
	l := &backlog{b: b, s: s, random: rand.New(rand.NewPCG(1, 1)), now: epoch}
	for i := range waiting {
		l.add(fmt.Sprintf("root.%d.%d", i%10, i/10%10))
	}
	for range 1000 {
		l.step()
	}
	l.spent, l.decisions, l.admissions, l.preempted = 0, 0, 0, 0
	return l
}

func (l *backlog) add(queue string) {
	l.count++
	w := Work{ID: fmt.Sprint(l.count), Queue: queue, User: fmt.Sprint("user", l.random.IntN(3)), Priority: l.random.Int32N(10) / 9, SubmitTime: l.now,
		Want: Resources{MilliCPU: 1000 + l.random.Int64N(15000), Memory: (1 + l.random.Int64N(64)) << 30, GPU: l.random.Int64N(5) / 4 * 2}}
	if _, err := l.s.Add(w); err != nil {
		l.b.Fatal(err)
	}
}

// step ends the oldest running work, decides, and submits one for each that was admitted.
func (l *backlog) step() {
	start := time.Now()
	l.now = l.now.Add(time.Second)
	if len(l.running) > 0 {
		l.s.Remove(l.running[0].ID)
		l.running = l.running[1:]
	}
	d := l.s.Decide(l.now, nil)
	for _, p := range d.Preemptions {
		l.s.Remove(p.ID)
	}
	for _, a := range d.Admissions {
		l.add(a.Queue)
	}
	l.running = append(l.running, d.Admissions...)
	l.spent += time.Since(start)
	l.decisions, l.admissions, l.preempted = l.decisions+1, l.admissions+len(d.Admissions), l.preempted+len(d.Preemptions)
}

// BenchmarkDecide takes turns between two backlogs, so that both meet the same noise. The ratio should be at most 2.
func BenchmarkDecide(b *testing.B) {
	b.Run("sharing", func(b *testing.B) { compareBacklogs(b, 0) })
	b.Run("preempting", func(b *testing.B) { compareBacklogs(b, 16) })
}

func compareBacklogs(b *testing.B, guarantee int64) {
	small, large := newBacklog(b, 1000, guarantee), newBacklog(b, 10_000, guarantee)
	for b.Loop() {
		for _, l := range []*backlog{small, large} {
			for range 50 {
				l.step()
			}
		}
	}
	each := func(l *backlog) float64 { return float64(l.spent.Microseconds()) / float64(l.admissions) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(each(small), "µs/admission@1000")
	b.ReportMetric(each(large), "µs/admission@10000")
	b.ReportMetric(each(large)/each(small), "ratio")
	for _, l := range []*backlog{small, large} {
		b.Logf("%d waiting: %d decisions, %d admissions, %d preemptions", l.s.Status().Waiting, l.decisions, l.admissions, l.preempted)
	}
}

func BenchmarkStatus(b *testing.B) {
	l := newBacklog(b, 10_000, 16)
	for b.Loop() {
		l.s.Status()
	}
}
