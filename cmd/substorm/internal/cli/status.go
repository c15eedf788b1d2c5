package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

func (a *app) statusCommand() *cobra.Command {
	var allTasks, allTrials, processes bool
	var trial string
	var tasks framework.TaskSelector
	cmd := a.takesName(&cobra.Command{
		Use: "status NAME", Short: "Show how some work stands, what it waits for and why it failed",
		Long: `Show how some work stands: its counts and metrics, what it waits for, and why it failed.

Of an Experiment, it shows the best trial, the last failure and up to 30 trials. If there
are more, it shows the 10 best and 10 that are unfinished.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			st, w, err := a.find(ctx, args[0])
			f, _ := w.(*framework.Framework)
			switch {
			case err != nil:
				return err
			case !processes && (trial != "" || tasks != framework.TaskSelector{}):
				return usagef("--trial, --task-role, --index, --attempt and --framework-attempt choose whose processes to show; add --processes")
			case processes && allTrials:
				return usagef("--processes shows one Framework or trial, so it cannot be given with --trials")
			case processes:
				return a.showProcesses(ctx, st, w, trial, tasks, allTasks)
			case allTasks && f == nil:
				return a.notFor("--tasks", "a Framework", w)
			case allTrials && w.Overview().Kind != spec.KindExperiment:
				return a.notFor("--trials", "an Experiment", w)
			case allTrials && a.shared.json():
				return usagef("an Experiment's JSON has no trials; 'substorm report %s -o json' prints them", a.nameIn(*w.Meta()))
			case a.shared.json():
				a.warnIfStale(w)
				return a.showObject(ctx, st, w)
			}
			defer a.showLink(st, w)
			return faceOf(w).showStatus(ctx, a, st, allTasks || allTrials)
		},
	})
	cmd.Flags().BoolVar(&allTasks, "tasks", false, fmt.Sprintf("list every task of a Framework, even if there are more than %d", fewTasks))
	cmd.Flags().BoolVar(&allTrials, "trials", false, fmt.Sprintf("list every trial of an Experiment, even if there are more than %d", fewTrials))
	cmd.Flags().BoolVar(&processes, "processes", false, "add each process's state, runs, times and exit code, from the tasks' sandboxes")
	a.selectsTasks(cmd, &trial, &tasks)
	return cmd
}

// warnIfStale says so if nothing keeps an object's status up to date.
func (a *app) warnIfStale(o spec.Object) {
	for _, r := range whyFrozen(o) {
		a.warnf("%s: %s", a.nameIn(*o.Meta()), r.text)
	}
	if isUndriven(o) {
		a.warnf("%s: %s", a.nameIn(*o.Meta()), noController(o.Meta()))
	}
}

// showStatus reads all the tasks of a summary only if it lists them.
func (a *app) showStatus(ctx context.Context, st *state, f *framework.Framework, allTasks bool) (err error) {
	c, read := st.service, notableOf
	if allTasks || totalCounts(f).Total() <= fewTasks {
		read = wholeOf
	}
	if f, err = read(ctx, c, framework.Ref(f)); err != nil {
		return err
	}
	metrics, err := metricsOf(ctx, c, f)
	return cmp.Or(printLines(a.stdout, a.describe(ctx, c, f, metrics, allTasks)), err)
}

// describe returns the status of a Framework as clean lines.
func (a *app) describe(ctx context.Context, c framework.API, f *framework.Framework, metrics *framework.MetricsStatus, allTasks bool) []string {
	now := time.Now()
	lines := page(headTable(f, now).lines())
	if n := totalCounts(f).Total(); n > 0 {
		lines.add(rolesTable(f).lines())
		if allTasks || n <= fewTasks {
			lines.add(tasksTable(f).lines())
		}
	}
	lines.section("Arrays:", arrayLines(f))
	lines.add(metricsLines(f, metrics))
	why := explain.Of(f, explain.Input{Now: now})
	lines.waiting(f, why.Waits)
	lines.section("Updates:", updateLines(f))
	lines.section("Tasks with an older spec:", outdatedLines(f))
	if text := f.Status.AttemptStatus.Reservations(); text != "" {
		lines.section("Not every task finished:", []string{cleanLine(text)})
	}
	if why.Failure != nil && why.Failure.Fatal {
		lines.section("Why it failed:", a.whyFailed(ctx, c, f, false))
	} else if why.Failure != nil {
		lines.section("First failed task:", a.whyFailed(ctx, c, f, false))
	}
	return lines
}

func (p *page) waiting(w spec.Object, waits []explain.Wait) {
	var lines []string
	if isUndriven(w) {
		lines = append(lines, cleanLine(noController(w.Meta())))
	}
	for _, r := range append(whyFrozen(w), reasonsFor(w, waits)...) {
		lines = append(lines, cleanLine(r.text))
	}
	p.section("Why it is waiting:", lines)
}

// staleText follows the state of work that has been started, and that nothing keeps up to date.
func staleText(w spec.Object) string {
	if !isUndriven(w) || w.Overview().StartTime.IsZero() {
		return ""
	}
	return " when it was last driven; no live controller"
}

// addLife says whom an object is shared with, who stopped it and why, when it was created, and who drives it or when it finished.
func (t *table) addLife(o spec.Object, now time.Time) {
	if groups := o.Meta().SharedWith; len(groups) > 0 {
		t.add("Shared with:", strings.Join(groups, ", "))
	}
	if user := explain.StoppedByOf(o); user != "" {
		t.add("Stopped by:", user)
	}
	if reason := explain.StopReasonOf(o); reason != "" {
		t.add("Stop reason:", reason)
	}
	if !o.Finished() {
		t.add("Controller:", o.Overview().Controller)
	}
	t.add("Created:", momentText(o.Meta().CreationTimestamp, now))
	if o.Finished() {
		t.add("Completed:", momentText(o.Overview().CompletionTime, now))
	}
}

func momentText(at, now time.Time) string {
	return fmt.Sprintf("%s (%s ago)", at.Local().Format(time.DateTime), span(now.Sub(at)))
}

func headTable(f *framework.Framework, now time.Time) (rows table) {
	phase, status := explain.PhaseOf(f), &f.Status
	state := string(phase)
	if phase == explain.Failed {
		state += " with " + codeText(status.AttemptStatus.CompletionStatus)
	}
	state += outdatedText(f) + staleText(f)
	rows.addName(f)
	rows.add("State:", state)
	if f.Spec.Description != "" {
		rows.add("Description:", shorten(f.Spec.Description))
	}
	rows.add("Cluster:", f.Metadata.Cluster)
	rows.add("Aurora role:", f.Spec.Aurora.Role+"/"+f.Spec.Aurora.Environment)
	if q := status.Queue; q != nil && q.Name != "" {
		text := q.Name
		if q.Holds.Tasks > 0 {
			text += ", holding " + amountText(q.Holds.Amount)
		}
		if q.Preemptions > 0 {
			text += ", after " + count(q.Preemptions, "preemption")
		}
		rows.add("Queue:", text)
	}
	rows.addLife(f, now)
	rows.add("Attempt:", strconv.Itoa(status.AttemptStatus.ID))
	rows.add("Retries:", strconv.Itoa(status.Retries()))
	return rows
}

func rolesTable(f *framework.Framework) table {
	header := []string{"TASK-ROLE", "TASKS"}
	for _, named := range namedCounts(framework.TaskCounts{}) {
		header = append(header, strings.ToUpper(named.name))
	}
	rows := table{header}
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		row := []string{role.Name, strconv.Itoa(role.Counts.Total())}
		for _, named := range namedCounts(role.Counts) {
			row = append(row, strconv.Itoa(named.n))
		}
		rows.add(row...)
	}
	return rows
}

func tasksTable(f *framework.Framework) table {
	rows := table{{"TASK", "ATTEMPT", "STATE", "AURORA", "HOST", "CODE", "PHRASE"}}
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			t := &role.TaskStatuses[i]
			a, code, phrase := &t.AttemptStatus, "", ""
			if outcome := a.CompletionStatus; outcome != nil {
				code, phrase = strconv.Itoa(outcome.Code), phraseCell(outcome)
			}
			if t.Kept != nil && t.Kept.Run != 0 {
				phrase += fmt.Sprintf(" (kept from run %d)", t.Kept.Run)
			} else if t.Kept != nil {
				phrase += fmt.Sprintf(" (kept from Framework attempt %d)", t.Kept.FrameworkAttemptID)
			}
			rows.add(taskName(role.Name, t.Index), strconv.Itoa(a.ID), string(t.State), a.AuroraStatus, shorten(a.Host), code, phrase)
		}
	}
	return rows
}
