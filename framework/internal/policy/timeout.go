package policy

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Aurora hears that a task has passed a time limit only when the task has ended, which may take all its grace.
// So a verdict that goes by the order of failures asks the sandboxes, and waits for the tasks that are not shown to be in time.

const (
	// thermosStop is the most time that Thermos gives a failed task's grace and final processes together.
	thermosStop = time.Minute
	// lateDelay is how long after a limit a sandbox may not yet show that it has passed.
	lateDelay = 2 * time.Second
	// mostAsked bounds the sandboxes that are asked for one verdict.
	mostAsked = 256
)

// waitForLate returns how long after a time the news may come that a limit had failed one of some tasks by then.
func (s *step) waitForLate(tasks []task, by time.Time) (longest time.Duration) {
	suspects := slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return s.timeToStop(t, by) == 0 })
	asks := len(suspects) > 0 && len(suspects) <= mostAsked && s.due(by.Add(lateDelay))
	for _, t := range suspects {
		a := &t.AttemptStatus
		query := ExitQuery{Host: a.Host, TaskID: a.AuroraTaskID, RunTime: a.RunTime, Since: by, InTime: true}
		if asks {
			s.out.ExitQueries = append(s.out.ExitQueries, query)
		}
		if s.Exits[query].IsZero() {
			longest = max(longest, s.timeToStop(t, by))
		}
	}
	return longest
}

// awaitsLate reports whether such news may still come, and so it is too soon to cut the tasks off.
func (s *step) awaitsLate(tasks []task, by time.Time) bool {
	stopping := s.waitForLate(tasks, by)
	heard := by.Add(newsDelay + stopping)
	return stopping > 0 && !s.stopWanted() && (!s.due(heard) || !s.readUpTo(heard))
}

// timeToStop returns how long a task may take to end if a time limit has stopped it by then, and 0 if none can have.
func (s *step) timeToStop(t task, by time.Time) time.Duration {
	role, a := s.spec.TaskRole(t.role), &t.AttemptStatus
	if role == nil || a.Host == "" || a.CompletionStatus != nil {
		return 0
	}
	hasPassed := func(limit *int) bool { return limit != nil && by.Sub(a.StartTime) >= seconds(*limit) }
	mayBeLate, takes := hasPassed(role.Task.TimeoutSeconds), seconds(*role.Task.KillGraceSeconds)
	for i := range role.Task.Processes {
		p := &role.Task.Processes[i]
		mayBeLate = mayBeLate || !p.Ephemeral && hasPassed(p.TimeoutSeconds)
		if p.Final {
			takes = thermosStop
		}
	}
	if !mayBeLate {
		return 0
	}
	return takes
}

// withoutTimeLimits returns a copy that has none, on the task or on a process.
func withoutTimeLimits(t spec.Task) spec.Task {
	t.TimeoutSeconds, t.Processes = nil, slices.Clone(t.Processes)
	for i := range t.Processes {
		t.Processes[i].TimeoutSeconds = nil
	}
	return t
}
