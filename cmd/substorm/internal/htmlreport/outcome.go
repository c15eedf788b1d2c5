package htmlreport

import (
	"fmt"
	"slices"
	"strings"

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

// lookOf tells a task's own failure from one of the cluster, and from an end that the controller wanted.
func lookOf(a *spec.TaskAttemptStatus) look {
	switch outcome := a.CompletionStatus; {
	case outcome == nil && a.RunTime.IsZero():
		return waiting
	case outcome == nil:
		return running
	case outcome.Succeeded():
		return succeeded
	}
	switch a.CompletionStatus.Code {
	case spec.CodeLost, spec.CodePreempted, spec.CodeDrained, spec.CodeKilledExternally, spec.CodeVanished:
		return lost
	case spec.CodeStopped, spec.CodeAttemptCompleted, spec.CodeCutOff, spec.CodeScaledDown, spec.CodeSuspended, spec.CodeQueuePreempted:
		return stopped
	}
	return failed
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
