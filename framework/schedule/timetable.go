package schedule

import (
	"time"

	"github.com/robfig/cron/v3"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/crontext"
	"github.com/substorm-dev/substorm/framework/spec"
)

// timetable has the due times of a schedule in a time zone. They are whole seconds, and zero stands for none.
type timetable struct {
	cron cron.Schedule
	zone *time.Location
}

// parseTimetable returns a *spec.FieldError for what it cannot take.
func parseTimetable(s *spec.ScheduleSpec) (timetable, error) {
	times, zone, faults := crontext.Parse(s)
	if len(faults) > 0 {
		return timetable{}, faults[0]
	}
	return timetable{times, zone}, nil
}

// next returns the first time after another. With @every, that other must be a due time or the start.
func (t timetable) next(after time.Time) time.Time {
	if next := t.cron.Next(after); next.After(after) {
		return next.UTC()
	}
	return time.Time{}
}

// latest returns the last time that is after start and not after limit. Its cost does not follow the number of times between them.
func (t timetable) latest(start, limit time.Time) time.Time {
	found := t.next(start)
	if found.IsZero() || found.After(limit) {
		return time.Time{}
	}
	if every, ok := t.cron.(cron.ConstantDelaySchedule); ok {
		return found.Add(limit.Sub(found).Truncate(every.Delay))
	}
	// Cron can only look forwards, so this halves the span after found in which a later time may be.
	for end := limit.Truncate(time.Second); found.Before(end); {
		middle := found.Add((end.Sub(found) / 2).Truncate(time.Second))
		if next := t.next(middle); next.IsZero() || next.After(limit) {
			end = middle
		} else {
			found = next
		}
	}
	return found
}

// settled returns the latest due time that has fired or has been missed.
func settled(s *spec.Schedule) time.Time {
	return async.Later(s.Status.LastScheduleTime, s.Status.LastMissedTime)
}

// open returns the time from which a Schedule's timetable counts, and any time that an earlier timetable still owes.
func open(s *spec.Schedule) (start, owed time.Time) {
	start = async.Later(settled(s), s.Metadata.CreationTimestamp)
	if r := s.Status.Retiming; r != nil {
		if r.Owed.After(settled(s)) {
			owed = r.Owed
		}
		start = async.Later(start, r.Time)
	}
	return start, owed
}

// due returns the latest time up to a limit that has neither fired nor been missed.
func (t timetable) due(s *spec.Schedule, limit time.Time) time.Time {
	start, owed := open(s)
	if latest := t.latest(start, limit); !latest.IsZero() || owed.After(limit) {
		return latest
	}
	return owed
}

// upcoming returns the first time after now that can fire.
func (t timetable) upcoming(s *spec.Schedule, now time.Time) time.Time {
	start, owed := open(s)
	if owed.After(now) { // The clock has been set back.
		return owed
	}
	return t.next(async.Later(start, t.latest(start, now)))
}

// retiming returns what a Schedule must remember when it gives up this timetable for another.
func (t timetable) retiming(s *spec.Schedule, now time.Time) *spec.Retiming {
	start, _ := open(s)
	now = async.Later(now, start)
	return &spec.Retiming{Time: now, Owed: t.due(s, now)}
}

// NextTimes returns up to n due times of a Schedule that are after now, in its time zone. It goes by
// the spec, even of one that is suspended or has not been submitted. A fault in the spec is a [*spec.FieldError].
func NextTimes(s *spec.Schedule, now time.Time, n int) (times []time.Time, _ error) {
	t, err := parseTimetable(&s.Spec)
	if err != nil {
		return nil, err
	}
	ahead := *s
	if ahead.Metadata.CreationTimestamp.IsZero() {
		ahead.Metadata.CreationTimestamp = now
	}
	for len(times) < n {
		if now = t.upcoming(&ahead, now); now.IsZero() {
			break
		}
		times = append(times, now.In(t.zone))
	}
	return times, nil
}
