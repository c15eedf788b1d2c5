package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// fitCheck keeps work that no agent can hold out of the queues' lines, where it would preempt others and then keep their room.
//
// Offers are cheap to read, and usually prove that a task fits. But a busy cluster's offers are small. So when they
// prove nothing, a full look adds what runs on each agent. That reads every task in the cluster, and so is rare.
type fitCheck struct {
	agents agents
	// obstacles remembers the answers of agents.obstacle since the agents last changed.
	obstacles map[string]string
	// unproven has, by WorkID, the shapes of the work that is not known to fit.
	unproven map[string][]shape

	// lastLook is when the last look of either kind began, and busy is set while one is under way.
	lastLook      time.Time
	busy, failing bool
	// lastFullLook is when the last full look began, and pause is how long after it the next one is due.
	lastFullLook time.Time
	pause        time.Duration
	// waitingSince is when admission began to wait for a first full look, so that work is neither admitted blind nor overtaken.
	waitingSince time.Time
	// tidied is when old agents were last forgotten.
	tidied time.Time
}

const (
	longestPause = 5 * time.Minute
	// placesWithin is how long admitted work may have no task on an agent before its fit is checked again.
	placesWithin = 30 * time.Second
)

// checkFit notes whether the agents can hold a Framework that waits in line, or that has been admitted and has found no place.
func (a *Admitter) checkFit(acct *account, f *spec.Framework, upToDate bool, now time.Time) {
	c, q := &a.fit, &acct.status
	if now.Sub(c.tidied).Abs() > time.Minute {
		c.tidied = now
		if c.agents.forget(now) {
			c.obstacles, c.lastFullLook = map[string]string{}, time.Time{}
		}
	}
	hasRunNothing := share.Empty(acct.placed) && f.Status.AttemptStatus.RunTime.IsZero()
	acct.unplaced = upToDate && hasRunNothing && !share.Empty(q.Holds) && now.Sub(q.Since) > placesWithin
	var shapes []shape
	if !share.Fits(q.Wants, q.Holds) || acct.unplaced {
		shapes = a.shapesOf(f)
	}
	a.judgeFit(acct, shapes, now)
}

// judgeFit tells the queues whether an obstacle keeps some shapes from running. Where nothing can be known of the agents, none does.
func (a *Admitter) judgeFit(acct *account, shapes []shape, now time.Time) {
	c := &a.fit
	obstacle := c.firstObstacle(shapes)
	if obstacle == "" {
		delete(c.unproven, acct.id)
	} else {
		c.unproven[acct.id] = shapes
	}
	if c.failing || len(c.agents) == 0 || !c.hasFullLook(now) {
		obstacle = ""
	}
	a.queues.SetObstacle(acct.id, obstacle)
	if obstacle == "" || !acct.unplaced {
		acct.stuckSince = time.Time{}
		return
	}
	// It was admitted when less was known. It has run nothing, so it loses nothing by waiting in line again.
	// But an agent seems small while its offer is away, so the obstacle must outlast that.
	acct.stuckSince = async.Sooner(acct.stuckSince, now)
	if now.Sub(acct.stuckSince) > a.dip() && !acct.status.Preempting {
		acct.news.Preempted = "it gives back its share while it " + obstacle
		a.tell(acct)
	}
}

// hasFullLook reports whether a full look has been made lately.
func (c *fitCheck) hasFullLook(now time.Time) bool {
	return !c.lastFullLook.IsZero() && now.Sub(c.lastFullLook).Abs() < agentMemory
}

func (c *fitCheck) firstObstacle(shapes []shape) (obstacle string) {
	for i := 0; i < len(shapes) && obstacle == ""; i++ {
		obstacle = c.obstacle(shapes[i])
	}
	return obstacle
}

// Survey says what an Admitter that looked at the agents now would have Frameworks wait for. However many it is
// asked about, it reads the offers once, and makes one full look if they seem to leave no room for one of them.
type Survey struct {
	admitter *Admitter
	// looks counts those that have been made, and err is why the last one failed.
	looks int
	err   error
}

// NewSurvey returns a Survey whose requests end when ctx does.
func NewSurvey(ctx context.Context, cluster Cluster, queues *queue.Config) (*Survey, error) {
	a, err := New(ctx, Config{Cluster: cluster}, queues)
	return &Survey{admitter: a}, err
}

