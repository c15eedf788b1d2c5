package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func (a *app) serveCommand() *cobra.Command {
	var address, queues string
	cmd := &cobra.Command{
		Use: "serve", Short: "Drive everything that is submitted to the state directory",
		Long: `Drive every Framework and Experiment in the state directory that belongs to --cluster or
to no cluster yet. With no --cluster their tasks run on this machine, and die with this process.

A second serve for the same cluster waits to take over. SIGTERM ends the command
and leaves tasks on a cluster as they are.`,
		Args:              arguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.chosenCluster()
			if err == nil {
				err = cmp.Or(a.checkAgentFlags(cmd, c), checkAccessFlags(cmd, c))
			}
			if err == nil && c.isRemote() && cmd.Flags().Changed("ignore-images") {
				err = usagef("--ignore-images has no effect on a serve of %s; give it to submit", c.name)
			}
			if err != nil {
				return err
			}
			return a.serve(c, address, queues)
		},
	}
	a.agents.register(cmd)
	addWithVariables(cmd.Flags(), func(f *pflag.FlagSet) {
		f.StringVar(&queues, "queues", "", "a `file` of queues, in YuniKorn's format, that must admit every Framework; it is reloaded when it changes")
		f.StringVar(&address, "metrics-listen", "", "the `host:port` for /healthz, /readyz and /metrics (default none)")
	})
	return cmd
}

// service is one 'substorm serve'.
type service struct {
	control
	cluster string
	log     *slog.Logger
	// misfits counts the Frameworks that the embedded scheduler can never run.
	misfits      atomic.Int64
	queueFileBad atomic.Bool
}

func (a *app) serve(c cluster, address, queues string) error {
	var file queueFile
	if queues != "" {
		if file = readQueueFile(queues); file.err != nil {
			return file.err
		}
	}
	surviveClosedPipes()
	signals := trapSignals()
	st, err := a.createState()
	if err != nil {
		return err
	}
	s := &service{cluster: embeddedCluster, log: a.logger("info")}
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(signals.first)
	defer cancel()

	if c.isRemote() {
		s.cluster = c.name
		s.control, err = a.serveRemote(ctx, st, c, s.log)
	} else if s.control, err = a.embed(st, a.agents.config(), servePollInterval, s.log); err == nil {
		background.Go(func() { s.reportMisfits(ctx, a.agents.config()) })
	}
	if err != nil {
		return err
	}
	if queues != "" {
		if err := s.applyQueues(file); err != nil {
			return err
		}
		background.Go(func() {
			s.reloadQueues(ctx, queues, file, max(cmp.Or(a.shared.pollInterval, time.Second), 100*time.Millisecond))
		})
	}
	if address != "" {
		stop, err := s.listen(address)
		if err != nil {
			return err
		}
		a.atExit(stop)
	}
	s.log.Info("started", "cluster", s.cluster, "stateDir", string(st.dir), "version", version())
	if err := s.experiments.Serve(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	if c.isRemote() {
		s.log.Info("shutting down; tasks go on running")
	} else {
		s.log.Info("shutting down; tasks die with the embedded scheduler, and will count as lost")
	}
	return signals.serviceExit()
}

// serveRemote does not insist that the cluster answers: a service must be able to restart during an outage.
func (a *app) serveRemote(ctx context.Context, st *state, c cluster, log *slog.Logger) (control, error) {
	r, err := a.routeTo(c)
	if err != nil {
		return control{}, err
	}
	if err := r.greet(ctx); errors.Is(err, realis.ErrInvalid) {
		return control{}, err
	} else if err != nil && ctx.Err() == nil {
		log.Warn("the cluster does not answer; its Frameworks are paused until it does", "error", err)
	}
	a.remember(st.dir, c)
	r.config.Logger = log
	return a.remoteController(st, r)
}

// The Frameworks are gone through at misfitInterval, and each that cannot run is logged again after misfitReminder.
const (
	misfitInterval = time.Second
	misfitReminder = 10 * time.Minute
)

// reportMisfits logs the Frameworks that would otherwise wait for ever. They are left
// waiting, since a serve with larger agents can still run them.
func (s *service) reportMisfits(ctx context.Context, config local.Config) {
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
			if isComplete(f) || f.Metadata.Cluster != embeddedCluster || totalCounts(f).Pending == 0 {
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
