package cli

import (
	"context"
	"time"
)

// fencePatience bounds what the removal of fences adds to a command.
const fencePatience = 3 * time.Second

// removeFences clears the fences that are due on the cluster which the command has used, or which --cluster
// names. No process may be left when a fence is due, so every command does this as it ends.
// Whatever fails here is left for the next command.
func (a *app) removeFences() {
	if err := a.tryRemovingFences(); err != nil {
		a.logger("").Debug("fences stay for now", "error", err)
	}
}

func (a *app) tryRemovingFences() error {
	st := a.state
	if st == nil {
		return nil
	}
	if st.route == nil {
		chosen, err := a.chosenCluster()
		if err != nil || !chosen.isRemote() {
			return err
		}
		chosen.access = chosen.access.or(st.dir.recall(chosen.name))
		r, err := a.routeTo(chosen)
		if err != nil {
			return err
		}
		if err := a.connectRemote(st, r); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), fencePatience)
	defer cancel()
	return st.frameworks.RemoveFences(ctx)
}
