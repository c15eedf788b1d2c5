package htmlreport

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// A timeline with more tasks or attempts than these is folded.
const (
	mostLanes = 300
	mostBars  = 4000
)

const (
	laneHeight = 22
	// panelHeight is about what fits a screen or a printed page. Each panel has the ticks above it.
	panelHeight = 32 * laneHeight
)

type timeline struct {
	Title           string
	Ticks, Restarts []tick
	Panels          []panel
}

type panel struct {
	Height int
	Lanes  []lane
}

// lane is the attempts of one task, or of several that have been folded.
type lane struct {
	Top, height int
	Label, Tip  string
	// Text stands in a lane with no bars.
	Text string
	Bars []bar
}

// bar is a wait from Start and then a run from Run, either of which may have no width.
type bar struct {
	Class, Tip, Row         string
	Start, Waited, Run, Ran percent
	Top, Height             int
}

func (b bar) Middle() int { return b.Top + b.Height/2 - 1 }

// period is the time that a timeline covers.
type period struct{ start, end time.Time }

func (p period) at(t time.Time) percent {
	return percent(100 * t.Sub(p.start).Seconds() / p.end.Sub(p.start).Seconds())
}

// times returns when an attempt was created, began to run and ended, in that order although
// they come from two clocks. They are zero for one that has been neither launched nor ended.
func (f Framework) times(a *spec.TaskAttemptStatus) (start, run, end time.Time) {
	if start = cmp.Or(a.StartTime, a.RunTime, a.CompletionTime); start.IsZero() {
		return start, start, start
	}
	end = later(start, cmp.Or(a.CompletionTime, f.Now))
	run = later(start, cmp.Or(a.RunTime, end))
	return start, run, later(run, end)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (f Framework) period() (p period, launched bool) {
	p.start = f.start()
	for i := range f.Attempts {
		if start, _, end := f.times(&f.Attempts[i].AttemptStatus); !start.IsZero() {
			if p.start.IsZero() || start.Before(p.start) {
				p.start = start
			}
			p.end = later(p.end, end)
		}
	}
	return period{p.start, later(p.end, p.start.Add(time.Millisecond))}, !p.end.IsZero()
}

func (p period) ticks() []tick {
	const day = 24 * time.Hour
	length := p.end.Sub(p.start)
	step := (length / mostTicks).Truncate(day) + day
	for _, s := range []time.Duration{
		time.Millisecond, 2 * time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 20 * time.Millisecond, 50 * time.Millisecond,
		100 * time.Millisecond, 200 * time.Millisecond, 500 * time.Millisecond,
		time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second, 30 * time.Second,
		time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
		time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
	} {
		if length/s <= mostTicks {
			step = s
			break
		}
	}
	var ticks []tick
	for i := range int(length/step) + 1 {
		d := time.Duration(i) * step
		label := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
		if step >= day {
			label = strconv.Itoa(int(d/day)) + "d"
		}
		ticks = append(ticks, tick{At: p.at(p.start.Add(d)), Label: label, Minor: length/step > 3 && i%2 == 1})
	}
	return ticks
}

var barMeanings = map[look]string{lost: "lost or preempted by the cluster", stopped: "stopped by the controller"}

func (f Framework) timeline(rows map[*spec.TaskAttempt]string) section {
	out := section{ID: "timeline", Title: "Timeline"}
	p, launched := f.period()
	if !launched {
		out.Notes = []string{"No task has been launched."}
		return out
	}
	var lanes []lane
	if tasks := runs(f.Attempts, sameTask); len(tasks) > mostLanes || len(f.Attempts) > mostBars {
		lanes = f.foldedLanes(p, len(tasks))
		out.Notes = append(out.Notes, fmt.Sprintf("The %d attempts of %d tasks are folded into %d lanes, with a strip for each outcome. "+
			"A bar covers the attempts that ran at about the same time.", len(f.Attempts), len(tasks), len(lanes)))
	} else {
		for _, attempts := range tasks {
			lanes = append(lanes, f.lane(p, attempts, rows))
		}
	}
	if f.hasGaps() {
		out.Notes = append(out.Notes, "Some attempts are missing: the history keeps the first and the latest, of the Framework and of each task.")
	}
	t := &timeline{Title: "time since " + moment(p.start), Ticks: p.ticks(), Restarts: f.restarts(p), Panels: panels(lanes)}
	out.Timeline, out.Legend = t, barsLegend(lanes)
	if len(t.Restarts) > 0 {
		out.Notes = append(out.Notes, "A dashed line marks the start of a further attempt of the whole Framework. Attempt 1.2 is a task's attempt 2 in its attempt 1.")
	}
	return out
}

func barsLegend(lanes []lane) (legend []legendEntry) {
	drawn, waits := map[string]bool{}, false
	for _, l := range lanes {
		for _, b := range l.Bars {
			drawn[b.Class], waits = drawn[b.Class] || b.Ran > 0, waits || b.Waited > 0
		}
	}
	for _, l := range attemptLooks {
		if drawn[l.Class] {
			legend = append(legend, legendEntry{Shape: "bar", Class: l.Class, Label: cmp.Or(barMeanings[l], strings.ToLower(l.Label))})
		}
	}
	if waits {
		legend = append(legend, legendEntry{Shape: "wait", Label: "waiting to be placed and started"})
	}
	return legend
}

func sameTask(a, b *spec.TaskAttempt) bool {
	return a.TaskRoleName == b.TaskRoleName && a.Index == b.Index
}

// runs splits attempts wherever one does not belong with the first of its run.
func runs(attempts []spec.TaskAttempt, together func(a, b *spec.TaskAttempt) bool) (all [][]spec.TaskAttempt) {
	for first, i := 0, 1; i <= len(attempts); i++ {
		if i == len(attempts) || !together(&attempts[first], &attempts[i]) {
			all, first = append(all, attempts[first:i]), i
		}
	}
	return all
}

// hasGaps reports whether the history has dropped attempts.
func (f Framework) hasGaps() bool {
	if n := len(f.Ended); n > 0 && f.Ended[n-1].ID >= n {
		return true
	}
	for i := 1; i < len(f.Attempts); i++ {
		a, b := &f.Attempts[i-1], &f.Attempts[i]
		if sameTask(a, b) && b.AttemptStatus.ID > a.AttemptStatus.ID+1 {
			return true
		}
	}
	return false
}

func (f Framework) restarts(p period) (ticks []tick) {
	last := 0
	for _, a := range append(slices.Clone(f.Ended), f.Framework.Status.AttemptStatus) {
		if at := p.at(a.StartTime); a.ID > last && at >= 0 && at <= 100 {
			last, ticks = a.ID, append(ticks, tick{At: at, Label: fmt.Sprintf("Framework attempt %d\n%s", a.ID, moment(a.StartTime))})
		}
	}
	return ticks
}

func panels(lanes []lane) (all []panel) {
	for _, l := range lanes {
		if len(all) == 0 || all[len(all)-1].Height+l.height > panelHeight {
			all = append(all, panel{})
		}
		p := &all[len(all)-1]
		l.Top = p.Height
		p.Height, p.Lanes = p.Height+l.height, append(p.Lanes, l)
	}
	return all
}

// leastWidth keeps the shortest run in sight.
const leastWidth percent = 0.3

func laneLabel(role, indexes string) string {
	return abridge(short(role), max(6, 19-len([]rune(indexes)))) + indexes
}

func (f Framework) lane(p period, attempts []spec.TaskAttempt, rows map[*spec.TaskAttempt]string) lane {
	first := &attempts[0]
	l := lane{height: laneHeight, Label: laneLabel(first.TaskRoleName, fmt.Sprintf("[%d]", first.Index)), Tip: taskName(first)}
	for i := range attempts {
		t := &attempts[i]
		start, run, end := f.times(&t.AttemptStatus)
		if start.IsZero() {
			continue
		}
		outcome := lookOf(&t.AttemptStatus)
		b := bar{Class: outcome.Class, Tip: f.tip(t), Row: rows[t], Top: 4, Height: laneHeight - 8, Start: p.at(start), Run: p.at(run)}
		if b.Waited = b.Run - b.Start; outcome != waiting {
			b.Ran = max(leastWidth, p.at(end)-b.Run)
		}
		l.Bars = append(l.Bars, b)
	}
	if len(l.Bars) == 0 {
		l.Text = "not launched"
	}
	return l
}

func (f Framework) tip(t *spec.TaskAttempt) string {
	a := &t.AttemptStatus
	start, run, end := f.times(a)
	lines := []string{
		f.attemptName(t) + ": " + lookOf(a).Label,
		"waited " + between(start, run) + " from " + moment(start) + ", ran " + between(run, end), short(a.Host),
	}
	if a.CompletionStatus.Failed() {
		lines = append(lines, codeText(a.CompletionStatus))
	}
	lines = append(lines, cut(long(details(a)), 200))
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
}
