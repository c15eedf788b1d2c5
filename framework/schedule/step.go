package schedule

import (
	"log/slog"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// mostActive bounds a Schedule's unfinished children under Allow. At the bound, a firing waits as under Forbid.
const mostActive = 1000

// step is one decision for a Schedule, whose status it changes. It has no clock, store or network.
type step struct {
	s     *spec.Schedule
	times timetable
	now   time.Time
	// ended has, by UID, how the children that have finished did.
	ended map[string]ending
	// proposal is the child that an earlier step asked for, if it is ready. While working is set, one is still being made.
	proposal *proposal
	working  bool
	// unsearched is set while Aurora may have firings that the store has lost. lost has those that were found, oldest first.
	unsearched bool
	lost       []spec.Firing

	save   store.Step
	events []parent.Event
	// wanted is the firing whose child is to be made, and search asks for the search of Aurora.
	wanted *spec.Firing
	search bool
	wake   time.Time
}

// ending is how a child has ended.
type ending struct {
	state   spec.FiringState
	message string
	// time is zero for a child that is gone.
	time time.Time
}

// proposal is the child of a firing, or why it is refused.
type proposal struct {
	firing spec.Firing
	// generation is that of the Schedule from which it was made.
	generation int64
	child      *store.Submission
	refusal    string
}

func (p *step) decide() {
	stopping := p.s.Overview().Ending
	p.takeResults()
	if p.proposal != nil && p.isStillWanted(p.proposal) {
		p.fire(p.proposal)
	}
	p.trimHistory()
	status := &p.s.Status
	status.NextScheduleTime = time.Time{}
	if stopping {
		p.stopChildren(spec.FiringStopping)
	} else if !p.s.Spec.Suspend {
		status.NextScheduleTime = p.times.upcoming(p.s, p.now)
	}
	p.wake = status.NextScheduleTime

	lost := slices.IndexFunc(p.lost, func(f spec.Firing) bool { return !p.isSettled(f) })
	switch {
	case stopping && !p.unsearched && lost < 0 && len(status.Active) == 0:
		status.CompletionTime, status.Triggers, status.WaitingTime = p.now, nil, time.Time{}
		p.log("finished")
	case p.working:
	case p.unsearched:
		p.search = stopping || len(status.Triggers) > 0 || !p.due().IsZero()
	case lost >= 0:
		p.wanted = &p.lost[lost]
	case !stopping:
		p.chooseNext()
	}
}

func (p *step) takeResults() {
	status := &p.s.Status
	var active []spec.Firing
	for _, f := range status.Active {
		end, hasEnded := p.ended[f.UID]
		if !hasEnded {
			active = append(active, f)
			continue
		}
		if end.state == spec.FiringStopped && f.State == spec.FiringReplacing {
			end.state, end.message = spec.FiringReplaced, ""
		}
		p.save.Release = append(p.save.Release, f.UID)
		p.finish(f, end)
	}
	status.Active = active
}

func (p *step) finish(f spec.Firing, end ending) {
	status := &p.s.Status
	f.State, f.Message, f.CompletionTime = end.state, end.message, end.time
	if f.CompletionTime.IsZero() {
		f.CompletionTime = p.now
	}
	if f.State == spec.FiringSucceeded {
		status.LastSuccessfulTime = async.Later(status.LastSuccessfulTime, f.CompletionTime)
	}
	status.History = append(status.History, f)
	p.log("firing finished", slog.String("child", f.Name), slog.Any("state", f.State), slog.String("message", f.Message))
}

// trimHistory keeps the last to have ended of each sort, so that stopped and refused firings do not push out a failure.
func (p *step) trimHistory() {
	room := map[spec.FiringState]int{
		spec.FiringSucceeded: *p.s.Spec.SuccessfulJobsHistoryLimit,
		spec.FiringFailed:    *p.s.Spec.FailedJobsHistoryLimit,
		spec.FiringStopped:   *p.s.Spec.FailedJobsHistoryLimit,
	}
	var kept []spec.Firing
	for i, f := range slices.Backward(p.s.Status.History) {
		sort := f.State
		if sort == spec.FiringReplaced || sort == spec.FiringRefused {
			sort = spec.FiringStopped
		}
		room[sort]--
		if room[sort] < 0 && !f.Removed {
			f.Removed = true
			if f.UID != "" {
				p.save.Remove = append(p.save.Remove, f.UID)
			}
		}
		if !f.Removed || i == len(p.s.Status.History)-1 {
			kept = append(kept, f)
		}
	}
	slices.Reverse(kept)
	p.s.Status.History = kept
}

// isSettled reports whether it is too late for a firing, because it or a later one of its sort has been dealt with.
func (p *step) isSettled(f spec.Firing) bool {
	if f.Triggered {
		return !f.ScheduledTime.After(p.s.Status.LastTriggerTime)
	}
	return !f.ScheduledTime.After(settled(p.s))
}

// isStillWanted judges a proposal, since the user or another controller may have acted while it was being made.
// Time that has passed meanwhile does not count, or a slow OnSubmit would keep a frequent Schedule from ever firing.
func (p *step) isStillWanted(proposed *proposal) bool {
	f := proposed.firing
	return proposed.generation == p.s.Metadata.Generation && !p.isSettled(f) && (p.hasRoom() || slices.Contains(p.lost, f))
}

func (p *step) hasRoom() bool {
	if p.s.Spec.ConcurrencyPolicy == spec.ConcurrencyAllow {
		return len(p.s.Status.Active) < mostActive
	}
	return len(p.s.Status.Active) == 0
}

// fire settles a firing in the same step that stores its child.
func (p *step) fire(proposed *proposal) {
	f, status := proposed.firing, &p.s.Status
	if f.Triggered {
		status.LastTriggerTime = f.ScheduledTime
		status.Triggers = slices.DeleteFunc(status.Triggers, func(at time.Time) bool { return !at.After(f.ScheduledTime) })
	} else {
		status.LastScheduleTime = f.ScheduledTime
	}
	f.StartTime = p.now
	if proposed.child == nil {
		p.finish(f, ending{state: spec.FiringRefused, message: proposed.refusal})
		return
	}
	f.UID, f.State = proposed.child.Object.Meta().UID, spec.FiringActive
	if p.s.Overview().Ending {
		// It is a lost firing, made again only so that its tasks are killed.
		f.State, proposed.child.Requests.Execution = spec.FiringStopping, spec.ExecutionStop
	}
	status.Active = append(status.Active, f)
	p.save.Launch = []store.Launch{{Submission: proposed.child}}
	p.log("fired", slog.String("child", f.Name), slog.Time("scheduledTime", f.ScheduledTime), slog.Bool("triggered", f.Triggered))
}

func (p *step) stopChildren(as spec.FiringState) {
	for i := range p.s.Status.Active {
		// The store stops children before it launches any, so one of this step is left to the next.
		if f := &p.s.Status.Active[i]; f.State == spec.FiringActive && !p.launches(f) {
			f.State, p.save.Stop = as, append(p.save.Stop, f.UID)
		}
	}
}

func (p *step) launches(f *spec.Firing) bool {
	return len(p.save.Launch) > 0 && p.save.Launch[0].Submission.Object.Meta().UID == f.UID
}

// due returns the time that is to fire now, if there is one.
func (p *step) due() time.Time {
	if p.s.Spec.Suspend {
		return time.Time{}
	}
	return p.times.due(p.s, p.now)
}

// chooseNext asks for the child of the due time or of the first trigger, whichever is older, if the concurrency policy lets it start.
func (p *step) chooseNext() {
	status, due := &p.s.Status, p.dropMissed()
	status.WaitingTime = time.Time{}
	var next spec.Firing
	switch {
	case len(status.Triggers) > 0 && (due.IsZero() || status.Triggers[0].Before(due)):
		next = p.s.FiringAt(status.Triggers[0], true)
	case !due.IsZero():
		next = p.s.FiringAt(due, false)
	default:
		return
	}
	switch {
	case p.hasRoom():
		p.wanted = &next
	case p.s.Spec.ConcurrencyPolicy == spec.ConcurrencyReplace:
		status.WaitingTime = due
		p.stopChildren(spec.FiringReplacing)
	default:
		status.WaitingTime = due
		p.wake = async.Sooner(p.wake, p.expiry(due))
	}
}

// dropMissed gives up every due time but the latest, and that too if its deadline has passed. It returns the one that is left.
func (p *step) dropMissed() time.Time {
	due := p.due()
	if due.IsZero() {
		return due
	}
	// A child has been stopped for this time already, so the wait for its end must not cost the time its own firing.
	isReplacing := p.s.Spec.ConcurrencyPolicy == spec.ConcurrencyReplace && due.Equal(p.s.Status.WaitingTime)
	missed := p.times.due(p.s, due.Add(-time.Second))
	if expiry := p.expiry(due); !expiry.IsZero() && !p.now.Before(expiry) && !isReplacing {
		missed, due = due, time.Time{}
	}
	if !missed.IsZero() {
		p.s.Status.LastMissedTime = missed
		p.log("missed", slog.Time("upTo", missed))
	}
	return due
}

// expiry returns the first moment at which a due time is too late, or zero. Lateness counts in whole seconds.
func (p *step) expiry(due time.Time) time.Time {
	deadline := p.s.Spec.StartingDeadlineSeconds
	if deadline == nil || due.IsZero() {
		return time.Time{}
	}
	return due.Add(time.Duration(*deadline+1) * time.Second)
}

func (p *step) log(message string, attrs ...slog.Attr) {
	p.events = append(p.events, parent.Event{Message: message, Attrs: attrs})
}
