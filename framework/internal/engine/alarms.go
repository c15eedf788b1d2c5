package engine

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
)

// alarms is a heap of the drivers that have a time to be woken.
type alarms []*driver

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].wake.Before(a[j].wake) }

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].alarm, a[j].alarm = i, j
}

func (a *alarms) Push(x any) {
	d := x.(*driver)
	d.alarm = len(*a)
	*a = append(*a, d)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	(*a)[last] = nil
	*a = (*a)[:last]
	return nil
}

// next returns the earliest time, or zero if there is none.
func (a alarms) next() time.Time {
	if len(a) == 0 {
		return time.Time{}
	}
	return a[0].wake
}

// wakeAt sets when the driver is next woken. Zero means never.
func (d *driver) wakeAt(at time.Time) {
	if !d.wake.IsZero() {
		heap.Remove(&d.engine.alarms, d.alarm)
	}
	d.wake = at
	if !at.IsZero() {
		heap.Push(&d.engine.alarms, d)
	}
}

// wakeBy is wakeAt, unless the driver is to be woken sooner.
func (d *driver) wakeBy(at time.Time) { d.wakeAt(async.Sooner(d.wake, at)) }

// Wake has the driver woken by the next Pass.
func (d *driver) Wake() { d.wakeBy(d.engine.Now()) }

func (e *Engine) wakeAll() {
	for _, d := range e.drivers {
		d.Wake()
	}
}

// stepDue wakes the drivers whose time has come, oldest first.
func (e *Engine) stepDue(now time.Time) {
	var due []*driver
	for len(e.alarms) > 0 && !now.Before(e.alarms.next()) {
		due = append(due, e.alarms[0])
		e.alarms[0].wakeAt(time.Time{})
	}
	slices.SortFunc(due, byAge)
	for _, d := range due {
		d.advance()
	}
}

func byAge(a, b *driver) int { return cmp.Compare(a.number, b.number) }
