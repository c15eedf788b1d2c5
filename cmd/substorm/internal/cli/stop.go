package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

const endingHelp = `
The command waits until the tasks have ended. If no live controller drives them, it
does that work itself; with --no-wait, only until the scheduler has accepted the kills.`

func (a *app) stopCommand() *cobra.Command {
	var reason string
	stop := func(s framework.API, ctx context.Context, name string) error {
		return s.StopWithReason(ctx, name, reason)
	}
	cmd := a.endingCommand(&cobra.Command{
		Use: "stop NAME", Short: "End the tasks of some work, and complete it",
		Long: `End a Framework's tasks, with their grace period, and complete it with code -210. An
Experiment keeps its results, and goes on from them if it is run or submitted again. A Pipeline
starts no further stage; with --stage it goes on as if that one had failed. A Schedule
stops its children, and fires no more.
` + endingHelp,
	}, stop, func(before, after spec.Object, _ bool) string {
		switch {
		case before.Finished():
			return "was already complete: " + string(explain.PhaseOf(after))
		case !after.Finished():
			return "is to be stopped"
		case after.Overview().Stopped:
			return "stopped"
		case after.Overview().Kind != spec.KindFramework:
			return "had already ended: " + string(explain.PhaseOf(after))
		}
		return "had already " + verdictText(after.(*framework.Framework).Status.AttemptStatus.CompletionStatus)
	})
	cmd.Flags().StringVar(&reason, "reason", "", "`text` that says why, which the status keeps; the first stop's reason stays")
	return cmd
}

// stopReasonText ends a line which says that some work was stopped.
func stopReasonText(o spec.Object) string {
	if reason := explain.StopReasonOf(o); reason != "" {
		return "; reason: " + oneLine(reason)
	}
	return ""
}

// endingCommand finishes a command that records a request which ends some work, sees it carried out, and says the result.
func (a *app) endingCommand(cmd *cobra.Command, record changer, result func(before, after spec.Object, gone bool) string) *cobra.Command {
	noWait := cmd.Flags().Bool("no-wait", false, "do not wait for the tasks to end")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		st, before, err := a.find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		// If the state comes from a backup, work that remembers no cluster may have run on one all the same, which is then searched.
		if before.Meta().Cluster == "" && !before.Finished() && (a.shared.cluster != "" || st.dir.clusterSince(before) != "") {
			if err := a.connectToEnd(cmd.Context(), st, before); err != nil {
				return err
			}
		}
		if err := record(st.service, cmd.Context(), before.Meta().Ref()); err != nil {
			return err
		}
		ctx, name := trapSignals().first, a.nameIn(*before.Meta())
		after, gone, err := a.seeEnded(ctx, st, before, *noWait)
		if ctx.Err() != nil {
			a.notef("%s: the request is recorded, but tasks may still be running; 'substorm %s %[1]s' finishes the work", name, cmd.Name())
			return ctx.Err()
		} else if err != nil {
			return fmt.Errorf("%s: the request is recorded, but tasks may still be running: %w\n"+
				"if its cluster is gone for good, 'substorm delete --force %[1]s' removes the record", name, err)
		}
		a.sayf("%s %s", name, result(before, after, gone))
		return a.showObject(ctx, st, after)
	}
	return a.takesName(cmd)
}

// seeEnded waits for work that has been told to stop, and drives it if nobody else does. gone says that it has been removed.
func (a *app) seeEnded(ctx context.Context, st *state, o spec.Object, noWait bool) (_ spec.Object, gone bool, err error) {
	if st.server != nil {
		return a.awaitServer(ctx, st, o, noWait)
	}
	for {
		o, gone, err = a.awaitEnd(ctx, st, o, func(o spec.Object) bool { return noWait || o.Overview().Controller == "" })
		if err != nil || gone || hasEnded(o) || o.Overview().Controller != "" {
			return o, gone, err
		}
		adopted, err := a.adopt(ctx, st, o)
		if err != nil {
			return o, false, err
		} else if adopted {
			return a.driveToEnd(ctx, st, o, noWait)
		}
		if err := pause(ctx, storePollInterval); err != nil {
			return o, false, err
		}
	}
}

// awaitServer is seeEnded for work that only a server can drive.
func (a *app) awaitServer(ctx context.Context, st *state, o spec.Object, noWait bool) (_ spec.Object, gone bool, _ error) {
	since, warned := time.Now(), false
	return a.awaitEnd(ctx, st, o, func(o spec.Object) bool {
		if !warned && isUndriven(o) && time.Since(since) > a.takeUpTime() {
			warned = true
			a.warnf("%s: %s", a.nameIn(*o.Meta()), noController(o.Meta()))
		}
		return noWait
	})
}

