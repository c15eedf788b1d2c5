package cli

import (
	"cmp"
	"errors"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// longList is the length from which a list ends with its totals.
const longList = 50

func (a *app) listCommand() *cobra.Command {
	var withTrials bool
	var selector framework.Selector
	var phase choice
	for _, p := range explain.Phases() {
		phase.among = append(phase.among, string(p))
	}
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the work in the state directory, or on the server",
		Long: `List the work in the state directory: all of it, or what meets every flag. A row is the
latest run of a name. It stands for an Experiment's trials, a Pipeline's stages and a Schedule's firings too.`,
		Example: "  substorm list -l 'team=vision,stage!=test' --unfinished",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.chosenCluster()
			if err != nil {
				return err
			}
			st, err := a.openState()
			if err != nil {
				return err
			}
			// Most of what a list allocates is kept until it has been printed, so collecting often frees little.
			defer debug.SetGCPercent(debug.SetGCPercent(400))
			// Those that can be read are shown before the error about the others.
			selector.Namespace, selector.TopLevel = a.shared.namespace, !withTrials
			listed, unreadable := st.service.List(cmd.Context(), framework.ListOptions{Selector: selector})
			if errors.Is(unreadable, framework.ErrInvalid) {
				return usageError{unreadable}
			}
			all := slices.DeleteFunc(listed.Objects, func(o spec.Object) bool {
				return a.checkCluster(o, c.name) != nil || phase.value != "" && string(explain.PhaseOf(o)) != phase.value
			})
			if a.shared.json() {
				if n := len(all) - len(slices.DeleteFunc(slices.Clone(all), isUndriven)); n > 0 {
					a.warnf("no live controller drives %d of these, so their status may be old", n)
				}
				// The kinds are in the order of the tables.
				slices.SortStableFunc(all, func(x, y spec.Object) int {
					return slices.Index(kindNames, x.Overview().Kind) - slices.Index(kindNames, y.Overview().Kind)
				})
				return cmp.Or(printList(a.stdout, all), unreadable)
			}
			if len(all) == 0 && unreadable == nil {
				what := strings.TrimSpace(phase.value + " Frameworks or other objects")
				if firstTyped(cmd, "selector", "kind", "user", "unfinished") != "" {
					what += " that match"
				}
				a.notef("no %s %s", what, st.where())
				return nil
			}
			return cmp.Or(a.printListing(all), unreadable)
		},
	}
	selectsNames(cmd, &selector)
	cmd.Flags().BoolVar(&selector.Unfinished, "unfinished", false, "only those that have not finished")
	cmd.Flags().BoolVar(&withTrials, "trials", false, "list what other objects have made too, such as trials, stages and firings")
	cmd.Flags().Var(&phase, "state", "only those in this `state`, such as Running or Failed")
	completeFlag(cmd, "state", cobra.FixedCompletions(phase.among, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// selectsNames gives a command the flags of a Selector.
func selectsNames(cmd *cobra.Command, s *framework.Selector) {
	f := cmd.Flags()
	f.StringVarP(&s.Labels, "selector", "l", "", "only those whose labels meet these `conditions`, as in 'a=b,c!=d,e in (f,g),h,!i'")
	f.StringVar(&s.User, "user", "", "only those that the user of this `name` submitted")
	kind := choice{among: kindNames}
	f.Func("kind", "only those of this `kind`: "+strings.Join(kindNames, ", "), func(text string) error {
		err := kind.Set(text)
		s.Kind = kind.value
		return err
	})
	completeFlag(cmd, "kind", cobra.FixedCompletions(kind.among, cobra.ShellCompDirectiveNoFileComp))
}

func (a *app) printListing(all []spec.Object) error {
	var tables []table
	for _, kind := range kindNames {
		same := slices.DeleteFunc(slices.Clone(all), func(o spec.Object) bool { return o.Overview().Kind != kind })
		tables = append(tables, tableOf(same, func(k face) table { return k.listed(time.Now()) }))
	}
	lines := filledTables(tables...)
	if err := printLines(a.stdout, lines); err != nil {
		return err
	}
	if len(all) >= longList {
		phases := explain.Phases()
		totals := make([]namedCount, len(phases))
		for _, w := range all {
			i := slices.Index(phases, explain.PhaseOf(w))
			totals[i] = namedCount{string(phases[i]), totals[i].n + 1}
		}
		a.notef("%d in all: %s; --state selects", len(all), joinCounts(totals))
	}
	return nil
}

// stateCell is one word, so that the columns can be counted.
func stateCell(o spec.Object) string {
	phase := string(explain.PhaseOf(o))
	if o.Finished() && len(explain.OutdatedOf(o)) > 0 {
		return phase + "(OlderSpec)"
	}
	return phase
}

func controllerCell(w spec.Object) string {
	switch {
	case w.Finished():
		return ""
	case isUndriven(w):
		return "none"
	case hasFrozenController(w):
		return "stopped"
	case w.Overview().Paused != "":
		return "paused"
	}
	return "live"
}

func codeCell(f *framework.Framework) string {
	if !f.Finished() {
		return ""
	}
	return strconv.Itoa(f.Status.AttemptStatus.CompletionStatus.Code)
}

func bestCell(e *spec.Experiment) string {
	if trial := e.Status.CurrentOptimalTrial; trial != nil {
		return shorten(string(trial.Objective))
	}
	return ""
}

func ageCell(o spec.Object, now time.Time) string { return span(now.Sub(o.Meta().CreationTimestamp)) }
