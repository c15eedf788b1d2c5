package schedule

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestNextTimes(t *testing.T) {
	for _, c := range []struct{ name, schedule, zone, now, want string }{
		{"the zone is UTC by default", "0 3 * * *", "", "2027-01-01T03:00:00Z", "2027-01-02T03:00:00Z 2027-01-03T03:00:00Z"},
		{"a word is in the zone too", "@daily", "Asia/Kolkata", "2027-01-01T00:00:00Z", "2027-01-02T00:00:00+05:30"},
		{"@every counts from the start", "@every 90m", "", "2027-01-01T00:00:07.9Z", "2027-01-01T01:30:07Z 2027-01-01T03:00:07Z"},
		{"a day and a weekday each suffice", "0 0 13 * FRI", "", "2027-01-09T00:00:00Z", "2027-01-13T00:00:00Z 2027-01-15T00:00:00Z"},
		{"a time that spring skips does not fire", "30 2 * * *", "Europe/Paris", "2027-03-27T00:00:00Z",
			"2027-03-27T02:30:00+01:00 2027-03-29T02:30:00+02:00"},
		{"a time that autumn repeats fires twice", "30 2 * * *", "Europe/Paris", "2027-10-30T12:00:00Z",
			"2027-10-31T02:30:00+02:00 2027-10-31T02:30:00+01:00 2027-11-01T02:30:00+01:00"},
		{"a time outside that hour fires once", "0 3 * * *", "America/New_York", "2027-11-06T12:00:00Z",
			"2027-11-07T03:00:00-05:00 2027-11-08T03:00:00-05:00"},
		{"a day that never comes has no time", "0 0 31 2 *", "", "2027-01-01T00:00:00Z", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			now, err := time.Parse(time.RFC3339, c.now)
			if err != nil {
				t.Fatal(err)
			}
			times, err := NextTimes(&spec.Schedule{Spec: spec.ScheduleSpec{Schedule: c.schedule, TimeZone: c.zone}}, now, strings.Count(c.want, " ")+1)
			var got []string
			for _, at := range times {
				got = append(got, at.Format(time.RFC3339))
			}
			if err != nil || strings.Join(got, " ") != c.want {
				t.Errorf("got %v, %v; want %s", got, err, c.want)
			}
		})
	}
}

func TestLatestAgreesWithAWalkThroughEveryTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// The spans begin in the days before the two changes of the clocks.
	days := []time.Time{time.Date(2027, 3, 26, 0, 0, 0, 0, time.UTC), time.Date(2027, 10, 29, 0, 0, 0, 0, time.UTC)}
	for _, schedule := range []string{"*/20 * * * *", "30 2 * * *", "0,1 2,3 * * *", "30 6-16/4 * * 1-5", "@every 47m13s", "@weekly"} {
		times, err := parseTimetable(&spec.ScheduleSpec{Schedule: schedule, TimeZone: "Europe/Paris"})
		if err != nil {
			t.Fatal(err)
		}
		for i := range 60 {
			start := days[i%2].Add(time.Duration(random.Int64N(int64(72 * time.Hour))))
			limit := start.Add(time.Duration(random.Int64N(int64(72 * time.Hour))))
			var want time.Time
			for at := times.next(start); !at.After(limit); at = times.next(at) {
				want = at
			}
			if got := times.latest(start, limit); !got.Equal(want) {
				t.Fatalf("%q from %v to %v: got %v, want %v", schedule, start, limit, got, want)
			}
			if got := times.latest(start, want); !want.IsZero() && !got.Equal(want) {
				t.Fatalf("%q up to its own time %v: got %v", schedule, want, got)
			}
		}
	}
}

func TestBadTimetablesAreRefused(t *testing.T) {
	for _, c := range []struct{ schedule, zone, want string }{
		{"0 3 * *", "", "spec.schedule: \"0 3 * *\" is not a schedule: expected exactly 5 fields"},
		{"0 0 3 * * *", "", "found 6"},
		{"0 24 * * *", "", "above maximum (23)"},
		{"0 0 * * 7", "", "above maximum (6)"},
		{"*/0 * * * *", "", "step of range"},
		{", * * * *", "", "a field with no value"},
		{"@reboot", "", "unrecognized descriptor"},
		{"@every 1d", "", "unknown unit"},
		{"@every -5m", "", "at least 1s"},
		{"TZ=UTC", "", "write the zone in spec.timeZone"},
		{"CRON_TZ=Europe/Paris 0 3 * * *", "", "write the zone in spec.timeZone"},
		{strings.Repeat("1,", 500) + "1 * * * *", "", "the limit is 1000"},
		{"@daily", "Europe/Parris", "spec.timeZone: \"Europe/Parris\" is not the name of a time zone"},
		{"@daily", "Local", "spec.timeZone"},
		{"@daily", "localtime", "spec.timeZone"},
		{"@daily", "Europe/../UTC", "spec.timeZone"},
		{"@daily", "Europe", "spec.timeZone"},
	} {
		_, err := parseTimetable(&spec.ScheduleSpec{Schedule: c.schedule, TimeZone: c.zone})
		if _, ok := errors.AsType[*spec.FieldError](err); !ok || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30q in %q: got %v, want %q", c.schedule, c.zone, err, c.want)
		}
	}
}
