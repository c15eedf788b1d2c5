package htmlreport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

const (
	// foldedLanes is about how many there are. Each TaskRole has at least one.
	foldedLanes = 40
	stripHeight = 9
)

// stretch is a time in which some attempts ran.
type stretch struct {
	from, to percent
	attempts int
	earliest *spec.TaskAttempt
}

// foldedLanes gives a lane to each round range of indexes.
func (f Framework) foldedLanes(p period, tasks int) (lanes []lane) {
	size := 1
	for i := 0; size*foldedLanes < tasks; i++ {
		size = int(decimal([]int{1, 2, 5}[i%3], i/3))
	}
	groups := runs(f.Attempts, func(a, b *spec.TaskAttempt) bool {
		return a.TaskRoleName == b.TaskRoleName && a.Index/size == b.Index/size
	})
	strips := make([]map[look][]stretch, len(groups))
	for i, group := range groups {
		strips[i] = f.stretches(p, group)
	}
	// Stretches are joined across ever wider gaps, until few enough are left or each strip has one.
	for gap, left := leastWidth, mostBars+1; left > mostBars && gap < 200; gap *= 2 {
		left = 0
		for _, byLook := range strips {
			for l := range byLook {
				byLook[l] = join(byLook[l], gap)
				left += len(byLook[l])
			}
		}
	}
	for i, group := range groups {
		lanes = append(lanes, f.foldedLane(group, strips[i]))
	}
	return lanes
}

// stretches has, for an attempt that never ran, its wait.
func (f Framework) stretches(p period, attempts []spec.TaskAttempt) map[look][]stretch {
	byLook := map[look][]stretch{}
	for i := range attempts {
		a := &attempts[i].AttemptStatus
		start, run, end := f.times(a)
		if !a.RunTime.IsZero() {
			start = run
		}
		if l := lookOf(a); !start.IsZero() {
			byLook[l] = append(byLook[l], stretch{p.at(start), p.at(end), 1, &attempts[i]})
		}
	}
	return byLook
}

func join(stretches []stretch, gap percent) (joined []stretch) {
	slices.SortStableFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.from, b.from) })
	for _, s := range stretches {
		if last := len(joined) - 1; last >= 0 && s.from <= joined[last].to+gap {
			joined[last].to, joined[last].attempts = max(joined[last].to, s.to), joined[last].attempts+s.attempts
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

func (f Framework) foldedLane(attempts []spec.TaskAttempt, strips map[look][]stretch) lane {
	first, last := &attempts[0], &attempts[len(attempts)-1]
	indexes := fmt.Sprintf("[%d–%d]", first.Index, last.Index)
	if first.Index == last.Index {
		indexes = fmt.Sprintf("[%d]", first.Index)
	}
	l := lane{Label: laneLabel(first.TaskRoleName, indexes), Tip: short(first.TaskRoleName) + indexes}
	top := 3
	for _, outcome := range attemptLooks {
		for _, s := range strips[outcome] {
			tip := fmt.Sprintf("%s: %s %s\nThe earliest is %s", l.Tip, textfmt.Count(s.attempts, "attempt"), strings.ToLower(outcome.Label), f.tip(s.earliest))
			l.Bars = append(l.Bars, bar{Class: outcome.Class, Tip: tip, Run: s.from, Ran: max(leastWidth, s.to-s.from), Top: top, Height: stripHeight - 2})
		}
		if len(strips[outcome]) > 0 {
			top += stripHeight
		}
	}
	if l.height = max(laneHeight, top+1); len(l.Bars) == 0 {
		l.Text = "not launched"
	}
	return l
}
