package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/doctor"
	"github.com/substorm-dev/substorm/local"
)

func (a *app) doctorCommand() *cobra.Command {
	var options doctor.Options
	var constraints []string
	cmd := &cobra.Command{
		Use: "doctor", Short: "Try a cluster with small tasks, and say what works and what is missing",
		Long: `Try a cluster with a few small tasks, and say what works there and which flag, program or
permission is missing for the rest. With no --cluster it tries this machine. It records
nothing, and removes its tasks, after Ctrl-C too. Without --image it contacts no registry.

Exit status: 0 plain jobs run; 1 they do not; 2 bad usage; 3 the cluster is unreachable or
refuses the credentials, or the tasks could not be removed; 130 interrupted.`,
		Example: "  substorm doctor --cluster zk://zk1/aurora/scheduler --role www-data --shared-dir /mnt/shared",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Timeout <= 0 {
				return usagef("--timeout is %v; it must be positive", options.Timeout)
			}
			if options.Constraints, err = parseConstraints(constraints); err != nil {
				return err
			}
			surviveClosedPipes()
			signals := trapSignals()
			config, err := a.doctorConfig(signals.first, cmd)
			if err != nil {
				return err
			}
			return a.doctor(signals, config, options)
		},
	}
	addWithVariables(cmd.Flags(), func(f *pflag.FlagSet) {
		as := &a.defaults.aurora
		f.StringVar(&as.Role, "role", "", "the Aurora `role` to try (default the current user)")
		f.StringVar(&as.Environment, "environment", "", "the Aurora `environment` to try (default \"devel\")")
		f.StringVar(&as.Tier, "tier", "", "the Aurora `tier` to try")
	})
	// These have no variables: every task has a SUBSTORM_SHARED_DIR, and only the user's word may lead to a registry.
	f := cmd.Flags()
	f.StringVar(&options.SharedDir, "shared-dir", "", "a `directory` that all agents should have")
	f.StringVar(&options.Image, "image", "", "an `image` with a shell, to pull and run")
	f.StringArrayVar(&constraints, "constraint", nil, "`ATTRIBUTE=VALUES` of the agents to try, as in host=agent-1; can be repeated")
	f.DurationVar(&options.Timeout, "timeout", doctor.DefaultTimeout, "the time for all checks")
	return cmd
}

func parseConstraints(settings []string) (map[string]framework.Constraint, error) {
	constraints := map[string]framework.Constraint{}
	for _, setting := range settings {
		name, values, _ := strings.Cut(setting, "=")
		if name == "" || values == "" {
			return nil, usagef("--constraint is %q; it must be ATTRIBUTE=VALUES", setting)
		}
		var constraint framework.Constraint
		text, _ := json.Marshal(values) // a string always can be
		if err := constraint.UnmarshalJSON(text); err != nil {
			return nil, usagef("--constraint %s: %w", name, err)
		}
		constraints[name] = constraint
	}
	return constraints, nil
}

// doctorConfig returns what 'substorm run' would give its controller, without the state. Whether the cluster answers is for the doctor to say.
func (a *app) doctorConfig(ctx context.Context, cmd *cobra.Command) (config framework.Config, err error) {
	c, err := a.chosenCluster()
	if err == nil {
		err = checkAccessFlags(cmd, c)
	}
	if err != nil {
		return config, err
	}
	config = framework.Config{Aurora: a.defaults.aurora, Advertise: a.shared.advertise, PollInterval: a.shared.pollInterval, Logger: a.logger("")}
	way := &route{local: true}
	if c.isRemote() {
		if way, err = a.reach(ctx, c); way == nil || ctx.Err() != nil {
			return config, err
		}
		way.config.RetryFor = 2 * greetingRetries
	} else {
		scheduler, err := local.Start(local.Config{Logger: config.Logger})
		if err != nil {
			return config, fmt.Errorf("starting the embedded scheduler: %w", err)
		}
		a.atExit(scheduler.Close)
		way.config, config.Cluster, config.Ephemeral = scheduler.ClientConfig(), embeddedCluster, true
		config.PollInterval = cmp.Or(config.PollInterval, embeddedPollInterval)
	}
	config.SharedRoot = way.sharedRoot()
	config.Client, err = a.newClient(way.config)
	return a.shared.withRuntime(config), err
}

// doctorFlags has the flag behind each field of a spec that the doctor fills in.
var doctorFlags = map[string]string{
	"spec.aurora.role": "--role", "spec.aurora.environment": "--environment", "spec.aurora.tier": "--tier",
	"spec.taskRoles[0].task.image": "--image", "spec.taskRoles[0].task.constraints": "--constraint",
}

func inFlagsOfDoctor(err error) error {
	if fault, is := errors.AsType[*framework.FieldError](err); is {
		for field, flag := range doctorFlags {
			if strings.HasPrefix(fault.Field, field) {
				return usagef("%s: %s", flag, fault.Message)
			}
		}
	}
	return err
}

func (a *app) doctor(signals *interruptions, config framework.Config, options doctor.Options) error {
	start := time.Now()
	options.OnCheck = func(c doctor.Check) {
		const row = "%-7s  %-17s  %s"
		a.sayf(row, c.Result, c.Name, c.Detail)
		if len(c.Missing) > 0 {
			a.sayf(row, "", "", "Missing: "+strings.Join(c.Missing, ", "))
		}
		if c.Advice != "" {
			a.sayf(row, "", "", c.Advice)
		}
	}
	defer context.AfterFunc(signals.first, func() { a.notef("removing the tasks; press Ctrl-C again to leave at once") })()
	var report *doctor.Report
	done := make(chan error, 1)
	go func() {
		var err error
		report, err = doctor.Run(signals.first, config, options)
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-signals.insisted.Done():
		if !config.Ephemeral {
			a.warnf("jobs named substorm-doctor-* may be left; a task that runs ends by itself")
		}
		return silentExit(exitInterrupted)
	}
	if report == nil {
		return inFlagsOfDoctor(err)
	}
	if signals.first.Err() != nil {
		if errors.Is(err, doctor.ErrNotRemoved) {
			a.warnf("%v", err)
		}
		return silentExit(exitInterrupted)
	}
	verdict, status := "run", error(nil)
	if !report.PlainJobsRun {
		verdict, status = "do not run", silentExit(exitFailed)
	}
	if report.Check(doctor.Credentials).Result != doctor.Works {
		status = silentExit(exitUnreachable)
	}
	a.sayf("Plain jobs %s on %s as %s. The checks took %s.", verdict, report.Cluster, report.Role, span(time.Since(start)))
	if a.shared.json() {
		err = errors.Join(err, printJSON(a.stdout, report))
	}
	return cmp.Or(err, status)
}
