// Package auroracmd is 'substorm aurora': flags and printing over package realis, for plain Aurora jobs.
//
// Each command is a row of a table. Its usage line says how its arguments are read, and they are
// read and checked before any connection is made.
package auroracmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/realis"
)

// Host is what the commands share with the rest of the command line.
type Host interface {
	// Context ends when the user interrupts the command.
	Context() context.Context
	Connect(ctx context.Context, cmd *cobra.Command, to Connection) (*realis.Client, error)
	// CredentialsHint says where the user sets the credentials that the cluster has refused.
	CredentialsHint(err error) string
	// Qualify gives a Framework's name its namespace.
	Qualify(name string) string

	// JSON reports whether results are wanted as JSON.
	JSON() bool
	PrintJSON(value any) error
	// PrintTable aligns rows. A row of one cell is a line of its own.
	PrintTable(rows [][]string) error
	// PrintLog prints a task's line after a label, or as JSON.
	PrintLog(label string, line realis.LogLine) error
	// Note writes a line on standard error.
	Note(text string)
}

// Connection is what these commands add to the shared flags that say how to reach a cluster.
type Connection struct {
	ConfigFile     string
	RequestTimeout time.Duration
	// Cluster, if set, is the name that the job's file gives its cluster.
	Cluster string
	// ZooKeeperOnly is set for a command that needs no scheduler to answer.
	ZooKeeperOnly bool
}

// A command is one row of a group's table.
type command struct {
	use, short string
	// flags names entries of flagTable, with spaces between them.
	flags string
	// timeout is the default of --timeout. Zero is no limit.
	timeout time.Duration
	// accept, if set, checks what the usage line cannot, before a connection is made.
	accept func(*call) error
	run    func(*call) error
}

// A call is one run of a command.
type call struct {
	Host
	*realis.Client
	options
	arguments

	ctx        context.Context
	cmd        *cobra.Command
	connection Connection
	// offline is set by a command that turns out to need no cluster.
	offline bool
}

var groups = []struct {
	name, short string
	// check is the command that shows whether one of the group's writes has landed.
	check    string
	commands []command
}{
	{"job", "Create, read, change and kill jobs", "job status", jobCommands},
	{"task", "List tasks across jobs, and mend their records", "task list", taskCommands},
	{"update", "Roll a service to a new configuration", "update list", updateCommands},
	{"cron", "Run jobs on a schedule", "cron show", cronCommands},
	{"host", "Take agents in and out of maintenance", "host status", hostCommands},
	{"quota", "Read and set what a role may use in production", "quota get", quotaCommands},
	{"cluster", "Find the leaders, and see what is free", "", clusterCommands},
	{"admin", "Snapshot, back up and reconcile the scheduler", "", adminCommands},
	{"recovery", "Restore the scheduler from one of its backups", "recovery tasks", recoveryCommands},
	{"framework", "Find and stop the jobs of a Framework whose state is lost", "framework list", frameworkCommands},
}

const overview = `These commands operate plain Aurora jobs, as Aurora's Python client and australis do.

KEY is role/environment/name, and INSTANCES is like 0-3,7. SCOPE is a role, role/environment,
a key or a key with instances, and its parts may have * and ?. FILE is australis's job or update
file, or what 'aurora job inspect --write-json' writes; - is standard input.
ID is an update's. Without it, a command takes the job's active update, or else its latest.

Exit status: 0 success; 1 the job or update failed; 2 bad usage, or the scheduler refused;
3 no verdict: the cluster is unreachable, an outcome is unknown or --timeout has passed; 130 interrupted.`

// New returns the command 'aurora'.
func New(host Host) *cobra.Command {
	var shared Connection
	root := newGroup("aurora", "Operate plain Aurora jobs, hosts and quota")
	root.Long = overview
	root.PersistentFlags().StringVar(&shared.ConfigFile, "config", "",
		"australis's configuration `file` (default, with no --cluster, australis.yml in $AURORA_CONFIG_ROOT or /etc/aurora)")
	root.PersistentFlags().DurationVar(&shared.RequestTimeout, "request-timeout", time.Minute,
		"the limit on one request; a write that passes it has an unknown outcome")
	for _, g := range groups {
		group := newGroup(g.name, g.short)
		for _, row := range g.commands {
			group.AddCommand(row.cobra(host, &shared, g.check))
		}
		root.AddCommand(group)
	}
	root.AddCommand(&cobra.Command{
		Use: "docs", Short: "Print the help of all these commands as Markdown", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { writeDocs(cmd.OutOrStdout(), root) },
	})
	return root
}

// newGroup returns a command that only holds others. Left to itself, cobra would answer a misspelt one with help and success.
func newGroup(name, short string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			return fmt.Errorf("%s has no command %q, only %s", name, args[0], strings.Join(names, ", "))
		},
	}
}

func (row command) cobra(host Host, shared *Connection, check string) *cobra.Command {
	c := &call{Host: host, options: options{timeout: row.timeout}}
	c.cmd = &cobra.Command{Use: row.use, Short: row.short, Args: countArguments}
	if !strings.Contains(row.use, "FILE") {
		c.cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	for name := range strings.FieldsSeq(row.flags) {
		flagTable[name](c.cmd.Flags(), &c.options)
	}
	c.cmd.RunE = func(_ *cobra.Command, args []string) error {
		c.ctx, c.connection = c.Context(), *shared
		return c.explain(c.execute(row, args), check)
	}
	return c.cmd
}

func (c *call) execute(row command, args []string) (err error) {
	if err := cmp.Or(c.checkFlags(), c.readArguments(args)); err != nil {
		return err
	}
	if row.accept != nil {
		if err := row.accept(c); err != nil {
			return err
		}
	}
	if !c.offline {
		c.connection.Cluster = c.file.Cluster
		if c.Client, err = c.Connect(c.ctx, c.cmd, c.connection); err != nil {
			return err
		}
	}
	return row.run(c)
}

func writeDocs(w io.Writer, cmd *cobra.Command) {
	fmt.Fprintf(w, "## %s\n\n%s\n\n", cmd.UseLine(), cmp.Or(cmd.Long, cmd.Short))
	if flags := cmd.LocalFlags().FlagUsages(); flags != "" {
		fmt.Fprintf(w, "```text\n%s```\n\n", flags)
	}
	for _, sub := range cmd.Commands() {
		writeDocs(w, sub)
	}
}
