package parent_test

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The checks of a Schedule.
const (
	firesOnce    = "no due time or trigger fires twice"
	firesWhenDue = "only what is due fires"
	owesNothing  = "a Schedule that rests owes nothing"
	staysSmall   = "a Schedule keeps no more than its limits"
)

// The paths of a Schedule that the usual seeds must take.
const (
	triggered    = "a trigger fires"
	retimed      = "a time fires that the schedule no longer has"
	clockSetBack = "a controller's clock is set back"
	replaced     = "a child is replaced"
	timeMissed   = "a due time is missed"
)

var schedulePaths = []string{triggered, retimed, clockSetBack, replaced, timeMissed}

// timer is a Schedule as a subject. It fires every few minutes, and works out its due times without cron.
type timer struct {
	w    *world
	spec spec.ScheduleSpec
	// periods has each number of minutes that the user has set, oldest first.
	periods []period
	// firings has all that each run has ever shown, and triggers the names that Trigger gave for it. Both are by UID.
	firings  map[string][]entry
	triggers map[string][]string
	// lastFired is the time of the last child, by whether it was triggered.
	lastFired map[bool]time.Time
}

type period struct {
	since   time.Time
	minutes int
}

func newSchedule(w *world) subject {
	f := oneTask()
	f.Spec.RunPolicy.TTLSecondsAfterFinished = pick(w, nil, nil, new(0))
	return &timer{
		w: w, periods: []period{{minutes: pick(w, 1, 2, 5)}},
		firings: map[string][]entry{}, triggers: map[string][]string{}, lastFired: map[bool]time.Time{},
		spec: spec.ScheduleSpec{
			ConcurrencyPolicy:          pick(w, spec.ConcurrencyAllow, spec.ConcurrencyForbid, spec.ConcurrencyReplace),
			StartingDeadlineSeconds:    pick(w, nil, nil, new(30), new(200)),
			SuccessfulJobsHistoryLimit: new(w.rand.IntN(3)), FailedJobsHistoryLimit: new(w.rand.IntN(2)), Template: spec.TemplateOf(f),
		},
	}
}

func (s *timer) service(c *framework.Controller) *framework.Service {
	return c.Service().With(schedule.Kind())
}

func (s *timer) object(bool) spec.Object {
	s.spec.Schedule = fmt.Sprintf("*/%d * * * *", s.periods[len(s.periods)-1].minutes)
	return &spec.Schedule{Metadata: spec.Metadata{Name: "p"}, Spec: s.spec}
}

// isDue reports whether a time was one of the schedule that was in force when it came.
func (s *timer) isDue(at time.Time) bool {
	for _, p := range slices.Backward(s.periods) {
		if p.since.Before(at) {
			return at.Equal(at.Truncate(time.Duration(p.minutes) * time.Minute))
		}
	}
	return false
}

func (s *timer) meddle() {
	w := s.w
	switch h := w.latest(); w.rand.IntN(8) {
	case 0, 1:
		if f, err := w.user.Trigger(w.ctx, parentKey); s.isTaken(err) {
			s.triggers[h.UID] = append(s.triggers[h.UID], f.Name)
		}
	case 2, 3:
		time.Sleep(time.Minute)
		s.periods = append(s.periods, period{time.Now(), pick(w, 1, 2, 3, 5, 30)})
		_, err := w.user.Submit(w.ctx, s.object(false))
		if !s.isTaken(err) {
			s.periods = s.periods[:len(s.periods)-1]
		}
	case 4:
		s.isTaken(w.user.Suspend(w.ctx, parentKey))
	case 5:
		s.isTaken(w.user.Resume(w.ctx, parentKey))
	case 6:
		w.note(clockSetBack)
		pick(w, w.controllers[:]...).behind = pick(w, 0, time.Second, 3*time.Minute, 20*time.Minute)
	default:
		next := time.Now().Add(time.Minute).Truncate(time.Minute)
		w.proposed("default/" + s.object(false).(*spec.Schedule).FiringAt(next, false).Name)
		w.takeName()
	}
}

// isTaken reports whether a request has succeeded. One that is stopping or gone takes none.
func (s *timer) isTaken(err error) bool {
	s.w.tracef("the user asks for something: %v; the periods are %v", err, s.periods)
	if _, invalid := errors.AsType[*spec.FieldError](err); !invalid && !errors.Is(err, framework.ErrFinished) && !errors.Is(err, framework.ErrNotFound) {
		s.w.must(err)
	}
	return err == nil
}

// windDown lets it go on for a while without faults, and then stops it.
func (s *timer) windDown() {
	for range 60 {
		s.w.turn()
	}
	s.w.quietly(func() { s.isTaken(s.w.user.Stop(s.w.ctx, parentKey)) })
}

