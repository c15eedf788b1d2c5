package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// queueFile is one version of the queues: a root and two teams. Amounts are of CPU, and zero is none.
type queueFile struct {
	rootMax int64
	teams   [2]team
}

type team struct {
	guaranteed, max int64
	removed         bool
}

var teamPaths = [2]string{"root.red", "root.blue"}

const starvationDelay = 5 * second

func newQueueFile(d dice, byOffers bool) queueFile {
	size := pick(d, int64(6000), 8000, 12000)
	f := queueFile{rootMax: size}
	if byOffers {
		f.rootMax = 0
	}
	for i := range f.teams {
		f.teams[i] = team{guaranteed: pick(d, 0, 2000, size/2, size/2), max: pick(d, 0, 0, size-1000)}
	}
	return f
}

func (w *world) queueConfig() *queue.Config {
	quota := func(cpu int64) queue.Quota {
		if cpu == 0 {
			return nil
		}
		return queue.Quota{queue.MilliCPU: cpu}
	}
	f := w.files[len(w.files)-1]
	c := &queue.Config{DisablePreemption: w.comparable, Root: queue.Queue{
		Max: quota(f.rootMax), SubmitACL: "*",
		Properties: map[string]string{"aurora.roles": "*", "preemption.delay": "3s", "starvation.delay": starvationDelay.String()},
	}}
	if f.rootMax > 0 {
		c.Root.Max[queue.Memory], c.Root.Max[queue.Disk] = 1<<50, 1<<50
	}
	for i, t := range f.teams {
		if !t.removed {
			c.Root.Queues = append(c.Root.Queues, queue.Queue{
				Name: teamPaths[i][len("root."):], Guaranteed: queue.Resources{MilliCPU: t.guaranteed}, Max: quota(t.max),
			})
		}
	}
	if w.plant.queues != nil {
		w.plant.queues(c)
	}
	return c
}

// addQueues puts the plan's Frameworks into queues, with some small ones that come later and can pass them.
func (p *plan) addQueues(d dice) {
	p.queues, p.clusterCPU = new(newQueueFile(d, d.oneIn(2))), pick(d, int64(8000), 10000, 15000)
	large := len(p.workloads)
	for i := range 2 + d.IntN(5) {
		l := newWorkload(d, fmt.Sprint("f", large+i), p.comparable)
		l.arrives, l.roles[0].TaskNumber = d.span(0, p.storm-second), new(1+d.IntN(2))
		l.framework.Spec.TaskRoles = l.framework.Spec.TaskRoles[:1]
		p.workloads = append(p.workloads, l)
	}
	for _, l := range p.workloads {
		s := &l.framework.Spec
		s.Queue, l.ownRun = pick(d, teamPaths[0], teamPaths[0], teamPaths[1]), false
		if d.oneIn(30) {
			s.Queue = "root.missing"
		}
		if d.oneIn(8) {
			s.Priority = 1
		}
		for i := range l.roles {
			l.roles[i].Task.Resources.CPU = pick(d, spec.Cores(0.5), 1, 1, 2)
		}
		copy(s.TaskRoles, l.roles)
	}
	switch scene := d.IntN(8); {
	case scene < 2:
		p.besiege(d)
	case scene < 5:
		p.lend(d)
	case scene == 5 && !p.comparable:
		p.entangle()
	}
	if !p.comparable {
		for _, f := range []fault{queuesReloaded, userScales} {
			if d.oneIn(2) {
				p.rates[f] = 2 * faults[f].chance
			}
		}
	}
	if d.oneIn(2) {
		p.rates[offersDip] = faults[offersDip].chance
	}
	if d.oneIn(12) {
		p.oversize(d)
	}
}

