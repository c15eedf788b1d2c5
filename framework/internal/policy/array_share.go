package policy

import (
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
)

// An array asks its queue for slots, and any of its tasks may use one that has been admitted.

// demand is what an array has at Aurora, and what it has yet to launch.
type demand struct {
	// active counts the instances that may have an active task, by what one of them reserves.
	active map[spec.Share]int
	// toLaunch counts the tasks that will be launched and have no such instance.
	toLaunch int
	// relaunches is set if a task that has one will be launched again.
	relaunches bool
}

func (s *step) demandOf(status *spec.TaskRoleStatus) demand {
	d := demand{active: map[spec.Share]int{}}
	for _, job := range s.r.Jobs {
		if job.TaskRole != status.Name {
			continue
		}
		open, unseen := s.countOpen(job)
		d.active[job.Each] += open - unseen
		d.toLaunch += unseen
	}
	if s.attempt.CompletionStatus != nil || s.tasksToLaunch(status.Name) == 0 {
		return d
	}
	d.toLaunch += s.group(status, kindUnlaunched).size
	for t := range s.group(status, kindRetrying, kindLeaving, kindDying).below(s.wanted(status.Name)).all {
		switch {
		case kindOf(t.TaskStatus) == kindDying && !t.DeletionPending:
		case s.mayBeActive(t):
			d.relaunches = true
		default:
			d.toLaunch++
		}
	}
	return d
}

// countOpen counts a job's open instances, and those of them that were found and have yet to be read for their tasks.
// A restored Record can find far more of these than the array has slots, and most of them ended long ago.
func (s *step) countOpen(job *record.Job) (open, unseen int) {
	for i, state := range []byte(job.Instances) {
		if !isOpen(state) {
			continue
		}
		open++
		if job.FoundFor == nil || state != record.Owned {
			continue
		}
		if t, claimed := s.taskIn(job, i); claimed && t.AttemptStatus.AuroraTaskID == "" {
			unseen++
		}
	}
	return open, unseen
}

// slots returns how many slots the array has a use for.
func (d demand) slots(role *spec.TaskRole) int {
	n := d.toLaunch
	for _, active := range d.active {
		n += active
	}
	return min(n, capOf(role))
}

// share returns the most that the array comes to reserve with so many slots, if each task that it launches reserves each.
func (d demand) share(slots int, each spec.Share) (total spec.Share) {
	for size, active := range d.active {
		if d.toLaunch > 0 || d.relaunches {
			size = share.Max(size, each)
		}
		total, slots = share.Sum(total, share.Times(size, int64(active))), slots-active
	}
	return share.Sum(total, share.Times(each, int64(max(slots, 0))))
}

// reservedByArray is reserved for one array, at a cost that does not grow with the tasks that wait.
func (s *step) reservedByArray(role *spec.TaskRole, status *spec.TaskRoleStatus) (admitted, all spec.Share) {
	d, growth := s.demandOf(status), s.growthOf(role.Name)
	each := share.Of(s.taskOf(role, s.versionToLaunch(role)).Resources)
	updated := d
	updated.relaunches = d.relaunches || growth.UpdateStatus != nil && s.count(status, growth.isStale) > 0
	all = updated.share(d.slots(role), share.Max(each, growth.each))
	if growth.isAdmitted() {
		d, each = updated, share.Max(each, growth.each)
	}
	return d.share(min(d.slots(role), status.Array.AdmittedSlots), each), all
}

// admitArrays gives back the slots that the arrays have no more use for. Once the Framework holds all that it wants, it also adds those that they lack.
func (s *step) admitArrays(whole bool) {
	for i := range s.attempt.TaskRoleStatuses {
		status := &s.attempt.TaskRoleStatuses[i]
		role := s.spec.TaskRole(status.Name)
		if status.Array == nil || role == nil {
			continue
		}
		array, slots := *status.Array, s.demandOf(status).slots(role)
		if whole || slots < array.AdmittedSlots {
			array.AdmittedSlots = slots
		}
		status.Array = &array
		if whole && role.Parallelism == nil {
			status.Array = nil
		}
	}
}

// admittedTasks counts the unfinished tasks that the queue has admitted one by one, before their TaskRole was an array.
func (s *step) admittedTasks(status *spec.TaskRoleStatus) (n int) {
	q := s.status.Queue
	if q == nil || s.attempt.StartTime.IsZero() {
		return 0
	}
	for t := range s.group(status, kindUnlaunched, kindStarting, kindRunning, kindRetrying, kindLeaving).copies {
		if t.Generation <= q.AdmittedGeneration {
			n++
		}
	}
	return n
}
