package cli

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

func (a *app) endpointsCommand() *cobra.Command {
	var taskRole string
	var watch bool
	var wanted uint
	cmd := a.takesName(&cobra.Command{
		Use: "endpoints NAME", Short: "List or watch the hosts and ports of a Framework's healthy tasks",
		Long: `List the host and the named ports of each task that is running and has passed its health
check, and is neither partitioned nor being ended. With --watch, a line that begins with +
adds an endpoint and one with - removes it, until the Framework is complete.

With --wait-for N, the list is printed once N tasks are healthy. If the Framework ends
first, the exit status is 1.`,
		Example: `  substorm endpoints shop --task-role web
  substorm endpoints shop --wait-for 3
  substorm endpoints shop --watch -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			st, o, err := a.find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			a.warnIfStale(o)
			changes := st.service.WatchEndpoints(cmd.Context(), o.Meta().Ref(), taskRole)
			if !watch {
				return a.awaitEndpoints(a.nameIn(*o.Meta()), changes, wanted)
			}
			for change, err := range changes {
				switch {
				case err != nil:
				case a.shared.json():
					err = textfmt.NewJSONEncoder(a.stdout).Encode(change)
				default:
					err = printLines(a.stdout, slices.Concat(endpointRows(change.Removed, "-"), endpointRows(change.Added, "+")).lines())
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
	})
	a.selectsTaskRole(cmd, &taskRole)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on with each change, until the Framework is complete")
	cmd.Flags().UintVar(&wanted, "wait-for", 0, "wait until `N` tasks are healthy")
	cmd.MarkFlagsMutuallyExclusive("watch", "wait-for")
	return cmd
}

// awaitEndpoints prints the endpoints as soon as there are as many as are wanted.
func (a *app) awaitEndpoints(name string, changes iter.Seq2[framework.EndpointChange, error], wanted uint) error {
	healthy := map[framework.LogOrigin]framework.Endpoint{}
	for change, err := range changes {
		if err != nil {
			return err
		}
		for _, e := range change.Removed {
			delete(healthy, e.LogOrigin)
		}
		for _, e := range change.Added {
			healthy[e.LogOrigin] = e
		}
		if uint(len(healthy)) >= wanted {
			return a.printEndpoints(slices.SortedFunc(maps.Values(healthy), func(x, y framework.Endpoint) int {
				return cmp.Or(cmp.Compare(x.TaskRole, y.TaskRole), cmp.Compare(x.Index, y.Index))
			}))
		}
	}
	a.notef("%s has ended, so no more of its tasks will be healthy", name)
	return silentExit(exitFailed)
}

func (a *app) printEndpoints(endpoints []framework.Endpoint) error {
	if a.shared.json() {
		return printList(a.stdout, endpoints)
	}
	if len(endpoints) == 0 {
		a.notef("note: no task is running and healthy")
	}
	return printLines(a.stdout, filledTables(append(table{{"TASK", "HOST", "PORTS"}}, endpointRows(endpoints)...)))
}

func endpointRows(endpoints []framework.Endpoint, firstCells ...string) (rows table) {
	for _, e := range endpoints {
		var ports []string
		for _, name := range slices.Sorted(maps.Keys(e.Ports)) {
			ports = append(ports, fmt.Sprintf("%s=%d", name, e.Ports[name]))
		}
		rows.add(slices.Concat(firstCells, []string{taskName(e.TaskRole, e.Index), e.Host, strings.Join(ports, ",")})...)
	}
	return rows
}
