package cli

import (
	"maps"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	// reasonMemory is how long a reason must be gone before a pipe is told of it again.
	reasonMemory = 30 * time.Second
	// countInterval paces the lines of counts in a pipe.
	countInterval = 2 * time.Second
	// In each remarkPeriod, remarksPerPeriod ends are told and further failures are counted.
	remarkPeriod     = 10 * time.Second
	remarksPerPeriod = 20
	barWidth         = 20
)

// narrator is what every subject of a view needs to speak of itself without repeating itself.
type narrator struct {
	*view
	name string
	// isPart is set for a subject within another, such as a stage.
	isPart bool
	// reasons are why it waited at the last look.
	reasons []reason
	// lastHeld has, by key, when each recent reason last applied.
	lastHeld map[string]time.Time
	// counts are those last printed, by what they count.
	counts    map[string]string
	nextCount time.Time
	// lastDriven is when the wait for a controller began.
	lastDriven time.Time
	// unreadable is set once the user has been told that output is missing.
	unreadable bool
}

func (v *view) newNarrator(name, opening string) *narrator {
	n := &narrator{view: v, name: name, lastHeld: map[string]time.Time{}, counts: map[string]string{}, nextCount: time.Now().Add(countInterval)}
	if opening != "" {
		n.say(plain, opening)
	}
	return n
}

// isLabelled reports whether its output must bear its name, since others may have some too.
func (n *narrator) isLabelled() bool { return n.isPart || len(n.subjects) > 1 }

func (n *narrator) say(t tone, text string) { n.console.note(t, n.name+": "+text) }

// sayCounts prints counts unless they are as last printed. Callers wait for nextCount.
func (n *narrator) sayCounts(label, text string, now time.Time) {
	if counts, _, _ := strings.Cut(text, "; about "); counts != n.counts[label] { // an estimate alone is no news
		n.counts[label], n.nextCount = counts, now.Add(countInterval)
		n.say(plain, label+text)
	}
}

// hold takes the present reasons to wait. It prints each new one once, where there is no live progress to hold it.
func (n *narrator) hold(reasons []reason, now time.Time) {
	if trouble := n.state.trouble(); trouble != "" {
		reasons = append(reasons, reason{key: trouble, text: trouble})
	}
	for _, r := range reasons {
		if _, known := n.lastHeld[r.key]; !n.console.live && !known && r.key != "" {
			n.say(plain, r.text)
		}
		n.lastHeld[r.key] = now
	}
	maps.DeleteFunc(n.lastHeld, func(_ string, at time.Time) bool { return now.Sub(at) > reasonMemory })
	n.reasons = reasons
}

// holdFor is hold for one object, to whose reasons it adds those that concern its controller.
func (n *narrator) holdFor(o spec.Object, reasons []reason, now time.Time) {
	// That nothing drives it is told only once a live serve would have taken it.
	if n.server == nil {
		n.lastDriven = o.Meta().CreationTimestamp
	} else if !isUndriven(o) || n.state.trouble() != "" || n.lastDriven.IsZero() {
		n.lastDriven = now // A server that restarts answers before it drives.
	}
	if isUndriven(o) && !n.isPart && n.state.stats().Frameworks == 0 && now.Sub(n.lastDriven) > n.takeUpTime() {
		reasons = append(reasons, reason{key: "undriven", text: noController(o.Meta())})
	}
	n.hold(append(whyFrozen(o), reasons...), now)
}

func (n *narrator) reasonLines() (lines []string) {
	for _, r := range n.reasons {
		lines = append(lines, "  "+n.console.paint(faint, cleanLine(r.text)))
	}
	return lines
}

// ration bounds the ends that are told in each remarkPeriod, and counts the failures among the rest.
type ration struct {
	periodEnd            time.Time
	told, untoldFailures int
}

func (r *ration) allows(failure bool) bool {
	if r.told < remarksPerPeriod {
		r.told++
		return true
	}
	if failure {
		r.untoldFailures++
	}
	return false
}

// renew starts another period if the last is over, and returns the failures that were not told in it.
func (r *ration) renew(now time.Time) (untoldFailures int, renewed bool) {
	if now.Before(r.periodEnd) {
		return 0, false
	}
	untoldFailures = r.untoldFailures
	*r = ration{periodEnd: now.Add(remarkPeriod)}
	return untoldFailures, true
}

// bar gives every count that is not zero at least one cell, so that one failure among thousands shows.
func (c *console) bar(counts framework.TaskCounts) string {
	parts := []struct {
		n, cells int
		tone     tone
		glyph    string
	}{
		{n: counts.Succeeded, tone: good, glyph: "█"},
		{n: counts.Failed, tone: bad, glyph: "x"},
		{n: counts.Stopped + counts.Stopping, tone: faint, glyph: "-"},
		{n: counts.Running, tone: active, glyph: "▒"},
		{n: counts.Retrying, tone: warning, glyph: "~"},
		{n: counts.Pending, tone: faint, glyph: "·"},
	}
	used, largest := 0, len(parts)-1
	for i := range parts {
		if p := &parts[i]; p.n > 0 {
			p.cells = max(1, p.n*barWidth/counts.Total())
			used += p.cells
		}
		if parts[i].n > parts[largest].n {
			largest = i
		}
	}
	parts[largest].cells = max(0, parts[largest].cells+barWidth-used)
	var b strings.Builder
	for _, p := range parts {
		b.WriteString(c.paint(p.tone, strings.Repeat(p.glyph, p.cells)))
	}
	return b.String()
}
