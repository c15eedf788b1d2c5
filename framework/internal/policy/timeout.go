package policy

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// thermosStop is the most time that Thermos gives a failed task's grace and final processes together.
const thermosStop = time.Minute

// timeToStop returns how long a task may take to end if a time limit has stopped it by then, and 0 if none can have.
// Aurora hears of such a failure only at that end, so a verdict that goes by the order of failures has to wait for it.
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
