// Package taskspec answers the questions about a spec.Task that several packages ask, and that users do not.
package taskspec

import (
	"github.com/substorm-dev/substorm/framework/spec"
)

// Processes returns a task's Processes, or the one process that its Command stands for.
func Processes(t *spec.Task) []spec.Process {
	if len(t.Processes) > 0 {
		return t.Processes
	}
	return []spec.Process{{Name: spec.MainProcess, Command: t.Command, Args: t.Args}}
}

// HasLimit reports whether a constraint limits the tasks for each value of an attribute.
// Aurora counts those by job, so such a TaskRole is always one job.
func HasLimit(t *spec.Task) bool {
	for _, c := range t.Constraints {
		if c.Limit > 0 {
			return true
		}
	}
	return false
}
