package cli

import (
	"fmt"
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
	cmd := a.takesName(&cobra.Command{
		Use: "endpoints NAME", Short: "List or watch the hosts and ports of a Framework's healthy tasks",
		Long: `List the host and the named ports of each task that is running and has passed its health
check, and is neither partitioned nor being ended. With --watch, a line that begins with +
adds an endpoint and one with - removes it, until the Framework is complete.`,
		Example: `  substorm endpoints shop --task-role web
  substorm endpoints shop --watch -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			st, o, err := a.find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			a.warnIfStale(o)
			for change, err := range st.service.WatchEndpoints(cmd.Context(), o.Meta().Ref(), taskRole) {
				switch {
				case err != nil:
				case !watch:
					return a.printEndpoints(change.Added)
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
	return cmd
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
