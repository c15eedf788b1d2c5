package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

// addName begins a status, and says which run it is from the second on, and what made it.
func (t *table) addName(o spec.Object) {
	t.add("Name:", o.Key())
	if run := o.Meta().Run; run > 1 {
		text := strconv.Itoa(run)
		if of := o.Meta().RetryOf; len(of) > 0 {
			text += fmt.Sprintf(", a retry of run %d", of[len(of)-1].Run)
		}
		t.add("Run:", text)
	}
	_, owner, isChild := strings.Cut(ownerOf(o), "/")
	switch labels := o.Meta().Labels; {
	case !isChild:
	case labels[spec.LabelExperiment] == owner:
		t.add("Trial of:", owner)
	case labels[spec.LabelPipeline] == owner:
		t.add("Stage:", labels[spec.LabelStage]+" of "+owner)
	case labels[spec.LabelSchedule] == owner:
		t.add("Firing of:", owner)
	default:
		t.add("Made by:", owner)
	}
}

func (a *app) runsCommand() *cobra.Command {
	return a.takesName(&cobra.Command{
		Use: "runs NAME", Short: "List the runs of a name",
		Long: `List the runs of a name that are kept, oldest first. Running a finished name again begins
its next run. status, logs, fetch and report read an earlier one with --run N.
The list also shows each run's shared directory on this machine, if anything is in it.`,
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
			return cmp.Or(printLines(a.stdout, tableOf(runs, func(k face) table { return k.listedRun(st.dir, time.Now()) }).lines()), unreadable)
		},
	})
}

func tookCell(o spec.Object) string {
	if !o.Finished() {
		return ""
	}
	return span(o.Overview().CompletionTime.Sub(o.Meta().CreationTimestamp))
}

// sharedDirOf returns the shared directory that the embedded scheduler or a 'substorm local' gave a run, if anything is in it.
func sharedDirOf(dir stateDir, m *spec.Metadata) string {
	for _, root := range []string{dir.shared(), os.TempDir()} {
		path := filepath.Join(root, m.SharedName())
		if entries, _ := os.ReadDir(path); len(entries) > 0 {
			return path
		}
	}
	return ""
}
