package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/framework/takeup"
)

// stateDir is the absolute path of a state directory.
type stateDir string

func (d stateDir) database() string    { return filepath.Join(string(d), "state.db") }
func (d stateDir) sandboxes() string   { return filepath.Join(string(d), "sandboxes") }
func (d stateDir) shared() string      { return filepath.Join(string(d), "shared") }
func (d stateDir) notes() takeup.Notes { return takeup.Notes(filepath.Join(string(d), "receipts")) }
func (d stateDir) clusters() string    { return filepath.Join(string(d), "clusters") }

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

// state is an open state directory, with the command's one Controller over it, or else a server.
type state struct {
	// server is nil for a state directory. With a server, only dir, service and driver are set besides.
	server *link

	dir   stateDir
	store *framework.Store
	// postgres names the database of --store without its password. It is "" for the directory's own.
	postgres string
	// missing is set if the directory does not exist, and an empty store in memory stands in for it.
	missing bool

	// service has the verbs for every kind.
	service framework.API
	// driver has the verbs that drive. A state directory's drives nothing until connect has given it a cluster.
	driver interface {
		Start(ctx context.Context, object spec.Object) (spec.Object, error)
		Adopt(ctx context.Context, name string) error
	}
	// own is the same Service, for the commands that never go through a server.
	own *framework.Service
	// frameworks and experiments are only for what service lacks, which is particular to a kind or to this process.
	frameworks  *framework.Controller
	experiments *experiment.Runner
	// route is the way to the remote cluster that the Controller is connected to, or nil.
	route *route
}

// where ends a sentence about what the state has.
func (st *state) where() string {
	if st.server != nil {
		return "at " + st.server.url
	}
	return "in " + cmp.Or(st.postgres, string(st.dir))
}

// storePollInterval paces a command that waits for another process's work.
const storePollInterval = 100 * time.Millisecond

// openState takes a state directory that does not exist for an empty one.
func (a *app) openState() (*state, error) {
	if a.state != nil {
		return a.state, nil
	}
	return a.open(false)
}

// createState opens the state directory, and makes it if need be.
func (a *app) createState() (*state, error) {
	st, err := a.state, error(nil)
	if st == nil || st.missing {
		st, err = a.open(true)
	}
	if err == nil && st.postgres != "" {
		err = os.MkdirAll(string(st.dir), 0o700)
	}
	return st, err
}

func (a *app) open(create bool) (*state, error) {
	if a.server != nil {
		a.state = a.server.state()
		return a.state, nil
	}
	dir, err := a.shared.findStateDir()
	if err != nil {
		return nil, err
	}
	st := &state{dir: dir}
	switch _, err = os.Stat(dir.database()); {
	case a.shared.store != "":
		err = st.openPostgres(a.shared.store)
	case !create && errors.Is(err, fs.ErrNotExist):
		st.store, st.missing, err = framework.NewMemoryStore(), true, nil
	default:
		st.store, err = sqlstore.Open(dir.database())
	}
	if err != nil {
		return nil, fmt.Errorf("opening the state: %w", err)
	}
	a.atExit(st.store.Close)
	if err := a.connect(st, framework.Config{PollInterval: storePollInterval}); err != nil {
		return nil, err
	}
	a.state = st
	return st, nil
}

// connect closes the state's Controller, and gives it one made of config and the shared flags.
// A command cannot have that one from the start, since it often learns its cluster from the state. A server has its own.
func (a *app) connect(st *state, config framework.Config) error {
	if st.server != nil {
		return nil
	}
	config.Store, config.KeptRuns = st.store, a.runs.kept.int
	config.PollInterval = cmp.Or(a.shared.pollInterval, config.PollInterval)
	config.Advertise, config.SchedulerRetention = a.shared.advertise, a.shared.retention
	config.IdleCheckInterval = a.idleCheckInterval
	if a.taskListen != "" {
		config.Listen = a.listenForTasks
	}
	config.Logger = cmp.Or(config.Logger, a.logger(""))
	frameworks, err := framework.New(config)
	if err != nil {
		return usageError{err}
	}
	a.atExit(frameworks.Close)
	experiments, err := experiment.New(experiment.Config{Controller: frameworks, Trial: manifest.Trial})
	if err != nil {
		return err
	}
	a.atExit(experiments.Close)
	if st.service != nil {
		err = errors.Join(st.experiments.Close(), st.frameworks.Close())
	}
	st.own, st.frameworks, st.experiments, st.route = withKinds(experiments.Service()), frameworks, experiments, nil
	st.service, st.driver = st.own, st.own
	return err
}