// entries goes on showing the firings that the history has dropped, with what their children really did.
func (s *timer) entries(run *store.Object) []entry {
	o := run.Value.(*spec.Schedule)
	shown, all := slices.Concat(o.Status.History, o.Status.Active), slices.Clone(s.firings[run.Head.UID])
	for i, e := range all {
		isShown := slices.ContainsFunc(shown, func(f spec.Firing) bool { return "default/"+f.Name == e.key })
		if child := s.w.lastChild[e.key]; !e.finished && !isShown {
			all[i].finished, all[i].stopped, all[i].fate = true, child.stopped || child.deleted, child.fate
		}
	}
	for _, f := range shown {
		e := entry{
			key: "default/" + f.Name, finished: !f.CompletionTime.IsZero(), refused: f.State == spec.FiringRefused,
			stopped: f.State == spec.FiringStopped || f.State == spec.FiringReplaced, fate: fate{failed: f.State == spec.FiringFailed},
		}
		i := slices.IndexFunc(all, func(known entry) bool { return known.key == e.key })
		if i < 0 {
			i, all = len(all), append(all, entry{})
			s.checkFiring(o, f)
		} else if all[i].finished && all[i] != e {
			s.w.fail(firesOnce, "%s was %+v and is %+v", f.Name, all[i], e)
		}
		if f.State == spec.FiringReplaced && !all[i].finished {
			s.w.note(replaced)
		}
		all[i] = e
	}
	s.firings[run.Head.UID] = all
	s.checkSize(run)
	return all
}

// checkFiring is called in the audit of the write that has stored a firing.
func (s *timer) checkFiring(o *spec.Schedule, f spec.Firing) {
	w, at := s.w, f.ScheduledTime
	if !at.After(s.lastFired[f.Triggered]) && at.After(o.Metadata.CreationTimestamp) {
		w.fail(firesOnce, "%s fires after that of %v", f.Name, s.lastFired[f.Triggered])
	}
	s.lastFired[f.Triggered] = at
	switch latest := s.periods[len(s.periods)-1]; {
	case o.Overview().Ending:
		w.fail(firesWhenDue, "%s fires after the stop", f.Name)
	case f.Triggered && slices.Contains(s.triggers[o.Metadata.UID], f.Name):
		w.note(triggered)
	case f.Triggered || o.Spec.Suspend || !s.isDue(at) || at.After(time.Now()) || !at.After(o.Metadata.CreationTimestamp):
		w.fail(firesWhenDue, "%s fires for %v; suspended %v, periods %v", f.Name, at, o.Spec.Suspend, s.periods)
	case at.Minute()%latest.minutes != 0:
		w.note(retimed)
	case !o.Status.LastMissedTime.IsZero():
		w.note(timeMissed)
	}
}

func (s *timer) checkSize(run *store.Object) {
	family, err := s.w.store.FamilySince(s.w.ctx, run.Head.UID, 0)
	s.w.must(err)
	kept := slices.DeleteFunc(family.Children, func(h store.Head) bool { return h.Removed || h.Awaited })
	limit, history := *s.spec.SuccessfulJobsHistoryLimit+2**s.spec.FailedJobsHistoryLimit, run.Value.(*spec.Schedule).Status.History
	if len(kept) > limit || len(history) > limit+1 {
		s.w.fail(staysSmall, "it keeps %d children and a history of %d, and its limits come to %d", len(kept), len(history), limit)
	}
}

// checkRest judges a driver that has gone to rest with nothing under way. now is the time that its last step went by.
func (s *timer) checkRest(run *store.Object, rest *parent.Rest, now time.Time) {
	o := run.Value.(*spec.Schedule)
	for _, name := range s.triggers[run.Head.UID] {
		if !slices.ContainsFunc(s.firings[run.Head.UID], func(e entry) bool { return e.key == "default/"+name }) {
			s.w.fail(owesNothing, "the trigger %s has not fired", name)
		}
	}
	// A clock that is behind the last change cannot tell which times that has overtaken.
	if o.Spec.Suspend || now.Before(s.periods[len(s.periods)-1].since) {
		return
	}
	owed := slices.MaxFunc([]time.Time{o.Metadata.CreationTimestamp, o.Status.LastScheduleTime, o.Status.LastMissedTime}, time.Time.Compare)
	for owed = owed.Add(time.Minute).Truncate(time.Minute); !s.isDue(owed); {
		owed = owed.Add(time.Minute)
	}
	if !owed.After(now) || rest.Until.IsZero() || rest.Until.After(owed) {
		s.w.fail(owesNothing, "at %v it rests until %v, and owes %v; periods %v", now, rest.Until, owed, s.periods)
	}
	if last := o.Status.LastMissedTime; o.Spec.StartingDeadlineSeconds == nil && last.After(o.Status.LastScheduleTime) && owed.After(time.Now()) {
		s.w.fail(owesNothing, "it has no deadline, and has missed %v with no later time in its place", last)
	}
}

func (s *timer) mostAtOnce() int {
	if s.spec.ConcurrencyPolicy == spec.ConcurrencyAllow {
		return 1000
	}
	return 1
}

func (s *timer) fate(f *spec.Framework) fate {
	at, err := time.Parse(time.RFC3339, f.Spec.TaskRoles[0].Task.Env[spec.EnvScheduledTime])
	s.w.must(err)
	return fate{failed: at.Minute()%3 == 0}
}

func (s *timer) isRepeatable() bool { return false }

func (s *timer) checkEnd(run *store.Object) {
	if o := run.Value.(*spec.Schedule); len(o.Status.Active)+len(o.Status.Triggers) > 0 {
		s.w.fail(paired, "it has finished with %+v", o.Status)
	}
}
