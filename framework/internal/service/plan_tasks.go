package service

import (
	"cmp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
)

const taskRolesField = "spec.taskRoles"

// forecast is what becomes of a Framework's tasks once it has another spec.
type forecast struct {
	next *spec.Framework
	// present is the whole unfinished run, or nil if next begins a new one.
	present *spec.Framework
	// stage is that of a Pipeline's child.
	stage string
	// replaced has the indices by TaskRole.
	replaced map[string][]int
}

// isUnderWay reports whether there is an attempt whose tasks go on, unless next ends them.
func (f *forecast) isUnderWay() bool {
	if f.present == nil || isHalted(f.present) {
		return false
	}
	attempt := &f.present.Status.AttemptStatus
	return !attempt.StartTime.IsZero() && attempt.CompletionStatus == nil && f.present.Metadata.SuspendedGeneration <= attempt.StartGeneration
}

// count gives the plan the tasks that are added, removed, replaced and left outdated.
func (f *forecast) count(plan *Plan) {
	present := cmp.Or(f.present, &spec.Framework{})
	plan.Added, plan.Removed = tasksBeyond(&f.next.Spec, &present.Spec), tasksBeyond(&present.Spec, &f.next.Spec)
	if isHalted(f.next) {
		return
	}
	if f.isUnderWay() {
		f.replaced = policy.Replaced(present, &f.next.Spec)
	}
	heldBack := policy.HeldBack(present, &f.next.Spec)
	for i := range f.next.Spec.TaskRoles {
		role := &f.next.Spec.TaskRoles[i]
		replaced := TaskRanges{TaskRole: role.Name}
		for _, index := range f.replaced[role.Name] {
			replaced.add(index)
		}
		plan.Replaced, plan.Outdated = appendAny(plan.Replaced, replaced), appendAny(plan.Outdated, f.outdated(role, heldBack[role.Name]))
	}
}

// tasksBeyond returns the tasks that one spec asks for and the other does not.
func tasksBeyond(one, other *spec.FrameworkSpec) (beyond []TaskRanges) {
	for _, role := range one.TaskRoles {
		if first := taskNumber(other, role.Name); first < role.Tasks() {
			beyond = append(beyond, TaskRanges{TaskRole: role.Name, Indices: spec.IndexRanges{{First: first, Last: role.Tasks() - 1}}})
		}
	}
	return beyond
}

func taskNumber(s *spec.FrameworkSpec, taskRole string) int {
	if role := s.TaskRole(taskRole); role != nil {
		return role.Tasks()
	}
	return 0
}

func appendAny(list []TaskRanges, tasks TaskRanges) []TaskRanges {
	if len(tasks.Indices) == 0 {
		return list
	}
	return append(list, tasks)
}

// tasksOf returns a TaskRole's tasks in the attempt that is under way, without those that are being scaled away.
func (f *forecast) tasksOf(taskRole string) []spec.TaskStatus {
	if !f.isUnderWay() {
		return nil
	}
	status := f.present.Status.AttemptStatus.TaskRole(taskRole)
	if status == nil {
		return nil
	}
	return status.TaskStatuses[:min(len(status.TaskStatuses), taskNumber(&f.present.Spec, taskRole))]
}

// outdated returns the tasks that will run an older spec. In a TaskRole that is held back, those that are yet to be launched will too.
func (f *forecast) outdated(role *spec.TaskRole, heldBack bool) TaskRanges {
	outdated, digest, tasks := TaskRanges{TaskRole: role.Name}, f.next.Spec.TaskDigest(role), f.tasksOf(role.Name)
	for i := range role.Tasks() {
		isOlder := heldBack
		if i < len(tasks) && !f.isReplaced(role.Name, i) {
			if a := &tasks[i].AttemptStatus; a.CompletionStatus != nil {
				isOlder = false
			} else if a.TaskVersion.Digest != "" {
				isOlder = a.TaskVersion.Digest != digest
			}
		}
		if isOlder {
			outdated.add(i)
		}
	}
	return outdated
}

func (f *forecast) isReplaced(taskRole string, index int) bool {
	_, found := slices.BinarySearch(f.replaced[taskRole], index)
	return found
}