// besiege leaves one large gang among a stream of small work, with no fault to excuse its wait.
func (p *plan) besiege(d dice) {
	p.rates, p.queues.teams[0].guaranteed = [faultCount]float64{}, 0
	for i, l := range p.workloads {
		s := &l.framework.Spec
		s.Queue, s.Priority, s.TaskRoles = teamPaths[0], 0, s.TaskRoles[:1]
		l.arrives, l.roles[0].TaskNumber, l.roles[0].Task.Resources.CPU = time.Duration(i)*d.span(second, 3*second), new(2), 1
		if i == 2 {
			l.arrives, l.roles[0].TaskNumber = 3*second, new(5)
		}
		p.storm = max(p.storm, l.arrives+second) // its end is when users start what they have only created
		copy(s.TaskRoles, l.roles)
	}
}

// lend has one team fill the cluster with long tasks, and the other come later for its guarantee.
func (p *plan) lend(d dice) {
	if p.slowTasks = true; d.oneIn(2) {
		p.rates = [faultCount]float64{}
	}
	p.queues.teams = [2]team{{guaranteed: pick(d, int64(0), 2000)}, {guaranteed: 4000}}
	p.queues.rootMax, p.clusterCPU = min(p.queues.rootMax, 6000), 8000
	for i, l := range p.workloads {
		s := &l.framework.Spec
		s.Queue, s.TaskRoles, l.arrives = teamPaths[0], s.TaskRoles[:1], d.span(0, 3*second)
		l.roles[0].TaskNumber, l.roles[0].Task.Resources.CPU = new(2+d.IntN(3)), 1
		if i%3 == 2 {
			s.Queue, l.arrives = teamPaths[1], d.span(4*second, 15*second)
		}
		copy(s.TaskRoles, l.roles)
	}
}

// entangle has two Frameworks grow, each with tasks that wait for the growth and hold what the other needs for its own.
func (p *plan) entangle() {
	p.queues.teams, p.queues.rootMax, p.clusterCPU = [2]team{}, min(p.queues.rootMax, 1)*8000, 10000
	for _, l := range p.workloads[:2] {
		a, b := &l.roles[0], &l.roles[1]
		a.TaskNumber, a.Task.Resources.CPU, b.TaskNumber, b.Task.Resources.CPU = new(1), 1, new(3), 1
		a.Task.RetryPolicy, a.FrameworkAttemptCompletionPolicy = spec.RetryPolicy{}, spec.CompletionPolicy{}
		b.DependsOn = []spec.Dependency{{Role: a.Name, State: spec.DependencySucceeded}}
		l.framework.Spec.TaskRoles, l.arrives, l.growsTo = slices.Clone(l.roles[:2]), 0, 4
	}
}

func (w *world) byOffers() bool { return w.queues != nil && w.queues.rootMax == 0 }

// reloadQueues changes the file, which may drop a queue or bring it back.
func (w *world) reloadQueues() {
	f := newQueueFile(w.rng, w.byOffers())
	f.teams[1].removed = w.rng.oneIn(4)
	w.logf("the queues become %+v", f)
	w.files, w.reloadedAt = append(w.files, f), w.now
	w.ledgerChanged()
	for _, p := range slices.Clone(w.processes) {
		if p.server {
			p.turn(func() { p.engine.SetQueues(w.queueConfig()) })
		}
	}
}

// growCluster makes room for the largest Framework, which would otherwise rightly wait for ever.
func (w *world) growCluster() {
	if w.agentCPU > 0 {
		w.agentCPU = 0
		w.trouble(0)
	}
	for _, r := range w.runs {
		var cpu int64
		for _, role := range r.stored.Framework.Spec.TaskRoles {
			cpu += int64(role.Tasks()) * (r.cpuOf(role.Name) + executorCPU)
		}
		if w.byOffers() && !r.over && cpu > w.clusterCPU {
			w.clusterCPU = cpu
			w.trouble(0)
		}
	}
}

// untroubled reports whether every controller must be up to date with every Framework.
func (w *world) untroubled() bool { return w.calmSince().Before(w.now) }

func (w *world) calmSince() time.Time { return later(w.troubledUntil, w.ailingUntil) }
