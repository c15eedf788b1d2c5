package service

import "github.com/substorm-dev/substorm/framework/spec"

// isArray reports whether a TaskRole has a parallelism before or after the change. It then counts by its slots, not by its tasks.
func (f *forecast) isArray(taskRole string) bool {
	hasParallelism := func(of *spec.Framework) bool {
		role := of.Spec.TaskRole(taskRole)
		return role != nil && role.Parallelism != nil
	}
	return hasParallelism(f.next) || f.present != nil && hasParallelism(f.present)
}

// slotsOf returns how many tasks a TaskRole of either spec has active at once, now that some may have finished.
func (f *forecast) slotsOf(role *spec.TaskRole) int {
	if !f.isUnderWay() {
		return role.AtOnce()
	}
	unfinished, tasks := role.Tasks(), f.tasksOf(role.Name)
	for i := range min(len(tasks), role.Tasks()) {
		if tasks[i].State == spec.StateCompleted {
			unfinished--
		}
	}
	return min(unfinished, role.AtOnce())
}
