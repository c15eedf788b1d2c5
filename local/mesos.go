package local

import (
	"github.com/substorm-dev/substorm/internal/agentsize"
	"github.com/substorm-dev/substorm/local/internal/cluster"
	"github.com/substorm-dev/substorm/local/internal/executor"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// agents run the tasks that the cluster places. The scheduler's lock is held for every call.
type agents interface {
	Ports(agent string, n int) ([]int32, bool)
	Launch(*aurora.AssignedTask)
	Kill(taskID string)
	Release(*aurora.AssignedTask)
}

// mesos is the cluster's world: the agents, behind the faults that a test has asked for.
type mesos struct {
	agents
	*Scheduler

	launchDrops, killHolds, offerHolds int
	unlaunched                         map[string]bool
	heldKills                          []string
	// unheard has the latest state of each task that is cut off, and shuttingDown those whose agent is ending.
	unheard      map[string]aurora.ScheduleStatus
	shuttingDown map[string]bool
}

func (m *mesos) Launch(t *aurora.AssignedTask) {
	if m.launchDrops > 0 {
		m.unlaunched[t.TaskId] = true
		return
	}
	m.agents.Launch(t)
}

func (m *mesos) Kill(taskID string) {
	switch {
	case m.killHolds > 0:
		m.heldKills = append(m.heldKills, taskID)
	case m.unlaunched[taskID]:
		m.answer(taskID, aurora.ScheduleStatus_KILLED, killedMessage)
	default:
		m.agents.Kill(taskID)
	}
}

func (m *mesos) Release(t *aurora.AssignedTask) {
	delete(m.unlaunched, t.TaskId)
	delete(m.unheard, t.TaskId)
	if m.shuttingDown[t.TaskId] {
		delete(m.shuttingDown, t.TaskId)
		m.shutDownTask(t)
		return
	}
	m.agents.Release(t)
}

// These are Thermos's words.
const (
	startingMessage = "Initializing sandbox."
	killedMessage   = "Instructed to kill task."
)

// answer has a status arrive for a task once the cluster has finished what it is doing.
func (s *Scheduler) answer(taskID string, status aurora.ScheduleStatus, message string) {
	s.cluster.After(s.config.Timing.SimulatedDelay, func() { s.mesos.report(taskID, status, message) })
}

// simulatedAgents run nothing, and obey at once.
type simulatedAgents struct {
	*Scheduler
	portPool
}

func (a simulatedAgents) Launch(t *aurora.AssignedTask) {
	a.answer(t.TaskId, aurora.ScheduleStatus_STARTING, startingMessage)
	a.answer(t.TaskId, aurora.ScheduleStatus_RUNNING, "")
}

func (a simulatedAgents) Kill(taskID string) {
	a.answer(taskID, aurora.ScheduleStatus_KILLED, killedMessage)
}

func (a simulatedAgents) Release(t *aurora.AssignedTask) { a.giveBack(t) }

// processAgents run every task under the executor.
type processAgents struct {
	*Scheduler
	portPool
}

var executorStatuses = map[executor.State]aurora.ScheduleStatus{
	executor.Starting: aurora.ScheduleStatus_STARTING,
	executor.Running:  aurora.ScheduleStatus_RUNNING,
	executor.Finished: aurora.ScheduleStatus_FINISHED,
	executor.Failed:   aurora.ScheduleStatus_FAILED,
	executor.Killed:   aurora.ScheduleStatus_KILLED,
	executor.Lost:     aurora.ScheduleStatus_LOST,
}

func (a processAgents) Launch(t *aurora.AssignedTask) {
	config := t.Task
	bytes := func(megabytes float64) int64 { return int64(min(megabytes, 1<<40)) * mebibyte }
	reserved, container := cluster.Total(config.Resources), config.Container.Mesos
	task := executor.Task{
		ID:   t.TaskId,
		Role: config.Job.Role, Environment: config.Job.Environment, JobName: config.Job.Name,
		Hostname: *t.SlaveHost,
		Instance: int(t.InstanceId),
		Ports:    make(map[string]int, len(t.AssignedPorts)),
		Data:     config.ExecutorConfig.GetData(),
		RAM:      bytes(reserved[cluster.RAMMB]) + agentsize.ExecutorMemory,
		Disk:     bytes(reserved[cluster.DiskMB]),
		HasImage: container != nil && container.Image != nil,
	}
	for name, port := range t.AssignedPorts {
		task.Ports[name] = int(port)
	}
	for _, uri := range config.MesosFetcherUris {
		task.Fetch = append(task.Fetch, executor.URI{Value: uri.Value, Extract: uri.GetExtract(), OutputFile: uri.GetOutputFile()})
	}
	if container != nil && len(container.Volumes) > 0 {
		a.logger.Warn("volumes are not mounted; the task sees this machine's own files", "task", t.TaskId)
	}
	a.executor.Launch(task, func(status executor.Status) {
		at, late := a.executor.FinishedWhileFrozen(t.TaskId)
		a.do(func() {
			a.mesos.report(t.TaskId, executorStatuses[status.State], status.Message)
			if late {
				a.cluster.BackdateFinish(t.TaskId, at)
			}
		})
	})
}

func (a processAgents) Kill(taskID string) { a.executor.Kill(taskID) }

func (a processAgents) Release(t *aurora.AssignedTask) {
	a.executor.Destroy(t.TaskId)
	a.giveBack(t)
}
