package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// describePlans returns the plans of a file's documents as clean lines.
func (a *app) describePlans(documents []manifest.Document, plans []*framework.Plan) []string {
	var lines page
	var against []string
	refused, needRoom := false, 0
	for i, plan := range plans {
		lines.add(a.describePlan(&documents[i], plan))
		against, refused = append(against, cmp.Or(plan.Against, spec.NoRun)), refused || plan.Refusal != nil
		if plan.Queue.Answer == framework.RoomEnough || plan.Quota.Answer == framework.RoomEnough {
			needRoom++
		}
	}
	if needRoom > 1 {
		lines.add([]string{"The room for each document is judged as if the others were not submitted."})
	}
	changes := func(plan *framework.Plan) bool { return plan.Queue.Answer != "" }
	switch {
	case refused && len(plans) > 1:
		lines.add([]string{"Since a document is refused, submit would record none of them."})
	case !refused && slices.ContainsFunc(plans, changes):
		lines.add([]string{"To submit only if this plan still holds, add: --planned-against " + strings.Join(against, ",")})
	}
	return lines
}

func (a *app) describePlan(d *manifest.Document, plan *framework.Plan) []string {
	var body []string
	for _, c := range plan.Changes {
		body = append(body, changeLines(c, plan.Action)...)
	}
	if len(plan.Undoes) > 0 {
		body = append(body, "It undoes what has been asked for since the last submission:")
	}
	for _, c := range plan.Undoes {
		body = append(body, indent(changeLines(c, plan.Action))...)
	}
	for _, file := range plan.Files {
		body = append(body, fileLines(file)...)
	}
	if plan.Refusal == nil {
		body = append(body, outlookTable(plan).lines()...)
	}
	namespace, name, _ := strings.Cut(plan.Name, "/")
	head := a.nameIn(framework.Metadata{Namespace: namespace, Name: name}) + ": " + actionText(d, plan)
	return append([]string{cleanLine(head)}, indent(body)...)
}

func actionText(d *manifest.Document, plan *framework.Plan) string {
	switch plan.Action {
	case framework.PlanRefused:
		return "refused: " + strings.TrimPrefix(d.Locate(plan.Refusal).Error(), plan.Name+": ")
	case framework.PlanRepeat:
		return fmt.Sprintf("no change: a request with this key has been carried out as run %d", plan.Run)
	case framework.PlanNoChange:
		return fmt.Sprintf("no change to run %d", plan.Run)
	case framework.PlanUpdate:
		return fmt.Sprintf("changes run %d, now at generation %d", plan.Run, plan.Generation)
	case framework.PlanContinue:
		return fmt.Sprintf("a new run, which goes on from the results of run %d", plan.Run)
	}
	if plan.Run == 0 {
		return "a new " + plan.Kind
	}
	return fmt.Sprintf("a new run, since run %d has finished", plan.Run)
}

func outlookTable(plan *framework.Plan) (rows table) {
	for _, row := range []struct {
		title string
		tasks []framework.TaskRanges
	}{{"Adds:", plan.Added}, {"Removes:", plan.Removed}, {"Replaces:", plan.Replaced}, {"Leaves outdated:", plan.Outdated}} {
		if len(row.tasks) > 0 {
			rows.add(row.title, rangesText(row.tasks))
		}
	}
	answers := map[framework.RoomAnswer]string{
		framework.RoomEnough: "room", framework.RoomShort: "no room", framework.RoomRejected: "never",
		framework.RoomNotNeeded: "not needed", framework.RoomUnknown: "cannot tell",
	}
	of := map[string]string{spec.KindExperiment: ", for one trial", spec.KindPipeline: ", stage by stage", spec.KindSchedule: ", for one firing"}[plan.Kind]
	if plan.Queue.Answer != "" {
		rows.add("Queue"+of+":", answers[plan.Queue.Answer]+": "+plan.Queue.Message)
		rows.add("Quota"+of+":", answers[plan.Quota.Answer]+": "+plan.Quota.Message)
	}
	return rows
}

// rangesText has the number of tasks first, since a long list is cut short.
func rangesText(tasks []framework.TaskRanges) string {
	total, parts := 0, make([]string, len(tasks))
	for i, t := range tasks {
		total, parts[i] = total+t.Count(), t.String()
	}
	return count(total, "task") + ", " + shorten(strings.Join(parts, " "))
}

