package sim

import (
	"flag"
	"fmt"
	"math"
	"slices"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// One seed in four has arrays: TaskRoles with a parallelism, which the user may raise, lower, add and take away.

var onlyArrays = flag.Bool("arrays", false, "give every seed arrays")

// The checks of arrays.
const (
	withinCap     = "never more active than parallelism"
	slotsRefilled = "free slots are refilled, in index order"
	chargedForCap = "an array asks its queue only for its slots"
	progressRight = "an array's summary matches its tasks"
)

var (
	capReached    = path("array: every slot is taken")
	overLowerCap  = path("array: more are active than a lowered parallelism")
	retryGoesNext = path("array: a retry goes before tasks that wait")
	slotsAwaited  = path("array: it goes on while it waits for more slots")
	arrayUpdated  = path("array: an update replaces a task while others wait")
	arrayRestored = path("array: it launches after a restore")
)

func (p *plan) pickArrays(d dice) {
	if !d.oneIn(4) && !*onlyArrays {
		return
	}
	if !p.comparable && p.rates != [faultCount]float64{} {
		p.rates[userCaps] = faults[userCaps].chance * pick(d, 0.0, 1, 2)
	}
	for _, l := range p.workloads {
		s := &l.framework.Spec
		if l.growsTo > 0 {
			continue
		}
		if d.oneIn(2) {
			s.RestartScope, s.Barrier = "", nil
		}
		for i := range l.roles {
			role := &l.roles[i]
			if !l.mayCap(role) || d.oneIn(4) {
				continue
			}
			role.Parallelism = new(role.Tasks())
			role.TaskNumber = new(role.Tasks() + d.IntN(5))
			if role.Tasks() > 100 || p.queues == nil && d.oneIn(30) { // only so many slots are refilled in batches
				role.TaskNumber, role.Parallelism = new(30), new(20)
			} else if i == 0 && p.queues != nil && !p.comparable && role.Tasks() > 3 {
				role.Parallelism, l.widens = new(1), true
			}
		}
		copy(s.TaskRoles, l.roles)
	}
}

// mayCap reports whether any parallelism is valid for a TaskRole.
func (l *workload) mayCap(role *spec.TaskRole) bool {
	awaitsRunning := func(other spec.TaskRole) bool {
		return slices.Contains(other.DependsOn, spec.Dependency{Role: role.Name, State: spec.DependencyRunning})
	}
	return !l.framework.Spec.IsReplacedWhole() && role.Task.RetryPolicy.MaxRetryCount != spec.RetryAlways && !slices.ContainsFunc(l.roles, awaitsRunning)
}

// setParallelism takes it away for nil.
func (r *run) setParallelism(name string, n *int) {
	w, f := r.w, r.stored.Framework.Clone()
	role := f.Spec.TaskRole(name)
	if !r.mayCap(role) {
		return
	}
	role.Parallelism = n
	r.change(fmt.Sprintf("lets %d of %s run at once in", role.AtOnce(), name), func() error {
		if w.fullSubmit && n != nil {
			return unlessRefused(w.user.ScaleWith(background, r.key, framework.ScaleOptions{Parallelism: map[string]int{name: *n}}))
		}
		_, err := w.put(f)
		return unlessRefused(err)
	})
}

// mayWiden soon raises the cap of a narrow array, for which its queue may have no room.
func (r *run) mayWiden() {
	if !r.widens {
		return
	}
	r.w.after(2*r.w.poll, func() {
		if role := r.stored.Framework.Spec.TaskRole(r.roles[0].Name); !r.over && role != nil {
			r.setParallelism(role.Name, new(role.Tasks()))
		}
	})
}

// releaseArrays raises each parallelism of 0.
func (r *run) releaseArrays() {
	for _, role := range r.stored.Framework.Spec.TaskRoles {
		if role.AtOnce() == 0 && role.Tasks() > 0 && !r.over {
			r.setParallelism(role.Name, new(1))
		}
	}
}

func limitOf(role *spec.TaskRole) int {
	if role == nil || role.Parallelism == nil {
		return math.MaxInt
	}
	return *role.Parallelism
}

// noteLaunch remembers the parallelism under which a job is stored.
func (j *job) noteLaunch() {
	r := j.run
	j.limit = limitOf(r.stored.Framework.Spec.TaskRole(j.TaskRole))
	status := r.status().AttemptStatus.TaskRole(j.TaskRole)
	if status.Array == nil {
		return
	}
	switch waits := status.Array.Waiting > 0; {
	case r.w.restored:
		r.w.note(arrayRestored)
	case waits && j.byUpdate && j.TaskAttempt > 0:
		r.w.note(arrayUpdated)
	case waits && j.TaskAttempt > 0:
		r.w.note(retryGoesNext)
	case waits && r.waits():
		r.w.note(slotsAwaited)
	}
	if j.TaskAttempt == 0 {
		j.byUpdate = false // it only takes its turn
	}
	if slices.ContainsFunc(status.TaskStatuses[:j.FirstIndex], isUnlaunched) {
		r.w.fail(slotsRefilled, "%s is launched before a task with a lower index", j.Name)
	}
}

func isUnlaunched(t spec.TaskStatus) bool { return t.State == spec.StateAttemptCreationPending }

// checkWithinCap counts what Aurora really has. A lower parallelism kills nothing, so it binds from the next launch on.
// Whatever lands or is replaced later must have been allowed for in that launch.
func (r *run) checkWithinCap() {
	active, limit := map[string]int{}, map[string]int{}
	for _, j := range r.jobs {
		limit[j.TaskRole] = j.limit
		for i := 0; j.active > 0 && i < len(j.tasks); i++ {
			if t := j.tasks[i]; t.active() && !t.excused() {
				active[j.TaskRole]++
			}
		}
	}
	for _, role := range r.roles {
		switch n, wanted := active[role.Name], limitOf(r.stored.Framework.Spec.TaskRole(role.Name)); {
		case n > limit[role.Name]:
			r.w.fail(withinCap, "Aurora has %d tasks of %s of %v, and the last was launched under a parallelism of %d", n, role.Name, r, limit[role.Name])
		case n > wanted:
			r.w.note(overLowerCap)
		case n == wanted && n > 0:
			r.w.note(capReached)
		}
	}
}

// auditArrays checks what a Save says of them.
func (r *run) auditArrays() {
	roles := r.status().AttemptStatus.TaskRoleStatuses
	if !slices.ContainsFunc(roles, func(role spec.TaskRoleStatus) bool { return role.Array != nil }) {
		return
	}
	r.checkWithinCap()
	r.checkCharge()
	for i := range roles {
		if roles[i].Array == nil {
			continue
		}
		r.checkProgress(&roles[i])
		if name, jobs := roles[i].Name, len(r.jobs); r.hasIdleSlot(name) {
			// No task here takes so long that a batch is waited for longer.
			r.expectOr(r.w.promptly(r.w.now.Add(10*second)), func() bool { return len(r.jobs) > jobs || !r.hasIdleSlot(name) }, func() {
				r.w.fail(slotsRefilled, "%s of %v has a free slot, and launches nothing: %s", name, r, describe(r.stored))
			})
		}
	}
}

// takenSlots counts the instances of a TaskRole that the store does not know to be empty.
func (r *run) takenSlots(taskRole string) (n int) {
	for _, j := range r.stored.Jobs {
		for _, state := range []byte(j.Instances) {
			if j.TaskRole == taskRole && state != record.Clear && state != record.WrittenOff {
				n++
			}
		}
	}
	return n
}

// hasIdleSlot reports whether nothing excuses an array from launching a task.
func (r *run) hasIdleSlot(taskRole string) bool {
	attempt, role := &r.status().AttemptStatus, r.stored.Framework.Spec.TaskRole(taskRole)
	status := attempt.TaskRole(taskRole)
	if r.w.services || r.w.restored || role == nil || status == nil || status.Array == nil || status.Array.Waiting == 0 || len(status.WaitingFor) > 0 {
		return false
	}
	slots := limitOf(role)
	if q := r.status().Queue; q != nil && q.Wants != q.Holds {
		slots = min(slots, status.Array.AdmittedSlots)
	}
	if role.FrameworkAttemptCompletionPolicy.SucceedsWith == spec.FirstTask && status.TaskStatuses[0].State == spec.StateAttemptCompleted {
		slots--
	}
	isEnding := r.decided() || r.pastDeadline() || r.mayBeFinishing() || len(r.firstGrounds(r.finals, r.status().StartTime)) > 0
	return r.takenSlots(taskRole) < slots && !attempt.StartTime.IsZero() && !isEnding && !r.standing().Stalled
}

// checkCharge bounds what a Framework asks for by its slots, and by the tasks that it has left.
func (r *run) checkCharge() {
	f, most := &r.stored.Framework, 0
	if f.Status.ObservedGeneration != f.Metadata.Generation || f.Status.Paused != "" || !r.w.untroubled() {
		return
	}
	for _, status := range f.Status.AttemptStatus.TaskRoleStatuses {
		taken, left := r.takenSlots(status.Name), 0
		for _, t := range status.TaskStatuses {
			if t.State != spec.StateCompleted || t.DeletionPending {
				left++
			}
		}
		most += max(taken, min(left+taken-status.Counts.Running, limitOf(f.Spec.TaskRole(status.Name))))
	}
	if wants := r.standing().Wants.Tasks; wants > int64(most) {
		r.w.fail(chargedForCap, "%v asks for %d tasks, and has use for %d: %s", r, wants, most, describe(r.stored))
	}
}

func (r *run) checkProgress(role *spec.TaskRoleStatus) {
	waiting, failed := 0, []int{}
	for _, t := range role.TaskStatuses {
		if isUnlaunched(t) {
			waiting++
		}
	}
	for _, indices := range role.Array.FailedIndices {
		for i := indices.First; i <= indices.Last; i++ {
			failed = append(failed, i)
		}
	}
	hasNotFailed := func(i int) bool { return !role.TaskStatuses[i].AttemptStatus.CompletionStatus.Failed() }
	if role.Array.Waiting != waiting || len(failed) != role.Counts.Failed || slices.ContainsFunc(failed, hasNotFailed) {
		r.w.fail(progressRight, "%s of %v has %+v: %s", role.Name, r, *role.Array, describe(r.stored))
	}
}

// onlyWaitsItsTurn reports whether a task of an array is not up for a reason that an update need not wait out.
func (r *run) onlyWaitsItsTurn(role *spec.TaskRole, t *spec.TaskStatus) bool {
	isFirstStart := t.AttemptStatus.ID == 0 && t.State != spec.StateAttemptCompleted && !isLeaving(t)
	return r.status().AttemptStatus.TaskRole(role.Name).Array != nil && (isFirstStart || isUnlaunched(*t))
}
