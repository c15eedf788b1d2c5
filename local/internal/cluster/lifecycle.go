package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/realis/aurora"
)

var schedulerName = new("local")

// Report applies a status as if Mesos had sent it, and says whether the task
// took it. An empty message is none.
func (c *Cluster) Report(taskID string, to aurora.ScheduleStatus, message string) bool {
	t := c.tasks[taskID]
	if t == nil || to == assigned && t.agent == nil {
		return false // only placement can give a task an agent
	}
	if message == "" {
		return c.change(t, to, nil)
	}
	return c.change(t, to, new(strings.ToValidUTF8(message, "\uFFFD")))
}

// BackdateFinish moves the end of a FINISHED task back to a time, and with it any event that would then come later.
func (c *Cluster) BackdateFinish(taskID string, at time.Time) {
	t := c.tasks[taskID]
	if t == nil || t.Status != finished {
		return
	}
	next := *t.ScheduledTask
	next.TaskEvents = nil
	for _, event := range t.TaskEvents {
		moved := *event
		moved.Timestamp = min(moved.Timestamp, at.UnixMilli())
		next.TaskEvents = append(next.TaskEvents, &moved)
	}
	t.ScheduledTask = &next
}

// Status returns the status of a task, if it exists.
func (c *Cluster) Status(taskID string) (aurora.ScheduleStatus, bool) {
	if t := c.tasks[taskID]; t != nil {
		return t.Status, true
	}
	return 0, false
}

// Host returns where a task is, or "" if it does not exist, has not been placed or has ended.
func (c *Cluster) Host(taskID string) string {
	if t := c.tasks[taskID]; t != nil && !isTerminal(t.Status) {
		return t.AssignedTask.GetSlaveHost()
	}
	return ""
}

// newTask stores a task in INIT. The instance must have no active task.
func (c *Cluster) newTask(config *aurora.TaskConfig, instance int32) *task {
	k := config.Job
	id := strings.ReplaceAll(k.Role+"-"+k.Environment+"-"+k.Name, ".", "-") + "-" + strconv.Itoa(int(instance)) + "-" + uuid.NewString()
	return c.store(&aurora.ScheduledTask{
		Status:       initial,
		AssignedTask: &aurora.AssignedTask{TaskId: id, InstanceId: instance, Task: config},
	})
}

// insert adds pending tasks for count instances from first, unless one is taken.
func (c *Cluster) insert(config *aurora.TaskConfig, first, count int32) bool {
	active := c.active(*config.Job)
	for i := range count {
		if active[first+i] != nil {
			return false
		}
	}
	for i := range count {
		c.change(c.newTask(config, first+i), pending, nil)
	}
	return true
}

// change moves a task to a status, if Aurora would, with all that follows from it.
func (c *Cluster) change(t *task, to status, message *string) bool {
	from := t.Status
	if t.deleted || !mayBecome(from, to) {
		return false
	}
	if to == killing && t.agent == nil {
		c.remove(t)
		return true
	}
	var charge, replace bool
	if isTerminal(to) {
		charge, replace = ending(t, from, to)
	}
	if from == pending {
		c.dequeue(t)
	}
	c.record(t, to, message, charge)
	c.notifyUpdate(t)

	switch {
	case to == pending:
		c.enqueue(t)
	case to == partitioned && isStopping(from), from == partitioned && isStopping(to):
		c.change(t, lost, new("Action performed on partitioned task, marking as LOST."))
	case to == partitioned:
		if policy := t.config().PartitionPolicy; policy == nil {
			c.loseAfter(t, 0, "Task partitioned for too long.")
		} else if policy.Reschedule {
			c.loseAfter(t, seconds(policy.GetDelaySecs()), "Task partitioned for too long.")
		}
	case to == assigned || isStopping(to):
		c.loseAfter(t, c.settings.TransientTimeout, "Task timed out")
		if to != assigned {
			c.world.Kill(t.id())
		}
	case isTerminal(to):
		c.end(t, replace)
	}
	return true
}

// record stores a task's new status and the event that tells of it.
func (c *Cluster) record(t *task, to status, message *string, charge bool) {
	next := *t.ScheduledTask
	next.Status = to
	if charge {
		next.FailureCount++
	}
	if to == partitioned {
		next.TimesPartitioned++
		// Repeated partitions fold into one, which bounds the events of a task.
		if e, n := next.TaskEvents, len(next.TaskEvents); n >= 3 && e[n-2].Status == partitioned && e[n-3].Status == e[n-1].Status {
			next.TaskEvents = slices.Clone(e[:n-2])
		}
	}
	next.TaskEvents = append(next.TaskEvents, &aurora.TaskEvent{
		Timestamp: c.nowMs(), Status: to, Message: message, Scheduler: schedulerName,
	})
	c.disarm(&t.deadline)
	t.unindex()
	t.ScheduledTask = &next
	t.index()
	if c.settings.OnChange != nil {
		c.settings.OnChange()
	}
}

func (c *Cluster) loseAfter(t *task, d time.Duration, message string) {
	c.arm(&t.deadline, d, func() { c.change(t, lost, new(message)) })
}

func (c *Cluster) end(t *task, replace bool) {
	c.retire(t)
	t.job.ended = append(t.job.ended, t)
	c.arm(&t.deadline, max(c.settings.HistoryMinAge, c.settings.HistoryMaxAge), func() { c.remove(t) })
	if replace {
		c.replace(t)
	}
	c.pruneHistory(t.job)
}

func (c *Cluster) replace(old *task) {
	t := c.newTask(old.config(), old.instance())
	t.FailureCount, t.AncestorId = old.FailureCount, new(old.id())
	penalty := c.flappingPenalty(old)
	if penalty == 0 {
		c.change(t, pending, new("Rescheduled"))
		return
	}
	c.change(t, throttled, new(fmt.Sprintf("Rescheduled, penalized for %d ms for flapping", penalty.Milliseconds())))
	c.arm(&t.deadline, penalty, func() { c.change(t, pending, nil) })
}

// flappingPenalty grows with each flapping ancestor in a row. Like Aurora it
// does not look at t itself, so a first replacement is never throttled.
func (c *Cluster) flappingPenalty(t *task) time.Duration {
	var penalty time.Duration
	for penalty < c.settings.MaxFlapDelay {
		if t = c.tasks[t.GetAncestorId()]; t == nil || !c.flapped(t) {
			break
		}
		half := max(penalty, c.settings.InitialFlapDelay)
		penalty = min(c.settings.MaxFlapDelay, half+rand.N(half))
	}
	return penalty
}

func (c *Cluster) flapped(t *task) bool {
	lastActive := t.TaskEvents[len(t.TaskEvents)-2]
	return !t.was(restarting, killing, draining) &&
		t.lastEvent().Timestamp-lastActive.Timestamp < c.settings.FlapThreshold.Milliseconds()
}
