package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

const neverUpdated = "which has no tasks of its own; name one of its trials"

func (a *app) restartCommand() *cobra.Command {
	var options framework.RestartOptions
	cmd := a.takesName(&cobra.Command{
		Use: "restart NAME", Short: "Replace a Framework's tasks with new ones of the present spec",
		Long: `Replace tasks as their updatePolicy allows, or one at a time if they have none. A gang is
replaced whole. This costs no retry, and tries again an update that has stopped. Tasks that
have finished are not run again. The command returns once the request is recorded;
'substorm wait NAME --update' waits for the rest.`,
		Example: "  substorm restart web\n  substorm restart web --task-role api --index 3",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), args[0], "is to have tasks restarted", neverUpdated,
				func(s framework.API, ctx context.Context, name string) error {
					return s.Restart(ctx, name, options)
				})
		},
	})
	a.selectsTaskRole(cmd, &options.TaskRole)
	cmd.Flags().VarP(optionalInt{&options.Index}, "index", "i", "only the task with this index")
	return cmd
}

func (a *app) rollbackCommand() *cobra.Command {
	return a.takesName(&cobra.Command{
		Use: "rollback NAME", Short: "Replace a Framework's tasks with those of the previous spec",
		Long: `Give every task role the task that it had before the last change, with its files, and
replace the running tasks as 'substorm restart' does. This holds until the next submission.
The command returns once the request is recorded; 'substorm wait NAME --update' waits for the rest.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), args[0], "is to be rolled back", neverUpdated, framework.API.Rollback)
		},
	})
}

// noteOutdated follows a submission. It warns of the tasks that it does not reach, and says how to follow those that it does.
func (a *app) noteOutdated(name string, o spec.Object) {
	updates := false
	for _, outdated := range explain.OutdatedOf(o) {
		s := &o.(*framework.Framework).Spec
		if outdated.Active > 0 && s.UpdatePolicyOf(s.TaskRole(outdated.TaskRole)) != nil {
			updates = true
			continue
		}
		a.warnf("%s: %s", name, cleanLine(outdated.Message))
	}
	if updates {
		a.notef("%s: 'substorm wait %s --update' follows the update of its tasks", name, o.Key())
	}
}

// waitForUpdate prints how the updates stand each time that changes, until none is under way.
func (a *app) waitForUpdate(ctx context.Context, st *state, o spec.Object) error {
	if o.Overview().Kind == spec.KindExperiment {
		return usagef("%s is an Experiment, %s", a.nameIn(*o.Meta()), neverUpdated)
	}
	ref, name := o.Meta().Ref(), a.nameIn(*o.Meta())
	if isUndriven(o) {
		a.warnf("%s: %s", name, noController(o.Meta()))
	}
	var told []string
	tell := func(f spec.Object) {
		lines := updateLines(f)
		for _, line := range lines {
			if !slices.Contains(told, line) {
				a.notef("%s: %s", name, line)
			}
		}
		told = lines
	}
	tracking, stop := context.WithCancel(ctx)
	tracked := make(chan struct{})
	go func() {
		defer close(tracked)
		for change, err := range st.service.Track(tracking, ref) {
			if err == nil && change.Object.(*framework.Framework).Status.ObservedGeneration >= o.Meta().Generation {
				tell(change.Object)
			}
		}
	}()
	f, verdict := st.service.WaitForUpdate(ctx, ref)
	stop()
	<-tracked
	if f == nil {
		return verdict
	}
	tell(f)
	if err := a.showObject(ctx, st, f); err != nil {
		return err
	}
	switch {
	case verdict == nil:
		a.sayf("%s has no task left to replace", name)
		return nil
	case errors.Is(verdict, framework.ErrFinished):
		a.notef("%s has ended, and is not being updated any more", name)
	}
	return silentExit(exitFailed)
}

// updateLines are clean lines on the latest updates, with the commands that end one which has stopped.
func updateLines(o spec.Object) (lines []string) {
	for _, u := range explain.UpdatesOf(o) {
		if u.State == spec.UpdateStopped && !o.Finished() {
			u.Message += "; submit a fix, or run 'substorm rollback " + o.Key() + "'"
		}
		lines = append(lines, cleanLine(u.Message))
	}
	return lines
}

// updateReasons has a view show a Framework's updates for as long as one of them is not complete.
func updateReasons(f *framework.Framework) (reasons []reason) {
	if !slices.ContainsFunc(f.Status.Updates, func(u framework.UpdateStatus) bool { return u.State != spec.UpdateComplete }) {
		return nil
	}
	for _, line := range updateLines(f) {
		reasons = append(reasons, reason{key: line, text: line})
	}
	return reasons
}
