package sim

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// expect checks that something has happened by a time, or else soon after the faults that
// stood in its way. Another Framework's trouble is no excuse.
func (r *run) expect(what string, by time.Time, happened func() bool) {
	r.expectOr(by, happened, func() { r.w.fail(timers, "%v: %s is overdue", r, what) })
}

func (r *run) expectOr(by time.Time, happened func() bool, overdue func()) {
	w := r.w
	w.at(by, func() {
		switch excused := later(later(w.troubledUntil, r.troubledUntil), w.slowUntil[r.key]); {
		case happened():
			if excused.Before(w.now) && slices.ContainsFunc(w.runs, func(other *run) bool { return other.ailment != healthy }) {
				w.note(promptBesideTrouble)
			}
			if excused.Before(w.now) && slices.ContainsFunc(w.runs, func(other *run) bool { return other.saves > 0 }) {
				w.note(promptBesideSlowSave)
			}
		case excused.After(w.now):
			r.expectOr(excused, happened, overdue)
		default:
			overdue()
		}
	})
}

// promptly is the time by which a controller has seen and acted on what happens at a given time.
func (w *world) promptly(from time.Time) time.Time { return from.Add(3*w.poll + second) }

// decidedBy is the time by which an attempt has the outcome that holds from a given time.
func (r *run) decidedBy(from time.Time) time.Time {
	from = from.Add(r.timeToDate() + r.timeToStop())
	if r.isGang() { // it waits a few seconds to name its first failure
		from = r.w.promptly(from).Add(4 * second)
	}
	return r.w.promptly(from)
}

func (r *run) status() *spec.FrameworkStatus { return &r.stored.Framework.Status }

func (r *run) decided() bool { return r.over || r.status().AttemptStatus.CompletionStatus != nil }

// afterChange expects a user's change to be taken up. The controller may have to read everything again for that.
func (r *run) afterChange() {
	w, generation := r.w, r.stored.Framework.Metadata.Generation
	r.troubledUntil = later(r.troubledUntil, w.promptly(w.now))
	r.expect("taking up a change", w.promptly(w.now), func() bool { return r.over || r.status().ObservedGeneration >= generation })
	if r.stopWanted() {
		r.expect("the stop", w.promptly(w.promptly(w.now)), r.decided)
	}
}

// expectNoticed expects a task's end to be seen promptly, unless it can hide from a
// poll by counts: it was replaced, and a record of its job was pruned since the poll before.
func (t *task) expectNoticed() {
	r, w := t.job.run, t.job.run.w
	noticed := func() bool { return t.job.owner(t.instance) == nil || t.counted || t.gone }
	r.expectOr(w.promptly(w.now), noticed, func() {
		if !t.mayHide() {
			w.fail(timers, "%v: noticing the end of %v is overdue", r, t)
			return
		}
		w.note(hiddenFromCounts)
		// The poll by ids is due within so many polls. Those that are skipped while a read is under way take one more.
		by := t.endSeenAt.Add(time.Duration(w.limits.IDsEvery+1)*w.poll + second)
		r.expectOr(by, func() bool {
			owner := t.job.owner(t.instance)
			// Its record may be gone by now, so this goes by which task the controller follows.
			found := owner == nil || t.counted || !t.isOrFollows(owner.AttemptStatus.AuroraTaskID)
			if found && t.flapped != "" {
				w.note(foundByIDs[t.flapped])
			}
			return found
		}, func() { w.fail(hiddenFound, "%v: the end of %v at %v is still unseen", r, t, t.endSeenAt.Sub(w.epoch)) })
	})
}

func (t *task) isOrFollows(id string) bool {
	return t != nil && (t.id == id || t.ancestor.isOrFollows(id))
}

func (t *task) mayHide() bool {
	w := t.job.run.w
	return w.limits != poll.UsualLimits && t.successor != nil && w.promptly(t.job.prunedAt).After(t.endSeenAt)
}

// expectShown expects the store to have an active task's new status promptly, if that lasts.
func (t *task) expectShown() {
	r, events := t.job.run, len(t.events)
	if t.status.Terminal() || !r.w.has(taskPartitioned) && !r.w.has(slowKill) { // no other passing status lasts
		return
	}
	r.expect("showing the status of "+t.id, r.w.promptly(r.w.now), func() bool {
		owner := t.job.owner(t.instance)
		return t.gone || len(t.events) != events || owner == nil || owner.AttemptStatus.AuroraTaskID != t.id || owner.AttemptStatus.AuroraStatus == string(t.status)
	})
}

// checkDelay compares a granted retry's wait with its policy's bounds.
func (r *run) checkDelay(p spec.RetryPolicy, granted spec.RetryPolicyStatus, conflict bool) {
	low, high := 1.0, 60.0
	if conflict {
		low, high = 60, 900
	}
	if p.MinDelaySeconds != nil {
		low, high = *p.MinDelaySeconds, *p.MaxDelaySeconds
	}
	if wait := granted.RetryTime.Sub(r.w.now).Seconds(); wait < low-0.001 || wait > high+0.001 {
		r.w.fail(timers, "%v waits %v s to retry; want %v to %v", r, wait, low, high)
	}
}

