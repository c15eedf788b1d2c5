package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"
)

const (
	// fencePatience bounds what the removal of one cluster's fences adds to a command.
	fencePatience = 3 * time.Second
	// fenceRest is how long commands leave alone the clusters that they were not given, after one has failed them.
	// Otherwise a cluster that is gone would slow every command.
	fenceRest = time.Hour
)

// fenceFailure is a file whose time is that of the last failure to remove fences.
func (d stateDir) fenceFailure() string { return filepath.Join(string(d), "fences-failed") }

// removeFences clears the fences that are due. No process may be left when a fence is due, so every
// command does this as it ends. Whatever fails here is left for a later command.
func (a *app) removeFences() {
	if a.state == nil || a.server != nil {
		return
	}
	if err := a.tryRemovingFences(a.state); err != nil {
		a.logger("").Debug("fences stay for now", "error", err)
	}
}

func (a *app) tryRemovingFences(st *state) error {
	chosen, err := a.chosenCluster()
	switch {
	case err != nil:
		return err
	case st.route != nil:
		return st.removeFences()
	case chosen.isRemote():
		return a.removeFencesOf(st, chosen)
	case os.Getenv(passwordVariable) != "":
		return nil // It may be another cluster's password.
	}
	if failed, err := os.Stat(st.dir.fenceFailure()); err == nil && time.Since(failed.ModTime()) < fenceRest {
		return nil
	}
	names, err := st.frameworks.FencedClusters(context.Background())
	for _, name := range names {
		if c := (cluster{name: name}); c.isRemote() {
			err = errors.Join(err, a.removeFencesOf(st, c))
		}
	}
	if err != nil && len(names) > 0 {
		err = errors.Join(err, os.WriteFile(st.dir.fenceFailure(), []byte(err.Error()+"\n"), 0o600))
	}
	return err
}

func (a *app) removeFencesOf(st *state, c cluster) error {
	c.access = c.access.or(st.dir.recall(c.name))
	r, err := a.routeTo(c)
	if err != nil {
		return err
	}
	if err := a.connectRemote(st, r); err != nil {
		return err
	}
	return st.removeFences()
}

// removeFences clears those of the cluster that the state is connected to.
func (st *state) removeFences() error {
	ctx, cancel := context.WithTimeout(context.Background(), fencePatience)
	defer cancel()
	return st.frameworks.RemoveFences(ctx)
}
