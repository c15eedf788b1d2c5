package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// sharedFlags are those that every command takes.
type sharedFlags struct {
	server       serverFlags
	cluster      string
	access       access
	insecure     bool
	proxy        string
	stateDir     string
	store        string
	pollInterval time.Duration
	retention    time.Duration
	advertise    string
	namespace    string
	output       choice
	logLevel     choice
	logFormat    choice

	runtime         choice
	runtimeSettings []string
	runtimeEnv      map[string]string // made of runtimeSettings
}

func (s *sharedFlags) register(root *cobra.Command) {
	s.output = choice{value: "text", among: []string{"text", "json"}}
	s.logFormat = s.output
	s.logLevel = choice{among: []string{"debug", "info", "warn", "error"}}
	s.runtime = choice{among: containerRuntimes}
	addWithVariables(root.PersistentFlags(), func(f *pflag.FlagSet) {
		s.server.define(f)
		f.StringVar(&s.cluster, "cluster", "", "a scheduler's `URL`, several with commas, zk://hosts/path, a name from clusters.json, or embedded")
		f.IntVar(&s.access.ObserverPort, "observer-port", 0, "the `port` of the Thermos observer on each agent (default 1338)")
		f.StringVar(&s.access.Username, "username", "", "the `name` for basic authentication; the password is SUBSTORM_PASSWORD or in --password-file")
		f.StringVar(&s.access.PasswordFile, "password-file", "", "a `file` that holds the password")
		f.StringVar(&s.access.Keytab, "kerberos-keytab", "", "a keytab `file` with which to log in to Kerberos, in place of the ticket from kinit")
		f.StringVar(&s.access.Principal, "kerberos-principal", "", "the Kerberos principal's `name` (default the keytab's only one, or the ticket's)")
		f.StringVar(&s.access.CA, "tls-ca", "", "a PEM `file`, or a directory of them, with the authorities to trust")
		f.StringVar(&s.access.Cert, "tls-cert", "", "a PEM `file` with the client's certificate")
		f.StringVar(&s.access.Key, "tls-key", "", "a PEM `file` with the client's key")
		f.BoolVar(&s.insecure, "tls-insecure", false, "accept any server's certificate")
		f.StringVar(&s.proxy, "proxy", "", "the `URL` of a proxy for schedulers and observers, which over plain http can read the credentials")
		f.StringVar(&s.stateDir, "state-dir", "", "the `directory` for state and local sandboxes (default $XDG_STATE_HOME/substorm or ~/.local/state/substorm)")
		f.StringVar(&s.store, "store", "", "the `URL` of a PostgreSQL database that holds the state, in place of the state directory's own")
		f.DurationVar(&s.pollInterval, "poll-interval", 0, "the time between looks at the scheduler (default 1s, and less for the embedded one)")
		f.DurationVar(&s.retention, "scheduler-retention", 0, "how long the scheduler keeps an ended job; it must be given if that is under the default (default 30s)")
		f.StringVar(&s.advertise, "advertise", "", "the `host[:port]` at which tasks reach this process")
		f.Var(&s.runtime, "container-runtime", "what runs images on the agents: auto, apptainer, podman, docker or mesos (default auto)")
		f.StringArrayVar(&s.runtimeSettings, "runtime-env", nil, "`NAME=VALUE` for the container runtime on the agents; can be repeated")
		f.StringVarP(&s.namespace, "namespace", "n", "", "the `namespace` of a name or a spec that has none (default \"default\")")
		f.VarP(&s.output, "output", "o", "text or json")
		f.Var(&s.logLevel, "log-level", "debug, info, warn or error (default info for serve and local, else no log)")
		f.Var(&s.logFormat, "log-format", "text or json")
	})
	for name, c := range map[string]choice{"output": s.output, "log-level": s.logLevel, "log-format": s.logFormat, "container-runtime": s.runtime} {
		completeFlag(root, name, cobra.FixedCompletions(c.among, cobra.ShellCompDirectiveNoFileComp))
	}
	completeFlag(root, "cluster", completeClusters)
}

func (s *sharedFlags) check() (err error) {
	if s.pollInterval < 0 {
		return fmt.Errorf("--poll-interval is %v; it must not be negative", s.pollInterval)
	}
	if s.retention < 0 {
		return fmt.Errorf("--scheduler-retention is %v; it must not be negative", s.retention)
	}
	s.runtimeEnv, err = parseRuntimeEnv(s.runtimeSettings)
	return err
}

func (s *sharedFlags) json() bool { return s.output.value == "json" }

// qualify puts a name in the namespace that applies.
func (s *sharedFlags) qualify(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	return cmp.Or(s.namespace, spec.DefaultNamespace) + "/" + name
}

// logger returns the log on standard error. With no level at all it discards.
func (a *app) logger(defaultLevel string) *slog.Logger {
	var level slog.Level
	if level.UnmarshalText([]byte(cmp.Or(a.shared.logLevel.value, defaultLevel))) != nil {
		return slog.New(slog.DiscardHandler)
	}
	options := &slog.HandlerOptions{Level: level}
	if a.shared.logFormat.value == "json" {
		return slog.New(slog.NewJSONHandler(textfmt.JSONWriter{Writer: a.stderr}, options))
	}
	return slog.New(slog.NewTextHandler(a.stderr, options))
}

// choice is a flag with a few possible values.
type choice struct {
	value string
	among []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(value string) error {
	i := slices.IndexFunc(c.among, func(known string) bool { return strings.EqualFold(known, value) })
	if i < 0 {
		return errors.New("it must be one of " + strings.Join(c.among, ", "))
	}
	c.value = c.among[i]
	return nil
}

const variableAnnotation = "variable"

// addWithVariables adds flags that can also be set by SUBSTORM_* variables.
func addWithVariables(to *pflag.FlagSet, define func(*pflag.FlagSet)) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	define(flags)
	flags.VisitAll(func(f *pflag.Flag) {
		f.Annotations = map[string][]string{variableAnnotation: {"SUBSTORM_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))}}
	})
	to.AddFlagSet(flags)
}

// applyVariables fills in the flags that the command line leaves out. They do not count as Changed.
// The variable of a flag that can be repeated has one value on each line, and the command line adds to those.
func applyVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		names := f.Annotations[variableAnnotation]
		list, repeats := f.Value.(pflag.SliceValue)
		if f.Changed && !repeats || len(names) == 0 || err != nil {
			return
		}
		text := os.Getenv(names[0])
		if text == "" {
			return
		}
		if repeats {
			typed := list.GetSlice()
			lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
			lines = slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(typed, line) })
			err = list.Replace(append(lines, typed...))
		} else {
			err = f.Value.Set(text)
		}
		if err != nil {
			err = fmt.Errorf("%s is %q: %w", names[0], text, err)
		}
	})
	return err
}

// arguments accepts a command's arguments by its usage line, in which optional ones are in brackets and the last may end in "...".
func arguments(cmd *cobra.Command, args []string) error {
	wanted := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) < len(wanted)-strings.Count(cmd.Use, "["):
		return fmt.Errorf("%s needs %s", cmd.Name(), strings.Join(wanted, " "))
	case len(args) > len(wanted) && !strings.HasSuffix(cmd.Use, "..."):
		return fmt.Errorf("%s does not expect %q; the usage is: substorm %s", cmd.Name(), args[len(wanted)], cmd.Use)
	}
	return nil
}
