package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

const endingHelp = `
The command waits until the tasks have ended. If no live controller drives them, it
does that work itself; with --no-wait, only until the scheduler has accepted the kills.`

func (a *app) stopCommand() *cobra.Command {
	return a.endingCommand(&cobra.Command{
		Use: "stop NAME", Short: "End the tasks of a Framework or Experiment, and complete it",
		Long: `End a Framework's tasks, with their grace period, and complete it with code -210. An
Experiment keeps its results, and goes on from them if it is run or submitted again.
` + endingHelp,
	}, keeper.Stop, func(before, after work, _ bool) string {
		switch {
		case before.isComplete():
			return "was already complete: " + after.phase()
		case !after.isComplete():
			return "is to be stopped"
		case after.phase() == "Stopped":
			return "stopped"
		case after.e != nil:
			return "had already ended: " + after.phase()
		}
		return "had already " + verdictText(after.f.Status.AttemptStatus.CompletionStatus)
	})
}

func (a *app) endingCommand(
	cmd *cobra.Command, record func(keeper, context.Context, string) error, result func(before, after work, gone bool) string,
) *cobra.Command {
	noWait := cmd.Flags().Bool("no-wait", false, "do not wait for the tasks to end")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		st, before, err := a.find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		recorder, err := a.recorderOf(cmd.Context(), st, before)
		if err != nil {
			return err
		}
		if err := record(recorder.keeperOf(before), cmd.Context(), before.ref()); err != nil {
			return err
		}
		ctx, name := trapSignals().first, a.nameIn(*before.metadata())
		after, gone, err := a.seeEnded(ctx, st, before, *noWait)
		if ctx.Err() != nil {
			a.notef("%s: the wish is recorded, but tasks may still be running; 'substorm %s %[1]s' finishes the work", name, cmd.Name())
			return ctx.Err()
		} else if err != nil {
			return fmt.Errorf("%s: the wish is recorded, but tasks may still be running: %w\n"+
				"if its cluster is gone for good, 'substorm delete --force %[1]s' removes the record", name, err)
		}
		a.sayf("%s %s", name, result(before, after, gone))
		return a.showObject(ctx, st, after)
	}
	return a.takesName(cmd)
}

// recorderOf returns the control through which to end some work. Work that remembers no cluster may
// have run on that of --cluster all the same, if the state comes from a backup, so that one has to be searched.
func (a *app) recorderOf(ctx context.Context, st *state, w work) (control, error) {
	if w.metadata().Cluster != "" || w.isComplete() || a.shared.cluster == "" {
		return st.control(), nil
	}
	return a.stopper(ctx, st, w)
}

// seeEnded waits for work that has been told to stop, and drives it whenever nobody else does.
func (a *app) seeEnded(ctx context.Context, st *state, w work, noWait bool) (_ work, gone bool, err error) {
	name, adopted, frozen, paused := a.nameIn(*w.metadata()), false, false, ""
	for {
		// By name, it is gone as soon as it has been removed, even if it never ran.
		named, lookErr := st.control().find(ctx, w.key())
		gone = errors.Is(lookErr, framework.ErrNotFound) || lookErr == nil && named.ref() != w.ref()
		if w, err = st.control().refresh(ctx, w); err != nil || gone {
			return w, gone, err
		}
		switch {
		case w.isComplete() && adopted && !noWait && w.f != nil && w.f.Spec.Metrics != nil:
			patient, cancel := context.WithTimeout(ctx, metricsPatience)
			_, _ = st.records.WaitMetrics(patient, w.ref()) // status tells of any that are missing
			cancel()
			return w, false, nil
		case w.isComplete() && (w.f != nil || w.e.Metadata.DeletionTimestamp.IsZero()):
			return w, false, nil
		case w.controller() == "" && !adopted:
			if adopted, err = a.adopt(ctx, st, w); err != nil {
				return w, false, err
			}
		case noWait && !adopted:
			return w, false, nil
		case noWait && killsAccepted(ctx, st, w):
			a.warnf("%s: the tasks have been told to end; the record stays unfinished until a controller or this command sees them gone", name)
			return w, false, nil
		case !frozen && w.hasFrozenController():
			frozen = true
			a.warnf("%s: %s", name, whyFrozenText(w))
		case w.paused() != paused && w.paused() != "":
			paused = w.paused()
			a.warnf("%s: %s", name, pausedBy(paused).text)
		}
		if err := pause(ctx, embeddedPollInterval); err != nil {
			return w, false, err
		}
	}
}

// killsAccepted reports whether some of w's tasks are being killed, and no other is left to be.
func killsAccepted(ctx context.Context, st *state, w work) (accepted bool) {
	if w.f != nil {
		return slices.Contains([]spec.State{framework.StateAttemptDeletionRequested, framework.StateAttemptDeleting}, w.f.Status.State)
	}
	trials, _ := st.experiments.Trials(ctx, w.ref()) // the next look has the error
	for i := range trials {
		if trials[i].State.Finished() {
			continue
		}
		f, err := st.records.Summary(ctx, trialKey(w.e, &trials[i]))
		if err != nil || !isComplete(f) && !killsAccepted(ctx, st, work{f: f}) {
			return false
		}
		accepted = accepted || !isComplete(f)
	}
	return accepted
}

// adopt drives work that is being stopped. It returns false if another controller got there first.
func (a *app) adopt(ctx context.Context, st *state, w work) (bool, error) {
	a.notef("%s: no live controller drives it, so this command does", a.nameIn(*w.metadata()))
	c, err := a.stopper(ctx, st, w)
	if err != nil {
		return false, err
	}
	err = c.keeperOf(w).Adopt(ctx, w.ref())
	if errors.Is(err, framework.ErrAlreadyDriven) || errors.Is(err, framework.ErrWrongCluster) || errors.Is(err, framework.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (a *app) stopper(ctx context.Context, st *state, w work) (control, error) {
	c := a.clusterOf(st, w)
	if c.name == "" {
		c, _ = a.chosenCluster() // find has checked it
	}
	if !c.isRemote() {
		return a.embedIdle(st) // it has never started, or its tasks died with their scheduler
	}
	r, err := a.reach(ctx, c, identitiesOfStored(ctx, st, w)...)
	if err != nil {
		return control{}, err
	}
	return a.remoteController(st, r)
}

// identitiesOfStored returns as whom w's jobs run, as far as that can be read.
func identitiesOfStored(ctx context.Context, st *state, w work) (identities []framework.Aurora) {
	if w.f != nil {
		return []framework.Aurora{w.f.Spec.Aurora}
	}
	trials, _ := st.experiments.Trials(ctx, w.ref())
	for _, t := range oldestUnfinished(trials) {
		if f, err := st.records.Summary(ctx, trialKey(w.e, &t)); err == nil {
			identities = append(identities, f.Spec.Aurora)
		}
	}
	return identities
}