func changeLines(c framework.PlannedChange, action framework.PlanAction) []string {
	field := c.Field
	if len(c.Within) > 0 {
		field += " (" + strings.Join(c.Within, ", ") + ")"
	}
	const longestInLine = 200
	var diff []string
	head := fmt.Sprintf("%s: %s -> %s", field, valueText(c.Old), valueText(c.New))
	old, wasScript := linesOf(c.Old)
	next, isScript := linesOf(c.New)
	switch {
	case c.File != "":
		head = strings.Replace(field, ".sha256", "", 1) + ": " + fileVerb(c.Old != nil, c.New != nil)
	case old != next && (wasScript || isScript || len(c.Old)+len(c.New) > longestInLine):
		head, diff = field+":", diffLines(old, next)
	}
	if action != framework.PlanNewRun { // which says it all
		diff = append(diff, cleanLine(effectText(c)))
	}
	return append([]string{cleanLine(head)}, indent(diff)...)
}

func effectText(c framework.PlannedChange) string {
	switch c.Effect {
	case framework.EffectReplacesTasks:
		return "replaces " + rangesText(c.Tasks)
	case framework.EffectAddsTasks:
		return "adds " + rangesText(c.Tasks)
	case framework.EffectRemovesTasks:
		return "removes " + rangesText(c.Tasks)
	case framework.EffectLaterLaunches:
		if len(c.Tasks) > 0 {
			return "reaches only later launches; the older spec stays on " + rangesText(c.Tasks)
		}
		return "reaches only later launches"
	case framework.EffectStopsTasks:
		return "ends every task"
	case framework.EffectStartsTasks:
		return "starts the tasks"
	case framework.EffectNewRun:
		return "is for the new run"
	case framework.EffectIgnored:
		return "is ignored: it goes on with the stored files, so that its trials can be compared"
	case framework.EffectRefused:
		return "refused: " + c.Reason
	}
	return "in place"
}

func fileVerb(had, has bool) string {
	switch {
	case !had:
		return "added"
	case !has:
		return "removed"
	}
	return "changed"
}

func fileLines(file framework.FileChange) []string {
	had, has := file.Old.SHA256 != "", file.New.SHA256 != ""
	head := fmt.Sprintf("File %s is %s", file.Path, fileVerb(had, has))
	switch {
	case !had || !has:
		return []string{cleanLine(fmt.Sprintf("%s: %s", head, count(int(file.Old.Size+file.New.Size), "byte")))}
	case file.Old.Text == nil || file.New.Text == nil:
		return []string{cleanLine(fmt.Sprintf("%s: %d -> %s, which are not shown", head, file.Old.Size, count(int(file.New.Size), "byte")))}
	}
	return append([]string{cleanLine(head + ":")}, indent(diffLines(*file.Old.Text, *file.New.Text))...)
}

// linesOf returns a string as it is, a list of strings with each on a new line, and any other value as indented JSON.
// isScript says that one of those strings has several lines.
func linesOf(value json.RawMessage) (text string, isScript bool) {
	if value == nil {
		return "", false
	}
	words := []string{""}
	if json.Unmarshal(value, &words[0]) != nil && json.Unmarshal(value, &words) != nil {
		var indented bytes.Buffer
		_ = json.Indent(&indented, value, "", textfmt.JSONIndent) // It has been decoded before.
		return indented.String() + "\n", false
	}
	text = strings.TrimSuffix(strings.Join(words, "\n"), "\n") + "\n"
	return text, strings.Count(text, "\n") > max(len(words), 1)
}

// shownDiffLines bounds one diff.
const shownDiffLines = 200

// diffLines returns the hunks of a unified diff as clean lines.
func diffLines(old, next string) (lines []string) {
	_, hunks, _ := strings.Cut(udiff.Unified("old", "new", old, next), "+++ new\n")
	all := strings.Split(strings.TrimSuffix(hunks, "\n"), "\n")
	for _, line := range all[:min(len(all), shownDiffLines)] {
		lines = append(lines, cleanText(line))
	}
	if more := len(all) - shownDiffLines; more > 0 {
		lines = append(lines, "and "+count(more, "more line")+"; -o json has both sides")
	}
	return lines
}