// Obstacle returns "" if there is none, or if the agents cannot be asked, since the queues then admit the work too. It blocks on the scheduler.
func (s *Survey) Obstacle(f *spec.Framework) string {
	a := s.admitter
	shapes := a.shapesOf(f)
	for s.err == nil && (s.looks == 0 || s.looks == 1 && a.fit.firstObstacle(shapes) != "") {
		offers, tasks, err := a.readAgents(s.looks > 0)
		s.looks, s.err = s.looks+1, err
		a.fit.agents.see(offers, a.usedByAgent(tasks), time.Time{})
		clear(a.fit.obstacles)
	}
	if s.err != nil || len(a.fit.agents) == 0 {
		return ""
	}
	return a.fit.firstObstacle(shapes)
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

// measureAgents keeps looking at the agents while some work is not known to fit.
// It reports whether admission should wait for that, and when the next look is due.
func (a *Admitter) measureAgents(now time.Time) (wait bool, next time.Time) {
	c := &a.fit
	if len(c.unproven) == 0 {
		c.waitingSince, c.pause = time.Time{}, 0
		c.failing = c.failing && now.Sub(c.lastLook).Abs() < time.Minute // an old failure is no reason to admit blind
		return false, time.Time{}
	}
	isUninformed := !c.failing && !c.hasFullLook(now)
	if !c.busy && (isUninformed || now.Sub(c.lastLook).Abs() >= a.PollInterval) {
		a.lookAtAgents(now, false)
	}
	if !c.busy {
		next = c.lastLook.Add(a.PollInterval)
	}
	if !isUninformed {
		c.waitingSince = time.Time{}
		return false, next
	}
	c.waitingSince = async.Sooner(c.waitingSince, now)
	return now.Sub(c.waitingSince) < async.SlowAfter, next
}

// lookAtAgents reads the offers, and for a full look the tasks too.
func (a *Admitter) lookAtAgents(now time.Time, full bool) {
	a.fit.busy, a.fit.lastLook = true, now
	a.Spawn(func() func() {
		offers, tasks, err := a.readAgents(full)
		return func() {
			if !a.closed {
				a.finishLook(full, offers, tasks, err)
			}
		}
	})
}

// finishLook judges the unproven work again, and goes on to a full look if one is needed and due.
func (a *Admitter) finishLook(full bool, offers []realis.Offer, tasks []realis.Task, err error) {
	c, now, failed := &a.fit, a.Now(), err != nil
	if failed && !c.failing && a.ctx.Err() == nil {
		a.Logger.WarnContext(a.ctx, "the agents' sizes cannot be read, so work is admitted whether or not one can hold it", "error", err)
	}
	hasNews := full || c.failing != failed
	c.busy, c.failing = false, failed
	if full && !failed {
		c.lastFullLook = c.lastLook
		c.pause = min(max(2*c.pause, longestDip), longestPause)
	}
	if c.agents.see(offers, a.usedByAgent(tasks), now) {
		c.obstacles = map[string]string{}
		hasNews = true
	}
	if hasNews {
		for _, id := range slices.Sorted(maps.Keys(c.unproven)) {
			a.judgeFit(a.accounts[id], c.unproven[id], now)
		}
	}
	isDue := c.lastFullLook.IsZero() || c.lastLook.Sub(c.lastFullLook).Abs() >= max(c.pause, longestDip)
	if !full && !failed && len(c.unproven) > 0 && isDue {
		a.lookAtAgents(now, true)
	}
}

// readAgents returns the offers and, for a full look, the tasks that had an agent both before and after the offers were read.
// The room of any other task may be among the offers too. It blocks on the scheduler.
func (a *Admitter) readAgents(full bool) ([]realis.Offer, []realis.Task, error) {
	if !full {
		offers, err := a.Cluster.Offers(a.ctx)
		return offers, nil, err
	}
	placed := realis.Query{Role: realis.AllRoles, Statuses: realis.AssignedStatuses()}
	before, err := a.Cluster.PollTasks(a.ctx, placed)
	if err != nil {
		return nil, nil, err
	}
	offers, err := a.Cluster.Offers(a.ctx)
	if err != nil {
		return nil, nil, err
	}
	earlier := make(map[string]bool, len(before.Tasks))
	for i := range before.Tasks {
		earlier[before.Tasks[i].ID] = true
	}
	tasks, err := a.Cluster.Tasks(a.ctx, placed)
	return offers, slices.DeleteFunc(tasks, func(t realis.Task) bool { return !earlier[t.ID] }), err
}

func (a *Admitter) usedByAgent(tasks []realis.Task) map[string]spec.Share {
	used := map[string]spec.Share{}
	for i := range tasks {
		t := &tasks[i]
		each := shareOf(t.Config.Resources)
		each.Tasks = 1
		if t.Config.Tier == "revocable" {
			each.MilliCPU = 0 // it is borrowed from another task, which is counted
		}
		used[t.AgentID] = share.Sum(used[t.AgentID], a.withExecutors(each))
	}
	return used
}
