package realis

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// HostMode is where an agent stands in maintenance.
type HostMode string

// The modes of a host.
const (
	HostNone      HostMode = "NONE"      // in service
	HostScheduled HostMode = "SCHEDULED" // avoided for new tasks
	HostDraining  HostMode = "DRAINING"  // its tasks are being moved
	HostDrained   HostMode = "DRAINED"   // empty, and takes no task
)

// HostModes returns the mode of each host. It leaves out hosts that the scheduler
// does not know. Like the other maintenance calls, it sends nothing for no hosts.
func (c *Client) HostModes(ctx context.Context, hosts []string) (map[string]HostMode, error) {
	return c.maintain(ctx, "maintenanceStatus", hosts)
}

// StartMaintenance makes the scheduler avoid the hosts for new tasks.
//
// Like the other calls that change a host's mode, it fails with [ErrNotFound] if the scheduler
// does not know some of the hosts. The others have been changed, and their modes are returned.
func (c *Client) StartMaintenance(ctx context.Context, hosts []string) (map[string]HostMode, error) {
	return c.changeModes(ctx, "startMaintenance", hosts)
}

// DrainHosts starts moving every task off the hosts. See [Client.WaitHosts].
func (c *Client) DrainHosts(ctx context.Context, hosts []string) (map[string]HostMode, error) {
	return c.changeModes(ctx, "drainHosts", hosts)
}

// SLADrainHosts is like [Client.DrainHosts], but moves a task only when its job's
// SLA policy allows, or once forceAfter has passed. The given policy is for jobs
// without one. The zero policy is 66% for 5 minutes, and zero forceAfter is 15 minutes.
func (c *Client) SLADrainHosts(ctx context.Context, hosts []string, policy SLAPolicy, forceAfter time.Duration) (map[string]HostMode, error) {
	policy = cmp.Or(policy, SLAPolicy{Percentage: 66, Duration: 5 * time.Minute})
	err := policy.check()
	if forceAfter < 0 {
		err = fmt.Errorf("forceAfter is %v; it must not be negative", forceAfter)
	}
	if err != nil {
		return nil, invalidf("draining hosts: %w", err)
	}
	seconds := inUnits(cmp.Or(forceAfter, 15*time.Minute), time.Second)
	return c.changeModes(ctx, "slaDrainHosts", hosts, structArg(2, policy.thrift()), i64Arg(3, seconds))
}

// EndMaintenance returns the hosts to service.
func (c *Client) EndMaintenance(ctx context.Context, hosts []string) (map[string]HostMode, error) {
	return c.changeModes(ctx, "endMaintenance", hosts)
}

// changeModes notices the hosts that Aurora passes over in silence.
func (c *Client) changeModes(ctx context.Context, method string, hosts []string, more ...argument) (map[string]HostMode, error) {
	modes, err := c.maintain(ctx, method, hosts, more...)
	if err != nil {
		return nil, err
	}
	unknown := slices.DeleteFunc(sortedSet(hosts), func(host string) bool { return modes[host] != "" })
	if len(unknown) > 0 {
		return modes, notFoundf("%s: the scheduler knows no host %s", method, joinOr(unknown))
	}
	return modes, nil
}

func (c *Client) maintain(ctx context.Context, method string, hosts []string, more ...argument) (map[string]HostMode, error) {
	if len(hosts) == 0 {
		return map[string]HostMode{}, nil
	}
	args := append(arguments{structArg(1, &aurora.Hosts{HostNames: sortedSet(hosts)})}, more...)
	return fetch(ctx, c, method, args, func(r *aurora.Result_) (map[string]HostMode, bool) {
		for _, statuses := range [][]*aurora.HostStatus{
			orZero(r.MaintenanceStatusResult_).Statuses, orZero(r.StartMaintenanceResult_).Statuses,
			orZero(r.DrainHostsResult_).Statuses, orZero(r.EndMaintenanceResult_).Statuses,
		} {
			if statuses != nil {
				modes := make(map[string]HostMode, len(statuses))
				for _, s := range statuses {
					modes[s.Host] = HostMode(enumName(s.Mode))
				}
				return modes, true
			}
		}
		return nil, false
	})
}
