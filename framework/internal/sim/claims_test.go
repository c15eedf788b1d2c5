package sim

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// A controller can lose all its claims at any moment, and is not told.

var serveClaim = store.ServeClaim(clusterName)

var (
	lostWhilePaused = path("claims: lost while paused")
	saveFenced      = path("claims: a Save is refused for a lost claim")
	sentAfterLoss   = path("claims: a write leaves after its claim was lost")
	leaderDeposed   = path("claims: a leader steps down")
	releaseFails    = path("claims: a release fails, and the claim stays")
	runResumes      = path("claims: a run takes its Framework up again")
)

// pickLostClaims leaves out the schedulers that die with their controller, whose tasks nobody else could take over.
func (p *plan) pickLostClaims(d dice) {
	someFault := slices.ContainsFunc(p.rates[:], func(rate float64) bool { return rate > 0 })
	if someFault && p.rates[ephemeralScheduler] == 0 && d.oneIn(4) {
		p.rates[claimsLost] = faults[claimsLost].chance * pick(d, 1.0, 3)
	}
}

func (p *process) mayLoseClaims() {
	if !p.dead && p.w.hitAt(claimsLost, 0.5) {
		p.loseClaims()
	}
}

func (p *process) loseClaims() {
	check(p.w.db.EndSession(p.session.ID()))
	p.noteLoss()
}

func (p *process) voidClaims() {
	for name := range p.claims {
		p.claims[name] = false
	}
	p.hasLostClaims = true
}

func (p *process) noteLoss() {
	w := p.w
	w.logf("%v loses its claims", p)
	p.voidClaims()
	if w.now.Before(p.pausedUntil) {
		w.note(lostWhilePaused)
	}
	w.trouble(0)
	if p.leading {
		p.expectToStepDown()
	}
}

// expectToStepDown makes sure that a deposed leader says so, unless it has become the leader again.
func (p *process) expectToStepDown() {
	w := p.w
	w.at(w.troubledUntil, func() {
		switch {
		case p.dead:
		case !p.leading || p.claims[serveClaim]:
			w.note(leaderDeposed)
		case w.troubledUntil.After(w.now):
			p.expectToStepDown()
		default:
			w.fail(guarantee5, "%v has lost its claim on the cluster, and still says that it leads", p)
		}
	})
}

// noteLook remembers what a worker has learned of a claim.
func (p *process) noteLook(name string, err error) {
	if k := p.w.current; k != nil && err == nil {
		k.lookedAt = name
	}
	switch {
	case !p.session.HasLapsed():
	case err == nil:
		p.w.fail(guarantee5, "%v takes its claim on %s for good, and its lease has run out", p, name)
	case p.claims[name]:
		p.w.note(lookRefused)
	}
}

// checkDriver is guarantee 5, for a Save that has taken effect.
func (r *run) checkDriver(p *process) {
	for _, other := range r.w.processes {
		if other.claims[r.key] != (other == p) {
			r.w.fail(guarantee5, "%v saves %v, and the claim of %v is %t", p, r, other, other.claims[r.key])
		}
	}
	if p.leading && !p.claims[serveClaim] {
		r.w.fail(guarantee5, "%v saves %v as the leader, and has been deposed", p, r)
	}
	if r.lastDriver != nil && r.lastDriver != p {
		r.w.note(takeover)
	}
	if p.hasLostClaims && !p.server {
		r.w.note(runResumes)
	}
	r.lastDriver = p
}

// checkSender is guarantee 5, for a write that is leaving for Aurora. It reports whether the sender is still the one that drives.
func (r *run) checkSender(p *process) bool {
	k := r.w.current
	if k.lookedAt != r.key {
		r.w.fail(guarantee5, "%v writes to Aurora for %v, and has not looked at its claim", p, r)
	}
	k.lookedAt = ""
	if !p.claims[r.key] {
		r.w.note(sentAfterLoss)
	}
	return p.claims[r.key]
}

// checkRunsHaveReturned is for when every Framework has ended, and the faults are long over.
func (w *world) checkRunsHaveReturned() {
	for _, p := range w.processes {
		if !p.server && !p.scheduler.dead {
			w.fail(convergence, "%v has not returned", p)
		}
		for _, r := range w.runs {
			if p.claims[r.key] && !w.restored {
				w.fail(convergence, "%v still has its claim on %v", p, r)
			}
		}
	}
}
