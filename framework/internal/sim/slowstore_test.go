package sim

import (
	"slices"
	"time"
)

// A store call can be slow before it takes effect, or after. One that is about a single Framework excuses only that one from being prompt.

var promptBesideSlowSave = path("Framework is prompt while another's Save is slow")

// wholeStore stands for the key of a call that is about no one Framework.
const wholeStore = ""

func (p *plan) pickSlowStore(d dice) {
	someFault := slices.ContainsFunc(p.rates[:], func(rate float64) bool { return rate > 0 })
	if someFault && d.oneIn(3) {
		p.rates[storeSlow] = faults[storeSlow].chance * pick(d, 1.0, 4)
		p.limits.Requests = max(p.limits.Requests, 8) // a launch keeps its slot while it is being saved
	}
}

// mayDawdle lets anything happen at this point of a store call.
func (p *process) mayDawdle(key string) {
	w, k, scale := p.w, p.w.current, 1.0
	if key == wholeStore || key == serveClaim {
		key, scale = wholeStore, 0.05 // these are many, and excuse everybody
	}
	if p.dead || !w.hitAt(storeSlow, scale) {
		return
	}
	takes := w.rng.span(ms, pick(w.rng, 50*ms, 3*second, 30*second))
	if key == wholeStore {
		w.trouble(takes)
	} else {
		excused := w.now.Add(takes + w.recovery())
		w.slowUntil[key] = later(w.slowUntil[key], excused)
		w.ailingUntil = later(w.ailingUntil, excused)
	}
	w.logf("%v waits %v for the store, about %q", p, takes, key)
	w.after(takes, func() { p.whenAwake(func() { w.resume(k) }) })
	k.suspend()
}

// asOf runs checks by the clock of an earlier moment, at which a step was decided.
func (w *world) asOf(decided time.Time, checks func()) {
	now := w.now
	w.now = decided
	checks()
	w.now = now
}
