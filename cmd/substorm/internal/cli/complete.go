package cli

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// takesName finishes a command whose first argument names an object.
func (a *app) takesName(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = a.completeNames
	return cmd
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // the flag is misspelt
	}
}

// completeNames offers nothing where the state cannot be read: a shell has no place for an error.
func (a *app) completeNames(cmd *cobra.Command, args []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 || a.takeFlags(cmd) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	st, err := a.openState()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	listed, _ := st.service.List(cmd.Context(), framework.ListOptions{})
	for _, w := range listed.Objects {
		name := w.Key()
		if short := w.Meta().Name; a.shared.qualify(short) == name && !strings.Contains(prefix, "/") {
			name = short
		}
		// Trials come up once their Experiment's name and a hyphen have been typed.
		if of := ownerOf(w); strings.HasPrefix(name, prefix) && (of == "" || strings.HasPrefix(a.shared.qualify(prefix), of+"-")) {
			names = append(names, cobra.CompletionWithDesc(name, string(explain.PhaseOf(w))))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeTrials offers the trials of the Experiment that the first argument names.
func (a *app) completeTrials(cmd *cobra.Command, args []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) == 0 || a.takeFlags(cmd) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if st, w, err := a.find(cmd.Context(), args[0]); err == nil && w.Overview().Kind == spec.KindExperiment {
		trials, _ := st.service.Trials(cmd.Context(), w.Meta().Ref())
		names = []cobra.Completion{bestTrial}
		for i := range trials {
			names = append(names, cobra.CompletionWithDesc(strconv.Itoa(trials[i].Number), string(trials[i].State)))
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }),
		cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// completeTaskRoles offers the task roles of the Framework that the first argument names.
func (a *app) completeTaskRoles(suffix string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (roles []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) == 0 || a.takeFlags(cmd) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		_, o, _ := a.find(cmd.Context(), args[0])
		if f, ok := o.(*framework.Framework); ok {
			for _, role := range f.Spec.TaskRoles {
				if strings.HasPrefix(role.Name, prefix) {
					roles = append(roles, role.Name+suffix)
				}
			}
		}
		return roles, cobra.ShellCompDirectiveNoFileComp
	}
}

func completeClusters(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	entries, _, _ := clusterEntries()
	names := []cobra.Completion{embeddedCluster}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		names = append(names, cleanLine(name))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
