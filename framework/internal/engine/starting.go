package engine

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	// arrivalsEvery lets the tasks that come to the barrier together be stored together.
	arrivalsEvery = 50 * time.Millisecond
	// peekEvery paces the looks at what a Framework's starting tasks are doing, and peekedTasks bounds each.
	peekEvery   = 2 * time.Second
	peekedTasks = 16
)

// Arrive notes that a task has asked the barrier. It returns false if its Framework is not driven here.
func (e *Engine) Arrive(key, uid, taskID string) bool {
	d := e.byKey[key]
	if d == nil || d.uid != uid || !d.hasClaim() {
		return false
	}
	if d.arrivals == nil {
		d.arrivals = map[string]bool{}
	}
	d.arrivals[taskID] = true
	if d.state == loaded {
		d.wakeBy(e.Now().Add(arrivalsEvery))
	}
	return true
}

// fetchArrivals takes in the tasks that have asked the barrier of another controller. One that is missed asks again.
func (d *driver) fetchArrivals() {
	e := d.engine
	if !d.awaitsArrivals() || !e.IsStoreShared {
		return
	}
	d.callStore(func() func() {
		ids, _ := e.Store.Arrivals(e.ctx, d.uid) // the next sync reports a store that fails
		return func() {
			for _, id := range ids {
				e.Arrive(d.key, d.uid, id)
			}
		}
	})
}

// peeks is what is known of the tasks that are slow to start.
type peeks struct {
	busy bool
	last time.Time
	// starters has the tasks that were starting at the last look, each with whether it was found idle.
	starters map[string]bool
}

// peek reads the activity of tasks that were starting at the last look too. It only explains, so a failure is passed over.
func (d *driver) peek(now time.Time) {
	e, p := d.engine, &d.peeks
	if e.ReadActivity == nil || p.busy || now.Sub(p.last).Abs() < peekEvery {
		return
	}
	before := p.starters
	p.last, p.starters = now, nil
	hasPending := func(role spec.TaskRoleStatus) bool { return role.Counts.Pending > 0 }
	if !slices.ContainsFunc(d.record.Framework.Status.AttemptStatus.TaskRoleStatuses, hasPending) {
		return
	}
	var slow []policy.Starter
	for _, t := range policy.Starters(d.record, &d.index, peekedTasks) {
		if _, seen := before[t.TaskID]; seen {
			slow = append(slow, t)
		}
		if p.starters == nil {
			p.starters = map[string]bool{}
		}
		p.starters[t.TaskID] = false
	}
	if len(slow) == 0 {
		return
	}
	activities, left := map[string]string{}, len(slow)
	p.busy = true
	for _, t := range slow {
		e.peeks.Spawn(func() func() {
			activity, err := e.ReadActivity(d.ctx, t.Host, t.TaskID)
			return func() {
				// A task is idle for a moment between two things that it does, so only a second idle look counts.
				isIdle := err == nil && activity == ""
				p.starters[t.TaskID] = isIdle
				if activity != "" || isIdle && before[t.TaskID] {
					activities[t.TaskID] = activity
				}
				left--
				if left > 0 {
					return
				}
				p.busy = false
				if d.state == loaded {
					d.activities = activities
					d.Wake()
				}
			}
		})
	}
}
