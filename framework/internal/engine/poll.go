package engine

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/realis"
)

// rolePoll is the polling of one Aurora role.
type rolePoll struct {
	role string
	// members are the Frameworks that have jobs under it, and some that have had since the last poll.
	members                       []*driver
	asking                        activity
	askingReasons                 bool
	next, nextCensus, nextReasons time.Time
	prices                        prices
	trouble                       string
}

const (
	// reasonsEvery is how many polls pass between two requests for pending reasons, at least.
	reasonsEvery = 3
	// A poll is followed by restFactor times as long without one, up to longestRest,
	// so that a scheduler which slows down is asked less often.
	restFactor  = 3
	longestRest = 10 * time.Second
)

func (d *driver) polledUnder(role string) bool {
	return d.record != nil && (len(d.record.Jobs) > 0 || d.suspect) && !d.dropped && d.retireBy.IsZero() && d.record.Framework.Spec.Aurora.Role == role
}

// enrol has a Framework's role polled, if it has jobs or may have.
func (e *Engine) enrol(d *driver) {
	role := d.record.Framework.Spec.Aurora.Role
	if d.poll != nil && d.poll.role == role || !d.polledUnder(role) {
		return
	}
	i := slices.IndexFunc(e.roles, func(p *rolePoll) bool { return p.role == role })
	if i < 0 {
		i, e.roles = len(e.roles), append(e.roles, &rolePoll{role: role})
	}
	d.poll = e.roles[i]
	d.poll.members = append(d.poll.members, d)
}

// current returns the members that still have jobs. Stepping them does not change the list.
func (p *rolePoll) current() []*driver {
	p.members = slices.DeleteFunc(p.members, func(d *driver) bool {
		left := !d.polledUnder(p.role)
		if left && d.poll == p {
			d.poll = nil
		}
		return left
	})
	return slices.Clone(p.members)
}

// poll starts the polls that are due, and returns when to call it again. A role with no jobs is not polled.
func (e *Engine) poll(now time.Time) (next time.Time) {
	idle := func(p *rolePoll) bool { return !now.Before(p.next) && !p.asking.busy && len(p.current()) == 0 }
	for _, p := range e.roles {
		if p.trouble != "" && idle(p) {
			e.setTrouble(p, "")
		}
	}
	e.roles = slices.DeleteFunc(e.roles, idle)
	for _, p := range e.roles {
		if !now.Before(p.next) {
			p.next = now.Add(e.PollInterval)
			e.tick(p, now)
		}
		next = sooner(next, p.next)
	}
	return next
}

func (e *Engine) tick(p *rolePoll, now time.Time) {
	for _, d := range p.current() {
		if e.pausedFor(d, now) != d.record.Framework.Status.Paused {
			e.step(d, nil)
		}
		e.peek(d, now)
	}
	switch members := p.current(); {
	case p.asking.isSlow(now):
		e.pollFailed(p, notAnswering)
	case !p.asking.busy && slices.ContainsFunc(members, func(d *driver) bool { return !d.reading.busy }):
		e.startPoll(p, members, now)
	}
}

// scope names the members' jobs while they are few, since others may run far more under the same role.
func (e *Engine) scope(role string, members []*driver) realis.Query {
	var jobs []realis.JobKey
	for _, d := range members {
		if len(jobs)+len(d.record.Jobs) > e.Limits.FewJobs {
			return realis.Query{Role: role}
		}
		for _, job := range d.record.Jobs {
			jobs = append(jobs, d.jobKey(job.Name))
		}
	}
	return realis.Query{Role: role, Jobs: jobs}
}

// needsCensus reports whether a Framework waits for proof about more jobs than are worth reading one by one.
func (e *Engine) needsCensus(d *driver) bool {
	return d.behind && len(d.record.Jobs) > e.Limits.FewJobs || d.awaitsConfirmation()
}

func (e *Engine) startPoll(p *rolePoll, members []*driver, now time.Time) {
	q, prices := e.scope(p.role, members), p.prices
	glance := q.Jobs == nil && prices.favoursGlance(now) && now.Before(p.nextCensus) && !slices.ContainsFunc(members, e.needsCensus)
	searching := slices.ContainsFunc(members, e.isUnsearched)
	glance = glance && !searching
	p.asking.busy = true
	e.Spawn(func() func() {
		s := &survey{begun: now}
		took, err := p.asking.time(e.Now, func() error {
			switch {
			case searching:
				return e.takeSearch(p.role, s, &prices)
			case glance:
				return e.takeGlance(p.role, s, &prices)
			}
			return e.takeCensus(q, s, &prices)
		})
		return func() {
			if now := e.Now(); s.begun.After(now) { // the clock has been set back
				s.begun, prices.countedUntil = now, now
			}
			p.asking.busy, p.prices = false, prices
			p.next = later(p.next, s.begun.Add(took+min(restFactor*took, longestRest)))
			e.Stats.notePoll(took, err)
			if err != nil {
				e.pollFailed(p, err.Error())
				return
			}
			e.setTrouble(p, "")
			if searching {
				e.Finder.keep(p.role, s.traces)
			}
			if !glance {
				p.nextCensus = s.begun.Add(e.censusInterval())
			}
			changed := false
			for _, d := range p.current() {
				changed = !e.isUnsearched(d) && e.compare(d, s) || changed
			}
			if changed || s.requests < 2 {
				e.askForReasons(p)
			}
		}
	})
}

// askForReasons finds out now and then why tasks are pending. The reasons only explain, so their failure is no reason to pause.
func (e *Engine) askForReasons(p *rolePoll) {
	if p.askingReasons || e.Now().Before(p.nextReasons) {
		return
	}
	waiting := slices.DeleteFunc(p.current(), func(d *driver) bool { return !d.hasPending() })
	if len(waiting) == 0 {
		return
	}
	q, begun := e.scope(p.role, waiting), e.Now()
	p.askingReasons = true
	e.Spawn(func() func() {
		reasons, err := e.Cluster.PendingReasons(e.ctx, q)
		took := e.Now().Sub(begun)
		return func() {
			p.askingReasons = false
			p.nextReasons = sooner(begun, e.Now()).Add(reasonsEvery * max(e.PollInterval, min(restFactor*took, longestRest)))
			for _, d := range waiting {
				if err == nil && d.polledUnder(p.role) {
					d.reasons = reasons
					e.step(d, nil)
				}
			}
		}
	})
}

func (d *driver) hasPending() bool {
	for _, w := range d.watches {
		if w.outline.pending > 0 {
			return true
		}
	}
	return false
}

func (e *Engine) pollFailed(p *rolePoll, trouble string) {
	e.setTrouble(p, trouble)
	for _, d := range p.current() {
		e.readFailed(d, trouble)
	}
}
