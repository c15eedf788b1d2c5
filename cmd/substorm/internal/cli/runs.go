package cli

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// runFlags are --run and --kept-runs.
type runFlags struct{ chosen, kept positiveFlag }

// positiveFlag is a number that is 0 only if it has not been given.
type positiveFlag struct{ int }

func (f *positiveFlag) Type() string   { return "int" }
func (f *positiveFlag) String() string { return strconv.Itoa(f.int) }

func (f *positiveFlag) Set(text string) (err error) {
	f.int, err = strconv.Atoi(text)
	if err != nil || f.int < 1 {
		return errors.New("it must be a whole number, 1 or more")
	}
	return nil
}

// takesRun lets a command read an earlier run of its name.
func (a *app) takesRun(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Var(&a.runs.chosen, "run", "the run with this `number`, from 1, as 'substorm runs' lists them (default the latest)")
	return cmd
}

// keepsRuns lets a command that submits set the bound on a name's runs.
func (a *app) keepsRuns(cmd *cobra.Command) *cobra.Command {
	addWithVariables(cmd.Flags(), func(f *pflag.FlagSet) {
		f.Var(&a.runs.kept, "kept-runs", "keep the last `N` runs of each name, which remembers it (default as before, and at first 10)")
	})
	return cmd
}

// addName begins a status, and says which run it is from the second on.
func (t *table) addName(o spec.Object) {
	t.add("Name:", o.Key())
	if run := o.Meta().Run; run > 1 {
		t.add("Run:", strconv.Itoa(run))
	}
}

func (a *app) runsCommand() *cobra.Command {
	return a.takesName(&cobra.Command{
		Use: "runs NAME", Short: "List the runs of a name",
		Long: `List the runs of a name that are kept, oldest first. Running a finished name again begins
its next run. status, logs, fetch and report read an earlier one with --run N.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			st, err := a.openState()
			if err != nil {
				return err
			}
			// Those that can be read are shown before the error about the others.
			runs, unreadable := st.service.Runs(cmd.Context(), a.shared.qualify(args[0]))
			switch {
			case len(runs) == 0:
				return st.whereToLook(args[0], unreadable)
			case a.shared.json():
				return cmp.Or(printJSON(a.stdout, runs), unreadable)
			}
			return cmp.Or(printLines(a.stdout, runsTable(st.dir, runs, time.Now()).lines()), unreadable)
		},
	})
}

func runsTable(dir stateDir, runs []spec.Object, now time.Time) table {
	rows := table{{"RUN", "STATE", "CODE", "AGE", "TOOK", "CLUSTER", "SHARED"}}
	if runs[0].Overview().Kind == spec.KindExperiment {
		rows = table{{"RUN", "STATE", "FINISHED", "BEST", "AGE", "TOOK", "CLUSTER"}}
	}
	for _, o := range runs {
		m, phase := o.Meta(), stateCell(o)
		number, age, took := strconv.Itoa(m.Run), span(now.Sub(m.CreationTimestamp)), ""
		if o.Finished() {
			took = span(o.Overview().CompletionTime.Sub(m.CreationTimestamp))
		}
		switch o := o.(type) {
		case *framework.Framework:
			rows.add(number, phase, codeCell(o), age, took, m.Cluster, sharedDirOf(dir, o))
		case *spec.Experiment:
			rows.add(number, phase, budgetText(o), bestCell(o), age, took, m.Cluster)
		}
	}
	return rows
}

// sharedDirOf returns the shared directory that the embedded scheduler or a 'substorm local' gave a run, if anything is in it.
func sharedDirOf(dir stateDir, f *framework.Framework) string {
	for _, root := range []string{dir.shared(), os.TempDir()} {
		path := f.DefaultSharedDir(root)
		if entries, _ := os.ReadDir(path); len(entries) > 0 {
			return path
		}
	}
	return ""
}
