package sim

import (
	"context"
	"flag"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/leasetest"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// In some seeds the controllers are replicas on several machines. A claim is then a lease, which outlives
// a crash, and runs out in a long pause or while its holder is cut off from the store.

const (
	takenOverInTime = "another replica leads within 15 s"
	takeoverBound   = 15 * second
	// mostSkew is how far a replica's clock may be from Aurora's, either way.
	mostSkew = poll.MostSkew / 2
)

var onlyReplicas = flag.Bool("replicas", false, "give leases to every seed that can have them")

// checksUnderSkew are those that hold with skewed clocks. The others compare a controller's times with the true ones.
var checksUnderSkew = []string{
	guarantee1, guarantee2, guarantee3, guarantee4, guarantee5, storedFirst, ranTwice, sameVerdict,
	withinMax, withinCap, versions, takenOverInTime, fencesRemoved, convergence, "no panic",
}

var (
	lapsesInPause    = path("leases: one runs out in a pause")
	lapsesWhenCutOff = path("leases: one runs out while its holder is cut off")
	leaseSurvives    = path("leases: one outlasts a silence")
	lookRefused      = path("leases: a look is refused for the lease alone")
	stepsDownAlone   = path("leases: a leader steps down with no word from the store")
	standbyInTime    = path("leases: a standby takes over in time")
)

// replica is what a process has in a world with leases.
type replica struct {
	link *leasetest.Link
	skew time.Duration
	// It renews no lease from silentSince to silentUntil, since it is paused or cut off.
	silentSince, silentUntil, cutUntil time.Time
	// landed, if set, has the next write's commit come late, and is then called.
	landed     func()
	hasCrashed bool
}

func (p *plan) pickLeases(d dice) {
	someFault := slices.ContainsFunc(p.rates[:], func(rate float64) bool { return rate > 0 })
	if !someFault || p.agentCPU > 0 || p.rates[ephemeralScheduler] > 0 || !d.oneIn(4) && !*onlyReplicas {
		return
	}
	p.leases, p.servers = true, pick(d, 1, 2, 2, 3)
	for _, f := range []fault{cutOff, commitLate, pause, crash} {
		if !d.oneIn(3) {
			p.rates[f] = faults[f].chance * pick(d, 1.0, 2)
		}
	}
	// The guarantees want Aurora's history to be longer by the skew, and let a deadline be off by it.
	hasDeadline := func(l *workload) bool { return l.framework.Spec.RunPolicy.ActiveDeadlineSeconds != nil }
	if p.rates[prunedByAge] == 0 && !slices.ContainsFunc(p.workloads, hasDeadline) && (d.oneIn(4) || *onlyReplicas && d.oneIn(2)) {
		p.rates[clocksSkewed] = 1
	}
}

// openStore returns the process's view of the store.
func (p *process) openStore() *store.Store {
	w := p.w
	if !w.leases {
		return w.store
	}
	p.link = w.db.NewLink()
	if w.has(clocksSkewed) {
		w.note(faults[clocksSkewed].name)
		p.skew = w.rng.span(-mostSkew, mostSkew)
	}
	return store.New(lateLink{p.link, p})
}

// skewBetween is how far two clocks may disagree.
func (w *world) skewBetween() time.Duration {
	if w.has(clocksSkewed) {
		return poll.MostSkew
	}
	return 0
}

type lateLink struct {
	*leasetest.Link
	p *process
}

func (l lateLink) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	if l.p.landed == nil || l.Cut.Load() {
		return l.Link.Write(ctx, d, body)
	}
	return l.WriteLate(ctx, d, func(tx rows.Tx) error {
		err := body(tx)
		if err == nil {
			l.p.landed = nil
		}
		return err
	}, l.p.landed)
}

// saveLate makes a Save whose caller gives up on its commit, which lands later. It reports whether it came to a commit.
func (p *process) saveLate(save func() error, landed func()) (isOnItsWay bool, err error) {
	w := p.w
	p.landed = landed
	err = save()
	isOnItsWay, p.landed = p.landed == nil, nil
	w.at(w.window(ms, 8*second), w.db.Land)
	return isOnItsWay, err
}

func (p *process) cutOff() {
	w := p.w
	p.cutUntil = later(p.cutUntil, w.window(second, time.Minute))
	p.link.Cut.Store(true)
	w.at(p.cutUntil, func() { p.link.Cut.Store(w.now.Before(p.cutUntil)) })
	p.fallSilent(p.cutUntil)
}

// fallSilent stops the renewals of a process's lease for a while.
func (p *process) fallSilent(until time.Time) {
	w := p.w
	wasSilent := w.now.Before(p.silentUntil)
	if p.silentUntil = later(p.silentUntil, until); !w.leases || wasSilent {
		return
	}
	since := w.now
	p.silentSince = since
	// The process counts from when it sent its last renewal, and the database from when that came.
	lapses := w.rng.span(leasetest.Lease/2, leasetest.Lease)
	expires := since.Add(w.rng.span(lapses, leasetest.Lease))
	w.after(lapses, func() {
		switch {
		case p.dead:
		case p.silentSince.Equal(since) && w.now.Before(p.silentUntil):
			p.lapse(expires)
		default:
			w.note(leaseSurvives)
		}
	})
}

func (p *process) lapse(expires time.Time) {
	w, id := p.w, p.session.ID()
	w.logf("the lease of %v runs out", p)
	if w.now.Before(p.pausedUntil) {
		w.note(lapsesInPause)
	} else {
		w.note(lapsesWhenCutOff)
	}
	led, expire := p.holdsCluster(), p.link.Lapse()
	w.at(expires, func() {
		if expire(); !p.dead && p.session.ID() == id {
			p.noteLoss()
		}
	})
	if !led {
		return
	}
	w.expectTakeover(p, p.silentSince)
	awake := later(w.now, p.pausedUntil)
	w.at(awake.Add(w.poll+ms), func() {
		switch {
		case p.dead || p.pausedUntil.After(awake) || p.session.ID() != id:
		case p.leading:
			w.fail(guarantee5, "the lease of %v has run out, and it still says that it leads", p)
		default:
			w.note(stepsDownAlone)
		}
	})
}

// endLease is for a process that has ended. Its claims last for a while, unless it can give them up.
func (p *process) endLease() {
	w, db, id := p.w, p.w.db, p.session.ID()
	if p.holdsCluster() {
		w.expectTakeover(p, w.now)
	}
	if p.hasCrashed || p.session.Close() != nil {
		w.after(leasetest.Lease, func() { check(db.EndSession(id)) })
	}
}

func (p *process) holdsCluster() bool {
	return p.leading && p.claims[serveClaim] && !p.session.HasLapsed()
}

// expectTakeover holds the standbys to the bound, if one of them has no trouble of its own.
func (w *world) expectTakeover(leader *process, lost time.Time) {
	if w.has(storeFails) || w.has(storeSlow) || w.has(claimsLost) {
		return
	}
	terms := w.terms
	w.at(lost.Add(takeoverBound), func() {
		isFit := func(p *process) bool {
			return p != leader && p.server && !p.leaving && p.born.Before(lost) && p.silentUntil.Before(lost)
		}
		switch {
		case !slices.ContainsFunc(w.processes, isFit):
		case w.terms == terms:
			w.fail(takenOverInTime, "nobody has followed %v", leader)
		default:
			w.note(standbyInTime)
		}
	})
}
