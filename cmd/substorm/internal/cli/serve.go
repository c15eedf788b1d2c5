package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework/dashboard"
	"github.com/substorm-dev/substorm/framework/server"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/local"
)

func (a *app) serveCommand() *cobra.Command {
	var address, queues string
	var listen listenFlags
	cmd := &cobra.Command{
		Use: "serve", Short: "Drive everything that is submitted to the state directory",
		Long: `Drive all the work in the state directory that belongs to --cluster or
to no cluster yet. With no --cluster their tasks run on this machine, and die with this process.

With --listen it also answers an HTTP API, through which those who have a token from
'substorm token create' use the same commands from any machine, or a dashboard in a browser.
Their specs are read with this command's --volume-root, --volume, --secret-root and
--ignore-images as defaults.

A second serve for the same cluster waits to take over. SIGTERM lets requests finish,
ends the command, and leaves tasks on a cluster as they are.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.chosenCluster()
			if err == nil {
				err = cmp.Or(a.checkAgentFlags(cmd, c), checkAccessFlags(cmd, c))
			}
			if err == nil && c.isRemote() && listen.address == "" && cmd.Flags().Changed("ignore-images") {
				err = usagef("--ignore-images has no effect on a serve of %s; give it to submit", c.name)
			}
			if err == nil {
				err = a.checkTaskListen()
			}
			if err != nil {
				return err
			}
			api, err := a.bindAPI(cmd, listen)
			if err != nil {
				return err
			}
			return a.serve(c, api, address, queues)
		},
	}
	a.agents.register(cmd)
	addWithVariables(cmd.Flags(), func(f *pflag.FlagSet) {
		f.StringVar(&queues, "queues", "", "a `file` of queues, in YuniKorn's format, that must admit every Framework; it is reloaded when it changes")
		f.StringVar(&address, "metrics-listen", "", "the `host:port` for /healthz, /readyz and /metrics (default none)")
		f.StringVar(&a.taskListen, "task-listen", "", "the `host:port` to which --advertise is forwarded (default the advertised port)")
		listen.define(f)
		a.defaults.storage.define(f)
	})
	return cmd
}

func (a *app) checkTaskListen() error {
	if a.taskListen == "" {
		return nil
	}
	if _, port, _ := net.SplitHostPort(a.taskListen); port == "" {
		return usagef("--task-listen must be host:port, not %q", a.taskListen)
	}
	if host, port, _ := net.SplitHostPort(a.shared.advertise); host == "" || port == "" {
		return usagef("--task-listen needs --advertise with the host:port that is forwarded to it")
	}
	return nil
}

// listenForTasks is Config.Listen for --task-listen.
func (a *app) listenForTasks(ctx context.Context, network, _ string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, network, a.taskListen)
}

// daemon is one 'substorm serve'.
type daemon struct {
	*app
	log *slog.Logger
	// api is nil without --listen.
	api *apiListener
	// address is that of the health checks and the metrics, or empty.
	address   string
	queuePath string
	queues    queueFile
	// current is nil until the first serving has started.
	current atomic.Pointer[serving]
}

// serving is a daemon's controller, with what the health checks and the metrics need to know of it.
type serving struct {
	// state is a copy, since the daemon's own is connected anew while the health checks read this.
	state
	cluster string
	log     *slog.Logger
	// handler answers the API, if there is one, and leaves the other paths to pages.
	handler *server.Server
	pages   *dashboard.Dashboard
	// misfits counts the Frameworks that the embedded scheduler can never run.
	misfits      atomic.Int64
	hasQueueFile bool
	queueFileBad atomic.Bool
	// credentials says why the scheduler is not known to accept them. It is nil once it has.
	credentials atomic.Pointer[string]
}

func (a *app) serve(c cluster, api *apiListener, address, queues string) (err error) {
	d := &daemon{app: a, log: a.logger("info"), api: api, address: address, queuePath: queues}
	if queues != "" {
		if d.queues = readQueueFile(queues); d.queues.err != nil {
			return d.queues.err
		}
	}
	if address != "" {
		a.idleCheckInterval = max(time.Second, a.shared.pollInterval)
	}
	surviveClosedPipes()
	signals := trapSignals()
	if _, err = a.createState(); err != nil {
		return err
	}
	if d.state.postgres == "" {
		err = sqlstore.Check(signals.first, d.state.store)
	}
	if err != nil && signals.first.Err() == nil {
		return fmt.Errorf("checking the state: %w", err)
	}
	// The work is driven until the last request has been answered.
	ctx, drained := context.WithCancel(context.Background())
	defer drained()
	context.AfterFunc(signals.first, func() {
		d.drain(signals.insisted)
		drained()
	})
	farewell := "shutting down; tasks go on running"
	if c.isRemote() {
		err = d.serveRemote(ctx, c)
	} else {
		farewell = "shutting down; any task that still runs dies with the embedded scheduler, and will count as lost"
		err = d.serveEmbedded(ctx)
	}
	if err != nil {
		return err
	}
	d.log.Info(farewell)
	return signals.serviceExit()
}

func (d *daemon) serveEmbedded(ctx context.Context) error {
	if err := d.embed(d.state, d.agents.config(), servePollInterval, d.log); err != nil {
		return err
	}
	s := &serving{state: *d.state, cluster: embeddedCluster, log: d.log}
	return d.run(ctx, s, func(ctx context.Context) { s.reportMisfits(ctx, d.agents.config()) })
}

// run serves until ctx ends, with a chore in the background.
func (d *daemon) run(ctx context.Context, s *serving, chore func(context.Context)) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if d.queuePath != "" {
		if err := s.applyQueues(ctx, d.queues); err != nil {
			return err
		}
		s.hasQueueFile = true
		interval := max(cmp.Or(d.shared.pollInterval, time.Second), 100*time.Millisecond)
		background.Go(func() { s.reloadQueues(ctx, d.queuePath, d.queues, interval) })
	}
	if err := d.answerWith(s); err != nil {
		return err
	}
	background.Go(func() { chore(ctx) })
	if err := s.own.Serve(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	return nil
}

// answerWith has a serving answer the daemon's addresses from now on. The one before it finishes its requests, and its streams resume here.
func (d *daemon) answerWith(s *serving) (err error) {
	if d.api != nil {
		if s.pages, err = dashboard.New(dashboard.Config{Service: s.own}); err != nil {
			return err
		}
		if s.handler, err = server.New(server.Config{Service: s.own, Site: d.api.site, Dashboard: s.pages}); err != nil {
			return err
		}
	}
	if earlier := d.current.Swap(s); earlier != nil {
		if d.api != nil {
			earlier.handler.Drain()
		}
		return nil
	}
	if err := d.listen(); err != nil {
		return err
	}
	if d.api != nil {
		d.serveAPI()
	}
	d.log.Info("started", "cluster", s.cluster, "stateDir", string(d.state.dir), "store", cmp.Or(d.state.postgres, "sqlite"), "version", version())
	return nil
}

// The Frameworks are gone through at misfitInterval, and each that cannot run is logged again after misfitReminder.
const (
	misfitInterval = time.Second
	misfitReminder = 10 * time.Minute
)

// reportMisfits logs the Frameworks that would otherwise wait for ever. They are left
// waiting, since a serve with larger agents can still run them.
func (s *serving) reportMisfits(ctx context.Context, config local.Config) {
	type report struct{ uid, problem string }
	logged := map[report]time.Time{}
	for wait := misfitInterval; pause(ctx, wait) == nil; {
		if stats := s.frameworks.Stats(); !stats.Serving || stats.Frameworks == 0 {
			s.misfits.Store(0)
			continue
		}
		start, current := time.Now(), map[report]time.Time{}
		frameworks, _ := s.frameworks.List(ctx, "") // the controller reports a store that fails
		for _, f := range frameworks {
			if f.Finished() || f.Metadata.Cluster != embeddedCluster || totalCounts(f).Pending == 0 {
				continue
			}
			err := checkFit(f, config)
			if err == nil {
				continue
			}
			r := report{f.Metadata.UID, err.Error()}
			if current[r] = logged[r]; start.Sub(logged[r]) > misfitReminder {
				current[r] = start
				s.log.Error("the embedded scheduler can never run this Framework", "framework", f.Key(), "reason", err)
			}
		}
		s.misfits.Store(int64(len(current)))
		logged, wait = current, max(misfitInterval, 50*time.Since(start))
	}
}
