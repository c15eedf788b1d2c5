package htmlreport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// look is how an outcome is shown.
type look struct{ Class, Glyph, Label string }

const cross = "×"

var (
	succeeded = look{"succeeded", "✓", "Succeeded"}
	failed    = look{"failed", cross, "Failed"}
	lost      = look{"lost", "!", "Lost"}
	stopped   = look{"stopped", "■", "Stopped"}
	running   = look{"running", "►", "Running"}
	waiting   = look{"waiting", "…", "Waiting"}

	attemptLooks = []look{succeeded, failed, lost, stopped, running, waiting}
)

func (l look) cell() cell { return cell{Class: l.Class, Glyph: l.Glyph, Text: l.Label} }

var endingLooks = map[explain.Ending]look{
	explain.EndingSucceeded: succeeded, explain.EndingFailed: failed, explain.EndingLost: lost,
	explain.EndingCutOff: stopped, explain.EndingCalledOff: stopped,
}

func lookOf(a *spec.TaskAttemptStatus) look {
	switch {
	case a.CompletionStatus != nil:
		return endingLooks[explain.EndingOf(a.CompletionStatus)]
	case a.RunTime.IsZero():
		return waiting
	}
	return running
}

var phaseLooks = map[explain.Phase]look{
	explain.Succeeded: succeeded, explain.Failed: failed, explain.Stopped: stopped, explain.Running: running, explain.Finishing: running,
}

func lookOfPhase(phase explain.Phase) look {
	l := cmp.Or(phaseLooks[phase], waiting)
	l.Label = string(phase)
	return l
}

func (l look) isFailure() bool { return l == failed || l == lost }

func codeText(c *spec.CompletionStatus) string {
	return short(c.CodeText())
}

func countsText(order []look, counts map[look]int) string {
	var parts []string
	for _, l := range order {
		if counts[l] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[l], strings.ToLower(l.Label)))
		}
	}
	return strings.Join(parts, ", ")
}

func usedEntries(all []legendEntry, used map[legendEntry]bool) []legendEntry {
	return slices.DeleteFunc(slices.Clone(all), func(e legendEntry) bool { return !used[e] })
}
