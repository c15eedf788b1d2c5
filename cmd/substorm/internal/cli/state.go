package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/sqlstore"
)

// stateDir is the absolute path of a state directory.
type stateDir string

func (d stateDir) database() string  { return filepath.Join(string(d), "state.db") }
func (d stateDir) sandboxes() string { return filepath.Join(string(d), "sandboxes") }
func (d stateDir) shared() string    { return filepath.Join(string(d), "shared") }
func (d stateDir) clusters() string  { return filepath.Join(string(d), "clusters") }

func (s *sharedFlags) findStateDir() (stateDir, error) {
	if s.stateDir != "" {
		path, err := filepath.Abs(s.stateDir)
		return stateDir(path), err
	}
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return stateDir(filepath.Join(base, "substorm")), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", usagef("there is no default state directory (%w); give --state-dir", err)
	}
	path, err := filepath.Abs(filepath.Join(home, ".local", "state", "substorm"))
	return stateDir(path), err
}

// state is an open state directory.
type state struct {
	dir   stateDir
	store *framework.Store
	// records and experiments read and change what is stored, and drive nothing.
	records     *framework.Controller
	experiments *experiment.Runner
}

func (st *state) control() control { return control{st.records, st.experiments} }

// storePollInterval paces a command that waits for another process's work.
const storePollInterval = 100 * time.Millisecond

// createState opens the state directory, and makes it if need be.
func (a *app) createState() (*state, error) { return a.openStateWith(sqlstore.Open) }

// openState takes a state directory that does not exist for an empty one.
func (a *app) openState() (*state, error) {
	return a.openStateWith(func(path string) (*framework.Store, error) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return framework.NewMemoryStore(), nil
		}
		return sqlstore.Open(path)
	})
}

func (a *app) openStateWith(open func(path string) (*framework.Store, error)) (*state, error) {
	dir, err := a.shared.findStateDir()
	if err != nil {
		return nil, err
	}
	st := &state{dir: dir}
	if st.store, err = open(dir.database()); err != nil {
		return nil, fmt.Errorf("opening the state: %w", err)
	}
	a.opened = st
	a.atExit(func() error {
		a.opened = nil
		return st.store.Close()
	})
	c, err := a.newControl(framework.Config{Store: st.store, PollInterval: storePollInterval})
	st.records, st.experiments = c.frameworks, c.experiments
	return st, err
}

// newControl applies the shared flags over config.
func (a *app) newControl(config framework.Config) (c control, err error) {
	config.PollInterval = cmp.Or(a.shared.pollInterval, config.PollInterval)
	config.Advertise, config.SchedulerRetention = a.shared.advertise, a.shared.retention
	config.IdleCheckInterval = a.idleCheckInterval
	config.Logger = cmp.Or(config.Logger, a.logger(""))
	if c.frameworks, err = framework.New(config); err != nil {
		return c, usageError{err}
	}
	a.atExit(c.frameworks.Close)
	if c.experiments, err = experiment.New(experiment.Config{Controller: c.frameworks, Trial: manifest.Trial}); err == nil {
		a.atExit(c.experiments.Close)
	}
	return c, err
}

// find opens the state and returns what has a name, unless --cluster names another cluster than its own.
func (a *app) find(ctx context.Context, name string) (*state, work, error) {
	st, err := a.openState()
	if err != nil {
		return nil, work{}, err
	}
	w, err := st.control().find(ctx, a.shared.qualify(name))
	if errors.Is(err, framework.ErrNotFound) {
		return nil, w, fmt.Errorf("%w in %s; 'substorm list' shows what is there", err, st.dir)
	} else if err != nil {
		return nil, w, err
	}
	chosen, err := a.chosenCluster()
	if err != nil {
		return nil, w, err
	}
	return st, w, a.checkCluster(w, chosen.name)
}

// checkCluster refuses work that is known to be elsewhere than on a cluster, if that has a name.
func (a *app) checkCluster(w work, name string) error {
	if m := w.metadata(); m.Cluster != "" && name != "" && m.Cluster != name {
		return fmt.Errorf("%s: %w: %s, not %s", a.nameIn(*m), framework.ErrWrongCluster, m.Cluster, name)
	}
	return nil
}

func isComplete(f *framework.Framework) bool { return f.Status.State == framework.StateCompleted }

// isEnding reports whether an unfinished Framework has been told to stop.
func isEnding(f *framework.Framework) bool {
	return !isComplete(f) && (f.Spec.ExecutionType == framework.ExecutionStop || !f.Metadata.DeletionTimestamp.IsZero())
}

func isUndriven(f *framework.Framework) bool { return !isComplete(f) && f.Status.Controller == "" }

// pause returns the context's error if it ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
