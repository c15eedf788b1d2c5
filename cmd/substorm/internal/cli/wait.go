package cli

import (
	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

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
			v := a.newView(st.frameworks, signals)
			switch o := w.(type) {
			case *spec.Experiment:
				v.addExperiment(st.experiments, o, "", nil)
			case *framework.Framework:
				v.addFramework(o, "", nil)
			}
			if err := v.follow(signals.first); err != nil {
				return err
			}
			return v.conclude(signals.first, false)
		},
	})
}
