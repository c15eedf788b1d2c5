package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// forcePatience is how long delete --force tries the ordinary way.
const forcePatience = 15 * time.Second

func (a *app) deleteCommand() *cobra.Command {
	cmd := a.endingCommand(&cobra.Command{
		Use: "delete NAME", Short: "Stop some work and remove its record",
		Long: `Stop some work, with any trials, stages or firings that it has, and remove the record once the tasks
have ended. Sandboxes and shared directories stay.
` + endingHelp + `

--force is for a cluster that is gone for good. If the tasks cannot be seen to end within
` + forcePatience.String() + `, it removes the record all the same. They may then run on, and nothing will stop them.`,
	}, framework.API.Delete, func(_, after spec.Object, gone bool) string {
		if !gone && !hasEnded(after) {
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
	name = a.shared.qualify(name)
	if _, err := st.service.Summary(ctx, name); framework.ErrorCodeOf(err) != framework.ErrorDamaged {
		return false
	}
	if st.service.Delete(ctx, name) != nil {
		return false
	}
	_, err = st.service.Summary(ctx, name)
	return errors.Is(err, framework.ErrNotFound)
}

// deleteByForce leaves tasks behind only where the ordinary way fails.
func (a *app) deleteByForce(ctx context.Context, name string) error {
	st, w, err := a.find(ctx, name)
	if err != nil {
		return err
	}
	name = a.nameIn(*w.Meta())
	if !w.Finished() && w.Overview().Controller != "" {
		return fmt.Errorf("%s: %w: %s; delete it without --force or, if its cluster is gone, end that process first",
			name, framework.ErrAlreadyDriven, w.Overview().Controller)
	}
	if err := st.service.Delete(ctx, w.Meta().Ref()); err != nil {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, forcePatience)
	defer cancel()
	_, _, trouble := a.seeEnded(patient, st, w, false)
	if ctx.Err() != nil {
		a.notef("%s: the request is recorded, but tasks may still be running; 'substorm delete %[1]s' finishes the work", name)
		return ctx.Err()
	} else if patient.Err() != nil && trouble != nil {
		trouble = fmt.Errorf("they have not ended within %v", forcePatience)
	}

	if trouble != nil {
		// This lets go of the work, if the command has been driving it.
		if err := a.connect(st, framework.Config{}); err != nil {
			return err
		}
		if err := unlessGone(st.service.Forget(ctx, w.Meta().Ref())); err != nil {
			return err
		}
		a.warnf("%s: its tasks may still be running on %s, and nothing will stop them now: %v", name, w.Meta().Cluster, trouble)
	}
	a.sayf("%s deleted", name)
	return a.showObject(ctx, st, w)
}

func unlessGone(err error) error {
	if errors.Is(err, framework.ErrNotFound) {
		return nil
	}
	return err
}
