package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// fitCheck keeps work that no agent can hold out of the queues' lines, where it would preempt others and then keep their room.
//
// Offers are cheap to read, and usually prove that a task fits. A busy cluster's offers are small, so
// when they do not, a weighing adds what runs on each agent. That reads every task in the cluster, and so is rare.
type fitCheck struct {
	agents agents
	// obstacles has the answers of agents.obstacle since the agents last changed.
	obstacles map[string]string
	// unproven has, by WorkID, the shapes of the work that is not known to fit.
	unproven map[string][]shape

	// weighed is when the last weighing began, and pause how long after it the next is due.
	weighed time.Time
	pause   time.Duration
	// looked is when the last request for offers began, and busy is set while one is under way.
	looked        time.Time
	busy, failing bool
	// doubtSince is when admission began to wait for a first weighing, so that work is neither admitted blind nor overtaken.
	doubtSince time.Time
	// tidied is when old agents were last forgotten.
	tidied time.Time
}

const (
	longestWeighingPause = 5 * time.Minute
	// placesWithin is how long admitted work may have no task on an agent before its fit is checked again.
	placesWithin = 30 * time.Second
)

// checkFit notes whether the agents can hold a Framework that waits in line, or that has been admitted and has found no place.
func (e *Engine) checkFit(id string, d *driver, a *account, now time.Time) {
	l, f, q := e.ledger, &d.record.Framework, &a.status
	if c := &l.fit; now.Sub(c.tidied).Abs() > time.Minute {
		c.tidied = now
		if c.agents.forget(now) {
			c.obstacles, c.weighed = map[string]string{}, time.Time{}
		}
	}
	idle := share.Empty(a.placed) && f.Status.AttemptStatus.RunTime.IsZero()
	a.unplaced = idle && !share.Empty(q.Holds) && now.Sub(q.Since) > placesWithin && d.isUpToDate()
	var shapes []shape
	if !share.Fits(q.Wants, q.Holds) || a.unplaced {
		shapes = l.shapesOf(f)
	}
	e.judgeFit(id, shapes, now)
}

// judgeFit tells the queues of an obstacle. Where nothing can be known of the agents, there is none.
func (e *Engine) judgeFit(id string, shapes []shape, now time.Time) {
	l, obstacle := e.ledger, ""
	c, a := &l.fit, l.accounts[id]
	for i := 0; i < len(shapes) && obstacle == ""; i++ {
		obstacle = c.obstacle(shapes[i])
	}
	if obstacle == "" {
		delete(c.unproven, id)
	} else {
		c.unproven[id] = shapes
	}
	if c.failing || len(c.agents) == 0 || !c.isWeighed(now) {
		obstacle = ""
	}
	l.scheduler.SetObstacle(id, obstacle)
	if obstacle == "" || !a.unplaced {
		a.stuckSince = time.Time{}
		return
	}
	// It was admitted when less was known. It has run nothing, so it loses nothing by waiting in line again.
	// But an agent seems small while its offer is away, so the obstacle must outlast that.
	a.stuckSince = sooner(a.stuckSince, now)
	if d := e.driverOf(a.key, a.uid); d != nil && now.Sub(a.stuckSince) > longestDip+2*e.PollInterval && !a.status.Preempting {
		d.news.Preempted = "it gives back its share while it " + obstacle
		e.wakeAt(d, now)
	}
}

func (c *fitCheck) isWeighed(now time.Time) bool {
	return !c.weighed.IsZero() && now.Sub(c.weighed).Abs() < agentMemory
}

func (c *fitCheck) obstacle(s shape) string {
	key := fmt.Sprint(s)
	obstacle, known := c.obstacles[key]
	if !known {
		obstacle = c.agents.obstacle(s)
		c.obstacles[key] = obstacle
	}
	return obstacle
}

