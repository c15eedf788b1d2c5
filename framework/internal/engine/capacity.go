package engine

import (
	"math"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// capacityGauge measures what the cluster could hold for the queues: what it offers,
// plus what their tasks have there. The two are never read at the same moment, so a task
// that has just been placed or has just ended is missed or counted twice, and an agent's
// offers vanish for some seconds whenever Aurora uses or declines them.
//
// A figure too high would admit a gang that cannot be placed, so admission goes by the
// median of the last few samples, less what may have been counted twice. One too low would
// preempt for nothing, so preemption goes by the peak of the recent medians, with that left in.
type capacityGauge struct {
	// samples are the last few, and medians the readings within the length of a dip.
	samples, medians []measurement
	// since is when the samples began to come without a gap, and next when another is due.
	since, next time.Time
	// underWay has what was placed when a request that has not been answered was made.
	underWay *measurement
	failing  bool
}

type measurement struct {
	spec.Share
	at time.Time
	// ended is what has ended since about then, and so may have been among the offers too.
	ended spec.Share
}

func (m measurement) low() spec.Amount  { return share.Less(m.Share, m.ended).Amount }
func (m measurement) high() spec.Amount { return m.Amount }

const (
	capacitySamples = 5
	// longestDip allows for Aurora's offer_filter_duration, of 5 s, and the next offer from Mesos.
	longestDip = 10 * time.Second
	// confirmAfter is when the first sample is followed by the second.
	confirmAfter = 100 * time.Millisecond
)

// capacity returns the cluster's capacity, or nil if that is not known, and keeps it measured
// while it is needed. soon says that it is needed and about to be known.
func (e *Engine) capacity(now time.Time) (capacity *spec.Amount, soon bool) {
	l := e.ledger
	g, needed := &l.capacity, l.scheduler.NeedsCapacity()
	if n := len(g.samples); n > 0 && now.Sub(g.samples[n-1].at).Abs() > slowAfter+capacitySamples*e.PollInterval || n == 0 && !needed {
		g.samples, g.medians, g.since = nil, nil, time.Time{}
	}
	if needed && g.underWay == nil && (!now.Before(g.next) || g.next.Sub(now) > e.PollInterval) {
		e.sampleCapacity(now)
	}
	if needed && g.underWay == nil {
		l.wake = g.next
	}
	l.scheduler.SetPeak(g.peak(now, longestDip+2*e.PollInterval))
	capacity = g.median(measurement.low)
	return capacity, needed && capacity == nil && !g.failing && now.Sub(g.since) < slowAfter+2*e.PollInterval
}

func (e *Engine) sampleCapacity(now time.Time) {
	l := e.ledger
	g := &l.capacity
	if n := len(g.samples); g.since.IsZero() || n > 0 && now.Sub(g.samples[n-1].at) > 2*e.PollInterval {
		g.since = now
	}
	g.underWay, g.next = &measurement{at: now}, now.Add(e.PollInterval)
	for _, a := range l.accounts {
		g.underWay.Share = share.Sum(g.underWay.Share, l.withExecutors(a.placed))
	}
	e.Spawn(func() func() {
		offers, err := e.Cluster.Offers(e.ctx)
		return func() {
			sample := *g.underWay
			if err != nil && !g.failing && e.ctx.Err() == nil {
				e.Logger.Warn("the cluster's offers cannot be read, so only a max on the root queue says what it can hold", "error", err)
			}
			if g.underWay, g.failing = nil, err != nil; g.failing {
				return
			}
			if len(g.samples) == 0 {
				g.since, g.next = now, sooner(g.next, now.Add(confirmAfter))
			}
			g.add(measurement{share.Sum(offered(offers), sample.Share), e.Now(), sample.ended})
		}
	})
}

func (l *ledger) withExecutors(s spec.Share) spec.Share {
	return spec.Share{Amount: l.scheduler.WithExecutors(s.Amount, s.Tasks)}
}

// setPlaced tells the latest samples what has ended.
func (e *Engine) setPlaced(a *account, placed spec.Share) {
	l := e.ledger
	ended := share.Less(l.withExecutors(a.placed), l.withExecutors(placed))
	a.placed = placed
	if m := l.capacity.underWay; m != nil {
		m.ended = share.Sum(m.ended, ended)
	}
	for i := range l.capacity.samples {
		if m := &l.capacity.samples[i]; e.Now().Sub(m.at) < e.PollInterval*3/2 {
			m.ended = share.Sum(m.ended, ended)
		}
	}
}

func offered(offers []realis.Offer) (total spec.Share) {
	for _, offer := range offers {
		total = share.Sum(total, shareOf(offer.Resources))
	}
	return total
}

func (g *capacityGauge) add(sample measurement) {
	g.samples = append(g.samples[max(0, len(g.samples)+1-capacitySamples):], sample)
	if median := g.median(measurement.high); median != nil {
		g.medians = append(g.medians, measurement{Share: spec.Share{Amount: *median}, at: sample.at})
	}
}

// peak is without bound until the gauge has watched for longer than a dip lasts.
func (g *capacityGauge) peak(now time.Time, dip time.Duration) spec.Amount {
	g.medians = slices.DeleteFunc(g.medians, func(m measurement) bool { return now.Sub(m.at) > dip })
	if len(g.medians) == 0 || now.Sub(g.since) < dip {
		return spec.Amount{MilliCPU: math.MaxInt64, Memory: math.MaxInt64, Disk: math.MaxInt64, GPU: math.MaxInt64}
	}
	var most spec.Share
	for _, m := range g.medians {
		most = share.Max(most, m.Share)
	}
	return most.Amount
}

// median needs three samples, or two that agree.
func (g *capacityGauge) median(of func(measurement) spec.Amount) *spec.Amount {
	if n := len(g.samples); n < 2 || n == 2 && of(g.samples[0]) != of(g.samples[1]) {
		return nil
	}
	median := func(field func(spec.Amount) int64) int64 {
		values := make([]int64, len(g.samples))
		for i, sample := range g.samples {
			values[i] = field(of(sample))
		}
		slices.Sort(values)
		return values[(len(values)-1)/2]
	}
	return &spec.Amount{
		MilliCPU: median(func(a spec.Amount) int64 { return a.MilliCPU }),
		Memory:   median(func(a spec.Amount) int64 { return a.Memory }),
		Disk:     median(func(a spec.Amount) int64 { return a.Disk }),
		GPU:      median(func(a spec.Amount) int64 { return a.GPU }),
	}
}
