package parent_test

import (
	"context"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// In half of the worlds the controllers are replicas on two machines, whose claims are leases. Time is counted in turns here.

const oneDriver = "only the holder of the claim stores a step"

const (
	cutOff       = "a controller is cut off from the store"
	frozen       = "a controller is frozen past its lease"
	commitIsLate = "a commit lands after it has reported a failure"
)

var leasePaths = []string{cutOff, frozen, commitIsLate}

// expiry ends some sessions at the database, at a turn.
type expiry struct {
	turn   int
	expire func()
}

// lapse has a controller's leases run out. The database sees that a little later.
func (c *controller) lapse() {
	w := c.w
	w.expiries = append(w.expiries, expiry{w.turns + w.rand.IntN(12), c.link.Lapse()})
}

func (w *world) expireLeases() {
	w.turns++
	w.expiries = slices.DeleteFunc(w.expiries, func(e expiry) bool {
		if e.turn < w.turns {
			e.expire()
		}
		return e.turn < w.turns
	})
}

// mayFallSilent has a controller cut off or frozen, just before a call to the store.
func (c *controller) mayFallSilent() {
	switch w := c.w; {
	case c.link == nil || w.quiet || !w.chance(w.faultRate/3):
	case w.chance(0.5):
		w.note(cutOff)
		if c.cutUntil = w.turns + w.rand.IntN(30); w.chance(0.6) {
			c.lapse()
		}
	default:
		w.note(frozen)
		c.lapse()
		for range w.rand.IntN(30) {
			w.turn()
		}
	}
}

// writeLate is a Write whose commit lands before the next one of anybody's.
func (c *controller) writeLate(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	return c.link.WriteLate(ctx, d, body, func() {
		c.w.note(commitIsLate)
		c.w.audit()
	})
}

// checkDriver follows a write that began at a revision.
func (c *controller) checkDriver(before int64) {
	w := c.w
	after, err := w.store.Revision(w.ctx)
	if w.must(err); after != before && w.holder(parentKey) != c.name {
		w.fail(oneDriver, "%s stores one, and the claim is with %q", c.name, w.holder(parentKey))
	}
}
