package policy

import (
	"math"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// An array is a TaskRole with a Parallelism. It has so many slots, and a launch needs a free slot for each of its tasks.
//
// Slots are counted from the jobs' instances, not from the tasks' states. An instance takes a slot from before its
// createJob is sent until Aurora is known to have nothing active in it and nothing to come. That one rule covers
// launches in doubt, tasks that are dying, Aurora's replacements, and the jobs that a restored Record has found.

const (
	// Free slots wait until they make up one in batchShare of the array's, so that they can share a job.
	batchShare = 10
	// They wait for one in waitShare of the time that a task takes, within these bounds.
	waitShare                     = 20
	shortestRefill, longestRefill = time.Second, time.Minute
)

func takesSlot(state record.InstanceState) bool { return isOpen(state) || state == record.Unclaimed }

// slots returns how many of an array's tasks may be active.
func (s *step) slots(role *spec.TaskRole, status *spec.TaskRoleStatus) int {
	if s.status.Queue == nil {
		return capOf(role)
	}
	return min(capOf(role), status.Array.AdmittedSlots)
}

func capOf(role *spec.TaskRole) int {
	if role.Parallelism == nil {
		return math.MaxInt
	}
	return *role.Parallelism
}

// freeSlots is negative while more are taken than a lowered Parallelism allows.
func (s *step) freeSlots(role *spec.TaskRole, status *spec.TaskRoleStatus) int {
	free := s.slots(role, status)
	for _, job := range s.r.Jobs {
		for i := 0; job.TaskRole == role.Name && i < len(job.Instances); i++ {
			if takesSlot(job.Instances[i]) {
				free--
			}
		}
	}
	return free
}

// keptSlots counts the free slots that are kept for tasks between two attempts. Those that an update replaces keep theirs.
// So does a task that decides alone, since the others may not end before it has.
func (s *step) keptSlots(role *spec.TaskRole, status *spec.TaskRoleStatus) (kept int) {
	u, open := s.updateOf(role.Name)
	isReplacing := open && u.State == spec.UpdateProgressing
	for t := range s.group(status, kindRetrying).all {
		decides := t.Index == 0 && role.FrameworkAttemptCompletionPolicy.SucceedsWith == spec.FirstTask
		if !s.mayBeActive(t) && (decides || isReplacing && u.isStale(standingOf(t.TaskStatus))) {
			kept++
		}
	}
	return kept
}

// nextBatch returns how many of an array's tasks to launch as one job, from t on. It returns 0 if they are to wait.
// Tasks are launched in index order, so a retry goes before all that have yet to run.
func (s *step) nextBatch(role *spec.TaskRole, status *spec.TaskRoleStatus, t task, free int) int {
	ready := s.launchable(t, JobSize)
	if free >= min(ready, s.slots(role, status)/batchShare) || free > 0 && s.isRefillDue(status, t) {
		return max(min(ready, free), 0)
	}
	return 0
}

// isRefillDue reports whether the batch before a task was launched long enough ago, or has ended.
func (s *step) isRefillDue(status *spec.TaskRoleStatus, t task) bool {
	if t.Index == 0 {
		return true
	}
	previous := s.jobs[s.tasksOf(status).Get(t.Index-1).AttemptStatus.AuroraJob]
	if previous == nil || previous.RequestTime.After(s.Now) { // the clock can be set back
		return true
	}
	wait := min(max(s.progressOf(status).meanTime()/waitShare, shortestRefill), longestRefill)
	return s.due(previous.RequestTime.Add(wait))
}

// refill launches the next tasks of an array, in at most room jobs. It returns how many jobs it has made.
func (s *step) refill(role *spec.TaskRole, status *spec.TaskRoleStatus, room int) (jobs int) {
	if s.shortOfShare {
		return 0
	}
	free := s.freeSlots(role, status) - s.keptSlots(role, status)
	for ; jobs < room; jobs++ {
		t, found := s.group(status, kindUnlaunched).first()
		if !found {
			break
		}
		n := s.nextBatch(role, status, t, free)
		if n == 0 {
			break
		}
		if s.Hold {
			s.out.Held = true
			break
		}
		s.launch(role, t, n)
		free -= n
	}
	return jobs
}

// noteArray makes a TaskRole an array when it gains a Parallelism. Losing that is growth, so under a queue it waits for admitArrays.
func (s *step) noteArray(status *spec.TaskRoleStatus) {
	role, q := s.spec.TaskRole(status.Name), s.status.Queue
	switch {
	case role == nil, role.Parallelism == nil && q == nil:
		status.Array = nil
	case role.Parallelism != nil && status.Array == nil:
		status.Array = &spec.ArrayStatus{AdmittedSlots: s.admittedTasks(status)}
	}
}

// setsAside returns a test for the tasks that an update of an array neither waits for nor counts as unavailable: those that
// have yet to come up for the first time, and those that wait for a slot. An array has such tasks for as long as it runs.
func (s *step) setsAside(u update) func(standing) bool {
	if u.tasks.Array == nil {
		return func(standing) bool { return false }
	}
	isFull := s.freeSlots(u.role, u.tasks) <= 0
	return func(st standing) bool {
		if st.phase == phaseUnlaunched {
			return st.first || isFull
		}
		return st.first && !st.probation && (st.phase == phaseUnsure || st.phase == phaseDown) && !u.isStale(st)
	}
}

// reviewUpdateAgain follows the start of a task's next attempt. In an array no launch need follow
// that, and so no news, though the update may now have set the task aside.
func (s *step) reviewUpdateAgain(t task) {
	if u, open := s.updateOf(t.role); open && u.tasks.Array != nil {
		s.out.Wake = s.Now
	}
}