// measureAgents keeps looking at the agents while some work is not known to fit. It reports whether admission should wait for that.
func (e *Engine) measureAgents(now time.Time) (soon bool) {
	l := e.ledger
	c := &l.fit
	if len(c.unproven) == 0 {
		c.doubtSince, c.pause = time.Time{}, 0
		c.failing = c.failing && now.Sub(c.looked).Abs() < time.Minute // an old failure is no reason to admit blind
		return false
	}
	if !c.busy && now.Sub(c.looked).Abs() >= e.PollInterval {
		e.lookAtAgents(now, false)
	}
	if !c.busy {
		l.wake = sooner(l.wake, c.looked.Add(e.PollInterval))
	}
	if c.failing || c.isWeighed(now) {
		c.doubtSince = time.Time{}
		return false
	}
	c.doubtSince = sooner(c.doubtSince, now)
	if !c.busy {
		e.lookAtAgents(now, false)
	}
	return now.Sub(c.doubtSince) < slowAfter
}

// lookAtAgents reads the offers, and follows that with a weighing if one is needed and due.
func (e *Engine) lookAtAgents(now time.Time, weigh bool) {
	l := e.ledger
	c := &l.fit
	c.busy, c.looked = true, now
	e.Spawn(func() func() {
		offers, tasks, err := e.readAgents(weigh)
		return func() {
			if e.ledger != l {
				return
			}
			if err != nil && !c.failing && e.ctx.Err() == nil {
				e.Logger.Warn("the agents' sizes cannot be read, so work is admitted whether or not one can hold it", "error", err)
			}
			changed := c.failing != (err != nil) || weigh
			c.busy, c.failing = false, err != nil
			if weigh && err == nil {
				c.weighed, c.pause = now, min(max(2*c.pause, longestDip), longestWeighingPause)
			}
			if c.agents.see(offers, l.usedByAgent(tasks), e.Now()) {
				c.obstacles, changed = map[string]string{}, true
			}
			if changed {
				for _, id := range slices.Sorted(maps.Keys(c.unproven)) {
					e.judgeFit(id, c.unproven[id], e.Now())
				}
			}
			if !weigh && !c.failing && len(c.unproven) > 0 && (c.weighed.IsZero() || now.Sub(c.weighed).Abs() >= max(c.pause, longestDip)) {
				e.lookAtAgents(e.Now(), true)
			}
		}
	})
}

// readAgents returns the offers and, for a weighing, the tasks that had an agent both before and after they were read.
// Any other task may be among the offers too. It blocks on the scheduler.
func (e *Engine) readAgents(weigh bool) ([]realis.Offer, []realis.Task, error) {
	if !weigh {
		offers, err := e.Cluster.Offers(e.ctx)
		return offers, nil, err
	}
	placed := realis.Query{Role: realis.AllRoles, Statuses: realis.AssignedStatuses()}
	before, err := e.pollTasks(e.ctx, placed)
	if err != nil {
		return nil, nil, err
	}
	offers, err := e.Cluster.Offers(e.ctx)
	if err != nil {
		return nil, nil, err
	}
	earlier := make(map[string]bool, len(before.Tasks))
	for i := range before.Tasks {
		earlier[before.Tasks[i].ID] = true
	}
	tasks, err := e.Cluster.Tasks(e.ctx, placed)
	return offers, slices.DeleteFunc(tasks, func(t realis.Task) bool { return !earlier[t.ID] }), err
}

func (l *ledger) usedByAgent(tasks []realis.Task) map[string]spec.Share {
	used := map[string]spec.Share{}
	for i := range tasks {
		t := &tasks[i]
		each := shareOf(t.Config.Resources)
		each.Tasks = 1
		if t.Config.Tier == "revocable" {
			each.MilliCPU = 0 // which is somebody else's
		}
		used[t.AgentID] = share.Sum(used[t.AgentID], l.withExecutors(each))
	}
	return used
}

// isUpToDate reports whether the Record shows what Aurora has. One that was just loaded may be long behind.
func (d *driver) isUpToDate() bool {
	for _, w := range d.watches {
		if w.unread {
			return false
		}
	}
	return !d.suspect && d.readTrouble == ""
}
