package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
)

// forcePatience is how long delete --force tries the ordinary way.
const forcePatience = 15 * time.Second

func (a *app) deleteCommand() *cobra.Command {
	cmd := a.endingCommand(&cobra.Command{
		Use: "delete NAME", Short: "Stop a Framework or Experiment and remove its record",
		Long: `Stop a Framework, or an Experiment with its trials, and remove the record once the tasks
have ended. Sandboxes and shared directories stay.
` + endingHelp + `

--force is for a cluster that is gone for good. If the tasks cannot be seen to end within
` + forcePatience.String() + `, it removes the record all the same. They may then run on, and nothing will stop them.`,
	}, keeper.Delete, func(_, after work, gone bool) string {
		if !gone && (after.e != nil || !after.isComplete()) {
			return "is to be deleted"
		}
		return "deleted"
	})
	force := cmd.Flags().Bool("force", false, "remove the record even if tasks may still be running")
	ordinary := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if noWait, _ := cmd.Flags().GetBool("no-wait"); noWait && *force {
			return usagef("--no-wait keeps the record until the tasks have ended, and --force does not; give one of them")
		}
		if a.deleteDamaged(cmd.Context(), args[0]) {
			a.sayf("%s deleted; its record could not be read", args[0])
			return nil
		}
		if *force {
			return a.deleteByForce(trapSignals().first, args[0])
		}
		return ordinary(cmd, args)
	}
	return cmd
}

// deleteDamaged removes a record that cannot be read, which Delete does if it has no jobs.
func (a *app) deleteDamaged(ctx context.Context, name string) bool {
	st, err := a.openState()
	if err != nil {
		return false
	}
	defer a.close()
	name = a.shared.qualify(name)
	if _, err = st.control().find(ctx, name); !errors.Is(err, framework.ErrStoreUnavailable) {
		return false
	}
	if st.records.Delete(ctx, name) != nil && st.experiments.Delete(ctx, name) != nil {
		return false
	}
	_, err = st.control().find(ctx, name)
	return errors.Is(err, framework.ErrNotFound)
}

// deleteByForce leaves tasks behind only where the ordinary way fails.
func (a *app) deleteByForce(ctx context.Context, name string) error {
	st, w, err := a.find(ctx, name)
	if err != nil {
		return err
	}
	if name = a.nameIn(*w.metadata()); !w.isComplete() && w.controller() != "" {
		return fmt.Errorf("%s: %w: %s; delete it without --force or, if its cluster is gone, end that process first",
			name, framework.ErrAlreadyDriven, w.controller())
	}
	if err := st.control().keeperOf(w).Delete(ctx, w.ref()); err != nil {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, forcePatience)
	defer cancel()
	_, _, trouble := a.seeEnded(patient, st, w, false)
	if ctx.Err() != nil {
		a.notef("%s: the wish is recorded, but tasks may still be running; 'substorm delete %[1]s' finishes the work", name)
		return ctx.Err()
	} else if patient.Err() != nil && trouble != nil {
		trouble = fmt.Errorf("they have not ended within %v", forcePatience)
	}

	a.close() // which lets go of the work, if this command has been driving it
	if st, err = a.openState(); err != nil {
		return err
	}
	if trouble != nil {
		if err := st.control().forget(ctx, w); err != nil {
			return err
		}
		a.warnf("%s: its tasks may still be running on %s, and nothing will stop them now: %v", name, w.metadata().Cluster, trouble)
	}
	a.sayf("%s deleted", name)
	if w, err = st.control().refresh(ctx, w); err != nil {
		return err
	}
	return a.showObject(ctx, st, w)
}

// forget removes work that is being deleted, whatever its tasks are doing.
func (c control) forget(ctx context.Context, w work) error {
	if w.f != nil {
		return unlessGone(c.frameworks.Forget(ctx, w.ref()))
	}
	trials, err := c.experiments.Trials(ctx, w.ref())
	if err != nil {
		return unlessGone(err)
	}
	for i := range trials {
		f, err := trialFramework(ctx, c.frameworks, w.e, &trials[i])
		if err == nil {
			err = c.frameworks.Forget(ctx, framework.Ref(f))
		}
		if unlessGone(err) != nil {
			return err
		}
	}
	// With no trial left to wait for, this removes it, unless a controller has taken it up meanwhile.
	if err := c.experiments.Forget(ctx, w.ref()); err != nil {
		return unlessGone(err)
	}
	left, err := c.find(ctx, w.key())
	if err == nil && left.ref() == w.ref() {
		return fmt.Errorf("%s: %w: %s", w.key(), framework.ErrAlreadyDriven, left.controller())
	}
	return unlessGone(err)
}

func unlessGone(err error) error {
	if errors.Is(err, framework.ErrNotFound) {
		return nil
	}
	return err
}
