package cli

import (
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/agentsize"
	"github.com/substorm-dev/substorm/local"
)

// These are short because the scheduler is the process's own. A serve is mostly idle, and polls less often.
const (
	embeddedPollInterval = 50 * time.Millisecond
	servePollInterval    = 250 * time.Millisecond
)

// agentFlags describe the embedded scheduler.
type agentFlags struct {
	agents, gpus int
	cpus         coresFlag
	memory       bytesFlag
	ignoreImages bool
}

func (f *agentFlags) register(cmd *cobra.Command) {
	size := agentsize.Size{}.WithDefaults()
	f.cpus, f.memory = coresFlag{spec.Cores(size.CPUs)}, bytesFlag{spec.Bytes(size.Memory)}
	addWithVariables(cmd.Flags(), func(flags *pflag.FlagSet) {
		flags.IntVar(&f.agents, "agents", size.Agents, "the embedded scheduler's agents")
		flags.Var(&f.cpus, "cpus", "the CPUs that each embedded agent offers, whatever the machine has")
		flags.Var(&f.memory, "memory", "the memory that each embedded agent offers")
		flags.IntVar(&f.gpus, "gpus", size.GPUs, "the GPUs that each embedded agent offers")
		flags.BoolVar(&f.ignoreImages, "ignore-images", false, "run the commands of a task that names an image directly on the host")
	})
}

// sizeFlagGiven returns the name of a flag on the command line that sizes the agents, or "".
func sizeFlagGiven(cmd *cobra.Command) string {
	return firstTyped(cmd, "agents", "cpus", "memory", "gpus")
}

// checkAgentFlags refuses sizes that are impossible, or that would have no effect on a cluster.
func (a *app) checkAgentFlags(cmd *cobra.Command, c cluster) error {
	f := &a.agents
	switch name := sizeFlagGiven(cmd); {
	case name != "" && c.isRemote():
		return usagef("--%s describes the embedded scheduler, but the cluster is %s", name, c.name)
	case f.agents < 1:
		return usagef("--agents is %d; it must be at least 1", f.agents)
	case f.cpus.Cores <= agentsize.ExecutorCPUs:
		return usagef("--cpus is %v; it must be above the %v that each task's executor takes", &f.cpus, agentsize.ExecutorCPUs)
	case f.memory.Bytes <= agentsize.ExecutorMemory:
		return usagef("--memory is %v; it must be above the %v that each task's executor takes", &f.memory, spec.Bytes(agentsize.ExecutorMemory))
	case f.gpus < 0:
		return usagef("--gpus is %d; it must not be negative", f.gpus)
	}
	return nil
}

func (f *agentFlags) config() local.Config {
	return local.Config{
		Agents: f.agents, CPUs: float64(f.cpus.Cores), Memory: int64(f.memory.Bytes), Disk: agentsize.Size{}.WithDefaults().Disk,
		GPUs: f.gpus, IgnoreImages: f.ignoreImages,
	}
}

type coresFlag struct{ spec.Cores }

func (f *coresFlag) Set(text string) error { return f.UnmarshalText([]byte(text)) }
func (f *coresFlag) String() string        { return strconv.FormatFloat(float64(f.Cores), 'f', -1, 64) }
func (f *coresFlag) Type() string          { return "cores" }

type bytesFlag struct{ spec.Bytes }

func (f *bytesFlag) Set(text string) error { return f.UnmarshalText([]byte(text)) }
func (f *bytesFlag) Type() string          { return "size" }

// embed starts a scheduler in this process, with its sandboxes in the state directory, and connects the state to it.
func (a *app) embed(st *state, config local.Config, poll time.Duration, logger *slog.Logger) error {
	config.WorkDir, config.Logger = st.dir.sandboxes(), logger
	scheduler, err := local.Start(config)
	if err != nil {
		return fmt.Errorf("starting the embedded scheduler: %w", err)
	}
	a.atExit(scheduler.Close)
	client, err := a.newClient(scheduler.ClientConfig())
	if err != nil {
		return err
	}
	return a.connect(st, a.shared.withRuntime(framework.Config{
		Client: client, Cluster: embeddedCluster, Ephemeral: true,
		SharedRoot: st.dir.shared(), PollInterval: poll, Logger: logger,
	}))
}

// embedIdle connects the state to an embedded scheduler that opens no socket and runs no
// process. It reads the sandboxes of other processes' schedulers, and can complete what died with them.
func (a *app) embedIdle(st *state) error {
	return a.embed(st, local.Config{InMemory: true, Simulate: true}, embeddedPollInterval, nil)
}