// classify gives its effect to each change that concerns the tasks of an unfinished run.
func (f *forecast) classify(plan *Plan, submitted *spec.Framework) {
	ofTask := map[string]bool{}
	for _, d := range slices.Concat(f.next.Spec.TaskDiff(&submitted.Spec), f.next.Spec.TaskDiff(&f.present.Spec)) {
		ofTask[d.Field] = true
	}
	for c := range plan.all {
		taskRole, part := "", c.Field
		if strings.HasPrefix(c.Field, taskRolesField+"[") {
			_, part, _ = strings.Cut(c.Field, "]")
			taskRole = c.Within[0]
		}
		switch {
		case part == taskRolesField: // Only their order has changed.
		case part == "" || part == ".taskNumber":
			c.takeEffect(EffectAddsTasks, tasksIn(plan.Added, taskRole))
			c.takeEffect(EffectRemovesTasks, tasksIn(plan.Removed, taskRole))
		case ofTask[c.Field]:
			c.Effect, c.Tasks = EffectLaterLaunches, tasksIn(plan.Outdated, taskRole)
			// With no update policy, tasks are replaced only for a restart that was asked for earlier.
			c.takeEffect(EffectReplacesTasks, slices.DeleteFunc(f.replacedWith(plan, taskRole), f.lackPolicy))
		case isPartOf(part, ".updatePolicy") && f.gainsOrLosesPolicy(taskRole):
			c.takeEffect(EffectReplacesTasks, f.replacedWith(plan, taskRole))
		}
	}
}

// takeEffect does nothing if there are no tasks.
func (c *PlannedChange) takeEffect(effect Effect, tasks []TaskRanges) {
	if len(tasks) > 0 {
		c.Effect, c.Tasks = effect, tasks
	}
}

// tasksIn returns those of one TaskRole, or for "" of all.
func tasksIn(list []TaskRanges, taskRole string) []TaskRanges {
	return slices.DeleteFunc(slices.Clone(list), func(t TaskRanges) bool { return taskRole != "" && t.TaskRole != taskRole })
}

// replacedWith returns the replaced tasks of one TaskRole and of the rest of its gang, or for "" of all.
func (f *forecast) replacedWith(plan *Plan, taskRole string) []TaskRanges {
	if f.next.Spec.IsReplacedWhole() {
		taskRole = ""
	}
	return tasksIn(plan.Replaced, taskRole)
}

func (f *forecast) lackPolicy(tasks TaskRanges) bool { return !hasPolicy(&f.next.Spec, tasks.TaskRole) }

func (f *forecast) gainsOrLosesPolicy(taskRole string) bool {
	return hasPolicy(&f.present.Spec, taskRole) != hasPolicy(&f.next.Spec, taskRole)
}

func hasPolicy(s *spec.FrameworkSpec, taskRole string) bool {
	role := s.TaskRole(taskRole)
	return role != nil && s.UpdatePolicyOf(role) != nil
}

// price says what one task of a Framework's TaskRole counts for.
type price func(*spec.Framework, *spec.TaskRole) spec.Share

// balance returns what the tasks that are launched for the new spec count for, and what those that end for it give back.
func (f *forecast) balance(of price) (gained, freed spec.Share) {
	if isHalted(f.next) {
		return gained, freed
	}
	for i := range f.next.Spec.TaskRoles {
		role := &f.next.Spec.TaskRoles[i]
		launched := role.Tasks()
		if f.isArray(role.Name) {
			launched = f.slotsOf(role)
		} else if f.isUnderWay() {
			launched = max(0, launched-taskNumber(&f.present.Spec, role.Name)) + len(f.replaced[role.Name])
		}
		gained = share.Sum(gained, share.Times(of(f.next, role), int64(launched)))
	}
	for i := 0; f.isUnderWay() && i < len(f.present.Spec.TaskRoles); i++ {
		role := &f.present.Spec.TaskRoles[i]
		ended, kept, tasks := 0, taskNumber(&f.next.Spec, role.Name), f.tasksOf(role.Name)
		for index := range tasks {
			if tasks[index].State != spec.StateCompleted && (index >= kept || f.isReplaced(role.Name, index)) {
				ended++
			}
		}
		if f.isArray(role.Name) {
			ended = f.slotsOf(role)
		}
		freed = share.Sum(freed, share.Times(of(f.present, role), int64(ended)))
	}
	return gained, freed
}
