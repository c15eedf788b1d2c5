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
	if a.routed == nil && a.opened != nil {
		chosen, err := a.chosenCluster()
		if err != nil || !chosen.isRemote() {
			return err
		}
		chosen.access = chosen.access.or(a.opened.dir.recall(chosen.name))
		if _, err := a.routeTo(chosen); err != nil {
			return err
		}
	}
	if a.routed == nil {
		return nil
	}
	if a.opened == nil {
		if _, err := a.openState(); err != nil {
			return err
		}
	}
	c, err := a.remoteController(a.opened, a.routed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), fencePatience)
	defer cancel()
	return c.frameworks.RemoveFences(ctx)
}
