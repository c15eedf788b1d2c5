package auroracmd

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/jobfile"
)

var quotaCommands = []command{
	{use: "get ROLE...", short: "Show each role's quota and what it uses", run: showQuotas},
	{use: "set ROLE", short: "Change the amounts that are given, and keep the others", flags: "quota", run: setQuota},
}

var clusterCommands = []command{
	{use: "leader", short: "Print the leading scheduler's address", run: func(c *call) error {
		leader, err := c.Leader(c.ctx)
		return c.done(err, "%s", leader)
	}},
	{use: "schedulers", short: "List the schedulers that ZooKeeper knows, the leader first", accept: zooKeeperOnly, run: func(c *call) error {
		return c.printNames(c.Schedulers(c.ctx))
	}},
	{use: "mesos-leader", short: "Print the leading Mesos master's address", flags: "zk-path", accept: zooKeeperOnly, run: func(c *call) error {
		masters, err := c.MesosMasters(c.ctx, c.zkPath)
		if err != nil {
			return err
		}
		return c.done(nil, "%s", masters[0])
	}},
	{use: "mesos-masters", short: "List the Mesos masters, the leader first", flags: "zk-path", accept: zooKeeperOnly, run: func(c *call) error {
		return c.printNames(c.MesosMasters(c.ctx, c.zkPath))
	}},
	{use: "capacity", short: "Show what is free, on each agent and in all", run: showCapacity},
	{use: "fit TASK-FILE", short: "Estimate how many tasks of a job file fit in what is free", accept: acceptFit, run: showFit},
}

var adminCommands = []command{
	{use: "snapshot", short: "Have the scheduler compact its log", run: func(c *call) error {
		return c.done(c.Snapshot(c.ctx), "The scheduler has written a snapshot.")
	}},
	{use: "backup", short: "Have the leader write a backup to its disk", run: func(c *call) error {
		return c.done(c.Backup(c.ctx), "The leader has written a backup.")
	}},
	{use: "backups", short: "List the leader's backups", run: func(c *call) error { return c.printNames(c.Backups(c.ctx)) }},
	{use: "reconcile-explicit", short: "Ask Mesos about each task that the scheduler takes to be active", flags: "reconcile-batch", run: func(c *call) error {
		return c.done(c.ReconcileExplicit(c.ctx, c.batchSize), "The reconciliation has begun.")
	}},
	{use: "reconcile-implicit", short: "Ask Mesos for every task that it knows", run: func(c *call) error {
		return c.done(c.ReconcileImplicit(c.ctx), "The reconciliation has begun.")
	}},
}

var recoveryCommands = []command{
	{use: "stage BACKUP", short: "Load a backup beside the live state", run: func(c *call) error {
		return c.done(c.StageRecovery(c.ctx, c.words[0]), "Staged %s.", c.words[0])
	}},
	{use: "tasks [SCOPE]", short: "List the staged tasks", flags: "status host", run: func(c *call) error {
		return c.printTasks(c.tasks(c.RecoveryTasks))
	}},
	{use: "delete TASK-ID...", short: "Take tasks out of what is staged", run: func(c *call) error {
		return c.done(c.DeleteRecoveryTasks(c.ctx, realis.Query{TaskIDs: c.words}), "What is staged now has none of those tasks.")
	}},
	{use: "commit", short: "Replace the cluster's whole state with what is staged", flags: "yes", accept: needsYes, run: func(c *call) error {
		return c.done(c.CommitRecovery(c.ctx), "Committed. The scheduler now exits, and must be started again.")
	}},
	{use: "unload", short: "Discard what is staged", run: func(c *call) error {
		return c.done(c.UnloadRecovery(c.ctx), "Nothing is staged now.")
	}},
}

func zooKeeperOnly(c *call) error {
	c.connection.ZooKeeperOnly = true
	return nil
}

func (c *call) printNames(names []string, err error) error {
	return printList(c, names, err, "", func(name string) []string { return []string{name} })
}

// amounts ends a row with resources. Mesos counts CPU in thousandths.
func amounts(r realis.Resources, first ...any) []string {
	return row(append(first, strconv.FormatFloat(math.Round(r.CPU*1000)/1000, 'f', -1, 64), r.RAMMB, r.DiskMB, r.GPU)...)
}

func showQuotas(c *call) error {
	quotas := map[string]realis.Quota{}
	rows := [][]string{strings.Fields("ROLE WHAT CPU RAM-MB DISK-MB GPU")}
	for _, role := range c.words {
		q, err := c.Quota(c.ctx, role)
		if err != nil {
			return err
		}
		quotas[role] = q
		rows = append(rows, amounts(q.Limit, role, "quota"),
			amounts(q.ProductionShared, role, "production"), amounts(q.ProductionDedicated, role, "production-dedicated"),
			amounts(q.NonProductionShared, role, "other"), amounts(q.NonProductionDedicated, role, "other-dedicated"))
	}
	return c.print(quotas, rows...)
}

func setQuota(c *call) error {
	if !slices.ContainsFunc([]string{"cpu", "ram", "disk"}, c.cmd.Flags().Changed) {
		return usagef("give at least one of --cpu, --ram and --disk")
	}
	present, err := c.Quota(c.ctx, c.words[0])
	if err != nil {
		return err
	}
	limit := realis.Resources{
		CPU:    newAmount(c, "cpu", present.Limit.CPU, c.resources.CPU),
		RAMMB:  newAmount(c, "ram", present.Limit.RAMMB, c.resources.RAMMB),
		DiskMB: newAmount(c, "disk", present.Limit.DiskMB, c.resources.DiskMB),
	}
	if err := c.SetQuota(c.ctx, c.words[0], limit); err != nil {
		return err
	}
	return c.print(limit, strings.Fields("ROLE CPU RAM-MB DISK-MB GPU"), amounts(limit, c.words[0]))
}

func newAmount[N int64 | float64](c *call, flag string, present, given N) N {
	if c.add || !c.cmd.Flags().Changed(flag) {
		return present + given
	}
	return given
}

func showCapacity(c *call) error {
	offers, err := c.Offers(c.ctx)
	if err != nil {
		return err
	}
	rows := [][]string{strings.Fields("HOST DEDICATED CPU RAM-MB DISK-MB GPU")}
	for _, o := range offers {
		rows = append(rows, amounts(o.Resources, o.Host, strings.Join(o.Attributes["dedicated"], ",")))
	}
	free := realis.FreeCapacity(offers)
	for _, group := range slices.Sorted(maps.Keys(free)) {
		rows = append(rows, amounts(free[group], "(all)", group))
	}
	return c.print(struct {
		Free   map[string]realis.Resources `json:"free"`
		Offers []realis.Offer              `json:"offers"`
	}{free, append([]realis.Offer{}, offers...)}, rows...)
}

func acceptFit(c *call) (err error) {
	c.file.Job.Task, err = readFile(c, c.words[0], jobfile.ReadTask)
	return err
}

func showFit(c *call) error {
	offers, err := c.Offers(c.ctx)
	if err != nil {
		return err
	}
	n, err := realis.TasksThatFit(c.file.Job.Task, offers)
	if err != nil {
		return err
	}
	return c.print(map[string]int{"tasks": n}, row(n))
}
