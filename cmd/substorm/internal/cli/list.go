package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// longList is the length from which a list ends with its totals.
const longList = 50

func (a *app) listCommand() *cobra.Command {
	var withTrials bool
	phase := choice{among: phases}
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the Frameworks and Experiments in the state directory",
		Long: `List the Frameworks and Experiments in the state directory: all of them, or those of
--namespace, --cluster and --state. An Experiment's row stands for its trials.`,
		Args:              arguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.chosenCluster()
			if err != nil {
				return err
			}
			st, err := a.openState()
			if err != nil {
				return err
			}
			// Those that can be read are shown before the error about the others.
			all, unreadable := st.list(cmd.Context(), a.shared.namespace)
			all.keep(func(w work) bool {
				return (withTrials || all.experimentOf(w) == "") && a.checkCluster(w, c.name) == nil && (phase.value == "" || w.phase() == phase.value)
			})
			if a.shared.json() {
				if n := len(slices.DeleteFunc(all.all(), func(w work) bool { return !w.isUndriven() })); n > 0 {
					a.warnf("no live controller drives %d of these, so their status may be old", n)
				}
				return cmp.Or(printList(a.stdout, all.frameworks, all.experiments), unreadable)
			}
			if len(all.frameworks)+len(all.experiments) == 0 && unreadable == nil {
				a.notef("no %s in %s", strings.TrimSpace(phase.value+" Frameworks or Experiments"), st.dir)
				return nil
			}
			return cmp.Or(a.printListing(all), unreadable)
		},
	}
	cmd.Flags().BoolVar(&withTrials, "trials", false, "list the Frameworks of trials too")
	cmd.Flags().Var(&phase, "state", "only those in this `state`, such as Running or Failed")
	completeFlag(cmd, "state", cobra.FixedCompletions(phases, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// listing is the summaries of some Frameworks, and some Experiments.
type listing struct {
	frameworks  []*framework.Framework
	experiments []*spec.Experiment
	// trialOf has the key of each trial's Experiment, by the trial's key.
	trialOf map[string]string
}

func (st *state) list(ctx context.Context, namespace string) (*listing, error) {
	frameworks, err := st.records.List(ctx, namespace)
	experiments, otherErr := st.experiments.List(ctx, namespace)
	l := &listing{frameworks, experiments, map[string]string{}}
	for _, e := range experiments {
		for key := range st.trialKeys(ctx, e.Key()) {
			l.trialOf[key] = e.Key()
		}
	}
	return l, errors.Join(err, otherErr)
}

// trialKeys returns those of an Experiment's trials. A Framework's label alone does not make it one, since anybody can write that.
func (st *state) trialKeys(ctx context.Context, experiment string) map[string]bool {
	trials, _ := st.experiments.Trials(ctx, experiment) // those that cannot be read are shown like any other Framework
	namespace, _, _ := strings.Cut(experiment, "/")
	keys := map[string]bool{}
	for i := range trials {
		keys[namespace+"/"+trials[i].Name] = true
	}
	return keys
}

// experimentOf returns the key of the Experiment that w is a trial of, or "".
func (l *listing) experimentOf(w work) string {
	m := w.metadata()
	if key := m.Namespace + "/" + m.Labels[spec.LabelExperiment]; w.f != nil && l.trialOf[w.key()] == key {
		return key
	}
	return ""
}

func (l *listing) keep(wanted func(work) bool) {
	l.frameworks = slices.DeleteFunc(l.frameworks, func(f *framework.Framework) bool { return !wanted(work{f: f}) })
	l.experiments = slices.DeleteFunc(l.experiments, func(e *spec.Experiment) bool { return !wanted(work{e: e}) })
}

func (l *listing) all() (all []work) {
	for _, f := range l.frameworks {
		all = append(all, work{f: f})
	}
	for _, e := range l.experiments {
		all = append(all, work{e: e})
	}
	return all
}

func (a *app) printListing(l *listing) error {
	var lines page
	for _, rows := range []table{listTable(l.frameworks, time.Now()), experimentsTable(l.experiments, time.Now())} {
		if len(rows) > 1 {
			lines.add(rows.lines())
		}
	}
	if err := printLines(a.stdout, lines); err != nil {
		return err
	}
	if all := l.all(); len(all) >= longList {
		totals := make([]namedCount, len(phases))
		for _, w := range all {
			i := slices.Index(phases, w.phase())
			totals[i] = namedCount{phases[i], totals[i].n + 1}
		}
		a.notef("%d in all: %s; --state selects", len(all), joinCounts(totals))
	}
	return nil
}

func controllerCell(w work) string {
	switch {
	case w.isComplete():
		return ""
	case w.isUndriven():
		return "none"
	case w.hasFrozenController():
		return "stopped"
	case w.paused() != "":
		return "paused"
	}
	return "live"
}

func listTable(frameworks []*framework.Framework, now time.Time) table {
	rows := table{{"NAMESPACE", "NAME", "STATE", "CODE", "RUNNING", "SUCCEEDED", "FAILED", "RETRIES", "AGE", "CONTROLLER", "CLUSTER"}}
	for _, f := range frameworks {
		counts, code := totalCounts(f), ""
		if isComplete(f) {
			code = strconv.Itoa(f.Status.AttemptStatus.CompletionStatus.Code)
		}
		rows.add(f.Metadata.Namespace, f.Metadata.Name, phaseOf(f), code, strconv.Itoa(counts.Running),
			fmt.Sprintf("%d/%d", counts.Succeeded, wantedTasks(f)), strconv.Itoa(counts.Failed), strconv.Itoa(f.Status.RestartCount),
			span(now.Sub(f.Metadata.CreationTimestamp)), controllerCell(work{f: f}), f.Metadata.Cluster)
	}
	return rows
}

func experimentsTable(experiments []*spec.Experiment, now time.Time) table {
	rows := table{{"NAMESPACE", "EXPERIMENT", "STATE", "RUNNING", "FINISHED", "FAILED", "BEST", "AGE", "CONTROLLER", "CLUSTER"}}
	for _, e := range experiments {
		best := ""
		if trial := e.Status.CurrentOptimalTrial; trial != nil {
			best = shorten(string(trial.Objective))
		}
		rows.add(e.Metadata.Namespace, e.Metadata.Name, experimentPhase(e), strconv.Itoa(e.Status.TrialsRunning), budgetText(e),
			strconv.Itoa(failedTrials(&e.Status)), best, span(now.Sub(e.Metadata.CreationTimestamp)), controllerCell(work{e: e}), e.Metadata.Cluster)
	}
	return rows
}
