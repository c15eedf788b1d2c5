// Package cli is the substorm command line. It uses only what any other user of
// the library can.
package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/cmd/substorm/internal/auroracmd"
)

// app is one invocation.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	shared   sharedFlags
	defaults specFlags
	agents   agentFlags
	runs     runFlags
	stage    stageFlag

	// idleCheckInterval is set by a serve that answers health checks.
	idleCheckInterval time.Duration
	// taskListen is the --task-listen of serve.
	taskListen string

	// started is set once the arguments have been accepted; an error before then is one of usage.
	started bool
	closers []func() error
	// server is the one that the command goes through, or nil.
	server *link
	// state is nil until the command has opened it.
	state *state
}

// heapFloor is the size of a block that is never touched, and so takes no memory. The collector counts it, and
// so runs after this much new garbage at the least. With a small heap it would otherwise take a fifth of the time.
const heapFloor = 16 << 20

// Main runs a command and returns its exit status.
func Main(args []string) int {
	defer runtime.KeepAlive(make([]byte, heapFloor))
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err != nil && !a.started {
		err = usagef("%w\nSee '%s --help'.", err, cmd.CommandPath())
	}
	status := a.report(err)
	if status <= exitFailed {
		a.removeFences()
	}
	a.close()
	return status
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "substorm", Short: "Run multi-role jobs on Apache Aurora", Long: overview,
		Example:       "  substorm run examples/specs/quickstart.yaml",
		Version:       version(),
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := cmp.Or(cmd.ValidateFlagGroups(), refuseIdleFlags(cmd), a.takeFlags(cmd))
			if err == nil {
				err = a.shared.check()
			}
			a.started = err == nil
			return err
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("substorm {{.Version}}\n")
	a.shared.register(root)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run", []*cobra.Command{
			a.keepsRuns(a.runCommand()), a.keepsRuns(a.retryCommand()), a.keepsRuns(a.submitCommand()), a.keepsRuns(a.planCommand()), a.validateCommand(), a.renderCommand(),
		}},
		{"Read", []*cobra.Command{
			a.listCommand(), a.runsCommand(), a.takesStage(a.takesRun(a.statusCommand())), a.takesStage(a.waitCommand()),
			a.takesStage(a.takesRun(a.logsCommand())), a.takesStage(a.takesRun(a.fetchCommand())), a.takesStage(a.takesRun(a.reportCommand())),
			a.takesStage(a.endpointsCommand()), a.queuesCommand(),
		}},
		{"Change", []*cobra.Command{
			a.takesStage(a.stopCommand()), a.takesStage(a.suspendCommand()), a.takesStage(a.resumeCommand()), a.takesStage(a.scaleCommand()),
			a.takesStage(a.restartCommand()), a.rollbackCommand(), a.triggerCommand(), a.deleteCommand(),
		}},
		{"Keep the state", []*cobra.Command{a.gcCommand(), a.backupCommand(), a.copyStateCommand()}},
		{"Use a server", []*cobra.Command{a.loginCommand(), a.logoutCommand()}},
		{"Serve", []*cobra.Command{a.serveCommand(), a.localCommand(), a.doctorCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID, cmd.Args = group.title, arguments
			if cmd.Use == cmd.Name() {
				cmd.ValidArgsFunction = cobra.NoFileCompletions // It takes no argument.
			}
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.tokenCommand("Serve"))
	plain := auroracmd.New(&auroraHost{app: a})
	plain.GroupID = "Plain jobs"
	root.AddGroup(&cobra.Group{ID: plain.GroupID, Title: plain.GroupID + ":"})
	root.AddCommand(plain)
	root.AddCommand(helpTopics()...)
	return root
}

func version() string {
	name := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// atExit has something closed when the command ends, before all that was opened earlier.
func (a *app) atExit(closer func() error) { a.closers = append(a.closers, closer) }

func (a *app) close() {
	for _, closer := range slices.Backward(a.closers) {
		if err := closer(); err != nil {
			a.warnf("%v", err)
		}
	}
}

// notef writes a line for the user on standard error.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, cleanLine(fmt.Sprintf(format, args...)))
}

func (a *app) warnf(format string, args ...any) { a.notef("warning: "+format, args...) }

// sayf writes a line of a command's result, unless that is to be JSON.
func (a *app) sayf(format string, args ...any) {
	fmt.Fprintln(a.textOutput(), cleanLine(fmt.Sprintf(format, args...)))
}

// textOutput is where text for people goes. With -o json, standard output is the object's alone.
func (a *app) textOutput() io.Writer {
	if a.shared.json() {
		return a.stderr
	}
	return a.stdout
}
