package local

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// Removal is a way in which Mesos takes a task away without Aurora having asked. Aurora replaces the task.
type Removal int

const (
	// AgentShutDown makes the task LOST. Its processes get SIGTERM, and five seconds.
	AgentShutDown Removal = iota
	// AgentGone is an operator marking the agent gone. The task is LOST.
	AgentGone
	// AgentDrained is Mesos's own draining. The task gets its whole grace period, and is then KILLED.
	AgentDrained
)

// shutdownGrace is Mesos's --executor_shutdown_grace_period, in seconds.
const shutdownGrace = 5

// RemoveTask does to one task what a Removal does to all of an agent's.
// It fails with [realis.ErrNotFound] for an unknown task, and fails for one that is not on an agent.
func (s *Scheduler) RemoveTask(taskID string, how Removal) error {
	return s.onAgent(taskID, func(host string) error {
		switch how {
		case AgentShutDown:
			s.mesos.shuttingDown[taskID] = true
			s.cluster.Report(taskID, aurora.ScheduleStatus_LOST, "Agent "+host+" removed: the agent unregistered")
		case AgentGone:
			s.cluster.Report(taskID, aurora.ScheduleStatus_LOST, "Agent has been marked gone")
		case AgentDrained:
			s.mesos.Kill(taskID)
		default:
			return fmt.Errorf("local: %d is not a Removal", how)
		}
		return nil
	})
}

// PartitionTask cuts off a task that is STARTING or RUNNING until heal is called. Its processes go on, unless Aurora
// gives it up. Mesos then reports only its latest state, in words of its own, so the executor's message is lost.
func (s *Scheduler) PartitionTask(taskID string) (heal func(), err error) {
	err = s.onAgent(taskID, func(string) error {
		was, _ := s.cluster.Status(taskID)
		if was != aurora.ScheduleStatus_STARTING && was != aurora.ScheduleStatus_RUNNING {
			return fmt.Errorf("local: task %q is %v, and cannot be partitioned", taskID, was)
		}
		s.mesos.unheard[taskID] = was
		s.cluster.Report(taskID, aurora.ScheduleStatus_PARTITIONED, "health check timed out")
		return nil
	})
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		s.do(func() {
			if latest, cutOff := s.mesos.unheard[taskID]; cutOff {
				delete(s.mesos.unheard, taskID)
				s.cluster.Report(taskID, latest, "Unreachable agent re-reregistered")
			}
		})
	}), nil
}

// onAgent calls f, under the lock, with the host of a task that has been placed and has not ended.
func (s *Scheduler) onAgent(taskID string, f func(host string) error) error {
	err := ErrClosed
	s.do(func() {
		status, exists := s.cluster.Status(taskID)
		switch host := s.cluster.Host(taskID); {
		case !exists:
			err = fmt.Errorf("local: task %q: %w", taskID, realis.ErrNotFound)
		case host == "":
			err = fmt.Errorf("local: task %q is %v, and so on no agent", taskID, status)
		default:
			err = f(host)
		}
	})
	return err
}

// report passes on an executor's status, unless its agent is cut off.
func (m *mesos) report(taskID string, status aurora.ScheduleStatus, message string) {
	if _, cutOff := m.unheard[taskID]; cutOff {
		m.unheard[taskID] = status
		return
	}
	m.cluster.Report(taskID, status, message)
}

// shutDownTask gives a task that the scheduler has already lost a little time to end.
func (m *mesos) shutDownTask(t *aurora.AssignedTask) {
	m.agents.Kill(t.TaskId)
	m.cluster.After(shutdownGrace*cmp.Or(m.config.Timing.Second, time.Second), func() { m.agents.Release(t) })
}
