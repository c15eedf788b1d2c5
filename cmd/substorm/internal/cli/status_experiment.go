package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Of more than fewTrials, status lists the leadingTrials best and as many of the unfinished.
const (
	fewTrials     = 30
	leadingTrials = 10
)

// describeExperiment returns the status of an Experiment as clean lines.
func (a *app) describeExperiment(ctx context.Context, c framework.API, e *spec.Experiment, trials []spec.Trial, allTrials bool) []string {
	now := time.Now()
	lines := page(experimentHead(e, now).lines())
	lines.add(bestLines(e, trials))
	shown := trials
	if !allTrials && len(trials) > fewTrials {
		shown = notableTrials(&e.Spec.Objective, trials)
	}
	if len(shown) > 0 {
		lines.add(trialsTable(e, shown, now).lines())
	}
	if more := len(trials) - len(shown); more > 0 {
		lines = append(lines, fmt.Sprintf("and %s; --trials lists all", count(more, "more trial")))
	}
	lines.waiting(e, explain.WaitsOf(e, framework.GatherTrials(ctx, c, e, trials)))
	lines.section("Last failed trial:", a.whyTrialFailed(ctx, c, e, trials, false))
	return lines
}

func experimentHead(e *spec.Experiment, now time.Time) (rows table) {
	phase, status := explain.PhaseOf(e), &e.Status
	state := string(phase)
	if status.Finished() && status.Message != "" && phase != explain.Stopped {
		state += ": " + oneLine(status.Message)
	}
	state += staleText(e)
	rows.addName(e)
	rows.add("Kind:", spec.KindExperiment)
	rows.add("State:", state)
	rows.add("Cluster:", e.Metadata.Cluster)
	rows.addLife(e, now)
	rows.add("Search:", searchText(e))
	rows.add("Trials:", trialsText(e))
	return rows
}

// notableTrials returns the best ones, best first, and then the oldest that are unfinished.
func notableTrials(objective *spec.Objective, trials []spec.Trial) []spec.Trial {
	ranked := slices.DeleteFunc(slices.Clone(trials), func(t spec.Trial) bool { return t.Objective == "" })
	slices.SortFunc(ranked, func(a, b spec.Trial) int {
		return cmp.Or(objective.CompareTrials(&a, &b), a.FinishOrder-b.FinishOrder)
	})
	unfinished := unfinishedTrials(trials)
	return slices.Concat(ranked[:min(len(ranked), leadingTrials)], unfinished[:min(len(unfinished), leadingTrials)])
}

func trialsTable(e *spec.Experiment, trials []spec.Trial, now time.Time) table {
	header := []string{"TRIAL", "NAME", "STATE", "RAN", strings.ToUpper(shorten(e.Spec.Objective.ObjectiveMetricName))}
	for _, p := range e.Spec.Parameters {
		header = append(header, strings.ToUpper(p.Name))
	}
	rows := table{header}
	for i := range trials {
		t, ran := &trials[i], ""
		if !t.StartTime.IsZero() {
			ran = span(cmp.Or(t.CompletionTime, now).Sub(t.StartTime))
		}
		row := []string{strconv.Itoa(t.Number), t.Name, string(t.State), ran, shorten(string(t.Objective))}
		for _, p := range e.Spec.Parameters {
			row = append(row, briefValue(e, spec.ParameterAssignment{Name: p.Name, Value: t.Assignment(p.Name)}))
		}
		rows.add(row...)
	}
	return rows
}
