package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

func elapsed(f *framework.Framework, now time.Time) time.Duration {
	if f.Finished() {
		now = f.Status.CompletionTime
	}
	return now.Sub(cmp.Or(f.Status.StartTime, f.Metadata.CreationTimestamp))
}

func totalCounts(f *framework.Framework) (total framework.TaskCounts) {
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		c := role.Counts
		total = framework.TaskCounts{
			Pending: total.Pending + c.Pending, Running: total.Running + c.Running, Retrying: total.Retrying + c.Retrying,
			Stopping: total.Stopping + c.Stopping, Stopped: total.Stopped + c.Stopped,
			Succeeded: total.Succeeded + c.Succeeded, Failed: total.Failed + c.Failed,
		}
	}
	return total
}

type namedCount struct {
	name string
	n    int
}

func namedCounts(c framework.TaskCounts) []namedCount {
	return []namedCount{
		{"pending", c.Pending}, {"running", c.Running}, {"retrying", c.Retrying}, {"stopping", c.Stopping},
		{"succeeded", c.Succeeded}, {"failed", c.Failed}, {"stopped", c.Stopped},
	}
}

func countsText(c framework.TaskCounts) string { return cmp.Or(joinCounts(namedCounts(c)), "no tasks") }

// joinCounts leaves out those that are zero.
func joinCounts(counts []namedCount) string {
	var parts []string
	for _, named := range counts {
		if named.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", named.n, named.name))
		}
	}
	return strings.Join(parts, ", ")
}

func verdictText(outcome *framework.CompletionStatus) string {
	if outcome.Succeeded() {
		return "succeeded"
	}
	return "failed with " + codeText(outcome)
}

func codeText(outcome *framework.CompletionStatus) string {
	return shorten(outcome.CodeText())
}

// phraseCell is empty where the phrase says no more than the code.
func phraseCell(outcome *framework.CompletionStatus) string {
	if outcome.Phrase == spec.PhraseUnrecognized {
		return ""
	}
	return shorten(outcome.Phrase)
}

// noController says what it means that nothing drives unfinished work.
func noController(m *framework.Metadata) string {
	const prefix = "no live controller drives it"
	switch m.Cluster {
	case "":
		return prefix + "; nothing starts until 'substorm serve' runs"
	case embeddedCluster:
		return prefix + ", and any tasks have died with the embedded scheduler; 'substorm serve' or 'substorm run' takes it up"
	}
	return fmt.Sprintf("%s, so its status may be old and nothing is started, retried or stopped; "+
		"'substorm serve --cluster %s' or 'substorm run' takes it up", prefix, m.Cluster)
}

// reason is a line that answers "why is it waiting?".
type reason struct {
	// key stays the same while the reason does. It is empty for what is told anyway as it happens.
	key  string
	text string
}

// reasonsFor adds to each of an object's waits the command that ends it. It leaves out the
// lack of a controller, which a view tells only once a live serve would have taken the work.
func reasonsFor(o spec.Object, waits []explain.Wait) (reasons []reason) {
	for _, w := range waits {
		if w.Reason != explain.ReasonNoController {
			reasons = append(reasons, reason{keyOf(w), w.Message + adviceOn(o, w)})
		}
	}
	return reasons
}

func adviceOn(o spec.Object, w explain.Wait) string {
	resume := "; 'substorm resume " + cmp.Or(w.Child, o.Key()) + "' starts it"
	switch w.Reason {
	case explain.ReasonHeld:
		if w.Child == "" && o.Overview().Kind != spec.KindFramework {
			return "; submit it with Start"
		}
		return resume
	case explain.ReasonSuspended:
		return resume + " again"
	case explain.ReasonParallelism:
		return "; 'substorm scale " + cmp.Or(w.Child, o.Key()) + " --parallelism " + w.TaskRole + "=N' raises it"
	case explain.ReasonNoTasks:
		return ", and waits for 'substorm scale' or 'substorm stop'"
	}
	return ""
}

func keyOf(w explain.Wait) string {
	switch w.Reason {
	case explain.ReasonTaskRetry, explain.ReasonTaskOther:
		return ""
	case explain.ReasonPaused, explain.ReasonBarrier:
		return string(w.Reason)
	case explain.ReasonFinishing: // an Experiment's has no deadline, and its last line says the same
		if w.Until.IsZero() {
			return ""
		}
		return string(w.Reason)
	case explain.ReasonMetrics: // only trouble with them is news
		if w.Detail == "" {
			return ""
		}
		return string(w.Reason)
	case explain.ReasonQueued: // a new place in line is news
		return w.Message
	}
	return fmt.Sprint(w.Reason, w.TaskRole, w.Detail, w.Until.Unix())
}

// whyPaused returns no reason unless o's controller cannot act.
func whyPaused(o spec.Object) []reason {
	waits := explain.WaitsOf(o, explain.Input{Now: time.Now()})
	return reasonsFor(o, slices.DeleteFunc(waits, func(w explain.Wait) bool { return w.Reason != explain.ReasonPaused }))
}

// outdatedLines are clean lines on the tasks that run or ran an older spec.
func outdatedLines(o spec.Object) (lines []string) {
	for _, outdated := range explain.OutdatedOf(o) {
		lines = append(lines, cleanLine(outdated.Message))
	}
	return lines
}

// outdatedText follows the verdict of a Framework that has it from an older spec, in whole or in part.
func outdatedText(f *framework.Framework) string {
	if !f.Finished() || len(explain.OutdatedOf(f)) == 0 {
		return ""
	}
	if outcome := f.Status.AttemptStatus.CompletionStatus; outcome.Failed() && outcome.Trigger != nil {
		if u := f.Status.Update(outcome.Trigger.TaskRoleName); u != nil && u.State == spec.UpdateStopped {
			return "" // It may well be the present spec that has failed.
		}
	}
	return " on an older spec"
}
