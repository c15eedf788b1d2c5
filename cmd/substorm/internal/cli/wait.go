package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework/spec"
)

func (a *app) waitCommand() *cobra.Command {
	var update bool
	cmd := a.takesName(&cobra.Command{
		Use: "wait NAME", Short: "Wait for some work to complete, and exit as run would",
		Long: `Show the progress of some work until it is complete. This command does
not drive it, and Ctrl-C leaves it running. With a Schedule it waits for the latest
firing, or for the first if there has been none.

Exit status: 0 it succeeded; 1 it failed or was stopped; 2 no such name;
3 state unreachable; 130 interrupted.

With --update, wait only until a Framework's update, restart or rollback is over. The exit
status is then 1 if that has stopped or rolled itself back, or the Framework ended first.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			a.stage.awaited = true
			st, w, err := a.find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if update && w.Overview().Kind == spec.KindSchedule {
				return a.notFor("--update", "a Framework", w)
			} else if update {
				return a.waitForUpdate(cmd.Context(), st, w)
			}
			signals := trapSignals()
			w, err = a.pastSchedule(signals.first, st, w)
			if ended, ok := errors.AsType[*endedFiring](err); ok {
				return a.concludeFiring(ended.firing)
			} else if err != nil {
				return err
			}
			v := a.newView(st.service, signals)
			v.add(w, "", nil)
			if err := v.follow(signals.first); err != nil {
				return err
			}
			return v.conclude(signals.first, false)
		},
	})
	cmd.Flags().BoolVar(&update, "update", false, "wait for the tasks to be up to date, not for the Framework to complete")
	return cmd
}
