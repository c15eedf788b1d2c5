// Package crontext reads a Schedule's schedule and time zone. It is apart from package spec, so that
// only the programs that read or drive Schedules link the parser and the database of time zones.
package crontext

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // A machine may have no time zones of its own.

	"github.com/robfig/cron/v3"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Parse returns the schedule in its zone, or the faults of the two fields.
func Parse(s *spec.ScheduleSpec) (times cron.Schedule, zone *time.Location, faults []*spec.FieldError) {
	times, err := parseSchedule(s.Schedule)
	if err != nil {
		faults = append(faults, &spec.FieldError{Field: "spec.schedule", Message: err.Error()})
	}
	if zone, err = parseZone(s.TimeZone); err != nil {
		faults = append(faults, &spec.FieldError{Field: "spec.timeZone", Message: err.Error()})
	}
	if fields, ok := times.(*cron.SpecSchedule); ok {
		fields.Location = zone
	}
	return times, zone, faults
}

func parseSchedule(text string) (cron.Schedule, error) {
	const longest = 1000
	switch {
	case len(text) > longest:
		return nil, fmt.Errorf("has %d bytes; the limit is %d", len(text), longest)
	case strings.Contains(text, "TZ"):
		return nil, errors.New("cannot hold TZ or CRON_TZ; write the zone in spec.timeZone")
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a schedule: %w; write MINUTE HOUR DAY MONTH WEEKDAY, a word such as @daily, or @every and a duration", text, err)
	}
	if fields, ok := parsed.(*cron.SpecSchedule); ok {
		if min(fields.Minute, fields.Hour, fields.Dom, fields.Month, fields.Dow) == 0 {
			return nil, fmt.Errorf("%q has a field with no value", text)
		}
	} else if delay, _ := time.ParseDuration(strings.TrimPrefix(text, "@every ")); delay < time.Second {
		return nil, fmt.Errorf("%q must have a duration of at least 1s", text)
	}
	return parsed, nil
}

// zoneName keeps out the files that are no zones, and the names that depend on the machine.
var zoneName = regexp.MustCompile(`^([A-Z][\w+-]*(/[\w+-]+)*)?$`)

func parseZone(name string) (*time.Location, error) {
	if zoneName.MatchString(name) && !strings.EqualFold(name, "Local") {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%.100q is not the name of a time zone, such as Europe/Paris or UTC", name)
}