// expectRetry expects a task's retry to begin at its time, if the store knows by then that its predecessor is gone.
func (r *run) expectRetry(entry *spec.TaskAttempt) {
	a := entry.AttemptStatus
	r.expect("a task's retry", entry.RetryPolicyStatus.RetryTime.Add(ms), func() bool {
		t := storedTask(r.stored, entry.TaskRoleName, entry.Index)
		if r.over || t == nil || t.State != spec.StateAttemptCompleted || t.AttemptStatus.AuroraJob != a.AuroraJob || t.AttemptStatus.ID != a.ID {
			return true
		}
		return r.mayBeFinishing() || len(r.firstGrounds(r.finals, r.status().StartTime)) > 0 || slices.ContainsFunc(r.stored.Jobs, func(j *record.Job) bool {
			return j.Name == a.AuroraJob && j.Instances[a.AuroraInstance] != record.Clear
		})
	})
}

// checkTimers checks that a Save has fired no timer early, and expects those that it has set.
func (r *run) checkTimers(before *record.Record, someEnded bool) {
	w, was, is := r.w, &before.Framework.Status, r.status()
	wanted, attempt := &r.stored.Framework.Spec, is.AttemptStatus.ID

	if start := is.StartTime; !start.Equal(was.StartTime) {
		interrupted := start.IsZero() && (wanted.RunPolicy.Suspend || standing(r.stored).Preemptions > 0)
		interrupted = interrupted || r.suspendedIn > was.AttemptStatus.ID && attempt >= was.AttemptStatus.ID
		// One that is preempted when it has no tasks needs no share, and starts again at once.
		interrupted = interrupted || standing(r.stored).Preemptions > 0 && attempt > was.AttemptStatus.ID && start.Equal(w.now) && r.standing().Wants.Tasks == 0
		if !interrupted && (!was.StartTime.IsZero() || !start.Equal(w.now)) {
			w.fail(timers, "the start of %v moves from %v to %v", r, was.StartTime, start)
		}
		if deadline := r.deadline(start); !deadline.IsZero() {
			r.expect("the deadline", r.decidedBy(deadline), func() bool {
				return r.over || r.decided() && r.status().State != spec.StateAttemptCompleted || r.held() || !r.status().StartTime.Equal(start)
			})
		}
	}
	if was.State == spec.StateAttemptCompleted && attempt != was.AttemptStatus.ID &&
		w.now.Before(was.RetryPolicyStatus.RetryTime) && !r.held() && !r.decided() && !r.pastDeadline() {
		w.fail(timers, "%v is retried early", r)
	}
	if is.State == spec.StateAttemptCompleted && was.State != is.State {
		r.expect("the retry", is.RetryPolicyStatus.RetryTime.Add(ms), func() bool { return r.over || r.status().AttemptStatus.ID > attempt })
	}
	if r.verdict == nil && someEnded {
		generation := r.stored.Framework.Metadata.Generation
		if slices.ContainsFunc(r.grounds(r.finals), isCertain) {
			r.expect("the verdict", r.decidedBy(w.now), func() bool {
				return r.decided() || r.mayBeFinishing() || r.held() || r.attempt > attempt || r.stored.Framework.Metadata.Generation > generation
			})
		}
	}
	r.expectWriteOffs(before)
	if ttl := wanted.RunPolicy.TTLSecondsAfterFinished; is.State == spec.StateCompleted && ttl != nil {
		r.expectExpiry(w.now.Add(time.Duration(*ttl) * second))
	}
}

func (r *run) expectWriteOffs(before *record.Record) {
	dying := func(stored *record.Record, name string, instance int, since time.Time) bool {
		return slices.ContainsFunc(stored.Jobs, func(j *record.Job) bool { return j.Name == name && j.KilledAt[instance].Equal(since) })
	}
	for _, stored := range r.stored.Jobs {
		timeout, set := r.w.jobs[stored.Name].writeOff()
		for i := 0; set && i < len(stored.Instances); i++ {
			if since, killed := stored.KilledAt[i]; killed && !dying(before, stored.Name, i, since) {
				r.expect("a write-off", since.Add(timeout+ms), func() bool { return !dying(r.stored, stored.Name, i, since) })
			}
		}
	}
}

func (r *run) expectExpiry(due time.Time) {
	w := r.w
	if due.After(w.now) {
		w.at(due.Add(-ms), func() {
			if deleted := r.removed; !deleted && !r.superseded {
				if r.reload(); r.removed {
					w.fail(timers, "%v is removed before its TTL has run out", r)
				}
			}
		})
	}
	r.expect("the TTL", due.Add(w.poll+ms), func() bool {
		if r.reload(); r.removed {
			w.note(expired)
		}
		return r.removed
	})
}