// stats are those of what this command itself drives.
func (st *state) stats() framework.Stats {
	if st.server != nil {
		return framework.Stats{}
	}
	return st.frameworks.Stats()
}

// trouble says why this command cannot keep up with the work for now, or is "".
func (st *state) trouble() string {
	if cause := st.stats().StoreError; cause != "" {
		return "paused, because the state cannot be written: " + cause
	} else if st.server != nil && st.server.failure.Load() != nil {
		return "waiting for " + st.server.url + ", which does not answer"
	}
	return ""
}

// servedBy names the live serve that drives what this command leaves, or is "".
func (st *state) servedBy(ctx context.Context) string {
	if st.server != nil {
		return st.server.url
	}
	name, _ := st.frameworks.ServedBy(ctx) // what the command reads next has any error
	return name
}

// wholeOf returns a Framework with its tasks. ref is that of a Framework.
func wholeOf(ctx context.Context, api framework.API, ref string) (*framework.Framework, error) {
	o, err := api.Get(ctx, ref)
	f, _ := o.(*framework.Framework)
	return f, err
}

// notableOf is wholeOf with only the tasks that can explain a wait or a failure.
func notableOf(ctx context.Context, api framework.API, ref string) (*framework.Framework, error) {
	o, err := api.GetNotable(ctx, ref)
	f, _ := o.(*framework.Framework)
	return f, err
}

// finalOf returns a finished Framework with the tasks that its outcome is told from, which in JSON are all.
func (a *app) finalOf(ctx context.Context, api framework.API, ref string) (*framework.Framework, error) {
	if a.shared.json() {
		return wholeOf(ctx, api, ref)
	}
	return notableOf(ctx, api, ref)
}

// find opens the state and returns what has a name, or the stage of it that is chosen, unless --cluster names another cluster than its own.
func (a *app) find(ctx context.Context, name string) (*state, spec.Object, error) {
	st, err := a.openState()
	if err != nil {
		return nil, nil, err
	}
	if a.runs.chosen.int != 0 {
		name += "#" + a.runs.chosen.String()
	}
	w, err := st.service.Summary(ctx, a.shared.qualify(name))
	if err != nil {
		return nil, nil, st.whereToLook(name, err)
	}
	chosen, err := a.chosenCluster()
	if err == nil {
		err = a.checkCluster(w, chosen.name)
	}
	if err == nil {
		w, err = a.chosenStage(ctx, st, w)
	}
	return st, w, err
}

// whereToLook adds to an error that a name, or one of its runs, was not found.
func (st *state) whereToLook(name string, err error) error {
	bare, _, namesRun := strings.Cut(name, "#")
	switch {
	case !errors.Is(err, framework.ErrNotFound):
		return err
	case namesRun:
		return fmt.Errorf("%w; 'substorm runs %s' shows those that are", err, bare)
	}
	return fmt.Errorf("%w %s; 'substorm list' shows what is there", err, st.where())
}

// checkCluster refuses work that is known to be elsewhere than on a cluster, if that has a name.
func (a *app) checkCluster(w spec.Object, name string) error {
	if m := w.Meta(); m.Cluster != "" && name != "" && m.Cluster != name {
		return fmt.Errorf("%s: %w: %s, not %s", a.nameIn(*m), framework.ErrWrongCluster, m.Cluster, name)
	}
	return nil
}

// pause returns the context's error if it ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
