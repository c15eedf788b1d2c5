package local

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// SetTaskStatus gives a task a status and a message, which may be empty, as if
// Mesos had reported them, and Aurora's own rules follow. FINISHED, FAILED,
// KILLED and LOST end the task and destroy its processes. PARTITIONED puts it
// out of reach and RUNNING brings it back. PREEMPTING and DRAINING have it
// killed and replaced.
//
// It fails with [realis.ErrNotFound] for an unknown task, and fails if Aurora
// would ignore the change.
func (s *Scheduler) SetTaskStatus(taskID string, status realis.Status, message string) error {
	to, err := aurora.ScheduleStatusFromString(string(status))
	if err != nil {
		return fmt.Errorf("local: %q is not a task status", status)
	}
	err = ErrClosed
	s.do(func() {
		switch from, exists := s.cluster.Status(taskID); {
		case !exists:
			err = fmt.Errorf("local: task %q: %w", taskID, realis.ErrNotFound)
		case !s.cluster.Report(taskID, to, message):
			err = fmt.Errorf("local: task %q is %v, and cannot become %v", taskID, from, to)
		default:
			err = nil
		}
	})
	return err
}

// LoseTask ends a task as the loss of its agent would. Aurora replaces it.
func (s *Scheduler) LoseTask(taskID string) error {
	return s.SetTaskStatus(taskID, realis.StatusLost, "Agent has been marked gone")
}

// PreemptTask has a task killed and replaced, as if another needed its room.
func (s *Scheduler) PreemptTask(taskID string) error {
	return s.SetTaskStatus(taskID, realis.StatusPreempting, "Preempting in favor of another task")
}

// HoldOffers keeps new tasks PENDING, with an empty reason, until release is called.
func (s *Scheduler) HoldOffers() (release func()) {
	return s.hold(&s.mesos.offerHolds, s.cluster.HoldOffers)
}

// HoldKills keeps kills from the agents, so tasks stay KILLING and keep
// running, until release delivers them.
func (s *Scheduler) HoldKills() (release func()) {
	return s.hold(&s.mesos.killHolds, func(bool) {
		kills := s.mesos.heldKills
		s.mesos.heldKills = nil
		for _, taskID := range kills {
			s.mesos.Kill(taskID)
		}
	})
}

// DropLaunches loses every launch until stop is called. Those tasks stay
// ASSIGNED until Timing.TransientTimeout makes them LOST.
func (s *Scheduler) DropLaunches() (stop func()) {
	return s.hold(&s.mesos.launchDrops, func(bool) {})
}

// hold counts one more holder until the function that it returns is called.
func (s *Scheduler) hold(holders *int, changed func(held bool)) func() {
	add := func(n int) {
		s.do(func() {
			*holders += n
			changed(*holders > 0)
		})
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// callFaults is what happens to calls between the network and the cluster.
type callFaults struct {
	next   map[string][]*callFault // by method; each call takes the first
	counts map[string]int
}

// callFault befalls one call. With none of its options, it drops the request.
type callFault struct {
	apply  bool          // the call takes effect, though nobody hears of it
	stall  chan struct{} // the call waits for this, and then goes on as usual
	caught *call
}

// DropRequest hangs up on the next call of a Thrift method, such as
// "createJob", without applying it.
//
// Faults on one method befall successive calls, in the order they were asked
// for. Naming a method that Aurora lacks is a mistake in the test, and panics.
func (s *Scheduler) DropRequest(method string) { s.inject(method, &callFault{}) }

// DropReply applies the next call of a method and hangs up instead of answering.
func (s *Scheduler) DropReply(method string) { s.inject(method, &callFault{apply: true}) }

// DelayWrite hangs up on the next call of a method and keeps it, like a write
// that is still queued when its client gives up. deliver applies it and returns
// true. If no call has come, deliver withdraws the fault and returns false.
func (s *Scheduler) DelayWrite(method string) (deliver func() bool) {
	fault := &callFault{}
	s.inject(method, fault)
	return sync.OnceValue(func() (arrived bool) {
		s.do(func() {
			s.faults.next[method] = slices.DeleteFunc(s.faults.next[method], func(f *callFault) bool { return f == fault })
			if arrived = fault.caught != nil; arrived {
				fault.caught.run(fault.caught)
			}
		})
		return arrived
	})
}

// Stall makes the next call of a method wait, with its connection open, until
// release is called. It is applied then, even if its client has given up.
func (s *Scheduler) Stall(method string) (release func()) {
	fault := &callFault{stall: make(chan struct{})}
	s.inject(method, fault)
	return sync.OnceFunc(func() { close(fault.stall) })
}

// Calls returns how many calls of each Thrift method have reached the leader,
// those that met a fault included.
func (s *Scheduler) Calls() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.faults.counts)
}

func (s *Scheduler) inject(method string, fault *callFault) {
	if _, exists := methods[method]; !exists {
		panic(fmt.Sprintf("local: Aurora has no method %q", method))
	}
	s.do(func() {
		s.faults.next[method] = append(s.faults.next[method], fault)
		s.config.OnChange()
	})
}

// runWithFaults applies a call and returns its response, or nil if none is to be sent.
func (s *Scheduler) runWithFaults(c *call) (response *aurora.Response) {
	var stall chan struct{}
	s.do(func() {
		s.faults.counts[c.name]++
		queue := s.faults.next[c.name]
		if len(queue) == 0 {
			response = c.run(c)
			return
		}
		fault := queue[0]
		s.faults.next[c.name], fault.caught, stall = queue[1:], c, fault.stall
		if fault.apply {
			c.run(c)
		}
	})
	if stall != nil {
		select {
		case <-stall:
			s.do(func() { response = c.run(c) })
		case <-s.ctx.Done():
		}
	}
	return response
}
