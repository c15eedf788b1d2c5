package auroracmd

import (
	"cmp"
	"context"
	"slices"

	"github.com/substorm-dev/substorm/realis"
)

type hostModes = map[string]realis.HostMode

var hostCommands = []command{
	{use: "status [HOST...]", short: "Show each host's maintenance mode", flags: "hosts-file", run: func(c *call) error {
		modes, err := c.HostModes(c.ctx, c.hosts)
		if unknown := slices.IndexFunc(c.hosts, func(host string) bool { return modes[host] == "" }); err == nil && unknown >= 0 {
			err = usagef("the scheduler knows no host %s", c.hosts[unknown])
		}
		return c.printModes(modes, err)
	}},
	{use: "deactivate [HOST...]", short: "Have new tasks avoid the hosts", flags: "hosts-file", run: func(c *call) error {
		return c.printModes(c.StartMaintenance(c.ctx, c.hosts))
	}},
	{use: "drain [HOST...]", short: "Move every task off the hosts at once", flags: "hosts-file no-wait timeout", timeout: usualTimeout, run: func(c *call) error {
		return c.awaitHosts(c.DrainHosts(c.ctx, c.hosts))
	}},
	{use: "sla-drain [HOST...]", short: "Move the tasks as fast as their jobs' SLAs allow", flags: "hosts-file no-wait timeout sla",
		accept: acceptSLA, run: func(c *call) error {
			return c.awaitHosts(c.SLADrainHosts(c.ctx, c.hosts, c.sla, c.forceAfter))
		}},
	{use: "activate [HOST...]", short: "End the hosts' maintenance", flags: "hosts-file", run: func(c *call) error {
		return c.printModes(c.EndMaintenance(c.ctx, c.hosts))
	}},
	{use: "wait [HOST...]", short: "Wait until the hosts are in some mode", flags: "hosts-file timeout mode", timeout: usualTimeout, run: func(c *call) error {
		return c.awaitHosts(nil, nil)
	}},
}

func acceptSLA(c *call) error {
	if (c.sla.Count == 0) == (c.sla.Percentage == 0) {
		return usagef("give either --count or --percentage, for the jobs that have no SLA policy of their own")
	}
	return nil
}

// awaitHosts follows a change of the hosts' modes, given its result.
func (c *call) awaitHosts(modes hostModes, err error) error {
	if err == nil && !c.noWait {
		err = c.wait(nothingMore, func(ctx context.Context) (err error) {
			modes, err = c.WaitHosts(ctx, c.hosts, statesOf[realis.HostMode](c.states, nil)...)
			return err
		})
	}
	return c.printModes(modes, err)
}

// printModes prints what is known also after an error, since the other hosts have changed all the same.
func (c *call) printModes(modes hostModes, err error) error {
	if modes == nil {
		return err
	}
	rows := [][]string{{"HOST", "MODE"}}
	for _, host := range c.hosts {
		rows = append(rows, row(host, cmp.Or(modes[host], "unknown")))
	}
	return cmp.Or(err, c.print(modes, rows...))
}
