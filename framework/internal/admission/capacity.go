package admission

import (
	"math"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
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
	// samples are the last few measurements. medians are their medians over the length of a dip.
	samples, medians []measurement
	// since is when the samples began to come without a gap, and next when another is due.
	since, next time.Time
	// underWay is the sample whose offers are being read. So far it has only the tasks that were placed.
	underWay *measurement
	failing  bool
}

type measurement struct {
	spec.Share
	at time.Time
	// ended is the share of the tasks that were seen to end soon after. They may have been counted twice, as tasks and as offers.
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

// dip returns the longest that offers can be missing from the samples.
func (a *Admitter) dip() time.Duration { return longestDip + 2*a.PollInterval }

// measureCapacity returns the cluster's capacity, or nil if that is not known, and keeps it measured while it is needed.
// It also reports whether admission should wait because it is about to be known, and when the next sample is due.
func (a *Admitter) measureCapacity(now time.Time) (capacity *spec.Amount, wait bool, next time.Time) {
	g, needed := &a.capacity, a.queues.NeedsCapacity()
	n := len(g.samples)
	isOld := n > 0 && now.Sub(g.samples[n-1].at).Abs() > async.SlowAfter+capacitySamples*a.PollInterval
	if isOld || n == 0 && !needed {
		g.samples, g.medians, g.since = nil, nil, time.Time{}
	}
	if needed && g.underWay == nil {
		if g.next.After(now) && g.next.Sub(now) <= a.PollInterval { // it is further off only if the clock has been set back
			next = g.next
		} else {
			a.sampleCapacity(now)
		}
	}
	a.queues.SetPeak(g.peak(now, a.dip()))
	capacity = g.median(measurement.low)
	wait = needed && capacity == nil && !g.failing && now.Sub(g.since) < async.SlowAfter+2*a.PollInterval
	return capacity, wait, next
}

func (a *Admitter) sampleCapacity(now time.Time) {
	g := &a.capacity
	if n := len(g.samples); g.since.IsZero() || n > 0 && now.Sub(g.samples[n-1].at) > 2*a.PollInterval {
		g.since = now
	}
	sample := new(measurement)
	for _, acct := range a.accounts {
		sample.Share = share.Sum(sample.Share, a.withExecutors(acct.placed))
	}
	g.underWay, g.next = sample, now.Add(a.PollInterval)
	a.Spawn(func() func() {
		offers, err := a.Cluster.Offers(a.ctx)
		return func() {
			if err != nil && !g.failing && a.ctx.Err() == nil {
				a.Logger.WarnContext(a.ctx, "the cluster's offers cannot be read, so only a max on the root queue says what it can hold", "error", err)
			}
			g.underWay = nil
			g.failing = err != nil
			if g.failing {
				return
			}
			if len(g.samples) == 0 {
				g.since, g.next = now, async.Sooner(g.next, now.Add(confirmAfter))
			}
			sample.Share, sample.at = share.Sum(sample.Share, offered(offers)), a.Now()
			g.add(*sample)
		}
	})
}

func (a *Admitter) withExecutors(s spec.Share) spec.Share {
	return spec.Share{Amount: a.queues.WithExecutors(s.Amount, s.Tasks)}
}

// setPlaced notes which of an account's tasks have an agent, and tells the latest samples of those that have ended.
func (a *Admitter) setPlaced(acct *account, placed spec.Share) {
	g := &a.capacity
	ended := share.Less(a.withExecutors(acct.placed), a.withExecutors(placed))
	acct.placed = placed
	if m := g.underWay; m != nil {
		m.ended = share.Sum(m.ended, ended)
	}
	for i := range g.samples {
		if m := &g.samples[i]; a.Now().Sub(m.at) < a.PollInterval*3/2 {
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
