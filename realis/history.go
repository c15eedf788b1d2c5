package realis

import (
	"iter"
	"slices"
	"time"
)

// passed reports whether the task is or was in a state.
func (t Task) passed(status Status) bool {
	return t.Status == status || slices.ContainsFunc(t.Events, func(e TaskEvent) bool { return e.Status == status })
}

// awaitsSuccessor reports whether Aurora answers the way this task ended with a new task.
func (t Task) awaitsSuccessor() bool {
	switch {
	case !t.Status.Terminal() || t.passed(StatusKilling):
		return false
	case t.Config.Service || t.passed(StatusRestarting) || t.passed(StatusPreempting) || t.passed(StatusDraining):
		return true
	case t.Status == StatusFailed:
		return t.Config.MaxFailures == UnlimitedFailures || t.FailureCount < t.Config.MaxFailures
	}
	return t.Status != StatusFinished
}

// counts reports whether the task satisfies a wait for one of the states.
func (t Task) counts(statuses []Status) bool {
	if t.Status != StatusFinished || t.Config.Service {
		return slices.Contains(statuses, t.Status)
	}
	// A batch task that exits with 0 when it is told to stop has not done its work.
	if t.passed(StatusKilling) || t.awaitsSuccessor() {
		return slices.Contains(statuses, StatusFinished) && slices.Contains(statuses, StatusKilled)
	}
	// One that is very short is never reported as running.
	return slices.Contains(statuses, StatusRunning) || slices.ContainsFunc(statuses, t.passed)
}

// A taskMemory keeps the endings that a wait has seen. Aurora prunes ended tasks
// while their job still runs, even an instance's only one.
type taskMemory struct{ last []Task }

// newest is newestOfRun of the tasks, and of the ended ones that have vanished since earlier calls.
func (m *taskMemory) newest(tasks []Task) []Task {
	present := make(map[string]bool, len(tasks))
	for _, t := range tasks {
		present[t.ID] = true
	}
	pruned := slices.DeleteFunc(slices.Clone(m.last), func(t Task) bool { return present[t.ID] || !t.Status.Terminal() })
	if len(pruned) > 0 {
		tasks = slices.SortedFunc(slices.Values(append(pruned, tasks...)), compareTasks)
	}
	m.last = newestOfRun(tasks)
	return m.last
}

// newestOfRun takes tasks in the order of [Client.Tasks], and returns the newest
// of each instance of each job's latest run.
func newestOfRun(tasks []Task) []Task {
	var newest []Task
	for ofJob := range byJob(tasks) {
		newest = append(newest, newestOfJob(ofJob)...)
	}
	return newest
}

// byJob takes tasks in the order of [Client.Tasks], and yields those of each job.
func byJob(tasks []Task) iter.Seq[[]Task] {
	return func(yield func([]Task) bool) {
		for rest := tasks; len(rest) > 0; {
			n := slices.IndexFunc(rest, func(t Task) bool { return t.Job != rest[0].Job })
			if n < 0 {
				n = len(rest)
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// newestOfJob leaves out earlier runs. A job's key can be used again once all its
// tasks have ended, and the old tasks stay beside the new, maybe with instances
// that the new run lacks. A run starts with an original task made while none was active.
func newestOfJob(tasks []Task) []Task {
	replaced := map[string]bool{}
	for _, t := range tasks {
		replaced[t.AncestorID] = true
	}
	byAge := slices.Clone(tasks)
	slices.SortStableFunc(byAge, func(a, b Task) int { return a.created().Compare(b.created()) })

	run := map[int]Task{}
	var busyUntil time.Time
	busy := false
	for _, t := range byAge {
		previous, again := run[t.Instance]
		if !busy && t.AncestorID == "" && (t.created().After(busyUntil) || (again && t.created().Equal(busyUntil))) {
			clear(run)
			again = false
		}
		// Clocks differ between schedulers, so age is only the last resort.
		if !again || (!replaced[t.ID] && (t.Status.Active() || previous.Status.Terminal())) {
			run[t.Instance] = t
		}
		busy = busy || t.Status.Active()
		if end := t.LastEvent().Time; end.After(busyUntil) {
			busyUntil = end
		}
	}
	return slices.DeleteFunc(slices.Clone(tasks), func(t Task) bool { return run[t.Instance].ID != t.ID })
}
