package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

var fateWords = map[framework.Fate]string{
	framework.FateKept: "keeps", framework.FateRuns: "runs", framework.FateNotNeeded: "skips", framework.FateRemoved: "drops",
}

// describeRetry returns a plan as clean lines.
func (r *retrier) describeRetry(plan *framework.RetryPlan) []string {
	head := r.nameIn(*r.latest.Meta()) + ": "
	switch plan.Action {
	case framework.PlanRepeat:
		return []string{cleanLine(head + fmt.Sprintf("a retry with this key has been carried out as run %d; no other is started", plan.Run))}
	case framework.PlanNoChange:
		return []string{cleanLine(head + fmt.Sprintf("run %d has succeeded, and nothing is left to run", plan.Run))}
	}
	var rows table
	parts := slices.DeleteFunc(slices.Clone(plan.Parts), isKeptStage)
	if kept := len(plan.Parts) - len(parts); kept > fewFrameworks {
		rows.add(fateWords[framework.FateKept], count(kept, "stage"), "they succeeded")
	} else {
		parts = plan.Parts
	}
	for _, part := range parts {
		rows.add(fateWords[part.Fate], partText(part), part.Message)
	}
	lines := []string{cleanLine(head + fmt.Sprintf("run %d goes on from run %d", plan.Run, plan.Of))}
	if len(plan.Changes) > 0 {
		lines = append(lines, "  with these changes:")
		for line := range strings.SplitSeq(differenceLines(plan.Changes), "\n") {
			lines = append(lines, "  "+cleanLine(line))
		}
	}
	return append(lines, indent(rows.lines())...)
}

func isKeptStage(part framework.RetryPart) bool {
	return part.Fate == framework.FateKept && part.TaskRole == "" && !part.Trials
}

// partText has the number first, since a long list of indices is cut short.
func partText(part framework.RetryPart) string {
	const longestList = 60
	indices := spec.IndexRanges(part.Indices).String()
	if len(indices) > longestList {
		indices = indices[:strings.LastIndex(indices[:longestList], ",")] + ",..."
	}
	var text string
	switch {
	case part.TaskRole != "":
		text = fmt.Sprintf("%s, %s[%s]", count(part.Count(), "task"), part.TaskRole, indices)
	case part.Trials && len(part.Indices) == 0:
		text = "new trials"
	case part.Trials:
		text = fmt.Sprintf("%s (%s)", count(part.Count(), "trial"), indices)
	default:
		return "stage " + part.Stage
	}
	if part.Stage != "" {
		text += " of stage " + part.Stage
	}
	return text
}

// retryHint is for failed work, of which a retry may keep the tasks or stages that succeeded.
func (a *app) retryHint(o spec.Object, succeeded int) []string {
	if succeeded == 0 || ownerOf(o) != "" {
		return nil
	}
	return []string{cleanLine("to go on from what has succeeded: substorm retry " + a.nameIn(*o.Meta()))}
}
