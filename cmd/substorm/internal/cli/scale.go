package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
)

func (a *app) scaleCommand() *cobra.Command {
	var parallelism []string
	cmd := &cobra.Command{
		Use: "scale NAME [ROLE=N]...", Short: "Change the number of tasks in task roles, or how many run at once",
		Long: `Set the taskNumber or the parallelism of some task roles, all in one change. A lower taskNumber takes
the highest indices. A lower parallelism kills nothing, and at 0 nothing more is launched.
To add or remove a task role, submit the new spec. The command returns once the request is recorded.`,
		Example: `  substorm scale train worker=8 ps=2
  substorm scale shards --parallelism prep=100`,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return a.completeNames(cmd, args, prefix)
			}
			return a.completeRoleNumbers(cmd, args, prefix)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 1 && len(parallelism) == 0 {
				return usagef("scale needs NAME ROLE=N..., or NAME --parallelism ROLE=N")
			}
			var options framework.ScaleOptions
			if options.TaskNumbers, err = parseRoleNumbers(args[1:]); err != nil {
				return err
			}
			if options.Parallelism, err = parseRoleNumbers(parallelism); err != nil {
				return err
			}
			asked := args[1:]
			if len(parallelism) > 0 {
				asked = slices.Concat(asked, []string{"parallelism"}, parallelism)
			}
			return a.change(cmd.Context(), args[0], "is to be scaled to "+strings.Join(asked, " "), neverScaled,
				func(s framework.API, ctx context.Context, name string) error {
					return s.ScaleWith(ctx, name, options)
				})
		},
	}
	cmd.Flags().StringArrayVar(&parallelism, "parallelism", nil, "let at most N tasks of a task role be active at once, as `ROLE=N`; may be repeated")
	completeFlag(cmd, "parallelism", a.completeRoleNumbers)
	return cmd
}

func (a *app) completeRoleNumbers(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	roles, directive := a.completeTaskRoles("=")(cmd, args, prefix)
	return roles, directive | cobra.ShellCompDirectiveNoSpace
}

func parseRoleNumbers(args []string) (map[string]int, error) {
	numbers := map[string]int{}
	for _, arg := range args {
		role, number, _ := strings.Cut(arg, "=")
		n, err := strconv.Atoi(number)
		if err != nil || n < 0 || role == "" {
			return nil, usagef("%q is not ROLE=N with a whole number, such as worker=4", arg)
		}
		if _, twice := numbers[role]; twice {
			return nil, usagef("the task role %q is given twice", role)
		}
		numbers[role] = n
	}
	return numbers, nil
}
