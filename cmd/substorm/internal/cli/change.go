package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// changer is a method of the Service that records a request.
type changer func(s framework.API, ctx context.Context, name string) error

// change records a request for a Framework's controller to carry out. An Experiment gets the refusal, which follows its name.
func (a *app) change(ctx context.Context, name, recorded, refusal string, record changer) error {
	st, w, err := a.find(ctx, name)
	if err != nil {
		return err
	}
	if w.Overview().Kind == spec.KindExperiment {
		return usagef("%s is an Experiment, %s", a.nameIn(*w.Meta()), refusal)
	}
	if w.Overview().Kind == spec.KindPipeline {
		return a.notFor("this command", "a Framework", w)
	}
	if err := record(st.service, ctx, w.Meta().Ref()); err != nil {
		return err
	}
	a.sayf("%s %s", a.nameIn(*w.Meta()), recorded)
	return a.showRecorded(ctx, st, w)
}

const (
	neverSuspended = "which is never suspended; 'substorm stop' keeps its results, and 'run' or 'submit' of its file goes on from them"
	neverResumed   = "which is never suspended; 'substorm submit' of its file, with executionType Start, starts it or goes on from its results"
	neverScaled    = "which has no task roles; change parallelTrialCount or maxTrialCount in its file, and 'substorm submit' that"
)

func (a *app) suspendCommand() *cobra.Command {
	return a.takesName(&cobra.Command{
		Use: "suspend NAME", Short: "End a Framework's tasks, or hold a Schedule, until 'substorm resume'",
		Long: "End a Framework's tasks, with their grace period, and keep it. This costs no retry.\nA Schedule stops firing, and its children go on.\nThe command returns once the request is recorded.",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), args[0], "is to be suspended", neverSuspended, framework.API.Suspend)
		},
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.takesName(&cobra.Command{
		Use: "resume NAME", Short: "Start a suspended or held Framework, or a suspended Schedule",
		Long: "Start a suspended Framework afresh, but for the tasks whose success it keeps, or start one that executionType Create holds.\nA Schedule fires for the last time that it missed, unless that is past its deadline.\nThe command returns once the request is recorded.",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), args[0], "is to be resumed", neverResumed, framework.API.Resume)
		},
	})
}
