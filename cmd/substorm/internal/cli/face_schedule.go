package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
)

type scheduleFace struct{ s *spec.Schedule }

// shownTimes is how many coming times a status shows.
const shownTimes = 3

func (k scheduleFace) listed(now time.Time) table {
	s, last, next := k.s, "", ""
	if history := s.Status.History; len(history) > 0 {
		last = string(history[len(history)-1].State)
	}
	if times := k.nextTimes(now, 1); len(times) > 0 {
		next = span(times[0].Sub(now))
	}
	// The schedule has spaces, so it comes last.
	return table{{"NAMESPACE", "SCHEDULE", "STATE", "ACTIVE", "LAST", "NEXT-IN", "AGE", "CONTROLLER", "CLUSTER", "WHEN"}, {
		s.Metadata.Namespace, s.Metadata.Name, stateCell(s), strconv.Itoa(len(s.Status.Active)), last, next,
		ageCell(s, now), controllerCell(s), s.Metadata.Cluster, k.when(),
	}}
}

func (k scheduleFace) listedRun(_ stateDir, now time.Time) table {
	s := k.s
	return table{
		{"RUN", "STATE", "AGE", "TOOK", "CLUSTER", "WHEN"},
		{strconv.Itoa(s.Metadata.Run), stateCell(s), ageCell(s, now), tookCell(s), s.Metadata.Cluster, k.when()},
	}
}

func (k scheduleFace) when() string {
	if strings.HasPrefix(k.s.Spec.Schedule, "@every") {
		return oneLine(k.s.Spec.Schedule)
	}
	return fmt.Sprintf("%s (%s)", oneLine(k.s.Spec.Schedule), cmp.Or(k.s.Spec.TimeZone, "UTC"))
}

// nextTimes returns none for a Schedule that is suspended or stopped, or whose time zone this machine does not know.
func (k scheduleFace) nextTimes(now time.Time, n int) []time.Time {
	if k.s.Spec.Suspend || k.s.Finished() || k.s.Overview().Ending {
		return nil
	}
	times, _ := schedule.NextTimes(k.s, now, n)
	return times
}

func (k scheduleFace) nextText(now time.Time) string {
	if times := k.nextTimes(now, 1); len(times) > 0 {
		return "next at " + k.timeText(times[0])
	}
	return "no time is to come"
}

// timeText writes a time in the Schedule's own zone.
func (k scheduleFace) timeText(at time.Time) string {
	if zone, err := time.LoadLocation(k.s.Spec.TimeZone); err == nil {
		at = at.In(zone)
	}
	return at.Format(time.DateTime + " MST")
}

func (k scheduleFace) occasion(f spec.Firing) string {
	if f.Triggered {
		return "triggered at " + k.timeText(f.ScheduledTime)
	}
	return "due at " + k.timeText(f.ScheduledTime)
}

func (k scheduleFace) size(d *manifest.Document) string {
	template := k.s.Spec.Template.Object()
	return fmt.Sprintf("%s, %s; each firing is %s of %s", k.when(), k.nextText(time.Now()), aKind(template), faceOf(template).size(&d.Templates[0]))
}

func (k scheduleFace) counts() string { return k.active() + " active" }

func (k scheduleFace) active() string { return count(len(k.s.Status.Active), "firing") }

func (k scheduleFace) parts() string {
	return fmt.Sprintf("name one of its children, which 'substorm status %s' lists", k.s.Key())
}

func (k scheduleFace) showStatus(ctx context.Context, a *app, st *state, _ bool) error {
	s, now := k.s, time.Now()
	var head table
	head.addName(s)
	head.add("Kind:", spec.KindSchedule+" of "+aKind(s.Spec.Template.Object()))
	head.add("State:", string(explain.PhaseOf(s)))
	head.add("Schedule:", k.when())
	head.add("Concurrency:", string(s.Spec.ConcurrencyPolicy))
	if deadline := s.Spec.StartingDeadlineSeconds; deadline != nil {
		head.add("Starting deadline:", span(time.Duration(*deadline)*time.Second))
	}
	head.add("Cluster:", s.Metadata.Cluster)
	head.addLife(s, now)
	addTime := func(label string, at time.Time) {
		if !at.IsZero() {
			head.add(label, k.timeText(at))
		}
	}
	addTime("Last due time fired:", s.Status.LastScheduleTime)
	addTime("Last due time missed:", s.Status.LastMissedTime)
	addTime("Last success:", s.Status.LastSuccessfulTime)

	lines := page(head.lines())
	var next []string
	for _, at := range k.nextTimes(now, shownTimes) {
		next = append(next, fmt.Sprintf("%s (in %s)", k.timeText(at), span(at.Sub(now))))
	}
	if phase := explain.PhaseOf(s); len(next) == 0 && (phase == explain.Scheduled || phase == explain.Running) {
		next = []string{"none, so it fires only when it is triggered"}
	}
	lines.section("Next times:", next)
	lines.add(filledTables(k.firingsTable(now)))
	lines.waiting(s, explain.WaitsOf(s, framework.Gather(ctx, st.service, s)))
	lines.section("The last firing to end did not succeed:", k.whyFailed(ctx, a, st, false))
	return printLines(a.stdout, lines)
}

func (k scheduleFace) firingsTable(now time.Time) table {
	rows := table{{"FIRING", "FOR", "STATE", "RAN", "DETAIL"}}
	for _, f := range k.s.Firings() {
		occasion, ran := k.timeText(f.ScheduledTime), ""
		if f.Triggered {
			occasion += " (trigger)"
		}
		if f.UID != "" {
			ran = span(cmp.Or(f.CompletionTime, now).Sub(f.StartTime))
		}
		rows.add(f.Name, occasion, string(f.State), ran, shorten(f.Message))
	}
	return rows
}

func (k scheduleFace) whyFailed(ctx context.Context, a *app, st *state, readsOutput bool) []string {
	history := k.s.Status.History
	if len(history) == 0 {
		return nil
	}
	last := history[len(history)-1]
	if last.State == spec.FiringFailed {
		if child, err := st.service.Summary(ctx, k.s.RefOf(last)); err == nil {
			return append([]string{last.Name + " failed:"}, indent(faceOf(child).whyFailed(ctx, a, st, readsOutput))...)
		}
	}
	if last.State == spec.FiringFailed || last.State == spec.FiringRefused {
		return []string{cleanLine(firingEndText(last))}
	}
	return nil
}

// firingEndText tells how a firing has ended, and begins with its name.
func firingEndText(f spec.Firing) string {
	text := f.Name + " was " + strings.ToLower(string(f.State))
	switch {
	case f.State == spec.FiringSucceeded:
		return f.Name + " succeeded in " + span(f.CompletionTime.Sub(f.StartTime))
	case f.State == spec.FiringFailed: // Its message begins with that word.
		return f.Name + " " + f.Message
	case f.Message != "":
		return text + ": " + f.Message
	}
	return text
}

func (k scheduleFace) introduce(r *runner) (opening string, output *framework.LogQuery) {
	adopted := r.isAdopted(k.s)
	return fmt.Sprintf("%s: %s, %s; it goes on until it is stopped", r.opening(adopted, "a Schedule"), k.when(), k.nextText(time.Now())), r.outputQuery(adopted)
}
