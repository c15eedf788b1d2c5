package sim

import "cmp"

// leastRetention is the documented history below which the controllers must be told of it.
const leastRetention = 30 * second

// pickRetention leaves the setting alone wherever the manual lets a user. A launch in doubt
// can then end as vanished, which tells on a verdict.
func (p *plan) pickRetention(d dice) {
	if !p.comparable && d.oneIn(6) {
		// A short history matters only if a launch is left in doubt for long.
		p.rates[prunedByAge], p.keepFor = 1, d.span(leastRetention, 40*second)
		p.rates[crashAtRequest], p.rates[longAbsence] = 2*faults[crashAtRequest].chance, 4*faults[longAbsence].chance
	}
	if p.comparable || p.keepFor < leastRetention || d.oneIn(3) {
		p.retention = p.keepFor / 2
	}
}

// mayDoubt reports whether a job was stored so long ago that only an older task's record could show that it never ran.
func (w *world) mayDoubt(j *job) bool {
	return w.now.Sub(j.storedAt) > cmp.Or(w.retention, leastRetention)
}
