package cli

import "github.com/spf13/cobra"

func (a *app) waitCommand() *cobra.Command {
	return a.takesName(&cobra.Command{
		Use: "wait NAME", Short: "Wait for a Framework or Experiment to complete, and exit as run would",
		Long: `Show the progress of a Framework or Experiment until it is complete. This command does
not drive it, and Ctrl-C leaves it running.

Exit status: 0 it succeeded; 1 it failed or was stopped; 2 no such name;
3 state unreachable; 130 interrupted.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			st, w, err := a.find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			signals := trapSignals()
			v := a.newView(st.records, signals)
			if w.e != nil {
				v.addExperiment(st.experiments, w.e, "", nil)
			} else {
				v.addFramework(w.f, "", nil)
			}
			if err := v.follow(signals.first); err != nil {
				return err
			}
			return v.conclude(signals.first, false)
		},
	})
}
