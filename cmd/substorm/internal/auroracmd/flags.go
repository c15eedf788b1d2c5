package auroracmd

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/realis"
)

// options are the values of a command's own flags.
type options struct {
	noWait, finish, pulse      bool
	timeout, watch, forceAfter time.Duration

	all, force, yes, add, history bool
	message, from, user           string
	role, uid                     string
	hostsFile, zkPath             string
	batchSize                     int
	states, onHosts               []string

	logs      realis.LogQuery
	sla       realis.SLAPolicy
	resources realis.Resources
}

// defaultWatch outlasts the time that Thermos takes to report a command that failed at once.
const defaultWatch = 5 * time.Second

// flagTable has each flag once, and in one entry those that always come together.
var flagTable = map[string]func(*pflag.FlagSet, *options){
	"no-wait": func(f *pflag.FlagSet, o *options) {
		f.BoolVar(&o.noWait, "no-wait", false, "return once the scheduler has taken the request")
	},
	"timeout": func(f *pflag.FlagSet, o *options) {
		f.DurationVar(&o.timeout, "timeout", o.timeout, "give up waiting after this long, and undo nothing; 0 is no limit")
	},
	"watch": func(f *pflag.FlagSet, o *options) {
		f.DurationVar(&o.watch, "watch", defaultWatch, "how long a new task must stay RUNNING to count as started")
	},
	"finish": func(f *pflag.FlagSet, o *options) {
		f.BoolVar(&o.finish, "finish", false, "wait until a batch job has finished, with no limit unless --timeout is given")
	},
	"pulse": func(f *pflag.FlagSet, o *options) {
		f.BoolVar(&o.pulse, "pulse", false, "send the pulses that the update needs, while waiting for it")
	},
	"message": func(f *pflag.FlagSet, o *options) {
		f.StringVarP(&o.message, "message", "m", "", "`text` for the scheduler to record with the event")
	},
	"all": func(f *pflag.FlagSet, o *options) {
		f.BoolVar(&o.all, "all", false, "confirm that every instance is meant")
	},
	"ended": func(f *pflag.FlagSet, o *options) {
		f.BoolVar(&o.all, "all", false, "also list the jobs that have ended")
	},
	"yes": func(f *pflag.FlagSet, o *options) {
		f.BoolVar(&o.yes, "yes", false, "confirm it; it cannot be undone")
	},
	"history": func(f *pflag.FlagSet, o *options) {
		f.BoolVar(&o.history, "history", false, "show every earlier task, and each task's events")
	},
	"from": func(f *pflag.FlagSet, o *options) {
		f.StringVar(&o.from, "from", "", "compare with the job of this `KEY`, and not with the file's own")
	},
	"restart-batch": func(f *pflag.FlagSet, o *options) {
		f.IntVar(&o.batchSize, "batch-size", 1, "restart this many at a time; 0 is all at once, as with --no-wait")
	},
	"reconcile-batch": func(f *pflag.FlagSet, o *options) {
		f.IntVar(&o.batchSize, "batch-size", 0, "ask about this many tasks at a time (default the scheduler's)")
	},
	"status": func(f *pflag.FlagSet, o *options) {
		f.StringSliceVar(&o.states, "status", nil, "only those in these `states`, by Aurora's names for them, or active")
	},
	"mode": func(f *pflag.FlagSet, o *options) {
		f.StringSliceVar(&o.states, "mode", []string{"DRAINED"}, "wait for one of these `modes`: NONE, SCHEDULED, DRAINING, DRAINED")
	},
	"host": func(f *pflag.FlagSet, o *options) {
		f.StringSliceVar(&o.onHosts, "host", nil, "only those on these `hosts`")
	},
	"user": func(f *pflag.FlagSet, o *options) {
		f.StringVar(&o.user, "user", "", "only those that this `user` started")
	},
	"hosts-file": func(f *pflag.FlagSet, o *options) {
		f.StringVar(&o.hostsFile, "hosts-file", "", "a `file` of hosts, as a JSON list or one on each line; - is standard input")
	},
	"zk-path": func(f *pflag.FlagSet, o *options) {
		f.StringVar(&o.zkPath, "zk-path", "/mesos", "Mesos's `path` in the cluster's ZooKeeper")
	},
	"logs": func(f *pflag.FlagSet, o *options) {
		f.StringVarP(&o.logs.Process, "process", "p", "", "only this `process`")
		f.StringVar((*string)(&o.logs.Stream), "stream", "", "only stdout or stderr")
		f.IntVar(&o.logs.Tail, "tail", 0, "only the last `N` lines of each stream")
		f.BoolVarP(&o.logs.Follow, "follow", "f", false, "go on until the tasks end")
	},
	"sla": func(f *pflag.FlagSet, o *options) {
		f.IntVar(&o.sla.Count, "count", 0, "for a job with no SLA policy, how many instances must stay up")
		f.Float64Var(&o.sla.Percentage, "percentage", 0, "or what share of them must")
		f.DurationVar(&o.sla.Duration, "duration", time.Minute, "how long an instance must have run to count as up")
		f.DurationVar(&o.forceAfter, "force-after", time.Hour, "when to move the remaining tasks regardless")
	},
	"quota": func(f *pflag.FlagSet, o *options) {
		f.Float64Var(&o.resources.CPU, "cpu", 0, "cores")
		f.Int64Var(&o.resources.RAMMB, "ram", 0, "RAM in `MB`")
		f.Int64Var(&o.resources.DiskMB, "disk", 0, "disk in `MB`")
		f.BoolVar(&o.add, "add", false, "add these amounts to the present quota")
	},
	"owner": func(f *pflag.FlagSet, o *options) {
		f.StringVar(&o.role, "role", realis.AllRoles, "look only in this Aurora `role`")
		f.StringVar(&o.uid, "uid", "", "only the run whose `UID` starts so")
	},
	"force": func(f *pflag.FlagSet, o *options) {
		f.BoolVar(&o.force, "force", false, "also remove the fences that are not due, though a late launch can then start")
	},
}

// checkFlags refuses the values that would be taken for "no filter" or "the default", and the flags that could have no effect.
func (c *call) checkFlags() (err error) {
	c.cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		value := f.Value.String()
		waits := slices.Contains([]string{"timeout", "watch", "finish", "pulse", "batch-size"}, f.Name)
		switch {
		case !f.Changed || f.Name == "message":
		case value == "" || value == "[]":
			err = usagef("--%s is empty; give it a value, or leave it out", f.Name)
		case strings.HasPrefix(value, "-") && f.Value.Type() != "string":
			err = usagef("--%s is %s; it must not be negative", f.Name, value)
		case (f.Name == "tail" && c.logs.Tail == 0) || (f.Name == "force-after" && c.forceAfter == 0):
			err = usagef("--%s must be more than 0", f.Name)
		case c.noWait && waits && value != "0":
			err = usagef("--%s has no effect with --no-wait", f.Name)
		}
	})
	if c.finish && !c.cmd.Flags().Changed("timeout") {
		c.timeout = 0
	}
	return err
}

// statesOf reads --status or --mode. It returns nil if that is not given.
func statesOf[S ~string](names []string, active []S) []S {
	var states []S
	for _, name := range names {
		if name = strings.ToUpper(strings.TrimSpace(name)); name == "ACTIVE" && active != nil {
			states = append(states, active...)
		} else {
			states = append(states, S(name))
		}
	}
	return states
}