// driveToEnd is seeEnded for work that this command has adopted.
func (a *app) driveToEnd(ctx context.Context, st *state, o spec.Object, noWait bool) (_ spec.Object, gone bool, err error) {
	o, gone, err = a.awaitEnd(ctx, st, o, func(o spec.Object) bool { return noWait && killsAccepted(ctx, st, o) })
	switch f, isFramework := o.(*framework.Framework); {
	case err != nil || gone:
	case !hasEnded(o):
		a.warnf("%s: the tasks have been told to end; the record stays unfinished until a controller or this command sees them gone", a.nameIn(*o.Meta()))
	case isFramework && f.Spec.Metrics != nil && !noWait:
		patient, cancel := context.WithTimeout(ctx, metricsPatience)
		defer cancel()
		_, _ = st.service.WaitMetrics(patient, f.Metadata.Ref()) // status tells of any that are missing
	}
	return o, gone, err
}

// hasEnded reports whether there is nothing left to wait for. A deleted parent has yet to be removed with its children.
func hasEnded(o spec.Object) bool {
	return o.Finished() && (o.Overview().Kind == spec.KindFramework || o.Meta().DeletionTimestamp.IsZero())
}

// awaitEnd returns some work once it has ended or is gone, or enough says so. It warns of what holds the work up.
func (a *app) awaitEnd(ctx context.Context, st *state, o spec.Object, enough func(spec.Object) bool) (_ spec.Object, gone bool, _ error) {
	warned := ""
	for change, err := range st.service.Track(ctx, o.Meta().Ref()) {
		if err != nil {
			return o, false, err
		}
		o, gone = change.Object, change.Type == framework.ChangeRemoved
		if gone || hasEnded(o) || enough(o) {
			break
		}
		if troubles := append(whyFrozen(o), whyPaused(o)...); len(troubles) > 0 && troubles[0].text != warned {
			warned = troubles[0].text
			a.warnf("%s: %s", a.nameIn(*o.Meta()), warned)
		}
	}
	return o, gone, nil
}

// unfinishedFrameworks returns the summaries of the Frameworks that run an object's tasks, as far as they can be read.
func unfinishedFrameworks(ctx context.Context, st *state, o spec.Object) (frameworks []*framework.Framework) {
	if f, ok := o.(*framework.Framework); ok {
		return []*framework.Framework{f}
	}
	children, _ := st.service.List(ctx, framework.ListOptions{Selector: framework.Selector{Owner: o.Meta().Ref(), Unfinished: true}})
	for _, child := range children.Objects {
		frameworks = append(frameworks, unfinishedFrameworks(ctx, st, child)...)
	}
	return frameworks
}

// killsAccepted reports whether some of an object's tasks are being killed, and no other is left to be.
func killsAccepted(ctx context.Context, st *state, o spec.Object) bool {
	frameworks := unfinishedFrameworks(ctx, st, o)
	return len(frameworks) > 0 && !slices.ContainsFunc(frameworks, func(f *framework.Framework) bool {
		return f.Status.State != framework.StateAttemptDeletionRequested && f.Status.State != framework.StateAttemptDeleting
	})
}

// adopt drives work that is being stopped. It returns false if another controller got there first.
func (a *app) adopt(ctx context.Context, st *state, o spec.Object) (bool, error) {
	a.notef("%s: no live controller drives it, so this command does", a.nameIn(*o.Meta()))
	if err := a.connectToEnd(ctx, st, o); err != nil {
		return false, err
	}
	err := st.driver.Adopt(ctx, o.Meta().Ref())
	switch framework.ErrorCodeOf(err) {
	case framework.ErrorAlreadyDriven, framework.ErrorWrongCluster, framework.ErrorNotFound:
		return false, nil
	}
	return err == nil, err
}

// connectToEnd connects the state to the cluster on which an object's tasks are to be ended.
func (a *app) connectToEnd(ctx context.Context, st *state, o spec.Object) error {
	c := a.clusterOf(st, o)
	if c.name == "" {
		c, _ = a.chosenCluster() // find has checked it
	}
	if !c.isRemote() {
		return a.embedIdle(st) // it has never started, or its tasks died with their scheduler
	}
	var identities []framework.Aurora
	for _, f := range unfinishedFrameworks(ctx, st, o) {
		identities = append(identities, f.Spec.Aurora)
	}
	r, err := a.reach(ctx, c, identities...)
	if err != nil {
		return err
	}
	return a.connectRemote(st, r)
}
