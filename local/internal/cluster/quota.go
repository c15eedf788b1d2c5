package cluster

import (
	"fmt"
	"maps"
	"strings"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// usage is a role's consumption by class. Only prodShared needs quota.
type usage [4]Resources

const (
	prodShared = iota
	prodDedicated
	nonProdShared
	nonProdDedicated
)

func class(config *aurora.TaskConfig) int {
	class := prodShared
	if !config.GetProduction() {
		class = nonProdShared
	}
	if dedicatedConstraint(config) != nil {
		class++
	}
	return class
}

// charge is what one task consumes. Tasks are counted by it, and not summed as
// they come and go, because an absurd amount would leave a rounding error behind.
type charge struct {
	class  int
	amount Resources
}

func chargeOf(config *aurora.TaskConfig) charge {
	return charge{class(config), Total(config.Resources)}
}

type charges map[charge]int32

func (cs charges) drop(t *task) {
	k := chargeOf(t.config())
	if cs[k]--; cs[k] == 0 {
		delete(cs, k)
	}
}

func (u *usage) add(config *aurora.TaskConfig, n int32) {
	u[class(config)] = u[class(config)].Plus(n, Total(config.Resources))
}

// addLarger adds, of each kind, whichever is more.
func (u *usage) addLarger(a, b usage) {
	for i := range u {
		u[i] = u[i].Plus(1, a[i].atLeast(b[i]))
	}
}

func (cs configs) usage() (u usage) {
	for _, config := range cs {
		u.add(config, 1)
	}
	return u
}

// consumption charges an update the larger of its two ends, and a cron job the
// larger of its template and its run. proposed, if any, counts as started.
func (c *Cluster) consumption(r *role, proposed *update) (total usage) {
	ordinary := maps.Clone(r.charged) // the tasks that neither covers
	updates := map[aurora.JobKey]*update{}
	for key, u := range r.updating {
		updates[key] = u
	}
	if proposed != nil {
		updates[proposed.job()] = proposed
	}
	for key, u := range updates {
		for instance, t := range c.active(key) {
			if r.crons[key] == nil && u.covers(instance) {
				ordinary.drop(t)
			}
		}
		total.addLarger(u.before.usage(), u.after.usage())
	}
	for key, cron := range r.crons {
		var template usage
		template.add(cron.config.TaskConfig, cron.config.InstanceCount)
		total.addLarger(template, c.currentConfigs(key).usage())
		for _, t := range c.active(key) {
			ordinary.drop(t)
		}
	}
	for k, n := range ordinary {
		total[k.class] = total[k.class].Plus(n, k.amount)
	}
	return total
}

func (c *Cluster) refuseAddition(config *aurora.TaskConfig, n int32) *aurora.Response {
	if class(config) != prodShared {
		return nil
	}
	r := c.role(config.Job.Role)
	return r.refuseOverQuota(c.consumption(r, nil)[prodShared].Plus(n, Total(config.Resources)))
}

func (r *role) refuseOverQuota(need Resources) *aurora.Response {
	var over []string
	for kind, about := range kinds[:DiskMB+1] {
		if excess := need[kind] - r.quota[kind]; excess > 0 {
			if kind == MilliCPUs {
				excess /= 1000
			}
			over = append(over, fmt.Sprintf("%s quota exceeded by %.2f %s", about.name, excess, about.unit))
		}
	}
	if over == nil {
		return nil
	}
	return invalid("Insufficient resource quota: %s", strings.Join(over, "; "))
}

// GetQuota answers with a role's quota and consumption.
func (c *Cluster) GetQuota(roleName string) *aurora.Response {
	if strings.TrimSpace(roleName) == "" {
		return blankArgument()
	}
	r := c.role(roleName)
	used := c.consumption(r, nil)
	return ok(&aurora.Result_{GetQuotaResult_: &aurora.GetQuotaResult_{
		Quota:                       r.quota.aggregate(),
		ProdSharedConsumption:       used[prodShared].aggregate(),
		ProdDedicatedConsumption:    used[prodDedicated].aggregate(),
		NonProdSharedConsumption:    used[nonProdShared].aggregate(),
		NonProdDedicatedConsumption: used[nonProdDedicated].aggregate(),
	}})
}

func (r Resources) aggregate() *aurora.ResourceAggregate {
	whole := func(amount float64) *int64 {
		if amount >= 1<<63 {
			return new(int64(1<<63 - 1))
		}
		return new(int64(amount))
	}
	return &aurora.ResourceAggregate{Resources: []*aurora.Resource{
		{NumCpus: new(r[MilliCPUs] / 1000)}, {RamMb: whole(r[RAMMB])}, {DiskMb: whole(r[DiskMB])},
	}}
}

// SetQuota sets a role's quota of CPU, RAM and disk.
func (c *Cluster) SetQuota(roleName string, quota *aurora.ResourceAggregate) *aurora.Response {
	switch {
	case strings.TrimSpace(roleName) == "":
		return blankArgument()
	case quota == nil:
		return thrown()
	case len(quota.Resources) > 3:
		return failure("Too many resource values in quota.")
	}
	var given [len(kinds)]bool
	for _, r := range quota.Resources {
		kind, _ := measure(r)
		given[kind] = true
	}
	if !given[MilliCPUs] || !given[RAMMB] || !given[DiskMB] {
		return failure("Quota resources must be exactly: [CPUS, RAM_MB, DISK_MB]")
	}
	proposed := role{quota: Total(quota.Resources)}
	if !proposed.quota.covers(&Resources{}) {
		return invalid("Negative values in: the quota of %s", roleName)
	}
	if used := c.consumption(c.role(roleName), nil)[prodShared]; proposed.refuseOverQuota(used) != nil {
		return invalid("Quota: the new quota of %s is less than its current prod reservation of %g CPUs, %.0f MB of RAM and %.0f MB of disk",
			roleName, used[MilliCPUs]/1000, used[RAMMB], used[DiskMB])
	}
	c.ensureRole(roleName).quota = proposed.quota
	return ok(nil)
}
