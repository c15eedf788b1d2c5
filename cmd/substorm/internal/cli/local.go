package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

type localFlags struct {
	listen, workDir, announce string
	simulate, open            bool
}

func (a *app) localCommand() *cobra.Command {
	var flags localFlags
	cmd := &cobra.Command{
		Use: "local", Short: "Run the embedded scheduler alone",
		Long: `Run the embedded scheduler alone, with Aurora's /api and the Thermos observer's paths on
one loopback address. Its state is in memory, and its tasks die with it.

It serves only you, and your programs need no credentials. With --username and a
password, in SUBSTORM_PASSWORD or --password-file, changes need those, and any user
who has them is served. With --open, every user of this machine is.`,
		Example: "  substorm local --listen 127.0.0.1:8081 &\n  substorm run --cluster 127.0.0.1:8081 job.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.checkAgentFlags(cmd, cluster{}); err != nil {
				return err
			}
			config, err := a.localConfig(flags)
			if err != nil {
				return err
			}
			return a.serveLocal(config)
		},
	}
	a.agents.register(cmd)
	addWithVariables(cmd.Flags(), func(f *pflag.FlagSet) {
		f.StringVar(&flags.listen, "listen", "127.0.0.1:8081", "a loopback `host:port`; port 0 picks a free one")
		f.StringVar(&flags.workDir, "work-dir", "", "the `directory` for sandboxes (default under --state-dir)")
		f.BoolVar(&flags.simulate, "simulate", false, "run no process: tasks stay RUNNING until killed or moved by forceTaskState")
		f.BoolVar(&flags.open, "open", false, "let every user of this machine read all jobs, and run commands as you")
		f.StringVar(&flags.announce, "announce", "", "announce the scheduler as the leader at `zk://hosts/path`")
	})
	return cmd
}

func (a *app) localConfig(flags localFlags) (local.Config, error) {
	config := a.agents.config()
	config.Listen, config.WorkDir, config.Simulate, config.Logger = flags.listen, flags.workDir, flags.simulate, a.logger("info")
	if config.WorkDir == "" {
		dir, err := a.shared.findStateDir()
		if err != nil {
			return config, err
		}
		config.WorkDir = dir.sandboxes()
	}
	password, err := a.shared.access.password()
	if err != nil {
		return config, err
	}
	config.Open = flags.open
	if password != "" {
		if flags.open {
			return config, usagef("--open asks for no credentials, so it cannot be given with --username")
		}
		config.Users = []local.User{local.NewUser(a.shared.access.Username, password)}
	}
	if flags.announce != "" {
		config.ZooKeeper, err = parseZooKeeper(flags.announce)
	}
	return config, err
}

// parseZooKeeper reads an address as --cluster would, so that the same words lead a client there.
func parseZooKeeper(address string) (local.ZooKeeper, error) {
	if !strings.Contains(address, "://") {
		address = "zk://" + address
	}
	client, err := realis.New(realis.Config{Cluster: address})
	if err != nil {
		return local.ZooKeeper{}, fmt.Errorf("--announce: %w", err)
	}
	defer func() { _ = client.Close() }()
	rest, found := strings.CutPrefix(client.Cluster(), "zk://")
	if !found {
		return local.ZooKeeper{}, usagef("--announce is %q; it must be zk://hosts/path", address)
	}
	hosts, path, _ := strings.Cut(rest, "/")
	return local.ZooKeeper{Servers: strings.Split(hosts, ","), Path: "/" + path}, nil
}

func (a *app) serveLocal(config local.Config) error {
	surviveClosedPipes()
	signals := trapSignals()
	scheduler, err := local.Start(config)
	if err != nil {
		return err
	}
	a.atExit(scheduler.Close)
	if config.Open {
		a.warnf("this scheduler is open: any user of this machine can run jobs on it, as you")
	}
	if a.shared.json() {
		err = printJSON(a.stdout, struct {
			URL     string `json:"url"`
			WorkDir string `json:"workDir"`
			Open    bool   `json:"open"`
		}{scheduler.URL(), scheduler.WorkDir(), config.Open})
		if err != nil {
			return err
		}
	}
	where := "sandboxes in " + scheduler.WorkDir()
	if config.Simulate {
		where = "no processes"
	}
	a.sayf("listening on %s with %s and %s", scheduler.URL(), count(config.Agents, "agent"), where)
	<-signals.first.Done()
	return signals.serviceExit()
}
