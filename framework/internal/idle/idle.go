// Package idle lets the controllers of a test skip the looks that would find nothing. A day of
// fake time has 86,400 poll intervals, and a poll costs as much there as on real time.
//
// Every loop that looks again after a while waits with [Pace.After]. The longer nothing has happened,
// the longer that takes, and it ends as soon as something does. So what the Pace is told of is
// found as soon as without it, and anything else late by at most a quarter of the quiet time before it.
package idle

import (
	"sync"
	"time"
)

const (
	// A wait is a quietShare of the time for which nothing has happened, less lively. So looks are at most 2 s apart
	// for the first 16 s, and admission, which needs 12 s of such samples of the capacity, can still decide.
	quietShare = 4
	lively     = 8 * time.Second
	// longest keeps a test that is stuck from running off the end of the calendar.
	longest = 7 * 24 * time.Hour
)

// Pace is safe for concurrent use. A nil one, which every real controller has, skips nothing, and neither does the zero value.
type Pace struct {
	mu             sync.Mutex
	stirred, woken time.Time
	// stretched has the waits that are longer than was asked, each with the time that was.
	stretched map[*time.Timer]time.Time
}

// Holder keeps a Pace in a public struct that embeds it under an unexported name, where no user sees it.
type Holder struct{ pace *Pace }

// holding is a pointer to a struct that embeds a Holder.
type holding interface{ holder() *Holder }

func (h *Holder) holder() *Holder { return h }

// PaceOf returns the Pace that a struct holds, which may be nil.
func PaceOf(h holding) *Pace { return h.holder().pace }

// SetPace gives a struct a Pace.
func SetPace(h holding, p *Pace) { h.holder().pace = p }

// NewPace returns a Pace that has just been stirred.
func NewPace() *Pace { return &Pace{stirred: time.Now(), stretched: map[*time.Timer]time.Time{}} }

// After is time.After, but may take longer while nothing happens.
func (p *Pace) After(d time.Duration) <-chan time.Time {
	if p == nil || p.stretched == nil || d <= 0 {
		return time.After(d)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	longer := min((now.Sub(p.stirred)-lively)/quietShare, longest)
	// A look that was under way at the last Wake may have missed the news.
	if longer <= d || now.Equal(p.woken) {
		return time.After(d)
	}
	rung := make(chan time.Time, 1)
	var timer *time.Timer
	timer = time.AfterFunc(longer, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if _, waits := p.stretched[timer]; waits {
			delete(p.stretched, timer)
			rung <- time.Now()
		}
	})
	p.stretched[timer] = now.Add(d)
	return rung
}

// Stir says that something has happened from which more may follow. Every loop goes back to its own interval.
func (p *Pace) Stir() {
	if p == nil {
		return
	}
	p.mu.Lock()
	p.stirred = time.Now()
	p.mu.Unlock()
	p.Wake()
}

// Wake says that there is news from which nothing follows, such as a line of output. Every loop takes one more look on time.
func (p *Pace) Wake() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.woken = now
	for timer, due := range p.stretched {
		timer.Reset(due.Sub(now))
	}
}
